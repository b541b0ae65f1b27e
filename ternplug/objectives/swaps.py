"""Ranking by pairs that are chosen anew at each stage, and weighed by what swapping them changes.

The derivatives are those of the pairs' logistic loss, with the weights held fixed. With
`p = 1 / (1 + e^(m_winner - m_loser))`, each pair adds

    g = -weight p for the winner, and weight p for the loser
    h = weight p (1 - p) for both

No loss is minimised, so `1 - NDCG` stands in for one.
"""

import zlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import inlined, kernel
from ternplug.compute.random_bits import hashed, uniform
from ternplug.compute.sorting import argsort
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives
from ternplug.objectives.pairs import add_pair, start_query
from ternplug.objectives.queries import RankingObjective, over_queries
from ternplug.objectives.ranking_metrics import ALL, Ndcg


class PairWeight(IntEnum):
    """The quantity by which a pair is weighed."""

    NOTHING = 0  # All pairs weigh the same.
    GAIN = 1  # A pair weighs the change in discounted gain that swapping it would make.
    NDCG = 2  # It weighs that change as a share of the query's best discounted gain.
    AVERAGE_PRECISION = 3  # It weighs the change in average precision.
    GAP = 4  # It weighs the gap between the targets, times the discount of the higher place.


class Noise(IntEnum):
    """The distribution of the noise that `YetiRank` adds to the margins."""

    NONE = 0
    LOGISTIC = 1
    NORMAL = 2


# The kernels compare plain integers.
_NOTHING, _GAIN, _NDCG, _AVERAGE_PRECISION, _GAP = map(int, PairWeight)
_, _LOGISTIC, _NORMAL = map(int, Noise)

# CatBoost multiplies the weights of classic YetiRank by this factor.
_GAP_FACTOR = 0.15


@dataclass(frozen=True)
class _SwapObjective(RankingObjective):
    """A ranking loss whose pairs are weighed by `change`."""

    change: PairWeight
    # The metric gives the gains, the discounts, and the `top` rows to pair with later ones.
    ndcg: Ndcg

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return 1.0 - self.ndcg(margin, targets, workers)

    def _gains(self, targets: Targets) -> Floats:
        """Return each row's gain, which for NDCG is divided by its query's best discounted gain."""
        gains = self.ndcg.gains(targets)
        if self.change != PairWeight.NDCG:
            return gains
        ideal = self.ndcg.ideal(targets)
        return gains / np.repeat(np.where(ideal > 0, ideal, np.inf), np.diff(targets.query_starts))


@dataclass(frozen=True)
class LambdaRank(_SwapObjective):
    """XGBoost's ranking loss, in which each of the top rows is paired with all the rows below it.

    As in XGBoost, the pairs' hessians are doubled, and a query's weight is relative to the mean
    query's.
    """

    # A pair's weight may be divided by the gap between its margins.
    divides_by_gap: bool = True
    # If queries are damped, their derivatives grow only as the logarithm of their sum.
    damps_queries: bool = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        gains = targets.derived(self._gains)
        weights = targets.derived(_relative_weights)
        discounts = targets.derived(self._discounts)

        def derive_block(starts: Ints) -> None:
            _lambda_rank(
                starts, margin[0], gains, weights, out.gradient[0], out.hessian[0], discounts,
                int(self.change), self.ndcg.top, self.divides_by_gap, self.damps_queries,
            )  # fmt: skip

        over_queries(derive_block, targets, workers)

    def _discounts(self, targets: Targets) -> Floats:
        return Ndcg().discounts(np.diff(targets.query_starts).max())


