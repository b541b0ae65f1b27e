"""The estimators' methods that write a model as ONNX or as SQL."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.data.collecting import collected
from ternplug.data.columns import some_of
from ternplug.data.date_parts import DatePart
from ternplug.data.dates import read_times
from ternplug.data.lazy import with_polars_collected
from ternplug.data.names import match_columns
from ternplug.data.sources import open_table
from ternplug.estimators.explaining import Explaining
from ternplug.estimators.fitted import squeezed
from ternplug.estimators.offsets import unused_bias, warn_of_lacking_offset
from ternplug.export.flat import with_all_markers
from ternplug.export.portable import onnx_model, sql_query, sql_tables
from ternplug.export.sql.query import QueryRequest
from ternplug.model.ensemble import Ensemble

if TYPE_CHECKING:
    from onnx import ModelProto


class Portable(Explaining):
    """Exports that run without the host."""

    def to_onnx(self) -> "ModelProto":
        """Return the model as an ONNX graph of standard operators. This needs the package onnx.

        It has an input `(rows,)` for each column that it reads, and the outputs `margin`,
        `prediction` and, for classes, `probabilities`.
        """
        return onnx_model(for_onnx(self._model.ensemble))

    def to_onnx_input(self, X: Any, *, offset: Any = None) -> dict[str, NDArray[Any]]:
        """Return a table as the feeds of the graph from `to_onnx`."""
        from ternplug.export.onnx.inputs import Inputs  # onnx is optional.

        model = self._model
        ensemble, inputs = model.ensemble, Inputs(with_all_markers(model.ensemble))
        X = collected({"X": with_polars_collected(X)})["X"]
        table, added = model.read_with_offset(X, offset)

        def times(source: int) -> pd.DatetimeIndex:
            given, column = open_table(X), ensemble.schema.columns[source]
            values = given.column(cast(int, match_columns(given, ensemble.schema)[source]))
            return read_times(cast(DatePart, column.date_part), values, f"column {column.name!r}")

        feeds = inputs.feeds(table, times)
        if inputs.offset is not None:
            zeros = np.zeros((table.n_rows, ensemble.n_outputs))
            feeds[inputs.offset] = squeezed(
                zeros if added is None else added + unused_bias(ensemble)
            )
        elif added is not None:
            raise ValueError("the model was trained without an offset, so its graph takes none")
        return feeds

    def to_sql(
        self,
        table: str | Sequence[str],
        *,
        dialect: str,
        keep: str | Sequence[str] = (),
        offset: str | Sequence[str] | None = None,
        lookups: str | None = None,
    ) -> str:
        """Return one query that scores a table, with the columns that `ternplug predict` writes.

        Parameters
        ----------
        table
            The table's name, or a pair of its schema and its name.
        dialect
            "sqlite", "duckdb" or "postgres".
        keep
            Columns to copy in front of the predictions, such as ids.
        offset
            The column that is added to the margin, or one for each output. By default it is the
            one that `fit` named.
        lookups
            The prefix that `to_sql_tables` was given. The query then joins those tables.
        """
        return query_of(self._model.ensemble, table, dialect, keep, offset, lookups)

    def to_sql_tables(self, prefix: str, *, dialect: str) -> list[str]:
        """Return statements that store the lookups of categories, so that no query holds them."""
        return sql_tables(self._model.ensemble, dialect, _names("prefix", prefix)[0])


def for_onnx(ensemble: Ensemble) -> Ensemble:
    """Return the model whose graph adds any offset to its margins."""
    return _adding_offsets(ensemble) if ensemble.has_offset else ensemble


def query_of(
    ensemble: Ensemble, table: Any, dialect: str, keep: Any, offset: Any, lookups: str | None
) -> str:
    """Check the arguments of `to_sql`, and return the query."""
    offsets = _names("offset", offset or ensemble.offset_column or ())
    if not offsets:
        warn_of_lacking_offset(ensemble, "name its column as the offset")
    elif len(offsets) != ensemble.n_outputs:
        raise ValueError(f"offset must name {ensemble.n_outputs} column(s), one for each output")
    if not (path := _names("table", table)):
        raise ValueError("table must name a table")
    request = QueryRequest(path, tuple(dict.fromkeys(_names("keep", keep))), offsets, lookups)
    return sql_query(_adding_offsets(ensemble) if offsets else ensemble, dialect, request)


def _adding_offsets(ensemble: Ensemble) -> Ensemble:
    return replace(ensemble, bias=ensemble.bias - unused_bias(ensemble))


def _names(parameter: str, given: Any) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ValueError(f"{parameter} must be a name or a list of names, not {some_of(names)}")
    return names
