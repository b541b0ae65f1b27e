import os
import sqlite3
from contextlib import closing

import duckdb
import pandas as pd
import pytest


class Engine:
    """A real database, in which a frame is stored as its users would store it."""

    def __init__(self, dialect, connection):
        self.dialect, self._connection = dialect, connection

    def run(self, statement):
        return self._connection.execute(statement)

    def score(self, query):
        cursor = self.run(query)
        return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])

    def store(self, name, frame):
        def quoted(text):
            return '"{}"'.format(text.replace('"', '""'))

        def kind(values):
            if values.dtype.kind == "M":
                return "TIMESTAMPTZ" if values.dt.tz else "TIMESTAMP"
            kinds = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "m": "INTERVAL"}
            return kinds.get(values.dtype.kind, "TEXT")

        def cell(value):
            if isinstance(value, float):  # NaN stays NaN where the engine has it.
                return value
            if pd.isna(value):
                return None
            if self.dialect == "sqlite" and isinstance(value, pd.Timestamp):
                return value.isoformat()
            is_duration = self.dialect == "sqlite" and isinstance(value, pd.Timedelta)
            return value.total_seconds() if is_duration else value

        self.run(f"DROP TABLE IF EXISTS {quoted(name)}")
        columns = ", ".join(f"{quoted(column)} {kind(frame[column])}" for column in frame)
        self.run(f"CREATE TABLE {quoted(name)} ({columns})")
        cells = frame.astype(object).where(
            frame.notna() | frame.dtypes.map(pd.api.types.is_float_dtype), None
        )
        mark, table = ("%s", name.replace("%", "%%")) if self.dialect == "postgres" else ("?", name)
        row = f"({', '.join([mark] * frame.shape[1])})"
        insert = f"INSERT INTO {quoted(table)} VALUES {', '.join([row] * len(frame))}"
        self._connection.execute(insert, [cell(value) for value in cells.to_numpy().ravel()])


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def engine(request):
    if request.param != "postgres":
        with closing(
            {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")
        ) as own:
            yield Engine(request.param, own)
        return
    if not (address := os.environ.get("TERNPLUG_TEST_POSTGRES")):
        pytest.skip("TERNPLUG_TEST_POSTGRES names no server")
    import psycopg

    # The tables are temporary, so the server is left as it was.
    with closing(psycopg.connect(address, autocommit=True, options="-c jit=off")) as own:
        own.execute("SET search_path = pg_temp")
        yield Engine("postgres", own)
