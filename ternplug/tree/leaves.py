"""Leaf values for a fixed structure."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.caching import cached_property
from ternplug.data.table import Targets
from ternplug.kernels import lean_kernel
from ternplug.objectives.base import Derivatives, Objective
from ternplug.tree.settings import Penalty
from ternplug.tree.structure import Structure
from ternplug.workers import Workers

_EASED_BELOW = 0.6  # the share of the variance that is still unexplained


@dataclass(eq=False)
class LeafProblem:
    """Training rows sorted into the leaves of a tree that serves some of the outputs."""

    objective: Objective
    targets: Targets
    margin: Floats  # (all outputs, rows)
    derivatives: Derivatives  # at that margin
    outputs: slice
    leaf_of_row: Indices
    structure: Structure
    workers: Workers

    @property
    def n_leaves(self) -> int:
        return self.structure.n_leaves

    @cached_property
    def sums(self) -> Floats:
        """Gradient, hessian and weight: `(3, leaves, outputs of the tree)`."""
        gradient, hessian = (part[self.outputs] for part in self.derivatives)

        def sum_block(rows: slice) -> Floats:
            sums = np.zeros((len(gradient), self.n_leaves, 3))
            leaf_of_row, weights = self.leaf_of_row[rows], self.targets.weights[rows]
            for output, output_sums in enumerate(sums):
                sum_by_leaf(
                    leaf_of_row, gradient[output, rows], hessian[output, rows], weights, output_sums
                )
            return sums

        first, *others = self.workers.over_rows(sum_block, len(self.leaf_of_row))
        return sum(others, first).T

    @property
    def masses(self) -> Floats:
        """`Objective.masses`, as `(leaves, outputs of the tree)`."""
        weights, masses = self.sums[2], self.objective.masses(self.targets)
        if masses is self.targets.weights:
            return weights
        by_leaf = np.bincount(self.leaf_of_row, masses, self.n_leaves)
        return np.broadcast_to(by_leaf[:, None], weights.shape).astype(np.float64)

    def margin_after(self, values: Floats) -> Floats:
        margin = self.margin.copy()
        add_leaves(margin[self.outputs], self.leaf_of_row, values, self.workers)
        return margin

    def moved_to(self, margin: Floats) -> "LeafProblem":
        derivatives = Derivatives.like(margin)
        self.objective.derive(margin, self.targets, derivatives, self.workers)
        rest = self.outputs, self.leaf_of_row, self.structure, self.workers
        return LeafProblem(self.objective, self.targets, margin, derivatives, *rest)


class LeafMethod(ABC):
    @abstractmethod
    def values(self, problem: LeafProblem) -> Floats:
        """`(leaves, outputs of the tree)`, before the learning rate. An empty leaf gets 0."""

    def with_l2_scaled(self, factor: float) -> Self:
        return self


@dataclass(frozen=True)
class NewtonLeaves(LeafMethod):
    """Steps of `-G / (H + l2)`, each from fresh derivatives."""

    penalty: Penalty
    n_steps: int = 1
    uses_hessian: bool = True  # if not, a step is divided by the leaf's mass: gradient descent
    backtracks: bool = False  # halve a step until the loss falls; every try counts as a step

    def values(self, problem: LeafProblem) -> Floats:
        step = self._step(problem)
        if self.n_steps == 1:
            return step
        values = np.zeros_like(step)
        loss = self._loss(problem, problem.margin)
        for steps_left in reversed(range(self.n_steps)):
            margin = problem.margin_after(values + step)
            new_loss = self._loss(problem, margin)
            if self.backtracks and not new_loss < loss:
                step /= 2
                continue
            values, loss = values + step, new_loss
            if steps_left:
                step = self._step(problem.moved_to(margin))
        return values

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, penalty=self.penalty.scaled(factor))

    def _loss(self, problem: LeafProblem, margin: Floats) -> float:
        if not self.backtracks:
            return 0.0
        return problem.objective.loss(margin, problem.targets, problem.workers)

    def _step(self, problem: LeafProblem) -> Floats:
        sums, penalty = problem.sums, self.penalty
        if self.uses_hessian and sums.shape[2] > 1:
            full = problem.objective.leaf_hessians(
                problem.margin, problem.targets, problem.leaf_of_row, problem.n_leaves
            )
            if full is not None:
                # Softmax's hessian is singular, so some ridge is needed even with l2 = 0.
                ridge = max(penalty.l2, 1e-10) * np.eye(sums.shape[2])
                return -np.linalg.solve(full + ridge, sums[0, :, :, None])[:, :, 0].astype(float)
        if not self.uses_hessian:
            sums = np.array([sums[0], problem.masses, sums[2]]).T.copy().T
        steps = np.empty(sums.shape[:0:-1])
        _newton_steps(sums.T, self._limits, steps)
        return steps.T

    @cached_property
    def _limits(self) -> tuple[float, ...]:
        return tuple(map(float, vars(self.penalty).values()))


@dataclass(frozen=True)
class EasedLeaves(LeafMethod):
    """One Newton step in place of up to `max_steps`: `n` steps do about what `l2 / n` does.

    Further steps help where little is left to explain, and elsewhere fit noise. So `n` rises as the
    gradients' mean square falls below `start_variance`.
    """

    penalty: Penalty
    max_steps: float
    start_variance: float

    def values(self, problem: LeafProblem) -> Floats:
        gradient = problem.derivatives.gradient
        unexplained = np.einsum("ij,ij", gradient, gradient) / gradient.size / self.start_variance
        n_steps = 1 / np.clip((unexplained / _EASED_BELOW) ** 3, 1 / self.max_steps, 1)
        return NewtonLeaves(replace(self.penalty, l2=self.penalty.l2 / n_steps)).values(problem)

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, penalty=self.penalty.scaled(factor))


@dataclass(frozen=True)
class ScaledLeaves(LeafMethod):
    """For an objective whose derivatives are by each output in a unit of its own."""

    step: NewtonLeaves
    units: tuple[float, ...]

    def values(self, problem: LeafProblem) -> Floats:
        return self.step.values(problem) * self.units[problem.outputs]

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, step=self.step.with_l2_scaled(factor))


def add_leaves(margin: Floats, leaf_of_row: Indices, values: Floats, workers: Workers) -> None:
    """Add `values (leaves, outputs)` to `margin (outputs, rows)`."""
    values_by_output = np.ascontiguousarray(values.T)

    def add_block(rows: slice) -> None:
        for output, output_values in enumerate(values_by_output):
            _add_by_leaf(leaf_of_row[rows], output_values, margin[output, rows])

    workers.over_rows(add_block, len(leaf_of_row))


@lean_kernel
def _newton_steps(sums: Floats, penalty: tuple[float, ...], steps: Floats) -> None:
    """Fill `steps (outputs, leaves)` from `sums (outputs, leaves, 3)`: see `Penalty`."""
    l2, l1, max_step, min_hessian, min_output_hessian = penalty
    for output in range(len(sums)):
        for leaf in range(sums.shape[1]):
            gradient, hessian = sums[output, leaf, 0], sums[output, leaf, 1]
            mass = hessian + l2
            # The search saw hessians sampled, rounded, and none below zero.
            is_light = min_hessian > 0 and not hessian > 0.99 * min_hessian
            is_light |= 0 < min_output_hessian * (1 - 1e-9) > hessian
            step = (min(max(gradient, -l1), l1) - gradient) / mass
            step = -max_step if step < -max_step else max_step if step > max_step else step
            is_fitted = sums[output, leaf, 2] > 0 and mass > 0 and not is_light
            steps[output, leaf] = step if is_fitted else 0.0


@lean_kernel
def sum_by_leaf(
    leaf_of_row: Indices, gradient: Floats, hessian: Floats, weights: Floats, sums: Floats
) -> None:
    """Add three `(rows,)` arrays into `sums (leaves, 3)`."""
    for row in range(len(leaf_of_row)):
        leaf = leaf_of_row[row]
        sums[leaf, 0] += gradient[row]
        sums[leaf, 1] += hessian[row]
        sums[leaf, 2] += weights[row]


@lean_kernel
def _add_by_leaf(leaf_of_row: Indices, values: Floats, margin: Floats) -> None:
    """Add `values (leaves,)` to `margin (rows,)`."""
    for row in range(len(leaf_of_row)):
        margin[row] += values[leaf_of_row[row]]
