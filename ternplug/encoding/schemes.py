"""The schemes that say which rows a training row's statistic may read, and hide its own label."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints, Mask, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.encoding.tuning import STATISTIC_FOLDS


class Permutation(ABC):
    """One arrangement of the training rows, which gives each of them its statistics."""

    # If groups are kept whole, no row reads a row of its own group.
    keeps_groups_whole: bool = True

    @abstractmethod
    def history(self, codes: Indices, n_keys: int, target: Floats, weights: Floats) -> Numbers:
        """Return the weighted sum of targets, and the weight, that each row may read, `(2, rows)`.

        A row reads only rows that have its own code.
        """


@dataclass(frozen=True, eq=False)
class Ordered(Permutation):
    """The rows in some order, cut into runs. A row reads the rows of its key in earlier runs."""

    order: Indices
    # The mask is indexed by position in `order`, and not by row.
    starts_run: Mask
    keeps_groups_whole: bool = False

    def history(self, codes: Indices, n_keys: int, target: Floats, weights: Floats) -> Numbers:
        seen, totals = np.empty((2, len(codes)), np.float32), np.zeros((n_keys, 2))
        _read_earlier_runs(self.order, self.starts_run, codes, target, weights, totals, seen)
        return seen


class OutOfFold(Permutation):
    """The rows in folds. A row reads the folds before its own and those after it.

    Taking the row's own fold from a total would be quicker, but the rounding would keep a trace of
    the row's label.
    """

    def __init__(self, fold_of_row: Ints) -> None:
        self.fold_of_row = fold_of_row.astype(np.uint8)

    def history(self, codes: Indices, n_keys: int, target: Floats, weights: Floats) -> Numbers:
        seen, is_alone = np.empty((2, len(codes)), np.float32), None
        # Keys of one row read nothing, so they need no sums of their own.
        if 2 * n_keys > len(codes):
            is_shared = np.bincount(codes, minlength=n_keys) > 1
            codes = (is_shared.cumsum(dtype=np.uint32) * is_shared)[codes]
            n_keys, is_alone = int(is_shared.sum()) + 1, codes == 0
        cells, before = np.zeros((n_keys, STATISTIC_FOLDS, 2)), np.empty(STATISTIC_FOLDS)
        _read_other_folds(self.fold_of_row, codes, target, weights, cells, before, seen)
        return seen if is_alone is None else np.where(is_alone, np.float32(0), seen)


def shuffled(n_rows: int, rng: np.random.Generator, groups: Indices | None = None) -> Ordered:
    """Return the rows in a random order, in which each group forms one run."""
    if groups is None:
        return Ordered(rng.permutation(n_rows).astype(np.uint32), np.ones(n_rows, np.bool_))
    return replace(by_time(n_rows, _places(groups, rng)), keeps_groups_whole=True)


def by_time(n_rows: int, time: NDArray[Any] | None) -> Ordered:
    """Return an order in which a row reads the rows with a strictly earlier time.

    Without times, a row reads those that were given before it.
    """
    if time is None:
        return Ordered(np.arange(n_rows, dtype=np.uint32), np.ones(n_rows, np.bool_))
    order = np.argsort(time, kind="stable").astype(np.uint32)
    return Ordered(order, np.append(True, time[order[1:]] != time[order[:-1]]))


def out_of_fold(n_rows: int, rng: np.random.Generator, groups: Indices | None = None) -> OutOfFold:
    """Return the rows in random folds, with each group in one fold."""
    places = rng.permutation(n_rows) if groups is None else _places(groups, rng)
    return OutOfFold(places % STATISTIC_FOLDS)


def _places(groups: Indices, rng: np.random.Generator) -> Ints:
    """Return, for each row, its group's place in a random order of the groups."""
    distinct, codes = np.unique(groups, return_inverse=True)
    return rng.permutation(len(distinct))[codes]


@lean_kernel
def _read_earlier_runs(
    order: Indices,
    starts_run: Mask,
    codes: Indices,
    target: Floats,
    weights: Floats,
    totals: Floats,
    seen: Numbers,
) -> None:
    """Write into `seen (2, rows)` the `Σ w target` and `Σ w` of each row's key in earlier runs.

    `order` and `starts_run` are indexed by position, and `codes`, `target` and `weights` by row.
    `totals (keys, 2)` must come zeroed. A run is added to it only once all the run's rows have read
    it.
    """
    added = 0
    for position in range(len(order)):
        while starts_run[position] and added < position:
            row = order[added]
            totals[codes[row], 0] += weights[row] * target[row]
            totals[codes[row], 1] += weights[row]
            added += 1
        row = order[position]
        seen[0, row], seen[1, row] = totals[codes[row], 0], totals[codes[row], 1]


@lean_kernel
def _read_other_folds(
    folds: Bytes,
    codes: Indices,
    target: Floats,
    weights: Floats,
    cells: Floats,
    before: Floats,
    seen: Numbers,
) -> None:
    """Write into `seen (2, rows)` the `Σ w target` and `Σ w` of each row's key in the other folds.

    The first four arrays are `(rows,)`. `cells (keys, folds, 2)` must come zeroed, and
    `before (folds,)` is scratch.
    """
    for row in range(len(codes)):
        cells[codes[row], folds[row], 0] += weights[row] * target[row]
        cells[codes[row], folds[row], 1] += weights[row]
    for key in range(len(cells)):
        for part in range(2):
            earlier = later = 0.0
            for fold in range(len(before)):
                before[fold], earlier = earlier, earlier + cells[key, fold, part]
            for fold in range(len(before) - 1, -1, -1):
                cells[key, fold, part], later = before[fold] + later, later + cells[key, fold, part]
    for row in range(len(codes)):
        seen[0, row], seen[1, row] = (
            cells[codes[row], folds[row], 0],
            cells[codes[row], folds[row], 1],
        )
