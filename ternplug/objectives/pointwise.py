"""Losses that compare each margin with its own target alone.

Each loss has two kernels, whose arrays are all `(rows,)`. Both take the margin `m`, the target `y`
and the weight `w`, then the arrays that they write, and last the loss's parameters. One writes the
weighted gradient `g` and hessian `h`, and the other writes each row's weighted `loss`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log
from ternplug.objectives.row_loops import derive_rows, sum_losses
from ternplug.objectives.tuning import MAX_LOG_STEP

# A target of 0 is raised to this value, so that it has a logarithm.
_ALMOST_ZERO = 1e-100


@dataclass(frozen=True)
class Pointwise(Objective):
    """A loss that is given by a kernel for its derivatives and a kernel for its value.

    With several outputs, each output is its class against all the others, and the loss is their
    mean.
    """

    derivative_kernel: Callable[..., None]
    loss_kernel: Callable[..., None]
    parameters: tuple[float, ...] = ()
    has_noisy_hessian: bool = False
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        derive_rows(self.derivative_kernel, self.parameters, margin, targets, out, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        total = sum_losses(self.loss_kernel, self.parameters, margin, targets, workers)
        return total / (targets.total_weight * len(margin))


@dataclass(frozen=True)
class TweedieFamily(Pointwise):
    """A Poisson, gamma or Tweedie likelihood, whose margin is the logarithm of the mean."""

    # The variance is proportional to this power of the mean.
    power: float = 1.0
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
    """Return the loss `(m - y)² / 2`, with `g = m - y` and `h = 1`."""
    return Pointwise(_derive_squared_error, _squared_error)


def logistic() -> Pointwise:
    """Return the cross-entropy `log(1 + e^m) - y m`, for a target between 0 and 1.

    With `p = 1 / (1 + e^-m)`, the derivatives are `g = p - y` and `h = p (1 - p)`.
    """
    return Pointwise(_derive_logistic, _logistic)


def poisson(hessian_shift: float = 0.0) -> Pointwise:
    """Return the loss `e^m - y m`, with `g = e^m - y` and `h = e^(m + hessian_shift)`.

    The true hessian has no shift. A positive one shortens the steps.
    """
    return TweedieFamily(_derive_poisson, _poisson, (float(hessian_shift),))


def gamma() -> Pointwise:
    """Return the loss `y e^-m + m`, with `g = 1 - y e^-m` and `h = y e^-m`."""
    return TweedieFamily(_derive_gamma, _gamma, has_noisy_hessian=True, power=2.0)


def tweedie(variance_power: float) -> Pointwise:
    """Return the Tweedie loss, for a variance power `p` strictly between 1 and 2.

    With `rising = e^((2 - p) m)` and `falling = y e^((1 - p) m)`,

        loss = rising / (2 - p) - falling / (1 - p)
        g = rising - falling
        h = (2 - p) rising - (1 - p) falling
    """
    power = float(variance_power)
    return TweedieFamily(_derive_tweedie, _tweedie, (power,), has_noisy_hessian=True, power=power)


def huber(delta: float) -> Pointwise:
    """Return the loss that is quadratic in the error `e = m - y` up to `delta`, and then linear.

    |e| < delta    loss = e² / 2                     g = e                h = 1
    otherwise      loss = delta (|e| - delta / 2)    g = delta sign(e)    h = 0
    """
    return Pointwise(_derive_huber, _huber, (float(delta),))


def pseudo_huber(slope: float) -> Pointwise:
    """Return the loss `slope² (root - 1)`, where `root = sqrt(1 + ((m - y) / slope)²)`.

    The derivatives are `g = (m - y) / root` and `h = 1 / root³`.
    """
    return Pointwise(_derive_pseudo_huber, _pseudo_huber, (float(slope),))


@lean_kernel
def _derive_squared_error(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    """Write `g = w (m - y)` and `h = w`."""
    for row in range(len(m)):
        g[row] = w[row] * (m[row] - y[row])
        h[row] = w[row]


@lean_kernel
def _squared_error(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    """Write `loss = w (m - y)² / 2`."""
    for row in range(len(m)):
        loss[row] = w[row] * 0.5 * (m[row] - y[row]) ** 2


@lean_kernel
def _derive_logistic(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    """Write `g = w (p - y)` and `h = w p (1 - p)`, where `p = 1 / (1 + e^-m)`."""
    for row in range(len(m)):
        odds_against = exp(-m[row])
        p = 1.0 / (1.0 + odds_against)
        g[row] = w[row] * (p - y[row])
        h[row] = w[row] * p * (odds_against * p)


@lean_kernel
def _logistic(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    """Write `loss = w (log(1 + e^m) - y m)`, in a form that cannot overflow."""
    # In two short loops, the processor has more rows under way at once.
    for row in range(len(m)):
        loss[row] = exp(-abs(m[row]))
    for row in range(len(m)):
        softplus = max(m[row], 0.0) + log(1.0 + loss[row])
        loss[row] = w[row] * (softplus - y[row] * m[row])


@lean_kernel
def _derive_poisson(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, shift: float) -> None:
    """Write `g = w (e^m - y)` and `h = w e^(m + shift)`."""
    inflation = exp(shift)
    for row in range(len(m)):
        mean = exp(m[row])
        g[row] = w[row] * (mean - y[row])
        h[row] = w[row] * mean * inflation


@lean_kernel
def _poisson(m: Floats, y: Floats, w: Floats, loss: Floats, _shift: float) -> None:
    """Write `loss = w (e^m - y m)`."""
    for row in range(len(m)):
        loss[row] = w[row] * (exp(m[row]) - y[row] * m[row])


@lean_kernel
def _derive_gamma(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    """Write `g = w (1 - y e^-m)` and `h = w y e^-m`."""
    for row in range(len(m)):
        ratio = y[row] * exp(-m[row])
        g[row] = w[row] * (1.0 - ratio)
        h[row] = w[row] * ratio


@lean_kernel
def _gamma(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    """Write `loss = w (y e^-m + m)`."""
    for row in range(len(m)):
        loss[row] = w[row] * (y[row] * exp(-m[row]) + m[row])


@lean_kernel
def _derive_tweedie(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, power: float) -> None:
    """Write `g = w (rising - falling)` and `h = w ((2 - power) rising - (1 - power) falling)`."""
    for row in range(len(m)):
        falling, rising = y[row] * exp((1.0 - power) * m[row]), exp((2.0 - power) * m[row])
        g[row] = w[row] * (rising - falling)
        h[row] = w[row] * ((2.0 - power) * rising - (1.0 - power) * falling)


@lean_kernel
def _tweedie(m: Floats, y: Floats, w: Floats, loss: Floats, power: float) -> None:
    """Write `loss = w (rising / (2 - power) - falling / (1 - power))`."""
    for row in range(len(m)):
        falling, rising = y[row] * exp((1.0 - power) * m[row]), exp((2.0 - power) * m[row])
        loss[row] = w[row] * (rising / (2.0 - power) - falling / (1.0 - power))


@lean_kernel
def _derive_huber(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, delta: float) -> None:
    """Write `g = w clip(m - y, -delta, delta)`, and `h = w` if `|m - y| < delta` or else 0."""
    for row in range(len(m)):
        error = m[row] - y[row]
        g[row] = w[row] * min(max(error, -delta), delta)
        h[row] = w[row] if abs(error) < delta else 0.0


@lean_kernel
def _huber(m: Floats, y: Floats, w: Floats, loss: Floats, delta: float) -> None:
    """Write `loss = w q (|m - y| - q / 2)`, where `q = min(|m - y|, delta)`."""
    for row in range(len(m)):
        error = abs(m[row] - y[row])
        quadratic_part = min(error, delta)
        loss[row] = w[row] * quadratic_part * (error - 0.5 * quadratic_part)


@lean_kernel
def _derive_pseudo_huber(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, slope: float
) -> None:
    """Write `g = w (m - y) / root` and `h = w / root³`, with the `root` of `pseudo_huber`."""
    for row in range(len(m)):
        error = m[row] - y[row]
        root = np.sqrt(1.0 + (error / slope) ** 2)
        g[row] = w[row] * error / root
        h[row] = w[row] / root**3


@lean_kernel
def _pseudo_huber(m: Floats, y: Floats, w: Floats, loss: Floats, slope: float) -> None:
    """Write `loss = w slope² (sqrt(1 + ((m - y) / slope)²) - 1)`."""
    for row in range(len(m)):
        loss[row] = w[row] * slope**2 * (np.sqrt(1.0 + ((m[row] - y[row]) / slope) ** 2) - 1.0)
