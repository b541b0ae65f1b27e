"""A graph's inputs: how each column is fed, and how the graph reads it."""

import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import count
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.data.date_parts import DatePart
from ternplug.data.names import unused_text
from ternplug.data.table import Table
from ternplug.export.dates import instants_of, part_of, zone_offsets
from ternplug.export.flat import MISSING_CODE, Codes, columns_read
from ternplug.export.onnx.graph import Graph, Integers
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import numbers_among

OUTPUTS = "margin", "prediction", "probabilities"
# An int64 cannot be NaN, so this stands for a missing category or date. It is also numpy's NaT.
MISSING_INTEGER = np.iinfo(np.int64).min
# Text cannot be null. These are what Python makes of a missing value, and mean one unless training
# had them as labels.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")


class Inputs:
    """The name and the type of the input for each column that a model reads."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._schema = schema = ensemble.schema
        sources = sorted({schema.sources[column] for column in columns_read(ensemble)})
        taken = {"", *OUTPUTS}
        self.names: dict[int, str] = {}
        for source in sources:
            self.names[source] = name = unused_text(schema.columns[source].name, taken)
            taken.add(name)
        self.offset = (
            unused_text(ensemble.offset_column or "offset", taken) if ensemble.has_offset else None
        )
        self._codes = {
            at: Codes.of(schema.columns[at], schema)
            for at in sources
            if schema.columns[at].is_categorical
        }
        labels = {label for codes in self._codes.values() for label in codes.code_of}
        self.missing_text = "" if "" not in labels else unused_text("(missing)", labels)
        self._unseen_text = unused_text("(unseen)", labels)

    def dtype(self, source: int) -> type:
        column = self._schema.columns[source]
        if column.is_categorical:
            is_whole = column.integer_type is not None and all(map(_is_integer, column.labels))
            return np.int64 if is_whole else object
        return np.int64 if self._is_date(source) else np.float32

    def feeds(
        self, table: Table, times: Callable[[int], pd.DatetimeIndex]
    ) -> dict[str, NDArray[Any]]:
        """Return the table's inputs. `times` gives a date column's times on the wall clock."""
        feeds: dict[str, NDArray[Any]] = {}
        for source, name in self.names.items():
            if source in self._codes:
                values = table.categories(source)
                feeds[name] = self._fed_labels(source, values.labels)[values.codes]
            elif self._is_date(source):
                feeds[name] = instants_of(self._part(source), times(source))
            else:
                feeds[name] = np.array(table.numbers(source))
        return feeds

    def codes(self, graph: Graph, column: int, first_code: int) -> str:
        """Return a categorical column's codes, counted from `first_code`."""
        code_of: dict[Any, int] = self._codes[column].code_of
        if self.dtype(column) is object:
            code_of = dict.fromkeys((*_MISSING_TEXTS, self.missing_text), MISSING_CODE) | code_of
            keys = {"keys_strings": list(code_of)}
        else:
            whole = {int(label): code for label, code in code_of.items() if _is_integer(label)}
            code_of = whole | {MISSING_INTEGER: MISSING_CODE}
            keys = {"keys_int64s": list(code_of)}
        codes = [first_code + code for code in code_of.values()]
        return graph.add(
            "LabelEncoder",
            self.names[column],
            values_int64s=codes,
            default_int64=first_code,
            **cast(Any, keys),
        )

    def numbers(self, graph: Graph, columns: Sequence[int]) -> str:
        """Return these numeric columns as float32 `(columns, rows)`, with NaN for any markers."""
        wall_clock = cache(partial(self._wall_clock, graph))
        vectors = []
        for column in columns:
            source = self._schema.sources[column]
            vector = self.names[source]
            if self._is_date(source):
                micros, is_missing = wall_clock(source)
                part = graph.cast(part_of(self._part(column), micros).name, np.float32)
                vector = graph.add("Where", is_missing, np.float32("nan"), part)
            vectors.append(vector)
        matrix = graph.stack(vectors)
        is_plain = np.array([self._schema.columns[at].date_part is None for at in columns])[:, None]
        for marker in set(numbers_among(self._schema.missing_values).values()):
            is_marker = graph.add(
                "Equal", matrix, np.where(is_plain, marker, np.nan).astype(np.float32)
            )
            matrix = graph.add("Where", is_marker, np.float32("nan"), matrix)
        return matrix

    def _wall_clock(self, graph: Graph, source: int) -> tuple[Integers, str]:
        is_missing = graph.add("Equal", self.names[source], np.int64(MISSING_INTEGER))
        micros = graph.add("Where", is_missing, np.int64(0), self.names[source])
        if (zone := self._part(source).zone) is not None:
            changes, offsets = zone_offsets(zone)
            # The changes that have passed are counted by bisection.
            n_steps = len(changes).bit_length()
            padded = np.append(changes, np.full(2**n_steps - len(changes), np.iinfo(np.int64).max))
            passed = graph.add("Mul", micros, np.int64(0))
            for step in 2 ** np.arange(n_steps)[::-1]:
                change = graph.add("Gather", padded[step - 1 :], passed)
                has_passed = graph.cast(graph.add("GreaterOrEqual", micros, change), np.int64)
                passed = graph.add("Add", passed, graph.add("Mul", has_passed, np.int64(step)))
            micros = graph.add("Add", micros, graph.add("Gather", offsets, passed))
        return Integers(graph, micros), is_missing

    def _fed_labels(self, source: int, labels: Sequence[str | None]) -> NDArray[Any]:
        """Return what to feed for each label. One that the graph would misread becomes another."""
        known = self._codes[source].code_of
        if self.dtype(source) is object:
            misread = {*_MISSING_TEXTS, self.missing_text}.difference(known)
            fed = {None: self.missing_text} | dict.fromkeys(misread, self._unseen_text)
            return np.array([fed.get(label, label) for label in labels], object)
        unseen = next(number for number in count(-1, -1) if str(number) not in known)
        return np.array(
            [
                MISSING_INTEGER if x is None else int(x) if _is_integer(x) else unseen
                for x in labels
            ],
            np.int64,
        )

    def _part(self, column: int) -> DatePart:
        return cast(DatePart, self._schema.columns[column].date_part)

    def _is_date(self, source: int) -> bool:
        part = self._schema.columns[source].date_part
        return part is not None and part.name == "elapsed"


def _is_integer(label: str) -> bool:
    return bool(re.fullmatch(r"0|-?[1-9][0-9]{0,18}", label)) and abs(int(label)) < 2**63
