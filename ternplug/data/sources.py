"""Opening the kinds of table that users bring, so that each can be read column by column."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from ternplug.data.collecting import collected
from ternplug.data.columns import some_of
from ternplug.data.lazy import is_lazy, replace_lazy, warn_of_collecting, with_polars_collected
from ternplug.data.sparse import SparseCells, SparseNumbers, ready_to_read
from ternplug.support.caching import cached_property

# polars hands these types to Arrow in a form of its own, which pyarrow refuses or misreads.
_BEYOND_ARROW = re.compile(r"^(?!Enum).*\b(U?Int128|Object)\b")
_PLAIN_TYPES = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
}


@dataclass(frozen=True, eq=False)
class Source:
    """A user's table. Nothing in it has been typed yet, and nothing may be written to it.

    `cells` is a pandas frame, a two-dimensional array or `SparseCells`.
    """

    cells: Any
    names: tuple[str, ...] | None = None

    @property
    def n_rows(self) -> int:
        return self.cells.shape[0]

    @property
    def n_columns(self) -> int:
        return self.cells.shape[1]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of the columns or, if they have none, their positions as text."""
        return self.names or tuple(map(str, range(self.n_columns)))

    @property
    def is_array_of_numbers(self) -> bool:
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "biuf"

    @property
    def is_array_of_text(self) -> bool:
        """True if all the columns are text only because an array has one dtype."""
        return isinstance(self.cells, np.ndarray) and self.cells.dtype.kind in "SUT"

    def first_row(self) -> list[Any]:
        if isinstance(self.cells, SparseCells):
            return [self.cells.column(p).dense(0, 1)[0] for p in range(self.n_columns)]
        is_array = isinstance(self.cells, np.ndarray)
        return list((self.cells if is_array else self.cells.to_numpy(object))[0])

    def column(self, position: int) -> pd.Series:
        if isinstance(self.cells, np.ndarray):
            return as_series(self.cells[:, position])
        if isinstance(self.cells, SparseCells):
            return as_series(self.cells.column(position).dense(0, self.n_rows))
        return as_series(self.cells.iloc[:, position])

    def sparse_numbers(self, position: int) -> SparseNumbers | None:
        """Return a column as it is stored if it is sparse and holds numbers, and else None."""
        if isinstance(self.cells, SparseCells):
            return self.cells.column(position) if self.cells.matrix.dtype.kind == "f" else None
        if position not in self._sparse_positions:
            return None
        stored = self.cells.iloc[:, position].array
        absent = np.nan if pd.isna(stored.fill_value) else float(stored.fill_value)
        return SparseNumbers(stored.sp_index.indices.astype(np.uint32), stored.sp_values, absent)

    @cached_property
    def _sparse_positions(self) -> set[int]:
        if not isinstance(self.cells, pd.DataFrame):
            return set()
        kinds = enumerate(self.cells.dtypes)
        return {p for p, k in kinds if isinstance(k, pd.SparseDtype) and k.subtype.kind in "biuf"}


def open_table(X: Any, *, as_host: bool = True) -> Source:
    """Open a pandas, polars or Arrow table, a sparse matrix, an array or a list of rows.

    Unless it is read `as_host`, the zeros that a matrix leaves out are zeros.
    """
    if is_lazy(X):
        warn_of_collecting("only fit and predict, with its kin, can leave the rows in Dask")
        X = collected({"X": X})["X"]
    if not isinstance(X, np.ndarray | pd.DataFrame | list):
        X = with_pandas_frames(X)
    X = SparseCells(X, absent=0) if sparse.issparse(X) else X
    if isinstance(X, SparseCells):
        X = ready_to_read(X if as_host or X.left_out != "zeros" else replace(X, absent=0))
    if isinstance(X, pd.DataFrame | SparseCells):
        labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else list(X.columns)
        is_numbered = labels == list(range(len(labels)))
        return Source(X, None if is_numbered else tuple(map(str, labels)))
    cells = _as_array(X)
    if cells.ndim == 0:
        raise TypeError(f"X must be a table of rows and columns, not a {type(X).__name__}")
    if cells.ndim != 2:
        raise ValueError(
            f"X must be a table of rows and columns, not a {type(X).__name__} of shape "
            f"{cells.shape}. Reshape your data with reshape(1, -1) if it is one row, or with "
            "reshape(-1, 1) if it is one column"
        )
    return Source(cells)


def column_names(X: Any) -> list[Any]:
    """Return the column names of any kind of table. Arrow keeps them apart from its columns."""
    return list(getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", ()))


def values_of(X: Any, given: Any) -> Any:
    """Return the column of X that `given` names, or `given` itself if it is not text."""
    if not isinstance(given, str):
        return given
    if not (names := column_names(X)):
        raise ValueError(f"X has no named columns, so pass the values of {given!r}, not its name")
    if given not in names:
        raise ValueError(f"X has no column {given!r}; it has {some_of(names)}")
    return X[given]


def with_pandas_frames(value: Any) -> Any:
    """Return the value with a pandas frame for each polars or Arrow table that it is or holds."""
    return replace_lazy(with_polars_collected(value), _as_frame, _is_arrow_table)


def as_series(values: Any) -> pd.Series:
    """Return one column, from any of the libraries that tables come from, as a pandas series."""
    if isinstance(values, pd.Series):
        if isinstance(values.dtype, pd.SparseDtype):
            return values.sparse.to_dense()
        if isinstance(values.dtype, pd.ArrowDtype):
            return _from_arrow(pa.chunked_array(pa.array(values)))
        return values
    if _is_from_polars(values) and _BEYOND_ARROW.search(str(values.dtype)):
        return pd.Series(values.to_list(), dtype=object)
    if hasattr(values, "__arrow_c_stream__") or isinstance(values, pa.Array):
        return _from_arrow(pa.chunked_array(values))
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        return as_series(pd.Series(values))
    array = _as_array(values)
    dtype = object if array.dtype.kind in "OSUT" else array.dtype.newbyteorder("=")
    return pd.Series(array.astype(dtype, copy=False), dtype=dtype, copy=False)


def _is_arrow_table(value: Any) -> bool:
    has_stream = hasattr(type(value), "__arrow_c_stream__") and not isinstance(value, pd.DataFrame)
    return has_stream and len(getattr(value, "shape", ())) == 2


def _as_frame(X: Any) -> pd.DataFrame:
    table = X if _is_from_polars(X) else pa.table(X)
    columns = table.get_columns() if _is_from_polars(X) else table.columns
    frame = pd.DataFrame(dict(enumerate(map(as_series, columns))), copy=False)
    frame.columns = pd.Index(column_names(table), object)
    return frame


def _is_from_polars(value: Any) -> bool:
    return type(value).__module__.startswith("polars")


def _from_arrow(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(column.type):
        # The codes are made anew from the values, since pandas takes no dictionary that holds a
        # null or a repeat.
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
    """Return the values in a type that all of Arrow's functions take. polars gives view types."""
    return values.cast(_PLAIN_TYPES[values.type]) if values.type in _PLAIN_TYPES else values


def _as_array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    if isinstance(values, list | tuple):
        # Left to itself, numpy would turn the numbers into text if any cell were text.
        return np.array(values, dtype=object)
    return np.asarray(values)
