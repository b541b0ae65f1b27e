"""Which training rows are read as if their category were new, so that trees learn to do without it.

Out of fold, every row of a category that has several knows it well. Trees then lean on the
category and neglect the other columns, which are all that a new customer or a new month has.
"""

import numpy as np

from ternplug.arrays import Floats, Indices, Ints

_ROWS_PER_CATEGORY = 2.0  # where a category explains everything and stands in for every column
_MIN_ARRIVALS, _MAX_ARRIVALS = 0.1, 0.3  # of the rows
_MIN_STANDS_IN = 0.02
_LATE = 1 / 3  # of the rows
_ENOUGH_ROWS, _ENOUGH_SHARE = 30, 0.05


def are_enough(n_new: float, n_rows: int) -> bool:
    """Whether trees can learn from so many of the rows what an unseen key means."""
    return bool(n_new >= min(_ENOUGH_ROWS, _ENOUGH_SHARE * n_rows))


def chance_by_size(counts: Ints, explained: float, stands_in: float) -> Floats:
    """By a category's `counts`, its rows' chance to be read as new, since each was new once.

    A category takes work from the other columns as far as it `explained` the target and
    `stands_in` for them. Categories with one row are new anyway, and count towards the need.
    """
    wanted = _ROWS_PER_CATEGORY * explained * stands_in
    n_single = int(np.count_nonzero(counts == 1))
    wanted -= max(0.0, 1 - wanted) * n_single / max(int(np.count_nonzero(counts)) - n_single, 1)
    return wanted / counts.clip(min=1)


def chance_by_arrival(codes: Indices, order: Indices, stands_in: float) -> float:
    """The share of the last rows whose category is new, beyond what shuffled rows would show.

    Where categories keep arriving, as months do, the rows to be scored will bring more. A table
    that is sorted by a column looks the same, so one that stands in for no other is left alone.
    """
    if stands_in <= _MIN_STANDS_IN:
        return 0.0
    early, late = np.split(codes[order], [int(len(order) * (1 - _LATE))])
    counts = np.bincount(codes)
    is_new = np.bincount(early, minlength=len(counts))[late] == 0
    excess = float(is_new.mean() - (_LATE ** (counts[late] - 1)).mean())
    return min(excess, _MAX_ARRIVALS) if excess >= _MIN_ARRIVALS else 0.0
