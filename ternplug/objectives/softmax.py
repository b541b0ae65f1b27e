"""Cross-entropy over several classes."""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.kernels import kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log


@dataclass(frozen=True)
class Softmax(Objective):
    is_diagonal: bool = False  # twice the diagonal, which bounds the full hessian, takes its place
    is_pure = is_by_row = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_full_hessian", not self.is_diagonal)

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        y, w, scale = targets.values, targets.weights, 2.0 if self.is_diagonal else 1.0
        workers.over_rows(lambda r: _derive(margin, r.start, y[r], w[r], scale, *out), len(y))

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        y, w = targets.values, targets.weights
        sums = workers.over_rows(lambda rows: _loss(margin, rows.start, y[rows], w[rows]), len(y))
        return sum(sums) / targets.total_weight

    def leaf_hessians(
        self, margin: Floats, targets: Targets, leaf_of_row: Indices, n_leaves: int
    ) -> Floats:
        hessians = np.zeros((n_leaves, len(margin), len(margin)))
        _sum_hessians(margin, targets.weights, leaf_of_row, hessians)
        return hessians


@kernel
def _log_partition(margin: Floats, start: int, n_rows: int) -> Floats:
    """`log Σ exp` over the classes of `margin (classes, all rows)`, for `n_rows` from `start`."""
    largest, total = np.full(n_rows, -np.inf), np.zeros(n_rows)
    for output in range(len(margin)):
        m = margin[output, start:]
        for row in range(n_rows):
            largest[row] = max(largest[row], m[row])
    for output in range(len(margin)):
        m = margin[output, start:]
        for row in range(n_rows):
            total[row] += exp(m[row] - largest[row])
    for row in range(n_rows):
        total[row] = largest[row] + log(total[row])
    return total


@kernel
def _derive(
    margin: Floats,
    start: int,
    y: Floats,
    w: Floats,
    scale: float,
    gradient: Floats,
    hessian: Floats,
) -> None:
    """Fill `gradient` and `hessian (classes, all rows)` for the rows of `y`, from `start`."""
    partition = _log_partition(margin, start, len(y))
    for output in range(len(margin)):
        m, g, h = margin[output, start:], gradient[output, start:], hessian[output, start:]
        for row in range(len(y)):
            p = exp(m[row] - partition[row])
            g[row] = w[row] * (p - (1.0 if y[row] == output else 0.0))
            h[row] = w[row] * scale * max(p * (1.0 - p), 0.0)


@kernel
def _loss(margin: Floats, start: int, y: Floats, w: Floats) -> float:
    """The summed weighted loss of the rows of `y`, which begin at `start`."""
    partition = _log_partition(margin, start, len(y))
    total = 0.0
    for row in range(len(y)):
        total += w[row] * (partition[row] - margin[int(y[row]), start + row])
    return total


@kernel
def _sum_hessians(margin: Floats, w: Floats, leaf_of_row: Indices, hessians: Floats) -> None:
    """Add each row's `w (diag p - p pᵀ)` into `hessians (leaves, classes, classes)`."""
    partition = _log_partition(margin, 0, len(w))
    p = np.empty(len(margin))
    for row in range(len(w)):
        for output in range(len(p)):
            p[output] = exp(margin[output, row] - partition[row])
        leaf = leaf_of_row[row]
        for first in range(len(p)):
            weighted = w[row] * p[first]
            hessians[leaf, first, first] += weighted
            for second in range(len(p)):
                hessians[leaf, first, second] -= weighted * p[second]
