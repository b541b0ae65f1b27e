"""How a fit's loss fell as trees were added, and whether more would have helped."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.comparison.tuning import CURVE_STAGE_RATIO, LATE_STAGE_SHARE, MIN_LATE_GAIN_SHARE

# Such a function returns the loss after each of the given stages, which must ascend.
LossesAt = Callable[[Sequence[int]], Sequence[float]]


class Curve(NamedTuple):
    """The test loss, the headline metric and the seconds elapsed after some numbers of stages."""

    stages: Floats
    losses: Floats
    headlines: Floats
    seconds: Floats


def learning_curve(
    metrics_at: Callable[[Sequence[int]], Floats], n_kept: int, stage_seconds: Sequence[float]
) -> Curve:
    """Measure a fit at geometrically spaced stages, up to the last that it kept.

    `metrics_at` returns the loss and the headline metric as `(2, stages)`.
    """
    n_steps = math.ceil(math.log(max(n_kept, 1), CURVE_STAGE_RATIO))
    stages = sorted({round(CURVE_STAGE_RATIO**step) for step in range(n_steps)} | {n_kept})
    seconds = [stage_seconds[stage - 1] for stage in stages]
    losses, headlines = metrics_at(stages)
    return Curve(np.array(stages, np.float64), losses, headlines, np.array(seconds))


def ran_out_of_trees(losses_at: LossesAt, n_kept: int, n_trained: int, limit: int) -> bool:
    """Return whether a fit reached its limit of stages while it was still lowering the loss."""
    n_early = limit - math.ceil(LATE_STAGE_SHARE * limit)
    if n_trained < limit or n_kept <= n_early:
        return False
    if not n_early:  # The limit is one stage.
        return True
    stages = sorted({1, n_early, n_kept})
    losses = losses_at(stages)
    return bool(losses[-2] - losses[-1] > MIN_LATE_GAIN_SHARE * abs(losses[0] - losses[-1]))
