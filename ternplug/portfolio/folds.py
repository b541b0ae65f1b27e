"""The folds on which candidates are tried."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Ints, Mask
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals

N_FOLDS = 5
# Of a class's distinct rows. If fewer have copies, however many, new rows will have them too.
_MAX_COPIED = 0.25
_LATE = 1 / 3  # of the rows

_Sides = tuple[Mask, Mask]  # the rows that are trained on, and those held out


class TrialFold(NamedTuple):
    """Positions of rows, ascending."""

    trained: Ints
    held_out: Ints


def make_folds(rows: Dataset, holdout: Holdout) -> list[TrialFold]:
    """Groups stay whole. With times, each fold trains on the past, and the latest comes first."""
    if not holdout.follows_time(rows):
        sides = _dealt_sides(rows, holdout)
    else:
        sides = _along_time(rows)
        if rows.groups is not None and sum(held_out.mean() for _, held_out in sides) < _LATE:
            # Groups that last, as in a panel, are held out in turn, and only for their late rows.
            earlier = _earlier_rows(rows)
            is_late = earlier >= min(int((1 - _LATE) * rows.table.n_rows), earlier.max())
            sides = [(rest & ~is_late, own & is_late) for rest, own in _dealt_sides(rows, holdout)]
    usable = [pair for pair in sides if all(rows.targets.weights[side].any() for side in pair)]
    if not usable:
        unit = "time" if rows.time is not None else "row" if rows.groups is None else "group"
        raise ValueError(
            f"mode='best' holds rows out, but only one {unit} has any weight; use mode='fast'"
        )
    return [TrialFold(*map(np.flatnonzero, pair)) for pair in usable]


def _copies(rows: Dataset, labels: np.ndarray) -> Ints:
    """Each row's original if the table was oversampled or joined, and else the row itself."""
    own = np.arange(rows.table.n_rows)
    if (originals := find_originals(rows)) is None:
        return own
    distinct, counts = np.unique(originals, return_counts=True)
    shares = pd.Series(counts > 1).groupby(labels[distinct]).mean()
    return originals if shares.max() > _MAX_COPIED else own


def _dealt_sides(rows: Dataset, holdout: Holdout) -> list[_Sides]:
    """Rows or groups are dealt in turn, so that folds get alike of each class and size."""
    labels = rows.targets.values if holdout.stratifies else np.zeros(rows.table.n_rows)
    units = pd.factorize(_copies(rows, labels) if rows.groups is None else rows.groups)[0]
    sizes = np.bincount(units, rows.targets.weights > 0)
    rarity = pd.Series(labels).groupby(labels).transform("size")
    rarest_label = labels[rarity.groupby(units).idxmin()]
    draws = np.random.default_rng(holdout.seed % 2**64).random(len(sizes))
    fold = (np.argsort(np.lexsort((draws, -sizes, rarest_label, sizes == 0))) % N_FOLDS)[units]
    return [(fold != k, fold == k) for k in range(N_FOLDS)]


def _along_time(rows: Dataset) -> list[_Sides]:
    """Time is cut into one span more than there are folds. A group belongs to its first."""
    span = _earlier_rows(rows) * (N_FOLDS + 1) // rows.table.n_rows
    if not span.any():  # nearly all rows share the last time
        span = (_earlier_rows(rows) == _earlier_rows(rows).max()).astype(np.int64)
    first = span if rows.groups is None else pd.Series(span).groupby(rows.groups).transform("min")
    return [(span < k, np.asarray(first == k)) for k in range(N_FOLDS, 0, -1)]


def _earlier_rows(rows: Dataset) -> Ints:
    """How many come before each row in time."""
    time = np.arange(rows.table.n_rows) if rows.time is None else rows.time
    return np.searchsorted(np.sort(time), time)
