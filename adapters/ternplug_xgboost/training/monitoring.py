"""XGBoost's own metrics and callbacks, run on ternplug's margins."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, cast

import numpy as np
import xgboost
from xgboost.callback import (
    EarlyStopping,
    EvaluationMonitor,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from xgboost.objective import Objective as StagedObjective

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Dataset, Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import Monitor, MonitoredSet, TrainingRecord
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.config.parameters import spellings
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.exchange.records import BEST_ATTRIBUTES, attributes_of, best_of
from ternplug_xgboost.internals import CallbackContainer, is_maximized, scores_in
from ternplug_xgboost.losses.matrices import dummy_matrix
from ternplug_xgboost.losses.metrics import new_evaluator, own_metric, portable_metric
from ternplug_xgboost.training.row_sets import RowSet


@dataclass(frozen=True, eq=False)
class _EvalSet:
    """An eval set as a dummy matrix, on which XGBoost measures our margins.

    A booster without trees predicts its matrix's `base_margin`, so the margins go there, less
    `offset`.
    """

    name: str
    matrix: xgboost.DMatrix
    offset: Floats | float

    def set_margin(self, margin: Floats) -> None:
        self.matrix.set_base_margin((margin - self.offset).T)

    def measure(self, model: "ModelInTraining") -> list[tuple[str, float]]:
        """Return the name and the value of each of XGBoost's own metrics."""
        with plain_errors():
            return scores_in(model.evaluator.eval_set([(self.matrix, "")]))

    def last_metric(self, model: "ModelInTraining") -> list[Metric]:
        """Return a list of XGBoost's last metric, if it has any, for scoring outside a fit."""

        def evaluate(margin: Floats, _targets: Targets, _workers: Workers) -> float:
            self.set_margin(margin)
            return self.measure(model)[-1][1]

        return [Metric(name, evaluate, is_maximized(name)) for name, _ in self.measure(model)[-1:]]


