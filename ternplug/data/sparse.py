"""Sparse tables and columns, whose memory grows with the cells that are filled."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ternplug.arrays import Indices
from ternplug.data.tuning import MAX_DENSE_CELLS, SMALL_TABLE_CELLS

# `LeftOut` says what the user's own table held where a matrix stores nothing, whatever the host
# makes of such a cell.
LeftOut = Literal["zeros", "likely zeros", "unknown"]


class SparseNumbers(NamedTuple):
    """A column that holds `values` in the ascending `rows`, and `absent` in all other rows."""

    rows: Indices
    values: NDArray[Any]
    absent: float

    def values_then_absent(self) -> NDArray[Any]:
        values = np.empty(len(self.values) + 1, self.values.dtype)
        values[:-1], values[-1] = self.values, self.absent
        return values

    def dense(self, start: int, stop: int) -> NDArray[Any]:
        """Return the rows from `start` to `stop` as an array."""
        numbers = np.full(stop - start, self.absent, self.values.dtype)
        own = slice(*self.rows.searchsorted(np.array([start, stop], self.rows.dtype)))
        numbers[self.rows[own] - start] = self.values[own]
        return numbers


@dataclass(frozen=True, eq=False)
class SparseCells:
    """A table that holds `absent` wherever its matrix stores nothing.

    `matrix` is a scipy matrix in any layout, and `absent` is the value that the host reads for a
    cell that is left out. `columns` holds the labels of the columns, if they have any.
    """

    matrix: Any
    absent: float
    columns: Sequence[Any] = ()
    left_out: LeftOut = "zeros"

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def column(self, position: int) -> SparseNumbers:
        """Return one column. The cells must have come from `ready_to_read`."""
        own = slice(self.matrix.indptr[position], self.matrix.indptr[position + 1])
        rows = self.matrix.indices[own].astype(np.uint32)
        return SparseNumbers(rows, self.matrix.data[own], self.absent)


def takes_zeros_for_missing(X: Any) -> bool:
    """Return whether the table leaves out zeros, which its host reads as missing."""
    return isinstance(X, SparseCells) and math.isnan(X.absent) and X.left_out != "unknown"


def ready_to_read(cells: SparseCells) -> SparseCells | NDArray[Any] | pd.DataFrame:
    """Return a copy that is dense if the table is small, and is otherwise stored by column."""
    if cells.matrix.ndim != 2 or math.prod(cells.shape) <= SMALL_TABLE_CELLS:
        return with_names(as_array(cells), cells.columns) if cells.columns else as_array(cells)
    by_column = sparse.csc_array(cells.matrix, copy=True)
    by_column.sum_duplicates()
    numbers = by_column.astype(np.result_type(by_column.dtype, "f4"), copy=False)
    return replace(cells, matrix=numbers)


def as_array(cells: SparseCells | NDArray[Any]) -> NDArray[Any]:
    """Return the cells as a dense array, or refuse them if they are too many."""
    if not isinstance(cells, SparseCells):
        return cells
    check_dense_size(cells.shape[0], math.prod(cells.shape[1:]))
    return _filled(cells.matrix, cells.absent)


def with_names(cells: Any, names: Sequence[Any]) -> SparseCells | pd.DataFrame:
    """Return `SparseCells`, an array or a frame with these labels on its columns."""
    if isinstance(cells, SparseCells):
        return replace(cells, columns=names)
    return pd.DataFrame(cells, copy=False).set_axis(names, axis=1)


def check_dense_size(n_rows: int, n_columns: int) -> None:
    """Refuse to make a sparse table dense if it has too many cells."""
    if n_rows * n_columns > MAX_DENSE_CELLS:
        raise ValueError(
            f"sparse input must be made dense for this, up to {MAX_DENSE_CELLS:,} cells, and "
            f"{n_rows:,} rows of {n_columns:,} columns have {n_rows * n_columns:,}; pass fewer "
            "rows at a time, or fewer columns"
        )


def stacked(columns: Sequence[SparseNumbers], n_rows: int) -> sparse.csc_array:
    """Return the entries that the columns store, as one matrix."""
    rows, values, _ = zip(*columns, strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    entries = np.concatenate(values), np.concatenate(rows).astype(starts.dtype), starts
    return sparse.csc_array(entries, shape=(n_rows, len(columns)))


def taken(
    columns: Sequence[SparseNumbers], n_rows: int, rows: NDArray[np.integer]
) -> Iterator[SparseNumbers]:
    """Yield each column with only the rows at these positions."""
    matrix = stacked(columns, n_rows).tocsr()[rows].tocsc()
    for column, (start, stop) in zip(columns, pairwise(matrix.indptr), strict=True):
        own = matrix.indices[start:stop].astype(np.uint32)
        yield SparseNumbers(own, matrix.data[start:stop], column.absent)


def _filled(matrix: Any, absent: float) -> NDArray[Any]:
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    # Single precision is used unless it would change a value, which may be a category's id.
    with np.errstate(over="ignore"):
        fits = np.array_equal(entries.data, entries.data.astype(np.float32), equal_nan=True)
    cells = np.full(matrix.shape, absent, np.float32 if fits else np.float64, order="F")
    cells[entries.coords] = entries.data
    return cells
