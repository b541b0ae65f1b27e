"""Refusing a fit that went wrong, where the hosts would hand back a useless model."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.margins import start_margin
from ternplug.data.table import Dataset
from ternplug.objectives.constant import best_constant, constant_margin, imbalance
from ternplug.plan import TrainingPlan
from ternplug.workers import Workers

FAR = 0.5  # of the best constant's loss: so much more is far above it
ENOUGH_TOTAL_RATE = 5.0  # a fit with less was made short, and may end anywhere on its way
ONE_SIDED = 0.5  # see `imbalance`


def check_stopping_curves(curves: Mapping[str, Sequence[float]]) -> None:
    """Refuse a fit whose number of stages was decided by a metric that was never a number."""
    for name, values in curves.items():
        if values and not np.isfinite(values).any():
            raise ValueError(
                f"the metric {name!r} decides when to stop, but is {values[0]} at every stage. It "
                "is undefined for this config or eval set, as AUC is for one class; choose another "
                "eval_metric or other rows"
            )


def find_failure(
    plan: TrainingPlan, rows: Dataset, margin: Floats, total_rate: float
) -> str | None:
    """Say why a fit that left its training rows at this margin is useless, if it is."""
    objective, targets, offset = plan.objective, plan.targets, rows.baseline
    if not objective.is_pure:  # A hook gives no loss.
        return None

    def loss_at(margin: Floats) -> float:
        with np.errstate(all="ignore"):
            return objective.excess_loss(margin, targets, Workers())

    # Most fits beat their bias, with errors on both sides, and need no closer look.
    loss = loss_at(margin)
    beats_bias = loss <= loss_at(constant_margin(plan.whole_bias, targets, offset))
    if beats_bias and np.abs(imbalance(objective, margin, targets)).max() < ONE_SIDED:
        return None

    constant = best_constant(objective, targets, offset, guess=plan.whole_bias)
    of_constant = loss_at(constant_margin(constant, targets, offset))
    far = FAR * of_constant
    is_constant = bool((targets.values == targets.values[0]).all())
    if is_constant or not far > 0 or loss - of_constant <= far:
        return None
    at_start = loss_at(start_margin(plan, rows))
    figures = (
        f"its training loss went from {at_start:.4g} to {loss:.4g}, and a constant's is "
        f"{of_constant:.4g}"
    )
    if not (math.isfinite(loss) and loss - at_start <= far):
        return (
            f"the fit diverged: {figures}. Lower the learning rate from {plan.learning_rate:.3g}, "
            f"or {_cure(plan)}"
        )
    # At the pace so far, would as many stages again bring it near the constant?
    left = (loss - of_constant) / max(at_start - of_constant, far)
    if total_rate < ENOUGH_TOTAL_RATE or left * (loss - of_constant) <= far:
        return None
    return f"the fit stalled far from its targets: {figures}. Rescale the target, or {_cure(plan)}"


def _cure(plan: TrainingPlan) -> str:
    if plan.start is not None:
        return "train afresh, if the model to continue is of another loss or scale"
    if "start" in plan.chosen:
        return "leave out the start (base_score, boost_from_average)"
    return "leave out the parameters that shape the leaves, such as their method or largest step"
