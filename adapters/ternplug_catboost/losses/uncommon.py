"""CatBoost's less used losses, in plain numpy: there is nothing to compile."""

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
from ternplug.objectives.pointwise import MAX_LOG_STEP, squared_error
from ternplug.objectives.robust import SecantHessian, least_error

_Terms = tuple[Floats, Floats, Floats]  # each row's loss, gradient and hessian, unweighted


@dataclass(frozen=True)
class Formula(Objective):
    """A loss of one margin `m` and its target `y`. One with no usable curvature gives 1 for it."""

    terms: Callable[[Floats, Floats], _Terms]
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        _, gradient, hessian = self.terms(margin[0], targets.values)
        out.gradient[0], out.hessian[0] = targets.weights * gradient, targets.weights * hessian

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return float(np.average(self.terms(margin[0], targets.values)[0], weights=targets.weights))


def expectile(alpha: float) -> Formula:
    def terms(m: Floats, y: Floats) -> _Terms:
        side = np.where(y > m, alpha, 1.0 - alpha)
        return side * (m - y) ** 2, 2.0 * side * (m - y), 2.0 * side

    return Formula(terms)


def power_error(q: float) -> Formula:
    def terms(m: Floats, y: Floats) -> _Terms:
        size = np.abs(m - y)
        hessian = q * (q - 1.0) * size ** (q - 2.0) if q >= 2 else np.ones_like(m)
        return size**q, np.where(y > m, -q, q) * size ** (q - 1.0), hessian

    return Formula(terms)


def steady_power_error(q: float) -> Objective:
    return power_error(q) if q >= 2 else SecantHessian(power_error(q))


def squared_ratio() -> Formula:
    """RMSPE's derivatives in CatBoost, which unlike its metric divide by a target below 1 too."""
    return Formula(lambda m, y: (0.5 * (m / y - 1.0) ** 2, (m - y) / y**2, 1.0 / y**2))


class RelativeSquaredError(Objective):
    """`((m - y) / max(1, |y|))² / 2`, scaled so that hessians and weights have the same sum."""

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
    return NewtonLeaves(Penalty(l2=0.0))


def log_cosh() -> Formula:
    def terms(m: Floats, y: Floats) -> _Terms:
        slope = np.tanh(m - y)
        return np.logaddexp(m - y, y - m) - np.log(2.0), slope, 1.0 - slope**2

    return Formula(terms)


def log_linear_quantile(alpha: float = 0.5) -> Formula:
    def terms(m: Floats, y: Floats) -> _Terms:
        prediction = np.exp(m)
        slope = np.where(y > prediction, -alpha, 1.0 - alpha)
        return slope * (prediction - y), slope * prediction, np.ones_like(m)

    return Formula(terms)


@dataclass(frozen=True)
class SteadyLogLinQuantile(Objective):
    """The same loss with a secant hessian, as in `SecantHessian`, for errors in the logarithm."""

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
        """The quantile itself may be 0, whose logarithm no tree could leave."""
        mean = np.average(targets.values.clip(min=0), weights=targets.weights)
        return np.log([mean]) if mean else None

    def for_errors_at(self, margin: Floats, targets: Targets) -> Self:
        errors = _log_errors(margin, targets).clip(-MAX_LOG_STEP, MAX_LOG_STEP)
        return replace(self, least_error=least_error(errors, targets.weights))


def _log_errors(margin: Floats, targets: Targets) -> Floats:
    return margin[0] - np.log(targets.values.clip(min=np.finfo(np.float64).tiny))


def focal(focal_alpha: float, focal_gamma: float) -> Formula:
    """`-a (1 - p)^gamma ln p`, where `p` is the true class's probability and `a` its share."""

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
    """The value at which a leaf's gradient is 0, found by bisection."""

    _PRECISION = 1e-9

    def values(self, problem: LeafProblem) -> Floats:
        residuals = problem.targets.values - problem.margin[0]
        rest = problem.targets.weights, problem.leaf_of_row, problem.n_leaves
        return self._roots(residuals, *rest)[:, None]

    def constant(self, targets: Targets) -> Floats:
        leaves = np.zeros(len(targets.weights), np.uint32)
        return self._roots(targets.values, targets.weights, leaves, 1)

    def _roots(self, residuals: Floats, weights: Floats, leaves: Indices, n_leaves: int) -> Floats:
        roots, step = np.zeros(n_leaves), float(np.abs(residuals).max())
        while step > self._PRECISION:
            step /= 2
            gradient = np.bincount(leaves, weights * np.tanh(roots[leaves] - residuals), n_leaves)
            roots -= step * np.sign(gradient)
        return roots


class SurvivalAft(FailureTime):
    """CatBoost trains the likelihood, but judges by a distance that is lowest much sooner."""

    def held_out_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return distance_to_bounds(margin, targets, workers)


def distance_to_bounds(margin: Floats, targets: Targets, _: Workers) -> float:
    """CatBoost reads an open lower end, like an upper one, as infinitely late."""
    (lower, upper), time = (
        np.where(targets.values == -1, np.inf, targets.values).T,
        np.exp(margin[0]),
    )
    distances = np.minimum(np.abs(time - lower), np.abs(time - upper))
    return float(
        np.average(distances * ((time <= lower) | (time >= upper)), weights=targets.weights)
    )
