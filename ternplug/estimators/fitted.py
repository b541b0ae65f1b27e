"""What a fit leaves behind: the model, and the record of how it was trained."""

from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Self

import joblib
import numpy as np

from ternplug.arrays import Floats
from ternplug.exporting import verified_export
from ternplug.host import Host, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.scorer import Scorer
from ternplug.objectives.monitor import History, Record
from ternplug.plan import Setting, TrainingPlan

_LEAST_CLAIM = 0.003  # of all the gain


@dataclass(frozen=True, eq=False)
class Fitted:
    ensemble: Ensemble
    best_iteration: int | None = None
    history: History = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    max_threads: int | None = None
    rewrite_report: object = None

    @classmethod
    def by(cls, plan: TrainingPlan, ensemble: Ensemble) -> Self:
        monitor = plan.monitor
        return cls(ensemble, monitor.best_stage, monitor.history, plan.settings, plan.n_threads)

    @property
    def record(self) -> Record:
        return Record(self.history, self.best_iteration)

    @property
    def adapter(self) -> Host:
        return load_host(self.ensemble.host)

    @property
    def n_threads(self) -> int:
        """As many as the fit had, if this machine has them."""
        return min(self.max_threads or _cpu_count(), _cpu_count())

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.ensemble)

    @cached_property
    def export(self) -> Any:
        """A native model for our own use. Users get their own, which they may change."""
        return verified_export(self.ensemble, self.record)

    def importances(self) -> Floats:
        """Each column's share of the gain.

        A combination's gain is shared as its columns gain by themselves, or a weak column would be
        credited for the strong ones that it rides with.
        """
        gain_of: dict[tuple[int, ...], float] = defaultdict(float)
        for tree in self.ensemble.trees:
            for split, gain in zip(tree.splits, tree.gains.tolist(), strict=True):
                gain_of[split.columns] += max(gain, 0.0)
        own = np.array([gain_of[column,] for column in range(len(self.ensemble.schema.columns))])
        # Columns that tell nothing alone share alike, and are not outweighed by chance gains.
        claims, gains = own + _LEAST_CLAIM * sum(gain_of.values()), np.zeros(len(own))
        for columns, gain in gain_of.items():
            if gain:
                gains[list(columns)] += gain * claims[list(columns)] / claims[list(columns)].sum()
        return gains / gains.sum() if gains.any() else gains

    def __getstate__(self) -> dict[str, Any]:
        """Without the scorer and the export, which are rebuilt when needed."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


@cache
def _cpu_count() -> int:
    return joblib.cpu_count()
