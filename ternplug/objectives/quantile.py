"""Losses whose minimum is a quantile.

They have no curvature. Their hessian is given as the weight, so a Newton score or step is the
gradient one.
"""

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import kernel
from ternplug.objectives.pointwise import Pointwise


def pinball(alpha: float, *, scale: float = 1.0, tolerance: float = 0.0) -> Pointwise:
    """`scale` times `alpha (y - m)` below the target and `(1 - alpha) (m - y)` from it upwards.

    The gradient is 0 where the error is smaller than `tolerance`.
    """
    return Pointwise(_derive_pinball, _pinball, (float(alpha), float(scale), float(tolerance)))


def absolute_error() -> Pointwise:
    """`|m - y|`, whose gradient is the sign of the error."""
    return pinball(0.5, scale=2.0, tolerance=float(np.finfo(np.float64).tiny))


def relative_error() -> Pointwise:
    """`|m - y| / max(1, |y|)`."""
    return Pointwise(_derive_relative_error, _relative_error)


@kernel
def _derive_pinball(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, alpha: float, scale: float, zone: float
) -> None:
    for row in range(len(m)):
        slope = 1.0 - alpha if m[row] >= y[row] else -alpha
        g[row] = 0.0 if abs(m[row] - y[row]) < zone else w[row] * scale * slope
        h[row] = w[row]


@kernel
def _pinball(
    m: Floats, y: Floats, w: Floats, loss: Floats, alpha: float, scale: float, _zone: float
) -> None:
    for row in range(len(m)):
        error = m[row] - y[row]
        loss[row] = w[row] * scale * max((1.0 - alpha) * error, -alpha * error)


@kernel
def _derive_relative_error(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    for row in range(len(m)):
        g[row] = (w[row] if m[row] >= y[row] else -w[row]) / max(1.0, abs(y[row]))
        h[row] = w[row]


@kernel
def _relative_error(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    for row in range(len(m)):
        loss[row] = w[row] * abs(m[row] - y[row]) / max(1.0, abs(y[row]))
