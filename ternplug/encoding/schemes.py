"""Which other rows a training row's statistic may read, so that it never sees its own label."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints, Mask, Numbers
from ternplug.kernels import lean_kernel

N_FOLDS = 5


class Permutation(ABC):
    """One arrangement of the training rows, which gives each of them its statistics."""

    @abstractmethod
    def history(self, codes: Indices, n_keys: int, target: Floats) -> Numbers:
        """`(2, rows)`: the sum and the count of the targets of its key that each row may read."""


@dataclass(frozen=True, eq=False)
class Ordered(Permutation):
    """The rows in some order, cut into runs. A row reads the earlier runs."""

    order: Indices
    starts_run: Mask  # by position in `order`

    def history(self, codes: Indices, n_keys: int, target: Floats) -> Numbers:
        seen = np.empty((2, len(codes)), np.float32)
        _read_earlier_runs(self.order, self.starts_run, codes, target, np.zeros((n_keys, 2)), seen)
        return seen


class OutOfFold(Permutation):
    """A row reads the folds before its own and those after it.

    A total less the row's own fold would be quicker, but its rounding keeps a trace of the label.
    """

    def __init__(self, fold_of_row: Ints) -> None:
        self.fold_of_row = folds = fold_of_row.astype(np.int8)
        self._earlier, self._later = by_time(len(folds), folds), by_time(len(folds), -folds)

    def history(self, codes: Indices, n_keys: int, target: Floats) -> Numbers:
        seen = self._earlier.history(codes, n_keys, target)
        seen += self._later.history(codes, n_keys, target)
        return seen


def shuffled(n_rows: int, rng: np.random.Generator) -> Ordered:
    return Ordered(rng.permutation(n_rows).astype(np.uint32), np.ones(n_rows, np.bool_))


def by_time(n_rows: int, time: NDArray[Any] | None) -> Ordered:
    """Rows read those with a strictly earlier time or, without times, those given before them."""
    time = np.arange(n_rows) if time is None else time
    order = np.argsort(time, kind="stable").astype(np.uint32)
    return Ordered(order, np.append(True, time[order[1:]] != time[order[:-1]]))


def out_of_fold(n_rows: int, rng: np.random.Generator) -> OutOfFold:
    return OutOfFold(rng.permutation(n_rows) % N_FOLDS)


@lean_kernel
def _read_earlier_runs(
    order: Indices, starts_run: Mask, codes: Indices, target: Floats, totals: Floats, seen: Numbers
) -> None:
    """Fill `seen (2, rows)` from `totals (keys, 2)`, which gain each run once it has been read."""
    added = 0
    for position in range(len(order)):
        while starts_run[position] and added < position:
            row = order[added]
            totals[codes[row], 0] += target[row]
            totals[codes[row], 1] += 1.0
            added += 1
        row = order[position]
        seen[0, row], seen[1, row] = totals[codes[row], 0], totals[codes[row], 1]
