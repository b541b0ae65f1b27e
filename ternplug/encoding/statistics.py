"""Target statistics and counts: the recipes that turn a category into an ordered bin."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.data.table import Targets
from ternplug.encoding.features import bin_numbers, bin_type
from ternplug.encoding.keyed_rows import KeyedRows
from ternplug.encoding.tuning import (
    BORDER_SAMPLE_ROWS,
    MEAN_BORDER_EVENNESS,
    MEAN_BORDER_FACTOR,
    MEAN_BORDER_MIN_GAP,
    MIN_KEYS_SHARING_A_COUNT,
    MIN_ROWS_TO_CLIP_MEAN,
)


class Encoded(NamedTuple):
    """The bins of one statistic of one projection.

    `rows` holds the training rows' bins, as an array for each permutation or one for all. `keys`
    holds each key's bin, which reads all the training rows, and `unseen` is the bin of any other
    key. `name` and `edges` describe the statistic and its borders to people.
    """

    name: str
    edges: Floats
    rows: list[Bins]
    keys: Bins
    unseen: int


TargetOf = Callable[[Targets], Floats | Mask]


class Statistic(ABC):
    """A recipe that gives each key of a projection an ordered bin."""

    # The statistic averages these values of the training rows. A count has none.
    target: Floats | Mask | None
    # This function gives the same values for other rows, if it needs only their own targets.
    target_of: TargetOf | None = None
    # If an output is given, only the trees that work on it need the statistic.
    output: int | None = None

    @abstractmethod
    def encode(self, rows: KeyedRows) -> Encoded:
        """Return the bins of the training rows, of each key, and of an unseen key."""

    def take(self, rows: Ints) -> "Statistic":
        """Return the statistic for the training rows at these positions."""
        return self if self.target is None else replace(cast(Any, self), target=self.target[rows])


@dataclass(frozen=True, eq=False)
class _EvenRatio(Statistic):
    """The ratio `(numerator + prior) / (denominator + prior_weight)`, in bins of equal width.

    The arithmetic is in float32, as CatBoost's is, because simple ratios land exactly on an edge.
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
        of_rows = [self._bins(sums, sizes) for sums, sizes in rows.histories(self.target)]
        sums, sizes = rows.totals(self.target)
        keys = self._bins(np.append(sums, 0), np.append(sizes, 0))  # The last is an unseen key.
        return Encoded(self.name, self._edges(), rows=of_rows, keys=keys[:-1], unseen=int(keys[-1]))


@dataclass(frozen=True, eq=False)
class RelativeCount(_EvenRatio):
    """A key's training rows, as a share of those of the most frequent key."""

    target = None

    def encode(self, rows: KeyedRows) -> Encoded:
        most = rows.counts.max(keepdims=True)
        keys = self._bins(np.append(rows.counts, 0), most)
        of_rows = self._bins(rows.other_counts + np.float32(1), most)
        return Encoded(
            "relative count", self._edges(), rows=[of_rows], keys=keys[:-1], unseen=int(keys[-1])
        )


@dataclass(frozen=True, eq=False)
class SmoothedMean(Statistic):
    """A key's mean target, pulled towards the prior, in bins that follow the data.

    The statistic is `(weighted sum of targets + smoothing × prior) / (weight + smoothing)`. The
    prior is the mean over all rows, and the smoothing is estimated for each projection.
    """

    target: Floats | Mask
    n_borders: int
    name: str = "mean target"
    output: int | None = None
    target_of: TargetOf | None = None

    def encode(self, rows: KeyedRows) -> Encoded:
        centred, prior, scale, variance = rows.sharing.standardised(self.target)
        smoothing = rows.smoothing(centred)
        means = [sums / (n + np.float32(smoothing)) for sums, n in rows.histories(centred)]
        sums, sizes = rows.totals(centred)
        # The less the rows of a key vary, the more bins its mean deserves.
        n_borders = round(self.n_borders * max(1, MEAN_BORDER_FACTOR / np.sqrt(smoothing)))
        error = _typical_error(variance * smoothing / (1 + smoothing), sizes, smoothing)
        borders = choose_borders(rows.typical(means[0]), n_borders, MEAN_BORDER_EVENNESS)
        borders = _thin(borders, MEAN_BORDER_MIN_GAP * error)
        of_keys = _within_own_rows(sums / (sizes + smoothing), means[-1], rows)
        keys = bin_numbers(np.append(of_keys, 0).astype(np.float32), borders, missing_bin=0)
        edges = borders.astype(np.float64) * scale + prior
        of_rows = [bin_numbers(each, borders, missing_bin=0) for each in means]
        return Encoded(self.name, edges, rows=of_rows, keys=keys[:-1], unseen=int(keys[-1]))


