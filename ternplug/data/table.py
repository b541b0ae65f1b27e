"""A table as the learner and the predictor read it: numbers in float32, categories as keys."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints, Keys, Numbers
from ternplug.data.codes import Spellings
from ternplug.data.notation import Notation
from ternplug.data.sparse import SparseNumbers, check_dense_size, taken
from ternplug.support.caching import cached_property

_Derived = TypeVar("_Derived")

UNKNOWN_BASIS = 100  # so few that only a large excess of unseen categories is a surprise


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
    order: Ints | None = None  # of an ordered category: the codes of its levels, from the lowest
    whole_counts: Ints | None = None  # by code, in the table of which these rows are a sample

    @property
    def is_ordered(self) -> bool:
        return self.order is not None and bool((self.codes != self.missing_code).any())

    @property
    def missing_code(self) -> int:
        return len(self.labels) - 1

    @property
    def missing_key(self) -> int:
        return int(self.keys[-1])

    def counts(self) -> NDArray[np.intp]:
        """Rows per code, in the whole table."""
        if self.whole_counts is not None:
            return self.whole_counts
        return np.bincount(self.codes, minlength=len(self.keys))


@dataclass(frozen=True, eq=False)
class Column:
    """What a model remembers of one input column."""

    name: str
    is_categorical: bool
    had_missing: bool
    # The categories seen in training, as in `Categories` but without the missing one. Empty where
    # they are unknown: a model imported from CatBoost holds only keys.
    labels: tuple[str, ...] = ()
    # The dtype of the categories if they came as whole numbers, for a host that tells 2 from "2".
    integer_type: str | None = None
    unused_labels: tuple[str, ...] = ()  # those of `labels` that no training row had
    unseen_share: float | None = None  # of new rows, expected to have an unseen category, if known
    lacks_zeros: bool = False  # its many gaps may have been zeros: see `ternplug.data.left_out`
    is_ignored: bool = False  # it is never read, need not be there, and is missing in every row
    unseen_basis: int = UNKNOWN_BASIS  # the rows, or the groups, on which `unseen_share` rests

    @cached_property
    def seen_labels(self) -> frozenset[str]:
        return frozenset(self.labels).difference(self.unused_labels)

    @cached_property
    def spellings(self) -> Spellings:
        return Spellings(self.labels)


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read a table for a model."""

    columns: tuple[Column, ...]
    key_function: str  # a name in `ternplug.data.keys.KEY_FUNCTIONS`
    is_named: bool  # if not, names are positions ("0", "1", ...) and columns match by position
    missing_values: tuple[str | float, ...] = ()
    # If not, what a scipy matrix leaves out is zero, and codes are found without leading zeros.
    reads_as_host: bool = True
    # It was trained on sparse rows, whose zeros the host takes for missing. The two score alike.
    zero_is_missing: bool = False
    notation: Notation = Notation()  # noqa: RUF009

    @cached_property
    def markers(self) -> tuple[str | float, ...]:
        """All the values that are read as missing."""
        return (*self.missing_values, 0) if self.zero_is_missing else self.missing_values

    @cached_property
    def lacks_zeros(self) -> bool:
        return any(column.lacks_zeros for column in self.columns)

    @property
    def absent_is_zero(self) -> bool:
        """Whether an entry that a scipy matrix leaves out is zero, whatever it is to the host."""
        return not (self.reads_as_host or self.lacks_zeros)

    @cached_property
    def has_categories(self) -> bool:
        return any(column.is_categorical for column in self.columns)


Values = Numbers | SparseNumbers | Categories


