"""Fitting a candidate on one fold after another, to learn its loss and where it should stop.

As in a pilot, the rate is high, and what is sought is the total rate: see `boosting.pilot`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Numbers
from ternplug.boosting.booster import Booster
from ternplug.boosting.pilot import MAX_PILOT_TOTAL
from ternplug.boosting.rows import RowStore
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import DerivativesError
from ternplug.objectives.subsets import on_rows
from ternplug.plan import TrainingPlan
from ternplug.portfolio.candidates import Candidate
from ternplug.portfolio.folds import TrialFold
from ternplug.support.deadline import Deadline

RATES = 0.12, 0.4  # between them, the rate is a hundredth of the total so far
CHECK_EVERY = 1.22  # the loss is measured whenever the total has grown by this factor
_USUAL_TOTAL = 20.0
_LEAST_TOTAL = 4.0  # early trees are noisy, so a lowest loss before it proves nothing

Loss = Callable[[Floats | Numbers], float]  # of a fold's held-out rows, from their margins


class Schedule(NamedTuple):
    """The rate of each stage, and after how many stages the loss is measured."""

    rates: Floats
    checks: list[int]

    @classmethod
    def of(cls, plan: TrainingPlan, max_total: float) -> Self:
        """Never finer than the final fit may be, or the folds would flatter it."""
        least = plan.learning_rate if "learning rate" in plan.chosen else 0.0
        if "stages" in plan.chosen:
            least = max(least, min(max_total, _USUAL_TOTAL) / plan.n_stages)
        rates: list[float] = []
        checks: list[int] = []
        total, goal, end = 0.0, 0.5, min(max_total, MAX_PILOT_TOTAL)
        while not (checks and total >= end * (1 - 1e-9)):
            rates.append(min(max(float(np.clip(total / 100, *RATES)), least), end - total))
            if (total := total + rates[-1]) >= min(goal, end * (1 - 1e-9)):
                checks.append(len(rates))
                goal = total * CHECK_EVERY
        return cls(np.array(rates), checks)

    def total_at(self, check: int) -> float:
        return float(self.rates[: self.checks[check]].sum())


class Trial(NamedTuple):
    """One fit on one fold."""

    curve: list[float]  # the held-out rows' loss at each check
    weight: float  # of the curve, among those of other folds
    margin: Numbers  # of the held-out rows, where the folds before had their lowest loss
    seconds: float
    seconds_per_stage: float
    is_whole: bool  # the deadline did not cut it short


@dataclass(eq=False)
class CandidateTrials:
    """A candidate, and its trials on the first so many folds."""

    candidate: Candidate
    trials: list[Trial] = field(default_factory=list)

    @property
    def best_check(self) -> int:
        return _lowest([(trial.curve, trial.weight) for trial in self.trials])


def held_out_loss(plan: TrainingPlan, all_targets: Targets, fold: TrialFold) -> Loss:
    objective = on_rows(plan.objective, all_targets, fold.held_out, plan.bias)
    targets = all_targets.take(fold.held_out)

    def loss(margin: Floats | Numbers) -> float:
        value = objective.held_out_loss(
            np.ascontiguousarray(margin, np.float64), targets, Workers()
        )
        return value if math.isfinite(value) else math.inf

    return loss


def run_trial(
    entrant: CandidateTrials,
    *,
    fold: TrialFold,
    store: RowStore,
    all_targets: Targets,
    loss: Loss,
    schedule: Schedule,
    workers: Workers,
    deadline: Deadline,
) -> Trial:
    """Train until the loss over this fold and those before it has passed its lowest."""
    started, plan, earlier = perf_counter(), entrant.candidate.plan, entrant.trials
    objective = on_rows(plan.objective, all_targets, fold.trained, plan.bias)
    plan = replace(plan, objective=objective, seed=plan.seed + (len(earlier) << 32))
    booster = Booster(plan, store, workers)
    held_out = booster.rows.evals[0]
    # A fold of time that has few rows to train on says little of the fit on all.
    weight = store.train.targets.total_weight**2 * len(fold.held_out)
    curve: list[float] = []
    curves = [*((each.curve, each.weight) for each in earlier), (curve, weight)]
    agreed, patience = (entrant.best_check, 1) if earlier else (0, 2)
    margin, is_whole = held_out.margin.astype(np.float32), True
    for check, n_stages in enumerate(schedule.checks):
        try:
            while booster.n_stages < n_stages and is_whole:
                booster.add_stage(float(schedule.rates[booster.n_stages]))
                is_whole = deadline.allows()
        except DerivativesError:  # the final fit's lower rate may be safe
            if not curve:
                raise
            break
        curve.append(loss(held_out.margin))
        if check <= (agreed if earlier else _lowest(curves)):
            margin = held_out.margin.astype(np.float32)
        has_passed = check >= max(_lowest(curves) + patience, agreed)
        if not is_whole or (has_passed and booster.total_rate >= _LEAST_TOTAL):
            break
    seconds = perf_counter() - started
    return Trial(curve, weight, margin, seconds, seconds / booster.n_stages, is_whole)


def _lowest(curves: list[tuple[list[float], float]]) -> int:
    """The check at which the weighted sum is least. A curve that has ended goes on rising."""
    length, total = max(len(curve) for curve, _ in curves), 0.0
    for curve, weight in curves:
        losses = np.minimum(curve, 1e100)
        rise = max(losses[-1] - losses[-2], 0.0) if len(curve) > 1 else 0.0
        rest = losses[-1] + rise * np.arange(1, length - len(curve) + 1)
        total = total + weight * np.append(losses, rest)
    return int(np.argmin(total))
