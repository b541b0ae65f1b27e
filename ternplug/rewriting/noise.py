"""How far the gap between two models on some rows could be the luck of those rows."""

from collections.abc import Callable

import numpy as np

from ternplug.arrays import Floats, Indices

_N_DRAWS = 50
_N_PERIODS = 20


def paired_standard_error(
    measure: Callable[[Floats], float],
    first: Floats,
    second: Floats,
    is_in_time_order: bool,
    groups: Indices | None = None,
) -> float:
    """Of `measure(first) - measure(second)`, for any metric of margins `(outputs, rows)`.

    The models trade their margins on a random half of the rows. That cancels the real gap and
    leaves its noise: for a mean over rows, exactly that of a paired t test. Unlike a jackknife it
    leaves no row out, so the metric may be one that a host has bound to its own copy of the rows.
    Rows that are close in time may err together, and are traded as whole periods or groups.
    """
    n_rows, rng = first.shape[1], np.random.default_rng(0)
    n_units = min(n_rows, _N_PERIODS) if is_in_time_order else n_rows
    unit_of_row = np.arange(n_rows) * n_units // n_rows
    if groups is not None and len(distinct := np.unique(groups)) > 1:
        n_units, unit_of_row = len(distinct), distinct.searchsorted(groups)

    def gap_after_trading() -> float:
        trades = (rng.permutation(n_units) < n_units // 2)[unit_of_row]
        return measure(np.where(trades, second, first)) - measure(np.where(trades, first, second))

    return float(np.sqrt(np.mean([gap_after_trading() ** 2 for _ in range(_N_DRAWS)])))
