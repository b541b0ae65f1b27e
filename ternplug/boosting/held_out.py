"""Short fits on parts of the training rows, and the loss of the rows that they hold out."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.boosting.booster import Booster
from ternplug.boosting.folds import TrialFold, make_folds
from ternplug.boosting.rows import RowStore
from ternplug.boosting.tuning import (
    N_PILOT_PERIODS,
    N_TRIAL_FOLDS,
    PILOT_HELD_OUT_WEIGHT_RANGE,
    PilotEffort,
)
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset, Targets
from ternplug.objectives.base import Metric
from ternplug.plan import TrainingPlan


class FoldStore(NamedTuple):
    """A store whose one eval set is the rows that a fold holds out, and the targets of those."""

    store: RowStore
    targets: Targets

    @classmethod
    def of(cls, whole: RowStore, fold: TrialFold) -> Self:
        return cls(whole.split(*fold), whole.train.targets.take(fold.held_out))


def latest_periods(store: RowStore, holdout: Holdout) -> list[TrialFold]:
    """Return the latest folds in time, as far as their held-out rows can stand for new ones."""
    rows = store.train.rows
    folds = make_folds(rows, holdout)[: N_PILOT_PERIODS if store.can_omit_rows else 1]
    return [fold for fold in folds if is_typical(rows, fold.held_out, 1 / (N_TRIAL_FOLDS + 1))]


def is_typical(rows: Dataset, held_out: Ints, share: float) -> bool:
    """Return whether these rows have about this share of the weight, and differ in the target."""
    targets = rows.targets.take(held_out)
    low, high = PILOT_HELD_OUT_WEIGHT_RANGE
    if not low < targets.total_weight / rows.targets.total_weight / share < high:
        return False
    counted = targets.values[targets.weights > 0]
    return targets.pairs is not None or bool((counted != counted[0]).any())


class HeldOutFit:
    """One plan, trained in step on several folds, at a rate that rises as `effort` says."""

    def __init__(
        self, plan: TrainingPlan, folds: Sequence[FoldStore], effort: PilotEffort, workers: Workers
    ) -> None:
        self.boosters = [Booster(plan, store, workers) for store, _ in folds]
        self._targets = [targets for _, targets in folds]
        self._metric = Metric("loss", plan.objective.held_out_loss, power=1)
        self._effort = effort
        self._scales: Floats | None = None
        # The total rate with the lowest mean loss so far, and each fold's loss there.
        self.best_total, self.best_losses = 0.0, np.full(len(folds), np.inf)

    @property
    def total_rate(self) -> float:
        return self.boosters[0].total_rate

    @property
    def seconds_per_stage(self) -> float:
        """The time that a stage takes on one fold."""
        return self.boosters[0].seconds_per_stage / len(self.boosters)

    @property
    def has_passed_best(self) -> bool:
        effort = self._effort
        return self.total_rate >= effort.patience_factor * self.best_total + effort.patience

    def mean_of(self, losses: Floats) -> float:
        """Return the mean of the losses as shares of the first, so that no freak fold decides."""
        assert self._scales is not None
        return float(np.mean(losses / self._scales))

    def add_stages(self, n_stages: int = 1) -> Floats:
        """Add stages on each fold, and return the losses after the last."""
        effort = self._effort
        rate = float(np.clip(self.total_rate / effort.total_per_rate, *effort.rate_range))
        losses = np.empty(len(self.boosters))
        for at, (booster, targets) in enumerate(zip(self.boosters, self._targets, strict=True)):
            for _ in range(n_stages):
                booster.add_stage(rate)
            losses[at] = booster.rows.evals[0].measure(self._metric, targets)
        if self._scales is None:
            self._scales = np.where(losses == 0, 1.0, np.abs(losses))
        if self.mean_of(losses) < self.mean_of(self.best_losses):
            self.best_total, self.best_losses = self.total_rate, losses
        return losses
