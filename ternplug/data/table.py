"""A table as the learner and the predictor read it: numbers in float32, categories as keys."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Keys, Numbers
from ternplug.caching import cached_property
from ternplug.data.sparse import SparseNumbers, check_dense_size, taken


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

    @property
    def missing_code(self) -> int:
        return len(self.labels) - 1

    @property
    def missing_key(self) -> int:
        return int(self.keys[-1])

    def counts(self) -> NDArray[np.intp]:
        """Rows per code."""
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
    is_ignored: bool = False  # it is never read, need not be there, and is missing in every row

    @cached_property
    def seen_labels(self) -> frozenset[str]:
        return frozenset(self.labels).difference(self.unused_labels)


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read a table for a model."""

    columns: tuple[Column, ...]
    key_function: str  # a name in `ternplug.data.keys.KEY_FUNCTIONS`
    is_named: bool  # if not, names are positions ("0", "1", ...) and columns match by position
    missing_values: tuple[str | float, ...] = ()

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

    def take(self, rows: NDArray[np.integer]) -> Self:
        """The rows at these positions, with the same labels and keys."""
        sparse = taken([c for c in self.columns if isinstance(c, SparseNumbers)], self.n_rows, rows)

        def take(values: Values) -> Values:
            if isinstance(values, Categories):
                return replace(values, codes=values.codes[rows])
            return next(sparse) if isinstance(values, SparseNumbers) else values[rows]

        return replace(self, columns=tuple(map(take, self.columns)), n_rows=len(rows))


@dataclass(frozen=True, eq=False)
class Targets:
    """What a loss compares margins with. Classes are numbered from 0; both arrays are `(rows,)`."""

    values: Floats
    weights: Floats

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def take(self, rows: NDArray[np.integer]) -> Self:
        return type(self)(self.values[rows], self.weights[rows])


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
