"""Reading some training rows as if their category were new, so that trees can do without it.

Out of fold, every row of a category with several rows knows that category well. Trees then lean on
the category and neglect the other columns, which are all that a new customer or a new month has.

A column's `proxy_share` is the share of the other columns' effects that lies between its
categories. It says how far the column can stand in for the others.
"""

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.encoding.tuning import (
    ARRIVAL_LATE_SHARE,
    ENOUGH_UNSEEN_ROWS,
    ENOUGH_UNSEEN_SHARE,
    MAX_ARRIVAL_SHARE,
    MIN_ARRIVAL_PROXY_SHARE,
    MIN_ARRIVAL_SHARE,
    UNSEEN_ROWS_PER_CATEGORY,
)


def are_enough_unseen(n_unseen: float, n_rows: int) -> bool:
    """Return whether trees can learn what an unseen key means from `n_unseen` of the rows."""
    return bool(n_unseen >= min(ENOUGH_UNSEEN_ROWS, ENOUGH_UNSEEN_SHARE * n_rows))


def chance_by_size(counts: Ints, explained: float, proxy_share: float) -> Floats:
    """Return each category's probability that a row of it is read as new, since each was new once.

    `counts` holds the categories' rows. A column takes work from the others as far as it has
    `explained` the target and is a proxy for them. Categories with one row are new anyway, so they
    lower the probability for the rest.
    """
    wanted = UNSEEN_ROWS_PER_CATEGORY * explained * proxy_share
    n_single = int(np.count_nonzero(counts == 1))
    wanted -= max(0.0, 1 - wanted) * n_single / max(int(np.count_nonzero(counts)) - n_single, 1)
    return wanted / counts.clip(min=1)


def chance_by_arrival(codes: Indices, order: Indices, proxy_share: float) -> float:
    """Return the share of the last rows whose category is new, beyond what shuffling would show.

    Where categories keep arriving, as months do, the rows to be scored will bring more. A table
    that is sorted by a column looks the same, so a column that is a proxy for no other gets 0.
    """
    if proxy_share <= MIN_ARRIVAL_PROXY_SHARE:
        return 0.0
    early, late = np.split(codes[order], [int(len(order) * (1 - ARRIVAL_LATE_SHARE))])
    counts = np.bincount(codes)
    is_new = np.bincount(early, minlength=len(counts))[late] == 0
    excess = float(is_new.mean() - (ARRIVAL_LATE_SHARE ** (counts[late] - 1)).mean())
    return min(excess, MAX_ARRIVAL_SHARE) if excess >= MIN_ARRIVAL_SHARE else 0.0
