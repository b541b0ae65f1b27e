"""A portfolio from end to end: race the candidates, fit the survivors, and add them up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.boosting.booster import ensemble_of
from ternplug.boosting.pilot import MAX_RATE
from ternplug.boosting.rows import TrainingSet
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.errors import warn
from ternplug.model.ensemble import Ensemble
from ternplug.model.merging import weighted_sum
from ternplug.objectives.monitor import Monitor
from ternplug.plan import Choice, TrainingPlan
from ternplug.portfolio.candidates import make_candidates
from ternplug.portfolio.folds import make_folds
from ternplug.portfolio.members import Member, fit_members, plan_members
from ternplug.portfolio.race import FINAL_COST, Race
from ternplug.portfolio.reporting import report_stages
from ternplug.portfolio.sharing import SharedBins, count_at_once
from ternplug.portfolio.trials import Schedule
from ternplug.support.deadline import Deadline
from ternplug.support.progress import progress_bar

_LONG_FIT = 1.0  # seconds, after which a progress bar appears
# Of the time that is left after the race. The rest is for adding up the trees, and reporting.
_SHARE_TO_FIT, _SHARE_TO_FIT_WATCHED = 0.92, 0.7
_VARIED: tuple[Choice, ...] = (
    *("learning rate", "stages", "depth", "l2", "sample", "column sample", "borders", "decay"),
)


class PortfolioRecord(NamedTuple):
    """What `mode="best"` tried, and what rows got from fits that never saw them."""

    members: tuple[dict[str, Any], ...]
    margins: Floats | None = None  # (rows, outputs); a model's file does not hold them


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
        plan = plan.noting("early stopping", None, reason)
    monitor.report_only()

    with progress_bar("encoding", not monitor.is_silent, _LONG_FIT) as bar:
        folds, started = make_folds(train.rows, holdout), perf_counter()
        candidates = make_candidates(plan, train.rows.table)
        bins = SharedBins(plan, candidates, train)
        encoding_seconds, max_total = perf_counter() - started, _max_total(plan)
        race = Race(plan, train, candidates, folds, Schedule.of(plan, max_total), bar)
        race.run(encoding_seconds, deadline)

        out_of_fold = race.out_of_fold_margin()
        counts = race.blender.weighed(race.survivors, race.folds_run)
        share = _SHARE_TO_FIT_WATCHED if monitor.needs_staged_metrics else _SHARE_TO_FIT
        to_fit, n_at_once = deadline.part(share), count_at_once(plan, train)
        members = plan_members(plan, counts, race.schedule, max_total, n_at_once, to_fit)
        race.advance(doing := "fitting the members on all rows")
        members = fit_members(plan, members, bins, to_fit, lambda: race.advance(doing, FINAL_COST))

    stages = weighted_sum([(each.stages, each.weight) for each in members])
    used = replace(plan, n_stages=len(stages), learning_rate=members[0].learning_rate)
    own = ensemble_of(replace(used, start=None), bins.store, tuple(chain(*stages)), classes, {})
    n_kept = report_stages(plan, own, (train.rows, *evals), monitor, deadline)
    if monitor.scheduled_rate is not None:
        warn("a callback set the learning rate, without effect: it sees only the finished members")
    kept = tuple(chain(*stages[:n_kept]))
    ensemble = ensemble_of(used, bins.store, kept, classes, monitor.attributes)

    reason = f"each of the {len(members)} averaged models has its own: see members_"
    for choice in _VARIED:
        plan = plan.noting(choice, None, reason)
    return ensemble, plan, PortfolioRecord(tuple(_describe(race, members)), out_of_fold.T)


def _max_total(plan: TrainingPlan) -> float:
    """The most that rate × stages may be, given what the user set."""
    if "stages" not in plan.chosen:
        return np.inf
    is_set = "learning rate" in plan.chosen
    return plan.n_stages * max(plan.learning_rate, 0.0 if is_set else MAX_RATE)


def _describe(race: Race, members: list[Member]) -> Iterator[dict[str, Any]]:
    """A dropped candidate has a loss on fewer rows, so it is given beside the survivors' there."""
    member_of, blender = {each.entrant: each for each in members}, race.blender
    for entrant in race.entrants:
        member, folds = member_of.get(entrant), range(len(entrant.trials))
        yield entrant.candidate.about | {
            "folds": len(folds),
            "oof_loss": blender.loss({entrant: 1}, folds) if folds else np.nan,
            "portfolio_loss": blender.loss(dict.fromkeys(member_of, 1), folds) if folds else np.nan,
            "weight": member.weight if member else 0.0,
            "learning_rate": member.learning_rate if member else np.nan,
            "stages": len(member.stages) if member else 0,
            "seconds": sum(t.seconds for t in entrant.trials) + (member.seconds if member else 0.0),
        }
