"""One fit from end to end: read the data, let the host plan, apply our options, pilot, boost."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.backends.memory.store import BinnedData
from ternplug.boosting.limits import check_limits
from ternplug.boosting.loop import Booster
from ternplug.boosting.missing import follow_fills, with_fills
from ternplug.boosting.options import Options, apply_options
from ternplug.boosting.pilot import HELD_OUT, run_pilot
from ternplug.compute.workers import Workers
from ternplug.data.targets import (
    check_baseline,
)
from ternplug.errors import warn
from ternplug.host import FitCall, Host, Problem
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.plan import TrainingPlan
from ternplug.portfolio.training import fit_portfolio
from ternplug.reading.offsets import check_fit_offsets
from ternplug.reading.problems import holdout_of, read_problem
from ternplug.support.deadline import Deadline

_LIGHT_WEIGHT = 0.02

OnStage = Callable[[int, int], bool]


def fit(
    host: Host,
    call: FitCall,
    options: Options,
    missing_values: Any = None,
    *,
    time: Any = None,
    groups: Any = None,
    on_stage: OnStage | None = None,
) -> tuple[Ensemble, TrainingPlan]:
    """Train a model. The plan comes back too, for its settings and its monitor's history.

    `on_stage(stages done, most stages)` takes the place of the progress lines, and stops the fit
    by returning True.
    """
    deadline = Deadline(options.time_limit)
    if time is not None:
        if options.scheme not in (None, "time"):
            raise ValueError(f"time is for scheme='time', but scheme is {options.scheme!r}")
        options = replace(options, scheme="time")
    as_host = options.mode == "reference"
    problem = read_problem(host, call, missing_values, time=time, groups=groups, as_host=as_host)
    problem = replace(problem, needs_parity=as_host)
    if problem.needs_parity and groups is None:  # the hosts' statistics read within a query
        problem = replace(problem, train=replace(problem.train, groups=None))
    plan = plan_fit(host, problem, options, on_stage)
    if options.mode == "best" and plan.n_stages:
        row_sets, holdout = (
            (problem.train, *problem.evals),
            holdout_of(call, problem.classes, HELD_OUT),
        )
        ensemble, plan = fit_portfolio(plan, row_sets, problem.classes, holdout, deadline)
        ensemble = follow_fills(ensemble, plan, problem.train.table)
        plan = _with_held_out_rows(plan, problem, ensemble)
    else:
        with Workers(plan.n_threads) as workers:
            data = BinnedData.of(plan, problem.train, problem.evals, workers)
            ensemble, plan = boost(plan, problem, data, workers, deadline)
    warn_of_outcome(plan, ensemble, options, deadline)
    return ensemble, plan


def plan_fit(
    host: Host, problem: Problem, options: Options, on_stage: OnStage | None
) -> TrainingPlan:
    plan = replace(host.plan(problem), n_other_rows=problem.n_other_rows)
    _check_outputs(problem, len(plan.bias))
    check_fit_offsets(problem, plan.monitor.stops_early and options.mode != "best")
    given_depth = plan.tree.depth if isinstance(options.levels, str) else options.levels
    plan = apply_options(plan, options, problem.train.baseline)
    plan = plan if problem.needs_parity else with_fills(plan, problem.train.table)
    check_limits(plan, problem.train.table.schema, given_depth)
    if on_stage is not None:
        plan.monitor.print_period = 0
        plan.monitor.callbacks = (
            *plan.monitor.callbacks,
            lambda stage, _history: on_stage(stage + 1, plan.n_stages),
        )
    return plan


def boost(
    plan: TrainingPlan, problem: Problem, data: BinnedData, workers: Workers, deadline: Deadline
) -> tuple[Ensemble, TrainingPlan]:
    """A single model, and the plan as a pilot has left it."""
    if not problem.needs_parity:
        holdout = holdout_of(problem.call, problem.classes, HELD_OUT)
        plan = run_pilot(plan, data, holdout, workers, deadline)
    booster = Booster(plan, data, workers)
    booster.run(deadline)
    if not problem.needs_parity:
        booster.check_outcome()
    return follow_fills(booster.ensemble(problem.classes), plan, problem.train.table), plan


def warn_of_outcome(
    plan: TrainingPlan, ensemble: Ensemble, options: Options, deadline: Deadline
) -> None:
    if deadline.has_cut:
        warn(
            f"time_limit={options.time_limit:g} cut the fit short: this is the best model so far, "
            "and another run may give another"
        )
    _warn_of_light_weights(plan, ensemble)
    if (plan.tree.gamma or plan.tree.penalty.l1) and ensemble.trees and not any(ensemble.splits()):
        warn("no split gains more than gamma and reg_alpha cost, so the model is a constant")


def _with_held_out_rows(plan: TrainingPlan, problem: Problem, ensemble: Ensemble) -> TrainingPlan:
    """Out-of-fold margins for all the user's rows. No member saw those of a holdout."""
    if problem.positions is None or plan.portfolio is None or plan.portfolio.margins is None:
        return plan
    (held_out,) = problem.evals
    own = Predictor(ensemble).margins(held_out.table, plan.n_threads)
    own += 0.0 if held_out.baseline is None else held_out.baseline.T
    margins = np.concatenate([plan.portfolio.margins, own])[np.argsort(problem.positions)]
    return replace(plan, portfolio=plan.portfolio._replace(margins=margins))


def _warn_of_light_weights(plan: TrainingPlan, ensemble: Ensemble) -> None:
    """Limits on a leaf's hessian are absolute, so weights that sum to 1 can forbid every split."""
    mean = plan.targets.total_weight / len(plan.targets.weights)
    is_barred = mean < _LIGHT_WEIGHT * plan.tree.penalty.min_hessian
    if is_barred or (mean < _LIGHT_WEIGHT and not any(ensemble.splits())):
        warn(
            f"the mean sample_weight is {mean:.2g}, and limits such as the least weight of a leaf "
            "are meant for weights near 1; divide the weights by their mean"
        )


def _check_outputs(problem: Problem, n_outputs: int) -> None:
    """Only the plan says how many outputs the loss has."""
    for rows in (problem.train, *problem.evals):
        check_baseline(rows.baseline, n_outputs)
    if problem.start is not None and problem.start.n_outputs != n_outputs:
        raise ValueError(
            f"the model to continue has {problem.start.n_outputs} outputs, "
            f"but this config and target have {n_outputs}"
        )
