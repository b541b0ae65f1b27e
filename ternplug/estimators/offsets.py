"""Offsets at scoring: what a user adds to each row's margin, as in training."""

from typing import Any

from ternplug.arrays import Floats
from ternplug.data.sources import column_names
from ternplug.data.targets import check_baseline, read_baseline
from ternplug.errors import warn
from ternplug.host import load_host
from ternplug.model.ensemble import Ensemble


def remembered_column(ensemble: Ensemble, X: Any) -> str | None:
    """Return the name of the column that the model took its offset from, if X has it too."""
    name = ensemble.offset_column
    return name if name is not None and name in column_names(X) else None


def added_at_scoring(ensemble: Ensemble, offset: Any, n_rows: int) -> Floats:
    """Return what an offset adds to the model's margins, as `(rows, outputs)`.

    A host whose offset replaces the bias keeps an unused bias in the model, so that is taken out.
    """
    added = read_offset(ensemble, offset, n_rows)
    return added - unused_bias(ensemble)


def unused_bias(ensemble: Ensemble) -> Floats:
    """Return the bias if an offset takes its place, and else zeros."""
    is_unused = ensemble.has_offset is not False and load_host(ensemble.host).offset_replaces_bias
    return ensemble.bias * is_unused


def read_offset(ensemble: Ensemble, offset: Any, n_rows: int) -> Floats:
    """Check an offset against the model, and return it as `(rows, outputs)`."""
    values = read_baseline(offset, n_rows)
    assert values is not None
    check_baseline(values, ensemble.n_outputs)
    return values.T


def warn_of_lacking_offset(ensemble: Ensemble, cure: str = "give it as offset=") -> None:
    """Warn if the model was trained on an offset. `cure` tells the user how to give one.

    Without an offset a prediction is still right as a rate, so this is no error.
    """
    if ensemble.has_offset:
        warn(f"the model was trained on an offset, which is taken as 0 for these rows; {cure}")
