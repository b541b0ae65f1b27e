"""The folds of the training rows on which settings are tried."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Ints, Mask
from ternplug.boosting.tuning import LATE_ROWS_SHARE, MAX_COPIED_SHARE, N_TRIAL_FOLDS
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals

# The first mask marks the rows that a fold trains on, and the second those that it holds out.
_Sides = tuple[Mask, Mask]


class TrialFold(NamedTuple):
    """The ascending positions of the rows that a fold trains on, and of those that it holds out."""

    trained: Ints
    held_out: Ints


def make_folds(rows: Dataset, holdout: Holdout) -> list[TrialFold]:
    """Return the folds that have some weight on both sides, if there are any. Groups stay whole.

    If the rows follow time, each fold trains on the past, and the latest fold comes first.
    """
    if not holdout.follows_time(rows):
        sides = _stratified_sides(rows, holdout)
    else:
        sides = _sides_along_time(rows)
        held_out_share = sum(held_out.mean() for _, held_out in sides)
        if rows.groups is not None and held_out_share < LATE_ROWS_SHARE:
            # Groups that last, as in a panel, are held out in turn, and only for their late rows.
            earlier = _count_earlier_rows(rows)
            is_late = earlier >= min(int((1 - LATE_ROWS_SHARE) * rows.table.n_rows), earlier.max())
            by_group = _stratified_sides(rows, holdout)
            sides = [(trained & ~is_late, held_out & is_late) for trained, held_out in by_group]
    usable = [pair for pair in sides if all(rows.targets.weights[side].any() for side in pair)]
    return [TrialFold(np.flatnonzero(trained), np.flatnonzero(held)) for trained, held in usable]


def _copy_groups(rows: Dataset, labels: np.ndarray) -> Ints:
    """Return each row's original if the table was oversampled or joined, or else the row."""
    positions = np.arange(rows.table.n_rows)
    if (originals := find_originals(rows)) is None:
        return positions
    distinct, counts = np.unique(originals, return_counts=True)
    shares = pd.Series(counts > 1).groupby(labels[distinct]).mean()
    return originals if shares.max() > MAX_COPIED_SHARE else positions


def _stratified_sides(rows: Dataset, holdout: Holdout) -> list[_Sides]:
    """Assign rows or groups to the folds in turn, so that folds are alike in classes and size."""
    labels = rows.targets.values if holdout.stratifies else np.zeros(rows.table.n_rows)
    units = pd.factorize(_copy_groups(rows, labels) if rows.groups is None else rows.groups)[0]
    sizes = np.bincount(units, rows.targets.weights > 0)
    rarity = pd.Series(labels).groupby(labels).transform("size")
    rarest_label = labels[rarity.groupby(units).idxmin()]
    draws = np.random.default_rng(holdout.seed % 2**64).random(len(sizes))
    order = np.lexsort((draws, -sizes, rarest_label, sizes == 0))
    fold = (np.argsort(order) % N_TRIAL_FOLDS)[units]
    return [(fold != k, fold == k) for k in range(N_TRIAL_FOLDS)]


def _sides_along_time(rows: Dataset) -> list[_Sides]:
    """Cut time into one more span than there are folds, and hold out each span but the first.

    A group belongs to the span in which it begins.
    """
    earlier = _count_earlier_rows(rows)
    span = earlier * (N_TRIAL_FOLDS + 1) // rows.table.n_rows
    if not span.any():  # Nearly all the rows share the last time.
        span = (earlier == earlier.max()).astype(np.int64)
    first = span if rows.groups is None else pd.Series(span).groupby(rows.groups).transform("min")
    return [(span < k, np.asarray(first == k)) for k in range(N_TRIAL_FOLDS, 0, -1)]


def _count_earlier_rows(rows: Dataset) -> Ints:
    """Return, for each row, how many rows have an earlier time."""
    time = np.arange(rows.table.n_rows) if rows.time is None else rows.time
    return np.searchsorted(np.sort(time), time)


def require_folds(rows: Dataset, holdout: Holdout, mode: str) -> list[TrialFold]:
    """Return `make_folds` for a mode that cannot do without."""
    if folds := make_folds(rows, holdout):
        return folds
    unit = "time" if rows.time is not None else "row" if rows.groups is None else "group"
    raise ValueError(
        f"mode={mode!r} holds rows out, but only one {unit} has any weight; use mode='fast'"
    )
