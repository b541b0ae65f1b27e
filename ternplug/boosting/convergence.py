"""Refusing a fit that went wrong, where the hosts would hand back a useless model."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import TrainingSet, start_margin
from ternplug.compute.workers import Workers
from ternplug.objectives.constant import best_constant, constant_margin, imbalance
from ternplug.plan import TrainingPlan
from ternplug.tree.leaf_problem import LeafSums

FAR = 0.5  # of the best constant's loss: so much more is far above it
ENOUGH_TOTAL_RATE = 5.0  # a fit with less was made short, and may end anywhere on its way
ONE_SIDED = 0.5  # see `imbalance`
UNMOVED = 0.98  # of a loss: so much of it is still all of it
CLEAR_GAIN = 0.1  # of the loss
_LONGER_STEPS = 10.0 ** np.arange(2, 13)
_ROWS_PER_LEAF = 10
_LEAVES = "leave out what shapes the leaves, such as their method, largest step or penalties"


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
) -> str | None:
    """Say why a fit that left its training rows at this margin is useless, if it is.

    `last_tree` gives the last tree's leaves and their values.
    """
    objective, targets, offset = plan.objective, train.targets, train.rows.baseline
    if not objective.is_pure:  # A hook gives no loss.
        return None

    def loss_at(margin: Floats) -> float:
        with np.errstate(all="ignore"):
            return objective.excess_loss(margin, targets, Workers())

    # Most fits clearly beat their bias, with errors on both sides, and need no closer look.
    loss = loss_at(margin)
    beats_bias = loss <= UNMOVED * loss_at(constant_margin(plan.whole_bias, targets, offset))
    if beats_bias and np.abs(imbalance(objective, margin, targets)).max() < ONE_SIDED:
        return None

    constant = best_constant(objective, targets, offset, guess=plan.whole_bias)
    of_constant = loss_at(constant_margin(constant, targets, offset))
    if (targets.values == targets.values[0]).all() or not of_constant > 0:
        return None
    at_start, far = loss_at(start_margin(plan, train.rows)), FAR * of_constant
    figures = (
        f"its training loss went from {at_start:.4g} to {loss:.4g}, and a constant's is "
        f"{of_constant:.4g}"
    )
    if not (math.isfinite(loss) and loss <= (1 + FAR) * max(at_start, of_constant)):
        return (
            f"the fit diverged: {figures}. Lower the learning rate from {plan.learning_rate:.3g}, "
            f"or {_cure(plan)}"
        )

    # A model to continue knows more than a small batch's constant, and may rightly stay as it is.
    was_made_short = total_rate < ENOUGH_TOTAL_RATE and plan.chosen & {"stages", "learning rate"}
    if was_made_short or plan.start is not None or objective.is_ranking:
        return None
    # At the pace so far, would as many stages again bring it near the constant?
    left = (loss - of_constant) / max(at_start - of_constant, far)
    if loss - of_constant > far and left * (loss - of_constant) > far:
        return f"the fit stalled far from its targets: {figures}. Rescale them, or {_cure(plan)}"
    is_unmoved = loss > UNMOVED * at_start and total_rate >= ENOUGH_TOTAL_RATE
    if is_unmoved and _gain_of_longer_step(*last_tree()) > CLEAR_GAIN * loss:
        return (
            f"the fit stalled, since its steps are too short for the targets: {figures}. Rescale "
            f"them, or {_LEAVES}"
        )
    return None


def _gain_of_longer_step(leaves: LeafSums, values: Floats) -> float:
    """Return the most that the loss would fall if a tree's values were many times as large."""
    if leaves.n_rows < _ROWS_PER_LEAF * np.count_nonzero(values[:, 0]):
        return 0.0  # On so few rows any tree would gain.

    def loss_after(factor: float) -> float:
        with np.errstate(all="ignore"):
            return float(np.divide(*leaves.moved_by(factor * values).total("loss")))

    now = least = loss_after(0.0)
    for factor in _LONGER_STEPS:
        if not (loss := loss_after(factor)) <= least:
            break
        least = loss
    return now - least


def _cure(plan: TrainingPlan) -> str:
    if plan.start is not None:
        return "train afresh, if the model to continue is of another loss or scale"
    if "start" in plan.chosen:
        return "leave out the start (base_score, boost_from_average)"
    return _LEAVES
