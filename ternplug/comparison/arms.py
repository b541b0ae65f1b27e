"""Fitting and measuring one arm on one fold."""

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
from ternplug.comparison.measures import Measures
from ternplug.comparison.metrics import ReportedMetric, Scored
from ternplug.comparison.sample import ComparedRows
from ternplug.data.frames import read_table
from ternplug.data.table import Column, Dataset, Table
from ternplug.fitting.api import fit
from ternplug.fitting.result import FitResult
from ternplug.host import FitCall, Host, NativeFacts, load_host
from ternplug.model.links import apply_link, class_probabilities, middle_output, uncrossed
from ternplug.model.predictor import Predictor
from ternplug.objectives.monitor import OnStage
from ternplug.plan import TrainingPlan
from ternplug.reading.problems import read_problem
from ternplug.reading.request import Request
from ternplug.tree.settings import Arity

ARITIES: Mapping[str, Arity] = {"binary": 2, "ternary": 3, "auto": "auto"}
EXTRA_ARMS = ("host_matched", "host_indicators")

WARM_UP_STAGES = 3

_Staged = Callable[[Table, Sequence[int]], Iterable[Floats]]  # margins after each of some stages
_Score = Callable[[Floats, Dataset], Scored]  # from a model's own margins on those rows


@dataclass(frozen=True, eq=False)
class Study:
    """What all folds share. It travels to the workers."""

    host_name: str
    estimator: Any
    sample: ComparedRows
    options: Options
    extra_arms: tuple[str, ...]
    token: str  # tells a worker whether it has warmed up for this study

    @property
    def arms(self) -> tuple[str, ...]:
        return ("host", *ARITIES, *self.extra_arms)


class Deployed(NamedTuple):
    """A model as a file of the host's, scored by the host."""

    n_bytes: int
    score_seconds: float


@dataclass(frozen=True, eq=False)
class Outcome:
    scored: Scored  # the test rows
    n_trees: int
    n_leaves: int
    ternary_share: float
    fit_seconds: float
    score_seconds: float
    curve: Curve
    is_out_of_trees: bool
    deployed: Deployed | None = None

    @property
    def leaves_per_tree(self) -> float:
        return self.n_leaves / max(self.n_trees, 1)


class _Clock:
    """Notes when each stage ends."""

    def __init__(self, tell: Callable[[int], None]) -> None:
        self._tell, self._started = tell, perf_counter()
        self.stage_seconds: list[float] = []

    def __call__(self, *_: int) -> bool:
        self.stage_seconds.append(self.seconds())
        self._tell(len(self.stage_seconds))
        return False

    def seconds(self) -> float:
        return perf_counter() - self._started


