"""A mean and its uncertainty, by the likelihood of a normal distribution."""

import math
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.kernels import lean_kernel
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp
from ternplug.workers import Workers

_LOG_ROOT_OF_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Normal(Objective):
    """The outputs are the mean and the logarithm of the standard deviation.

    The mean's derivatives are multiplied by the variance, which makes them the natural ones: rows
    that look certain do not then decide all the splits.
    """

    is_pure = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        def derive_block(rows: slice) -> None:
            parts = (part[output, rows] for output in (0, 1) for part in (margin, *out))
            _derive(targets.values[rows], targets.weights[rows], *parts)

        workers.over_rows(derive_block, len(targets.values))

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        y, w = targets.values, targets.weights
        sums = workers.over_rows(lambda r: _loss(y[r], w[r], margin[0, r], margin[1, r]), len(y))
        return _LOG_ROOT_OF_TWO_PI + sum(sums) / targets.total_weight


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
def _loss(y: Floats, w: Floats, mean: Floats, spread: Floats) -> float:
    total = 0.0
    for row in range(len(y)):
        total += w[row] * (spread[row] + 0.5 * (mean[row] - y[row]) ** 2 * exp(-2.0 * spread[row]))
    return total
