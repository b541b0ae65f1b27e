"""The training rows in the leaves of a tree, as the methods that fit its leaves read them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.blocks import Blocks, PartialSum, total
from ternplug.compute.kernels import lean_kernel, summing
from ternplug.compute.sizes import ROWS_PER_BLOCK
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Metric, Objective
from ternplug.objectives.pooling import by_block, sum_metric
from ternplug.support.caching import cached_property
from ternplug.tree.structure import Structure

Summand = Literal["derivatives", "squared gradients", "full hessians", "loss"]


class LeafSums(ABC):
    """A tree's leaves as sums over their rows. The rows themselves may be on other machines."""

    objective: Objective
    structure: Structure
    n_rows: int

    @abstractmethod
    def total(self, summand: Summand) -> Floats:
        """Return a sum over all training rows. `LeafProblem.partial_sums` gives the shapes."""

    @abstractmethod
    def moved_by(self, values: Floats) -> Self:
        """Return the same problem with `values (leaves, outputs)` added to the margin."""

    @property
    def n_leaves(self) -> int:
        return self.structure.n_leaves

    @cached_property
    def sums(self) -> Floats:
        """The sums of gradients, hessians and weights, as `(3, leaves, outputs of the tree)`."""
        return self.total("derivatives").T

    @property
    def masses(self) -> Floats:
        """The sums of `Objective.masses`, as `(leaves, outputs of the tree)`."""
        return self.sums[2]

    @property
    def mean_squared_gradient(self) -> float:
        squares = self.total("squared gradients")
        return float(squares.sum()) / (len(squares) * self.n_rows)


@dataclass(eq=False)
class LeafProblem(LeafSums):
    """Rows in memory, and a tree that serves some of the outputs."""

    objective: Objective
    targets: Targets
    margin: Floats  # (all outputs, rows)
    given: Derivatives | None  # These are the derivatives at that margin, if they are known.
    outputs: slice
    leaf_of_row: Indices
    structure: Structure
    blocks: Blocks
    workers: Workers

    def __post_init__(self) -> None:
        self.n_rows = len(self.leaf_of_row)

    @cached_property
    def derivatives(self) -> Derivatives:
        if self.given is not None:
            return self.given
        derivatives = Derivatives.like(self.margin)
        self.objective.derive(self.margin, self.targets, derivatives, self.workers)
        return derivatives

    @property
    def masses(self) -> Floats:
        weights, masses = self.sums[2], self.objective.masses(self.targets)
        if masses is self.targets.weights:
            return weights
        by_leaf = np.bincount(self.leaf_of_row, masses, self.n_leaves)
        return np.broadcast_to(by_leaf[:, None], weights.shape).astype(np.float64)

    def moved_by(self, values: Floats) -> Self:
        margin = self.margin.copy()
        add_leaves(margin[self.outputs], self.leaf_of_row, values, self.workers)
        return replace(self, margin=margin, given=None)

    def total(self, summand: Summand) -> Floats:
        return total(self.partial_sums(summand))

    def partial_sums(self, summand: Summand) -> list[PartialSum]:
        """Return the partial sums of these rows' blocks, whose values depend on the summand.

        - "derivatives" gives gradient, hessian and weight, as `(outputs of the tree, leaves, 3)`.
        - "squared gradients" gives `(outputs,)`.
        - "full hessians" gives `(leaves, outputs, outputs)`.
        - "loss" gives the loss and the weight that divides it, as `(2,)`.
        """
        if summand == "derivatives":
            return self._sum_derivatives()
        if summand == "squared gradients":
            return sum_squares(self.derivatives.gradient, self.blocks)
        objective, margin, targets, blocks = self.objective, self.margin, self.targets, self.blocks
        if summand == "loss" and objective.is_by_row:
            loss = Metric("loss", objective.loss, power=1)
            return sum_metric(loss, margin, targets, blocks, self.workers)
        if summand == "loss":
            whole = np.array([objective.loss(margin, targets, self.workers), 1])
            return [PartialSum(first_block=0, n_blocks=1, value=whole)]
        if not objective.is_by_row:
            whole = objective.leaf_hessians(margin, targets, self.leaf_of_row, self.n_leaves)
            return [PartialSum(first_block=0, n_blocks=1, value=whole)]
        parts = zip(by_block(margin, targets, blocks), blocks.slices, strict=True)
        return blocks.partial_sums(
            objective.leaf_hessians(own_margin, own_targets, self.leaf_of_row[rows], self.n_leaves)
            for (own_margin, own_targets), rows in parts
        )

    def _sum_derivatives(self) -> list[PartialSum]:
        gradient, hessian = (part[self.outputs] for part in self.derivatives)

        def sum_block(rows: slice) -> Floats:
            sums = np.zeros((len(gradient), self.n_leaves, 3))
            leaf_of_row, weights = self.leaf_of_row[rows], self.targets.weights[rows]
            for output, output_sums in enumerate(sums):
                sum_by_leaf(
                    leaf_of_row, gradient[output, rows], hessian[output, rows], weights, output_sums
                )
            return sums

        mapped = self.workers.map if self.n_rows > ROWS_PER_BLOCK else map
        return self.blocks.partial_sums(mapped(sum_block, self.blocks.slices))


def sum_squares(gradient: Floats, blocks: Blocks) -> list[PartialSum]:
    """Return the partial sums `(outputs,)` of the squares of `gradient (outputs, rows)`."""
    sums = np.empty((len(blocks.slices), len(gradient)))
    _sum_squares(gradient, blocks.size, sums)
    return blocks.partial_sums(sums)


def add_leaves(margin: Floats, leaf_of_row: Indices, values: Floats, workers: Workers) -> None:
    """Add each row's leaf in `values (leaves, outputs)` to `margin (outputs, rows)`, in place."""
    values_by_output = np.ascontiguousarray(values.T)

    def add_block(rows: slice) -> None:
        for output, output_values in enumerate(values_by_output):
            _add_by_leaf(leaf_of_row[rows], output_values, margin[output, rows])

    workers.over_rows(add_block, len(leaf_of_row))


@lean_kernel
def _sum_squares(gradient: Floats, per_block: int, sums: Floats) -> None:
    """Fill `sums (blocks, outputs)` with each block's `Σ g²`, from `gradient (outputs, rows)`."""
    for block in range(len(sums)):
        for output in range(len(gradient)):
            sums[block, output] = _squares(gradient[output, block * per_block :][:per_block])


@summing
def _squares(values: Floats) -> float:
    """Return `Σ values²`."""
    result = 0.0
    for row in range(len(values)):
        result += values[row] * values[row]
    return result


@lean_kernel
def sum_by_leaf(
    leaf_of_row: Indices, gradient: Floats, hessian: Floats, weights: Floats, sums: Floats
) -> None:
    """Add each row's gradient, hessian and weight to its leaf's row of `sums (leaves, 3)`.

    The other four arrays are `(rows,)`.
    """
    for row in range(len(leaf_of_row)):
        leaf = leaf_of_row[row]
        sums[leaf, 0] += gradient[row]
        sums[leaf, 1] += hessian[row]
        sums[leaf, 2] += weights[row]


@lean_kernel
def _add_by_leaf(leaf_of_row: Indices, values: Floats, margin: Floats) -> None:
    """Add `values[leaf_of_row]` to `margin (rows,)` in place. `values` is `(leaves,)`."""
    for row in range(len(leaf_of_row)):
        margin[row] += values[leaf_of_row[row]]
