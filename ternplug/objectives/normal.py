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
from ternplug.objectives.tuning import (
    NORMAL_MAX_SHARPNESS,
    NORMAL_PERFECT_SHARPNESS,
    NORMAL_SPREAD_WEIGHT,
)

_LOG_ROOT_OF_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Normal(Objective):
    """The negative log likelihood of a normal distribution.

    The outputs are the mean `m` and the spread `s`, which is the logarithm of the standard
    deviation. With `z = (m - y) / e^s`, the loss is `s + z² / 2 + log sqrt(2π)`, and its
    derivatives are given as

        mean      g = m - y     h = 1
        spread    g = 1 - z²    h = 2 z²

    The mean's are the true ones times the variance, which makes them the natural gradient. Rows
    that look certain then do not decide all the splits.
    """

    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        y, w = targets.values, targets.weights
        g, h = out

        def derive_block(rows: slice) -> None:
            _derive(
                y[rows], w[rows], margin[0, rows], g[0, rows], h[0, rows],
                margin[1, rows], g[1, rows], h[1, rows],
            )  # fmt: skip

        workers.over_rows(derive_block, len(y))

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        y, w = targets.values, targets.weights
        sums = workers.over_rows(lambda r: _loss(y[r], w[r], margin[0, r], margin[1, r]), len(y))
        return _LOG_ROOT_OF_TWO_PI + sum(sums) / targets.total_weight

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return how far the loss lies above that of a model with very small errors.

        The loss itself has no lower limit.
        """
        log_deviation = mean_and_log_deviation(targets)[1]
        least = _LOG_ROOT_OF_TWO_PI + 0.5 + log_deviation - math.log(NORMAL_PERFECT_SHARPNESS)
        return self.loss(margin, targets, workers) - float(least)


@dataclass(frozen=True)
class BalancedNormal(Normal):
    """The same loss, with derivatives that ignore the target's scale and hold the spread back.

    Let a row's sharpness be `a = unit / e^s`, up to a limit, and let `z = a (m - y) / unit`. With
    weighted means over all the rows, and `c = NORMAL_SPREAD_WEIGHT / mean(a²)`, the derivatives are

        mean      g = h (m - y) / unit    h = a / mean(a)
        spread    g = c (1 - z²)          h = 2 c (1 + z²)

    So a row counts for the mean by its inverse deviation (Seitzer's β of a half). The mean is
    measured in multiples of `unit`, so its step must be multiplied by `unit`. The spread's
    derivatives shrink as the fit improves, which makes its penalty grow, because the training rows
    then understate the errors.
    """

    unit: float
    is_by_row = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        y, w = targets.values, targets.weights
        g, h = out
        _derive_balanced(float(self.unit), y, w, margin[0], g[0], h[0], margin[1], g[1], h[1])


def mean_and_log_deviation(targets: Targets) -> Floats:
    """Return the best constants for `Normal`. A constant target gets a deviation of 1."""
    mean = np.average(targets.values, weights=targets.weights)
    variance = np.average((targets.values - mean) ** 2, weights=targets.weights)
    return np.array([mean, 0.5 * np.log(variance or 1.0)])


@lean_kernel
def _derive(
    y: Floats, w: Floats, mean: Floats, mean_g: Floats, mean_h: Floats, spread: Floats,
    spread_g: Floats, spread_h: Floats,
) -> None:  # fmt: skip
    """Write the weighted derivatives of `Normal` into `*_g` and `*_h`. All arrays are `(rows,)`."""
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
    """Write the weighted derivatives of `BalancedNormal` into `*_g` and `*_h`.

    All arrays are `(rows,)`, and must hold all the rows. `mean_h` holds the sharpness until it is
    overwritten.
    """
    sharpness, weight, first, second = mean_h, 0.0, 0.0, 0.0
    for row in range(len(y)):
        sharpness[row] = min(unit * exp(-spread[row]), NORMAL_MAX_SHARPNESS)
    for row in range(len(y)):
        weight += w[row]
        first += w[row] * sharpness[row]
        second += w[row] * sharpness[row] ** 2
    for row in range(len(y)):
        error = (mean[row] - y[row]) / unit
        squared, c = (error * sharpness[row]) ** 2, w[row] * NORMAL_SPREAD_WEIGHT * weight / second
        # Unlike Newton's, this hessian bounds a step on both sides.
        spread_g[row], spread_h[row] = c * (1.0 - squared), c * 2.0 * (1.0 + squared)
        mean_h[row] = w[row] * sharpness[row] * weight / first
        mean_g[row] = mean_h[row] * error


@lean_kernel
def _loss(y: Floats, w: Floats, mean: Floats, spread: Floats) -> float:
    """Return `Σ w (s + z² / 2)`, with `z = (mean - y) / e^s`. All arrays are `(rows,)`."""
    total = 0.0
    for row in range(len(y)):
        total += w[row] * (spread[row] + 0.5 * (mean[row] - y[row]) ** 2 * exp(-2.0 * spread[row]))
    return total
