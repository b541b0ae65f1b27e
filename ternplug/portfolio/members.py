"""Fitting the chosen members on all rows, each as far as its folds say.

One fit on all rows is about as accurate as the mean of five on the folds, at a fifth of the size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter

from ternplug.boosting.booster import Booster
from ternplug.boosting.tuning import MAX_RAISED_RATE
from ternplug.compute.workers import Workers
from ternplug.model.merging import Stage
from ternplug.plan import TrainingPlan
from ternplug.portfolio.blending import Counts
from ternplug.portfolio.sharing import SharedBins, fit_in_parallel
from ternplug.portfolio.trials import CandidateTrials, Schedule
from ternplug.portfolio.tuning import (
    MAX_MEMBER_TOTAL_FACTOR,
    MAX_MEMBER_TOTAL_FACTOR_WITHOUT_LINK,
    MAX_PORTFOLIO_STAGES,
    MEMBER_RATE,
    MEMBER_TOTAL_PER_FACTOR,
    MIN_FINISHED_SHARE,
    MIN_MEMBER_STAGES,
    MIN_MEMBER_TOTAL_FACTOR,
    STAGE_TIME_OVER_TRIAL,
)
from ternplug.support.deadline import Deadline


@dataclass(eq=False)
class Member:
    """A candidate that is part of the final model. Its fit fills in `stages` and `seconds`."""

    tried: CandidateTrials
    weight: float
    learning_rate: float
    n_stages: int
    stages: list[Stage] = field(default_factory=list)
    seconds: float = 0.0


def plan_members(
    plan: TrainingPlan,
    counts: Counts,
    schedule: Schedule,
    max_total: float,
    n_parallel: int,
    deadline: Deadline,
) -> list[Member]:
    """Return the members, the heaviest first, each with its learning rate and number of stages.

    If the deadline is too near, all of them lose the same share of their stages.
    """
    members = []
    for tried, count in sorted(counts.items(), key=lambda pair: -pair[1]):
        total = min(_total_rate(plan, tried, schedule), max_total)
        weight = count / sum(counts.values())
        # The small allowance keeps a rounding error from adding a stage.
        n_stages = math.ceil(total / plan.learning_rate - 1e-6)
        if "learning rate" not in plan.chosen:
            max_stages = max(MAX_PORTFOLIO_STAGES * weight, total / MAX_RAISED_RATE)
            n_stages = math.ceil(min(max(total / MEMBER_RATE, MIN_MEMBER_STAGES), max_stages))
        if "stages" in plan.chosen:
            n_stages = min(n_stages, plan.n_stages)
        n_stages = max(n_stages, 1)
        member = Member(tried, weight, learning_rate=total / n_stages, n_stages=n_stages)
        members.append(_with_stages(plan, member, n_stages))

    seconds = sum(each.n_stages * _seconds_per_stage(each.tried) for each in members)
    seconds /= min(n_parallel, len(members))
    # The share of the work that there is time for is found in whole percent.
    share = deadline.affordable(100, seconds / 100) / 100
    return [_with_stages(plan, each, max(int(share * each.n_stages), 1)) for each in members]


def fit_members(
    plan: TrainingPlan,
    members: list[Member],
    bins: SharedBins,
    deadline: Deadline,
    on_fitted: Callable[[], None],
) -> list[Member]:
    """Fit the members, and return those that the deadline left time for.

    They come with their trees, and with weights that sum to 1. The first member is always fitted.
    """

    def fit(member: Member, workers: Workers) -> None:
        if member is not members[0] and not deadline.allows():
            return
        started = perf_counter()
        candidate = member.tried.candidate
        member_plan = replace(
            candidate.plan, learning_rate=member.learning_rate, n_stages=member.n_stages
        )
        booster = Booster(member_plan, bins.view(candidate), workers)
        while not (booster.n_stages and booster.is_done(deadline)):
            booster.add_planned_stage(member.learning_rate)
        booster.check_outcome(booster.n_stages)
        trees, width = booster.trees(booster.n_stages), len(booster.grown) // booster.n_stages
        member.stages = [trees[first : first + width] for first in range(0, len(trees), width)]
        member.seconds = perf_counter() - started
        on_fitted()

    fit_in_parallel(fit, members, plan, bins.store.train, deadline)
    finished = [each for each in members if len(each.stages) >= MIN_FINISHED_SHARE * each.n_stages]
    kept = finished or members[:1]
    total = sum(each.weight for each in kept)
    return [replace(each, weight=each.weight / total) for each in kept]


def _total_rate(plan: TrainingPlan, tried: CandidateTrials, schedule: Schedule) -> float:
    """Return the total rate of a candidate's fit on all the rows, given its trials' best."""
    if not tried.trials:
        return plan.n_stages * plan.learning_rate
    found = schedule.total_at(tried.best_check)
    last = tried.trials[-1]
    largest_factor = MAX_MEMBER_TOTAL_FACTOR_WITHOUT_LINK
    if not last.is_whole and tried.best_check == len(last.curve) - 1:  # The deadline stopped it.
        return max(largest_factor * found, plan.n_stages * plan.learning_rate)
    if tried.best_check == len(schedule.checks) - 1:  # It was still learning.
        return largest_factor * found
    max_factor = largest_factor if plan.link == "identity" else MAX_MEMBER_TOTAL_FACTOR
    return found * min(max(found / MEMBER_TOTAL_PER_FACTOR, MIN_MEMBER_TOTAL_FACTOR), max_factor)


def _seconds_per_stage(tried: CandidateTrials) -> float:
    return STAGE_TIME_OVER_TRIAL * fmean([each.seconds_per_stage for each in tried.trials] or [0.0])


def _with_stages(plan: TrainingPlan, member: Member, n_stages: int) -> Member:
    """Return the member with `n_stages`, at the allowed rate that best keeps its total rate."""
    rate = member.learning_rate * member.n_stages / n_stages
    rate = min(rate, max(MAX_RAISED_RATE, plan.learning_rate))
    is_set = "learning rate" in plan.chosen
    return replace(member, learning_rate=plan.learning_rate if is_set else rate, n_stages=n_stages)
