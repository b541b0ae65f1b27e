"""Refining a model on some rows, and trying the result on others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.options import Options, apply_options
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.data.columns import some_of
from ternplug.data.holdout import Holdout
from ternplug.data.table import Dataset
from ternplug.errors import UnsupportedConfigError, warn
from ternplug.host import Host, Problem
from ternplug.model.ensemble import Ensemble
from ternplug.model.missing_levels import add_missing_levels, medians_as_fills
from ternplug.plan import TrainingPlan
from ternplug.rewriting.noise import paired_standard_error
from ternplug.rewriting.ordered_statistics import ordered_statistics
from ternplug.rewriting.reading import Reading
from ternplug.rewriting.refining import refine
from ternplug.rewriting.report import HoldoutResult

_HELD_OUT_SHARE = 0.2
_MIN_ROWS = 10


class Attempt(NamedTuple):
    model: Ensemble
    trials: tuple[HoldoutResult, ...]

    @property
    def least_gain(self) -> float:
        return min(trial.clear_gain for trial in self.trials)


def refine_and_try(
    ensemble: Ensemble, host: Host, problem: Problem, grown: Ensemble | None = None
) -> Attempt:
    """A refined model, and how it did against the given one on the last eval set or a split.

    If the model has levels for missing numbers, `grown` is the same without them. That one is
    refined, and then gets new levels.
    """
    has_eval_set = bool(problem.evals)
    is_in_order = problem.call.is_in_time_order or problem.train.time is not None
    problem = problem if has_eval_set else _hold_out(problem)
    plan, prepared = _plan(host, problem)
    monitor = plan.new_monitor(prepared.targets)
    if not monitor.evals[-1].metrics:
        raise UnsupportedConfigError("refining needs a metric to judge by; set eval_metric")
    train, held_out = problem.train, problem.evals[-1]
    columns = train.table.schema.columns
    if fixed := {column for column in plan.tree.monotone if columns[column].is_categorical}:
        warn(
            f"the trees that split on {some_of([columns[at].name for at in sorted(fixed)])} are "
            "not refined, so that monotone_constraints still holds: a model does not record the "
            "order of a category"
        )

    ordered, blind = Reading(train.table), Reading(held_out.table)
    are_known = []
    for each in ordered_statistics(ensemble, train, plan):
        ordered.set_bins(each.frozen, each.rows)
        if not has_eval_set:
            keys = each.frozen.projection.keys(held_out.table)
            blind.set_bins(each.frozen, each.for_others.bins_of(keys))
        are_known.append(each.knows_all_keys)

    kind = "latest rows" if is_in_order else "held-out rows"
    rows = f"{held_out.table.n_rows:,} {'rows of eval_set' if has_eval_set else kind}"
    judges = {rows: Reading(held_out.table)}
    if are_known and not has_eval_set:
        # Frozen statistics may hold these rows' labels, which flatters a model that leans on them.
        judges["those rows, with statistics from the others"] = blind
    offset, watched = _offset(held_out, plan), monitor.evals[-1]
    metric = watched.metrics[monitor.deciding_metric]  # by which the host would stop early
    before = {name: judge.margin(ensemble, offset) for name, judge in judges.items()}

    def measure(margin: Floats) -> float:
        return float(metric.evaluate(margin, watched.targets, Workers()))

    def trial(model: Ensemble, name: str) -> HoldoutResult:
        old, new = before[name], judges[name].margin(model, offset)
        noise = paired_standard_error(measure, old, new, is_in_order, held_out.groups)
        return HoldoutResult(
            name, metric.name, measure(old), measure(new), metric.higher_is_better, noise
        )

    def attempt(reading: Reading) -> Attempt:
        model = refine(
            grown or ensemble, plan, prepared.targets, reading, _offset(train, plan), fixed
        )
        if grown is not None:
            fills, constrained = medians_as_fills(model, train.table), plan.tree.monotone.keys()
            model = add_missing_levels(model, fills, train.table, constrained, first_tree=0)
        return Attempt(model, tuple(trial(model, name) for name in judges))

    # An unknown key shows that some rows are new. If all are, the frozen statistics serve best.
    readings = [ordered] if all(are_known) else [ordered, Reading(train.table)]
    return max(map(attempt, readings), key=lambda each: each.least_gain)


def _plan(host: Host, problem: Problem) -> tuple[TrainingPlan, TrainingSet]:
    # Hosts limit the configs that may continue a model. They need to hear of ours only beside a
    # baseline, which may take the place of its bias.
    start = None if problem.train.baseline is None else problem.start
    problem = replace(problem, start=start, is_refining=True)
    plan = host.plan(problem)
    train = TrainingSet.of(plan, problem.train)
    return apply_options(plan, Options(mode="reference"), train), train


def _offset(rows: Dataset, plan: TrainingPlan) -> Floats | float:
    """What the host adds to the model's margin on these rows."""
    baseline = 0.0 if rows.baseline is None else rows.baseline
    return baseline if plan.start is None else baseline + plan.bias[:, None]


def _hold_out(problem: Problem) -> Problem:
    counted = np.flatnonzero(problem.train.targets.weights)
    if len(counted) < _MIN_ROWS:
        raise ValueError(
            f"{len(counted)} rows are too few to hold some out; give {_MIN_ROWS} or an eval_set"
        )
    # Unlike a fit, refining is often given a few new rows, which may have one or two of a class.
    rows, call = problem.train.take(counted), replace(problem.call, holdout=_HELD_OUT_SHARE)
    rarest = np.unique(rows.targets.values, return_counts=True)[1].min()
    stratifies = problem.classes is not None and rarest * _HELD_OUT_SHARE >= 1
    holdout = Holdout(call.holdout, stratifies=stratifies, rows_are_in_order=call.is_in_time_order)
    train, held_out, _ = holdout.split(rows)
    return replace(problem, call=call, train=train, evals=(held_out,))
