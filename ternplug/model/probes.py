"""Rows on which an export is likeliest to go wrong, made from the model alone."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Keys, Numbers
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.table import Categories, Column, Schema, Table
from ternplug.model.conditions import Exceeds, IsIn, LookupExceeds, Projection
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import labels_among, labels_in, numbers_among

_MIN_ROWS = 512
_SPECIAL_SHARE = 8  # at least one value in this many is missing, and as many categories unseen
_TRIES = (256, 8192)  # rows drawn in search of a known combination, until some hit
_ROWS_PER_PROJECTION = 4

_Rows = dict[int, NDArray[Any]]  # by column: numbers, or the codes of categories


class Probes:
    """Each threshold and the next number above it, missing values, unseen categories, categories
    that conditions name, and combinations of categories that lookups know.

    A model holds only the hashes of combinations, so they are searched for, with bounded effort.
    In the raw rows of the `marked` columns, the schema's markers stand for some missing values.
    """

    def __init__(self, ensemble: Ensemble, marked: Collection[int] = ()) -> None:
        self._schema = ensemble.schema
        self._marked = marked if self._schema.missing_values else ()
        self._marker_labels = labels_among(self._schema.missing_values)
        numbers = np.array([*numbers_among(self._schema.missing_values).values()], np.float32)
        self._marker_numbers = numbers[np.isfinite(numbers)]
        self._rng = np.random.default_rng(0)
        on_column, known_keys = _survey(ensemble)
        self._categories: dict[int, Categories] = {}
        self._choices: _Rows = {}
        for index, column in enumerate(self._schema.columns):
            if column.is_categorical:
                self._categories[index] = categories = self._all_categories(column)
                self._choices[index] = self._codes_to_try(categories, on_column[index])
            else:
                self._choices[index] = _numbers_to_try(on_column[index], self._marker_numbers)

        hits = self._known_combinations(known_keys)
        n_plain = max([_MIN_ROWS, *map(len, self._choices.values())])
        n_rows = n_plain + _ROWS_PER_PROJECTION * len(hits)
        self._rows = {
            column: np.resize(self._rng.permutation(np.resize(choices, n_plain)), n_rows)
            for column, choices in self._choices.items()
        }
        for start, hit in zip(count(n_plain, _ROWS_PER_PROJECTION), hits):
            for index, values in hit.items():
                some = values[:_ROWS_PER_PROJECTION]
                self._rows[index][start : start + len(some)] = some

    def table(self, rows: slice) -> Table:
        """Some of the rows. It lists only the categories that they hold."""
        columns = tuple(
            _in_use(self._categories[c], values[rows]) if c in self._categories else values[rows]
            for c, values in self._rows.items()
        )
        return Table(self._schema, columns, len(self._rows[0][rows]))

    def raw_table(self, rows: slice) -> Table:
        """The same rows as a user may have them. Each marker in turn stands for a missing value."""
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
                numbers, spellings = (
                    table.numbers(at),
                    np.append(self._marker_numbers, np.float32("nan")),
                )
                columns[at] = np.where(
                    np.isnan(numbers), spellings.take(turns, mode="wrap"), numbers
                )
        return replace(table, columns=tuple(columns))

    def _all_categories(self, column: Column) -> Categories:
        """The column's labels, then an unseen one and the missing one, each in one row."""
        # An imported model may not know its labels. Small integers are the best guess.
        seen = column.labels or tuple(map(str, range(_MIN_ROWS)))
        unseen = next(label for n in count() if (label := f"unseen {n}") not in seen)
        labels = (*(label for label in (*seen, unseen) if label not in self._marker_labels), None)
        keys = KEY_FUNCTIONS[self._schema.key_function](labels)
        return Categories(np.arange(len(labels), dtype=np.uint32), labels, keys)

    def _codes_to_try(self, categories: Categories, conditions: list[IsIn]) -> Indices:
        ends_of_sets = [key for c in conditions for key in c.keys[:1] + c.keys[-1:]]
        named = categories.codes[np.isin(categories.keys, ends_of_sets)]
        others = self._rng.permutation(categories.codes)[: _MIN_ROWS // 2]
        codes = np.union1d(named, others)
        return np.append(codes, categories.codes[-2:].repeat(len(codes) // _SPECIAL_SHARE + 1))

    def _known_combinations(self, known_keys: dict[Projection, Keys]) -> list[_Rows]:
        """Rows for each projection, where any are found. Small ones give leads for larger ones."""
        leads: dict[frozenset[int], _Rows] = {}
        hits = []
        for projection in sorted(known_keys, key=lambda p: len(p.categorical)):
            columns = frozenset(projection.categorical)
            subsets = [columns, *(columns - {column} for column in projection.categorical)]
            lead = next((leads[subset] for subset in subsets if subset in leads), {})
            if hit := self._search(projection, known_keys[projection], lead):
                leads[columns] = {column: hit[column] for column in columns}
                hits.append(hit)
        return hits

    def _search(self, projection: Projection, known: Keys, lead: _Rows) -> _Rows:
        for n_tries in _TRIES if len(known) else ():
            rows = {
                column: self._rng.choice(
                    self._categories[column].codes
                    if column in projection.categorical
                    else self._choices[column],
                    n_tries,
                )
                for column in projection.columns
            }
            rows |= {column: np.resize(codes, n_tries) for column, codes in lead.items()}
            keys = projection.keys(self._partial_table(rows, n_tries))
            is_known = known.take(known.searchsorted(keys), mode="clip") == keys
            if is_known.any():
                return {column: values[is_known] for column, values in rows.items()}
        return {}

    def _partial_table(self, rows: _Rows, n_rows: int) -> Table:
        """A table in which only the given columns can be read."""
        columns: list[Numbers | Categories] = [np.empty(0, np.float32)] * len(self._choices)
        for column, values in rows.items():
            about = self._categories.get(column)
            columns[column] = Categories(values, about.labels, about.keys) if about else values
        return Table(self._schema, tuple(columns), n_rows)


def plain_row(schema: Schema) -> Table:
    """Return one row that any model of a host's takes: numbers are 0, and categories missing."""
    missing = Categories(
        np.zeros(1, np.uint32), (None,), KEY_FUNCTIONS[schema.key_function]([None])
    )
    columns = (missing if c.is_categorical else np.zeros(1, np.float32) for c in schema.columns)
    return Table(schema, tuple(columns), 1)


def _survey(ensemble: Ensemble) -> tuple[dict[int, list[Any]], dict[Projection, Keys]]:
    """The conditions on each column, and the keys that a lookup knows for each projection."""
    conditions = dict.fromkeys(c for split in ensemble.splits() for c in split.conditions)
    lookups = [c.lookup for c in conditions if isinstance(c, LookupExceeds)]
    known_keys = {lookup.projection: lookup.keys for lookup in lookups}
    on_column = defaultdict(list)
    for condition in (*conditions, *(c for p in known_keys for c in p.conditions)):
        if not isinstance(condition, LookupExceeds):
            on_column[condition.column].append(condition)
    return on_column, known_keys


def _numbers_to_try(conditions: list[Exceeds], markers: Numbers) -> Numbers:
    """Finite ones only: a host may refuse infinities. Of a marker, the numbers on either side."""
    largest = np.finfo(np.float32).max
    thresholds: Floats = np.array([0.0, *(c.threshold for c in conditions)])
    on = thresholds.clip(-largest, largest).astype(np.float32)
    on = np.concatenate([on, markers, np.nextafter(markers, -largest)])
    numbers = np.setdiff1d(np.union1d(on, np.nextafter(on, largest)), markers)
    return np.append(numbers, np.full(len(numbers) // _SPECIAL_SHARE + 1, np.nan, np.float32))


def _in_use(categories: Categories, codes: Indices) -> Categories:
    used = np.union1d(codes, categories.codes[-1:])
    labels = tuple(categories.labels[code] for code in used)
    return Categories(used.searchsorted(codes).astype(np.uint32), labels, categories.keys[used])
