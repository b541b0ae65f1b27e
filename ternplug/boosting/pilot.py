"""Choosing the learning rate and the number of stages by a short fit on most of the rows.

What matters most is their product, the *total rate*: too little leaves signal behind, and too much
fits noise. A pilot finds the best total at a high rate, and the fit reaches it at a low one.
"""

import math
from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from ternplug.arrays import Ints
from ternplug.boosting.loop import BinnedData, Booster
from ternplug.data.holdout import Holdout
from ternplug.encoding.copies import find_originals
from ternplug.objectives.base import DerivativesError
from ternplug.objectives.monitor import Monitor, Watched
from ternplug.plan import Setting, TrainingPlan
from ternplug.workers import Workers

HELD_OUT = 0.2
MIN_ROWS, MIN_STAGES = 500, 50  # with fewer, the host's values stand
ENOUGH_HELD_OUT, MAX_PILOTS = 2000, 3  # a small table gets several pilots
PILOT_RATES = 0.1, 0.4  # between them, a pilot's rate is a hundredth of its total so far
MAX_PILOT_TOTAL = 80.0
NEAR_BEST = 0.005  # of the loss
# More rows and a lower rate bear a higher total. Overshooting costs little where hessians do not
# shrink as the fit goes on, and stopping short costs much.
STRETCH, STRETCH_WITHOUT_LINK = 1.2, 2.2
FINE_RATE = 0.03  # below it, more stages gain next to nothing
MAX_RATE = 0.2  # or the host's
FEWEST_STAGES, MOST_STAGES = 100, 300  # or the host's number, if that is more
MAX_REPEATED = 0.05  # of the rows


def run_pilot(
    plan: TrainingPlan, data: BinnedData, holdout: Holdout, workers: Workers
) -> TrainingPlan:
    """The plan with the rate and the stages that suit its rows, unless the user chose the rate."""
    if not _may_choose(plan, data):
        return plan
    # With an eval set, the stages are what its history is expected to have, and it may stop them.
    keeps_stages = "stages" in plan.chosen or bool(data.evals)
    most_stages = plan.n_stages if keeps_stages else max(plan.n_stages, MOST_STAGES)
    max_total = most_stages * max(plan.learning_rate, MAX_RATE)
    if _rows_repeat(data):
        max_total = plan.n_stages * plan.learning_rate
    try:
        totals = [
            _best_total(plan, data, parts, max_total, workers) for parts in _parts(data, holdout)
        ]
    except DerivativesError:  # the host's rate may be low enough
        return plan
    if not totals:
        return plan
    total = min(geometric_mean(totals), max_total)

    n_stages = plan.n_stages
    if not keeps_stages:
        n_stages = min(max(math.ceil(total / FINE_RATE), FEWEST_STAGES), most_stages)
    least_rate = min(FINE_RATE, plan.learning_rate) if plan.monitor.stops_early else 0.0
    rate = float(f"{max(total / n_stages, least_rate):.3g}")
    reason = f"held-out rows ask for a rate times stages of {total:.3g}"
    plan = plan.noting(Setting("learning rate", rate, "chosen", reason))
    if not keeps_stages:
        plan = plan.noting(Setting("stages", n_stages, "chosen", reason))
    return replace(plan, learning_rate=rate, n_stages=n_stages)


def _may_choose(plan: TrainingPlan, data: BinnedData) -> bool:
    """A hook gives no loss, and a model to continue may have seen the held-out rows."""
    is_set = "learning rate" in plan.chosen or plan.monitor.learning_rate is not None
    n_rows = int(np.count_nonzero(plan.targets.weights))
    is_large = n_rows >= MIN_ROWS and plan.n_stages >= MIN_STAGES
    return is_large and not is_set and plan.objective.is_pure and plan.start is None


def _rows_repeat(data: BinnedData) -> bool:
    """Copies, and groups that were not declared, reward a pilot for learning rows by heart.

    New rows may repeat old ones just as often, or never. So a pilot may only lower the total.
    """
    if data.train.groups is not None:
        return False
    groups = find_originals(data.train) if data.encoding.groups is None else data.encoding.groups
    return groups is not None and len(np.unique(groups)) < (1 - MAX_REPEATED) * len(groups)


def _parts(data: BinnedData, holdout: Holdout) -> list[tuple[Ints, Ints]]:
    """The rows that each pilot trains on and holds out. Few groups, or uneven ones, give none."""
    rows = data.train
    if rows.groups is not None and np.ptp(rows.groups) == 0:
        return []
    n_pilots = round(ENOUGH_HELD_OUT / (holdout.share * rows.table.n_rows))
    is_timed = rows.time is not None or holdout.rows_are_in_order
    seeds = range(
        holdout.seed, holdout.seed + (1 if is_timed else np.clip(n_pilots, 1, MAX_PILOTS))
    )
    splits = [replace(holdout, seed=seed).positions(rows) for seed in seeds]
    weights = rows.targets.weights
    return [
        (np.sort(trained), np.sort(held_out))
        for trained, held_out in splits
        if holdout.share / 4 < weights[held_out].sum() / weights.sum() < 2 * holdout.share
    ]


def _best_total(
    plan: TrainingPlan,
    data: BinnedData,
    parts: tuple[Ints, Ints],
    max_total: float,
    workers: Workers,
) -> float:
    """One pilot's estimate for all the rows."""
    stretch = STRETCH_WITHOUT_LINK if plan.link == "identity" else STRETCH
    limit = min(max_total / stretch, MAX_PILOT_TOTAL)
    trained, held_out = (plan.targets.take(rows) for rows in parts)
    monitor = Monitor(Watched("pilot", trained, ()))
    pilot = replace(plan, targets=trained, learning_rate=PILOT_RATES[0], monitor=monitor)
    booster = Booster(pilot, data.split(*parts), workers)

    total, best_total, least, losses = 0.0, 0.0, math.inf, {}
    while total < min(limit, 2 * best_total + 3):
        monitor.learning_rate = float(np.clip(total / 100, *PILOT_RATES))
        booster.add_stage()
        total += monitor.learning_rate
        losses[total] = loss = plan.objective.loss(booster.margins[1], held_out, workers)
        if loss < least:
            least, best_total = loss, total
    if not math.isfinite(least):
        raise DerivativesError
    if best_total > 0.85 * limit:  # it was still learning
        return (
            max_total
            if limit < MAX_PILOT_TOTAL
            else max(2.2 * limit, plan.n_stages * plan.learning_rate)
        )
    # The middle of the flat bottom is steadier than its lowest point.
    near = [total for total, loss in losses.items() if loss <= least + NEAR_BEST * abs(least)]
    return stretch * math.sqrt(near[0] * near[-1])
