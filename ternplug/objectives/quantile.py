"""Losses whose minimum is a quantile.

They have no curvature. Their hessian is given as the row's weight, so a Newton score or step equals
the gradient one. The kernels take `(rows,)` arrays, as those of `ternplug.objectives.pointwise` do.
"""

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import lean_kernel
from ternplug.objectives.pointwise import Pointwise


def pinball(alpha: float, *, scale: float = 1.0, tolerance: float = 0.0) -> Pointwise:
    """Return the pinball loss of the quantile `alpha`, times `scale`.

        m < y     loss = scale alpha (y - m)          g = -scale alpha         h = 1
        m >= y    loss = scale (1 - alpha) (m - y)    g = scale (1 - alpha)    h = 1

    The gradient is 0 where the error is smaller than `tolerance`.
    """
    return Pointwise(_derive_pinball, _pinball, (float(alpha), float(scale), float(tolerance)))


def absolute_error() -> Pointwise:
    """Return the loss `|m - y|`, with `g = sign(m - y)` and `h = 1`."""
    return pinball(0.5, scale=2.0, tolerance=float(np.finfo(np.float64).tiny))


def relative_error() -> Pointwise:
    """Return the loss `|m - y| / max(1, |y|)`, with `g = ±1 / max(1, |y|)` and `h = 1`.

    The gradient is positive where `m >= y`.
    """
    return Pointwise(_derive_relative_error, _relative_error)


@lean_kernel
def _derive_pinball(
    m: Floats, y: Floats, w: Floats, g: Floats, h: Floats, alpha: float, scale: float,
    tolerance: float,
) -> None:  # fmt: skip
    """Write `g = w scale ([m >= y] - alpha)`, or 0 if `|m - y| < tolerance`, and `h = w`."""
    for row in range(len(m)):
        slope = 1.0 - alpha if m[row] >= y[row] else -alpha
        g[row] = 0.0 if abs(m[row] - y[row]) < tolerance else w[row] * scale * slope
        h[row] = w[row]


@lean_kernel
def _pinball(
    m: Floats, y: Floats, w: Floats, loss: Floats, alpha: float, scale: float, _tolerance: float
) -> None:
    """Write `loss = w scale max((1 - alpha) (m - y), alpha (y - m))`."""
    for row in range(len(m)):
        error = m[row] - y[row]
        loss[row] = w[row] * scale * max((1.0 - alpha) * error, -alpha * error)


@lean_kernel
def _derive_relative_error(m: Floats, y: Floats, w: Floats, g: Floats, h: Floats) -> None:
    """Write `g = ±w / max(1, |y|)`, with the plus where `m >= y`, and `h = w`."""
    for row in range(len(m)):
        g[row] = (w[row] if m[row] >= y[row] else -w[row]) / max(1.0, abs(y[row]))
        h[row] = w[row]


@lean_kernel
def _relative_error(m: Floats, y: Floats, w: Floats, loss: Floats) -> None:
    """Write `loss = w |m - y| / max(1, |y|)`."""
    for row in range(len(m)):
        loss[row] = w[row] * abs(m[row] - y[row]) / max(1.0, abs(y[row]))
