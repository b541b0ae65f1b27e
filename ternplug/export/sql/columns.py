"""Reading a table's columns in SQL as the model reads them, and testing conditions on numbers."""

import re
from functools import reduce

import numpy as np

from ternplug.data.schema import Column
from ternplug.export.dates import part_of, zone_offsets
from ternplug.export.flat import FlatModel
from ternplug.export.sql.dialects import Dialect, SqlInteger
from ternplug.export.sql.steps import Steps
from ternplug.model.conditions import Exceeds
from ternplug.model.markers import labels_among, numbers_among

_LARGEST = float(np.finfo(np.float32).max)


class SqlColumns:
    """The expression that reads each of a model's columns, and the name that it then has."""

    def __init__(self, flat: FlatModel, dialect: Dialect) -> None:
        self._flat, self._dialect, self._schema = flat, dialect, flat.schema
        # Users' names only hint at what a column is. The number makes it distinct, and no keyword.
        self.names = {
            at: re.sub(r"^(?=\d)|[^a-z0-9]+", "_", column.name.lower())[:40] + f"__{at}"
            for at, column in enumerate(self._schema.columns)
        }
        self.sources = sorted({self._schema.sources[column] for column in flat.columns})

    def read(self) -> dict[str, str]:
        """Return the columns of the first step. A date is read as microseconds."""
        return {self.names[source]: self._read(source) for source in self.sources}

    def add_date_parts(self, steps: Steps) -> None:
        """Add the steps that turn dates into their parts."""
        described = self._schema.columns
        parts = {
            at: part
            for at in self._flat.columns
            if (part := described[at].date_part) and part.name != "seconds"
        }
        zones = {self.names[part.source]: part.zone for part in parts.values() if part.zone}
        if zones:
            steps.add("local_times", {name: _local(name, zone) for name, zone in zones.items()})
        if parts:
            derived = {
                self.names[at]: part_of(
                    part, SqlInteger(self.names[part.source], self._dialect)
                ).text
                for at, part in parts.items()
            }
            steps.add("date_parts", derived)

    def exceeds(self, condition: Exceeds, outcome: bool = True) -> str:
        """Return a test that is true only where the condition has this outcome."""
        name, threshold = self.names[condition.column], np.float32(condition.threshold)
        if threshold == np.inf:
            tests = [] if outcome else [f"{name} IS NOT NULL"]
        else:
            edge, is_edge_above = _edge_above(threshold)
            operator = (
                (">=" if is_edge_above else ">") if outcome else ("<" if is_edge_above else "<=")
            )
            tests = [f"{name} {operator} {self._dialect.number(edge)}"]
        if condition.if_missing == outcome:
            tests.insert(0, f"{name} IS NULL")
        return " OR ".join(tests) or "1 = 0"

    def _read(self, source: int) -> str:
        dialect, column = self._dialect, self._schema.columns[source]
        value = f"t.{dialect.name(column.name)}"
        if (part := column.date_part) is not None:
            return (
                dialect.seconds(value)
                if part.name == "seconds"
                else dialect.micros(value, bool(part.zone))
            )
        # Joining empty text drops any collation that would ignore case.
        text, markers = f"CAST({value} AS TEXT) || ''", self._schema.missing_values
        if column.is_categorical:
            if _are_numerals(column):  # An engine may write 7 as 7.0, and 1 as true.
                plain = f"rtrim(replace({text} || ' ', '.0 ', ' '))"
                text = (
                    f"CASE lower({text}) WHEN 'true' THEN '1' WHEN 'false' THEN '0' WHEN 'nan' "
                    f"THEN NULL ELSE {plain} END"
                )
            return reduce("NULLIF({}, {})".format, map(dialect.text, labels_among(markers)), text)
        numbers = numbers_among(markers)
        words = {dialect.text(str(marker)): "NULL" for marker in markers if marker not in numbers}
        if self._may_be_boolean(source):  # PostgreSQL casts no boolean to a double.
            words |= {"'true'": "1", "'false'": "0"}
        number = dialect.as_number(value)
        if words:
            cases = " ".join(f"WHEN {word} THEN {meant}" for word, meant in words.items())
            number = (
                f"CASE {text} {cases} ELSE "
                f"{dialect.as_number(text if dialect.casts_text_exactly else value)} END"
            )
        return reduce(
            "NULLIF({}, {})".format, (dialect.number(float(each)) for each in numbers), number
        )

    def _may_be_boolean(self, column: int) -> bool:
        """Return whether all the column's thresholds lie between false and true, or beyond both."""
        parts = (part for table in self._flat.tables for part in table.projection.conditions)
        thresholds = {
            c.threshold
            for c in (*self._flat.conditions, *parts)
            if isinstance(c, Exceeds) and c.column == column
        }
        finite = [each for each in thresholds if abs(each) < _LARGEST]
        return len(finite) <= 1 and all(0 <= each <= 1 for each in finite)


def _edge_above(threshold: np.float32) -> tuple[float, bool]:
    """Return the double at which numbers begin to round above a threshold, and whether it does.

    The model compares in float32, which not every engine has.
    """
    with np.errstate(over="ignore"):
        ends = np.array([threshold, np.nextafter(threshold, np.float32("inf"))], np.float64)
        edge = float(ends.clip(-(2.0**128), 2.0**128).mean())
        return edge, bool(np.float32(edge) > threshold)


def _are_numerals(column: Column) -> bool:
    """Return whether all the labels are numbers, as a number would be labelled."""
    return bool(column.labels) and all(
        re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?", each) for each in column.labels
    )


def _local(name: str, zone: str) -> str:
    changes, offsets = zone_offsets(zone)
    cases = "".join(
        f" WHEN {name} < {change} THEN {offset}"
        for change, offset in zip(changes, offsets, strict=False)
    )
    return f"{name} + CASE{cases} ELSE {offsets[-1]} END" if cases else f"{name} + {offsets[0]}"
