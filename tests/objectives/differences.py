"""Derivatives from an objective, and from finite differences."""

import numpy as np

from ternplug.compute.workers import Workers
from ternplug.objectives.base import Derivatives


def derive(objective, margin, targets, workers=None):
    out = Derivatives.like(margin)
    objective.derive(margin, targets, out, workers or Workers())
    return out


def differences(total, margin, step=1e-4):
    """The first and second derivative of `total(margin)` by each margin."""
    out, middle = Derivatives.like(margin), total(margin)
    for at in np.ndindex(margin.shape):
        moved = np.zeros_like(margin)
        moved[at] = step
        up, down = total(margin + moved), total(margin - moved)
        out.gradient[at], out.hessian[at] = (
            (up - down) / 2 / step,
            (up + down - 2 * middle) / step**2,
        )
    return out
