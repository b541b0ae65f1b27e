"""The containers that users bring, each opened as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

# Sparse input is made dense. This is 1 GB of float32.
MAX_SPARSE_CELLS = 250_000_000


@dataclass(frozen=True, eq=False)
class Source:
    """A user's table. Nothing in it has been typed yet, and nothing may be written to it."""

    cells: Any  # a pandas frame or a two-dimensional array
    names: tuple[str, ...] | None = None

    @property
    def n_rows(self) -> int:
        return self.cells.shape[0]

    @property
    def n_columns(self) -> int:
        return self.cells.shape[1]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names or, without them, the positions."""
        return self.names or tuple(map(str, range(self.n_columns)))

    @property
    def is_array_of_numbers(self) -> bool:
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "biuf"

    @property
    def is_array_of_text(self) -> bool:
        """Whether all columns are text only because an array has one dtype."""
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "SUT"

    def first_row(self) -> list[Any]:
        is_array = isinstance(self.cells, np.ndarray)
        return list((self.cells if is_array else self.cells.to_numpy(object))[0])

    def column(self, position: int) -> pd.Series:
        if isinstance(self.cells, np.ndarray):
            return as_series(self.cells[:, position])
        return as_series(self.cells.iloc[:, position])


def open_table(X: Any) -> Source:
    """Open a pandas, polars or Arrow table, a sparse matrix, an array or a list of rows."""
    if isinstance(X, pd.DataFrame):
        labels = X.columns.tolist()
        is_numbered = labels == list(range(len(labels)))
        return Source(X, None if is_numbered else tuple(map(str, labels)))
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", ())) == 2:
        table = pa.table(X)
        frame = pd.DataFrame(dict(enumerate(map(_from_arrow, table.columns))), copy=False)
        return Source(frame, tuple(table.column_names))
    cells = densify(X, absent=0) if sparse.issparse(X) else _as_array(X)
    if cells.ndim == 0:
        raise TypeError(f"X must be a table of rows and columns, not a {type(X).__name__}")
    if cells.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, not a {type(X).__name__} of shape "
            f"{cells.shape}. Reshape your data with reshape(1, -1) if it is one row, or with "
            "reshape(-1, 1) if it is one column"
        )
    return Source(cells)


def densify(matrix: Any, absent: float) -> NDArray[Any]:
    """A scipy sparse matrix as an array, with `absent` wherever it stores nothing."""
    if (n_cells := np.prod(matrix.shape, dtype=object)) > MAX_SPARSE_CELLS:
        raise ValueError(
            f"sparse input is made dense, up to {MAX_SPARSE_CELLS:,} cells, and one of shape "
            f"{matrix.shape} has {n_cells:,}; pass fewer rows at a time or fewer columns, or pass "
            "categories as they are and not one-hot"
        )
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    # Single precision unless it would change a value, which may be a category's id.
    with np.errstate(over="ignore"):
        fits = np.array_equal(entries.data, entries.data.astype(np.float32), equal_nan=True)
    cells = np.full(matrix.shape, absent, np.float32 if fits else np.float64, order="F")
    cells[entries.coords] = entries.data
    return cells


def as_series(values: Any) -> pd.Series:
    """One column, from any of the libraries that tables come from."""
    if isinstance(values, pd.Series):
        if isinstance(values.dtype, pd.SparseDtype):
            return values.sparse.to_dense()
        if isinstance(values.dtype, pd.ArrowDtype):
            return _from_arrow(pa.chunked_array(pa.array(values)))
        return values
    if hasattr(values, "__arrow_c_stream__") or isinstance(values, pa.Array):
        return _from_arrow(pa.chunked_array(values))
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return as_series(pd.Series(values))
    array = _as_array(values)
    dtype = object if array.dtype.kind in "OSUT" else array.dtype.newbyteorder("=")
    return pd.Series(array.astype(dtype, copy=False), dtype=dtype, copy=False)


def _from_arrow(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        # Through the values, since pandas takes no dictionary that holds a null or a repeat.
        chunks = [chunk.dictionary for chunk in column.chunks]
        dictionary = _plain(pa.chunked_array(chunks, column.type.value_type))
        categories = dictionary.unique().drop_null()
        decoded = [
            pc.index_in(_plain(chunk.dictionary), categories).take(chunk.indices)
            for chunk in column.chunks
        ]
        codes = pa.chunked_array(decoded, pa.int32()).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, categories.to_pandas()))
    column = _plain(column)
    return pd.Series(column, dtype=pd.ArrowDtype(column.type))


def _plain(values: Any) -> Any:
    """Text in a layout that all of Arrow's functions take. polars gives views."""
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if isinstance(values, list | tuple):
        # Left to itself, numpy would turn the numbers into text if any cell were text.
        return np.array(values, dtype=object)
    return np.asarray(values)
