"""The training rows as statistics read them: what each counts for, and who may read it."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.encoding.schemes import Permutation
from ternplug.support.caching import cached_property

_Array = TypeVar("_Array", bound=NDArray[Any])

_MIN_SMOOTHING, _MAX_SMOOTHING = 0.25, 100.0  # rows


@dataclass(frozen=True, eq=False)
class Sharing:
    """How the training rows share their labels, whatever the projection."""

    permutations: Sequence[Permutation]
    weights: Floats  # in effective rows; 0 for a copy
    groups: Indices | None = None  # rows of one group, or copies of one row, never read each other
    hides_future: bool = False  # from counts too; the one permutation is then the order of time

    def keyed(self, codes: Indices) -> "KeyedRows":
        return KeyedRows(codes, self)


@dataclass(eq=False)
class KeyedRows:
    """The training rows by their key in one projection."""

    codes: Indices  # of each row's key, from 0 with none left out
    sharing: Sharing
    is_unseen: Mask | None = None  # the rows that read nothing, as if their key were new

    @cached_property
    def n_keys(self) -> int:
        return int(self.codes.max()) + 1

    def with_unseen(self, is_unseen: Mask) -> Self:
        rows = copy(self)  # with what is cached
        rows.is_unseen = is_unseen
        return rows

    def typical(self, values: _Array) -> _Array:
        """One value for each row, as a table's rows would show them."""
        return values

    def totals(self, target: Floats) -> tuple[Floats, Floats]:
        """Each key's weighted sum of `target`, and its weight."""
        weights = self.sharing.weights
        return sum_by(self.codes, weights * target), sum_by(self.codes, weights)

    def histories(self, target: Floats) -> Iterator[Numbers]:
        """For each permutation, `(2, rows)`: the part of `totals` that each row may read."""
        return (self._history(p, target, self.sharing.weights) for p in self.sharing.permutations)

    @cached_property
    def counts(self) -> Ints:
        """The independent rows with each key: a group counts once, unless time orders its rows."""
        codes, has_weight = self.codes, self.sharing.weights > 0
        if self.sharing.groups is not None and not self.sharing.hides_future:
            codes, has_weight = self._key_of_cell, np.bincount(self._cells, has_weight) > 0
        return np.bincount(codes, has_weight).astype(np.int64)

    @property
    def other_counts(self) -> Numbers:
        """For each row, how many of its key's `counts` it may know of, besides its own."""
        if self.sharing.hides_future:
            ones = (self.sharing.weights > 0).astype(np.float64)
            return self._history(self.sharing.permutations[0], ones, ones)[1]
        return self._hide((self.counts - 1).clip(min=0).astype(np.float32)[self.codes])

    def smoothing(self, centred: Floats) -> float:
        """Variance within keys over variance between them, as a random-intercept model has it.

        The variance between keys is what independent rows of one key have in common.
        """
        within, between = self.variances(centred)
        if between <= 0:
            return _MAX_SMOOTHING
        return float(np.clip(within / between, _MIN_SMOOTHING, _MAX_SMOOTHING))

    def share_between(self, centred: Floats) -> float:
        """The share of the variance that lies between keys."""
        return 1 / (1 + self.smoothing(centred))

    def variances(self, centred: Floats) -> tuple[float, float]:
        """Return the variance of a centred target within keys, and that between them."""
        weights = self.sharing.weights
        codes, sums, sizes = self.codes, weights * centred, weights
        if self.sharing.groups is not None:
            codes = self._key_of_cell
            sums, sizes = sum_by(self._cells, sums), sum_by(self._cells, sizes)
        return _variances(codes, sums, sizes, np.zeros((self.n_keys, 4)))

    @cached_property
    def _cells(self) -> Indices:
        """Numbers each pair of a group and a key."""
        assert self.sharing.groups is not None
        pairs = self.sharing.groups.astype(np.int64) * self.n_keys + self.codes
        return pd.factorize(pairs)[0].astype(np.uint32)

    @cached_property
    def _key_of_cell(self) -> Indices:
        keys = np.empty(int(self._cells.max()) + 1, np.uint32)
        keys[self._cells] = self.codes
        return keys

    def _history(self, permutation: Permutation, target: Floats, weights: Floats) -> Numbers:
        seen = permutation.history(self.codes, self.n_keys, target, weights)
        if self.sharing.groups is not None and not permutation.keeps_groups_whole:
            seen -= permutation.history(self._cells, len(self._key_of_cell), target, weights)
        return self._hide(seen)

    def _hide(self, seen: Numbers) -> Numbers:
        if self.is_unseen is not None:
            seen[..., np.flatnonzero(self.is_unseen)] = 0
        return seen


def sum_by(codes: Indices | Bins, values: Floats) -> Floats:
    return np.bincount(codes, values).astype(np.float64, copy=False)


@lean_kernel
def _variances(codes: Indices, sums: Floats, sizes: Floats, totals: Floats) -> tuple[float, float]:
    """Within keys and between them, from the weighted `sums` and the weights of independent parts.

    `totals (keys, 4)` is zeroed scratch.
    """
    for part in range(len(codes)):
        totals[codes[part], 0] += sums[part]
        totals[codes[part], 1] += sums[part] ** 2
        totals[codes[part], 2] += sizes[part]
        totals[codes[part], 3] += sizes[part] ** 2
    products = pairs = squares = weight = squared_weight = 0.0
    for key in range(len(totals)):
        total, square, size, squared_size = totals[key]
        if size > 0:
            products += (total**2 - square) / size
            pairs += size - squared_size / size
        squares += square
        weight += size
        squared_weight += squared_size
    between = products / pairs if pairs > 0.5 else 0.0
    return (squares - between * squared_weight) / weight, between