class CallbackMonitor(Monitor):
    """A monitor that leaves measuring, printing and stopping to XGBoost, as its users expect.

    `parameters` are those of the booster that computes the metrics. `bias` is the whole model's,
    and `targets` are those of the training rows.
    """

    def __init__(
        self,
        problem: Problem,
        config: CallConfig,
        parameters: Mapping[str, Any],
        evals: Sequence[RowSet],
        bias: Floats,
        targets: Targets,
    ) -> None:
        self._first_round = 0 if problem.start is None else problem.start.n_stages
        self.model = ModelInTraining(new_evaluator(parameters, len(bias)), self._first_round)
        if problem.start is not None:
            self.model.set_attr(**attributes_of(problem.start, TrainingRecord()))
            self.model.set_attr(**dict.fromkeys(BEST_ATTRIBUTES))
        # In XGBoost a base margin takes the bias's place; in ternplug it is added.
        self._sets = [
            _EvalSet(
                name, dummy_matrix(info), offset=0.0 if rows.baseline is None else bias[:, None]
            )
            for name, rows, info, _ in evals
        ]
        self._evals = [(each.matrix, each.name) for each in self._sets]
        watched = [
            MonitoredSet(each.name, rows.targets, each.last_metric(self.model))
            for each, rows in zip(self._sets, problem.evals, strict=True)
        ]
        super().__init__(MonitoredSet("train", targets, metrics=()), watched)
        self.print_period = config["print_period"]
        self._maximize = config["maximize"]
        self._is_stopped_by_cv = config["is_stopped_by_cv"]
        self._drops_later_rounds = config["of_estimator"] or any(
            isinstance(callback, EarlyStopping) and callback.save_best
            for callback in config["callbacks"]
        )

        # A custom metric gets the user's own matrix, if there is one.
        source = {
            id(dummy.matrix): dummy.matrix if given.matrix is None else given.matrix
            for dummy, given in zip(self._sets, evals, strict=True)
        }
        metric = config["metric"]
        self._parameters = parameters
        self._remote_measures: dict[int, Callable[[Metric], float]] = {}
        self._own_metrics = None
        if metric is None and not problem.needs_parity:
            self._own_metrics = self._find_own_metrics(problem.evals)
        self._has_bounds = problem.call.target_kind == "bounds"
        self._custom_names = [] if metric is None else ["the custom eval_metric"]
        self._container = CallbackContainer(
            _callbacks(config, self._print),
            metric=metric and (lambda predictions, dummy: metric(predictions, source[id(dummy)])),
            output_margin=config["objective"] is not None,
        )
        self.history = self._container.history
        self._notes_last_round = False
        self._has_no_verbosity = config["given"].get("verbosity") == 0
        # A callback's `after_training` may return a model with fewer rounds.
        self._n_returned: int | None = None
        self._has_staged_objective = isinstance(config["objective"], StagedObjective)
        _require_stand_in(self._container.before_training(self.model), "before_training")
        # The callbacks begin here, since a pilot must know whether one of them sets the rate.
        self._allows_training = config["n_rounds"] > 0 and not self._before_round(stage=0)

    def _find_own_metrics(self, evals: Sequence[Dataset]) -> list[Metric] | None:
        """Return the metrics of every eval set, if they can all be measured without XGBoost."""
        is_plain = [rows.baseline is None and rows.targets.values.ndim == 1 for rows in evals]
        if not (is_plain and all(is_plain)):
            return None
        objective = self._parameters.get("objective", "reg:squarederror")
        found = [own_metric(name, objective) for name, _ in self._sets[0].measure(self.model)]
        return [each for each in found if each] if found and all(found) else None

    @property
    def allows_training(self) -> bool:
        return self._allows_training

    @property
    def scheduled_rate(self) -> float | None:
        return self.model.learning_rate

    @property
    def stops_early(self) -> bool:
        has_rule = any(isinstance(each, EarlyStopping) for each in self._container.callbacks)
        return has_rule or self._is_stopped_by_cv

    @property
    def is_silent(self) -> bool:
        return super().is_silent or self._has_no_verbosity

    @property
    def needs_staged_metrics(self) -> bool:
        own = (each for each in self._container.callbacks if type(each) is not EvaluationMonitor)
        return super().needs_staged_metrics or any(own)

    def stopping_curves(self) -> dict[str, list[float]]:
        return stopping_curves(self._container)

    def report_only(self) -> None:
        """Take away early stopping, and refuse what a mode with folds cannot follow.

        Notebooks read `best_iteration` after early stopping, so the last round will be noted as the
        best.
        """
        self._notes_last_round = self.stops_early
        callbacks = self._container.callbacks
        if any(isinstance(each, LearningRateScheduler) for each in callbacks):
            raise UnsupportedConfigError(
                "mode='best' and 'additive' cannot follow a LearningRateScheduler; set "
                "learning_rate, or use mode='fast'"
            )
        if self._has_staged_objective:
            raise UnsupportedConfigError(
                "mode='best' has no one round to tell an xgboost.objective.Objective; give the "
                "objective as a plain function, or use mode='fast'"
            )
        self._container.callbacks = [c for c in callbacks if not isinstance(c, EarlyStopping)]

    def measure_elsewhere(self, number: int, measure: Callable[[Metric], float]) -> list[str]:
        if number == 0:
            return []
        rows = self._sets[number - 1]
        if self._own_metrics is not None:
            self._remote_measures[number - 1] = measure
            return []
        metrics = [
            portable_metric(name, self._parameters, rows.offset, self._has_bounds)
            for name, _ in rows.measure(self.model)
        ]
        for metric in metrics:
            if metric.power:
                self.model.remote_scores[f"{rows.name}-{metric.name}"] = partial(measure, metric)
        return [each.name for each in metrics if not each.power] + self._custom_names

    def after_stage(
        self,
        stage: int,
        n_stages: int,
        margins: Sequence[Floats],
        workers: Workers,
        is_done: Callable[[], bool],
    ) -> bool:
        if self._own_metrics is None:
            for each, margin in zip(self._sets, margins[1:], strict=True):
                each.set_margin(margin)
        else:
            self.model.given_scores = f"[{stage}]" + "".join(self._own_scores(margins[1:], workers))
        self.model.n_rounds = self._first_round + stage + 1
        with plain_errors():
            stops = self._container.after_iteration(
                self.model, stage, dtrain=None, evals=self._evals
            )
        self._follow_early_stopping()
        stops |= self.on_stage is not None and self.on_stage(stage + 1, n_stages)
        return is_done() or stops or self._before_round(stage + 1)

    def _own_scores(self, margins: Sequence[Floats], workers: Workers) -> Iterator[str]:
        """Yield the score of each eval set and metric, as `Booster.eval_set` would write it."""
        for number, (rows, margin) in enumerate(zip(self.evals, margins, strict=True)):
            measure = self._remote_measures.get(number)
            for metric in self._own_metrics or ():
                score = (
                    measure(metric) if measure else metric.evaluate(margin, rows.targets, workers)
                )
                yield f"\t{rows.name}-{metric.name}:{score!r}"

    def stages_to_keep(self, n_trained: int) -> int:
        counts = [n_trained]
        if self.keeps_best and self.best_stage is not None:
            counts.append(self.best_stage + 1 - self._first_round)
        if self._n_returned is not None:
            counts.append(self._n_returned - self._first_round)
        return min(counts)

    def _follow_early_stopping(self) -> None:
        """Take over the best round that early stopping has noted. Only such a round drops trees."""
        if (noted := self.model.attr("best_iteration")) is not None:
            self.best_stage = int(noted)  # As in XGBoost, a continued model's rounds count too.
            self.keeps_best = self._drops_later_rounds

    def after_training(self) -> None:
        if self._notes_last_round and self.history:
            last_eval_set = list(self.history.values())[-1]
            *_, scores = last_eval_set.values()
            self.model.set_attr(best_iteration=self.model.n_rounds - 1, best_score=scores[-1])
        returned = _require_stand_in(self._container.after_training(self.model), "after_training")
        self._n_returned = returned.n_rounds
        self.attributes.update(cast("dict[str, str]", returned.attributes()))
        if self.best_stage is None and (best := best_of(self.history, self._maximize)):
            self.best_stage = self._first_round + best[0]

    def _before_round(self, stage: int) -> bool:
        """Run the callbacks that come before a round, and return whether one stops the fit."""
        return self._container.before_iteration(self.model, stage, dtrain=None, evals=self._evals)

    def _print(self, line: str) -> None:
        if self.print_period:
            print(line, end="", flush=True)


