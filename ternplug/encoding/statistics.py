"""Target statistics and counts: the recipes that turn a category into an ordered bin."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Floats, Ints, Mask, Numbers
from ternplug.data.table import Targets
from ternplug.encoding.features import bin_numbers, bin_type
from ternplug.encoding.keyed_rows import KeyedRows

_MIN_KEYS_WITH_A_COUNT = 10
_COMMON_FROM = 20  # rows
_BORDER_ROWS = 20_000
# Quantiles alone leave a rare class's few high rates, which matter most, in a single bin.
_EVENNESS = 0.5
# In standard errors. Out of fold, a key's mean is lower where its own rows are high. Trees that
# can cut between the folds of one key read the labels from that.
_MIN_GAP = 0.5


class Encoded(NamedTuple):
    """A statistic of one projection, binned."""

    name: str
    edges: Floats
    rows: list[Bins]  # of the training rows: one array per permutation, or one for all
    keys: Bins  # of each key, from all training rows
    unseen: int


TargetOf = Callable[[Targets], Floats | Mask]


class Statistic(ABC):
    target: Floats | Mask | None  # what is averaged, for each training row
    target_of: TargetOf | None = None  # the same for other rows, if it needs only their own targets
    output: int | None = None  # if only the trees that work on this output need it

    @abstractmethod
    def encode(self, rows: KeyedRows) -> Encoded: ...

    def take(self, rows: Ints) -> "Statistic":
        """For the training rows at these positions."""
        return self if self.target is None else replace(cast(Any, self), target=self.target[rows])


@dataclass(frozen=True, eq=False)
class _EvenRatio(Statistic):
    """`(numerator + prior) / (denominator + prior_weight)`, in bins of equal width.

    The arithmetic is in float32, as CatBoost's is: simple ratios land exactly on an edge.
    """

    prior: float
    prior_weight: float
    n_borders: int

    @property
    def _range(self) -> tuple[float, float]:
        unseen = self.prior / self.prior_weight
        return min(0.0, unseen), max(1.0, unseen)

    def _edges(self) -> Floats:
        return np.linspace(*self._range, self.n_borders + 1)[1:]

    def _bins(
        self, numerator: Numbers | Floats | Ints, denominator: Numbers | Floats | Ints
    ) -> Bins:
        low, high = map(np.float32, self._range)
        value = numerator.astype(np.float32) + np.float32(self.prior)
        value /= denominator.astype(np.float32) + np.float32(self.prior_weight)
        scaled = (value - low) / (high - low) * np.float32(self.n_borders)
        return scaled.clip(0, self.n_borders).astype(bin_type(self.n_borders + 1))


@dataclass(frozen=True, eq=False)
class TargetRate(_EvenRatio):
    """The mean of `target`, which lies between 0 and 1, pulled towards a fixed prior."""

    target: Floats
    name: str = "target rate"
    target_of: TargetOf | None = None

    def encode(self, rows: KeyedRows) -> Encoded:
        of_rows = [self._bins(*seen) for seen in rows.histories(self.target)]
        keys = self._bins(*(np.append(total, 0) for total in rows.totals(self.target)))
        return Encoded(self.name, self._edges(), of_rows, keys[:-1], int(keys[-1]))


@dataclass(frozen=True, eq=False)
class RelativeCount(_EvenRatio):
    """A key's training rows, as a share of those of the most frequent key."""

    target = None

    def encode(self, rows: KeyedRows) -> Encoded:
        most = rows.counts.max(keepdims=True)
        keys = self._bins(np.append(rows.counts, 0), most)
        of_rows = self._bins(rows.other_counts + np.float32(1), most)
        return Encoded("relative count", self._edges(), [of_rows], keys[:-1], int(keys[-1]))


@dataclass(frozen=True, eq=False)
class SmoothedMean(Statistic):
    """`(weighted sum of targets + smoothing × prior) / (weight + smoothing)`, in bins that follow
    the data.

    The prior is the mean over all rows. The smoothing is estimated for each projection.
    """

    target: Floats | Mask
    n_borders: int
    name: str = "mean target"
    output: int | None = None
    target_of: TargetOf | None = None

    def encode(self, rows: KeyedRows) -> Encoded:
        centred, prior, scale = standardise(self.target, rows.sharing.weights)
        smoothing = rows.smoothing(centred)
        means = [sums / (n + np.float32(smoothing)) for sums, n in rows.histories(centred)]
        sums, sizes = rows.totals(centred)
        # The less the rows of a key vary, the more bins its mean deserves.
        n_borders = round(self.n_borders * max(1, 2 / np.sqrt(smoothing)))
        variance = np.average(np.square(centred), weights=rows.sharing.weights)
        error = _typical_error(variance * smoothing / (1 + smoothing), sizes, smoothing)
        borders = choose_borders(rows.typical(means[0]), n_borders, _EVENNESS)
        borders = _thin(borders, _MIN_GAP * error)
        of_keys = _within_own_rows(sums / (sizes + smoothing), means[-1], rows)
        keys = bin_numbers(np.append(of_keys, 0).astype(np.float32), borders, 0)
        edges = borders.astype(np.float64) * scale + prior
        of_rows = [bin_numbers(each, borders, 0) for each in means]
        return Encoded(self.name, edges, of_rows, keys[:-1], int(keys[-1]))


