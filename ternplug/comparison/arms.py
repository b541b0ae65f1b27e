"""Fitting and measuring one arm on one fold.

An arm is one of the learners that are compared: the host, or ternplug at one arity.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.options import Options
from ternplug.comparison.curves import Curve, learning_curve, ran_out_of_trees
from ternplug.comparison.folds import Fold
from ternplug.comparison.metric_set import MetricSet
from ternplug.comparison.sample import ComparedRows
from ternplug.comparison.tuning import WARM_UP_STAGES
from ternplug.data.frames import read_table
from ternplug.data.names import unused_text
from ternplug.data.schema import Column
from ternplug.data.table import Dataset, Table
from ternplug.evaluation.metrics import ModelOutput, ReportedMetric, model_output
from ternplug.fitting.api import fit
from ternplug.fitting.result import FitResult
from ternplug.host import FitCall, Host, NativeFacts, load_host
from ternplug.model.links import uncrossed
from ternplug.model.predictor import Predictor
from ternplug.objectives.monitor import OnStage
from ternplug.plan import TrainingPlan
from ternplug.reading.problems import read_problem
from ternplug.reading.request import Request
from ternplug.tree.settings import Arity

ARITIES: Mapping[str, Arity] = {"binary": 2, "ternary": 3, "auto": "auto"}
EXTRA_ARMS = ("host_matched", "host_indicators", "additive")

# Such a function yields a table's margins after each of the given stages.
_StagedMargins = Callable[[Table, Sequence[int]], Iterable[Floats]]
# Such a function turns a model's own margins on some rows into its output for them.
_OutputOf = Callable[[Floats, Dataset], ModelOutput]


@dataclass(frozen=True, eq=False)
class Study:
    """The data and settings that all folds share. They are sent to the workers."""

    host_name: str
    estimator: Any
    sample: ComparedRows
    options: Options
    extra_arms: tuple[str, ...]
    token: str  # A worker tells by this id whether it has warmed up for the study.

    @property
    def arms(self) -> tuple[str, ...]:
        return ("host", *ARITIES, *self.extra_arms)


class NativeCosts(NamedTuple):
    """The size of a model as a host's file, and the host's time to score the test rows."""

    n_bytes: int
    score_seconds: float


@dataclass(frozen=True, eq=False)
class ArmResult:
    """One arm's output on the test rows of one fold, with its size and its times.

    Only the first fold has `native_costs`, since exports are slow.
    """

    output: ModelOutput
    n_trees: int
    n_leaves: int
    ternary_share: float
    fit_seconds: float
    score_seconds: float
    curve: Curve
    is_out_of_trees: bool
    native_costs: NativeCosts | None = None

    @property
    def leaves_per_tree(self) -> float:
        return self.n_leaves / max(self.n_trees, 1)


class _StageTimer:
    """A callback for the end of each stage, which records the time and reports progress."""

    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self._on_progress = on_progress
        self._started = perf_counter()
        self.stage_seconds: list[float] = []

    def __call__(self, *_: int) -> bool:
        self.stage_seconds.append(self.seconds())
        self._on_progress(len(self.stage_seconds))
        return False

    def seconds(self) -> float:
        return perf_counter() - self._started


class FoldRunner:
    """One fold's rows, on which any arm can be fitted. Times run from data frame to result."""

    def __init__(self, study: Study, fold: Fold) -> None:
        self.host: Host = load_host(study.host_name)
        self.task = self.host.task_of(study.estimator)
        self._study = study
        sample = study.sample
        groups = None if sample.groups is None else sample.groups[fold.train]
        time = sample.time_at(fold.train)
        self._train = replace(sample.rows(fold.train), time=time, groups=groups)
        self._stop, self._test = sample.rows(fold.stop), sample.rows(fold.test)
        self.problem = read_problem(self.host, self._call(study.estimator))
        offsets = None if self._test.baseline is None else self._test.baseline.T
        self.test = Dataset(self._read_test(), sample.targets_at(fold.test), offsets)
        self.metric_set = MetricSet.of(self.problem, self.host.criteria(self.problem))

    def configured(self, estimator: Any, seed: int | None, depth: int | None = None) -> Any:
        """Return a new host estimator like this one, with any seed or depth that is given."""
        parameters = self.host.common_parameters(estimator, seed=seed, depth=depth)
        return self.host.new_estimator(self.task, parameters)

    def warm_up(self) -> None:
        """Run every kernel that our arms need, so that no timed fit has to compile one."""
        options = self._study.options
        if options.has_folds:
            options = replace(options, mode="fast")
        for arity in ARITIES.values():
            own = replace(options, arity=arity)
            result = self._fit(self._study.estimator, own, lambda n, _: n >= WARM_UP_STAGES)
            Predictor(result.ensemble).margins(self.test.table)

    def fit_ours(
        self, estimator: Any, arm: str, on_progress: Callable[[int], None]
    ) -> tuple[ArmResult, FitResult]:
        """Fit one of our own arms, and measure it. `on_progress` gets the stages so far."""
        options = replace(self._study.options, arity=ARITIES.get(arm, "auto"))
        if arm == "additive":
            options = replace(options, mode="additive", levels="round")
        timer = _StageTimer(on_progress)
        result = self._fit(estimator, options, timer)
        ensemble, plan = result.ensemble, result.plan
        fit_seconds = timer.seconds()
        predictor = Predictor(ensemble)
        margins, score_seconds = self._timed(lambda table: predictor.margins(table, plan.n_threads))

        def staged(table: Table, stages: Sequence[int]) -> Iterable[Floats]:
            every = enumerate(predictor.staged_margins(table, plan.n_threads), start=1)
            return (margins for stage, margins in every if stage in stages)

        output_of = partial(self._output_of, plan=plan, sorts_quantiles=plan.sorts_quantiles)
        output = output_of(margins, self.test)
        # A fit that is stopped by its own folds never runs out of trees.
        limit = sys.maxsize if options.has_folds else plan.n_stages
        curve, is_out_of_trees = self._learning_curve(
            staged, output_of, timer, n_kept=ensemble.n_stages, limit=limit
        )
        arm_result = ArmResult(
            output=output,
            n_trees=len(ensemble.trees),
            n_leaves=sum(tree.as_grown().n_leaves for tree in ensemble.trees),
            ternary_share=ensemble.ternary_share,
            fit_seconds=fit_seconds,
            score_seconds=score_seconds,
            curve=curve,
            is_out_of_trees=is_out_of_trees,
        )
        return arm_result, result

    def fit_host(
        self,
        estimator: Any,
        plan: TrainingPlan,
        on_progress: Callable[[int], None],
        indicators: bool = False,
    ) -> tuple[ArmResult, Any, NativeFacts]:
        """Fit the host, and return its measurements, its model and the facts about that model.

        `plan` is one of ours for the same config, and gives the link and the limit of stages. With
        `indicators`, the host also gets a 0/1 column for each numeric column with missing values.
        """
        prepare = with_missing_indicators if indicators else lambda table: table
        timer = _StageTimer(on_progress)
        problem = read_problem(self.host, self.problem.call)
        train, stop = (replace(d, table=prepare(d.table)) for d in (problem.train, *problem.evals))
        native = self.host.fit_native(
            estimator, train, stop, classes=problem.classes, on_stage=timer
        )
        fit_seconds = timer.seconds()
        facts = self.host.native_facts(native)
        margins, score_seconds = self._timed(lambda t: self.host.native_margins(native, prepare(t)))

        def staged(table: Table, stages: Sequence[int]) -> Iterable[Floats]:
            return self.host.native_staged_margins(native, prepare(table), stages)

        output_of = partial(self._output_of, plan=plan, sorts_quantiles=False)
        output = output_of(margins, self.test)
        curve, is_out_of_trees = self._learning_curve(
            staged, output_of, timer, n_kept=facts.n_stages, limit=plan.n_stages
        )
        arm_result = ArmResult(
            output=output,
            n_trees=len(facts.leaves),
            n_leaves=int(sum(facts.leaves)),
            ternary_share=0.0,
            fit_seconds=fit_seconds,
            score_seconds=score_seconds,
            curve=curve,
            is_out_of_trees=is_out_of_trees,
        )
        return arm_result, native, facts

    def export(self, result: FitResult) -> NativeCosts:
        """Export one of our models to the host, and measure its size and scoring time there."""
        native = self.host.export(result.ensemble, result.record)
        _, seconds = self._timed(lambda table: self.host.native_margins(native, table))
        return NativeCosts(self.file_size(native), seconds)

    def file_size(self, native: Any) -> int:
        """Return the number of bytes in the file of a host's model."""
        with TemporaryDirectory() as folder:
            path = Path(folder, f"model{self.host.model_suffixes[0]}")
            self.host.save_native(native, path)
            return path.stat().st_size

    def _call(self, estimator: Any) -> FitCall:
        train, stop = self._train, self._stop
        call = self.host.read_fit_call(estimator, train.X, train.y, eval_set=[(stop.X, stop.y)])
        # Hosts have no common way to pass an eval set's weights.
        return replace(call, train=train, evals=(stop,), holdout=0.0)

    def _fit(self, estimator: Any, options: Options, on_stage: OnStage) -> FitResult:
        return fit(Request(self.host, self._call(estimator), options, on_stage))

    def _read_test(self) -> Table:
        return read_table(self._test.X, self.problem.train.table.schema)

    def _timed(self, score: Callable[[Table], Floats]) -> tuple[Floats, float]:
        """Return the test rows' margins, and the seconds that it took to read and score them."""
        started = perf_counter()
        return score(self._read_test()), perf_counter() - started

    def _output_of(
        self, margins: Floats, rows: Dataset, *, plan: TrainingPlan, sorts_quantiles: bool
    ) -> ModelOutput:
        """Add the rows' offsets to a model's margins, and derive the predictions from them."""
        margins = margins if rows.baseline is None else margins + rows.baseline.T
        margins = uncrossed(plan.quantiles if sorts_quantiles else (), margins)
        has_classes = self.problem.classes is not None
        return model_output(
            plan.link, margins, rows.targets, plan.quantiles, has_classes=has_classes
        )

    def _learning_curve(
        self,
        staged: _StagedMargins,
        output_of: _OutputOf,
        timer: _StageTimer,
        n_kept: int,
        limit: int,
    ) -> tuple[Curve, bool]:
        """Return the learning curve on the test rows, and whether the fit ran out of trees.

        The latter is decided on the rows to stop on, so that the test rows have no say in it.
        """
        loss, headline = self.metric_set.metrics[0], self.metric_set.headline

        def metric_values(
            rows: Dataset, metrics: Sequence[ReportedMetric], stages: Sequence[int]
        ) -> Floats:
            outputs = (output_of(margins, rows) for margins in staged(rows.table, stages))
            return np.array([[m.of(each, rows.targets) for m in metrics] for each in outputs]).T

        def stopping_losses(stages: Sequence[int]) -> list[float]:
            (values,) = metric_values(self.problem.evals[-1], [headline], stages)
            return list(-values if headline.higher_is_better else values)

        test_values = partial(metric_values, self.test, [loss, headline])
        curve = learning_curve(test_values, n_kept, timer.stage_seconds)
        return curve, ran_out_of_trees(stopping_losses, n_kept, len(timer.stage_seconds), limit)


def with_missing_indicators(table: Table) -> Table:
    """Append a 0/1 column for each numeric column that had missing values in training."""
    columns, values = list(table.schema.columns), list(table.columns)
    taken = {column.name for column in columns}
    for position, column in enumerate(table.schema.columns):
        if column.had_missing and not (column.is_categorical or column.is_ignored):
            name = f"{column.name} missing" if table.schema.is_named else str(len(columns))
            name = unused_text(name, taken)
            taken.add(name)
            columns.append(Column(name, is_categorical=False, had_missing=False))
            values.append(np.isnan(table.numbers(position)).astype(np.float32))
    return Table(replace(table.schema, columns=tuple(columns)), tuple(values), table.n_rows)
