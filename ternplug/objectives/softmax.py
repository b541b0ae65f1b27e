"""Cross-entropy over several classes."""

from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.kernels import kernel, lean_kernel, subroutine
from ternplug.compute.team import Team, share_out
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
        size, team = workers.row_tasks(margin.shape[1])
        y, w, scale = targets.values, targets.weights, 2.0 if self.is_diagonal else 1.0
        _derive(team, size, np.ascontiguousarray(margin), y, w, scale, out.gradient, out.hessian)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        size, team = workers.row_tasks(margin.shape[1])
        sums, scratch = np.empty(-(-margin.shape[1] // size)), np.empty((team.size, 2, size))
        y, w = targets.values, targets.weights
        _sum_losses(team, np.ascontiguousarray(margin), y, w, scratch, sums)
        return sum(sums.tolist()) / targets.total_weight

    def leaf_hessians(
        self, margin: Floats, targets: Targets, leaf_of_row: Indices, n_leaves: int
    ) -> Floats:
        hessians = np.zeros((n_leaves, len(margin), len(margin)))
        scratch = np.empty((2, len(leaf_of_row)))
        _sum_hessians(np.ascontiguousarray(margin), targets.weights, leaf_of_row, scratch, hessians)
        return hessians


@subroutine
def _find_largest(margin: Floats, start: int, largest: Floats) -> None:
    """Fill `largest (rows,)` from `margin (classes, all rows)`, for the rows from `start` on."""
    for output in range(len(margin)):
        m = margin[output, start:]
        for row in range(len(largest)):
            largest[row] = m[row] if output == 0 or m[row] > largest[row] else largest[row]


@subroutine
def _log_partition(margin: Floats, start: int, largest: Floats, partition: Floats) -> None:
    """Fill `partition (rows,)` with `log Σ e^m` over the classes, for the rows from `start` on.

    `margin` is `(classes, all rows)`, and `largest (rows,)` is scratch.
    """
    _find_largest(margin, start, largest)
    for output in range(len(margin)):
        m = margin[output, start:]
        for row in range(len(largest)):
            partition[row] = exp(m[row] - largest[row]) + (partition[row] if output else 0.0)
    for row in range(len(largest)):
        partition[row] = largest[row] + log(partition[row])


@lean_kernel
def _derive(
    team: Team, size: int, margin: Floats, y: Floats, w: Floats, scale: float, gradient: Floats,
    hessian: Floats,
) -> None:  # fmt: skip
    """Write `gradient = w (p_k - [k = y])` and `hessian = w scale p_k (1 - p_k)`, block by block.

    `y` and `w` are `(rows,)`, and the other arrays `(classes, rows)`.
    """
    arguments = size, margin, y, w, scale, gradient, hessian
    share_out(team, -(-len(y) // size), _derive_block, arguments)


@subroutine
def _derive_block(
    block: int, _thread: int, size: int, margin: Floats, y: Floats, w: Floats, scale: float,
    gradient: Floats, hessian: Floats,
) -> None:  # fmt: skip
    # Until they get their values, the hessians of the first and last class serve as scratch.
    rows = slice(block * size, (block + 1) * size)
    labels, weights, largest, total = y[rows], w[rows], hessian[0, rows], hessian[-1, rows]
    _find_largest(margin, block * size, largest)
    for output in range(len(margin)):
        m, g = margin[output, rows], gradient[output, rows]
        for row in range(len(m)):
            g[row] = exp(m[row] - largest[row])
        for row in range(len(m)):
            total[row] = g[row] + (total[row] if output else 0.0)
    for output in range(len(margin)):
        g, h = gradient[output, rows], hessian[output, rows]
        for row in range(len(g)):
            g[row] /= total[row]
        for row in range(len(g)):
            p = g[row]
            g[row] = weights[row] * (p - (1.0 if labels[row] == output else 0.0))
            h[row] = weights[row] * scale * p * (1.0 - p)


@lean_kernel
def _sum_losses(
    team: Team, margin: Floats, y: Floats, w: Floats, scratch: Floats, sums: Floats
) -> None:
    """Fill `sums (blocks,)` with each block's `Σ w (log Σ e^m - m_y)`.

    `scratch` is `(threads, 2, rows of a block)`, and the other arrays are those of `_derive`.
    """
    share_out(team, len(sums), _sum_block, (margin, y, w, scratch, sums))


@subroutine
def _sum_block(
    block: int, thread: int, margin: Floats, y: Floats, w: Floats, scratch: Floats, sums: Floats
) -> None:
    start, total = block * scratch.shape[2], 0.0
    largest, partition = scratch[thread, 0, : len(y) - start], scratch[thread, 1]
    _log_partition(margin, start, largest, partition)
    for row in range(start, start + len(largest)):
        total += w[row] * (partition[row - start] - margin[int(y[row]), row])
    sums[block] = total


@kernel
def _sum_hessians(
    margin: Floats, w: Floats, leaf_of_row: Indices, scratch: Floats, hessians: Floats
) -> None:
    """Add each row's `w (diag p - p pᵀ)` to its leaf in `hessians (leaves, classes, classes)`.

    `margin` is `(classes, rows)`, `w` and `leaf_of_row` are `(rows,)`, and `scratch` is `(2,
    rows)`.
    """
    partition, p = scratch[1], np.empty(len(margin))
    _log_partition(margin, 0, scratch[0], partition)
    for row in range(len(w)):
        for output in range(len(p)):
            p[output] = exp(margin[output, row] - partition[row])
        leaf = leaf_of_row[row]
        for first in range(len(p)):
            weighted = w[row] * p[first]
            hessians[leaf, first, first] += weighted
            for second in range(len(p)):
                hessians[leaf, first, second] -= weighted * p[second]
