"""The few ways in which the engines differ, and writing users' text so that it stays text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.export.tuning import SQL_TERMS_PER_GROUP
from ternplug.model.wording import printable


class Dialect:
    """Standard SQL, which each engine then departs from."""

    double = "DOUBLE PRECISION"
    integer_division = "/"
    greatest, least = "GREATEST", "LEAST"
    ignores_case_of_names = True
    # Whether a double keeps all its digits in a cast to text.
    casts_text_exactly = True

    def name(self, name: str) -> str:
        """Return the name of a table or a column, quoted."""
        if not name:
            raise ValueError("SQL cannot name a table or a column by empty text; rename it")
        return '"{}"'.format(_without_nul(name).replace('"', '""'))

    def text(self, text: str) -> str:
        return "'{}'".format(_without_nul(text).replace("'", "''"))

    def number(self, value: float) -> str:
        """Return a double. Without an exponent, some engines would read a decimal."""
        if math.isinf(value):
            return f"CAST('{'-' * (value < 0)}Infinity' AS {self.double})"
        text = repr(float(value))
        return text if "e" in text else f"{text}e0"

    def as_number(self, value: str) -> str:
        """Return a column as a double, with NULL for NaN, which would exceed every number."""
        return f"NULLIF(CAST({value} AS {self.double}), 'NaN')"

    def micros(self, value: str, has_zone: bool) -> str:
        """Return a time as microseconds since 1970."""
        time = f"CAST({value} AS {'TIMESTAMPTZ' if has_zone else 'TIMESTAMP'})"
        return f"CAST(EXTRACT(EPOCH FROM {time}) * 1000000 AS BIGINT)"

    def seconds(self, value: str) -> str:
        """Return a duration, or a time of day, in seconds."""
        return f"CAST(EXTRACT(EPOCH FROM {value}) AS {self.double})"

    def element(self, values: Floats, position: str) -> str:
        """Return the value at a position, which counts from 0."""
        return f"({self._array(values, self.double)})[1 + {position}]"

    def integer_rows(self, columns: Sequence[Ints]) -> str:
        """Return a query of these columns. An array for each is parsed far sooner than VALUES."""
        return "SELECT " + ", ".join(f"unnest({self._array(each, 'BIGINT')})" for each in columns)

    def _array(self, values: NDArray[Any], kind: str) -> str:
        return f"CAST('{{{','.join(map(repr, values.tolist()))}}}' AS {kind}[])"


class Postgres(Dialect):
    """PostgreSQL 12 and later."""

    ignores_case_of_names = False

    def text(self, text: str) -> str:
        # Only in this form does a backslash not depend on the server's settings.
        return (
            "E" + super().text(text.replace("\\", "\\\\")) if "\\" in text else super().text(text)
        )


class DuckDb(Dialect):
    """DuckDB 1.0 and later."""

    integer_division = "//"

    def micros(self, value: str, has_zone: bool) -> str:
        return f"epoch_us(CAST({value} AS {'TIMESTAMPTZ' if has_zone else 'TIMESTAMP'}))"

    def _array(self, values: NDArray[Any], kind: str) -> str:
        return f"CAST('[{','.join(map(repr, values.tolist()))}]' AS {kind}[])"


class Sqlite(Dialect):
    """SQLite 3.35 and later, which has no arrays, and holds times as ISO 8601 text."""

    double = "REAL"
    casts_text_exactly = False
    greatest, least = "max", "min"

    def number(self, value: float) -> str:
        return f"{'-' * (value < 0)}9e999" if math.isinf(value) else super().number(value)

    def as_number(self, value: str) -> str:
        # An empty cell of an imported file is empty text, which a cast would take for 0.
        return f"CAST(NULLIF({value}, '') AS REAL)"

    def micros(self, value: str, has_zone: bool) -> str:
        # SQLite rounds a time to milliseconds, so the fraction of a second is read apart.
        rest = f"substr({value}, 20)"
        whole = (
            f"CASE WHEN {rest} LIKE '.%' THEN substr({value}, 1, 19) || ltrim({rest}, "
            f"'.0123456789') ELSE {value} END"
        )
        fraction = f"CASE WHEN {rest} LIKE '.%' THEN CAST(substr({rest}, 1, 7) AS REAL) ELSE 0 END"
        return f"strftime('%s', {whole}) * 1000000 + CAST(round({fraction} * 1e6) AS INTEGER)"

    def seconds(self, value: str) -> str:
        on_first_day = f"('1970-01-01 ' || {value})"
        since_midnight = f"({self.micros(on_first_day, has_zone=False)}) / 1e6"
        return (
            f"CASE WHEN {value} LIKE '%:%' THEN {since_midnight} ELSE {self.as_number(value)} END"
        )

    def element(self, values: Floats, position: str) -> str:
        # A position in a blob is found at once, where one in text is counted up to.
        texts = list(map(repr, values.tolist()))
        width = max(map(len, texts))
        blob = f"CAST('{''.join(text.ljust(width) for text in texts)}' AS BLOB)"
        return f"CAST(substr({blob}, 1 + {width} * ({position}), {width}) AS REAL)"

    def integer_rows(self, columns: Sequence[Ints]) -> str:
        rows = np.column_stack(columns).tolist()
        return "VALUES " + ",".join(f"({','.join(map(str, row))})" for row in rows)


DIALECTS: Mapping[str, Dialect] = {"sqlite": Sqlite(), "duckdb": DuckDb(), "postgres": Postgres()}


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(
            f"SQL cannot hold {text!r}, which has a NUL character; rename it before training"
        )
    return text


def comment(text: str) -> str:
    """Return a comment that reaches to the end of its line, whatever the text holds."""
    return f"-- {printable(text)}"


def grouped(terms: Sequence[str], join: Callable[[Sequence[str]], str]) -> str:
    """Join terms a group at a time, since engines limit the depth and the arguments of a call."""
    while len(terms) > 1:
        groups = (
            terms[at : at + SQL_TERMS_PER_GROUP] for at in range(0, len(terms), SQL_TERMS_PER_GROUP)
        )
        terms = [join(group) if len(group) > 1 else group[0] for group in groups]
    return terms[0]


@dataclass(frozen=True)
class SqlInteger:
    """An integer expression, on which Python's operators write SQL."""

    text: str
    dialect: Dialect

    def _with(self, operator: str, other: "SqlInteger | int") -> "SqlInteger":
        operator = self.dialect.integer_division if operator == "//" else operator
        given = other.text if isinstance(other, SqlInteger) else other
        return SqlInteger(f"({self.text} {operator} {given})", self.dialect)

    __add__ = partialmethod(_with, "+")
    __sub__ = partialmethod(_with, "-")
    __mul__ = partialmethod(_with, "*")
    __floordiv__ = partialmethod(_with, "//")
    __mod__ = partialmethod(_with, "%")
