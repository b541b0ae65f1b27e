"""SQL as a format that models are exported to. It is checked in SQLite, which Python brings."""

import math
import sqlite3
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug.export.dates import instants_of, times_of
from ternplug.export.exporter import Deployment
from ternplug.export.flat import FlatModel
from ternplug.export.sql.columns import SqlColumns
from ternplug.export.sql.dialects import DIALECTS
from ternplug.export.sql.query import QueryRequest, write_query, write_tables
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord


class SqliteModel:
    """A model's query, in a database of its own that holds probe rows."""

    def __init__(self, flat: FlatModel, stores_lookups: bool) -> None:
        self.ensemble, self._dialect = flat.ensemble, DIALECTS["sqlite"]
        # The columns are named by number, since SQLite may not tell the user's names apart.
        columns = tuple(
            replace(column, name=f"c{at}") for at, column in enumerate(flat.schema.columns)
        )
        flat = copy(flat)
        flat.schema = replace(flat.schema, columns=columns)
        flat.ensemble = replace(flat.ensemble, schema=flat.schema)
        self._sources = SqlColumns(flat, self._dialect).sources
        request = QueryRequest(("probes",), stored="lookup_" if stores_lookups else None)
        self.query = write_query(flat, self._dialect, request)
        self._database = sqlite3.connect(":memory:")
        self._database.create_function("exp", 1, math.exp)  # SQLite may be built without it.
        self._database.execute(
            f"CREATE TABLE probes ({', '.join(f'c{at}' for at in self._sources)})"
        )
        for statement in (
            write_tables(flat, self._dialect, request.stored) if request.stored else ()
        ):
            self._database.execute(statement)

    def run(self, query: str, table: Table) -> list[tuple[Any, ...]]:
        rows = zip(*(_cells(table, source) for source in self._sources), strict=True)
        self._database.execute("DELETE FROM probes")
        self._database.executemany(
            f"INSERT INTO probes VALUES ({', '.join('?' * len(self._sources))})", rows
        )
        try:
            return self._database.execute(query).fetchall()
        except sqlite3.Error as error:
            raise ValueError(
                f"the query of {len(query) / 1e6:,.1f} MB cannot be checked, since SQLite says: "
                f"{error}. Train shallower trees, or export the model to ONNX"
            ) from None

    def close(self) -> None:
        self._database.close()


class SqlExporter:
    """The `Exporter` of a model's query in SQLite's dialect."""

    name = "SQLite"
    export_tolerance = 1e-11

    def __init__(self, flat: FlatModel, stores_lookups: bool) -> None:
        self._flat, self._stores_lookups = flat, stores_lookups

    def deploy(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
        return Deployment(
            SqliteModel(self._flat, self._stores_lookups), "SQL", unread={}, sorts_quantiles=True
        )

    def native_margins(self, native: SqliteModel, table: Table) -> Floats:
        return np.array(native.run(native.query.of_margins, table), np.float64)

    def native_predictions(self, native: SqliteModel, table: Table) -> Floats | None:
        ensemble = native.ensemble
        if ensemble.classes is not None and ensemble.link == "identity":
            return None
        return np.array(
            [row[-ensemble.n_outputs :] for row in native.run(native.query.text, table)], np.float64
        )

    def quantiles_of(self, ensemble: Ensemble) -> tuple[float, ...]:
        return ensemble.quantiles


def _cells(table: Table, source: int) -> list[Any]:
    """Return a column as a database would hold it. SQLite stores NaN as NULL."""
    column = table.schema.columns[source]
    if column.is_categorical:
        values = table.categories(source)
        return [values.labels[code] for code in values.codes]
    if column.date_part is None or column.date_part.name == "seconds":
        return table.numbers(source).tolist()
    instants = instants_of(column.date_part, times_of(table, source)).astype("datetime64[us]")
    return [None if text == "NaT" else text for text in np.datetime_as_string(instants).tolist()]
