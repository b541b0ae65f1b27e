"""Suiting a plan to the size of its targets, so that a loss learns alike in any unit.

The hosts' defaults are made for targets near 1: several losses start at 0, and limits such as `l2`
are absolute. Reference mode keeps them so.
"""

import math
from dataclasses import replace

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.tuning import MAX_MIN_GAIN_SHARE, USUAL_HESSIAN
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives
from ternplug.objectives.constant import best_constant, constant_margin
from ternplug.plan import TrainingPlan
from ternplug.tree.leaves import NewtonLeaves


def suit_scale(plan: TrainingPlan, train: TrainingSet) -> TrainingPlan:
    """Return the plan with a start, hessians, limits and steps that suit the training rows."""
    objective, targets, offset = plan.objective, train.targets, train.rows.baseline
    if not objective.is_pure or objective.is_ranking:  # A hook may not be called for this.
        return plan
    if _has_classes(plan, targets):
        if offset is None:
            return plan
        # Classes have no unit, but an offset may lie far from their log odds.
        return _starting_at(plan, best_constant(objective, targets, offset, guess=plan.bias))
    if (constant := objective.start(targets)) is None:
        constant = best_constant(objective, targets, offset, guess=plan.whole_bias)
    elif offset is not None:
        constant = constant - np.average(offset, axis=1, weights=targets.weights)
    margin = constant_margin(constant, targets, offset)
    plan = replace(_starting_at(plan, constant), objective=objective.for_errors_at(margin, targets))
    return _with_bounded_steps(_with_limits_in_rows(plan, targets, margin))


def _has_classes(plan: TrainingPlan, targets: Targets) -> bool:
    is_of_probabilities = plan.link in ("logistic", "softmax", "multilabel")
    return is_of_probabilities and np.array_equal(targets.values, targets.values.round())


def _starting_at(plan: TrainingPlan, bias: Floats) -> TrainingPlan:
    """Return the plan with this bias, unless the user set the start or a model is continued."""
    if "start" in plan.chosen or plan.start is not None or np.array_equal(bias, plan.bias):
        return plan
    reason = "the fit starts at the best constant, and spends no trees on reaching it"
    return replace(plan, bias=bias).with_choice("start", bias, reason)


def _with_limits_in_rows(plan: TrainingPlan, targets: Targets, margin: Floats) -> TrainingPlan:
    """Lower `l2` and the least hessian where a row's hessian is small only because of the unit.

    Rare events have small hessians too, and do need many rows in a leaf. They are told apart by
    their dispersion, `Σ g² / Σ h`, which is near 1.
    """
    weights, tree, leaves = targets.weights, plan.tree, plan.leaves
    derivatives = Derivatives.like(margin)
    plan.objective.derive(margin, targets, derivatives, Workers())
    gradient, hessian = derivatives
    per_row = hessian.sum(axis=1) / weights.sum()
    squares = np.divide(gradient**2, weights, out=np.zeros_like(gradient), where=weights > 0)
    if not (per_row.all() and squares.any()):
        return plan
    dispersion = squares.sum(axis=1) / weights.sum() / per_row
    min_gain = MAX_MIN_GAIN_SHARE * float(dispersion[dispersion > 0].min() * weights.mean())
    tree = replace(tree, min_gain=min(tree.min_gain, min_gain))

    unit = float((np.maximum(per_row, dispersion) if plan.link != "identity" else per_row).min())
    if unit >= USUAL_HESSIAN or not plan.objective.has_plain_targets:  # Censored rows do say less.
        return replace(plan, tree=tree)
    if tree.is_newton or "score" not in plan.chosen:  # Other scores divide by weights.
        tree = replace(tree, penalty=tree.penalty.in_hessians_of(unit))
    if isinstance(leaves, NewtonLeaves) and leaves.uses_hessian:
        leaves = replace(leaves, penalty=leaves.penalty.in_hessians_of(unit))
    reason = f"it is multiplied by a row's hessian, {unit:.3g}, or it would forbid learning"
    return replace(plan, tree=tree, leaves=leaves).with_choice("l2", value=None, reason=reason)


def _with_bounded_steps(plan: TrainingPlan) -> TrainingPlan:
    """Limit a leaf's Newton step as the loss asks, unless the config has a limit of its own."""
    leaves, max_step = plan.leaves, plan.objective.max_step
    if not (isinstance(leaves, NewtonLeaves) and math.isinf(leaves.penalty.max_step)):
        return plan
    if math.isinf(max_step):
        return plan
    leaves = replace(leaves, penalty=replace(leaves.penalty, max_step=max_step))
    reason = "on a logarithm, a Newton step can overshoot beyond recovery"
    return replace(plan, leaves=leaves).with_choice("longest step", max_step, reason)
