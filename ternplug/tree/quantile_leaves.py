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

_EPSILON = float(np.finfo(np.float64).eps)
_SAMPLE_ROWS = 2000
_MANY_ROWS = 500  # beyond any residual, and within float64


@dataclass(frozen=True)
class QuantileLeaves(LeafMethod):
    """A leaf is its first residual, in rising order, at which `alpha` of its weight is reached."""

    alpha: float | tuple[float, ...]  # for all outputs, or for each
    # Ignore the weights, and interpolate between the residuals around rank `alpha (rows + 1)`.
    interpolates: bool = False
    nudge: float = 0.0  # step this far off the residual, to the side on which the loss rises less
    # Divide each weight by the size of this, if that is above 1.
    relative_to: Literal["residual", "target"] | None = None
    # The quantile of a few rows is not robust: one outlier decides it. This limits a leaf's step
    # to a large residual, doubled for each of its rows.
    limits_small_leaves: bool = False

    def values(self, problem: LeafProblem) -> Floats:
        outputs = range(len(problem.margin))[problem.outputs]
        return np.column_stack(problem.workers.map(partial(self._of_output, problem), outputs))

    def constant(self, targets: Targets) -> Floats:
        """The values of a leaf that holds every row."""
        rows = targets.values, self._weights(targets), np.zeros(len(targets.weights), np.uint32), 1
        return np.concatenate([self._quantiles(*rows, alpha) for alpha in np.ravel(self.alpha)])

    def _of_output(self, problem: LeafProblem, output: int) -> Floats:
        targets = problem.targets.of_output(output)
        residuals, weights = targets.values - problem.margin[output], self._weights(targets)
        alpha = self.alpha[output] if isinstance(self.alpha, tuple) else self.alpha
        values = self._quantiles(residuals, weights, problem.leaf_of_row, problem.n_leaves, alpha)
        if self.limits_small_leaves and (large := _large_size(residuals, weights)):
            n_rows = np.bincount(problem.leaf_of_row, minlength=problem.n_leaves)
            limits = large * 2.0 ** n_rows.clip(max=_MANY_ROWS)
            values = values.clip(-limits, limits)
        return values

    def _weights(self, targets: Targets) -> Floats:
        if self.relative_to == "target":
            return targets.weights / np.maximum(1.0, np.abs(targets.values))
        return targets.weights

    def _quantiles(
        self, residuals: Floats, weights: Floats, leaf_of_row: Indices, n_leaves: int, alpha: float
    ) -> Floats:
        residuals = _as_single(residuals)
        if self.interpolates:
            weights = np.ones_like(weights)
        elif self.relative_to == "residual":
            weights = weights / np.maximum(1.0, np.abs(residuals))
        ends = np.bincount(leaf_of_row, minlength=n_leaves).cumsum()
        rows = _group_by_leaf(residuals, weights, leaf_of_row, ends)
        rule = float(alpha), self.interpolates, float(self.nudge)
        return _as_single(_leaf_quantiles(rows, ends, *rule))


def _large_size(residuals: Floats, weights: Floats) -> float:
    """The 98th percentile of the sizes that are not zero, from a sample of the rows."""
    step = len(residuals) // _SAMPLE_ROWS + 1
    sizes = np.abs(residuals[::step])
    sizes = sizes[(sizes > 0) & (weights[::step] > 0)]
    rank = len(sizes) * 98 // 100
    return float(np.partition(sizes, rank)[rank]) if len(sizes) else 0.0


def _as_single(values: Floats) -> Floats:
    """Both hosts hold residuals and their quantiles in float32."""
    return values.astype(np.float32).astype(np.float64)


@kernel
def _group_by_leaf(residuals: Floats, weights: Floats, leaf_of_row: Indices, ends: Ints) -> Floats:
    """Residual and weight as `(rows, 2)`, each leaf's rows stopping at its `ends (leaves,)`."""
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
    """`(leaves,)` from `rows (rows, 2)` grouped by leaf, which are reordered within each leaf."""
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
    """The least value in `rows (rows, 2)` up to which the weight is `wanted`, or else the largest.

    Also the weight below it and the weight equal to it. Quickselect, with pseudo-random pivots.
    """
    start, stop, passed, draw = 0, len(rows), 0.0, 1
    while True:
        draw = draw * 48271 % 2147483647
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
