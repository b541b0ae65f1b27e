"""The folds on which candidates are tried."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Ints
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals

N_FOLDS = 5
# Of a class's rows. Fewer copies are taken to be the data's own, which new rows will have too.
_MAX_COPIES = 0.25


class Fold(NamedTuple):
    """Positions of rows, ascending."""

    trained: Ints
    held_out: Ints


def make_folds(rows: Dataset, holdout: Holdout) -> list[Fold]:
    """Groups stay whole. With times, each fold trains on the past, and the latest comes first."""
    n_rows, weights = rows.table.n_rows, rows.targets.weights
    labels = rows.targets.values if holdout.stratifies else np.zeros(n_rows)
    if holdout.follows_time(rows):
        block = _blocks_of_time(rows)
        sides = [(block < k, block == k) for k in range(N_FOLDS, 0, -1)]
    else:
        units = pd.factorize(_copies(rows, labels) if rows.groups is None else rows.groups)[0]
        block = _dealt(units, labels, weights > 0, np.random.default_rng(holdout.seed % 2**64))
        sides = [(block != k, block == k) for k in range(N_FOLDS)]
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


def _dealt(
    units: Ints, labels: np.ndarray, has_weight: np.ndarray, rng: np.random.Generator
) -> Ints:
    """Each row's fold. Units are dealt in turn, so that folds get alike of each class and size."""
    sizes = np.bincount(units, has_weight)
    rarity = pd.Series(labels).groupby(labels).transform("size")
    rarest_label = labels[rarity.groupby(units).idxmin()]
    order = np.lexsort((rng.random(len(sizes)), -sizes, rarest_label, sizes == 0))
    return (np.argsort(order) % N_FOLDS)[units]


def _blocks_of_time(rows: Dataset) -> Ints:
    """One more than there are folds. Rows of one time stay together, and a group with its first."""
    time = np.arange(rows.table.n_rows) if rows.time is None else rows.time
    earlier = np.searchsorted(np.sort(time), time)
    if rows.groups is not None:
        earlier = pd.Series(earlier).groupby(rows.groups).transform("min").to_numpy()
    block = earlier * (N_FOLDS + 1) // len(earlier)
    # Where nearly all rows share the last time, the others still come before them.
    return block if block.any() else (earlier == earlier.max()).astype(np.int64)
