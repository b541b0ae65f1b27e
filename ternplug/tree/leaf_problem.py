"""The training rows in the leaves of a tree, as the methods that fit its leaves read them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.compute.blocks import Blocks, PartialSum, block_of, total
from ternplug.compute.kernels import lean_kernel, subroutine, summing
from ternplug.compute.team import Team, share_out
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

        def sum_block(part: tuple[tuple[Floats, Targets], slice]) -> Floats:
            (own_margin, own_targets), rows = part
            leaves = self.leaf_of_row[rows]
            return objective.leaf_hessians(own_margin, own_targets, leaves, self.n_leaves)

        return blocks.partial_sums(np.array(self.workers.map(sum_block, list(parts))))

    def _sum_derivatives(self) -> list[PartialSum]:
        (gradient, hessian), blocks = self.derivatives, self.blocks
        gradient, hessian = gradient[self.outputs], hessian[self.outputs]
        sums = np.empty((len(blocks.slices), len(gradient), self.structure.n_leaves, 3))
        team, weights = self.workers.team(len(sums)), self.targets.short_weights
        _sum_by_block(team, blocks.size, self.leaf_of_row, gradient, hessian, weights, sums)
        return blocks.partial_sums(sums)


def sum_squares(gradient: Floats, blocks: Blocks) -> list[PartialSum]:
    """Return the partial sums `(outputs,)` of the squares of `gradient (outputs, rows)`."""
    sums = np.empty((len(blocks.slices), len(gradient)))
    _sum_squares(gradient, blocks.size, sums)
    return blocks.partial_sums(sums)


def add_leaves(margin: Floats, leaf_of_row: Indices, values: Floats, workers: Workers) -> None:
    """Add each row's leaf in `values (leaves, outputs)` to `margin (outputs, rows)`, in place."""
    size, team = workers.row_tasks(len(leaf_of_row))
    _add_by_leaf(team, size, leaf_of_row, np.ascontiguousarray(values.T), margin)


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
def _sum_by_block(
    team: Team, size: int, leaf_of_row: Indices, gradient: Floats, hessian: Floats, weights: Floats,
    sums: Floats,
) -> None:  # fmt: skip
    """Fill `sums (blocks, outputs, leaves, 3)` as `sum_by_leaf` does, for blocks of `size` rows.

    `gradient` and `hessian` are `(outputs, rows)`.
    """
    share_out(team, len(sums), _sum_block, (size, leaf_of_row, gradient, hessian, weights, sums))


@subroutine
def _sum_block(
    block: int, _thread: int, size: int, leaf_of_row: Indices, gradient: Floats, hessian: Floats,
    weights: Floats, sums: Floats,
) -> None:  # fmt: skip
    rows = slice(block * size, (block + 1) * size)
    leaves = leaf_of_row[rows]
    own_weights = block_of(weights, block * size, len(leaves))
    for output in range(len(gradient)):
        own = sums[block, output]
        for leaf in range(len(own)):
            own[leaf, 0] = own[leaf, 1] = own[leaf, 2] = 0.0
        sum_by_leaf(leaves, gradient[output, rows], hessian[output, rows], own_weights, own)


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
def _add_by_leaf(
    team: Team, size: int, leaf_of_row: Indices, values: Floats, margin: Floats
) -> None:
    """Add `values[output, leaf_of_row]` to `margin (outputs, rows)`, in blocks of `size` rows."""
    share_out(team, -(-len(leaf_of_row) // size), _add_block, (size, leaf_of_row, values, margin))


@subroutine
def _add_block(
    block: int, _thread: int, size: int, leaf_of_row: Indices, values: Floats, margin: Floats
) -> None:
    rows = slice(block * size, (block + 1) * size)
    leaves = leaf_of_row[rows]
    for output in range(len(values)):
        own_values, own = values[output], margin[output, rows]
        for row in range(len(leaves)):
            own[row] += own_values[leaves[row]]
