"""The check that every export must pass: its own program scores probe rows as we do."""

from collections.abc import Set
from typing import Any

import numpy as np

from ternplug.data.table import Table
from ternplug.errors import UnsupportedConfigError
from ternplug.export.exporter import Exporter
from ternplug.export.tuning import (
    LINK_ABSOLUTE_TOLERANCE,
    LINK_RELATIVE_TOLERANCE,
    MAX_CHECKED_MARGIN,
    N_SINGLE_PROBE_ROWS,
)
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import apply_link
from ternplug.model.predictor import Predictor
from ternplug.model.probes import Probes, plain_row

_UNKNOWN_LINK = (
    "{name} turns this model's margins into predictions in a way that ternplug does not know, as "
    "for several expectiles; use a model for each output, or look for a newer ternplug"
)


def check_export(
    exporter: Exporter, native: Any, ensemble: Ensemble, marked: Set[int] = frozenset()
) -> None:
    """Raise unless `native` scores as the ensemble does, with raw markers in `marked` columns."""
    probes = Probes(ensemble, marked=marked)
    ours = Predictor(ensemble).margins(probes.table(slice(None)))
    allowed = exporter.export_tolerance * max(1.0, np.abs(ours).max())
    singles = np.linspace(0, len(ours) - 1, N_SINGLE_PROBE_ROWS, dtype=int)
    for rows in (slice(None), *(slice(row, row + 1) for row in singles)):
        theirs, expected = exporter.native_margins(native, probes.raw_table(rows)), ours[rows]
        error = np.abs(theirs - expected).max() if theirs.shape == expected.shape else np.inf
        if not error <= allowed:
            raise RuntimeError(
                f"the export was refused: on {len(expected)} probe row(s), {exporter.name}'s "
                f"margins differ from ternplug's by up to {error:.3g}, where {allowed:.3g} is "
                "allowed"
            )
    if not _has_our_link(exporter, native, ensemble, probes.raw_table(slice(N_SINGLE_PROBE_ROWS))):
        raise RuntimeError(f"the export was refused: {_UNKNOWN_LINK.format(name=exporter.name)}")


def check_import(exporter: Exporter, native: Any, ensemble: Ensemble) -> None:
    """Raise if an imported model turns its margins into other predictions than we would."""
    if not _has_our_link(exporter, native, ensemble, plain_row(ensemble.schema)):
        raise UnsupportedConfigError(_UNKNOWN_LINK.format(name=exporter.name))


def _has_our_link(exporter: Exporter, native: Any, ensemble: Ensemble, table: Table) -> bool:
    """Return whether our link turns the native model's margins into its predictions.

    The order of several quantiles is left out, since a warning tells of that.
    """
    if (theirs := exporter.native_predictions(native, table)) is None:
        return True
    margins = exporter.native_margins(native, table)
    is_checked = (np.abs(margins) < MAX_CHECKED_MARGIN).all(axis=1) | (ensemble.link == "identity")
    ours, theirs = apply_link(ensemble.link, margins[is_checked]), theirs[is_checked]
    if exporter.quantiles_of(ensemble):
        ours, theirs = np.sort(ours), np.sort(theirs)
    return ours.shape == theirs.shape and np.allclose(
        ours, theirs, rtol=LINK_RELATIVE_TOLERANCE, atol=LINK_ABSOLUTE_TOLERANCE
    )
