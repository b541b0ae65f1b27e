"""A mean and its uncertainty, by the likelihood of a normal distribution."""

import math
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp

_LOG_ROOT_OF_TWO_PI = 0.5 * math.log(2 * math.pi)
_SPREAD_WEIGHT = 0.3  # of the spread's gain against the mean's
_MAX_SHARPNESS = 1e4  # rows without noise must not drown all others


@dataclass(frozen=True)
class Normal(Objective):
    """The outputs are the mean and the logarithm of the standard deviation.

    The mean's derivatives are multiplied by the variance, which makes them the natural ones: rows
    that look certain do not then decide all the splits.
    """

    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        def derive_block(rows: slice) -> None:
            parts = (part[output, rows] for output in (0, 1) for part in (margin, *out))
            _derive(targets.values[rows], targets.weights[rows], *parts)

        workers.over_rows(derive_block, len(targets.values))

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        y, w = targets.values, targets.weights
        sums = workers.over_rows(lambda r: _loss(y[r], w[r], margin[0, r], margin[1, r]), len(y))
        return _LOG_ROOT_OF_TWO_PI + sum(sums) / targets.total_weight

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """The likelihood has no limit, so errors of a tenth of the deviation count as none."""
        least = _LOG_ROOT_OF_TWO_PI + 0.5 + mean_and_log_deviation(targets)[1] - math.log(10)
        return self.loss(margin, targets, workers) - float(least)


@dataclass(frozen=True)
class BalancedNormal(Normal):
    """The same loss, with derivatives that do not hang on the target's scale or overfit the spread.

    A row counts for the mean by its inverse deviation (Seitzer's β of a half). Those derivatives
    are by the mean in `unit`s, so a step must be multiplied by that. The spread's are scaled down
    as the fit improves, so that its penalty grows: training rows then understate the errors.
    """

    unit: float
    is_by_row = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        parts = (part[output] for output in (0, 1) for part in (margin, *out))
        _derive_balanced(float(self.unit), targets.values, targets.weights, *parts)


def mean_and_log_deviation(targets: Targets) -> Floats:
    mean = np.average(targets.values, weights=targets.weights)
    variance = np.average((targets.values - mean) ** 2, weights=targets.weights)
    return np.array([mean, 0.5 * np.log(variance or 1.0)])


@lean_kernel
def _derive(
    y: Floats, w: Floats, mean: Floats, mean_g: Floats, mean_h: Floats, spread: Floats,
    spread_g: Floats, spread_h: Floats,
) -> None:  # fmt: skip
    for row in range(len(y)):
        error = mean[row] - y[row]
        squared = error * error * exp(-2.0 * spread[row])
        mean_g[row], mean_h[row] = w[row] * error, w[row]
        spread_g[row], spread_h[row] = w[row] * (1.0 - squared), 2.0 * w[row] * squared


@lean_kernel
def _derive_balanced(
    unit: float, y: Floats, w: Floats, mean: Floats, mean_g: Floats, mean_h: Floats,
    spread: Floats, spread_g: Floats, spread_h: Floats,
) -> None:  # fmt: skip
    sharpness, weight, first, second = mean_h, 0.0, 0.0, 0.0
    for row in range(len(y)):
        sharpness[row] = min(unit * exp(-spread[row]), _MAX_SHARPNESS)
    for row in range(len(y)):
        weight += w[row]
        first += w[row] * sharpness[row]
        second += w[row] * sharpness[row] ** 2
    for row in range(len(y)):
        error = (mean[row] - y[row]) / unit
        squared, share = (error * sharpness[row]) ** 2, w[row] * _SPREAD_WEIGHT * weight / second
        # Unlike Newton's, this hessian bounds a step on both sides.
        spread_g[row], spread_h[row] = share * (1.0 - squared), share * 2.0 * (1.0 + squared)
        mean_h[row] = w[row] * sharpness[row] * weight / first
        mean_g[row] = mean_h[row] * error


@lean_kernel
def _loss(y: Floats, w: Floats, mean: Floats, spread: Floats) -> float:
    total = 0.0
    for row in range(len(y)):
        total += w[row] * (spread[row] + 0.5 * (mean[row] - y[row]) ** 2 * exp(-2.0 * spread[row]))
    return total
