"""Turning a fit call into a problem: its rows, read and checked, and the model to continue."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices
from ternplug.compute.thread_count import count_threads
from ternplug.data.columns import read_markers, some_of
from ternplug.data.frames import read_further_table, read_table, read_training_table
from ternplug.data.holdout import Holdout
from ternplug.data.labels import label_of
from ternplug.data.left_out import with_left_out_noted
from ternplug.data.review import warn_of_unfit_columns
from ternplug.data.table import Dataset, Table, Targets
from ternplug.data.targets import (
    Target,
    read_any_weights,
    read_baseline,
    read_groups,
    read_pairs,
    read_queries,
    read_target_columns,
    read_time,
    require_weight,
    weights_by_row,
)
from ternplug.errors import UnsupportedConfigError
from ternplug.host import FitCall, Host, Problem, RawRows
from ternplug.model.ensemble import Ensemble
from ternplug.reading.models import read_start


def read_problem(
    host: Host,
    call: FitCall,
    missing_values: Any = None,
    *,
    as_host: bool = False,
    is_sample: bool = False,
) -> Problem:
    """Read and check the training rows, the eval sets and the model to continue.

    `as_host` is for reference mode. A sample cannot tell which columns are unfit for training.
    """
    if as_host:
        call = replace(call, classes=call.classes_for_parity or call.classes, time=call.time_ranks)
    markers = read_markers(missing_values) + call.missing_values
    start = None if call.start is None else read_start(host, call.start)
    table = read_features(host, call, start, markers, as_host=as_host)
    if not is_sample:
        warn_of_unfit_columns(call.train.X, table)
    target = Target(call.train.y, table.n_rows) if call.target_kind == "single" else None
    classes = None if target is None else find_classes(call, target, start)
    given = call.train
    if call.task == "ranking" and given.queries is None:
        given = replace(given, queries=given.groups)
    train = read_dataset(call, given, table, classes, target)
    require_weight(train.targets.weights)
    time = call.time if given.time is None else given.time
    groups = read_groups(given.groups, table.n_rows)
    train = replace(
        train, time=read_time(time, table.n_rows), groups=_groups_or_queries(groups, train.targets)
    )
    knows_classes = start is not None and start.classes is not None
    if target is not None and classes is not None and not knows_classes:
        target.require_two_classes(train.targets.values, train.targets.weights)

    evals, positions = [], None
    for number, rows in enumerate(call.evals):
        try:
            evals.append(_read_eval_set(call, rows, train, classes))
        except ValueError as error:
            raise ValueError(f"in eval_set {number}: {error}") from error
    if call.holdout:
        if evals:
            raise UnsupportedConfigError("give either eval_fraction or eval_set, not both")
        train, held_out, positions = holdout_of(call, classes, call.holdout).split(train)
        evals.append(held_out)
        counted = train.targets.values[train.targets.weights > 0]
        if classes is not None and not knows_classes and counted.min() == counted.max():
            raise ValueError("the rows that are not held out have only one class")
    return Problem(call, train, tuple(evals), classes, start, positions=positions)


def _groups_or_queries(groups: Indices | None, targets: Targets) -> Indices | None:
    """Return what must stay whole in statistics and holdouts: the groups, or else the queries."""
    if groups is None or targets.queries is None:
        return targets.queries if groups is None else groups
    divided = np.flatnonzero((np.diff(targets.queries) == 0) & (np.diff(groups) != 0))
    if len(divided):
        raise ValueError(f"groups parts the rows of a query, first at position {divided[0] + 1}")
    return groups


def holdout_of(call: FitCall, classes: NDArray[Any] | None, share: float) -> Holdout:
    """Return the rule that holds out this share of a call's rows, by class if it has classes."""
    stratifies = classes is not None and not call.soft_labels
    return Holdout(share, call.seed, stratifies, call.is_in_time_order)


def read_features(
    host: Host, call: FitCall, start: Ensemble | None, missing_values: Any, *, as_host: bool = False
) -> Table:
    """Return the training rows' X as a table.

    A model to continue goes on reading its columns as it did, so that its trees keep their meaning.
    """
    X, categorical = call.train.X, call.train.categorical
    if start is not None:
        table = read_further_table(
            X,
            start.schema,
            categorical=categorical,
            ignored=call.ignored,
            missing_values=missing_values,
        )
    else:
        table = read_training_table(
            X,
            categorical=categorical,
            ignored=call.ignored,
            key_function=host.key_function,
            missing_values=missing_values,
            as_host=as_host,
            n_threads=count_threads(call.max_threads),
        )
    return table if as_host else with_left_out_noted(table, X)


def find_classes(call: FitCall, target: Target, start: Ensemble | None) -> NDArray[Any] | None:
    """Return a classifier's classes, from the model to continue, the config or the target."""
    if call.task != "classification":
        return None
    if start is not None and start.classes is not None:
        known = start.classes.tolist()
        if call.classes is not None and [*map(label_of, call.classes)] != [*map(label_of, known)]:
            raise ValueError(
                f"the model to continue has the classes {some_of(known)}, "
                f"but the config gives {some_of(call.classes)}"
            )
        return start.classes
    if call.classes is not None:
        return np.array(call.classes)
    return np.arange(2) if _is_soft(call, target) else target.classes()


def _is_soft(call: FitCall, target: Target) -> bool:
    return call.soft_labels and target.has_fractions()


def _read_eval_set(
    call: FitCall, rows: RawRows, train: Dataset, classes: NDArray[Any] | None
) -> Dataset:
    table = read_table(rows.X, train.table.schema)
    if table.n_rows == 0:
        raise ValueError("X has no rows")
    eval_set = read_dataset(call, rows, table, classes)
    require_weight(eval_set.targets.weights)
    found, wanted = eval_set.targets.n_columns, train.targets.n_columns
    if found != wanted:
        raise ValueError(f"the target y has {found} column(s), and that in training {wanted}")
    return eval_set


def read_dataset(
    call: FitCall,
    rows: RawRows,
    table: Table,
    classes: NDArray[Any] | None,
    target: Target | None = None,
) -> Dataset:
    """Return the table with its rows' targets, weights, queries and offsets, read and checked.

    `target` may be given if `rows.y` has been opened already.
    """
    if call.target_kind == "single":
        values = _read_target(call, target or Target(rows.y, table.n_rows), classes)
    else:
        values = read_target_columns(rows.y, table.n_rows, call.target_kind)
    queries = read_queries(rows.queries, table.n_rows)
    if queries is None and call.task == "ranking":
        raise ValueError("a ranker needs each row's query: give the host's group_id, qid or group")
    pairs = read_pairs(rows.pairs, rows.pair_weights, queries)
    weight = weights_by_row(rows.weight, queries) if call.task == "ranking" else rows.weight
    targets = Targets(
        values=values,
        weights=read_any_weights(weight, table.n_rows),
        queries=queries,
        pairs=pairs,
        query_weights=rows.query_weight,
    )
    return Dataset(table, targets, read_baseline(rows.baseline, table.n_rows))


def _read_target(call: FitCall, target: Target, classes: NDArray[Any] | None) -> Floats:
    if classes is None:
        return target.numbers()
    return target.probabilities() if _is_soft(call, target) else target.class_numbers(classes)
