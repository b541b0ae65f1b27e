"""The training rows as statistics read them: what each weighs, and which others may read it."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask, Numbers, as_plain_array
from ternplug.compute.kernels import lean_kernel
from ternplug.encoding.dense_codes import joint_codes
from ternplug.encoding.schemes import Permutation
from ternplug.encoding.tuning import MAX_KEPT_TARGETS, MAX_SMOOTHING_ROWS, MIN_SMOOTHING_ROWS
from ternplug.support.caching import cached_property

# These are the columns of `_moments`.
_SUM, _SQUARED_SUM, _WEIGHT, _SQUARED_WEIGHT = range(4)
_Array = TypeVar("_Array", bound=NDArray[Any])


class Standardised(NamedTuple):
    """A target as `centred = (target - mean) / scale`, and the variance of `centred`."""

    centred: Floats
    mean: float
    scale: float
    variance: float


def standardise(target: Floats | Mask, weights: Floats) -> Standardised:
    """Centre a target, and scale it by its mean absolute deviation, which suits it to float32."""
    centred = np.empty(len(target))
    return Standardised(centred, *_standardise(as_plain_array(target, float), weights, centred))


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

    def standardised(self, target: Floats | Mask) -> Standardised:
        """Return `standardise` of a target of these rows, which is kept for other projections."""
        if id(target) in self._standardised:
            return self._standardised[id(target)][1]
        result = standardise(target, self.weights)
        if len(self._standardised) < MAX_KEPT_TARGETS:
            # Holding the target keeps its id in use.
            self._standardised[id(target)] = target, result
        return result

    @cached_property
    def _standardised(self) -> dict[int, tuple[Any, Standardised]]:
        return {}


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
        moments = _moments(self.codes, self.n_keys, target, self.sharing.weights)
        return moments[:, _SUM], moments[:, _WEIGHT]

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
        counts = np.zeros(self.n_keys, np.int64)
        _count(codes, has_weight, counts)
        return counts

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
        codes, means, weights = self.codes, centred, self.sharing.weights
        if self.sharing.groups is not None:
            codes = self._key_of_cell
            sums, weights = sum_by(self._cells, weights * centred), sum_by(self._cells, weights)
            means = np.divide(sums, weights, out=np.zeros_like(sums), where=weights > 0)
        return _variances(_moments(codes, self.n_keys, means, weights))

    @cached_property
    def _cells(self) -> Indices:
        """The code of each row's cell, which is a pair of a group and a key."""
        assert self.sharing.groups is not None
        return joint_codes([self.sharing.groups, self.codes])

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


def sum_by(codes: Indices | Bins, values: Floats) -> Floats:
    """Return the sum of the values with each code."""
    return np.bincount(codes, values).astype(np.float64, copy=False)


def _moments(codes: Indices, n_keys: int, target: Floats, weights: Floats) -> Floats:
    """Return `(keys, 4)`: each key's sums of `w y`, `(w y)²`, `w` and `w²`."""
    moments = np.zeros((n_keys, 4))
    _add_moments(codes, as_plain_array(target, float), weights, moments)
    return moments


@lean_kernel
def _add_moments(codes: Indices, target: Floats, weights: Floats, moments: Floats) -> None:
    """Add each row's terms to its key's row of `moments`. The other arrays are `(rows,)`."""
    for row in range(len(codes)):
        own, weight, weighted = moments[codes[row]], weights[row], weights[row] * target[row]
        own[_SUM] += weighted
        own[_SQUARED_SUM] += weighted * weighted
        own[_WEIGHT] += weight
        own[_SQUARED_WEIGHT] += weight * weight


@lean_kernel
def _count(codes: Indices, is_counted: Mask, counts: Ints) -> None:
    """Add 1 to `counts (keys,)` for each of `codes (rows,)` that `is_counted`."""
    for row in range(len(codes)):
        counts[codes[row]] += is_counted[row]


@lean_kernel
def _standardise(target: Floats, weights: Floats, centred: Floats) -> tuple[float, float, float]:
    """Fill `centred (rows,)`, and return the mean, the scale and the variance of `Standardised`."""
    weight = total = deviation = squares = 0.0
    for row in range(len(target)):
        weight += weights[row]
        total += weights[row] * target[row]
    # A second pass takes out what the first lost to rounding, which matters far from 0.
    mean, total = total / weight, 0.0
    for row in range(len(target)):
        total += weights[row] * (target[row] - mean)
    mean += total / weight
    for row in range(len(target)):
        deviation += weights[row] * abs(target[row] - mean)
    scale = deviation / weight if deviation else 1.0
    for row in range(len(target)):
        centred[row] = (target[row] - mean) / scale
        squares += weights[row] * centred[row] * centred[row]
    return mean, scale, squares / weight


@lean_kernel
def _variances(totals: Floats) -> tuple[float, float]:
    """Return the variance within keys and that between them, by the method of moments.

    `totals` holds the `_moments` of independent parts, which are rows or cells. A part has a
    weighted sum `s` of a centred target, and a weight `n`. With `S` and `N` for a key's totals of
    those,

        between = Σ_keys ((S² - Σ s²) / N) / Σ_keys (N - Σ n² / N)
        within = (Σ s² - between Σ n²) / Σ n

    `between` is 0 if its denominator is at most a half, since hardly any two parts then share a
    key.
    """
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
