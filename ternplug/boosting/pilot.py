"""Choosing the learning rate and the number of stages by a short fit on most of the rows.

What matters most is their product, the *total rate*: too little leaves signal behind, and too much
fits noise. A pilot finds the best total at a high rate, and the fit reaches it at a low one.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from ternplug.arrays import Ints
from ternplug.boosting.booster import Booster
from ternplug.boosting.rows import RowStore, TrainingSet
from ternplug.boosting.tuning import (
    MAX_CHOSEN_STAGES,
    MAX_LEARNING_RATE,
    MAX_PILOT_TOTAL,
    MAX_RAISED_RATE,
    MIN_CHOSEN_STAGES,
    MIN_TOTAL_RATE,
    PILOT_HELD_OUT_ROWS,
    PILOT_HELD_OUT_WEIGHT_RANGE,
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
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals
from ternplug.objectives.base import DerivativesError, Metric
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
    if not _may_choose(plan, store.train, monitor):
        return plan
    effort = QUICK_PILOT if plan.n_stages <= MAX_CHOSEN_STAGES else THOROUGH_PILOT
    splits = _holdout_splits(store.train.rows, holdout, effort.max_pilots)
    if not splits:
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
            _fit_pilot(plan, store, trained, held_out, max_total, effort, workers, has_time)
            for trained, held_out in splits
            if deadline.allows() and not deadline.has_skipped_work
        ]
    except DerivativesError:  # The host's rate may be low enough to train.
        return plan
    if not pilots:
        return plan
    found, seconds_per_stage = map(geometric_mean, zip(*pilots, strict=True))
    if found < MIN_TOTAL_RATE and holdout.follows_time(store.train.rows):
        return plan  # A shift in the latest rows can hide all that there is to learn.

    total, n_stages = min(max(found, MIN_TOTAL_RATE), max_total), plan.n_stages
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


def _may_choose(plan: TrainingPlan, train: TrainingSet, monitor: Monitor) -> bool:
    """Return whether a pilot may choose the learning rate.

    It may not under a hook, which gives no loss, or for a model to continue, which may have seen
    the held-out rows.
    """
    is_set = "learning rate" in plan.chosen or monitor.scheduled_rate is not None
    n_rows = int(np.count_nonzero(train.targets.weights))
    is_large = n_rows >= PILOT_MIN_ROWS and plan.n_stages >= PILOT_MIN_STAGES
    return is_large and not is_set and plan.objective.is_pure and plan.start is None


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


def _holdout_splits(rows: Dataset, holdout: Holdout, max_pilots: int) -> list[tuple[Ints, Ints]]:
    """Return the positions of the rows that each pilot trains on, and of those that it holds out.

    A split is left out if its held-out rows cannot stand for new ones.
    """
    n_wanted = round(PILOT_HELD_OUT_ROWS / holdout.share / rows.table.n_rows)
    n_pilots = 1 if holdout.follows_time(rows) else min(max(n_wanted, 1), max_pilots)
    seeds = range(holdout.seed, holdout.seed + n_pilots)
    try:
        splits = [replace(holdout, seed=seed).positions(rows) for seed in seeds]
    except ValueError:  # There is only one group, or the classes are too small to divide.
        return []

    def is_typical(held_out: Ints) -> bool:
        targets = rows.targets.take(held_out)
        relative_weight = targets.total_weight / rows.targets.total_weight / holdout.share
        counted = targets.values[targets.weights > 0]
        low, high = PILOT_HELD_OUT_WEIGHT_RANGE
        if not low < relative_weight < high:
            return False
        return targets.pairs is not None or bool((counted != counted[0]).any())

    return [(np.sort(trained), np.sort(held)) for trained, held in splits if is_typical(held)]


def _fit_pilot(
    plan: TrainingPlan,
    store: RowStore,
    trained: Ints,
    held_out: Ints,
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
    metric = Metric("loss", plan.objective.held_out_loss, power=1)
    targets = store.train.targets.take(held_out)
    booster = Booster(plan, store.split(trained, held_out), workers)
    best_loss, best_total = math.inf, 0.0
    while booster.total_rate < min(limit, effort.patience_factor * best_total + effort.patience):
        rate = float(np.clip(booster.total_rate / effort.total_per_rate, *effort.rate_range))
        booster.add_stage(rate)
        loss = booster.rows.evals[0].measure(metric, targets)
        if loss < best_loss:
            best_loss, best_total = loss, booster.total_rate
        seconds_per_stage = booster.seconds_per_stage
        if not has_time(seconds_per_stage):
            limit = booster.total_rate
    if not math.isfinite(best_loss):
        raise DerivativesError
    if best_total > STILL_LEARNING_SHARE * limit:
        total = max(max(factor, STILL_LEARNING_FACTOR) * limit, plan.n_stages * plan.learning_rate)
        return min(total, max_total), seconds_per_stage
    return factor * best_total, seconds_per_stage