def stopping_curves(container: CallbackContainer) -> dict[str, list[float]]:
    """Return the values so far of the metric that each `EarlyStopping` callback watches.

    Unless the callback names others, it watches the last metric of the last eval set.
    """
    history = container.history
    if not history:
        return {}
    curves = {}
    for rule in container.callbacks:
        if isinstance(rule, EarlyStopping):
            by_metric = history[rule.data or list(history)[-1]]
            name = rule.metric_name or list(by_metric)[-1]
            # In a cross-validation, each round has a mean and a deviation.
            curves[name] = [np.ravel(scores)[0] for scores in by_metric[name]]
    return curves


def _callbacks(config: CallConfig, print_line: Callable[[str], None]) -> list[TrainingCallback]:
    """Return the user's callbacks, then those that XGBoost would make of its arguments."""
    callbacks = list(config["callbacks"])
    if config["print_period"]:
        callbacks.append(EvaluationMonitor(period=config["print_period"], logger=print_line))
    if config["patience"]:
        callbacks.append(EarlyStopping(rounds=config["patience"], maximize=config["maximize"]))
    for callback in callbacks:
        if isinstance(callback, TrainingCheckPoint):
            raise UnsupportedConfigError(
                "the callback TrainingCheckPoint is refused: no XGBoost model exists until "
                "training ends; train in parts with xgb_model, and save each"
            )
    return callbacks


def _require_stand_in(model: Any, method: str) -> "ModelInTraining":
    """Return the model that a callback's `method` gave back, or raise if it is not our stand-in."""
    if not isinstance(model, ModelInTraining):
        raise UnsupportedConfigError(
            f"a callback's {method} returns another model, which ternplug cannot take over; "
            "return the one that it was given, or its first rounds"
        )
    return model


class ModelInTraining(xgboost.Booster):
    """The stand-in that callbacks get for the model. It refuses whatever would need the trees."""

    def __init__(self, evaluator: xgboost.Booster, n_rounds: int) -> None:
        self.n_rounds = self._n_given = n_rounds
        self.learning_rate: float | None = None
        self.last_scores = ""
        # Each function measures the score of its name on rows that are held elsewhere.
        self.remote_scores: dict[str, Callable[[], float]] = {}
        # If the monitor measures all the scores itself, it leaves their line here.
        self.given_scores = ""
        self.evaluator = evaluator
        self._attributes: dict[str, str] = {}
        super().__init__()

    def eval_set(self, *arguments: Any) -> str:
        fields = (self.given_scores or self.evaluator.eval_set(*arguments)).split("\t")
        for position, name in enumerate([field.rpartition(":")[0] for field in fields]):
            if name in self.remote_scores:
                fields[position] = f"{name}:{self.remote_scores[name]()!r}"
        self.last_scores = "\t".join(fields)
        return self.last_scores

    # Early stopping reads and writes attributes in every round, and a dict is quicker than XGBoost.
    def attr(self, key: str) -> str | None:
        return self._attributes.get(key)

    def attributes(self) -> dict[str, str | None]:
        return dict(sorted(self._attributes.items()))

    def set_attr(self, **attributes: Any) -> None:
        merged = self._attributes | attributes
        self._attributes = {key: str(value) for key, value in merged.items() if value is not None}

    def num_boosted_rounds(self) -> int:
        return self.n_rounds

    def __getitem__(self, rounds: Any) -> "ModelInTraining":
        """Return a stand-in for the first rounds, with no best iteration, as XGBoost would."""
        kept = range(self.n_rounds)[
            rounds if isinstance(rounds, slice) else slice(rounds, rounds + 1)
        ]
        if kept.start or kept.step != 1 or len(kept) < self._n_given:
            raise UnsupportedConfigError(
                f"a callback takes the rounds {rounds!r}, but only the last new rounds can be "
                "dropped; slice the Booster after training"
            )
        part = ModelInTraining(self.evaluator, self._n_given)
        part.n_rounds = len(kept)
        part.set_attr(**self.attributes() | dict.fromkeys(BEST_ATTRIBUTES))
        return part

    def set_param(self, params: Any, value: Any = None) -> None:
        changes = {params: value} if isinstance(params, str) else dict(params)
        for name, given in changes.items():
            if name in spellings("learning_rate"):
                self.learning_rate = float(given)
            elif name != "validate_parameters":  # Every new booster sets this one.
                raise UnsupportedConfigError(
                    f"a callback sets {name}, but only learning_rate can change during training"
                )

    def _refuse(self, *_arguments: Any, **_keywords: Any) -> NoReturn:
        raise UnsupportedConfigError(
            "a callback reads the model's trees, but no XGBoost model exists until training ends; "
            "watch an eval set with a custom metric instead"
        )

    predict = inplace_predict = eval = get_score = get_dump = _refuse
    save_model = save_raw = save_config = __getstate__ = _refuse
