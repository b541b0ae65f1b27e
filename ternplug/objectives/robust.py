"""Losses whose true hessian would mislead a Newton step, and which are given a safer one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.tuning import (
    SECANT_EXACT_FIT_SHARE,
    SECANT_LEAST_ERROR_SHARE,
    SQUARED_LOG_TANGENT_RATIO,
)


def least_error(errors: Floats, weights: Floats) -> float:
    """Return the size below which errors count alike in a hessian.

    Without it, the few rows that are fitted exactly would hold their whole leaf in place.
    """
    sizes = np.abs(errors[weights > 0])
    if not sizes.any():
        return 1.0
    # Each size counts once, since most of the rows may share one target, such as 0.
    typical = float(np.median(np.unique(sizes[sizes > 0])))
    # Such rows swing about their target by a step, which must stay small beside the mean error.
    share_off = float(np.mean(sizes > SECANT_EXACT_FIT_SHARE * typical))
    return SECANT_LEAST_ERROR_SHARE * typical * share_off**2


@dataclass(frozen=True)
class SecantHessian(Objective):
    """A loss that grows more slowly than the squared error, with `gradient / error` as its hessian.

    The loss and the gradient are those of `objective`. With `e = max(|m - y|, least_error)`, the
    hessian is `h = g(y + e) / e`.

    The true hessian vanishes on large errors, so Newton's step would be far too long. With the
    secant, a leaf is a weighted mean of its errors, as in iteratively reweighted least squares.
    """

    objective: Objective
    least_error: float = 1.0
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        sizes = np.maximum(np.abs(margin - targets.values), self.least_error)
        self.objective.derive(targets.values + sizes, targets, out, workers)
        secant = out.gradient / sizes
        self.objective.derive(margin, targets, out, workers)
        out.hessian[:] = secant

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self.objective.loss(margin, targets, workers)

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        return replace(self, least_error=least_error(margin[0] - targets.values, targets.weights))


@dataclass(frozen=True)
class SquaredLogError(Objective):
    """The loss `e² / 2`, where `e = log(1 + m) - log(1 + y)`.

    The gradient is `g = e / (1 + m)`, and the hessian is the Gauss-Newton one, `h = 1 / (1 + m)²`.

    Far below both its target and the `typical` prediction, a row's logarithm is continued by its
    tangent. So a margin that has passed -1 still has a loss, and is pulled back.
    """

    typical: float = 0.0
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        error, slope = self._error_and_slope(margin[0], targets.values)
        out.gradient[0] = targets.weights * error * slope
        out.hessian[0] = targets.weights * slope**2

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        error, _ = self._error_and_slope(margin[0], targets.values)
        return float(np.average(0.5 * error**2, weights=targets.weights))

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        return replace(self, typical=max(float(np.median(margin)), 0.0))

    def _error_and_slope(self, margin: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Return each row's error `e`, and its derivative by the margin."""
        lowest = SQUARED_LOG_TANGENT_RATIO * (1.0 + values.clip(max=self.typical))
        tangent_at = np.maximum(1.0 + margin, lowest)
        error = np.log(tangent_at / (1.0 + values)) + (1.0 + margin - tangent_at) / tangent_at
        return error, 1.0 / tangent_at