@dataclass(frozen=True, eq=False)
class Count(Statistic):
    """The number of other training rows that share a row's key, cut at its quantiles.

    A new row counts all of its key's training rows, and a training row counts one fewer. So an
    unseen key reads as a key that was seen once did in training. But a count that few keys share
    serves trees as an identifier, and such a key must keep the bin of its training rows.
    """

    n_borders: int
    target = None

    def encode(self, rows: KeyedRows) -> Encoded:
        others, counts = rows.other_counts, rows.counts
        borders = choose_borders(rows.typical(others), self.n_borders, evenness=0.0)
        if len(borders) and others.min() == 0:  # Trees must be able to tell that nothing is known.
            borders[0] = 0.5
        kinds = pd.factorize(counts)[0]
        is_identifier = np.bincount(kinds)[kinds] < MIN_KEYS_SHARING_A_COUNT
        of_keys = counts - (is_identifier & (not rows.sharing.hides_future))
        of_rows = bin_numbers(np.ascontiguousarray(others), borders, missing_bin=0)
        keys = bin_numbers(of_keys.astype(np.float32), borders, missing_bin=0)
        edges = np.floor(borders, dtype=np.float64)
        return Encoded("count", edges, rows=[of_rows], keys=keys, unseen=0)


def _within_own_rows(of_keys: Floats, of_rows: Numbers, rows: KeyedRows) -> Floats:
    """Return the keys' statistics, with each common key kept within its training rows' range.

    A key's statistic is smoothed a little less than those of its rows. Where the rows all agree,
    that alone can carry the key over a border, into leaves that were fitted to other keys.
    """
    lowest, highest = np.full(len(of_keys), np.inf, "f4"), np.full(len(of_keys), -np.inf, "f4")
    _widen_ranges(rows.codes, of_rows, lowest, highest)
    return np.where(rows.counts >= MIN_ROWS_TO_CLIP_MEAN, of_keys.clip(lowest, highest), of_keys)


@lean_kernel
def _widen_ranges(codes: Indices, values: Numbers, lowest: Numbers, highest: Numbers) -> None:
    """Widen each key's range, in `lowest` and `highest (keys,)`, to hold its `values (rows,)`."""
    for row in range(len(codes)):
        code, value = codes[row], values[row]
        lowest[code] = value if value < lowest[code] else lowest[code]
        highest[code] = value if value > highest[code] else highest[code]


def _typical_error(variance_within: float, sizes: Floats, smoothing: float) -> float:
    """Return the harmonic mean, over the rows, of the standard error of their key's mean."""
    precision = (np.sqrt(sizes) * (sizes + smoothing)).sum() / sizes.sum()
    return float(np.sqrt(variance_within) / precision)


def _thin(borders: Numbers, min_gap: float) -> Numbers:
    """Return the borders that lie at least `min_gap` above the last one that was kept."""
    kept = borders[:1].tolist()
    for border in borders[1:].tolist():
        if border - kept[-1] >= min_gap:
            kept.append(border)
    return np.array(kept, np.float32)


def choose_borders(values: Numbers, n_borders: int, evenness: float) -> Numbers:
    """Return at most `n_borders` borders, each halfway between two neighbouring values.

    An `evenness` of 0 gives bins of equal rows, and 1 gives bins of equal width.
    """
    if len(values) > BORDER_SAMPLE_ROWS:
        # The sample is random, and not every n-th row, since the rows may repeat with a period.
        values = values[np.random.default_rng(0).integers(len(values), size=BORDER_SAMPLE_ROWS)]
    distinct, counts = np.unique(values, return_counts=True)
    borders = (distinct[:-1] + distinct[1:]) / np.float32(2)
    if len(borders) <= n_borders:
        return borders
    by_rows = counts.cumsum()[:-1] / counts.sum()
    by_width = (borders - distinct[0]) / (distinct[-1] - distinct[0])
    places = (1 - evenness) * by_rows + evenness * by_width
    wanted = np.arange(1, n_borders + 1) / (n_borders + 1)
    return np.unique(borders[places.searchsorted(wanted).clip(max=len(borders) - 1)])
