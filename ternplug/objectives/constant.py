"""The best model without trees, for any loss: one constant for each output."""

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.tuning import CONSTANT_SEARCH_MAX_HALVINGS, CONSTANT_SEARCH_TOLERANCE

# Each widening reaches four times as far as the one before, so the last passes every float32.
_MAX_WIDENINGS = 66


def constant_margin(constant: Floats, targets: Targets, offset: Floats | None) -> Floats:
    """Return the margins `(outputs, rows)`: each output's constant plus each row's offset."""
    margin = np.repeat(np.asarray(constant, np.float64)[:, None], len(targets.weights), axis=1)
    return margin if offset is None else margin + offset


def imbalance(objective: Objective, margin: Floats, targets: Targets, workers: Workers) -> Floats:
    """Return `Σ g / Σ |g|` for each output: 1 if all margins are too high, and -1 if too low."""
    derivatives = Derivatives.like(margin)
    with np.errstate(all="ignore"):
        objective.derive(margin, targets, derivatives, workers)
        gradient = derivatives.gradient
        return np.nan_to_num(gradient.sum(axis=1) / np.abs(gradient, out=gradient).sum(axis=1))


def best_constant(
    objective: Objective, targets: Targets, offset: Floats | None, guess: Floats
) -> Floats:
    """Return the `(outputs,)` margins with the least loss, or `guess` if nothing is better.

    The search reads only the sign of the summed gradient. Unlike Newton's method it needs no
    hessian, which far from the targets is next to nothing or enormous.
    """

    def loss(constant: Floats) -> float:
        with np.errstate(all="ignore"):
            margin = constant_margin(constant, targets, offset)
            return objective.excess_loss(margin, targets, Workers())

    found = _bisect(objective, targets, offset, np.nan_to_num(guess, posinf=0.0, neginf=0.0))
    if np.array_equal(found, guess):
        return guess
    if len(guess) > 1:  # One output's best value may depend on another, as a spread's on the mean.
        found = _bisect(objective, targets, offset, found)
    return guess if loss(guess) <= loss(found) else found


def _bisect(objective: Objective, targets: Targets, offset: Floats | None, start: Floats) -> Floats:
    """Return the constants at which each output's gradients cancel.

    The search widens an interval from `start` until the summed gradient changes its sign, and then
    halves that interval. An output whose gradients never cancel stays at `start`.
    """

    def imbalance_at(constant: Floats) -> Floats:
        return imbalance(objective, constant_margin(constant, targets, offset), targets, Workers())

    first = imbalance_at(start)
    direction = np.where(np.abs(first) < CONSTANT_SEARCH_TOLERANCE, 0.0, -np.sign(first))
    near, far = start.copy(), start.copy()
    is_unbracketed: Mask = direction != 0
    for widening in range(_MAX_WIDENINGS):
        if not is_unbracketed.any():
            break
        near = np.where(is_unbracketed, far, near)
        far = np.where(is_unbracketed, start + direction * 4.0**widening, far)
        is_unbracketed &= direction * imbalance_at(far) <= 0
    near = np.where(is_unbracketed, start, near)
    far = np.where(is_unbracketed, start, far)

    for _ in range(CONSTANT_SEARCH_MAX_HALVINGS):
        middle = (near + far) / 2
        if ((middle == near) | (middle == far)).all():
            break
        excess = direction * imbalance_at(middle)
        near = np.where(excess < CONSTANT_SEARCH_TOLERANCE, middle, near)
        far = np.where(excess > -CONSTANT_SEARCH_TOLERANCE, middle, far)
    return (near + far) / 2
