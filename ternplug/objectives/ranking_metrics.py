"""Metrics of the order that margins give to each query's rows.

Each is a `Metric.evaluate`, and a mean over queries. In a tie the less relevant row comes first, so
a constant model earns nothing.
"""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import kernel
from ternplug.compute.sorting import argsort
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets

ALL = 1 << 40  # places


@dataclass(frozen=True)
class Ndcg:
    """A query with nothing relevant scores 1."""

    top: int = ALL
    is_exponential: bool = False  # a row gains `2^y - 1`, and not `y`
    is_by_position: bool = False  # the discount is the place, and not its logarithm

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        found, ideal = self._sum(_ranked(margin, targets), targets), targets.derived(self.ideal)
        scores = np.divide(found, ideal, out=np.ones(len(found)), where=ideal > 0)
        return _weighted_mean(scores, targets)

    def gains(self, targets: Targets) -> Floats:
        return np.exp2(targets.values) - 1 if self.is_exponential else targets.values

    def discounts(self, n_places: int) -> Floats:
        places = np.arange(1.0, n_places + 1)
        return (places <= self.top) / (places if self.is_by_position else np.log2(places + 1))

    def ideal(self, targets: Targets) -> Floats:
        """Each query's discounted gain in the best order."""
        return self._sum(_ranked(targets.values[None], targets), targets)

    def _sum(self, order: Ints, targets: Targets) -> Floats:
        terms = targets.derived(self.gains)[order] * targets.derived(self._discount_of_row)
        return np.add.reduceat(terms, targets.query_starts[:-1])

    def _discount_of_row(self, targets: Targets) -> Floats:
        places = targets.derived(_places)
        return self.discounts(places.max() + 1)[places]


@dataclass(frozen=True)
class MeanAveragePrecision:
    """A query with nothing relevant scores 0, and all queries weigh the same."""

    top: int = ALL
    border: float = 0.5  # above which a row is relevant

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        is_relevant = (targets.values[_ranked(margin, targets)] > self.border).astype(np.float64)
        places, firsts = targets.derived(_places), targets.query_starts[:-1]
        found = is_relevant.cumsum()
        found -= np.repeat((found - is_relevant)[firsts], np.diff(targets.query_starts))
        precisions = np.add.reduceat(
            is_relevant * (places < self.top) * found / (places + 1), firsts
        )
        return float(np.mean(precisions / np.add.reduceat(is_relevant, firsts).clip(1, self.top)))


@dataclass(frozen=True)
class ChanceOfFinding:
    """That a reader finds a row, if each satisfies with the chance `y` and patience decays."""

    top: int = ALL
    decay: float = 0.85

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        ranked = targets.values[_ranked(margin, targets)]
        found = _chances(targets.query_starts, ranked, self.top, float(self.decay))
        return _weighted_mean(found, targets)


def _weighted_mean(of_query: Floats, targets: Targets) -> float:
    weights = targets.weights if targets.query_weights is None else targets.query_weights
    return float(np.average(of_query, weights=weights[targets.query_starts[:-1]]))


def _places(targets: Targets) -> Ints:
    """Each row's position in its query."""
    starts = targets.query_starts
    return np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))


def _by_relevance(targets: Targets) -> Ints:
    return np.lexsort((targets.values, np.arange(len(targets.values)) - targets.derived(_places)))


def _ranked(margin: Floats, targets: Targets) -> Ints:
    """The rows of each query in turn, from its highest margin down."""
    rows = targets.derived(_by_relevance)
    return rows[_sort_queries(targets.query_starts, -margin[0][rows])]


@kernel
def _sort_queries(starts: Ints, keys: Floats) -> Indices:
    order = np.empty(len(keys), np.uint32)
    for query in range(len(starts) - 1):
        argsort(keys[starts[query] : starts[query + 1]], order[starts[query] :])
        for row in range(starts[query], starts[query + 1]):
            order[row] += starts[query]
    return order


@kernel
def _chances(starts: Ints, ranked: Floats, top: int, decay: float) -> Floats:
    found = np.zeros(len(starts) - 1)
    for query in range(len(found)):
        looks = 1.0
        for row in range(starts[query], min(starts[query + 1], starts[query] + top)):
            found[query] += looks * ranked[row]
            looks *= decay * (1.0 - ranked[row])
    return found
