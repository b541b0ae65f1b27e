"""Checks that refuse a fit that went wrong, where the hosts would hand back a useless model."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import TrainingSet, start_margin
from ternplug.boosting.tuning import (
    FAR_ABOVE_SHARE,
    LONGER_STEP_FACTORS,
    LONGER_STEP_GAIN_SHARE,
    LONGER_STEP_MIN_ROWS_PER_LEAF,
    MIN_TOTAL_RATE_TO_CONVERGE,
    ONE_SIDED_IMBALANCE,
    UNMOVED_LOSS_SHARE,
)
from ternplug.compute.workers import Workers
from ternplug.objectives.constant import best_constant, constant_margin, imbalance
from ternplug.plan import TrainingPlan
from ternplug.tree.leaf_problem import LeafSums

_LEAF_ADVICE = "leave out what shapes the leaves, such as their method, largest step or penalties"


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
    plan: TrainingPlan,
    train: TrainingSet,
    margin: Floats,
    total_rate: float,
    last_tree: Callable[[], tuple[LeafSums, Floats]],
    workers: Workers,
) -> str | None:
    """Return why a fit that left its training rows at this margin is useless, or None if it is not.

    `last_tree` returns the sums of the last tree's leaves, and their values.
    """
    objective, targets, offset = plan.objective, train.targets, train.rows.baseline
    if not objective.is_pure:  # A hook gives no loss.
        return None

    def loss_at(margin: Floats) -> float:
        with np.errstate(all="ignore"):
            return objective.excess_loss(margin, targets, workers)

    # Most fits clearly beat their bias, with errors on both sides, and need no closer look.
    loss = loss_at(margin)
    bias_loss = loss_at(constant_margin(plan.whole_bias, targets, offset))
    beats_bias = loss <= UNMOVED_LOSS_SHARE * bias_loss
    if (
        beats_bias
        and np.abs(imbalance(objective, margin, targets, workers)).max() < ONE_SIDED_IMBALANCE
    ):
        return None

    constant = best_constant(objective, targets, offset, guess=plan.whole_bias)
    constant_loss = loss_at(constant_margin(constant, targets, offset))
    if (targets.values == targets.values[0]).all() or not constant_loss > 0:
        return None
    start_loss = loss_at(start_margin(plan, train.rows))
    figures = (
        f"its training loss went from {start_loss:.4g} to {loss:.4g}, and a constant's is "
        f"{constant_loss:.4g}"
    )
    if not (math.isfinite(loss) and loss <= (1 + FAR_ABOVE_SHARE) * max(start_loss, constant_loss)):
        return (
            f"the fit diverged: {figures}. Lower the learning rate from {plan.learning_rate:.3g}, "
            f"or {_advice(plan)}"
        )

    # A model to continue knows more than a small batch's constant, and may rightly stay as it is.
    is_short = total_rate < MIN_TOTAL_RATE_TO_CONVERGE
    was_made_short = is_short and plan.chosen & {"stages", "learning rate"}
    if was_made_short or plan.start is not None or objective.is_ranking:
        return None
    # It has stalled if as many stages again, at the pace so far, would leave it far from a
    # constant.
    excess, far = loss - constant_loss, FAR_ABOVE_SHARE * constant_loss
    share_left = excess / max(start_loss - constant_loss, far)
    if excess > far and share_left * excess > far:
        return f"the fit stalled far from its targets: {figures}. Rescale them, or {_advice(plan)}"
    is_unmoved = loss > UNMOVED_LOSS_SHARE * start_loss and total_rate >= MIN_TOTAL_RATE_TO_CONVERGE
    if not is_unmoved:
        return None
    leaves, values = last_tree()
    if _gain_of_longer_step(leaves, values) > LONGER_STEP_GAIN_SHARE * loss:
        return (
            f"the fit stalled, since its steps are too short for the targets: {figures}. Rescale "
            f"them, or {_LEAF_ADVICE}"
        )
    return None


def _gain_of_longer_step(leaves: LeafSums, values: Floats) -> float:
    """Return the most that the loss would fall if a tree's values were many times as large."""
    if leaves.n_rows < LONGER_STEP_MIN_ROWS_PER_LEAF * np.count_nonzero(values[:, 0]):
        return 0.0  # On so few rows any tree would gain.

    def loss_after(factor: float) -> float:
        with np.errstate(all="ignore"):
            total_loss, weight = leaves.moved_by(factor * values).total("loss")
            return float(np.divide(total_loss, weight))

    current = least = loss_after(0.0)
    for factor in LONGER_STEP_FACTORS:
        if not (loss := loss_after(factor)) <= least:
            break
        least = loss
    return current - least


def _advice(plan: TrainingPlan) -> str:
    """Return the end of an error message, which names the likeliest remedy."""
    if plan.start is not None:
        return "train afresh, if the model to continue is of another loss or scale"
    if "start" in plan.chosen:
        return "leave out the start (base_score, boost_from_average)"
    return _LEAF_ADVICE
