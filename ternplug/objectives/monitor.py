"""Metrics stage by stage: their history, progress lines and early stopping."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric
from ternplug.workers import Workers

History = dict[str, dict[str, list[float]]]  # by set of rows, then by metric


@dataclass(frozen=True)
class Record:
    """What was measured in training."""

    history: History = field(default_factory=dict)
    best_iteration: int | None = None  # on the last eval set, from 0


@dataclass(frozen=True, eq=False)
class Watched:
    """A set of rows and what is measured on it. Its first metric is the one that is printed."""

    name: str
    targets: Targets
    metrics: Sequence[Metric]


@dataclass(eq=False)
class Monitor:
    """Watches the training rows and each eval set. The last eval set decides when to stop."""

    train: Watched
    evals: Sequence[Watched] = ()
    deciding_metric: int = 0  # an index into the last eval set's metrics
    patience: int | None = None  # stop this many stages after the best
    keeps_best: bool = False  # drop the stages after the best
    min_stages: int = 1  # that are kept: if the best is earlier, the best from there on decides
    metric_period: int = 1  # record every so many stages, and the last
    print_period: int = 0  # 0 is silent
    callbacks: Sequence[Callable[[int, History], bool]] = ()  # one that returns True stops the fit

    history: History = field(default_factory=dict, init=False)
    learning_rate: float | None = field(default=None, init=False)  # if set, of the next stage
    best_stage: int | None = field(default=None, init=False)
    _best_value: float = field(default=0.0, init=False)
    _best_late: tuple[float, int] | None = field(default=None, init=False)  # from `min_stages` on
    _started: float = field(default_factory=time.perf_counter, init=False)

    @property
    def record(self) -> Record:
        return Record(self.history, self.best_stage)

    def after_stage(
        self, stage: int, n_stages: int, margins: Sequence[Floats], workers: Workers
    ) -> bool:
        """Measure the training margin and those of the eval sets. Return whether to stop."""
        is_last = stage == n_stages - 1
        is_printed = self.print_period > 0 and (stage % self.print_period == 0 or is_last)
        watched = (self.train, *self.evals)
        is_recorded = stage % self.metric_period == 0 or is_last
        if is_recorded:
            for rows, margin in zip(watched, margins, strict=True):
                for metric in rows.metrics:
                    values = self.history.setdefault(rows.name, {}).setdefault(metric.name, [])
                    values.append(metric.evaluate(margin, rows.targets, workers))

        if self.evals and self.evals[-1].metrics and (is_recorded or self.patience is not None):
            rows = self.evals[-1]
            metric = rows.metrics[self.deciding_metric]
            if is_recorded:
                self._note_best(stage, metric, self.history[rows.name][metric.name][-1])
            else:
                self._note_best(stage, metric, metric.evaluate(margins[-1], rows.targets, workers))

        if is_printed:
            print(self._progress_line(stage), flush=True)
        stops = [callback(stage, self.history) for callback in self.callbacks]
        return any(stops) or self._is_out_of_patience(stage)

    def stages_to_keep(self, n_trained: int) -> int:
        if not self.keeps_best or self.best_stage is None:
            return n_trained
        if self.best_stage + 1 >= self.min_stages:
            return self.best_stage + 1
        return n_trained if self._best_late is None else self._best_late[1] + 1

    def _note_best(self, stage: int, metric: Metric, value: float) -> None:
        if math.isnan(value):
            return
        sign = -1 if metric.higher_is_better else 1
        if self.best_stage is None or sign * value < sign * self._best_value:
            self.best_stage, self._best_value = stage, value
        if stage + 1 >= self.min_stages:
            self._best_late = min(self._best_late or (math.inf, stage), (sign * value, stage))

    def _is_out_of_patience(self, stage: int) -> bool:
        if self.patience is None or self.best_stage is None:
            return False
        if stage - self.best_stage < self.patience:
            return False
        if self.print_period:
            print(f"Stopped early: best {self._best_value:.7f} at stage {self.best_stage}")
        return True

    def _progress_line(self, stage: int) -> str:
        fields = [f"{stage}:"]
        for name, metrics in self.history.items():
            metric, values = next(iter(metrics.items()))
            fields.append(f"{name} {metric}: {values[-1]:.7f}")
        if self.best_stage is not None:
            fields.append(f"best: {self._best_value:.7f} ({self.best_stage})")
        return "\t".join([*fields, f"total: {time.perf_counter() - self._started:.2f}s"])
