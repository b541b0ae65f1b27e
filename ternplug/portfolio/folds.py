"""The folds on which candidates are tried."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Ints, Mask
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals

N_FOLDS = 5
# Of a class's rows. Fewer copies are taken to be the data's own, which new rows will have too.
_MAX_COPIES = 0.25
_LATE = 1 / 3  # of the rows

_Sides = tuple[Mask, Mask]  # the rows that are trained on, and those held out


class Fold(NamedTuple):
    """Positions of rows, ascending."""

    trained: Ints
    held_out: Ints


def make_folds(rows: Dataset, holdout: Holdout) -> list[Fold]:
    """Groups stay whole. With times, each fold trains on the past, and the latest comes first."""
    n_rows, weights = rows.table.n_rows, rows.targets.weights
    labels = rows.targets.values if holdout.stratifies else np.zeros(n_rows)
    timed, rng = holdout.follows_time(rows), np.random.default_rng(holdout.seed % 2**64)
    sides = _along_time(rows) if timed else []
    if not timed or (rows.groups is not None and _share_held_out(sides) < _LATE):
        units = pd.factorize(_copies(rows, labels) if rows.groups is None else rows.groups)[0]
        fold = _dealt(units, labels, weights > 0, rng)
        # Groups that last, as in a panel, are held out in turn, and only for their late rows.
        is_late = _earlier_rows(rows) >= int((1 - _LATE) * n_rows) if timed else np.True_
        is_early = ~is_late if timed else np.True_
        sides = [(is_early & (fold != k), is_late & (fold == k)) for k in range(N_FOLDS)]
    usable = [pair for pair in sides if all(weights[side].any() for side in pair)]
    if not usable:
        unit = "time" if rows.time is not None else "row" if rows.groups is None else "group"
        raise ValueError(
            f"mode='best' holds rows out, but only one {unit} has any weight; use mode='fast'"
        )
    return [Fold(*map(np.flatnonzero, pair)) for pair in usable]


def _copies(rows: Dataset, labels: np.ndarray) -> Ints:
    """Each row's original if the table was oversampled or joined, and else the row itself."""
    own = np.arange(rows.table.n_rows)
    if (originals := find_originals(rows)) is None:
        return own
    shares = pd.Series(originals != own).groupby(labels).mean()
    return originals if shares.max() > _MAX_COPIES else own


def _dealt(units: Ints, labels: np.ndarray, has_weight: Mask, rng: np.random.Generator) -> Ints:
    """Each row's fold. Units are dealt in turn, so that folds get alike of each class and size."""
    sizes = np.bincount(units, has_weight)
    rarity = pd.Series(labels).groupby(labels).transform("size")
    rarest_label = labels[rarity.groupby(units).idxmin()]
    order = np.lexsort((rng.random(len(sizes)), -sizes, rarest_label, sizes == 0))
    return (np.argsort(order) % N_FOLDS)[units]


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


def _share_held_out(sides: list[_Sides]) -> float:
    return float(sum(held_out.mean() for _, held_out in sides))
