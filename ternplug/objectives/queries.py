"""Losses that take the rows of each query together.

A ranking kernel takes `starts (queries + 1,)`, which holds the first row of some queries and then
the end of the last, and arrays of all the rows. Where a loss weighs whole queries, a query has the
weight of its first row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import inlined, lean_kernel
from ternplug.compute.sizes import QUERY_BLOCK_ROWS
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log

_Result = TypeVar("_Result")

# This guards against dividing by zero, and against the logarithm of zero.
_TINY = 1e-300


class RankingObjective(Objective):
    """A loss that depends only on the differences between the margins of each query."""

    is_pure = True
    is_ranking = True


def over_queries(
    function: Callable[[Ints], _Result], targets: Targets, workers: Workers
) -> list[_Result]:
    """Return the results of `function` on the `starts` of each block of whole queries.

    The blocks do not depend on the number of threads.
    """
    return workers.map(function, targets.derived(_blocks))


def _blocks(targets: Targets) -> list[Ints]:
    starts = targets.query_starts
    firsts = starts.searchsorted(np.arange(0, starts[-1], QUERY_BLOCK_ROWS))
    return [starts[a : b + 1] for a, b in pairwise(np.union1d(firsts, len(starts) - 1))]


@dataclass(frozen=True)
class QuerySquaredError(RankingObjective):
    """Half the squared error, once each query's weighted mean error is taken off.

    With `e = m - y - (the query's mean of m - y)`, the loss is `e² / 2` and `g = e`. The hessian is
    given as `h = 1`, which bounds the true one.
    """

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(margin, targets, out.gradient[0])
        out.hessian[0] = targets.weights

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self._run(margin, targets, np.empty(margin.shape[1])) / targets.total_weight

    def _run(self, margin: Floats, targets: Targets, gradient: Floats) -> float:
        y, w = targets.values, targets.weights
        return _squared_error(targets.query_starts, margin[0], y, w, gradient)


@dataclass(frozen=True)
class QuerySoftmax(RankingObjective):
    """Cross-entropy between a query's targets and the softmax of `beta` times its margins.

    With sums over one query, let `p = w e^(beta m) / Σ w e^(beta m)` and `T = Σ w y`. Then

        loss = -Σ w y log p
        g = beta (T p - w y)
        h = beta T (beta p (1 - p) + ridge)
    """

    beta: float = 1.0
    # The ridge keeps the hessian from vanishing. Its default is CatBoost's.
    ridge: float = 0.01

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(margin, targets, out)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return the summed loss of the queries, divided by `Σ w y` over all the rows."""
        total = self._run(margin, targets, Derivatives.like(margin))
        return total / (float(np.einsum("i,i", targets.values, targets.weights)) or 1.0)

    def _run(self, margin: Floats, targets: Targets, out: Derivatives) -> float:
        y, w = targets.values, targets.weights
        g, h = out.gradient[0], out.hessian[0]
        beta, ridge = float(self.beta), float(self.ridge)
        return _softmax(targets.query_starts, margin[0], y, w, g, h, beta, ridge)


@lean_kernel
def _squared_error(starts: Ints, m: Floats, y: Floats, w: Floats, g: Floats) -> float:
    """Write `g = w e` and return `Σ w e² / 2`, with the centred error `e` of `QuerySquaredError`.

    All arrays but `starts` are `(rows,)`.
    """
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
    """Write the `g` and `h` of `QuerySoftmax`, and return the summed loss of the queries.

    All arrays but `starts` are `(rows,)`.
    """
    total = 0.0
    for query in range(len(starts) - 1):
        rows = slice(starts[query], starts[query + 1])
        total += _softmax_of_query(m[rows], y[rows], w[rows], g[rows], h[rows], beta, ridge)
    return total


@inlined
def _softmax_of_query(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, beta: float, ridge: float
) -> float:
    """Write the `g` and `h` of `QuerySoftmax` for one query, and return `-Σ w y log p`.

    All arrays are `(rows of the query,)`. A row without weight gets `h = 0`.
    """
    top, target_sum, partition, total = -np.inf, 0.0, _TINY, 0.0
    for row in range(len(m)):
        top = max(top, beta * m[row]) if w[row] > 0 else top
        target_sum += w[row] * y[row]
    for row in range(len(m)):
        g[row] = w[row] * exp(beta * m[row] - top)
    for row in range(len(m)):
        partition += g[row]
    for row in range(len(m)):
        p = g[row] / partition
        if w[row] * y[row] > 0:
            total -= w[row] * y[row] * log(max(p, _TINY))
        g[row] = beta * (target_sum * p - w[row] * y[row])
        h[row] = beta * target_sum * (beta * p * (1.0 - p) + ridge) if w[row] > 0 else 0.0
    return total
