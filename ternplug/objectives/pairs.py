"""The logistic loss of pairs of rows, of which the winner should have the higher margin."""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import inlined, lean_kernel, summing
from ternplug.compute.workers import Workers
from ternplug.data.table import Pairs, Targets
from ternplug.objectives.base import Derivatives
from ternplug.objectives.elementary import exp, log
from ternplug.objectives.queries import RankingObjective, over_queries

MAX_PAIRS = 1 << 28  # 4 GiB


@dataclass(frozen=True)
class PairLogistic(RankingObjective):
    """Over the given pairs or, without any, the rows of a query whose targets differ."""

    max_pairs: int | None = None  # for each query, drawn at random
    seed: int = 0

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        def derive_block(starts: Ints) -> None:
            rows = margin[0], odds, out.gradient[0], out.hessian[0]
            _derive(starts, *rows, *pairs.within(starts[0], starts[-1]))

        pairs, odds = self.pairs(targets), np.empty(margin.shape[1])
        over_queries(derive_block, targets, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """For each unit of the pairs' weight."""
        pairs = self.pairs(targets)
        sums = over_queries(
            lambda s: _loss(margin[0], *pairs.within(s[0], s[-1])), targets, workers
        )
        return sum(sums) / (float(targets.derived(self._masses).sum()) / 2 or 1.0)

    def masses(self, targets: Targets) -> Floats:
        return targets.derived(self._masses)

    def pairs(self, targets: Targets) -> Pairs:
        return targets.derived(self._by_target) if targets.pairs is None else targets.pairs

    def _masses(self, targets: Targets) -> Floats:
        *ends, weights = self.pairs(targets)
        won, lost = (np.bincount(rows, weights, len(targets.values)) for rows in ends)
        return np.add(won, lost, dtype=np.float64)

    def _by_target(self, targets: Targets) -> Pairs:
        """Sorted by target, a row beats a run of its query's rows, which numbers all the pairs."""
        starts, sizes = targets.query_starts, np.diff(targets.query_starts)
        first_of_query = np.repeat(starts[:-1], sizes)
        order = np.lexsort((targets.values, first_of_query))
        is_new = (np.diff(targets.values[order], prepend=0) != 0) | (
            np.diff(first_of_query, prepend=-1) != 0
        )
        n_beaten = np.empty(len(order), np.int64)
        n_beaten[order] = np.maximum.accumulate(np.arange(len(order)) * is_new) - first_of_query

        ends = np.append(0, n_beaten.cumsum())
        numbers = self._drawn(ends[starts])
        winners = (ends.searchsorted(numbers, "right") - 1).astype(np.uint32)
        losers = order[first_of_query[winners] + numbers - ends[winners]].astype(np.uint32)
        return Pairs(winners, losers, targets.weights[first_of_query[winners]])

    def _drawn(self, firsts: Ints) -> Ints:
        """The numbers of the pairs to keep, given the first of each query and then their count."""
        counts = np.diff(firsts)
        kept = counts if self.max_pairs is None else counts.clip(max=self.max_pairs)
        if kept.sum() > MAX_PAIRS:
            raise ValueError(
                f"the queries have {kept.sum():,} pairs, and the limit is {MAX_PAIRS:,}; "
                "draw fewer with max_pairs"
            )
        if (kept == counts).all():
            return np.arange(firsts[-1])
        rng = np.random.default_rng(self.seed % 2**64)
        sizes = zip(firsts[:-1].tolist(), counts.tolist(), kept.tolist(), strict=True)
        return np.sort(np.concatenate([at + rng.choice(n, k, replace=False) for at, n, k in sizes]))


@inlined
def start_query(m: Floats, odds: Floats, g: Floats, h: Floats) -> None:
    """Clear a query's derivatives, and fill `odds` so that a pair needs no exponential."""
    top = -np.inf
    for row in range(len(m)):
        top = max(top, m[row])
    for row in range(len(m)):
        odds[row], g[row], h[row] = exp(m[row] - top), 0.0, 0.0


@inlined
def add_pair(winner: int, loser: int, weight: float, odds: Floats, g: Floats, h: Floats) -> float:
    """Add one pair's derivatives, and return the size of its gradient."""
    upset = odds[loser] / (odds[winner] + odds[loser])
    slope = weight * upset
    g[winner] -= slope
    g[loser] += slope
    h[winner] += slope * (1.0 - upset)
    h[loser] += slope * (1.0 - upset)
    return slope


@lean_kernel
def _derive(
    starts: Ints, m: Floats, odds: Floats, g: Floats, h: Floats, winners: Indices, losers: Indices,
    weights: Floats,
) -> None:  # fmt: skip
    for query in range(len(starts) - 1):
        rows = slice(starts[query], starts[query + 1])
        start_query(m[rows], odds[rows], g[rows], h[rows])
    for pair in range(len(winners)):
        add_pair(winners[pair], losers[pair], weights[pair], odds, g, h)


@lean_kernel
def _loss(m: Floats, winners: Indices, losers: Indices, weights: Floats) -> float:
    return _sum_losses(m, winners, losers, weights)


@summing
def _sum_losses(m: Floats, winners: Indices, losers: Indices, weights: Floats) -> float:
    total = 0.0
    for pair in range(len(winners)):
        gap = m[losers[pair]] - m[winners[pair]]
        total += weights[pair] * (max(gap, 0.0) + log(1.0 + exp(-abs(gap))))
    return total
