"""Leaf values for a fixed structure."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.support.caching import cached_property
from ternplug.tree.leaf_problem import LeafProblem, LeafSums
from ternplug.tree.settings import Penalty
from ternplug.tree.tuning import EASING_POWER, EASING_UNEXPLAINED_SHARE, MIN_HESSIAN_SHARE_IN_LEAF


class LeafMethod(ABC):
    """A way to fit the values of a tree's leaves."""

    @abstractmethod
    def values(self, problem: LeafProblem) -> Floats:
        """Return `(leaves, outputs of the tree)` before the learning rate. Empty leaves get 0."""

    def with_l2_scaled(self, factor: float) -> Self:
        """Return the same method with its `l2`, if it has one, multiplied by `factor`."""
        return self


class SummedLeaves(LeafMethod):
    """A method that reads only sums over the rows."""

    @abstractmethod
    def values(self, problem: LeafSums) -> Floats: ...


@dataclass(frozen=True)
class NewtonLeaves(SummedLeaves):
    """Leaves that take `n_steps` steps of `-G / (H + l2)`, each from fresh derivatives."""

    penalty: Penalty
    n_steps: int = 1
    # Without the hessian, a step is divided by the leaf's mass, which is gradient descent.
    uses_hessian: bool = True
    # Backtracking halves a step until the loss falls. Every try counts as a step.
    backtracks: bool = False

    def values(self, problem: LeafSums) -> Floats:
        step = self._step(problem)
        if self.n_steps == 1:
            return step
        values = np.zeros_like(step)
        loss = self._loss(problem)
        for steps_left in reversed(range(self.n_steps)):
            moved = problem.moved_by(values + step)
            new_loss = self._loss(moved)
            if self.backtracks and not new_loss < loss:
                step /= 2
                continue
            values, loss = values + step, new_loss
            if steps_left:
                step = self._step(moved)
        return values

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, penalty=self.penalty.scaled(factor))

    def _loss(self, problem: LeafSums) -> float:
        """Return the mean loss, or 0 if no backtracking will read it."""
        return float(np.divide(*problem.total("loss"))) if self.backtracks else 0.0

    def _step(self, problem: LeafSums) -> Floats:
        """Return one step `(leaves, outputs)` from the problem's present margins."""
        sums = problem.sums
        if self.uses_hessian and sums.shape[2] > 1 and problem.objective.has_full_hessian:
            # Softmax's hessian is singular, so some ridge is needed even with l2 = 0.
            ridge = max(self.penalty.l2, 1e-10) * np.eye(sums.shape[2])
            hessians = problem.total("full hessians") + ridge
            return -np.linalg.solve(hessians, sums[0, :, :, None])[:, :, 0].astype(float)
        if not self.uses_hessian:
            # The copy makes `sums.T` contiguous, so that the kernel is not compiled a second time.
            sums = np.array([sums[0], problem.masses, sums[2]]).T.copy().T
        steps = np.empty(sums.shape[:0:-1])
        _newton_steps(sums.T, self._limits, steps)
        return steps.T

    @cached_property
    def _limits(self) -> tuple[float, ...]:
        """The fields of the penalty in their order, as `_newton_steps` takes them."""
        return tuple(map(float, vars(self.penalty).values()))


@dataclass(frozen=True)
class EasedLeaves(SummedLeaves):
    """One Newton step in place of up to `max_steps`, since `n` steps do about what `l2 / n` does.

    Further steps help where little is left to explain, and elsewhere fit noise. So `n` rises as the
    gradients' mean square falls below a share of `start_variance`.
    """

    penalty: Penalty
    max_steps: float
    start_variance: float

    def values(self, problem: LeafSums) -> Floats:
        unexplained = problem.mean_squared_gradient / self.start_variance
        l2_share = (unexplained / EASING_UNEXPLAINED_SHARE) ** EASING_POWER
        n_steps = 1 / np.clip(l2_share, 1 / self.max_steps, 1)
        return NewtonLeaves(replace(self.penalty, l2=self.penalty.l2 / n_steps)).values(problem)

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, penalty=self.penalty.scaled(factor))


@dataclass(frozen=True)
class ScaledLeaves(LeafMethod):
    """Newton leaves for an objective that differentiates each output in a unit of its own."""

    step: NewtonLeaves
    units: tuple[float, ...]

    def values(self, problem: LeafProblem) -> Floats:
        return self.step.values(problem) * self.units[problem.outputs]

    def with_l2_scaled(self, factor: float) -> Self:
        return replace(self, step=self.step.with_l2_scaled(factor))


@lean_kernel
def _newton_steps(sums: Floats, penalty: tuple[float, ...], steps: Floats) -> None:
    """Fill `steps (outputs, leaves)` with `-soft_threshold(G, l1) / (H + l2)`, clipped.

    `sums (outputs, leaves, 3)` holds `G`, `H` and the weight, and `penalty` holds the fields of a
    `Penalty`. The step is 0 if the leaf has no weight, if `H + l2` is not positive, or if the
    hessian falls short of one of the penalty's two limits.
    """
    l2, l1, max_step, min_hessian, min_output_hessian = penalty
    for leaf in range(sums.shape[1]):
        mean_hessian = 0.0
        for output in range(len(sums)):
            mean_hessian += sums[output, leaf, 1] / len(sums)
        for output in range(len(sums)):
            gradient, hessian = sums[output, leaf, 0], sums[output, leaf, 1]
            mass = hessian + l2
            is_light = (
                min_hessian > 0 and not mean_hessian > MIN_HESSIAN_SHARE_IN_LEAF * min_hessian
            )
            is_light |= 0 < min_output_hessian * (1 - 1e-9) > hessian
            step = (min(max(gradient, -l1), l1) - gradient) / mass
            step = -max_step if step < -max_step else max_step if step > max_step else step
            is_fitted = sums[output, leaf, 2] > 0 and mass > 0 and not is_light
            steps[output, leaf] = step if is_fitted else 0.0
