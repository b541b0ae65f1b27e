"""A fit in progress: its plan, and then a pilot and the stage loop, or else a fit on folds."""

from dataclasses import replace

import numpy as np

from ternplug.additive.shapes import read_shapes, with_monotone_shapes
from ternplug.additive.training import check_additive, fit_additive
from ternplug.backends.base import Backend
from ternplug.boosting.booster import Booster, ensemble_of
from ternplug.boosting.convergence import check_stopping_curves
from ternplug.boosting.coverage import has_intervals, held_out_margins, with_coverage
from ternplug.boosting.forecast import choose_date_parts
from ternplug.boosting.limits import check_limits
from ternplug.boosting.loop import StageLoop
from ternplug.boosting.missing import correct_for_fills, with_fills
from ternplug.boosting.options import Options, apply_options
from ternplug.boosting.pilot import may_choose_rate, run_pilot
from ternplug.boosting.rows import RowStore, TrainingSet
from ternplug.boosting.tuning import PILOT_HELD_OUT_SHARE
from ternplug.compute.workers import Workers
from ternplug.data.fingerprints import Fingerprints
from ternplug.data.table import Targets
from ternplug.data.targets import check_baseline
from ternplug.errors import warn
from ternplug.fitting.result import FitResult
from ternplug.host import Problem
from ternplug.model.predictor import Predictor
from ternplug.model.profiles import profiles_of
from ternplug.plan import TrainingPlan
from ternplug.portfolio.training import fit_portfolio
from ternplug.reading.problems import holdout_of
from ternplug.reading.request import Request
from ternplug.reading.roles import check_fit_offsets
from ternplug.support.caching import cached_property
from ternplug.support.deadline import Deadline

# A mean weight below this share of a leaf's limit can forbid every split.
_LIGHT_WEIGHT = 0.02


class RunningFit:
    """A fit that is planned when it is made. The rows are binned when its first stage is due."""

    def __init__(self, request: Request, backend: Backend, deadline: Deadline) -> None:
        self._backend, self._deadline, self._problem = backend, deadline, backend.problem
        problem = self._problem
        self._options = options = _with_scheme(request.options, problem)
        plan = request.host.plan(problem)
        self._train = TrainingSet.of(plan, problem.train, problem.n_rows)

        self.monitor = plan.new_monitor(self._train.targets)
        if request.on_stage is not None:
            self.monitor.report_to(request.on_stage)
        if not self.monitor.allows_training:
            plan = replace(plan, n_stages=0)

        _check_outputs(problem, len(plan.bias))
        check_fit_offsets(problem, stops_early=self.monitor.stops_early and not options.has_folds)
        given_depth = options.given_depth(plan.tree)
        if options.mode == "additive":
            check_additive(plan, self._train)
            shapes = read_shapes(options.shapes or {}, plan, problem.train.table)
            plan, given_depth = with_monotone_shapes(plan, shapes), 1
        plan = apply_options(plan, options, self._train)
        if not problem.needs_parity:
            plan = with_fills(plan, self._train)
        check_limits(plan, self._train, given_depth=given_depth, has_evals=bool(problem.evals))
        backend.check(plan)

        self._plan = plan
        self._has_folds = options.has_folds and plan.n_stages > 0
        self._holdout = holdout_of(problem.call, problem.classes, PILOT_HELD_OUT_SHARE)
        self.workers = Workers(plan.n_threads)
        self._has_stepped = False

    def step(self) -> bool:
        """Add a stage, and return whether another may follow. A fit on folds waits for `finish`."""
        self._has_stepped = True
        return not self._has_folds and self._loop.step()

    def finish(self) -> FitResult:
        """End the fit with the stages that it has, and return the model."""
        is_additive = self._has_folds and self._options.mode == "additive"
        result = self._fit_additive() if is_additive else self._finish_trees()
        if self._deadline.has_skipped_work:
            warn(
                f"time_limit={self._options.time_limit:g} cut the fit short: this is the best "
                "model so far, and another run may give another"
            )
        _warn_of_forbidden_splits(result, self._train.targets)
        table, ensemble = self._problem.train.table, result.ensemble
        used = (column for split in ensemble.splits() for column in split.columns)
        return replace(
            result,
            ensemble=replace(ensemble, profiles=profiles_of(table, used)),
            fingerprints=Fingerprints.of(table, self._problem.n_rows),
            row_sets=(self._problem.train, *self._problem.evals),
        )

    @cached_property
    def _store(self) -> RowStore:
        return self._backend.store(self._plan, self._train, self.monitor, self.workers)

    @cached_property
    def _loop(self) -> StageLoop:
        plan = self._plan if self._has_stepped else replace(self._plan, n_stages=0)
        if not self._problem.needs_parity:
            plan = run_pilot(
                self._with_date_parts(plan),
                self._store,
                monitor=self.monitor,
                holdout=self._holdout,
                workers=self.workers,
                deadline=self._deadline,
            )
        return StageLoop(Booster(plan, self._store, self.workers), self.monitor, self._deadline)

    def _with_date_parts(self, plan: TrainingPlan) -> TrainingPlan:
        return choose_date_parts(
            plan,
            self._train,
            lambda: self._store,
            monitor=self.monitor,
            holdout=self._holdout,
            workers=self.workers,
            deadline=self._deadline,
        )

    def _with_coverage(self, result: FitResult) -> FitResult:
        """Calibrate intervals, unless the user set the rate or watches the model on eval sets."""
        plan, train = result.plan, self._train
        is_ours = may_choose_rate(plan, train, self.monitor) and not self._problem.needs_parity
        is_whole = result.portfolio is not None or result.ensemble.n_stages == plan.n_stages
        if not (has_intervals(plan) and is_ours and is_whole) or self._problem.evals:
            return result
        if result.portfolio is None or (margins := result.portfolio.margins) is None:
            margins = held_out_margins(
                plan, self._store, self._holdout, self.workers, self._deadline
            )
        is_forecast = self._holdout.follows_time(train.rows)
        ensemble, plan = with_coverage(result.ensemble, plan, margins, train.targets, is_forecast)
        return replace(result, ensemble=ensemble, plan=plan)

    def _finish_trees(self) -> FitResult:
        result = self._fit_portfolio() if self._has_folds else self._finish_single_model()
        result = self._with_coverage(result)
        ensemble = correct_for_fills(result.ensemble, result.plan, self._problem.train.table)
        return _with_held_out_rows(replace(result, ensemble=ensemble), self._problem)

    def _fit_additive(self) -> FitResult:
        ensemble, plan = fit_additive(
            self._with_date_parts(self._plan),
            self._train,
            self._options,
            evals=self._problem.evals,
            classes=self._problem.classes,
            monitor=self.monitor,
            holdout=self._holdout,
            workers=self.workers,
            deadline=self._deadline,
        )
        return FitResult(ensemble, plan, self.monitor.record, self._train.n_rows)

    def _finish_single_model(self) -> FitResult:
        n_kept = self._loop.finish()
        booster = self._loop.booster
        if not self._problem.needs_parity:
            check_stopping_curves(self.monitor.stopping_curves())
            booster.check_outcome(n_kept)
        trees, classes = booster.trees(n_kept), self._problem.classes
        ensemble = ensemble_of(booster.plan, self._store, trees, classes, self.monitor.attributes)
        return FitResult(ensemble, booster.plan, self.monitor.record, self._train.n_rows)

    def _fit_portfolio(self) -> FitResult:
        ensemble, plan, portfolio = fit_portfolio(
            self._with_date_parts(self._plan),
            self._train,
            evals=self._problem.evals,
            classes=self._problem.classes,
            monitor=self.monitor,
            holdout=self._holdout,
            deadline=self._deadline,
        )
        return FitResult(ensemble, plan, self.monitor.record, self._train.n_rows, portfolio)


