"""Rows on which an export is likeliest to go wrong, made from the model alone."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Keys, Numbers
from ternplug.data.date_parts import micros_in
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Column, Schema
from ternplug.data.table import Categories, Table
from ternplug.data.tuning import MAX_ELAPSED_UNITS
from ternplug.model.conditions import Exceeds, IsIn, LookupExceeds, Projection
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import labels_among, labels_in, numbers_among
from ternplug.model.tuning import (
    MIN_PROBE_ROWS,
    PROBE_DAYS,
    PROBE_ROWS_PER_PROJECTION,
    PROBE_SEARCH_ROWS,
    PROBE_VALUES_PER_SPECIAL,
)

# Rows are kept by column, as numbers or as the codes of categories.
_Rows = dict[int, NDArray[Any]]


class Probes:
    """The rows on which an export is checked against its model.

    They hold each threshold and the next number above it, missing values, unseen categories,
    categories that conditions name, and combinations of categories that lookups know.

    A model holds only the hashes of combinations, so they are searched for, with bounded effort. In
    the raw rows of the `marked` columns, the schema's markers stand for some missing values.
    """

    def __init__(self, ensemble: Ensemble, marked: Collection[int] = ()) -> None:
        self._schema = ensemble.schema
        # The parts of a date are ours, and no marker stands in them.
        plain = [at for at in marked if self._schema.columns[at].date_part is None]
        self._marked = plain if self._schema.missing_values else []
        self._marker_labels = labels_among(self._schema.missing_values)
        numbers = np.array([*numbers_among(self._schema.missing_values).values()], np.float32)
        self._marker_numbers = numbers[np.isfinite(numbers)]
        self._rng = np.random.default_rng(0)
        on_column, known_keys = _conditions_and_keys(ensemble)
        self._categories: dict[int, Categories] = {}
        self._choices: _Rows = {}
        for index, column in enumerate(self._schema.columns):
            if column.is_categorical:
                self._categories[index] = categories = self._all_categories(column)
                self._choices[index] = self._codes_to_try(categories, on_column[index])
            else:
                self._choices[index] = _numbers_to_try(on_column[index], self._marker_numbers)

        matches = self._known_combinations(known_keys)
        n_plain = max([MIN_PROBE_ROWS, *map(len, self._choices.values())])
        n_rows = n_plain + PROBE_ROWS_PER_PROJECTION * len(matches)
        self._rows = {
            column: np.resize(self._rng.permutation(np.resize(choices, n_plain)), n_rows)
            for column, choices in self._choices.items()
        }
        for start, found in zip(count(n_plain, PROBE_ROWS_PER_PROJECTION), matches):
            for index, values in found.items():
                some = values[:PROBE_ROWS_PER_PROJECTION]
                self._rows[index][start : start + len(some)] = some
        self._make_dates_real()

    def _make_dates_real(self) -> None:
        """Derive all the parts of each date from one time, as a format that reads dates does."""
        times: dict[int, pd.DatetimeIndex] = {}
        for index, column in enumerate(self._schema.columns):
            if (part := column.date_part) is None or part.name == "seconds":
                continue
            if part.name == "elapsed":
                elapsed = np.ceil(self._rows[index])
                # Thresholds beyond these only set missing values apart.
                elapsed[np.abs(elapsed) > MAX_ELAPSED_UNITS] = 0
                span = min(MAX_ELAPSED_UNITS, PROBE_DAYS * micros_in("D") // micros_in(part.unit))
                elapsed[::2] = self._rng.integers(span, size=len(elapsed[::2]))
                local = part.times_at(elapsed)
                # Where clocks change, a time may not exist.
                times[index] = local.tz_localize(
                    part.zone, ambiguous="NaT", nonexistent="NaT"
                ).tz_localize(None)
            self._rows[index] = part.of(times[part.source]).astype(np.float32)

    def table(self, rows: slice) -> Table:
        """Return some of the rows, as a table that lists only the categories that they hold."""
        columns = tuple(
            _in_use(self._categories[c], values[rows]) if c in self._categories else values[rows]
            for c, values in self._rows.items()
        )
        return Table(self._schema, columns, len(self._rows[0][rows]))

    def raw_table(self, rows: slice) -> Table:
        """Return the same rows as a user may have them, with each marker in turn for missing."""
        table = self.table(rows)
        columns = list(table.columns)
        for at in self._marked:
            turns = np.arange(len(self._rows[at]))[rows]
            if isinstance(values := columns[at], Categories):
                markers = labels_in(self._schema.columns[at], self._schema.missing_values)
                labels = (*values.labels[:-1], *markers, None)
                is_missing = values.codes == values.missing_code
                codes = values.codes + is_missing * (turns % (len(markers) + 1))
                keys = KEY_FUNCTIONS[self._schema.key_function](labels)
                columns[at] = Categories(codes.astype(np.uint32), labels, keys)
            else:
                numbers = table.numbers(at)
                spellings = np.append(self._marker_numbers, np.float32("nan"))
                if_missing = spellings.take(turns, mode="wrap")
                columns[at] = np.where(np.isnan(numbers), if_missing, numbers)
        return replace(table, columns=tuple(columns))

    def _all_categories(self, column: Column) -> Categories:
        """Return a row for each of the column's labels, then an unseen row and a missing one."""
        # An imported model may not know its labels. Small integers are the best guess.
        seen = column.labels or tuple(map(str, range(MIN_PROBE_ROWS)))
        unseen = next(f"unseen {n}" for n in count() if f"unseen {n}" not in seen)
        labels = (*(label for label in (*seen, unseen) if label not in self._marker_labels), None)
        keys = KEY_FUNCTIONS[self._schema.key_function](labels)
        return Categories(np.arange(len(labels), dtype=np.uint32), labels, keys)

    def _codes_to_try(self, categories: Categories, conditions: list[IsIn]) -> Indices:
        ends_of_sets = [key for c in conditions for key in c.keys[:1] + c.keys[-1:]]
        named = categories.codes[np.isin(categories.keys, ends_of_sets)]
        others = self._rng.permutation(categories.codes)[: MIN_PROBE_ROWS // 2]
        codes = np.union1d(named, others)
        n_special = len(codes) // PROBE_VALUES_PER_SPECIAL + 1
        return np.append(codes, categories.codes[-2:].repeat(n_special))

    def _known_combinations(self, known_keys: dict[Projection, Keys]) -> list[_Rows]:
        """Return rows with a known key, for each projection for which any are found.

        Small projections come first, since their rows are where the search in larger ones starts.
        """
        found_for: dict[frozenset[int], _Rows] = {}
        matches = []
        for projection in sorted(known_keys, key=lambda p: len(p.categorical)):
            columns = frozenset(projection.categorical)
            subsets = [columns, *(columns - {column} for column in projection.categorical)]
            start = next((found_for[subset] for subset in subsets if subset in found_for), {})
            if found := self._search(projection, known_keys[projection], start):
                found_for[columns] = {column: found[column] for column in columns}
                matches.append(found)
        return matches

    def _search(self, projection: Projection, known: Keys, start: _Rows) -> _Rows:
        """Return random rows whose key is `known`, if any. `start` fixes some of their columns."""
        if not len(known):
            return {}
        for n_tries in PROBE_SEARCH_ROWS:
            rows = {
                column: self._rng.choice(
                    self._categories[column].codes
                    if column in projection.categorical
                    else self._choices[column],
                    n_tries,
                )
                for column in projection.columns
            }
            rows |= {column: np.resize(codes, n_tries) for column, codes in start.items()}
            keys = projection.keys(self._partial_table(rows, n_tries))
            is_known = known.take(known.searchsorted(keys), mode="clip") == keys
            if is_known.any():
                return {column: values[is_known] for column, values in rows.items()}
        return {}

    def _partial_table(self, rows: _Rows, n_rows: int) -> Table:
        """Return a table in which only the given columns can be read."""
        columns: list[Numbers | Categories] = [np.empty(0, np.float32)] * len(self._choices)
        for column, values in rows.items():
            categories = self._categories.get(column)
            columns[column] = (
                Categories(values, categories.labels, categories.keys) if categories else values
            )
        return Table(self._schema, tuple(columns), n_rows)


def plain_row(schema: Schema) -> Table:
    """Return one row that any model of a host's takes: numbers are 0, and categories missing."""
    missing = Categories.constant(label=None, n_rows=1, key_function=schema.key_function)
    columns = (missing if c.is_categorical else np.zeros(1, np.float32) for c in schema.columns)
    return Table(schema, tuple(columns), n_rows=1)


def _conditions_and_keys(ensemble: Ensemble) -> tuple[dict[int, list[Any]], dict[Projection, Keys]]:
    """Return the conditions on each column, and the keys that lookups know for each projection."""
    conditions = dict.fromkeys(c for split in ensemble.splits() for c in split.conditions)
    lookups = [c.lookup for c in conditions if isinstance(c, LookupExceeds)]
    known_keys = {lookup.projection: lookup.keys for lookup in lookups}
    on_column = defaultdict(list)
    for condition in (*conditions, *(c for p in known_keys for c in p.conditions)):
        if not isinstance(condition, LookupExceeds):
            on_column[condition.column].append(condition)
    return on_column, known_keys


def _numbers_to_try(conditions: list[Exceeds], markers: Numbers) -> Numbers:
    """Return NaN, each threshold and the next number above, and the neighbours of each marker.

    There are no infinities among them, since a host may refuse those.
    """
    largest = np.finfo(np.float32).max
    thresholds: Floats = np.array([0.0, *(c.threshold for c in conditions)])
    on = thresholds.clip(-largest, largest).astype(np.float32)
    on = np.concatenate([on, markers, np.nextafter(markers, -largest)])
    numbers = np.setdiff1d(np.union1d(on, np.nextafter(on, largest)), markers)
    n_missing = len(numbers) // PROBE_VALUES_PER_SPECIAL + 1
    return np.append(numbers, np.full(n_missing, np.nan, np.float32))


def _in_use(categories: Categories, codes: Indices) -> Categories:
    """Return a column of these codes that lists only the labels in use, and the missing one."""
    used = np.union1d(codes, categories.codes[-1:])
    labels = tuple(categories.labels[code] for code in used)
    return Categories(used.searchsorted(codes).astype(np.uint32), labels, categories.keys[used])
