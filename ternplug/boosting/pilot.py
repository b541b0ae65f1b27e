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
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.encoding.copies import find_originals
from ternplug.objectives.base import DerivativesError, Metric
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline

HELD_OUT = 0.2
MIN_ROWS, MIN_STAGES = 500, 50  # with fewer, the host's values stand
ENOUGH_HELD_OUT, MAX_PILOTS = 2000, 3  # a small table gets several pilots
MAX_REPEATED = 0.05  # of the rows: see `_rows_repeat`

PILOT_RATES = 0.1, 0.4  # between them, a pilot's rate is a hundredth of its total so far
PATIENCE = 3.0  # a pilot goes so far beyond twice its best total
MAX_PILOT_TOTAL = 80.0
STILL_LEARNING = 0.85  # a best total beyond this share of a pilot's limit is not the best
# More rows and a lower rate bear a higher total. Without a link, hessians do not shrink as the fit
# goes on, so overshooting costs less than stopping short.
STRETCH, STRETCH_WITHOUT_LINK = 1.15, 2.2

MIN_TOTAL = 2.0  # about what an intercept takes
FINE_RATE = 0.03  # below it, more stages gain next to nothing
MAX_RATE = 0.2  # or the host's
FEWEST_STAGES, MOST_STAGES = 100, 300  # or the host's number, if that is more

# Under a time limit.
SHARE_OF_TIME = 0.4  # beyond it, pilots go on only while there is time for the whole fit
HURRIED_RATE = 0.5  # the highest
_SLOWER_THAN_PILOT = 1.35  # a stage on all rows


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
    if not (
        _may_choose(plan, store.train, monitor) and (splits := _splits(store.train.rows, holdout))
    ):
        return plan
    # An eval set's history is expected to have the host's length.
    keeps_stages = "stages" in plan.chosen or bool(monitor.evals)
    most_stages = plan.n_stages if keeps_stages else max(plan.n_stages, MOST_STAGES)
    max_total = most_stages * max(plan.learning_rate, MAX_RATE)
    if _rows_repeat(store):
        max_total = plan.n_stages * plan.learning_rate
    share = deadline.part(SHARE_OF_TIME)

    def has_time(pace: float) -> bool:
        return bool(share.seconds_left) or deadline.allows(_SLOWER_THAN_PILOT * pace * most_stages)

    try:
        pilots = [
            _pilot(plan, store, rows, max_total, workers, has_time)
            for rows in splits
            if deadline.allows() and not deadline.has_cut
        ]
    except DerivativesError:  # the host's rate may be low enough
        return plan
    if not pilots:
        return plan
    found, pace = map(geometric_mean, zip(*pilots, strict=True))
    if found < MIN_TOTAL and holdout.follows_time(store.train.rows):
        return plan  # a shift in the latest rows can hide all that there is to learn

    total, n_stages = min(max(found, MIN_TOTAL), max_total), plan.n_stages
    if not keeps_stages:
        n_stages = min(max(math.ceil(total / FINE_RATE), FEWEST_STAGES), most_stages)
    rate = total / n_stages
    reason = f"on held-out rows, learning rate × number of trees did best at about {total:.3g}"
    if monitor.stops_early and rate < (least := min(FINE_RATE, plan.learning_rate)):
        rate, reason = least, f"{reason}, and early stopping ends the fit"
    n_needed = min(n_stages, math.ceil(total / rate))
    if (n_affordable := deadline.affordable(n_needed, _SLOWER_THAN_PILOT * pace)) < n_needed:
        rate = max(rate, min(total / max(n_affordable, 1), HURRIED_RATE))
        n_stages = min(n_stages, math.ceil(total / rate))
        reason = f"{reason}, and time_limit leaves time for about {n_affordable} trees"
    plan = replace(plan, learning_rate=float(f"{rate:.3g}"), n_stages=n_stages)
    plan = plan.noting("learning rate", plan.learning_rate, reason)
    return plan if keeps_stages else plan.noting("stages", n_stages, reason)


def _may_choose(plan: TrainingPlan, train: TrainingSet, monitor: Monitor) -> bool:
    """A hook gives no loss, and a model to continue may have seen the held-out rows."""
    is_set = "learning rate" in plan.chosen or monitor.scheduled_rate is not None
    n_rows = int(np.count_nonzero(train.targets.weights))
    is_large = n_rows >= MIN_ROWS and plan.n_stages >= MIN_STAGES
    return is_large and not is_set and plan.objective.is_pure and plan.start is None


def _rows_repeat(store: RowStore) -> bool:
    """Copies, and groups that were not declared, reward a pilot for learning rows by heart.

    New rows may repeat old ones just as often, or never. So a pilot may only lower the total.
    """
    rows, found = store.train.rows, store.encoding.groups
    if rows.groups is not None:
        return False
    groups = find_originals(rows) if found is None else found
    if groups is None:
        return False
    # A sample holds a row's copy only as often as it holds any row.
    return (
        1 - len(np.unique(groups)) / len(groups) > MAX_REPEATED * len(groups) / store.train.n_rows
    )


def _splits(rows: Dataset, holdout: Holdout) -> list[tuple[Ints, Ints]]:
    """The rows that each pilot trains on and holds out, if those can stand for new ones."""
    n_pilots = min(max(round(ENOUGH_HELD_OUT / holdout.share / rows.table.n_rows), 1), MAX_PILOTS)
    seeds = range(holdout.seed, holdout.seed + (1 if holdout.follows_time(rows) else n_pilots))
    try:
        splits = [replace(holdout, seed=seed).positions(rows) for seed in seeds]
    except ValueError:  # one group, or classes too small to share
        return []

    def is_typical(held_out: Ints) -> bool:
        own = rows.targets.take(held_out)
        share = own.total_weight / rows.targets.total_weight / holdout.share
        counted = own.values[own.weights > 0]
        return 0.25 < share < 2 and (own.pairs is not None or bool((counted != counted[0]).any()))

    return [(np.sort(trained), np.sort(held)) for trained, held in splits if is_typical(held)]


def _pilot(
    plan: TrainingPlan,
    store: RowStore,
    rows: tuple[Ints, Ints],
    most: float,
    workers: Workers,
    has_time: Callable[[float], bool],
) -> tuple[float, float]:
    """The best total for all the rows, which need not exceed `most`, and the seconds of a stage."""
    stretch = STRETCH_WITHOUT_LINK if plan.link == "identity" else STRETCH
    limit = min(most / stretch, MAX_PILOT_TOTAL)
    trained, held_out = rows
    metric = Metric("loss", plan.objective.held_out_loss, power=1)
    targets = store.train.targets.take(held_out)
    booster = Booster(plan, store.split(trained, held_out), workers)
    least, best = math.inf, 0.0
    while booster.total_rate < min(limit, 2 * best + PATIENCE):
        booster.add_stage(float(np.clip(booster.total_rate / 100, *PILOT_RATES)))
        if (loss := booster.rows.evals[0].measure(metric, targets)) < least:
            least, best = loss, booster.total_rate
        if not has_time(pace := booster.seconds_per_stage):
            limit = booster.total_rate
    if not math.isfinite(least):
        raise DerivativesError
    if best > STILL_LEARNING * limit:
        return min(max(max(stretch, 2) * limit, plan.n_stages * plan.learning_rate), most), pace
    return stretch * best, pace
