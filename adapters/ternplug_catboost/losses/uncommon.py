"""CatBoost's less used losses. They are in plain numpy, so there is nothing to compile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from ternplug.adapter_kit import LeafMethod, LeafProblem, NewtonLeaves, Penalty, Workers
from ternplug.arrays import Floats, Indices
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.failure_time import FailureTime
from ternplug.objectives.pointwise import squared_error
from ternplug.objectives.robust import SecantHessian, least_error
from ternplug.objectives.tuning import MAX_LOG_STEP

# The terms are each row's loss, gradient and hessian, without its weight.
_Terms = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Formula(Objective):
    """A loss that is given by its terms, as a function of one margin `m` and its target `y`.

    A loss with no usable curvature gives 1 for its hessian.
    """

    terms: Callable[[Floats, Floats], _Terms]
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        _, gradient, hessian = self.terms(margin[0], targets.values)
        out.gradient[0], out.hessian[0] = targets.weights * gradient, targets.weights * hessian

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return float(np.average(self.terms(margin[0], targets.values)[0], weights=targets.weights))


def expectile(alpha: float) -> Formula:
    """Return the loss `a (m - y)²`, where `a` is `alpha` if `y > m`, and otherwise `1 - alpha`."""

    def terms(m: Floats, y: Floats) -> _Terms:
        side = np.where(y > m, alpha, 1.0 - alpha)
        return side * (m - y) ** 2, 2.0 * side * (m - y), 2.0 * side

    return Formula(terms)


def power_error(q: float) -> Formula:
    """Return the loss `|m - y|^q`. Below `q = 2` it gives 1 for its hessian."""

    def terms(m: Floats, y: Floats) -> _Terms:
        size = np.abs(m - y)
        hessian = q * (q - 1.0) * size ** (q - 2.0) if q >= 2 else np.ones_like(m)
        return size**q, np.where(y > m, -q, q) * size ** (q - 1.0), hessian

    return Formula(terms)


def steady_power_error(q: float) -> Objective:
    """Return the loss `|m - y|^q`, with a secant hessian below `q = 2`."""
    return power_error(q) if q >= 2 else SecantHessian(power_error(q))


def squared_ratio() -> Formula:
    """Return the loss `(m / y - 1)² / 2`, which CatBoost trains for RMSPE.

    Unlike the metric of that name, it also divides by a target below 1.
    """
    return Formula(lambda m, y: (0.5 * (m / y - 1.0) ** 2, (m - y) / y**2, 1.0 / y**2))


class RelativeSquaredError(Objective):
    """The loss `((m - y) / max(1, |y|))² / 2`, scaled so that hessians and weights sum alike."""

    is_pure = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        squared_error().derive(margin, targets.derived(_relative), out, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return squared_error().loss(margin, targets.derived(_relative), workers)

    def masses(self, targets: Targets) -> Floats:
        return targets.derived(_relative).weights


def _relative(targets: Targets) -> Targets:
    weights = targets.weights / np.maximum(1.0, np.abs(targets.values)) ** 2
    return replace(targets, weights=weights * (targets.total_weight / weights.sum()))


def mean_leaves() -> LeafMethod:
    """Return the leaf method that gives each leaf its mean residual under a squared error."""
    return NewtonLeaves(Penalty(l2=0.0))


def log_cosh() -> Formula:
    """Return the loss `ln cosh(m - y)`."""

    def terms(m: Floats, y: Floats) -> _Terms:
        slope = np.tanh(m - y)
        return np.logaddexp(m - y, y - m) - np.log(2.0), slope, 1.0 - slope**2

    return Formula(terms)


def log_linear_quantile(alpha: float = 0.5) -> Formula:
    """Return the pinball loss of the prediction `exp(m)`, at the quantile `alpha`."""

    def terms(m: Floats, y: Floats) -> _Terms:
        prediction = np.exp(m)
        slope = np.where(y > prediction, -alpha, 1.0 - alpha)
        return slope * (prediction - y), slope * prediction, np.ones_like(m)

    return Formula(terms)


@dataclass(frozen=True)
class SteadyLogLinQuantile(Objective):
    """`log_linear_quantile` with a hessian as in `SecantHessian`, for errors in the logarithm."""

    alpha: float = 0.5
    least_error: float = 1.0
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        log_linear_quantile(self.alpha).derive(margin, targets, out, workers)
        sizes = np.abs(_log_errors(margin, targets)).clip(self.least_error, MAX_LOG_STEP)
        out.hessian[0] = np.abs(out.gradient[0]) / sizes

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return log_linear_quantile(self.alpha).loss(margin, targets, workers)

    def start(self, targets: Targets) -> Floats | None:
        """Return the logarithm of the mean target, or None if that mean is 0.

        The quantile itself may be 0, whose logarithm no tree could leave.
        """
        mean = np.average(targets.values.clip(min=0), weights=targets.weights)
        return np.log([mean]) if mean else None

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        errors = _log_errors(margin, targets).clip(-MAX_LOG_STEP, MAX_LOG_STEP)
        return replace(self, least_error=least_error(errors, targets.weights))


def _log_errors(margin: Floats, targets: Targets) -> Floats:
    return margin[0] - np.log(targets.values.clip(min=np.finfo(np.float64).tiny))


def focal(focal_alpha: float, focal_gamma: float) -> Formula:
    """Return the loss `-a (1 - p)^focal_gamma ln p`, where `p` is the true class's probability.

    `a` is `focal_alpha` for class 1, and `1 - focal_alpha` for class 0.
    """

    def terms(m: Floats, y: Floats) -> _Terms:
        sign = 2.0 * y - 1.0
        p = expit(sign * m).clip(1e-13, 1.0 - 1e-13)
        log_p, q = np.log(p), 1.0 - p
        factor = np.where(y == 1, focal_alpha, 1.0 - focal_alpha) * q**focal_gamma
        slope = focal_gamma * p * log_p - q
        curvature = p * (q * (focal_gamma * (log_p + 1.0) + 1.0) - focal_gamma * slope)
        return -factor * log_p, sign * factor * slope, factor * curvature

    return Formula(terms)


class LogCoshLeaves(LeafMethod):
    """LogCosh's exact leaves: the value at which a leaf's gradient is 0, found by bisection."""

    _PRECISION = 1e-9  # CatBoost's own bisection stops here too.

    def values(self, problem: LeafProblem) -> Floats:
        residuals = problem.targets.values - problem.margin[0]
        weights = problem.targets.weights
        return self._roots(residuals, weights, problem.leaf_of_row, problem.n_leaves)[:, None]

    def constant(self, targets: Targets) -> Floats:
        """Return the best constant, `(1,)`, which is the value of a leaf that holds every row."""
        leaves = np.zeros(len(targets.weights), np.uint32)
        return self._roots(targets.values, targets.weights, leaves, n_leaves=1)

    def _roots(self, residuals: Floats, weights: Floats, leaves: Indices, n_leaves: int) -> Floats:
        roots, step = np.zeros(n_leaves), float(np.abs(residuals).max())
        while step > self._PRECISION:
            step /= 2
            gradient = np.bincount(leaves, weights * np.tanh(roots[leaves] - residuals), n_leaves)
            roots -= step * np.sign(gradient)
        return roots


class SurvivalAft(FailureTime):
    """The likelihood of failure times, with CatBoost's metric as its held-out loss.

    CatBoost trains the likelihood, but measures a distance that is lowest much sooner.
    """

    def held_out_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return distance_to_bounds(margin, targets, workers)


def distance_to_bounds(margin: Floats, targets: Targets, _: Workers) -> float:
    """Return the mean distance of the predicted times from their intervals, which is 0 inside.

    An open end is written as -1. CatBoost reads an open lower end, like an upper one, as infinitely
    late.
    """
    lower, upper = np.where(targets.values == -1, np.inf, targets.values).T
    time = np.exp(margin[0])
    distances = np.minimum(np.abs(time - lower), np.abs(time - upper))
    is_outside = (time <= lower) | (time >= upper)
    return float(np.average(distances * is_outside, weights=targets.weights))
