"""Reading a fit's rows where they are. The host and the plan get a sample of each large set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ternplug.backends.base import ObstacleError
from ternplug.backends.dask import sources, survey
from ternplug.backends.dask.partitions import Partitions, Place
from ternplug.backends.dask.sources import ROLES, DaskCollection
from ternplug.data.alignment import index_of
from ternplug.data.columns import read_markers
from ternplug.data.frames import read_table
from ternplug.data.lazy import find_lazy, replace_lazy
from ternplug.data.schema import Schema
from ternplug.data.sources import open_table
from ternplug.data.table import Dataset
from ternplug.data.targets import Target
from ternplug.errors import held_warnings
from ternplug.host import FitCall, Problem, RawRows, TableTotals
from ternplug.reading import problems
from ternplug.reading.models import read_start
from ternplug.reading.request import Request

# The training rows and each eval set have their partitions here, or None if given in memory.
RowSets = list[Partitions | None]


def read_sampled_problem(
    request: Request, collections: Sequence[DaskCollection]
) -> tuple[Problem, RowSets]:
    """Return a problem that holds a sample of each set of rows, and the partitions of each set.

    The rows of a sample are in the order of their positions in the table.
    """
    call, raw = _read_call(request, collections)
    given = [call.train, *call.evals]
    samples = [
        rows if parts is None else sources.fetch_sample(parts, rows)
        for rows, parts in zip(given, raw, strict=True)
    ]
    with held_warnings():  # The warnings are given when the final sample is read.
        schema, classes = _schema_and_classes(request, call, samples[0])
    bare_call = replace(call, train=RawRows(X=None), evals=(), config={}, start=None)
    reader = collections[0].parts.cluster.constant((bare_call, schema, classes))
    row_sets = [
        parts and parts.mapped(partial(_read_partition, number), reader)
        for number, parts in enumerate(raw)
    ]
    for number, (parts, typed) in enumerate(zip(raw, row_sets, strict=True)):
        if parts and typed and not typed.is_sample_whole:
            has_classes = classes is not None and not call.soft_labels
            extremes = survey.find_extremes(typed, has_classes)
            sampled = np.union1d(parts.sampled, extremes)
            samples[number] = sources.fetch_sample(replace(parts, sampled=sampled), given[number])
            row_sets[number] = replace(typed, sampled=sampled)
    call = replace(call, train=samples[0], evals=tuple(samples[1:]))
    markers = request.options.missing_values
    problem = problems.read_problem(request.host, call, markers, is_sample=True)
    problem, row_sets = _after_holdout(replace(problem, needs_parity=False), row_sets)
    return _with_whole_table(problem, row_sets[0]), row_sets


def _read_call(request: Request, collections: Sequence[DaskCollection]) -> tuple[FitCall, RowSets]:
    """Return the host's reading of the call, and each set of rows as partitions of `RawRows`.

    The host cannot read a Dask collection, so it gets a small stand-in for each. Where it puts a
    stand-in shows what the collection is for.
    """
    stand_ins = [source.head for source in collections]
    for at, collection in enumerate(find_lazy(request.values)):
        head = stand_ins[at]
        if not isinstance(head, pd.DataFrame | pd.Series) and type(head) is not np.ndarray:
            raise ObstacleError(f"its partitions are of the type {type(head).__name__}")
        is_label = collection is request.values["y"] and request.call.task == "classification"
        if is_label and head.shape[1:] in ((), (1,)):
            stand_ins[at] = sources.distinct_values(collections[at])
    in_turn = iter(stand_ins)
    call = request.with_values(replace_lazy(request.values, lambda _: next(in_turn))).read_call()
    if call.is_in_time_order:
        raise ObstacleError("rows in the order of time cannot be trained on across workers yet")
    source_of = dict(zip(map(id, stand_ins), collections, strict=True))
    placed = {id(getattr(rows, role)) for rows in (call.train, *call.evals) for role in ROLES}
    y = request.values["y"]
    has_lost_index = index_of(y) is not None and call.train.y is not y
    if source_of.keys() - placed or has_lost_index:
        raise ObstacleError(
            "the config changes values as it reads them (target_border, feature_types)"
        )
    if id(call.train.X) not in source_of:
        raise ObstacleError("X itself is no Dask collection")

    def line_up(number: int, rows: RawRows) -> Partitions | None:
        values = {role: getattr(rows, role) for role in ROLES}
        given = {role: source_of.get(id(value), value) for role, value in values.items()}
        table = given.pop("X")
        if isinstance(table, DaskCollection):
            try:
                return sources.line_up(table, given)
            except ValueError as error:
                within = f"in eval_set {number - 1}: " if number else ""
                raise ValueError(f"{within}{error}") from None
        if any(isinstance(value, DaskCollection) for value in given.values()):
            raise ObstacleError("an eval set has its X in memory, and the rest of it in Dask")
        return None

    return call, [line_up(number, rows) for number, rows in enumerate((call.train, *call.evals))]


def _schema_and_classes(request: Request, call: FitCall, sample: RawRows) -> tuple[Schema, Any]:
    """Return the schema of the sample's columns, and the classes of the whole target or None.

    The call's target is either the user's own, or a stand-in that has each of its values.
    """
    markers = read_markers(request.options.missing_values) + call.missing_values
    start = None if call.start is None else read_start(request.host, call.start)
    table = problems.read_features(request.host, replace(call, train=sample), start, markers)
    if call.task != "classification" or call.target_kind != "single":
        return table.schema, None
    target = Target(call.train.y, len(call.train.y) if np.ndim(call.train.y) else table.n_rows)
    return table.schema, problems.find_classes(call, target, start)


def _read_partition(
    number: int, place: Place, rows: RawRows, reader: tuple[FitCall, Schema, Any]
) -> Dataset:
    """Read and check one partition of the training rows (`number` 0) or of an eval set."""
    call, schema, classes = reader
    if call.target_kind == "single" and np.shape(rows.y)[1:] == (1,):
        # Reading the sample has warned already that the target is a column.
        rows = replace(rows, y=open_table(rows.y).column(0))
    try:
        return problems.read_dataset(call, rows, read_table(rows.X, schema), classes)
    except ValueError as error:
        within = f" of eval_set {number - 1}" if number else ""
        ends = f"{place.first_row:,} to {place.first_row + place.n_rows - 1:,}"
        raise ValueError(f"in the partition with the rows {ends}{within}: {error}") from None


def _after_holdout(problem: Problem, row_sets: RowSets) -> tuple[Problem, RowSets]:
    """Divide the partitions as the problem's holdout has divided the sample, if it has one."""
    if problem.positions is None or (rows := row_sets[0]) is None:
        return problem, row_sets
    trained, held_out = np.split(problem.positions, [problem.train.table.n_rows])
    train = problem.train.take(trained.argsort())
    eval_set = problem.evals[0].take(held_out.argsort())
    sides = rows.split(held_out, share=problem.call.holdout, seed=problem.call.seed - 1)
    return replace(problem, train=train, evals=(eval_set,), positions=None), [*sides]


def _with_whole_table(problem: Problem, rows: Partitions | None) -> Problem:
    """Return the problem with the counts and the totals of all the training rows."""
    if rows is None or rows.is_sample_whole:
        return problem
    sample, weights = problem.train, None
    if problem.classes is not None:
        weights = survey.weigh_classes(sample, rows, len(problem.classes))
    return replace(
        problem,
        train=survey.with_whole_counts(sample, rows),
        totals=TableTotals(rows.n_rows, weights),
    )
