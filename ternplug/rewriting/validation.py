"""Refining a model on some rows, and validating the result on others."""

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
from ternplug.rewriting.encoded_table import EncodedTable
from ternplug.rewriting.noise import paired_standard_error
from ternplug.rewriting.ordered_statistics import ordered_statistics
from ternplug.rewriting.refining import refine
from ternplug.rewriting.report import HoldoutResult
from ternplug.rewriting.tuning import MIN_ROWS_TO_HOLD_OUT, REFINING_HOLDOUT_SHARE


class Refinement(NamedTuple):
    """A refined model, with its trials against the model that it came from."""

    model: Ensemble
    trials: tuple[HoldoutResult, ...]

    @property
    def least_gain(self) -> float:
        return min(trial.clear_gain for trial in self.trials)


def refine_and_validate(
    ensemble: Ensemble, host: Host, problem: Problem, grown: Ensemble | None = None
) -> Refinement:
    """Refine a model, and compare the result with it on the last eval set or on held-out rows.

    If the model has levels for missing numbers, `grown` is the same model without them. That one is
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
    fixed_columns = {column for column in plan.tree.monotone if columns[column].is_categorical}
    if fixed_columns:
        names = some_of([columns[at].name for at in sorted(fixed_columns)])
        warn(
            f"the trees that split on {names} are not refined, so that monotone_constraints "
            "still holds: a model does not record the order of a category"
        )

    ordered, out_of_sample = EncodedTable(train.table), EncodedTable(held_out.table)
    knows_all_keys = []
    for each in ordered_statistics(ensemble, train, plan):
        ordered.set_bins(each.frozen, each.rows)
        if not has_eval_set:
            keys = each.frozen.projection.keys(held_out.table)
            out_of_sample.set_bins(each.frozen, each.for_others.bins_of(keys))
        knows_all_keys.append(each.knows_all_keys)

    kind = "latest rows" if is_in_order else "held-out rows"
    rows = f"{held_out.table.n_rows:,} {'rows of eval_set' if has_eval_set else kind}"
    validation_sets = {rows: EncodedTable(held_out.table)}
    if knows_all_keys and not has_eval_set:
        # Frozen statistics may hold these rows' labels, which flatters a model that leans on them.
        validation_sets["those rows, with statistics from the others"] = out_of_sample
    offset = _offset(held_out, plan)
    watched = monitor.evals[-1]
    metric = watched.metrics[monitor.deciding_metric]  # The host would stop early by this metric.
    before = {name: table.margin(ensemble, offset) for name, table in validation_sets.items()}

    def measure(margin: Floats) -> float:
        return float(metric.evaluate(margin, watched.targets, Workers()))

    def trial(model: Ensemble, name: str) -> HoldoutResult:
        old, new = before[name], validation_sets[name].margin(model, offset)
        noise = paired_standard_error(
            measure, old, new, is_in_time_order=is_in_order, groups=held_out.groups
        )
        return HoldoutResult(
            rows=name,
            metric=metric.name,
            fused=measure(old),
            refined=measure(new),
            higher_is_better=metric.higher_is_better,
            noise=noise,
        )

    def refine_on(encoded: EncodedTable) -> Refinement:
        model = refine(
            ensemble=grown or ensemble,
            plan=plan,
            targets=prepared.targets,
            encoded=encoded,
            offset=_offset(train, plan),
            fixed_columns=fixed_columns,
        )
        if grown is not None:
            fills = medians_as_fills(model, train.table)
            constrained = plan.tree.monotone.keys()
            model = add_missing_levels(model, fills, train.table, constrained, first_tree=0)
        return Refinement(model, tuple(trial(model, name) for name in validation_sets))

    # An unknown key shows that some rows are new. If all are, the frozen statistics serve best.
    encodings = [ordered] if all(knows_all_keys) else [ordered, EncodedTable(train.table)]
    return max(map(refine_on, encodings), key=lambda each: each.least_gain)


def _plan(host: Host, problem: Problem) -> tuple[TrainingPlan, TrainingSet]:
    """Return the host's plan for refining, and the training rows as that plan prepares them."""
    # Hosts limit the configs that may continue a model, so the model is passed as the start only if
    # the rows have a baseline. The host must then decide whether that replaces the model's bias.
    start = None if problem.train.baseline is None else problem.start
    problem = replace(problem, start=start, is_refining=True)
    plan = host.plan(problem)
    train = TrainingSet.of(plan, problem.train)
    return apply_options(plan, Options(mode="reference"), train), train


def _offset(rows: Dataset, plan: TrainingPlan) -> Floats | float:
    """Return what the host adds to the model's margin on these rows."""
    baseline = 0.0 if rows.baseline is None else rows.baseline
    return baseline if plan.start is None else baseline + plan.bias[:, None]


def _hold_out(problem: Problem) -> Problem:
    """Return the problem with some of its training rows as its only eval set.

    Rows of zero weight are left out of both parts.
    """
    counted = np.flatnonzero(problem.train.targets.weights)
    if len(counted) < MIN_ROWS_TO_HOLD_OUT:
        raise ValueError(
            f"{len(counted)} rows are too few to hold some out; give {MIN_ROWS_TO_HOLD_OUT} or an "
            "eval_set"
        )
    rows = problem.train.take(counted)
    call = replace(problem.call, holdout=REFINING_HOLDOUT_SHARE)
    # Unlike a fit, refining is often given a few new rows, which may have one or two of a class.
    rarest = np.unique(rows.targets.values, return_counts=True)[1].min()
    stratifies = problem.classes is not None and rarest * REFINING_HOLDOUT_SHARE >= 1
    holdout = Holdout(call.holdout, stratifies=stratifies, rows_are_in_order=call.is_in_time_order)
    train, held_out, _ = holdout.split(rows)
    return replace(problem, call=call, train=train, evals=(held_out,))
