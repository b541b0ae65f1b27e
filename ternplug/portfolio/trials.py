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
from ternplug.boosting.folds import TrialFold
from ternplug.boosting.rows import RowStore
from ternplug.boosting.tuning import MAX_PILOT_TOTAL
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import DerivativesError
from ternplug.objectives.subsets import on_rows
from ternplug.plan import TrainingPlan
from ternplug.portfolio.candidates import Candidate
from ternplug.portfolio.tuning import (
    CHECK_GROWTH_FACTOR,
    FIRST_CHECK_TOTAL,
    FIRST_TRIAL_PATIENCE,
    LATER_TRIAL_PATIENCE,
    MIN_TRIAL_TOTAL,
    TRIAL_RATE_RANGE,
    TRIAL_TOTAL_PER_RATE,
    USUAL_TOTAL_RATE,
)
from ternplug.support.deadline import Deadline

# A fold's loss is a function of the margins of its held-out rows.
HeldOutLoss = Callable[[Floats | Numbers], float]


class Schedule(NamedTuple):
    """The learning rate of each stage, and the numbers of stages at which the loss is checked."""

    rates: Floats
    checks: list[int]

    @classmethod
    def of(cls, plan: TrainingPlan, max_total: float) -> Self:
        """Return the schedule of all the trials, which ends at a total rate of at most `max_total`.

        Its rates are never lower than the final fit's may be, or the folds would flatter that fit.
        """
        floor = plan.learning_rate if "learning rate" in plan.chosen else 0.0
        if "stages" in plan.chosen:
            floor = max(floor, min(max_total, USUAL_TOTAL_RATE) / plan.n_stages)
        min_rate, max_rate = TRIAL_RATE_RANGE
        end = min(max_total, MAX_PILOT_TOTAL)
        almost_end = end * (1 - 1e-9)  # The sum of the rates may fall short by a rounding error.
        rates: list[float] = []
        checks: list[int] = []
        total, next_check = 0.0, FIRST_CHECK_TOTAL
        while not (checks and total >= almost_end):
            rate = float(np.clip(total / TRIAL_TOTAL_PER_RATE, min_rate, max_rate))
            rates.append(min(max(rate, floor), end - total))
            total += rates[-1]
            if total >= min(next_check, almost_end):
                checks.append(len(rates))
                next_check = total * CHECK_GROWTH_FACTOR
        return cls(np.array(rates), checks)

    def total_at(self, check: int) -> float:
        """Return the sum of the rates up to this check."""
        return float(self.rates[: self.checks[check]].sum())


class Trial(NamedTuple):
    """One fit on one fold."""

    # The curve holds the loss of the held-out rows at each check.
    curve: list[float]
    # The curve has this weight among those of the other folds.
    weight: float
    # The held-out rows had these margins at the check where the earlier folds had their lowest loss
    # or, on the first fold, where its own loss was lowest.
    margin: Numbers
    seconds: float
    seconds_per_stage: float
    # A trial is whole unless the deadline cut it short.
    is_whole: bool


@dataclass(eq=False)
class CandidateTrials:
    """A candidate, and its trial on each fold that it has run so far."""

    candidate: Candidate
    trials: list[Trial] = field(default_factory=list)

    @property
    def best_check(self) -> int:
        """The check at which the loss over all the trials is lowest."""
        return _best_check([(trial.curve, trial.weight) for trial in self.trials])


def held_out_loss(plan: TrainingPlan, all_targets: Targets, fold: TrialFold) -> HeldOutLoss:
    """Return the loss function of a fold's held-out rows. It gives infinity in place of NaN."""
    objective = on_rows(plan.objective, all_targets, fold.held_out, plan.bias)
    targets = all_targets.take(fold.held_out)

    def loss(margin: Floats | Numbers) -> float:
        value = objective.held_out_loss(
            np.ascontiguousarray(margin, np.float64), targets, Workers()
        )
        return value if math.isfinite(value) else math.inf

    return loss


def run_trial(
    tried: CandidateTrials,
    *,
    fold: TrialFold,
    store: RowStore,
    all_targets: Targets,
    loss: HeldOutLoss,
    schedule: Schedule,
    workers: Workers,
    deadline: Deadline,
) -> Trial:
    """Train until the loss over this fold and those before it has passed its lowest."""
    started = perf_counter()
    plan, earlier = tried.candidate.plan, tried.trials
    objective = on_rows(plan.objective, all_targets, fold.trained, plan.bias)
    plan = replace(plan, objective=objective, seed=plan.seed + (len(earlier) << 32))
    booster = Booster(plan, store, workers)
    held_out = booster.rows.evals[0]
    # A fold of time that has few rows to train on says little of the fit on all.
    weight = store.train.targets.total_weight**2 * len(fold.held_out)
    curve: list[float] = []
    curves = [*((each.curve, each.weight) for each in earlier), (curve, weight)]
    earlier_best = tried.best_check if earlier else 0
    patience = LATER_TRIAL_PATIENCE if earlier else FIRST_TRIAL_PATIENCE
    margin = held_out.margin.astype(np.float32)
    is_whole = True
    for check, n_stages in enumerate(schedule.checks):
        try:
            while booster.n_stages < n_stages and is_whole:
                booster.add_stage(float(schedule.rates[booster.n_stages]))
                is_whole = deadline.allows()
        except DerivativesError:  # The final fit's lower rate may be safe.
            if not curve:
                raise
            break
        curve.append(loss(held_out.margin))
        if check <= (earlier_best if earlier else _best_check(curves)):
            margin = held_out.margin.astype(np.float32)
        has_passed = check >= max(_best_check(curves) + patience, earlier_best)
        if not is_whole or (has_passed and booster.total_rate >= MIN_TRIAL_TOTAL):
            break
    seconds = perf_counter() - started
    seconds_per_stage = seconds / booster.n_stages
    return Trial(curve, weight, margin, seconds, seconds_per_stage, is_whole)


def _best_check(curves: list[tuple[list[float], float]]) -> int:
    """Return the check at which the weighted sum of the curves is lowest.

    A curve that has ended is extended by its last rise, or stays level if it was falling.
    """
    length, total = max(len(curve) for curve, _ in curves), 0.0
    for curve, weight in curves:
        # The cap keeps an infinite loss from making the rise NaN.
        losses = np.minimum(curve, 1e100)
        rise = max(losses[-1] - losses[-2], 0.0) if len(curve) > 1 else 0.0
        rest = losses[-1] + rise * np.arange(1, length - len(curve) + 1)
        total = total + weight * np.append(losses, rest)
    return int(np.argmin(total))
