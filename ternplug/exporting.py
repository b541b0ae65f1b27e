"""Exports that are checked: the host must score probe rows as we do, or there is no export."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ternplug.data.columns import some_of
from ternplug.data.labels import label_of
from ternplug.errors import warn
from ternplug.files import atomic_write
from ternplug.host import ModelExchange, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.model.probes import Probes
from ternplug.objectives.monitor import Record

_N_SINGLE_ROWS = 4  # hosts take another path through a model for one row than for a batch


def verified_export(ensemble: Ensemble, record: Record | None = None) -> Any:
    """The ensemble as a fitted estimator of its host's."""
    host = load_host(ensemble.host)
    native = host.export(ensemble, record)
    _verify(host, native, ensemble)
    return native


def export_to_file(
    ensemble: Ensemble, path: str | os.PathLike[str], record: Record | None = None
) -> None:
    """Write the host's format that the suffix names. The check is made on the reloaded file."""
    host, path = load_host(ensemble.host), Path(path)
    if path.suffix not in host.model_suffixes:
        raise ValueError(
            f"cannot export to {path}: the name of a {host.name} model ends in "
            f"{' or '.join(host.model_suffixes)}"
        )
    with atomic_write(path) as temporary:
        host.save_native(host.export(ensemble, record), temporary)
        _verify(host, native := host.load_native(temporary), ensemble)
    warn_of_other_labels(native, ensemble)


def warn_of_other_labels(native: Any, ensemble: Ensemble) -> None:
    """A host may know classes only by number, and its 1 is then easily taken for the label 1."""
    if ensemble.classes is None:
        return
    ours, theirs = ensemble.classes.tolist(), np.asarray(native.classes_).tolist()
    if [*map(label_of, ours)] != [*map(label_of, theirs)]:
        warn(
            f"{ensemble.host} cannot predict these labels: the export gives {some_of(theirs)} "
            f"for {some_of(ours)}"
        )


def _verify(host: ModelExchange, native: Any, ensemble: Ensemble) -> None:
    probes = Probes(ensemble)
    batch = probes.table(slice(None))
    ours = Predictor(ensemble).margins(batch)
    allowed = host.export_tolerance * max(1.0, np.abs(ours).max())
    singles = np.linspace(0, batch.n_rows - 1, _N_SINGLE_ROWS, dtype=int)
    trials = [(batch, ours)] + [(probes.table(slice(r, r + 1)), ours[r : r + 1]) for r in singles]
    for table, expected in trials:
        theirs = host.native_margins(native, table)
        error = np.abs(theirs - expected).max() if theirs.shape == expected.shape else np.inf
        if not error <= allowed:
            raise RuntimeError(
                f"the export was refused: on {table.n_rows} probe row(s), the host's margins "
                f"differ from ternplug's by up to {error:.3g}, where {allowed:.3g} is allowed"
            )
