"""Exports that are checked: the host must score probe rows as we do, or there is no export."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ternplug.data.columns import Markers, some_of
from ternplug.data.labels import label_of
from ternplug.data.table import Table
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.host import Deployment, ModelExchange, host_of, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import apply_link
from ternplug.model.markers import numbers_among
from ternplug.model.predictor import Predictor
from ternplug.model.probes import Probes, plain_row
from ternplug.objectives.monitor import TrainingRecord
from ternplug.support.files import atomic_write

_N_SINGLE_ROWS = 4  # hosts take another path through a model for one row than for a batch
_CURE = "give it missing values in their place, as to_host_input does"
_LINK_TOLERANCE = 1e-4
_MAX_CHECKED_MARGIN = 30.0  # Beyond it, a host's exponential may overflow or be clipped.
_UNKNOWN_LINK = (
    "{host} turns this model's margins into predictions in a way that ternplug does not know, as "
    "for several expectiles; use a model for each output, or look for a newer ternplug"
)


def verified_export(ensemble: Ensemble, record: TrainingRecord | None = None) -> Any:
    """A fitted estimator of the host's for our own use, on tables that we have read."""
    host = load_host(ensemble.host)
    native = host.export(ensemble, record)
    _verify(host, native, ensemble, unread=None)
    return native


def verified_deployment(ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
    """The export that users get. Whoever hands it out gives the warnings."""
    host = load_host(ensemble.host)
    deployment = host.deploy(ensemble, record)
    _verify(host, deployment.native, ensemble, deployment.unread)
    return deployment


def verified_import(native: Any) -> Ensemble:
    """A host's model as ours, unless the host makes other predictions of its margins than we do."""
    host = host_of(native)
    ensemble = host.import_model(native)
    if not _predicts_alike(host, native, ensemble, plain_row(ensemble.schema)):
        raise UnsupportedConfigError(_UNKNOWN_LINK.format(host=ensemble.host))
    return ensemble


def export_to_file(
    ensemble: Ensemble, path: str | os.PathLike[str], record: TrainingRecord | None = None
) -> None:
    """Write the host's format that the suffix names. The check is made on the reloaded file."""
    host, path = load_host(ensemble.host), Path(path)
    if path.suffix not in host.model_suffixes:
        raise ValueError(
            f"cannot export to {path}: the name of a {host.name} model ends in "
            f"{' or '.join(host.model_suffixes)}"
        )
    with atomic_write(path) as temporary:
        deployment = host.deploy(ensemble, record)
        host.save_native(deployment.native, temporary)
        _verify(host, host.load_native(temporary), ensemble, deployment.unread)
    warn_of_differences(deployment, ensemble)


def warn_of_differences(deployment: Deployment, ensemble: Ensemble) -> None:
    """Name each way in which the export's `predict` can differ from ours on the same rows."""
    warn_of_misread_input(deployment, ensemble)
    for caveat in (*deployment.output_caveats, *_output_caveats(deployment, ensemble)):
        warn(caveat)


def warn_of_misread_input(deployment: Deployment, ensemble: Ensemble) -> None:
    """Name the values that give the export other margins than ours."""
    for caveat in (*deployment.input_caveats, *_marker_caveats(deployment.unread, ensemble)):
        warn(caveat)


def _output_caveats(deployment: Deployment, ensemble: Ensemble) -> Iterator[str]:
    if ensemble.quantiles and not deployment.sorts_quantiles:
        yield (
            f"{ensemble.host} cannot sort each row's quantiles as ternplug does, so the export's "
            "may cross; sort each row of its predictions"
        )
    if ensemble.classes is not None:
        # A host may know classes only by number, and its 1 is then easily taken for the label 1.
        ours, theirs = ensemble.classes.tolist(), np.asarray(deployment.native.classes_).tolist()
        if [*map(label_of, ours)] != [*map(label_of, theirs)]:
            yield (
                f"{ensemble.host} cannot predict these labels: the export gives {some_of(theirs)} "
                f"for {some_of(ours)}"
            )


def _marker_caveats(unread: Mapping[int, Markers], ensemble: Ensemble) -> Iterator[str]:
    columns, markers = ensemble.schema.columns, ensemble.schema.missing_values
    if not markers:
        return
    numbers = numbers_among(markers)
    names_by_markers = defaultdict(list)
    for at, own in sorted(unread.items()):
        own = tuple(m for m in own if columns[at].is_categorical or m in numbers)
        names_by_markers[own].append(columns[at].name)
    for own, names in names_by_markers.items():
        yield (
            f"the export takes {some_of(own)} for ordinary values in {some_of(names, len(names))}, "
            f"since {ensemble.host}'s format has no room to read them as missing there; {_CURE}"
        )

    # These can only have been in the training rows of a column that had missing values.
    numeric = [c for c in columns if not (c.is_categorical or c.is_ignored) and c.had_missing]
    names = [column.name for column in numeric]
    if names and (words := [marker for marker in markers if marker not in numbers]):
        yield (
            f"{ensemble.host} takes no text in a numeric column, so the export cannot read "
            f"{some_of(words)} in {some_of(names, len(names))}; {_CURE}"
        )
    if names and (wide := [m for m, number in numbers.items() if 2**24 <= abs(number) < 2**53]):
        yield (
            f"in float32 the export cannot tell {some_of(wide)} from the whole numbers beside it, "
            f"so in {some_of(names, len(names))} it takes those for missing too; if they can "
            "occur, train with NaN in place of the marker"
        )


def _verify(
    host: ModelExchange, native: Any, ensemble: Ensemble, unread: Mapping[int, Markers] | None
) -> None:
    """The probes hold raw markers in all columns but the `unread` ones, or with None in none."""
    n_columns = len(ensemble.schema.columns)
    probes = Probes(ensemble, marked=() if unread is None else set(range(n_columns)) - set(unread))
    ours = Predictor(ensemble).margins(probes.table(slice(None)))
    allowed = host.export_tolerance * max(1.0, np.abs(ours).max())
    singles = np.linspace(0, len(ours) - 1, _N_SINGLE_ROWS, dtype=int)
    for rows in (slice(None), *(slice(row, row + 1) for row in singles)):
        theirs, expected = host.native_margins(native, probes.raw_table(rows)), ours[rows]
        error = np.abs(theirs - expected).max() if theirs.shape == expected.shape else np.inf
        if not error <= allowed:
            raise RuntimeError(
                f"the export was refused: on {len(expected)} probe row(s), the host's margins "
                f"differ from ternplug's by up to {error:.3g}, where {allowed:.3g} is allowed"
            )
    if not _predicts_alike(host, native, ensemble, probes.raw_table(slice(_N_SINGLE_ROWS))):
        raise RuntimeError(f"the export was refused: {_UNKNOWN_LINK.format(host=ensemble.host)}")


def _predicts_alike(host: ModelExchange, native: Any, ensemble: Ensemble, table: Table) -> bool:
    """Whether our link makes the host's predictions of the host's margins.

    The order of several quantiles is left out, since a warning tells of that.
    """
    if (theirs := host.native_predictions(native, table)) is None:
        return True
    margins = host.native_margins(native, table)
    is_checked = (np.abs(margins) < _MAX_CHECKED_MARGIN).all(axis=1) | (ensemble.link == "identity")
    ours, theirs = apply_link(ensemble.link, margins[is_checked]), theirs[is_checked]
    if host.quantiles_of(ensemble):
        ours, theirs = np.sort(ours), np.sort(theirs)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, _LINK_TOLERANCE, atol=1e-6)
