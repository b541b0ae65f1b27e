"""Letting the latest rows decide which parts of their dates a forecast may read.

Elapsed time lets trees follow a trend, but also learn the last days' accidents and carry them
forward. A day of the month or of the year brings such accidents back in the next cycle.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from ternplug.arrays import Floats
from ternplug.boosting.folds import TrialFold
from ternplug.boosting.held_out import FoldStore, HeldOutFit, latest_periods
from ternplug.boosting.pilot import can_pilot, may_choose_rate
from ternplug.boosting.rows import RowStore, TrainingSet
from ternplug.boosting.tuning import (
    CLOCK_CORRELATION,
    CLOCK_SAMPLE_ROWS,
    MAX_PILOT_TOTAL,
    MAX_ROWS_FOR_PERIODS,
    MIN_TOTAL_RATE,
    N_PILOT_PERIODS,
    PILOT_TIME_SHARE,
    ROUGH_PILOT,
    UNUSED_PARTS_ERRORS,
    UNUSED_TREND_ERRORS,
)
from ternplug.compute.workers import Workers
from ternplug.data.date_parts import DatePart, PartName
from ternplug.data.holdout import Holdout
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Dataset
from ternplug.encoding.features import NumericFeature
from ternplug.objectives.base import DerivativesError
from ternplug.objectives.monitor import Monitor
from ternplug.plan import Setting, TrainingPlan
from ternplug.support.deadline import Deadline

# Each of these sets of parts is left out in turn, and must then gain this many standard errors.
_TRIED: dict[frozenset[PartName], float] = {
    frozenset({"elapsed"}): UNUSED_TREND_ERRORS,
    frozenset({"day", "day_of_year"}): UNUSED_PARTS_ERRORS,
    frozenset({"day", "day_of_year", "month"}): UNUSED_PARTS_ERRORS,
    frozenset({"elapsed", "day", "day_of_year", "month"}): UNUSED_PARTS_ERRORS,
}


def choose_date_parts(
    plan: TrainingPlan,
    train: TrainingSet,
    get_store: Callable[[], RowStore],
    *,
    monitor: Monitor,
    holdout: Holdout,
    workers: Workers,
    deadline: Deadline,
) -> TrainingPlan:
    """Return the plan without the parts that clearly made the latest periods' forecasts worse."""
    if not (holdout.follows_time(train.rows) and can_pilot(plan, train)):
        return plan
    parts = _parts_of_time(plan, train.rows)
    candidates = {
        unused: n_errors
        for names, n_errors in _TRIED.items()
        if (unused := frozenset(at for at, name in parts.items() if name in names))
    }
    periods = latest_periods(get_store(), holdout) if candidates else []
    if len(periods) < N_PILOT_PERIODS:
        return plan
    folds = [FoldStore.of(get_store(), _thinned(period, train)) for period in periods]
    # A fit whose length is fixed may go on to learn accidents long after its best stage.
    is_fixed = not (may_choose_rate(plan, train, monitor) or monitor.stops_early)
    total = min(plan.n_stages * plan.learning_rate, MAX_PILOT_TOTAL)
    own_deadline = deadline.part(PILOT_TIME_SHARE)

    def losses_without(unused: frozenset[int]) -> Floats:
        fit = HeldOutFit(_without(plan, unused), folds, ROUGH_PILOT, workers)
        curve: list[Floats] = []
        while not curve or (fit.total_rate < total and (is_fixed or not fit.has_passed_best)):
            if not own_deadline.allows():
                return np.full(len(folds), np.nan)
            losses = fit.add_stages()
            # A fit that has hardly begun would not show what harm its columns can do.
            if fit.total_rate >= min(total, MIN_TOTAL_RATE):
                curve.append(losses)
        return curve[-1] if is_fixed else min(curve, key=fit.mean_of)

    try:
        whole = losses_without(frozenset())
        gains = {unused: whole - losses_without(unused) for unused in candidates}
    except DerivativesError:  # The plan's own rate may be low enough to train.
        return plan
    clear = [unused for unused, gain in gains.items() if _is_clear(gain, candidates[unused])]
    if not clear:
        return plan
    unused = max(clear, key=lambda each: gains[each].mean())
    names = [train.rows.table.schema.part_name(column) for column in sorted(unused)]
    note = Setting("unused parts", names, "chosen", "the latest rows were forecast better without")
    return replace(_without(plan, unused), settings=(*plan.settings, note))


def _parts_of_time(plan: TrainingPlan, rows: Dataset) -> dict[int, PartName]:
    """Return the columns that tell the rows' time, each with the name of the part that it is.

    A plain number that rises with the time counts as elapsed time. A column with a monotone
    constraint is left to it.
    """
    table = rows.table
    sample = table.sampled_rows(CLOCK_SAMPLE_ROWS)
    times = pd.Series(sample if rows.time is None else rows.time[sample]).rank()
    numeric = {each.column for each in plan.encoding.features if isinstance(each, NumericFeature)}

    def is_clock(column: int) -> bool:
        if isinstance(table.columns[column], SparseNumbers) or column in plan.tree.monotone:
            return False
        ranks = pd.Series(table.sampled_numbers(column, sample)).rank()
        with np.errstate(all="ignore"):
            return ranks.count() > len(ranks) / 2 and abs(ranks.corr(times)) > CLOCK_CORRELATION

    sources, columns = table.schema.sources, table.schema.columns
    clocks = set(filter(is_clock, numeric.intersection(sources)))
    return {
        at: "elapsed" if at in clocks else cast(DatePart, columns[at].date_part).name
        for at in numeric
        if sources[at] in clocks
    }


def _thinned(fold: TrialFold, train: TrainingSet) -> TrialFold:
    """Return evenly spaced rows of a large table's fold, unless they form queries."""
    step = math.ceil(train.n_rows / MAX_ROWS_FOR_PERIODS) if train.targets.queries is None else 1
    return TrialFold(fold.trained[::step], fold.held_out[::step])


def _without(plan: TrainingPlan, columns: frozenset[int]) -> TrainingPlan:
    return replace(plan, tree=replace(plan.tree, unused_columns=columns))


def _is_clear(gains: Floats, n_errors: float) -> bool:
    error = gains.std(ddof=1) / math.sqrt(len(gains))
    return bool(gains.mean() > n_errors * error)
