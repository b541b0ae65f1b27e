"""The training rows as statistics read them: what each weighs, and which others may read it."""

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
from ternplug.encoding.tuning import MAX_SMOOTHING_ROWS, MIN_SMOOTHING_ROWS
from ternplug.support.caching import cached_property

_Array = TypeVar("_Array", bound=NDArray[Any])


@dataclass(frozen=True, eq=False)
class Sharing:
    """How the training rows share their labels, whatever the projection."""

    permutations: Sequence[Permutation]
    # The weights are measured in effective rows. A copy of an earlier row weighs 0.
    weights: Floats
    # Rows of one group, or copies of one row, never read each other.
    groups: Indices | None = None
    # If the future is hidden, even counts read only earlier rows. The only permutation is then the
    # order of time.
    hides_future: bool = False

    def keyed(self, codes: Indices) -> "KeyedRows":
        """Return the rows under one projection, given the code of each row's key."""
        return KeyedRows(codes, self)


@dataclass(eq=False)
class KeyedRows:
    """The training rows, grouped by their key in one projection."""

    # The codes number the rows' keys from 0, with no number left out.
    codes: Indices
    sharing: Sharing
    # These rows read no others, as if their key were unseen.
    is_unseen: Mask | None = None

    @cached_property
    def n_keys(self) -> int:
        return int(self.codes.max()) + 1

    def with_unseen(self, is_unseen: Mask) -> Self:
        """Return a copy in which these rows read as unseen."""
        rows = copy(self)  # The copy keeps the cached properties.
        rows.is_unseen = is_unseen
        return rows

    def typical(self, values: _Array) -> _Array:
        """Return per-row values in the proportions in which the table's rows have them.

        They are unchanged here. A subclass whose rows each stand for many repeats them accordingly.
        """
        return values

    def totals(self, target: Floats) -> tuple[Floats, Floats]:
        """Return each key's weighted sum of `target`, and each key's weight."""
        weights = self.sharing.weights
        return sum_by(self.codes, weights * target), sum_by(self.codes, weights)

    def histories(self, target: Floats) -> Iterator[Numbers]:
        """Yield, for each permutation, the part `(2, rows)` of `totals` that each row may read."""
        return (self._history(p, target, self.sharing.weights) for p in self.sharing.permutations)

    @cached_property
    def counts(self) -> Ints:
        """The number of independent rows with each key.

        A group counts once, unless time orders its rows.
        """
        codes, has_weight = self.codes, self.sharing.weights > 0
        if self.sharing.groups is not None and not self.sharing.hides_future:
            codes, has_weight = self._key_of_cell, np.bincount(self._cells, has_weight) > 0
        return np.bincount(codes, has_weight).astype(np.int64)

    @property
    def other_counts(self) -> Numbers:
        """The part of its key's count that each row may know of, without the row itself."""
        if self.sharing.hides_future:
            ones = (self.sharing.weights > 0).astype(np.float64)
            return self._history(self.sharing.permutations[0], ones, ones)[1]
        return self._hide_from_unseen((self.counts - 1).clip(min=0).astype(np.float32)[self.codes])

    def smoothing(self, centred: Floats) -> float:
        """Return the prior's weight in rows: the variance within keys over that between them.

        That is the best weight under a random-intercept model. The variance between keys is what
        independent rows of one key have in common.
        """
        within, between = self.variances(centred)
        if between <= 0:
            return MAX_SMOOTHING_ROWS
        return float(np.clip(within / between, MIN_SMOOTHING_ROWS, MAX_SMOOTHING_ROWS))

    def share_between(self, centred: Floats) -> float:
        """Return the share of a centred target's variance that lies between keys."""
        return 1 / (1 + self.smoothing(centred))

    def variances(self, centred: Floats) -> tuple[float, float]:
        """Return the variance of a centred target within keys, and that between them."""
        weights = self.sharing.weights
        codes = self.codes
        sums, sizes = weights * centred, weights
        if self.sharing.groups is not None:
            codes = self._key_of_cell
            sums, sizes = sum_by(self._cells, sums), sum_by(self._cells, sizes)
        return _variances(codes, sums, sizes, np.zeros((self.n_keys, 4)))

    @cached_property
    def _cells(self) -> Indices:
        """The code of each row's cell, which is a pair of a group and a key."""
        assert self.sharing.groups is not None
        pairs = self.sharing.groups.astype(np.int64) * self.n_keys + self.codes
        return dense_codes(pairs)

    @cached_property
    def _key_of_cell(self) -> Indices:
        keys = np.empty(int(self._cells.max()) + 1, np.uint32)
        keys[self._cells] = self.codes
        return keys

    def _history(self, permutation: Permutation, target: Floats, weights: Floats) -> Numbers:
        """Return the sums `(2, rows)` that each row may read, without those of its own group."""
        seen = permutation.history(self.codes, self.n_keys, target, weights)
        if self.sharing.groups is not None and not permutation.keeps_groups_whole:
            seen -= permutation.history(self._cells, len(self._key_of_cell), target, weights)
        return self._hide_from_unseen(seen)

    def _hide_from_unseen(self, seen: Numbers) -> Numbers:
        """Return `seen (..., rows)`, set to 0 in place for the rows that read as unseen."""
        if self.is_unseen is not None:
            seen[..., np.flatnonzero(self.is_unseen)] = 0
        return seen


def dense_codes(values: NDArray[Any]) -> Indices:
    """Return a code for each value, from 0 in order of first appearance. NaN is a value too."""
    return pd.factorize(values, use_na_sentinel=False)[0].astype(np.uint32)


def sum_by(codes: Indices | Bins, values: Floats) -> Floats:
    """Return the sum of the values with each code."""
    return np.bincount(codes, values).astype(np.float64, copy=False)


@lean_kernel
def _variances(codes: Indices, sums: Floats, sizes: Floats, totals: Floats) -> tuple[float, float]:
    """Return the variance within keys and that between them, by the method of moments.

    The three `(parts,)` arrays describe independent parts, which are rows or cells: their key,
    their weighted sum `s` of a centred target, and their weight `n`. With `S` and `N` for a key's
    totals of those,

        between = Σ_keys ((S² - Σ s²) / N) / Σ_keys (N - Σ n² / N)
        within = (Σ s² - between Σ n²) / Σ n

    `between` is 0 if its denominator is at most a half, since hardly any two parts then share a
    key. `totals (keys, 4)` is scratch, which must come zeroed.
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
