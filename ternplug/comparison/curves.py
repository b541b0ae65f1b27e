"""How a fit's loss fell as trees were added, and whether more would have helped."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats

LossesAt = Callable[[Sequence[int]], Sequence[float]]  # after each of some ascending stages

_CURVE_STEP = 1.35  # between the stages at which a learning curve is measured
_LATE_SHARE = 0.1  # of the stages
_LEAST_LATE_GAIN = 0.001  # of the whole fall in the loss


class Curve(NamedTuple):
    """The test loss and headline after some numbers of stages, and the seconds until then."""

    stages: Floats
    losses: Floats
    headlines: Floats
    seconds: Floats


def learning_curve(
    figures_at: Callable[[Sequence[int]], Floats], n_kept: int, stage_seconds: Sequence[float]
) -> Curve:
    """`figures_at` gives the loss and the headline's metric, as `(2, stages)`."""
    n_steps = math.ceil(math.log(max(n_kept, 1), _CURVE_STEP))
    stages = sorted({round(_CURVE_STEP**step) for step in range(n_steps)} | {n_kept})
    seconds = [stage_seconds[stage - 1] for stage in stages]
    losses, headlines = figures_at(stages)
    return Curve(np.array(stages, np.float64), losses, headlines, np.array(seconds))


def ran_out_of_trees(losses_at: LossesAt, n_kept: int, n_trained: int, limit: int) -> bool:
    """Whether the fit ended at its limit of stages, and the last of them still lowered the loss."""
    n_early = limit - math.ceil(_LATE_SHARE * limit)
    if n_trained < limit or n_kept <= n_early:
        return False
    if not n_early:  # a limit of one stage
        return True
    stages = sorted({1, n_early, n_kept})
    losses = losses_at(stages)
    return bool(losses[-2] - losses[-1] > _LEAST_LATE_GAIN * abs(losses[0] - losses[-1]))
