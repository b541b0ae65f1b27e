"""Losses over the rows of each query together.

A kernel takes `starts`, the first row of some queries and then the end of the last, and arrays of
all the rows. A query weighs what its first row does.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import inlined, lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log

_Result = TypeVar("_Result")

_ROWS_PER_BLOCK = 4096
_TINY = 1e-300


class RankingObjective(Objective):
    is_pure = True
    is_ranking = True


def over_queries(
    function: Callable[[Ints], _Result], targets: Targets, workers: Workers
) -> list[_Result]:
    """`function` of the `starts` of each block of whole queries. Threads do not move the blocks."""
    return workers.map(function, targets.derived(_blocks))


def _blocks(targets: Targets) -> list[Ints]:
    starts = targets.query_starts
    firsts = starts.searchsorted(np.arange(0, starts[-1], _ROWS_PER_BLOCK))
    return [starts[a : b + 1] for a, b in pairwise(np.union1d(firsts, len(starts) - 1))]


@dataclass(frozen=True)
class QuerySquaredError(RankingObjective):
    """Half the squared error, once each query's mean error is taken off.

    Its hessian is given as the weight, which bounds the true one.
    """

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(margin, targets, out.gradient[0])
        out.hessian[0] = targets.weights

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self._run(margin, targets, np.empty(margin.shape[1])) / targets.total_weight

    def _run(self, margin: Floats, targets: Targets, gradient: Floats) -> float:
        rows = margin[0], targets.values, targets.weights
        return _squared_error(targets.query_starts, *rows, gradient)


@dataclass(frozen=True)
class QuerySoftmax(RankingObjective):
    """Cross-entropy between a query's targets and the softmax of `beta` times its margins."""

    beta: float = 1.0
    ridge: float = 0.01  # added to the hessian, for each unit of the query's targets

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(margin, targets, out)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """For each unit of weighted target."""
        total = self._run(margin, targets, Derivatives.like(margin))
        return total / (float(np.einsum("i,i", targets.values, targets.weights)) or 1.0)

    def _run(self, margin: Floats, targets: Targets, out: Derivatives) -> float:
        rows = margin[0], targets.values, targets.weights, out.gradient[0], out.hessian[0]
        return _softmax(targets.query_starts, *rows, float(self.beta), float(self.ridge))


@lean_kernel
def _squared_error(starts: Ints, m: Floats, y: Floats, w: Floats, g: Floats) -> float:
    total = 0.0
    for query in range(len(starts) - 1):
        error, weight = 0.0, _TINY
        for row in range(starts[query], starts[query + 1]):
            error += w[row] * (m[row] - y[row])
            weight += w[row]
        for row in range(starts[query], starts[query + 1]):
            centred = m[row] - y[row] - error / weight
            g[row] = w[row] * centred
            total += 0.5 * g[row] * centred
    return total


@lean_kernel
def _softmax(
    starts: Ints, m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, beta: float, ridge: float
) -> float:
    total = 0.0
    for query in range(len(starts) - 1):
        rows = slice(starts[query], starts[query + 1])
        total += _softmax_of_query(m[rows], y[rows], w[rows], g[rows], h[rows], beta, ridge)
    return total


@inlined
def _softmax_of_query(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, beta: float, ridge: float
) -> float:
    top, wanted, partition, total = -np.inf, 0.0, _TINY, 0.0
    for row in range(len(m)):
        top = max(top, beta * m[row]) if w[row] > 0 else top
        wanted += w[row] * y[row]
    for row in range(len(m)):
        g[row] = w[row] * exp(beta * m[row] - top)
    for row in range(len(m)):
        partition += g[row]
    for row in range(len(m)):
        p = g[row] / partition
        if w[row] * y[row] > 0:
            total -= w[row] * y[row] * log(max(p, _TINY))
        g[row] = beta * (wanted * p - w[row] * y[row])
        h[row] = beta * wanted * (beta * p * (1.0 - p) + ridge) if w[row] > 0 else 0.0
    return total
