"""Reading a user's table into a `Table`: typed for training, or as a model's schema says."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from ternplug.compute.workers import Workers
from ternplug.data.columns import Markers, RawColumn, read_markers, some_of, to_float32
from ternplug.data.dates import choose_parts, holds_dates, read_times
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.left_out import refuse_dense_zeros
from ternplug.data.names import listed_positions, match_columns, refuse_repeats
from ternplug.data.number_arrays import by_column, extremes_by_column, has_nan
from ternplug.data.schema import Column, Schema
from ternplug.data.single_row import read_single_row
from ternplug.data.sources import Source, open_table
from ternplug.data.sparse import (
    SparseCells,
    SparseNumbers,
    check_dense_size,
    takes_zeros_for_missing,
)
from ternplug.data.table import Categories, Table, Values
from ternplug.data.tuning import MAX_SPARSE_FILL
from ternplug.data.unseen import describe_excess_unseen
from ternplug.errors import UnsupportedConfigError, warn


def read_training_table(
    X: Any,
    *,
    categorical: Iterable[int | str] = (),
    ignored: Iterable[int | str] = (),
    key_function: str,
    missing_values: Any = None,
    as_host: bool = False,
    n_threads: int = 1,
) -> Table:
    """Read a table to train on, and decide whether each column holds numbers or categories.

    `categorical` and `ignored` list columns by position or by name.
    """
    source = _open_for_training(X, as_host)
    schema = Schema(
        columns=(),
        key_function=key_function,
        is_named=source.names is not None,
        missing_values=read_markers(missing_values),
        reads_as_host=as_host,
        zero_is_missing=not as_host and takes_zeros_for_missing(X),
    )
    listed = _ListedColumns.of(source, categorical, ignored)
    with Workers(n_threads).for_rows(source.n_rows) as workers:
        if not source.is_array_of_numbers or any(listed):
            return _with_new_columns(Table(schema, (), source.n_rows), source, (), listed, workers)
        block = by_column(source.cells, schema.markers, n_threads)
        extremes = extremes_by_column(block, workers)
    described = tuple(
        Column(name, is_categorical=False, had_missing=own.has_nan)
        for name, own in zip(source.labels, extremes, strict=True)
    )
    table = Table(replace(schema, columns=described), block, source.n_rows)
    table.known_extremes.update(enumerate(extremes))
    return table


def read_further_table(
    X: Any,
    schema: Schema,
    *,
    categorical: Iterable[int | str] = (),
    ignored: Iterable[int | str] = (),
    missing_values: Any = None,
) -> Table:
    """Read the rows on which a model goes on training. The schema gains what is new in them."""
    source = _open_for_training(X, as_host=not schema.absent_is_zero)
    is_by_name = bool(schema.is_named and source.names)
    n_known = len(schema.inputs)
    is_wider = not is_by_name and source.n_columns > n_known
    positions = schema.input_numbers if is_wider else match_columns(source, schema)
    if not is_by_name and schema.is_named:
        # The columns take the model's names, so that parameters may list those.
        added = source.labels[n_known:]
        source = replace(source, names=(*(column.name for column in schema.inputs), *added))
    listed = _ListedColumns.of(source, categorical, ignored)
    for position, column in zip(positions, schema.columns, strict=True):
        if position in listed.categorical and not column.is_categorical:
            raise ValueError(f"column {column.name!r} is numeric in the model to continue")

    markers = tuple(dict.fromkeys(schema.missing_values + read_markers(missing_values)))
    # A column that only the earlier trees ignored is read from now on.
    known = tuple(
        replace(column, is_ignored=column.is_ignored and position in (None, *listed.ignored))
        for position, column in zip(positions, schema.columns, strict=True)
    )
    schema = replace(schema, columns=known, missing_values=markers)
    columns = tuple(
        with_labels_first(column.labels, new, schema.key_function)
        if isinstance(new, Categories)
        else new
        for column, new in zip(known, _read_columns(source, schema, positions), strict=True)
    )
    described = tuple(
        replace(column, labels=new.labels, had_missing=new.had_missing or column.had_missing)
        for column, new in zip(
            known, (_describe("", each, source.n_rows) for each in columns), strict=True
        )
    )
    table = Table(replace(schema, columns=described), columns, source.n_rows)
    if schema.lacks_zeros:
        refuse_dense_zeros(table)
    return _with_new_columns(table, source, positions, listed, Workers())


class _ListedColumns(NamedTuple):
    """The positions of the columns that the user lists as categorical, and as ignored."""

    categorical: set[int]
    ignored: set[int]

    @classmethod
    def of(
        cls, source: Source, categorical: Iterable[int | str], ignored: Iterable[int | str]
    ) -> Self:
        refuse_repeats(source.labels, source.labels)
        try:
            left_out = listed_positions(ignored, source.labels, "ignored_features")
        except ValueError as error:
            raise UnsupportedConfigError(str(error)) from None
        coded = listed_positions(categorical, source.labels)
        check_dense_size(source.n_rows, sum(bool(source.sparse_numbers(p)) for p in coded))
        return cls(coded, left_out)


def _with_new_columns(
    table: Table,
    source: Source,
    taken: Sequence[int | None],
    listed: _ListedColumns,
    workers: Workers,
) -> Table:
    """Return the table with each column of the source appended whose position is not `taken`."""
    schema, labels, numerals = table.schema, source.labels, set()
    positions = sorted(set(range(source.n_columns)).difference(taken))
    numbered = enumerate(positions, len(schema.inputs))
    names = {at: labels[at] if schema.is_named else str(number) for number, at in numbered}
    places = {at: place for place, at in enumerate(positions, len(table.columns))}
    further_parts: dict[int, list[tuple[Values, Column]]] = {}

    def read(position: int) -> tuple[Values, Column]:
        name, is_categorical = names[position], position in listed.categorical
        is_listed = is_categorical or position in listed.ignored
        if not is_listed and (stored := _sparse_numbers(source, position, schema.markers)):
            return stored, _describe(name, stored, source.n_rows)
        given = source.column(position)
        if not is_listed and holds_dates(given):
            first, *further_parts[position] = _date_parts(given, name, places[position])
            return first
        raw = RawColumn(given, f"column {name!r}", schema.markers)
        if position in listed.ignored:
            column = Column(name, is_categorical or raw.is_text, had_missing=True, is_ignored=True)
            return _all_missing(column, schema, source.n_rows), column
        kind = "categories" if is_categorical else raw.kind()
        if kind == "numbers" or (kind == "numerals" and source.is_array_of_text):
            numbers = raw.numbers()
            return numbers, _describe(name, numbers, source.n_rows)
        if kind == "numerals":
            numerals.add(position)
        categories = raw.categories(schema.key_function)
        return categories, _describe(name, categories, source.n_rows, raw.integer_type())

    added = (Workers() if isinstance(source.cells, SparseCells) else workers).map(read, positions)
    if numerals:
        warn(
            "text columns in which every value is a number are read as categories: "
            f"{some_of([names[at] for at in sorted(numerals)])}. Convert them to numbers, or list "
            "them in cat_features"
        )
    added += [part for position in sorted(further_parts) for part in further_parts[position]]
    described = *schema.columns, *(column for _, column in added)
    if further_parts:
        _refuse_names_of_parts(described)
    columns = *table.columns, *(values for values, _ in added)
    return Table(replace(schema, columns=described), columns, source.n_rows)


def _date_parts(given: pd.Series, name: str, place: int) -> Iterator[tuple[Values, Column]]:
    """Yield the parts of a column of dates. The first takes its name, and its `place`."""
    for number, (part, exact) in enumerate(choose_parts(given, place, f"column {name!r}").items()):
        numbers = to_float32(exact, markers=())
        column = _describe(f"{name}.{part.name}" if number else name, numbers, len(numbers))
        yield numbers, replace(column, date_part=part)


def _refuse_names_of_parts(columns: Sequence[Column]) -> None:
    counts = Counter(column.name for column in columns)
    if taken := [name for name, count in counts.items() if count > 1]:
        raise ValueError(
            f"X has columns with the names of parts that are derived from its dates: "
            f"{some_of(taken)}. Drop or rename them"
        )


def _all_missing(column: Column, schema: Schema, n_rows: int) -> Values:
    if not column.is_categorical:
        return SparseNumbers(np.empty(0, np.uint32), np.empty(0, np.float32), absent=np.nan)
    return Categories.constant(label=None, n_rows=n_rows, key_function=schema.key_function)


def read_table(X: Any, schema: Schema, *, warns: bool = False, n_threads: int = 1) -> Table:
    """Read the schema's columns, by name if both sides have names and else by position.

    With `warns`, missing values in columns that had none in training are reported, and so are
    columns with far more unseen categories than expected.
    """
    source = open_table(X, as_host=not schema.absent_is_zero)
    positions = match_columns(source, schema)
    if whole := _read_whole(source, schema, positions, n_threads):
        table, may_miss_values = whole
    else:
        table = Table(schema, _read_columns(source, schema, positions), source.n_rows)
        may_miss_values = True
    if schema.lacks_zeros:
        refuse_dense_zeros(table)
    if warns and may_miss_values and not schema.zero_is_missing:
        _warn_of_new_missing_values(table)
    if warns and table.n_rows > 1 and (excesses := describe_excess_unseen(table)):
        warn(
            f"far more categories than expected were not seen in training: {', '.join(excesses)}. "
            "The model knows nothing of them; check that they are spelt as they were in training"
        )
    return table


def _open_for_training(X: Any, as_host: bool) -> Source:
    source = open_table(X, as_host=as_host)
    if source.n_rows == 0:
        raise ValueError("X has no rows to train on")
    if source.n_columns == 0:
        raise ValueError(
            f"X has 0 feature(s) (shape={source.cells.shape}) while a minimum of 1 is required."
        )
    return source


def _read_whole(
    source: Source, schema: Schema, positions: Sequence[int | None], n_threads: int
) -> tuple[Table, bool] | None:
    """Return the table and whether it misses a value, without any set-up for each column.

    That is possible for an array of numbers and for most single rows. Otherwise, return None.
    """
    if schema.has_dates:
        return None
    if source.is_array_of_numbers and not schema.has_categories:
        block = by_column(source.cells, schema.markers, n_threads)
        return Table(schema, block, source.n_rows), has_nan(block, n_threads)
    if source.n_rows == 1:
        row, pairs = source.first_row(), zip(positions, schema.columns, strict=True)
        cells = [None if column.is_ignored else row[position or 0] for position, column in pairs]
        return read_single_row(cells, schema)
    return None


def _read_columns(
    source: Source, schema: Schema, positions: Sequence[int | None]
) -> tuple[Values, ...]:
    unmatched: list[str] = []
    times: dict[int, pd.Index] = {}

    def read(position: int | None, column: Column) -> Values:
        if position is None or column.is_ignored:
            return _all_missing(column, schema, source.n_rows)
        if (part := column.date_part) is not None:
            if position not in times:
                subject = f"column {schema.columns[part.source].name!r}"
                times[position] = read_times(part, source.column(position), subject)
            return to_float32(part.of(times[position]), markers=())
        stored = _sparse_numbers(source, position, schema.markers)
        if stored and not column.is_categorical:
            return stored
        raw = RawColumn(source.column(position), f"column {column.name!r}", schema.markers)
        if not column.is_categorical:
            return raw.numbers()
        if example := _match_codes(raw, column, schema):
            unmatched.append(f"{column.name!r} ({example})")
        return raw.categories(schema.key_function)

    columns = tuple(map(read, positions, schema.columns))
    if unmatched:
        warn(
            f"codes seem to have lost or gained zeros since training: {', '.join(unmatched)}. They "
            "are taken as they are written; read such a column as text, spelt as in training"
        )
    return columns


def _match_codes(raw: RawColumn, column: Column, schema: Schema) -> str | None:
    """Spell codes as training did. Return a description of one that had to be left, if any."""
    found = raw.other_spellings(column.spellings)
    sure = {} if schema.reads_as_host else {x: own[0] for x, own in found.items() if len(own) == 1}
    if sure:
        raw.respell(sure)
    left = (f"{x!r} may be {' or '.join(map(repr, found[x]))}" for x in found if x not in sure)
    return next(left, None)


def _sparse_numbers(source: Source, position: int, markers: Markers) -> SparseNumbers | None:
    """Return a column as sparse numbers, or None if it is not stored so or is too full."""
    stored = source.sparse_numbers(position)
    if stored is None or len(stored.rows) > MAX_SPARSE_FILL * source.n_rows:
        return None
    (absent,) = to_float32(np.array([stored.absent]), markers).tolist()
    return SparseNumbers(stored.rows, to_float32(stored.values, markers), absent)


def with_labels_first(known: tuple[str, ...], values: Categories, key_function: str) -> Categories:
    """Return the same rows, coded so that the known labels come first."""
    labels = tuple(dict.fromkeys(known + values.labels))
    code_of = {label: code for code, label in enumerate(labels)}
    recode = np.array([code_of[label] for label in values.labels], np.uint32)
    order = None if values.order is None else recode[values.order].astype(np.int64)
    return Categories(recode[values.codes], labels, KEY_FUNCTIONS[key_function](labels), order)


def _describe(name: str, values: Values, n_rows: int, integer_type: str | None = None) -> Column:
    if not isinstance(values, Categories):
        return Column(name, is_categorical=False, had_missing=_count_missing(values, n_rows) > 0)
    # Keys are compared, since a label may share the key of the missing value.
    had_missing = bool(values.counts()[values.keys == values.missing_key].any())
    labels = cast("tuple[str, ...]", values.labels[:-1])
    return Column(
        name, is_categorical=True, had_missing=had_missing, labels=labels, integer_type=integer_type
    )


def _count_missing(values: Values, n_rows: int) -> int:
    if isinstance(values, Categories):
        return int(np.count_nonzero(values.codes == values.missing_code))
    if isinstance(values, SparseNumbers):
        n_absent = n_rows - len(values.rows) if math.isnan(values.absent) else 0
        return n_absent + _count_missing(values.values, n_rows)
    return int(np.count_nonzero(np.isnan(values)))


def _warn_of_new_missing_values(table: Table) -> None:
    schema = table.schema
    found = [
        f"{column.name!r} ({count:,} {'row' if count == 1 else 'rows'})"
        for at, (column, values) in enumerate(zip(schema.columns, table.columns, strict=True))
        if not column.had_missing
        and schema.sources[at] == at
        and (count := _count_missing(values, table.n_rows))
    ]
    if found:
        warn(
            f"missing values in columns that had none in training: {', '.join(found)}. The "
            "model has not learned what they mean, so check that they are not a fault in the data"
        )
