"""Making a fit's intervals cover new rows, by measuring them on rows that like fits held out.

Trees fit their own rows better than new ones, so quantiles come out too near each other.
"""

from dataclasses import replace

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.booster import Booster
from ternplug.boosting.folds import make_folds
from ternplug.boosting.held_out import latest_periods
from ternplug.boosting.rows import RowStore
from ternplug.boosting.tuning import COVERAGE_ROWS, COVERAGE_SHIFT_SHARE, MAX_COVERAGE_STAGES
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.data.table import Targets
from ternplug.model.calibration import Calibration, calibrate_quantiles, calibrate_variance
from ternplug.model.ensemble import Ensemble
from ternplug.plan import Setting, TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.quantile_leaves import QuantileLeaves


def has_intervals(plan: TrainingPlan) -> bool:
    """Return whether the plan predicts a variance, or any quantile but the median."""
    return plan.link == "normal" or any(level != 0.5 for level in _levels(plan))


def held_out_margins(
    plan: TrainingPlan, store: RowStore, holdout: Holdout, workers: Workers, deadline: Deadline
) -> Floats:
    """Return the margins `(rows, outputs)` of fits that never saw those rows, or else NaN."""
    rows = store.train.rows
    folds = (
        latest_periods(store, holdout) if holdout.follows_time(rows) else make_folds(rows, holdout)
    )
    n_stages = min(plan.n_stages, MAX_COVERAGE_STAGES)
    rate = plan.learning_rate * plan.n_stages / n_stages
    margins, n_held_out = np.full((rows.table.n_rows, len(plan.bias)), np.nan), 0
    for fold in folds:
        booster = Booster(plan, store.split(*fold), workers)
        while booster.n_stages < n_stages:
            if not deadline.allows():
                return margins
            booster.add_planned_stage(rate)
        margins[fold.held_out] = booster.rows.evals[0].margin.T
        if (n_held_out := n_held_out + len(fold.held_out)) >= COVERAGE_ROWS:
            break
    return margins


def with_coverage(
    ensemble: Ensemble, plan: TrainingPlan, margins: Floats, targets: Targets, is_forecast: bool
) -> tuple[Ensemble, TrainingPlan]:
    """Return the model calibrated on held-out margins, and the plan with a note of that."""
    rows = np.flatnonzero(np.isfinite(margins).all(axis=1) & (targets.weights > 0))
    held_out = margins[rows], targets.values[rows], targets.weights[rows]
    try:
        if levels := _levels(plan):
            found = calibrate_quantiles(levels, *held_out, are_sorted=plan.sorts_quantiles)
        else:
            # Long tails make the middle of an interval cover too much, and yet need its variance.
            found = Calibration(scale=1.0, shift=calibrate_variance(*held_out).shift.clip(min=0))
    except ValueError:  # Too few rows were held out to tell.
        return ensemble, plan
    found = found._replace(shift=found.shift * (1.0 if is_forecast else COVERAGE_SHIFT_SHARE))
    reason = f"it is added to the margins, so that intervals cover on {len(rows):,} held-out rows"
    note = Setting("shift", found.shift.tolist(), "chosen", reason)
    return found.applied_to(ensemble), replace(plan, settings=(*plan.settings, note))


def _levels(plan: TrainingPlan) -> tuple[float, ...]:
    """Return each output's quantile, if the loss is of quantiles."""
    if isinstance(plan.leaves, QuantileLeaves):
        return tuple(np.broadcast_to(plan.leaves.alpha, len(plan.bias)).tolist())
    return plan.quantiles
