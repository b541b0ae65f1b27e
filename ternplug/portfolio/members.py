"""Fitting the chosen members on all rows, each as far as its folds say.

One fit on all rows is about as accurate as the mean of five on the folds, at a fifth of the size.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import perf_counter

from ternplug.boosting.booster import Booster
from ternplug.boosting.pilot import HURRIED_RATE
from ternplug.compute.workers import Workers
from ternplug.model.merging import Stage
from ternplug.plan import TrainingPlan
from ternplug.portfolio.blending import Counts
from ternplug.portfolio.sharing import SharedBins, side_by_side
from ternplug.portfolio.trials import CandidateTrials, Schedule
from ternplug.support.deadline import Deadline

# More rows, a lower rate and a mean of models all bear a higher total. The longer the folds went
# on learning, the less there is to lose by overshooting, and least without a link: see the pilot.
TOTAL_PER_STRETCH = 10.0
LEAST_STRETCH, MOST_STRETCH, MOST_WITHOUT_LINK = 1.15, 1.5, 2.0
FINE_RATE = 0.05
FEWEST_STAGES, STAGES_OF_ALL = 60, 4000  # the second is shared by weight, to bound the model's size
_SLOWER_THAN_TRIAL = 1.3  # a stage on all rows
_ENOUGH_DONE = 0.7  # of its stages, or a member that the deadline cut short is left out


@dataclass(eq=False)
class Member:
    entrant: CandidateTrials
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
    n_at_once: int,
    deadline: Deadline,
) -> list[Member]:
    """The heaviest first."""
    members = []
    for entrant, count in sorted(counts.items(), key=lambda pair: -pair[1]):
        total = min(_total(plan, entrant, schedule), max_total)
        weight = count / sum(counts.values())
        n_stages = math.ceil(total / plan.learning_rate - 1e-6)
        if "learning rate" not in plan.chosen:
            most = max(STAGES_OF_ALL * weight, total / HURRIED_RATE)
            n_stages = math.ceil(min(max(total / FINE_RATE, FEWEST_STAGES), most))
        n_stages = max(min(n_stages, plan.n_stages) if "stages" in plan.chosen else n_stages, 1)
        members.append(_paced(plan, Member(entrant, weight, total / n_stages, n_stages), n_stages))

    seconds = sum(each.n_stages * _seconds_per_stage(each.entrant) for each in members)
    seconds /= min(n_at_once, len(members))
    share = deadline.affordable(100, seconds / 100) / 100
    return [_paced(plan, each, max(int(share * each.n_stages), 1)) for each in members]


def fit_members(
    plan: TrainingPlan,
    members: list[Member],
    bins: SharedBins,
    deadline: Deadline,
    on_fitted: Callable[[], None],
) -> list[Member]:
    """Those that the deadline left time for, with their trees and with weights that sum to 1."""

    def fit(member: Member, workers: Workers) -> None:
        if member is not members[0] and not deadline.allows():
            return
        started, candidate = perf_counter(), member.entrant.candidate
        own = replace(candidate.plan, learning_rate=member.learning_rate, n_stages=member.n_stages)
        booster = Booster(own, bins.view(candidate), workers)
        while booster.add_planned_stage(member.learning_rate, deadline):
            pass
        booster.check_outcome(booster.n_stages)
        trees, width = booster.trees(booster.n_stages), len(booster.grown) // booster.n_stages
        member.stages = [trees[first : first + width] for first in range(0, len(trees), width)]
        member.seconds = perf_counter() - started
        on_fitted()

    side_by_side(fit, members, plan, bins.store.train, deadline)
    kept = [each for each in members if len(each.stages) >= _ENOUGH_DONE * each.n_stages]
    total = sum(each.weight for each in kept or members[:1])
    return [replace(each, weight=each.weight / total) for each in kept or members[:1]]


def _total(plan: TrainingPlan, entrant: CandidateTrials, schedule: Schedule) -> float:
    if not entrant.trials:
        return plan.n_stages * plan.learning_rate
    found = schedule.total_at(entrant.best_check)
    last = entrant.trials[-1]
    if not last.is_whole and entrant.best_check == len(last.curve) - 1:  # the deadline stopped it
        return max(MOST_WITHOUT_LINK * found, plan.n_stages * plan.learning_rate)
    if entrant.best_check == len(schedule.checks) - 1:  # it was still learning
        return MOST_WITHOUT_LINK * found
    most = MOST_WITHOUT_LINK if plan.link == "identity" else MOST_STRETCH
    return found * min(max(found / TOTAL_PER_STRETCH, LEAST_STRETCH), most)


def _seconds_per_stage(entrant: CandidateTrials) -> float:
    return _SLOWER_THAN_TRIAL * fmean([each.seconds_per_stage for each in entrant.trials] or [0.0])


def _paced(plan: TrainingPlan, member: Member, n_stages: int) -> Member:
    """With so many stages, and as near to the same total as the rate may bring it."""
    rate = member.learning_rate * member.n_stages / n_stages
    rate = min(rate, max(HURRIED_RATE, plan.learning_rate))
    is_set = "learning rate" in plan.chosen
    return replace(member, learning_rate=plan.learning_rate if is_set else rate, n_stages=n_stages)