@dataclass(frozen=True)
class YetiRank(_SwapObjective):
    """CatBoost's ranking loss, which pairs neighbours in several orders of the noisy margins.

    The derivatives are the mean over those orders. The noise is a function of the seed and the
    margins, so it is new at each stage although no state is kept. The defaults are CatBoost's.
    """

    seed: int = 0
    n_orders: int = 10
    # Under `PairWeight.GAP`, each place's discount is this share of the one before.
    decay: float = 0.85
    n_neighbours: int = 1
    noise: Noise = Noise.LOGISTIC
    # Only normal noise is scaled.
    noise_scale: float = 1.0

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        seed = zlib.crc32(np.ascontiguousarray(margin).data, self.seed % 2**32)
        gains = targets.derived(self._gains)
        discounts = targets.derived(self._discounts)
        top = ALL if self.change == PairWeight.GAP else self.ndcg.top

        def derive_block(starts: Ints) -> None:
            _yeti_rank(
                starts, margin[0], gains, targets.weights, out.gradient[0], out.hessian[0],
                discounts, int(self.change), top, self.n_neighbours, self.n_orders,
                int(self.noise), float(self.noise_scale), seed,
            )  # fmt: skip

        over_queries(derive_block, targets, workers)

    def _discounts(self, targets: Targets) -> Floats:
        n_places = np.diff(targets.query_starts).max()
        if self.change == PairWeight.GAP:
            return _GAP_FACTOR * self.decay ** np.arange(n_places, dtype=np.float64)
        return self.ndcg.discounts(n_places)


def _relative_weights(targets: Targets) -> Floats:
    """Return the rows' weights, divided by the mean weight of a query."""
    return targets.weights / targets.weights[targets.query_starts[:-1]].mean()


@inlined
def _count_relevant(gains: Floats, order: Indices, running: Floats) -> None:
    """Write two running sums over one query's places into `running (2, places)`.

    The first counts the relevant rows, whose gain is positive, up to and including each place. The
    second sums `1 / place` over those rows, with places from 1. `order` gives the row of `gains` at
    each place.
    """
    found = reciprocals = 0.0
    for place in range(len(gains)):
        found += gains[order[place]] > 0
        reciprocals += (gains[order[place]] > 0) / (place + 1.0)
        running[0, place], running[1, place] = found, reciprocals


@inlined
def _pair_weight(
    change: int, high: int, low: int, gap: float, discounts: Floats, running: Floats, n_rows: int
) -> float:
    """Return the weight of the pair at the places `high < low`, counted from 0.

    `gap` is the gain at `high` less that at `low`. By `change`, the weight is

        NOTHING              1
        GAIN, NDCG           |gap| (discounts[high] - discounts[low])
        GAP                  |gap| discounts[high]
        AVERAGE_PRECISION    the size of the change in average precision if the two rows swap

    Only the last reads `running (2, places)`, which `_count_relevant` has filled.
    """
    if change == _NOTHING:
        return 1.0
    if change == _GAP:
        return abs(gap) * discounts[high]
    if change != _AVERAGE_PRECISION:
        return abs(gap) * (discounts[high] - discounts[low])
    if (
        running[0, high] - (running[0, high - 1] if high else 0.0)
        == running[0, low] - running[0, low - 1]
    ):
        return 0.0  # Both rows are relevant, or neither is.
    at_high = (running[0, high] + (gap < 0)) / (high + 1.0)
    between = running[1, low - 1] - running[1, high]
    return abs(at_high - running[0, low] / (low + 1.0) + between) / running[0, n_rows - 1]


@kernel
def _lambda_rank(
    starts: Ints, m: Floats, gains: Floats, w: Floats, gradient: Floats, hessian: Floats,
    discounts: Floats, change: int, top: int, divides_by_gap: bool, damps: bool,
) -> None:  # fmt: skip
    """Write the `gradient` and `hessian` of `LambdaRank` for the queries that `starts` bounds.

    A query is sorted by margin, and each of its `top` rows is paired with every later row of
    another gain. If `divides_by_gap`, a pair's weight is divided by
    `|gap between the margins| + 0.01`, as in XGBoost, unless all the query's margins are equal. The
    query's derivatives are multiplied by its weight and, if `damps`, by `log2(1 + S) / S`, where
    `S = 2 Σ weight p` over its pairs. The hessian is also doubled.

    `discounts` is as long as the longest query, and the other arrays but `starts` are
    `(all rows,)`.
    """
    scratch, order = np.empty((4, len(discounts))), np.empty(len(discounts), np.uint32)
    odds, running = scratch[1], scratch[2:]
    for query in range(len(starts) - 1):
        rows, n_rows = slice(starts[query], starts[query + 1]), starts[query + 1] - starts[query]
        own, y, g, h, keys = (
            m[rows],
            gains[rows],
            gradient[rows],
            hessian[rows],
            scratch[0, :n_rows],
        )
        start_query(own, odds, g, h)
        for row in range(n_rows):
            # Rows that tie in the host's precision must tie here too.
            keys[row] = -np.float32(own[row])
        argsort(keys, order)
        if change == _AVERAGE_PRECISION:
            _count_relevant(y, order, running)
        divides, total = divides_by_gap and keys[order[0]] != keys[order[n_rows - 1]], 0.0
        for high in range(min(n_rows, top)):
            for low in range(high + 1, n_rows):
                first, second = order[high], order[low]
                if y[first] != y[second]:
                    gap = y[first] - y[second]
                    weight = _pair_weight(change, high, low, gap, discounts, running, n_rows)
                    if divides:
                        weight /= keys[second] - keys[first] + 0.01
                    winner, loser = (first, second) if gap > 0 else (second, first)
                    total += 2.0 * add_pair(winner, loser, weight, odds, g, h)
        scale = w[starts[query]] * (np.log2(1.0 + total) / total if damps and total > 0 else 1.0)
        for row in range(n_rows):
            g[row], h[row] = scale * g[row], 2.0 * scale * h[row]


