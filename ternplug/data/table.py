"""A table as the learner and the predictor read it: numbers in float32, categories as keys."""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints, Keys, Numbers, as_plain_array
from ternplug.compute.blocks import shortened
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.data.sparse import SparseNumbers, check_dense_size, taken
from ternplug.support.caching import cached_property

_Derived = TypeVar("_Derived")


@dataclass(frozen=True, eq=False)
class Categories:
    """A categorical column. Row `i` holds `labels[codes[i]]`, whose key is `keys[codes[i]]`.

    Labels are text, in the order of the column's category dtype if it had one (unused ones
    included) and else sorted by value, so 2 before 10. The last code is always that of a missing
    value, labelled None. Labels whose keys collide are one category to the model.
    """

    codes: Indices
    labels: tuple[str | None, ...]
    keys: Keys
    # An ordered category lists the codes of its levels, from the lowest up.
    order: Ints | None = None
    # If these rows are a sample, each code's count in the whole table is kept.
    whole_counts: Ints | None = None

    @classmethod
    def constant(cls, label: str | None, n_rows: int, key_function: str) -> Self:
        """Return a column with one label in every row. None makes every row missing."""
        labels = (None,) if label is None else (label, None)
        return cls(np.zeros(n_rows, np.uint32), labels, KEY_FUNCTIONS[key_function](labels))

    @property
    def is_ordered(self) -> bool:
        """True if the levels have an order, and some row is not missing."""
        return self.order is not None and bool((self.codes != self.missing_code).any())

    @property
    def missing_code(self) -> int:
        return len(self.labels) - 1

    @property
    def missing_key(self) -> int:
        return int(self.keys[-1])

    def counts(self) -> NDArray[np.intp]:
        """Return the number of rows with each code, in the whole table."""
        return self._own_counts if self.whole_counts is None else self.whole_counts

    @cached_property
    def _own_counts(self) -> NDArray[np.intp]:
        counts = np.bincount(self.codes, minlength=len(self.keys))
        counts.flags.writeable = False  # Every caller gets this same array.
        return counts


class Extremes(NamedTuple):
    """The least and the greatest of some numbers, NaN aside, and whether any is NaN."""

    low: float
    high: float
    has_nan: bool

    @classmethod
    def of(cls, numbers: Numbers) -> Self:
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        if not np.isnan(low):  # NaN would have spread to the minimum.
            return cls(float(low), float(high), has_nan=False)
        low, high = (
            np.fmin.reduce(numbers, initial=np.inf),
            np.fmax.reduce(numbers, initial=-np.inf),
        )
        return cls(float(low), float(high), has_nan=True)


Values = Numbers | SparseNumbers | Categories


@dataclass(frozen=True, eq=False)
class Table:
    """The values of each column of the schema.

    If all the columns are dense numbers, `columns` may be one array `(columns, rows)`. A column of
    numbers may be a view of the user's own array, with any stride, and must not be written to.
    """

    schema: Schema
    columns: tuple[Values, ...] | Numbers
    n_rows: int

    def numbers(self, column: int, rows: slice = slice(None)) -> Numbers:
        """Return some consecutive rows of a column, as a contiguous array even if it is sparse."""
        values = self.columns[column]
        if isinstance(values, np.ndarray):
            return as_plain_array(values[rows])
        assert isinstance(values, SparseNumbers)
        start, stop, _ = rows.indices(self.n_rows)
        return values.dense(start, stop)

    def sampled_numbers(self, column: int, rows: Ints) -> Numbers:
        """Return the rows of a column at these positions, without a copy of all the others."""
        values = self.columns[column]
        if isinstance(values, np.ndarray):
            return values[rows]
        assert isinstance(values, SparseNumbers)
        places = values.rows.searchsorted(rows)
        is_stored = np.append(values.rows, -1)[places] == rows
        numbers = np.full(len(rows), values.absent, np.float32)
        numbers[is_stored] = values.values[places[is_stored]]
        return numbers

    def extremes(self, column: int) -> Extremes:
        """Return the range of the numbers that a column stores, which is found only once."""
        if column not in self.known_extremes:
            values = self.columns[column]
            stored = values.values if isinstance(values, SparseNumbers) else self.numbers(column)
            self.known_extremes[column] = Extremes.of(stored)
        return self.known_extremes[column]

    @cached_property
    def known_extremes(self) -> dict[int, Extremes]:
        """The `extremes` that have been found, by column. A reader that knows them may fill it."""
        return {}

    def dense_columns(self) -> list[Numbers | Categories]:
        """Return the columns with the sparse ones made dense, unless that takes too many cells."""
        pairs = zip(self.schema.columns, self.columns, strict=True)
        n_sparse = sum(isinstance(v, SparseNumbers) and not c.is_ignored for c, v in pairs)
        check_dense_size(self.n_rows, n_sparse)
        return [
            c.dense(0, self.n_rows) if isinstance(c, SparseNumbers) else c for c in self.columns
        ]

    def categories(self, column: int) -> Categories:
        values = self.columns[column]
        assert isinstance(values, Categories)
        return values

    def sampled_rows(self, most: int) -> Ints:
        """Return the positions of up to `most` random rows, which are the same on each call."""
        if self.n_rows <= most:
            return np.arange(self.n_rows)
        return np.sort(np.random.default_rng(0).choice(self.n_rows, most, replace=False))

    def dense_sample(self, most: int, only: Container[int]) -> Self:
        """Return up to `most` random rows of some columns, none of which is sparse any more."""
        sample = self.take(self.sampled_rows(most), only)
        rows = np.arange(sample.n_rows)
        columns = tuple(
            sample.sampled_numbers(at, rows) if isinstance(values, SparseNumbers) else values
            for at, values in enumerate(sample.columns)
        )
        return replace(sample, columns=columns)

    def take(self, rows: NDArray[np.integer], only: Container[int] | None = None) -> Self:
        """Return the rows at these positions, with the same labels and keys.

        If `only` lists some columns, all the others are left empty, and must not be read.
        """
        empty = np.empty(0, np.float32)
        wanted = [c if only is None or at in only else empty for at, c in enumerate(self.columns)]
        sparse = taken([c for c in wanted if isinstance(c, SparseNumbers)], self.n_rows, rows)

        def take(values: Values) -> Values:
            if values is empty:
                return values
            if isinstance(values, Categories):
                return replace(values, codes=values.codes[rows])
            return next(sparse) if isinstance(values, SparseNumbers) else values[rows]

        return replace(self, columns=tuple(map(take, wanted)), n_rows=len(rows))


