"""Choosing the learning rate and the number of stages by a short fit on most of the rows.

What matters most is their product, the *total rate*: too little leaves signal behind, and too much
fits noise. A pilot finds the best total at a high rate, and the fit reaches it at a low one.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from ternplug.boosting.folds import TrialFold
from ternplug.boosting.held_out import FoldStore, HeldOutFit, is_typical, latest_periods
from ternplug.boosting.rows import RowStore, TrainingSet
from ternplug.boosting.tuning import (
    MAX_CHOSEN_STAGES,
    MAX_LEARNING_RATE,
    MAX_PILOT_TOTAL,
    MAX_RAISED_RATE,
    MAX_ROWS_FOR_PERIODS,
    MIN_CHOSEN_STAGES,
    MIN_FORECAST_TOTAL_RATE,
    MIN_TOTAL_RATE,
    PILOT_HELD_OUT_ROWS,
    PILOT_MAX_REPEATED_SHARE,
    PILOT_MIN_ROWS,
    PILOT_MIN_STAGES,
    PILOT_TIME_SHARE,
    PILOT_TOTAL_FACTOR,
    PILOT_TOTAL_FACTOR_WITHOUT_LINK,
    QUICK_PILOT,
    SINGLE_MODEL_RATE,
    STAGE_TIME_OVER_PILOT,
    STILL_LEARNING_FACTOR,
    STILL_LEARNING_SHARE,
    THOROUGH_PILOT,
    PilotEffort,
)
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.encoding.copies import find_originals
from ternplug.objectives.base import DerivativesError
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline


def run_pilot(
    plan: TrainingPlan,
    store: RowStore,
    *,
    monitor: Monitor,
    holdout: Holdout,
    workers: Workers,
    deadline: Deadline,
) -> TrainingPlan:
    """Return the plan with a rate and stages that suit its rows, unless the user chose the rate."""
    if not may_choose_rate(plan, store.train, monitor):
        return plan
    effort = QUICK_PILOT if plan.n_stages <= MAX_CHOSEN_STAGES else THOROUGH_PILOT
    pilot_folds = _pilot_folds(store, holdout, effort.max_pilots)
    if not pilot_folds:
        return plan
    # An eval set's history is expected to have the host's length.
    keeps_stages = "stages" in plan.chosen or bool(monitor.evals)
    max_stages = plan.n_stages if keeps_stages else max(plan.n_stages, MAX_CHOSEN_STAGES)
    max_total = max_stages * max(plan.learning_rate, MAX_LEARNING_RATE)
    if _rows_repeat(store):
        max_total = plan.n_stages * plan.learning_rate
    pilot_deadline = deadline.part(PILOT_TIME_SHARE)

    def has_time(seconds_per_stage: float) -> bool:
        whole_fit = STAGE_TIME_OVER_PILOT * seconds_per_stage * max_stages
        return bool(pilot_deadline.seconds_left) or deadline.allows(whole_fit)

    try:
        pilots = [
            _fit_pilot(plan, store, folds, max_total, effort, workers, has_time)
            for folds in pilot_folds
            if deadline.allows() and not deadline.has_skipped_work
        ]
    except DerivativesError:  # The host's rate may be low enough to train.
        return plan
    if not pilots:
        return plan
    found, seconds_per_stage = map(geometric_mean, zip(*pilots, strict=True))
    is_forecast = holdout.follows_time(store.train.rows)
    if is_forecast and found < MIN_TOTAL_RATE and len(pilot_folds[0]) == 1:
        return plan  # A shift in a single period can hide all that there is to learn.
    min_total = MIN_FORECAST_TOTAL_RATE if is_forecast else MIN_TOTAL_RATE

    total, n_stages = min(max(found, min_total), max_total), plan.n_stages
    if not keeps_stages:
        n_stages = min(max(math.ceil(total / SINGLE_MODEL_RATE), MIN_CHOSEN_STAGES), max_stages)
    rate = total / n_stages
    reason = f"on held-out rows, learning rate × number of trees did best at about {total:.3g}"
    min_rate = min(SINGLE_MODEL_RATE, plan.learning_rate)
    if monitor.stops_early and rate < min_rate:
        rate, reason = min_rate, f"{reason}, and early stopping ends the fit"
    n_needed = min(n_stages, math.ceil(total / rate))
    n_affordable = deadline.affordable(n_needed, STAGE_TIME_OVER_PILOT * seconds_per_stage)
    if n_affordable < n_needed:
        rate = max(rate, min(total / max(n_affordable, 1), MAX_RAISED_RATE))
        n_stages = min(n_stages, math.ceil(total / rate))
        reason = f"{reason}, and time_limit leaves time for about {n_affordable} trees"
    plan = replace(plan, learning_rate=float(f"{rate:.3g}"), n_stages=n_stages)
    plan = plan.with_choice("learning rate", plan.learning_rate, reason)
    return plan if keeps_stages else plan.with_choice("stages", n_stages, reason)


def may_choose_rate(plan: TrainingPlan, train: TrainingSet, monitor: Monitor) -> bool:
    """Return whether a pilot may choose the learning rate."""
    is_set = "learning rate" in plan.chosen or monitor.scheduled_rate is not None
    return not is_set and can_pilot(plan, train)


def can_pilot(plan: TrainingPlan, train: TrainingSet) -> bool:
    """Return whether held-out rows can judge the plan, and the fit is large enough to repay that.

    They cannot judge a hook, which gives no loss, or a model to continue, which may have seen them.
    """
    n_rows = int(np.count_nonzero(train.targets.weights))
    is_large = n_rows >= PILOT_MIN_ROWS and plan.n_stages >= PILOT_MIN_STAGES
    return is_large and plan.objective.is_pure and plan.start is None


def _rows_repeat(store: RowStore) -> bool:
    """Return whether many training rows are copies, or fall in groups that were not declared.

    Such rows reward a pilot for memorising them. New rows may repeat old ones just as often, or
    never, so a pilot may then only lower the total.
    """
    rows, found = store.train.rows, store.encoding.groups
    if rows.groups is not None:
        return False
    groups = find_originals(rows) if found is None else found
    if groups is None:
        return False
    repeated_share = 1 - len(np.unique(groups)) / len(groups)
    # A sample holds a row's copy only as often as it holds any row.
    return repeated_share > PILOT_MAX_REPEATED_SHARE * len(groups) / store.train.n_rows


def _pilot_folds(store: RowStore, holdout: Holdout, max_pilots: int) -> list[list[TrialFold]]:
    """Return the folds of each pilot, as far as their held-out rows can stand for new ones."""
    rows = store.train.rows
    if holdout.follows_time(rows):
        periods = latest_periods(store, holdout)
        periods = periods[:1] if store.train.n_rows > MAX_ROWS_FOR_PERIODS else periods
        return [periods] if periods else []
    n_wanted = round(PILOT_HELD_OUT_ROWS / holdout.share / rows.table.n_rows)
    seeds = range(holdout.seed, holdout.seed + min(max(n_wanted, 1), max_pilots))
    try:
        splits = [replace(holdout, seed=seed).positions(rows) for seed in seeds]
    except ValueError:  # There is only one group, or the classes are too small to divide.
        return []
    folds = (TrialFold(*map(np.sort, split)) for split in splits)
    return [[fold] for fold in folds if is_typical(rows, fold.held_out, holdout.share)]


def _fit_pilot(
    plan: TrainingPlan,
    store: RowStore,
    folds: Sequence[TrialFold],
    max_total: float,
    effort: PilotEffort,
    workers: Workers,
    has_time: Callable[[float], bool],
) -> tuple[float, float]:
    """Return the best total rate for a fit on all the rows, and the seconds that a stage took.

    The search does not go beyond `max_total`. It also ends once `has_time`, which is given the
    seconds per stage, returns False.
    """
    factor = PILOT_TOTAL_FACTOR_WITHOUT_LINK if plan.link == "identity" else PILOT_TOTAL_FACTOR
    limit = min(max_total / factor, MAX_PILOT_TOTAL)
    fit = HeldOutFit(plan, [FoldStore.of(store, fold) for fold in folds], effort, workers)
    while fit.total_rate < limit and not fit.has_passed_best:
        fit.add_stages()
        if not has_time(fit.seconds_per_stage):
            limit = fit.total_rate
    best_total, seconds_per_stage = fit.best_total, fit.seconds_per_stage
    if not best_total:  # No loss was finite.
        raise DerivativesError
    if best_total > STILL_LEARNING_SHARE * limit:
        total = max(max(factor, STILL_LEARNING_FACTOR) * limit, plan.n_stages * plan.learning_rate)
        return min(total, max_total), seconds_per_stage
    return factor * best_total, seconds_per_stage