class FoldRunner:
    """One fold's rows, on which any arm can be fitted. Times run from data frame to result."""

    def __init__(self, study: Study, fold: Fold) -> None:
        self.host: Host = load_host(study.host_name)
        self.task = self.host.task_of(study.estimator)
        self._study, sample = study, study.sample
        groups = None if sample.groups is None else sample.groups[fold.train]
        time = sample.time_at(fold.train)
        self._train = replace(sample.rows(fold.train), time=time, groups=groups)
        self._stop, self._test = sample.rows(fold.stop), sample.rows(fold.test)
        self.problem = read_problem(self.host, self._call(study.estimator))
        offsets = None if self._test.baseline is None else self._test.baseline.T
        self.test = Dataset(self._read_test(), sample.targets_at(fold.test), offsets)
        self.measures = Measures.of(self.problem, self.host.criteria(self.problem))

    def configured(self, estimator: Any, seed: int | None, depth: int | None = None) -> Any:
        parameters = self.host.common_parameters(estimator, seed=seed, depth=depth)
        return self.host.new_estimator(self.task, parameters)

    def warm_up(self) -> None:
        """Run every kernel that our arms need, so that none is compiled on the clock."""
        options = self._study.options
        options = replace(options, mode="fast") if options.mode == "best" else options
        for arity in ARITIES.values():
            own = replace(options, arity=arity)
            result = self._fit(self._study.estimator, own, lambda n, _: n >= WARM_UP_STAGES)
            Predictor(result.ensemble).margins(self.test.table)

    def fit_ours(
        self, estimator: Any, arity: Arity, tell: Callable[[int], None]
    ) -> tuple[Outcome, FitResult]:
        clock = _Clock(tell)
        result = self._fit(estimator, replace(self._study.options, arity=arity), clock)
        ensemble, plan = result.ensemble, result.plan
        fit_seconds, predictor = clock.seconds(), Predictor(ensemble)
        margins, score_seconds = self._timed(lambda table: predictor.margins(table, plan.n_threads))

        def staged(table: Table, stages: Sequence[int]) -> Iterable[Floats]:
            every = enumerate(predictor.staged_margins(table, plan.n_threads), start=1)
            return (margins for stage, margins in every if stage in stages)

        score = partial(self._scored, plan, plan.sorts_quantiles)
        limit = plan.n_stages if result.portfolio is None else sys.maxsize  # its folds stop it
        outcome = Outcome(
            score(margins, self.test),
            len(ensemble.trees),
            sum(tree.as_grown().n_leaves for tree in ensemble.trees),
            ensemble.ternary_share,
            fit_seconds,
            score_seconds,
            *self._course(staged, score, clock, ensemble.n_stages, limit),
        )
        return outcome, result

    def fit_host(
        self,
        estimator: Any,
        plan: TrainingPlan,
        tell: Callable[[int], None],
        indicators: bool = False,
    ) -> tuple[Outcome, Any, NativeFacts]:
        """`plan` is one of ours for the config, which knows its link and its limit of stages."""
        prepare = with_missing_indicators if indicators else lambda table: table
        clock = _Clock(tell)
        problem = read_problem(self.host, self.problem.call)
        train, stop = (replace(d, table=prepare(d.table)) for d in (problem.train, *problem.evals))
        native = self.host.fit_native(
            estimator, train, stop, classes=problem.classes, on_stage=clock
        )
        fit_seconds, facts = clock.seconds(), self.host.native_facts(native)
        margins, score_seconds = self._timed(lambda t: self.host.native_margins(native, prepare(t)))

        def staged(table: Table, stages: Sequence[int]) -> Iterable[Floats]:
            return self.host.native_staged_margins(native, prepare(table), stages)

        score = partial(self._scored, plan, False)
        outcome = Outcome(
            score(margins, self.test),
            len(facts.leaves),
            int(sum(facts.leaves)),
            0.0,
            fit_seconds,
            score_seconds,
            *self._course(staged, score, clock, facts.n_stages, plan.n_stages),
        )
        return outcome, native, facts

    def export(self, result: FitResult) -> Deployed:
        native = self.host.export(result.ensemble, result.record)
        _, seconds = self._timed(lambda table: self.host.native_margins(native, table))
        return Deployed(self.file_size(native), seconds)

    def file_size(self, native: Any) -> int:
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
        started = perf_counter()
        return score(self._read_test()), perf_counter() - started

    def _scored(self, plan: TrainingPlan, sorts: bool, margins: Floats, rows: Dataset) -> Scored:
        margins = margins if rows.baseline is None else margins + rows.baseline.T
        margins = uncrossed(plan.quantiles if sorts else (), margins)
        if self.problem.classes is not None:
            # One against all, the probabilities need not sum to 1, and log loss needs them to.
            probabilities = class_probabilities(plan.link, margins)
            return Scored(probabilities / probabilities.sum(axis=1, keepdims=True), margins)
        middle = middle_output(plan.quantiles)
        central = slice(None) if rows.targets.values.ndim > 1 else slice(middle, middle + 1)
        return Scored(apply_link(plan.link, margins)[:, central], margins)

    def _course(
        self, staged: _Staged, score: _Score, clock: _Clock, n_kept: int, limit: int
    ) -> tuple[Curve, bool]:
        """The learning curve, and whether the trees ran out, on which test rows have no say."""
        loss, headline = self.measures.metrics[0], self.measures.headline

        def figures(
            rows: Dataset, metrics: Sequence[ReportedMetric], stages: Sequence[int]
        ) -> Floats:
            scored = (score(margins, rows) for margins in staged(rows.table, stages))
            return np.array([[m.of(each, rows.targets) for m in metrics] for each in scored]).T

        def on_stop(stages: Sequence[int]) -> list[float]:
            (values,) = figures(self.problem.evals[-1], [headline], stages)
            return list(-values if headline.higher_is_better else values)

        return (
            learning_curve(
                partial(figures, self.test, [loss, headline]), n_kept, clock.stage_seconds
            ),
            ran_out_of_trees(on_stop, n_kept, len(clock.stage_seconds), limit),
        )


def with_missing_indicators(table: Table) -> Table:
    """The table, then a 0/1 column for each numeric column that had missing values in training."""
    columns, values = list(table.schema.columns), list(table.columns)
    taken = {column.name for column in columns}
    for position, column in enumerate(table.schema.columns):
        if column.had_missing and not (column.is_categorical or column.is_ignored):
            name = f"{column.name} missing" if table.schema.is_named else str(len(columns))
            while name in taken:
                name += "_"
            taken.add(name)
            columns.append(Column(name, is_categorical=False, had_missing=False))
            values.append(np.isnan(table.numbers(position)).astype(np.float32))
    return Table(replace(table.schema, columns=tuple(columns)), tuple(values), table.n_rows)