class Pairs(NamedTuple):
    """Pairs of rows in one query, of which the winner should rank higher. The winners ascend."""

    winners: Indices
    losers: Indices
    weights: Floats

    @classmethod
    def sorting(cls, winners: Ints, losers: Ints, weights: Floats) -> Self:
        """Return these pairs, sorted by their winners."""
        order = np.argsort(winners, kind="stable")
        return cls(
            winners[order].astype(np.uint32), losers[order].astype(np.uint32), weights[order]
        )

    def within(self, start: int, stop: int) -> Self:
        """Return the pairs of the queries in this range of rows."""
        first, last = self.winners.searchsorted(np.array([start, stop], np.uint32))
        return type(self)(
            self.winners[first:last], self.losers[first:last], self.weights[first:last]
        )

    def take(self, rows: NDArray[np.integer] | slice, n_rows: int) -> Self:
        """Return the pairs that lie within `rows`, renumbered by their positions in `rows`."""
        place = np.full(n_rows, -1)
        place[rows] = np.arange(len(place[rows]))
        winners, losers = place[self.winners], place[self.losers]
        is_kept = (winners >= 0) & (losers >= 0)
        return self.sorting(winners[is_kept], losers[is_kept], self.weights[is_kept])


@dataclass(frozen=True, eq=False)
class Targets:
    """The values that a loss compares margins with. Classes are numbered from 0.

    `values` is `(rows,)`, or `(rows, columns)` for several targets or for two bounds. The rows of
    each query are adjacent, and `pairs` is there only if the user gave some. For metrics of whole
    queries, `query_weights` holds the weight of each row's query. Without it, a query has the
    weight of its first row.
    """

    values: Floats
    weights: Floats  # (rows,)
    queries: Indices | None = None  # (rows,)
    pairs: Pairs | None = None
    query_weights: Floats | None = None  # (rows,)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def short_weights(self) -> Floats:
        """The weights for kernels that read them through `ternplug.compute.blocks.block_of`."""
        return shortened(as_plain_array(self.weights))

    @property
    def n_columns(self) -> int:
        return 1 if self.values.ndim == 1 else self.values.shape[1]

    @cached_property
    def query_starts(self) -> Ints:
        """The first row of each query, and then the end. Without queries, all rows are one."""
        changes = np.flatnonzero(() if self.queries is None else np.diff(self.queries)) + 1
        return np.concatenate([[0], changes, [len(self.weights)]])

    @cached_property
    def weighs_queries(self) -> bool:
        """True if all the rows of each query have the same weight."""
        return bool(np.isin(np.flatnonzero(np.diff(self.weights)) + 1, self.query_starts).all())

    @cached_property
    def _columns(self) -> "tuple[Targets, ...]":
        """The targets of each column alone. A row has no weight where its target is missing."""
        return tuple(
            Targets(np.nan_to_num(values), self.weights * ~np.isnan(values), self.queries)
            for values in np.ascontiguousarray(self.values.T)
        )

    def of_output(self, output: int) -> "Targets":
        """Return an output's own target, or the only target if there is just one."""
        return self if self.values.ndim == 1 else self._columns[output]

    def derived(self, function: Callable[[Self], _Derived]) -> _Derived:
        """Return `function(self)`, cached, as a loss needs the same order or pairs each stage."""
        known = vars(self).setdefault("_derived", {})
        return known[function] if function in known else known.setdefault(function, function(self))

    def take(self, rows: NDArray[np.integer] | slice) -> Self:
        """Return the rows at these positions, which must keep the rows of a query adjacent."""
        return type(self)(
            values=self.values[rows],
            weights=self.weights[rows],
            queries=None if self.queries is None else self.queries[rows],
            pairs=None if self.pairs is None else self.pairs.take(rows, len(self.weights)),
            query_weights=None if self.query_weights is None else self.query_weights[rows],
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to train on or to evaluate on.

    `baseline` is added to the model's margin, and `time` orders the rows for target statistics. The
    rows of one group never read each other's labels.
    """

    table: Table
    targets: Targets
    baseline: Floats | None = None  # (outputs, rows)
    time: NDArray[Any] | None = None  # (rows,)
    groups: Indices | None = None  # (rows,)

    def take(self, rows: NDArray[np.integer]) -> Self:
        """Return the rows at these positions."""
        return type(self)(
            table=self.table.take(rows),
            targets=self.targets.take(rows),
            baseline=None if self.baseline is None else self.baseline.take(rows, axis=1),
            time=None if self.time is None else self.time[rows],
            groups=None if self.groups is None else self.groups[rows],
        )