def _with_scheme(options: Options, problem: Problem) -> Options:
    """Return the options with the scheme that `time=` asks for in reference mode.

    The other modes choose for each column, in `ternplug.encoding.guards`.
    """
    follows_time = options.mode == "reference" and problem.call.train.time is not None
    return replace(options, scheme=options.scheme or "time") if follows_time else options


def _check_outputs(problem: Problem, n_outputs: int) -> None:
    """Check what depends on the number of outputs, which only the plan knows."""
    for rows in (problem.train, *problem.evals):
        check_baseline(rows.baseline, n_outputs)
    if problem.start is not None and problem.start.n_outputs != n_outputs:
        raise ValueError(
            f"the model to continue has {problem.start.n_outputs} outputs, "
            f"but this config and target have {n_outputs}"
        )


def _with_held_out_rows(result: FitResult, problem: Problem) -> FitResult:
    """Add the rows of a holdout, which no member saw, to a portfolio's out-of-fold margins."""
    portfolio = result.portfolio
    if problem.positions is None or portfolio is None or portfolio.margins is None:
        return result
    (held_out,) = problem.evals
    held_out_margins = Predictor(result.ensemble).margins(held_out.table, result.plan.n_threads)
    held_out_margins += 0.0 if held_out.baseline is None else held_out.baseline.T
    margins = np.concatenate([portfolio.margins, held_out_margins])[np.argsort(problem.positions)]
    return replace(result, portfolio=portfolio._replace(margins=margins))


def _warn_of_forbidden_splits(result: FitResult, targets: Targets) -> None:
    """Warn if the limits on a leaf or the prices of a split, which are absolute, forbid splits."""
    tree, has_splits = result.plan.tree, any(result.ensemble.splits())
    mean = targets.total_weight / len(targets.weights)
    if mean < _LIGHT_WEIGHT * tree.penalty.min_hessian or (mean < _LIGHT_WEIGHT and not has_splits):
        warn(
            f"the mean sample_weight is {mean:.2g}, and limits such as the least weight of a leaf "
            "are meant for weights near 1; divide the weights by their mean"
        )
    if (tree.gamma or tree.penalty.l1) and result.ensemble.trees and not has_splits:
        warn("no split gains more than gamma and reg_alpha cost, so the model is a constant")
