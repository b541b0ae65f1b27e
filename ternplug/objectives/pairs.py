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
from ternplug.objectives.tuning import MAX_PAIRS


@dataclass(frozen=True)
class PairLogistic(RankingObjective):
    """The logistic loss of the given pairs, or else of all pairs in a query whose targets differ.

    With `p = 1 / (1 + e^(m_winner - m_loser))`, the probability of the wrong order, each pair adds
    these terms, times its weight:

        loss = log(1 + e^(m_loser - m_winner))
        g = -p for the winner, and p for the loser
        h = p (1 - p) for both
    """

    # A query with more pairs than this keeps a random sample of them.
    max_pairs: int | None = None
    seed: int = 0

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        pairs = self.pairs(targets)
        odds = np.empty(margin.shape[1])
        g, h = out.gradient[0], out.hessian[0]

        def derive_block(starts: Ints) -> None:
            winners, losers, weights = pairs.within(starts[0], starts[-1])
            _derive(starts, margin[0], odds, g, h, winners, losers, weights)

        over_queries(derive_block, targets, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return the mean loss of the pairs, weighted by the pairs' weights."""
        pairs = self.pairs(targets)

        def sum_block(starts: Ints) -> float:
            winners, losers, weights = pairs.within(starts[0], starts[-1])
            return _loss(margin[0], winners, losers, weights)

        sums = over_queries(sum_block, targets, workers)
        return sum(sums) / (float(targets.derived(self._masses).sum()) / 2 or 1.0)

    def masses(self, targets: Targets) -> Floats:
        """Return the total weight of the pairs that each row belongs to."""
        return targets.derived(self._masses)

    def pairs(self, targets: Targets) -> Pairs:
        """Return the pairs that the user gave, or else those that follow from the targets."""
        return targets.derived(self._pairs_by_target) if targets.pairs is None else targets.pairs

    def _masses(self, targets: Targets) -> Floats:
        winners, losers, weights = self.pairs(targets)
        won = np.bincount(winners, weights, minlength=len(targets.values))
        lost = np.bincount(losers, weights, minlength=len(targets.values))
        return np.add(won, lost, dtype=np.float64)

    def _pairs_by_target(self, targets: Targets) -> Pairs:
        """Return pairs of rows of one query whose targets differ, with the query's weight.

        Once a query is sorted by target, each row beats a run of rows at its start. That gives
        every pair a number, so pairs can be drawn without listing them all.
        """
        starts, sizes = targets.query_starts, np.diff(targets.query_starts)
        first_of_query = np.repeat(starts[:-1], sizes)
        order = np.lexsort((targets.values, first_of_query))
        starts_query = np.diff(first_of_query, prepend=-1) != 0
        is_new = (np.diff(targets.values[order], prepend=0) != 0) | starts_query
        n_beaten = np.empty(len(order), np.int64)
        n_beaten[order] = np.maximum.accumulate(np.arange(len(order)) * is_new) - first_of_query

        ends = np.append(0, n_beaten.cumsum())
        numbers = self._draw_pairs(ends[starts])
        winners = (ends.searchsorted(numbers, "right") - 1).astype(np.uint32)
        losers = order[first_of_query[winners] + numbers - ends[winners]].astype(np.uint32)
        return Pairs(winners, losers, targets.weights[first_of_query[winners]])

    def _draw_pairs(self, firsts: Ints) -> Ints:
        """Return the numbers of the pairs to keep, in ascending order.

        `firsts` holds the number of each query's first pair, and then the count of all pairs.
        """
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
    """Clear one query's `g` and `h`, and write `odds = e^(m - max m)`.

    A pair then needs no exponential of its own. `m` is `(rows of the query,)`, and the other arrays
    are at least as long.
    """
    top = -np.inf
    for row in range(len(m)):
        top = max(top, m[row])
    for row in range(len(m)):
        odds[row], g[row], h[row] = exp(m[row] - top), 0.0, 0.0


@inlined
def add_pair(winner: int, loser: int, weight: float, odds: Floats, g: Floats, h: Floats) -> float:
    """Add one pair's derivatives to `g` and `h`, and return the size of its gradient, `weight p`.

    With `p = odds[loser] / (odds[winner] + odds[loser])`, the winner's gradient falls by `weight p`
    and the loser's rises by as much. Both hessians rise by `weight p (1 - p)`.
    """
    p = odds[loser] / (odds[winner] + odds[loser])
    slope = weight * p
    g[winner] -= slope
    g[loser] += slope
    h[winner] += slope * (1.0 - p)
    h[loser] += slope * (1.0 - p)
    return slope


@lean_kernel
def _derive(
    starts: Ints, m: Floats, odds: Floats, g: Floats, h: Floats, winners: Indices, losers: Indices,
    weights: Floats,
) -> None:  # fmt: skip
    """Write the `g` and `h` of `PairLogistic` for the queries that `starts (queries + 1,)` bounds.

    `m`, `g`, `h` and the scratch `odds` are `(all rows,)`. The last three arrays are `(pairs,)`,
    and hold the pairs of these queries.
    """
    for query in range(len(starts) - 1):
        rows = slice(starts[query], starts[query + 1])
        start_query(m[rows], odds[rows], g[rows], h[rows])
    for pair in range(len(winners)):
        add_pair(winners[pair], losers[pair], weights[pair], odds, g, h)


@lean_kernel
def _loss(m: Floats, winners: Indices, losers: Indices, weights: Floats) -> float:
    """Return `_sum_losses`, which as a subroutine cannot be called from Python."""
    return _sum_losses(m, winners, losers, weights)


@summing
def _sum_losses(m: Floats, winners: Indices, losers: Indices, weights: Floats) -> float:
    """Return `Σ weight log(1 + e^(m[loser] - m[winner]))`. All arrays but `m` are `(pairs,)`."""
    total = 0.0
    for pair in range(len(winners)):
        gap = m[losers[pair]] - m[winners[pair]]
        total += weights[pair] * (max(gap, 0.0) + log(1.0 + exp(-abs(gap))))
    return total
