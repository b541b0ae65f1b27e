"""Leaves that go straight to a quantile of their residuals."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import kernel
from ternplug.data.table import Targets
from ternplug.tree.leaf_problem import LeafProblem
from ternplug.tree.leaves import LeafMethod
from ternplug.tree.tuning import LARGE_RESIDUAL_PERCENTILE, LARGE_RESIDUAL_SAMPLE_ROWS

_EPSILON = float(np.finfo(np.float64).eps)
# A limit that is doubled this many times is beyond any residual, and still within float64.
_MAX_DOUBLINGS = 500


@dataclass(frozen=True)
class QuantileLeaves(LeafMethod):
    """Leaves that each take the least residual at which `alpha` of their weight is reached."""

    alpha: float | tuple[float, ...]  # One level serves all outputs, or each has its own.
    # If set, the weights are ignored, and a leaf interpolates between the two residuals around the
    # rank `alpha * (rows + 1)`.
    interpolates: bool = False
    # A leaf steps this far off the residual, to the side on which the loss rises less.
    nudge: float = 0.0
    # Each weight is divided by the row's absolute residual or target, if that is above 1.
    relative_to: Literal["residual", "target"] | None = None
    # The quantile of a few rows is not robust: one outlier decides it. This limits a leaf's step
    # to a large residual, doubled for each of its rows.
    limits_small_leaves: bool = False

    def values(self, problem: LeafProblem) -> Floats:
        outputs = range(len(problem.margin))[problem.outputs]
        return np.column_stack(problem.workers.map(partial(self._of_output, problem), outputs))

    def constant(self, targets: Targets) -> Floats:
        """Return the values `(outputs,)` of a leaf that holds every row, at a margin of 0."""
        weights = self._weights(targets)
        leaf_of_row = np.zeros(len(targets.weights), np.uint32)
        quantiles = [
            self._quantiles(targets.values, weights, leaf_of_row, n_leaves=1, alpha=alpha)
            for alpha in np.ravel(self.alpha)
        ]
        return np.concatenate(quantiles)

    def _of_output(self, problem: LeafProblem, output: int) -> Floats:
        targets = problem.targets.of_output(output)
        residuals, weights = targets.values - problem.margin[output], self._weights(targets)
        alpha = self.alpha[output] if isinstance(self.alpha, tuple) else self.alpha
        values = self._quantiles(residuals, weights, problem.leaf_of_row, problem.n_leaves, alpha)
        if self.limits_small_leaves and (large := _large_residual(residuals, weights)):
            n_rows = np.bincount(problem.leaf_of_row, minlength=problem.n_leaves)
            limits = large * 2.0 ** n_rows.clip(max=_MAX_DOUBLINGS)
            values = values.clip(-limits, limits)
        return values

    def _weights(self, targets: Targets) -> Floats:
        if self.relative_to == "target":
            return targets.weights / np.maximum(1.0, np.abs(targets.values))
        return targets.weights

    def _quantiles(
        self, residuals: Floats, weights: Floats, leaf_of_row: Indices, n_leaves: int, alpha: float
    ) -> Floats:
        residuals = _round_to_float32(residuals)
        if self.interpolates:
            weights = np.ones_like(weights)
        elif self.relative_to == "residual":
            weights = weights / np.maximum(1.0, np.abs(residuals))
        ends = np.bincount(leaf_of_row, minlength=n_leaves).cumsum()
        rows = _group_by_leaf(residuals, weights, leaf_of_row, ends)
        quantiles = _leaf_quantiles(rows, ends, float(alpha), self.interpolates, float(self.nudge))
        return _round_to_float32(quantiles)


def _large_residual(residuals: Floats, weights: Floats) -> float:
    """Return a high percentile of the absolute residuals that are not 0, from a sample of rows."""
    step = len(residuals) // LARGE_RESIDUAL_SAMPLE_ROWS + 1
    sizes = np.abs(residuals[::step])
    sizes = sizes[(sizes > 0) & (weights[::step] > 0)]
    rank = len(sizes) * LARGE_RESIDUAL_PERCENTILE // 100
    return float(np.partition(sizes, rank)[rank]) if len(sizes) else 0.0


def _round_to_float32(values: Floats) -> Floats:
    """Round to float32, in which both hosts hold residuals and their quantiles."""
    return values.astype(np.float32).astype(np.float64)


@kernel
def _group_by_leaf(residuals: Floats, weights: Floats, leaf_of_row: Indices, ends: Ints) -> Floats:
    """Return each row's residual and weight as `(rows, 2)`, grouped by leaf.

    `ends (leaves,)` is the running count of rows, so leaf `i` gets the rows `ends[i - 1]:ends[i]`.
    """
    rows, free = np.empty((len(residuals), 2)), ends.copy()
    for row in range(len(residuals)):
        leaf = leaf_of_row[row]
        free[leaf] -= 1
        rows[free[leaf], 0] = residuals[row]
        rows[free[leaf], 1] = weights[row]
    return rows


@kernel
def _leaf_quantiles(
    rows: Floats, ends: Ints, alpha: float, interpolates: bool, nudge: float
) -> Floats:
    """Return each leaf's `alpha` quantile as `(leaves,)`, or 0 for a leaf without weight.

    `rows (rows, 2)` and `ends (leaves,)` are as in `_group_by_leaf`, and the rows are reordered
    within each leaf. `QuantileLeaves` explains `interpolates`, which needs weights of 1, and
    `nudge`.
    """
    quantiles = np.zeros(len(ends))
    for leaf in range(len(ends)):
        own = rows[ends[leaf - 1] if leaf else 0 : ends[leaf]]
        total = 0.0
        for row in range(len(own)):
            total += own[row, 1]
        if total == 0.0:
            continue
        if interpolates:
            rank = alpha * (total + 1.0)
            whole = np.floor(rank)
            low, high = _select(own, whole)[0], _select(own, whole + 1.0)[0]
            quantiles[leaf] = low + (rank - whole) * (high - low)
        else:
            wanted = alpha * total - _EPSILON
            value, below, equal = _select(own, wanted)
            quantiles[leaf] = value - nudge if below + alpha * equal >= wanted else value + nudge
    return quantiles


@kernel
def _select(rows: Floats, wanted: float) -> tuple[float, float, float]:
    """Return the least value at which the running weight reaches `wanted`, or else the largest.

    Return also the weight below that value, and the weight equal to it. `rows (rows, 2)` holds
    values and weights. This is quickselect with pseudo-random pivots, and it reorders `rows`.
    """
    start, stop, passed, draw = 0, len(rows), 0.0, 1
    while True:
        draw = draw * 48271 % 2147483647  # This is Park and Miller's generator.
        pivot = rows[start + draw % (stop - start), 0]
        less_end, row, greater_start = start, start, stop
        below, equal = passed, 0.0
        while row < greater_start:
            value, weight = rows[row, 0], rows[row, 1]
            if value < pivot:
                other = less_end
                below += weight
                less_end += 1
            elif value > pivot:
                greater_start -= 1
                other = greater_start
            else:
                other = row
                equal += weight
            rows[row, 0], rows[row, 1] = rows[other, 0], rows[other, 1]
            rows[other, 0], rows[other, 1] = value, weight
            row += not value > pivot
        if below >= wanted and less_end > start:
            stop = less_end
        elif below + equal < wanted and greater_start < stop:
            start, passed = greater_start, below + equal
        else:
            return pivot, below, equal
