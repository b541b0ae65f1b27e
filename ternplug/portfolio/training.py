"""A portfolio from end to end: trying the candidates, fitting those kept, and adding them up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.boosting.booster import ensemble_of
from ternplug.boosting.folds import require_folds
from ternplug.boosting.reporting import report_stages
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.tuning import MAX_LEARNING_RATE
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.errors import warn
from ternplug.model.ensemble import Ensemble
from ternplug.model.merging import weighted_sum
from ternplug.objectives.monitor import Monitor
from ternplug.plan import Choice, TrainingPlan
from ternplug.portfolio.candidates import make_candidates
from ternplug.portfolio.halving import SuccessiveHalving
from ternplug.portfolio.members import Member, fit_members, plan_members
from ternplug.portfolio.sharing import SharedBins, count_parallel_fits
from ternplug.portfolio.trials import Schedule
from ternplug.portfolio.tuning import (
    MEMBER_COST_IN_TRIALS,
    MEMBERS_TIME_SHARE,
    MEMBERS_TIME_SHARE_WITH_STAGED_METRICS,
    PROGRESS_BAR_DELAY,
)
from ternplug.support.deadline import Deadline
from ternplug.support.progress import progress_bar

# Each member has its own value for these choices.
_VARIED: tuple[Choice, ...] = (
    "learning rate",
    "stages",
    "depth",
    "l2",
    "sample",
    "column sample",
    "borders",
    "decay",
)


class PortfolioRecord(NamedTuple):
    """What `mode="best"` tried, and the margins that rows got from fits that never saw them.

    A model's file holds the members, but not the margins.
    """

    members: tuple[dict[str, Any], ...]
    margins: Floats | None = None  # (rows, outputs)


def fit_portfolio(
    plan: TrainingPlan,
    train: TrainingSet,
    *,
    evals: Sequence[Dataset],
    classes: NDArray[Any] | None,
    monitor: Monitor,
    holdout: Holdout,
    deadline: Deadline,
) -> tuple[Ensemble, TrainingPlan, PortfolioRecord]:
    """Return the summed model, the fast mode's `plan` with notes of what varied, and the record."""
    if monitor.stops_early:
        reason = "the averaged models stop on their own folds, so eval sets are only reported"
        plan = plan.with_choice("early stopping", value=None, reason=reason)
    monitor.report_only()

    with progress_bar("encoding", is_wanted=not monitor.is_silent, delay=PROGRESS_BAR_DELAY) as bar:
        folds = require_folds(train.rows, holdout, mode="best")
        started = perf_counter()
        candidates = make_candidates(plan, train.rows.table)
        bins = SharedBins(plan, candidates, train)
        encoding_seconds = perf_counter() - started

        max_total = _max_total(plan)
        schedule = Schedule.of(plan, max_total)
        halving = SuccessiveHalving(plan, train, candidates, folds, schedule, bar)
        halving.run(encoding_seconds, deadline)
        out_of_fold = halving.out_of_fold_margin()
        counts = halving.blender.select_weights(halving.kept, halving.folds_run)

        is_staged = monitor.needs_staged_metrics
        share = MEMBERS_TIME_SHARE_WITH_STAGED_METRICS if is_staged else MEMBERS_TIME_SHARE
        fit_deadline = deadline.part(share)
        n_parallel = count_parallel_fits(plan, train)
        members = plan_members(plan, counts, schedule, max_total, n_parallel, deadline=fit_deadline)
        doing = "fitting the members on all rows"
        halving.advance(doing)
        on_fitted = partial(halving.advance, doing, work=MEMBER_COST_IN_TRIALS)
        members = fit_members(plan, members, bins, deadline=fit_deadline, on_fitted=on_fitted)

    stages = weighted_sum([(each.stages, each.weight) for each in members])
    used = replace(plan, n_stages=len(stages), learning_rate=members[0].learning_rate)
    trees = tuple(chain(*stages))
    new_model = ensemble_of(replace(used, start=None), bins.store, trees, classes, attributes={})
    n_kept = report_stages(plan, new_model, (train.rows, *evals), monitor, deadline)
    if monitor.scheduled_rate is not None:
        warn("a callback set the learning rate, without effect: it sees only the finished members")
    kept = tuple(chain(*stages[:n_kept]))
    ensemble = ensemble_of(used, bins.store, kept, classes, monitor.attributes)

    reason = f"each of the {len(members)} averaged models has its own: see members_"
    for choice in _VARIED:
        plan = plan.with_choice(choice, value=None, reason=reason)
    return ensemble, plan, PortfolioRecord(tuple(_describe(halving, members)), out_of_fold.T)


def _max_total(plan: TrainingPlan) -> float:
    """Return the most that rate × stages may be, given what the user set."""
    if "stages" not in plan.chosen:
        return np.inf
    is_set = "learning rate" in plan.chosen
    return plan.n_stages * max(plan.learning_rate, 0.0 if is_set else MAX_LEARNING_RATE)


def _describe(halving: SuccessiveHalving, members: list[Member]) -> Iterator[dict[str, Any]]:
    """Yield each candidate's row of `members_`.

    A dropped candidate has a loss on fewer folds, so the members' loss on those folds is given too.
    """
    member_of, blender = {each.tried: each for each in members}, halving.blender
    for tried in halving.tried:
        member, folds = member_of.get(tried), range(len(tried.trials))
        yield tried.candidate.description | {
            "folds": len(folds),
            "oof_loss": blender.loss({tried: 1}, folds) if folds else np.nan,
            "portfolio_loss": blender.loss(dict.fromkeys(member_of, 1), folds) if folds else np.nan,
            "weight": member.weight if member else 0.0,
            "learning_rate": member.learning_rate if member else np.nan,
            "stages": len(member.stages) if member else 0,
            "seconds": sum(t.seconds for t in tried.trials) + (member.seconds if member else 0.0),
        }
