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
    """The negative logarithm of the probability of a row's class `y`.

    With a margin for each class `k`, and `p_k = e^(m_k) / Σ e^m`,

        loss = -log p_y
        g_k = p_k - [k = y]
        h_k = p_k (1 - p_k)

    `h` is the diagonal of the full hessian `diag p - p pᵀ`, which `leaf_hessians` gives.
    """

    # If this is set, twice the diagonal takes the place of the full hessian, which it bounds.
    is_diagonal: bool = False
    is_pure = is_by_row = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_full_hessian", not self.is_diagonal)

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        y, w = targets.values, targets.weights
        scale = 2.0 if self.is_diagonal else 1.0

        def derive_block(rows: slice) -> None:
            _derive(margin, rows.start, y[rows], w[rows], scale, out.gradient, out.hessian)

        workers.over_rows(derive_block, len(y))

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
    """Return `log Σ e^m` over the classes, for the `n_rows` rows from `start` on.

    `margin` is `(classes, all rows)`, and the result is `(n_rows,)`.
    """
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
    """Write `gradient = w (p_k - [k = y])` and `hessian = w scale p_k (1 - p_k)` for one block.

    `y` and `w` hold the block's rows, which begin at `start`. The other arrays are
    `(classes, all rows)`.
    """
    partition = _log_partition(margin, start, len(y))
    for output in range(len(margin)):
        m, g, h = margin[output, start:], gradient[output, start:], hessian[output, start:]
        for row in range(len(y)):
            p = exp(m[row] - partition[row])
            g[row] = w[row] * (p - (1.0 if y[row] == output else 0.0))
            h[row] = w[row] * scale * max(p * (1.0 - p), 0.0)


@kernel
def _loss(margin: Floats, start: int, y: Floats, w: Floats) -> float:
    """Return `Σ w (log Σ e^m - m_y)` over one block. The arrays are those of `_derive`."""
    partition = _log_partition(margin, start, len(y))
    total = 0.0
    for row in range(len(y)):
        total += w[row] * (partition[row] - margin[int(y[row]), start + row])
    return total


@kernel
def _sum_hessians(margin: Floats, w: Floats, leaf_of_row: Indices, hessians: Floats) -> None:
    """Add each row's `w (diag p - p pᵀ)` to its leaf in `hessians (leaves, classes, classes)`.

    `margin` is `(classes, rows)`, and `w` and `leaf_of_row` are `(rows,)`.
    """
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
