"""The standard error of the gap between two models' metrics on the same rows."""

from collections.abc import Callable

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.rewriting.tuning import N_MARGIN_SWAPS, N_SWAPPED_PERIODS


def paired_standard_error(
    measure: Callable[[Floats], float],
    first: Floats,
    second: Floats,
    is_in_time_order: bool,
    groups: Indices | None = None,
) -> float:
    """Return the standard error of `measure(first) - measure(second)`.

    `measure` may be any metric of margins `(outputs, rows)`. The models swap their margins on a
    random half of the rows. That cancels the real gap and leaves its noise, which for a mean over
    rows is exactly that of a paired t test. Unlike a jackknife this leaves no row out, so the
    metric may be one that a host has bound to its own copy of the rows. Rows that are close in time
    or in one group may err together, so whole periods or groups are swapped.
    """
    n_rows = first.shape[1]
    rng = np.random.default_rng(0)
    n_units = min(n_rows, N_SWAPPED_PERIODS) if is_in_time_order else n_rows
    unit_of_row = np.arange(n_rows) * n_units // n_rows
    if groups is not None:
        distinct = np.unique(groups)
        if len(distinct) > 1:
            n_units, unit_of_row = len(distinct), distinct.searchsorted(groups)

    def gap_after_swap() -> float:
        swaps = (rng.permutation(n_units) < n_units // 2)[unit_of_row]
        return measure(np.where(swaps, second, first)) - measure(np.where(swaps, first, second))

    return float(np.sqrt(np.mean([gap_after_swap() ** 2 for _ in range(N_MARGIN_SWAPS)])))
