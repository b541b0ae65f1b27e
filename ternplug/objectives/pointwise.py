"""Losses in which each margin meets its target alone.

Each has two kernels over `(rows,)` arrays. One fills the weighted gradient `g` and hessian `h` from
the margin `m`, the target `y` and the weight `w`; the other fills the weighted loss.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.workers import ROWS_PER_BLOCK, Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log

MAX_LOG_STEP = 3.0  # a factor of 20
_ALMOST_ZERO = 1e-100


class _Scratch(threading.local):
    """Fresh memory for each block would cost more than its losses do."""

    def __init__(self) -> None:
        self.losses = np.empty(ROWS_PER_BLOCK)


_SCRATCH = _Scratch()


@dataclass(frozen=True)
class Pointwise(Objective):
    """With several outputs, each is its class against all others, and the loss is their mean."""

    derivative_kernel: Callable[..., None]
    loss_kernel: Callable[..., None]
    parameters: tuple[float, ...] = ()
    has_noisy_hessian: bool = False
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        def derive_block(rows: slice) -> None:
            for output in range(len(margin)):
                results = out.gradient[output, rows], out.hessian[output, rows]
                self._run(self.derivative_kernel, margin, targets, output, rows, *results)

        workers.over_rows(derive_block, margin.shape[1])

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        def sum_block(rows: slice) -> float:
            losses, total = _SCRATCH.losses[: len(targets.weights[rows])], 0.0
            for output in range(len(margin)):
                self._run(self.loss_kernel, margin, targets, output, rows, losses)
                total += float(losses.sum())
            return total

        total = sum(workers.over_rows(sum_block, margin.shape[1]))
        return total / (targets.total_weight * len(margin))

    def _run(
        self,
        function: Callable[..., None],
        margin: Floats,
        targets: Targets,
        output: int,
        rows: slice,
        *results: Floats,
    ) -> None:
        y = targets.values[rows]
        if len(margin) > 1:
            y = (y == output).astype(np.float64)
        function(margin[output, rows], y, targets.weights[rows], *results, *self.parameters)


@dataclass(frozen=True)
class OfLogMean(Pointwise):
    """A Tweedie likelihood, whose margin is the logarithm of the mean."""

    power: float = 1.0  # of the mean, in the variance
    max_step = MAX_LOG_STEP

    def excess_loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        """Return half the deviance, which on large targets the loss itself would round away."""
        values, power = targets.values.clip(min=_ALMOST_ZERO), self.power
        error = margin[0] - np.log(values)

        def integral(slope: float) -> Floats:
            return np.expm1(slope * error) / slope if slope else error

        terms = values ** (2 - power) * (integral(2 - power) - integral(1 - power))
        return float(np.average(terms, weights=targets.weights))

    held_out_loss = excess_loss


def squared_error() -> Pointwise:
    """`(m - y)² / 2`."""
    return Pointwise(_derive_squared_error, _squared_error)


def logistic() -> Pointwise:
    """Cross-entropy against a target between 0 and 1."""
    return Pointwise(_derive_logistic, _logistic)


def poisson(hessian_shift: float = 0.0) -> Pointwise:
    """`e^m - y m`. A shift makes the hessian `e^(m + shift)`, which shortens the steps."""
    return OfLogMean(_derive_poisson, _poisson, (float(hessian_shift),))


def gamma() -> Pointwise:
    """`y e^-m + m`."""
    return OfLogMean(_derive_gamma, _gamma, has_noisy_hessian=True, power=2.0)


def tweedie(variance_power: float) -> Pointwise:
    """For a power strictly between 1 and 2."""
    power = float(variance_power)
    return OfLogMean(_derive_tweedie, _tweedie, (power,), has_noisy_hessian=True, power=power)


def huber(delta: float) -> Pointwise:
    """Squared error up to `delta`, and linear beyond."""
    return Pointwise(_derive_huber, _huber, (float(delta),))


def pseudo_huber(slope: float) -> Pointwise:
    """`slope² (sqrt(1 + ((m - y) / slope)²) - 1)`."""
    return Pointwise(_derive_pseudo_huber, _pseudo_huber, (float(slope),))


@lean_kernel
def _derive_squared_error(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    for row in range(len(m)):
        g[row] = w[row] * (m[row] - y[row])
        h[row] = w[row]


@lean_kernel
def _squared_error(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    for row in range(len(m)):
        loss[row] = w[row] * 0.5 * (m[row] - y[row]) ** 2


@lean_kernel
def _derive_logistic(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    for row in range(len(m)):
        odds_against = exp(-m[row])
        p = 1.0 / (1.0 + odds_against)
        g[row] = w[row] * (p - y[row])
        h[row] = w[row] * p * (odds_against * p)


@lean_kernel
def _logistic(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    for row in range(len(m)):
        softplus = max(m[row], 0.0) + log(1.0 + exp(-abs(m[row])))
        loss[row] = w[row] * (softplus - y[row] * m[row])


@lean_kernel
def _derive_poisson(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, shift: float) -> None:
    inflation = exp(shift)
    for row in range(len(m)):
        mean = exp(m[row])
        g[row] = w[row] * (mean - y[row])
        h[row] = w[row] * mean * inflation


@lean_kernel
def _poisson(m: Floats, y: Floats, w: Floats, loss: Floats, _shift: float) -> None:
    for row in range(len(m)):
        loss[row] = w[row] * (exp(m[row]) - y[row] * m[row])


@lean_kernel
def _derive_gamma(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    for row in range(len(m)):
        ratio = y[row] * exp(-m[row])
        g[row] = w[row] * (1.0 - ratio)
        h[row] = w[row] * ratio


@lean_kernel
def _gamma(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    for row in range(len(m)):
        loss[row] = w[row] * (y[row] * exp(-m[row]) + m[row])


@lean_kernel
def _derive_tweedie(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, power: float) -> None:
    for row in range(len(m)):
        falling, rising = y[row] * exp((1.0 - power) * m[row]), exp((2.0 - power) * m[row])
        g[row] = w[row] * (rising - falling)
        h[row] = w[row] * ((2.0 - power) * rising - (1.0 - power) * falling)


@lean_kernel
def _tweedie(m: Floats, y: Floats, w: Floats, loss: Floats, power: float) -> None:
    for row in range(len(m)):
        falling, rising = y[row] * exp((1.0 - power) * m[row]), exp((2.0 - power) * m[row])
        loss[row] = w[row] * (rising / (2.0 - power) - falling / (1.0 - power))


@lean_kernel
def _derive_huber(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, delta: float) -> None:
    for row in range(len(m)):
        error = m[row] - y[row]
        g[row] = w[row] * min(max(error, -delta), delta)
        h[row] = w[row] if abs(error) < delta else 0.0


@lean_kernel
def _huber(m: Floats, y: Floats, w: Floats, loss: Floats, delta: float) -> None:
    for row in range(len(m)):
        error = abs(m[row] - y[row])
        quadratic_part = min(error, delta)
        loss[row] = w[row] * quadratic_part * (error - 0.5 * quadratic_part)


@lean_kernel
def _derive_pseudo_huber(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, slope: float
) -> None:
    for row in range(len(m)):
        error = m[row] - y[row]
        root = np.sqrt(1.0 + (error / slope) ** 2)
        g[row] = w[row] * error / root
        h[row] = w[row] / root**3


@lean_kernel
def _pseudo_huber(m: Floats, y: Floats, w: Floats, loss: Floats, slope: float) -> None:
    for row in range(len(m)):
        loss[row] = w[row] * slope**2 * (np.sqrt(1.0 + ((m[row] - y[row]) / slope) ** 2) - 1.0)
