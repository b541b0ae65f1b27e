"""Metrics of the order that margins give to each query's rows.

Each is a `Metric.evaluate`, and a mean over the queries. A row's place is its position in that
order. In a tie the less relevant row comes first, so a constant model earns nothing.
"""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import kernel
from ternplug.compute.sorting import argsort
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets

# As a `top`, this number includes every place.
ALL = 1 << 40


@dataclass(frozen=True)
class Ndcg:
    """Normalised discounted cumulative gain: `Σ gain × discount`, over that of the best order.

    Only the `top` places count. A query with nothing relevant scores 1.
    """

    top: int = ALL
    # An exponential gain is `2^y - 1`, and a plain one is `y`.
    is_exponential: bool = False
    # The discount by position is `1 / place`, and the usual one is `1 / log2(place + 1)`.
    is_by_position: bool = False

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        found = self._dcg(_ranked(margin, targets), targets)
        ideal = targets.derived(self.ideal)
        scores = np.divide(found, ideal, out=np.ones(len(found)), where=ideal > 0)
        return _weighted_mean(scores, targets)

    def gains(self, targets: Targets) -> Floats:
        return np.exp2(targets.values) - 1 if self.is_exponential else targets.values

    def discounts(self, n_places: int) -> Floats:
        """Return the discount of each of the first places, which is 0 beyond `top`."""
        places = np.arange(1.0, n_places + 1)
        return (places <= self.top) / (places if self.is_by_position else np.log2(places + 1))

    def ideal(self, targets: Targets) -> Floats:
        """Return each query's discounted gain in the best order."""
        return self._dcg(_ranked(targets.values[None], targets), targets)

    def _dcg(self, order: Ints, targets: Targets) -> Floats:
        """Return each query's discounted gain when the rows are in this order."""
        terms = targets.derived(self.gains)[order] * targets.derived(self._discount_of_row)
        return np.add.reduceat(terms, targets.query_starts[:-1])

    def _discount_of_row(self, targets: Targets) -> Floats:
        places = targets.derived(_places)
        return self.discounts(places.max() + 1)[places]


@dataclass(frozen=True)
class MeanAveragePrecision:
    """The mean over the queries of the average precision at their relevant rows.

    A query's precisions are summed over the `top` places, and divided by its number of relevant
    rows or by `top`, whichever is less. A query with nothing relevant scores 0, and all queries
    weigh the same.
    """

    top: int = ALL
    # A row is relevant if its target is above the border.
    border: float = 0.5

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
class PFound:
    """The probability that a reader who goes down a query's rows finds a satisfying one.

    Each row satisfies with the probability `y`. After a row that does not, the reader goes on with
    the probability `decay`, whose default is CatBoost's.
    """

    top: int = ALL
    decay: float = 0.85

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        ranked = targets.values[_ranked(margin, targets)]
        found = _p_found(targets.query_starts, ranked, self.top, float(self.decay))
        return _weighted_mean(found, targets)


def _weighted_mean(of_query: Floats, targets: Targets) -> float:
    weights = targets.weights if targets.query_weights is None else targets.query_weights
    return float(np.average(of_query, weights=weights[targets.query_starts[:-1]]))


def _places(targets: Targets) -> Ints:
    """Return each row's position in its query, from 0."""
    starts = targets.query_starts
    return np.arange(starts[-1]) - np.repeat(starts[:-1], np.diff(starts))


def _by_relevance(targets: Targets) -> Ints:
    """Return the rows of each query in turn, from its lowest target up."""
    return np.lexsort((targets.values, np.arange(len(targets.values)) - targets.derived(_places)))


def _ranked(margin: Floats, targets: Targets) -> Ints:
    """Return the rows of each query in turn, from its highest margin down."""
    rows = targets.derived(_by_relevance)
    return rows[_sort_queries(targets.query_starts, -margin[0][rows])]


@kernel
def _sort_queries(starts: Ints, keys: Floats) -> Indices:
    """Return the indices `(rows,)` that sort `keys (rows,)` stably within each query.

    `starts (queries + 1,)` bounds the queries.
    """
    order = np.empty(len(keys), np.uint32)
    for query in range(len(starts) - 1):
        argsort(keys[starts[query] : starts[query + 1]], order[starts[query] :])
        for row in range(starts[query], starts[query + 1]):
            order[row] += starts[query]
    return order


@kernel
def _p_found(starts: Ints, ranked: Floats, top: int, decay: float) -> Floats:
    """Return each query's `Σ_k y_k Π_(j < k) decay (1 - y_j)` over its `top` places.

    `ranked (rows,)` holds the targets `y` in ranked order, and `starts (queries + 1,)` bounds the
    queries.
    """
    found = np.zeros(len(starts) - 1)
    for query in range(len(found)):
        p_look = 1.0
        for row in range(starts[query], min(starts[query + 1], starts[query] + top)):
            found[query] += p_look * ranked[row]
            p_look *= decay * (1.0 - ranked[row])
    return found