@kernel
def _yeti_rank(
    starts: Ints, m: Floats, gains: Floats, w: Floats, gradient: Floats, hessian: Floats,
    discounts: Floats, change: int, top: int, n_neighbours: int, n_orders: int, noise: int,
    noise_scale: float, seed: int,
) -> None:  # fmt: skip
    """Write the `gradient` and `hessian` of `YetiRank` for the queries that `starts` bounds.

    A query is sorted `n_orders` times by its noisy margins. Each time, each of its `top` rows is
    paired with those of the next `n_neighbours` rows that have another gain. A pair weighs
    `_pair_weight` times the query's weight, over `n_orders`.

    `discounts` is as long as the longest query, and the other arrays but `starts` are
    `(all rows,)`.
    """
    scratch, order = np.empty((4, len(discounts))), np.empty(len(discounts), np.uint32)
    odds, running = scratch[1], scratch[2:]
    for query in range(len(starts) - 1):
        rows, n_rows = slice(starts[query], starts[query + 1]), starts[query + 1] - starts[query]
        y, g, h, keys = gains[rows], gradient[rows], hessian[rows], scratch[0, :n_rows]
        start_query(m[rows], odds, g, h)
        n_unlike = 0
        for row in range(n_rows):
            n_unlike += y[row] != y[0]
        for draw in range(n_orders if n_unlike else 0):
            _add_noise(
                odds, noise, noise_scale, hashed(seed, starts[query] * n_orders + draw), keys
            )
            argsort(keys, order)
            if change == _AVERAGE_PRECISION:
                _count_relevant(y, order, running)
            for high in range(min(n_rows, top)):
                for low in range(high + 1, min(high + 1 + n_neighbours, n_rows)):
                    first, second = order[high], order[low]
                    if y[first] != y[second]:
                        gap = y[first] - y[second]
                        weight = _pair_weight(change, high, low, gap, discounts, running, n_rows)
                        winner, loser = (first, second) if gap > 0 else (second, first)
                        add_pair(winner, loser, weight * w[starts[query]] / n_orders, odds, g, h)


@inlined
def _add_noise(odds: Floats, noise: int, scale: float, seed: int, keys: Floats) -> None:
    """Write one query's `keys = -odds e^noise`, which sort the highest noisy margin first.

    Logistic noise is `log(u / (1 - u))` for a uniform `u`. Normal noise has the deviation `scale`,
    and comes from the Box-Muller transform.
    """
    for row in range(len(keys) if noise == _LOGISTIC else 0):
        draw = uniform(seed, row) + 2.0**-25
        keys[row] = -odds[row] * draw / (1.0 - draw)
    for row in range(len(keys) if noise != _LOGISTIC else 0):
        radius = np.sqrt(-2.0 * np.log(1.0 - uniform(seed, row))) if noise == _NORMAL else 0.0
        keys[row] = -odds[row] * np.exp(scale * radius * np.cos(2 * np.pi * uniform(seed + 1, row)))
