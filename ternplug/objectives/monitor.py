"""The metrics of each stage: their history, and early stopping."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ternplug.arrays import Floats
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric

# A history is keyed by the name of the set of rows, and then by the name of the metric.
History = dict[str, dict[str, list[float]]]

# Such a function is called after each stage, with the number of stages done and the most that there
# may be. It returns True to stop the fit.
OnStage = Callable[[int, int], bool]


@dataclass(frozen=True)
class TrainingRecord:
    """The metrics that were measured in training."""

    history: History = field(default_factory=dict)
    # The last eval set chooses the best stage, which is counted from 0.
    best_iteration: int | None = None


def as_read(targets: Targets) -> Targets:
    """Return the targets unchanged, for a loss or a metric that needs no preparation."""
    return targets


@dataclass(frozen=True, eq=False)
class MonitoredSet:
    """A set of rows, and the metrics that are measured on it."""

    name: str
    targets: Targets
    metrics: Sequence[Metric]
    # This function made `targets` from the rows' own, and can do the same for further rows.
    prepare: Callable[[Targets], Targets] = as_read


@dataclass(eq=False)
class Monitor:
    """Measures the training rows and each eval set. The last eval set decides when to stop."""

    train: MonitoredSet
    evals: Sequence[MonitoredSet] = ()
    # The last eval set's metric at this index chooses the best stage.
    deciding_metric: int = 0
    # The fit stops this many stages after the best one.
    patience: int | None = None
    # With `keeps_best`, the stages after the best one are dropped.
    keeps_best: bool = False
    # If the best stage would keep fewer stages than this, the best one that keeps enough decides.
    min_stages: int = 1
    # Metrics are recorded at this interval, and at the last stage.
    metric_period: int = 1
    # A host's subclass writes its log at this interval. With 0 it is silent.
    print_period: int = 0
    # The overfitting detector and the callbacks each return True to stop the fit.
    detector: Callable[[int, History], bool] | None = None
    callbacks: Sequence[Callable[[int, History], bool]] = ()

    history: History = field(default_factory=dict, init=False)
    # Once training has ended, these hold what the host's callbacks have noted on the model.
    attributes: dict[str, str] = field(default_factory=dict, init=False)
    on_stage: OnStage | None = field(default=None, init=False)
    best_stage: int | None = field(default=None, init=False)
    best_value: float = field(default=0.0, init=False)
    # This pair is the lowest signed value from `min_stages` on, and the stage that had it.
    _best_late: tuple[float, int] | None = field(default=None, init=False)

    @property
    def record(self) -> TrainingRecord:
        return TrainingRecord(self.history, self.best_stage)

    @property
    def allows_training(self) -> bool:
        """Whether there may be a first stage. A host's callback can forbid it."""
        return True

    @property
    def scheduled_rate(self) -> float | None:
        """The learning rate that a callback has set for the next stage, if one has."""
        return None

    @property
    def stops_early(self) -> bool:
        """Whether an eval set decides how many stages there are."""
        has_rule = self.patience is not None or self.detector is not None or self.keeps_best
        return has_rule and bool(self.evals)

    @property
    def is_silent(self) -> bool:
        return not self.print_period

    @property
    def needs_staged_metrics(self) -> bool:
        """Whether an eval set or a callback wants to see each stage."""
        return bool(self.evals or self.callbacks or self.on_stage)

    def stopping_curves(self) -> dict[str, list[float]]:
        """Return the values so far of each metric that decides how many stages there are."""
        if not (self.stops_early and self.evals[-1].metrics):
            return {}
        rows, name = self.evals[-1].name, self.evals[-1].metrics[self.deciding_metric].name
        return {name: self.history.get(rows, {}).get(name, [])}

    def silence(self) -> None:
        """Write no log from now on."""
        self.print_period = 0

    def report_to(self, on_stage: OnStage) -> None:
        """Call `on_stage` after each stage, in place of writing the log."""
        self.on_stage = on_stage
        self.silence()

    def report_only(self) -> None:
        """Keep the eval sets from stopping the fit, and from dropping any of its stages."""
        self.patience = None
        self.detector = None
        self.keeps_best = False

    def measure_elsewhere(self, number: int, measure: Callable[[Metric], float]) -> list[str]:
        """Have `measure` compute each metric of one set of rows that has a `power`.

        `number` is 0 for the training rows, and counts the eval sets from 1. Return the names of
        the other metrics, which still need the set's margin.
        """

        def delegated(metric: Metric) -> Metric:
            return replace(metric, evaluate=lambda *_: measure(metric)) if metric.power else metric

        sets = [self.train, *self.evals]
        sets[number] = replace(sets[number], metrics=list(map(delegated, sets[number].metrics)))
        self.train, *self.evals = sets
        return [metric.name for metric in sets[number].metrics if not metric.power]

    def before_training(self, learning_rate: float) -> None:
        """Do nothing. A host's subclass may begin its log here."""

    def after_stage(
        self,
        stage: int,
        n_stages: int,
        margins: Sequence[Floats],
        workers: Workers,
        is_done: Callable[[], bool],
    ) -> bool:
        """Measure the training margin and those of the eval sets, and return whether to stop.

        `is_done` says whether the fit ends here in any case. It is asked after the metrics and
        the callbacks, since they use up time too.
        """
        is_recorded = stage % self.metric_period == 0 or stage == n_stages - 1
        last = self.evals[-1] if self.evals and self.evals[-1].metrics else None
        deciding = None if last is None else last.metrics[self.deciding_metric]
        # A rule for stopping needs its metric at every stage.
        is_needed = self.patience is not None or self.detector is not None
        for rows, margin in zip((self.train, *self.evals), margins, strict=True):
            for metric in rows.metrics:
                decides = rows is last and metric is deciding
                if is_recorded or (decides and is_needed):
                    value = metric.evaluate(margin, rows.targets, workers)
                    self.history.setdefault(rows.name, {}).setdefault(metric.name, []).append(value)
                    if decides:
                        self._note_best(stage, metric, value)

        stops = [callback(stage, self.history) for callback in self.callbacks]
        stops.append(self.on_stage is not None and self.on_stage(stage + 1, n_stages))
        stops.append(self.detector is not None and self.detector(stage, self.history))
        return is_done() or any(stops) or self.is_out_of_patience(stage)

    def after_training(self) -> None:
        """Do nothing. A host's subclass may run the last of its callbacks here."""

    def stages_to_keep(self, n_trained: int) -> int:
        """Return how many of the trained stages the model keeps."""
        if not self.keeps_best or self.best_stage is None:
            return n_trained
        if self.best_stage + 1 >= self.min_stages:
            return self.best_stage + 1
        return n_trained if self._best_late is None else self._best_late[1] + 1

    def _note_best(self, stage: int, metric: Metric, value: float) -> None:
        if math.isnan(value):
            return
        sign = -1 if metric.higher_is_better else 1
        if self.best_stage is None or sign * value < sign * self.best_value:
            self.best_stage, self.best_value = stage, value
        if stage + 1 >= self.min_stages:
            self._best_late = min(self._best_late or (math.inf, stage), (sign * value, stage))

    def is_out_of_patience(self, stage: int) -> bool:
        if self.patience is None or self.best_stage is None:
            return False
        return stage - self.best_stage >= self.patience
