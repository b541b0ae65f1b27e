"""Ranking by pairs that are chosen anew at each stage, and weighed by what swapping them changes.

The derivatives are those of the pairs' logistic loss, with the weights held fixed. No loss is
minimised, so a fit is judged by NDCG.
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
    """What a pair weighs."""

    NOTHING = 0  # all the same
    GAIN = 1  # the change in discounted gain
    NDCG = 2  # that, as a share of the query's best
    AVERAGE_PRECISION = 3
    GAP = 4  # the gap between the targets, times the discount of the higher place


class Noise(IntEnum):
    NONE = 0
    LOGISTIC = 1
    NORMAL = 2


_NOTHING, _GAIN, _NDCG, _AVERAGE_PRECISION, _GAP = map(int, PairWeight)
_, _LOGISTIC, _NORMAL = map(int, Noise)


@dataclass(frozen=True)
class _Swaps(RankingObjective):
    change: PairWeight
    ndcg: Ndcg  # its gains, its discounts, and the places whose rows are paired with later ones

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return 1.0 - self.ndcg(margin, targets, workers)

    def _gains(self, targets: Targets) -> Floats:
        gains = self.ndcg.gains(targets)
        if self.change != PairWeight.NDCG:
            return gains
        ideal = self.ndcg.ideal(targets)
        return gains / np.repeat(np.where(ideal > 0, ideal, np.inf), np.diff(targets.query_starts))


@dataclass(frozen=True)
class LambdaRank(_Swaps):
    """Each of the top rows is paired with all rows below it."""

    divides_by_gap: bool = True  # between the pair's margins
    damps_queries: bool = True  # a query's derivatives grow as the logarithm of their sum

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        rows = margin[0], targets.derived(self._gains), targets.derived(_relative_weights)
        rule = int(self.change), self.ndcg.top, self.divides_by_gap, self.damps_queries
        arguments = *rows, out.gradient[0], out.hessian[0], targets.derived(self._discounts), *rule
        over_queries(lambda starts: _lambda_rank(starts, *arguments), targets, workers)

    def _discounts(self, targets: Targets) -> Floats:
        return Ndcg().discounts(np.diff(targets.query_starts).max())


@dataclass(frozen=True)
class YetiRank(_Swaps):
    """Neighbours are paired, in several orders that noise on the margins gives.

    The noise is a function of the seed and the margins, so it is new at each stage without a state.
    """

    seed: int = 0
    n_orders: int = 10
    decay: float = 0.85  # of the discount, for `PairWeight.GAP`
    n_neighbours: int = 1
    noise: Noise = Noise.LOGISTIC
    noise_scale: float = 1.0

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        seed = zlib.crc32(np.ascontiguousarray(margin).data, self.seed % 2**32)
        rows = margin[0], targets.derived(self._gains), targets.weights
        top = ALL if self.change == PairWeight.GAP else self.ndcg.top
        rule = int(self.change), top, self.n_neighbours, self.n_orders
        noise = int(self.noise), float(self.noise_scale), seed
        results = out.gradient[0], out.hessian[0], targets.derived(self._discounts)
        over_queries(lambda at: _yeti_rank(at, *rows, *results, *rule, *noise), targets, workers)

    def _discounts(self, targets: Targets) -> Floats:
        n_places = np.diff(targets.query_starts).max()
        if self.change == PairWeight.GAP:
            return 0.15 * self.decay ** np.arange(n_places, dtype=np.float64)
        return self.ndcg.discounts(n_places)


def _relative_weights(targets: Targets) -> Floats:
    return targets.weights / targets.weights[targets.query_starts[:-1]].mean()


@inlined
def _count_relevant(gains: Floats, order: Indices, running: Floats) -> None:
    """Fill `running (2, places)`: the relevant rows up to each, and their sum of 1 / place."""
    found = reciprocals = 0.0
    for place in range(len(gains)):
        found += gains[order[place]] > 0
        reciprocals += (gains[order[place]] > 0) / (place + 1.0)
        running[0, place], running[1, place] = found, reciprocals


@inlined
def _pair_weight(
    change: int, high: int, low: int, gap: float, discounts: Floats, running: Floats, n_rows: int
) -> float:
    """Of the rows at two places, whose gains differ by `gap`."""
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
        return 0.0  # both are relevant, or neither is
    at_high = (running[0, high] + (gap < 0)) / (high + 1.0)
    between = running[1, low - 1] - running[1, high]
    return abs(at_high - running[0, low] / (low + 1.0) + between) / running[0, n_rows - 1]


@kernel
def _lambda_rank(
    starts: Ints, m: Floats, gains: Floats, w: Floats, gradient: Floats, hessian: Floats,
    discounts: Floats, change: int, top: int, divides_by_gap: bool, damps: bool,
) -> None:  # fmt: skip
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
            keys[row] = -np.float32(own[row])  # rows that tie in the host's precision tie here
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
    """Fill `keys`, which rise as the noisy margin falls."""
    for row in range(len(keys) if noise == _LOGISTIC else 0):
        draw = uniform(seed, row) + 2.0**-25
        keys[row] = -odds[row] * draw / (1.0 - draw)
    for row in range(len(keys) if noise != _LOGISTIC else 0):
        radius = np.sqrt(-2.0 * np.log(1.0 - uniform(seed, row))) if noise == _NORMAL else 0.0
        keys[row] = -odds[row] * np.exp(scale * radius * np.cos(2 * np.pi * uniform(seed + 1, row)))