@dataclass(frozen=True, eq=False)
class Table:
    """The values of each column of the schema. Arrays are contiguous."""

    schema: Schema
    columns: tuple[Values, ...]
    n_rows: int

    def numbers(self, column: int, rows: slice = slice(None)) -> Numbers:
        """Some consecutive rows of a column, as an array even if it is sparse."""
        values = self.columns[column]
        if isinstance(values, np.ndarray):
            return values[rows]
        assert isinstance(values, SparseNumbers)
        return values.dense(*rows.indices(self.n_rows)[:2])

    def dense_columns(self) -> list[Numbers | Categories]:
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
        """Return the positions of at most so many random rows, the same ones each time."""
        if self.n_rows <= most:
            return np.arange(self.n_rows)
        return np.sort(np.random.default_rng(0).choice(self.n_rows, most, replace=False))

    def take(self, rows: NDArray[np.integer]) -> Self:
        """The rows at these positions, with the same labels and keys."""
        sparse = taken([c for c in self.columns if isinstance(c, SparseNumbers)], self.n_rows, rows)

        def take(values: Values) -> Values:
            if isinstance(values, Categories):
                return replace(values, codes=values.codes[rows])
            return next(sparse) if isinstance(values, SparseNumbers) else values[rows]

        return replace(self, columns=tuple(map(take, self.columns)), n_rows=len(rows))


class Pairs(NamedTuple):
    """Rows of one query, of which the winner should rank higher. The winners ascend."""

    winners: Indices
    losers: Indices
    weights: Floats

    @classmethod
    def sorting(cls, winners: Ints, losers: Ints, weights: Floats) -> Self:
        order = np.argsort(winners, kind="stable")
        return cls(
            winners[order].astype(np.uint32), losers[order].astype(np.uint32), weights[order]
        )

    def within(self, start: int, stop: int) -> Self:
        """Those of the queries in this range of rows."""
        first, last = self.winners.searchsorted(np.array([start, stop], np.uint32))
        return type(self)(
            self.winners[first:last], self.losers[first:last], self.weights[first:last]
        )

    def take(self, rows: NDArray[np.integer] | slice, n_rows: int) -> Self:
        place = np.full(n_rows, -1)
        place[rows] = np.arange(len(place[rows]))
        winners, losers = place[self.winners], place[self.losers]
        is_kept = (winners >= 0) & (losers >= 0)
        return self.sorting(winners[is_kept], losers[is_kept], self.weights[is_kept])


@dataclass(frozen=True, eq=False)
class Targets:
    """What a loss compares margins with. Classes are numbered from 0."""

    values: Floats  # (rows,), or (rows, columns) for several targets or for two bounds
    weights: Floats  # (rows,)
    queries: Indices | None = None  # (rows,): each query's rows are adjacent
    pairs: Pairs | None = None  # if the user gave them
    # (rows,): that of each row's query, for metrics of whole queries. By default its first row's.
    query_weights: Floats | None = None

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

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
        """Whether all the rows of a query have the same weight."""
        return bool(np.isin(np.flatnonzero(np.diff(self.weights)) + 1, self.query_starts).all())

    @cached_property
    def _columns(self) -> "tuple[Targets, ...]":
        """Each target alone. Where it is missing, its row has no weight."""
        return tuple(
            Targets(np.nan_to_num(values), self.weights * ~np.isnan(values), self.queries)
            for values in np.ascontiguousarray(self.values.T)
        )

    def of_output(self, output: int) -> "Targets":
        """An output's own target, or the only one."""
        return self if self.values.ndim == 1 else self._columns[output]

    def derived(self, function: Callable[[Self], _Derived]) -> _Derived:
        """`function(self)`, worked out once: a loss needs the same order or pairs at each stage."""
        known = vars(self).setdefault("_derived", {})
        return known[function] if function in known else known.setdefault(function, function(self))

    def take(self, rows: NDArray[np.integer] | slice) -> Self:
        """The rows at these positions, which must keep those of a query adjacent."""
        return type(self)(
            self.values[rows],
            self.weights[rows],
            None if self.queries is None else self.queries[rows],
            None if self.pairs is None else self.pairs.take(rows, len(self.weights)),
            None if self.query_weights is None else self.query_weights[rows],
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows to train on or to watch."""

    table: Table
    targets: Targets
    baseline: Floats | None = None  # (outputs, rows): added to the model's margin
    time: NDArray[Any] | None = None  # (rows,): orders the rows for target statistics
    groups: Indices | None = None  # (rows,): rows of one group never read each other's labels

    def take(self, rows: NDArray[np.integer]) -> Self:
        """The rows at these positions."""
        return type(self)(
            self.table.take(rows),
            self.targets.take(rows),
            None if self.baseline is None else self.baseline.take(rows, axis=1),
            None if self.time is None else self.time[rows],
            None if self.groups is None else self.groups[rows],
        )