@dataclass(frozen=True, eq=False)
class Count(Statistic):
    """How many other training rows share a row's key, cut at its quantiles.

    A new row has all the key's training rows for company, and a training row one fewer. So an
    unseen key reads as a key seen once did in training. But a count that few keys share serves
    trees as a name, and such a key must keep its bin.
    """

    n_borders: int
    target = None

    def encode(self, rows: KeyedRows) -> Encoded:
        others, counts = rows.other_counts, rows.counts
        borders = choose_borders(rows.typical(others), self.n_borders, evenness=0.0)
        if len(borders) and others.min() == 0:  # trees must be able to tell that nothing is known
            borders[0] = 0.5
        kinds = pd.factorize(counts)[0]
        is_name = np.bincount(kinds)[kinds] < _MIN_KEYS_WITH_A_COUNT
        of_keys = counts - (is_name & (not rows.sharing.hides_future))
        of_rows, keys = (bin_numbers(n.astype(np.float32), borders, 0) for n in (others, of_keys))
        return Encoded("count", np.floor(borders, dtype=np.float64), [of_rows], keys, 0)


def standardise(target: Floats | Mask, weights: Floats) -> tuple[Floats, float, float]:
    """The target less its mean, on a scale that float32 can hold. Then that mean and scale."""
    mean = float(np.average(target, weights=weights))
    centred = target - mean
    scale = float(np.average(np.abs(centred), weights=weights)) or 1.0
    return centred / scale, mean, scale


def _within_own_rows(of_keys: Floats, of_rows: Numbers, rows: KeyedRows) -> Floats:
    """Keep a common key's statistic within the range that its training rows had.

    It is smoothed a little less than theirs. Where a key's rows all agree, that alone can carry it
    over a border, into leaves that were fitted to other keys.
    """
    lowest, highest = np.full(len(of_keys), np.inf, "f4"), np.full(len(of_keys), -np.inf, "f4")
    np.minimum.at(lowest, rows.codes, of_rows)
    np.maximum.at(highest, rows.codes, of_rows)
    return np.where(rows.counts >= _COMMON_FROM, of_keys.clip(lowest, highest), of_keys)


def _typical_error(variance_within: float, sizes: Floats, smoothing: float) -> float:
    """The harmonic mean, over the rows, of the standard error of their key's smoothed mean."""
    precision = (np.sqrt(sizes) * (sizes + smoothing)).sum() / sizes.sum()
    return float(np.sqrt(variance_within) / precision)


def _thin(borders: Numbers, min_gap: float) -> Numbers:
    kept = borders[:1].tolist()
    for border in borders[1:].tolist():
        if border - kept[-1] >= min_gap:
            kept.append(border)
    return np.array(kept, np.float32)


def choose_borders(values: Numbers, n_borders: int, evenness: float) -> Numbers:
    """At most `n_borders`, each halfway between two neighbouring values.

    An `evenness` of 0 gives bins of equal rows, and 1 gives bins of equal width.
    """
    if len(values) > _BORDER_ROWS:  # not every n-th row: the rows may repeat with a period
        values = values[np.random.default_rng(0).integers(len(values), size=_BORDER_ROWS)]
    distinct, counts = np.unique(values, return_counts=True)
    borders = (distinct[:-1] + distinct[1:]) / np.float32(2)
    if len(borders) <= n_borders:
        return borders
    by_rows = counts.cumsum()[:-1] / counts.sum()
    by_width = (borders - distinct[0]) / (distinct[-1] - distinct[0])
    places = (1 - evenness) * by_rows + evenness * by_width
    wanted = np.arange(1, n_borders + 1) / (n_borders + 1)
    return np.unique(borders[places.searchsorted(wanted).clip(max=len(borders) - 1)])
