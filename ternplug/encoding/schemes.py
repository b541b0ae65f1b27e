"""The schemes that say which rows a training row's statistic may read, and hide its own label."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints, Mask, Numbers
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
        self.fold_of_row = folds = fold_of_row.astype(np.int8)
        self._earlier, self._later = by_time(len(folds), folds), by_time(len(folds), -folds)

    def history(self, codes: Indices, n_keys: int, target: Floats, weights: Floats) -> Numbers:
        seen = self._earlier.history(codes, n_keys, target, weights)
        seen += self._later.history(codes, n_keys, target, weights)
        return seen


def shuffled(n_rows: int, rng: np.random.Generator, groups: Indices | None = None) -> Ordered:
    """Return the rows in a random order, in which each group forms one run."""
    if groups is None:
        return Ordered(rng.permutation(n_rows).astype(np.uint32), np.ones(n_rows, np.bool_))
    return replace(by_time(n_rows, _places(groups, rng)), keeps_groups_whole=True)


def by_time(n_rows: int, time: NDArray[Any] | None) -> Ordered:
    """Return an order in which a row reads the rows with a strictly earlier time.

    Without times, a row reads those that were given before it.
    """
    time = np.arange(n_rows) if time is None else time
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
