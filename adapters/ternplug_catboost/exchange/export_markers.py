"""One-hot splits and statistics tables that read a marker, such as -999, as a missing value.

The table of one column only needs a key for each marker. A combination gets further conditions as
parts, called flags, which tell whether a column holds a marker. Its keys are then copied for each
way in which the flags can come out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Keys
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.model.conditions import (
    Condition,
    Exceeds,
    IsIn,
    Lookup,
    LookupExceeds,
    Projection,
    mix_keys,
)
from ternplug.model.ensemble import Ensemble
from ternplug.model.markers import (
    MarkedModel,
    TooLargeError,
    holds_for,
    isolating,
    labels_among,
    numbers_among,
    within_limit,
)
from ternplug.model.tuning import MARKER_GROWTH_FACTOR
from ternplug_catboost.exchange.combined_keys import (
    as_key,
    key_of,
    with_more_parts,
    without_last_parts,
)
from ternplug_catboost.tuning import MARKER_SPARE_KEYS


class _ValueClass(NamedTuple):
    """One way in which a column can come: as a marker, or as a run of ordinary values."""

    # The column's flags have these outcomes for such a value.
    flags: tuple[int, ...]
    # Adding this to the key with a missing value gives the key with the marker.
    shift: int = 0


class _Marking(NamedTuple):
    """The flags that a combination needs for one column's markers, and its classes of values."""

    column: int
    flags: Sequence[Exceeds | IsIn]
    value_classes: Sequence[_ValueClass]


def with_marked_conditions(ensemble: Ensemble) -> MarkedModel:
    """Return the model with markers in its conditions, and the columns that were left out.

    A column is left out only if the tables of its combinations would grow too large.
    """
    if not ensemble.schema.missing_values:
        return MarkedModel(ensemble, ())
    markers = _Markers(ensemble.schema)
    ensemble = _with_conditions(ensemble, markers.on_one_column)
    conditions = (c for split in ensemble.splits() for c in split.conditions)
    lookups = {c.lookup for c in conditions if isinstance(c, LookupExceeds)}
    markings = {x: list(markers.markings(x.projection)) for x in lookups if _is_combination(x)}

    def mark(columns: frozenset[int]) -> Ensemble:
        room = MARKER_SPARE_KEYS + MARKER_GROWTH_FACTOR * sum(
            len(lookup.keys) for lookup in lookups
        )
        marked = {}
        for lookup, own in markings.items():
            if chosen := [marking for marking in own if marking.column in columns]:
                room -= len(lookup.keys) * np.prod(
                    [len(m.value_classes) for m in chosen], dtype=float
                )
                if room < 0:
                    raise TooLargeError
                marked[lookup] = _combination(lookup, chosen)
        return _with_conditions(ensemble, lambda c: _with_lookup(c, lambda x: marked.get(x, x)))

    return within_limit(ensemble, {m.column for own in markings.values() for m in own}, mark)


class _Markers:
    """The schema's markers, as numbers and as the keys of categories."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numbers = sorted(set(numbers_among(schema.missing_values).values()))
        self._labels = labels_among(schema.missing_values)
        key_function = KEY_FUNCTIONS[schema.key_function]
        *keys, self._missing_key = key_function([*self._labels, None]).tolist()
        self._keys = sorted(set(keys) - {self._missing_key})
        self._of_one_column = cache(self._lookup_of_one_column)

    def on_one_column(self, condition: Condition) -> Condition:
        """Return a condition on one categorical column with its markers read as missing.

        Any other condition is returned as it is.
        """
        if isinstance(condition, IsIn):
            keys = set(condition.keys).difference(self._keys)
            keys.update(self._keys if self._missing_key in keys else ())
            return IsIn(condition.column, tuple(sorted(keys)))
        return _with_lookup(condition, self._of_one_column)

    def markings(self, projection: Projection) -> Iterator[_Marking]:
        """Yield the marking of each column that needs flags.

        They come in the order of a combination's parts: numeric columns, then categorical ones.
        """
        declared = self._schema.columns
        for column in sorted(
            set(projection.columns), key=lambda c: (declared[c].is_categorical, c)
        ):
            of_column = self._of_categories if declared[column].is_categorical else self._of_numbers
            if (marking := of_column(projection, column)).flags:
                yield marking

    def _lookup_of_one_column(self, lookup: Lookup) -> Lookup:
        if _is_combination(lookup):
            return lookup
        marked = mix_keys([np.array([*self._keys, self._missing_key])])
        keys = np.union1d(lookup.keys, marked)
        bins = lookup.bins_of(np.where(np.isin(keys, marked), marked[-1], keys))
        return replace(lookup, keys=keys, bins=bins)

    def _of_categories(self, projection: Projection, column: int) -> _Marking:
        def key_with(value: int) -> int:
            parts = [value * (each == column) for each in projection.categorical]
            return key_of([*parts, *(c == IsIn(column, (value,)) for c in projection.conditions)])

        declared = self._schema.columns[column]
        # Otherwise a marker and a missing value are both unseen.
        is_known = declared.had_missing or not declared.seen_labels.isdisjoint(self._labels)
        shifts = {key: key_with(key) - key_with(self._missing_key) for key in self._keys}
        shifts = {key: shift for key, shift in shifts.items() if shift and is_known}
        value_classes = [
            _ValueClass(tuple(int(key == each) for each in shifts), shifts.get(key, 0))
            for key in (self._missing_key, *shifts)
        ]
        return _Marking(column, [IsIn(column, (key,)) for key in shifts], value_classes)

    def _of_numbers(self, projection: Projection, column: int) -> _Marking:
        own = [c for c in projection.conditions if isinstance(c, Exceeds) and c.column == column]

        def key_with(value: float) -> int:
            outcomes = {condition: holds_for(condition, value) for condition in own}
            return key_of([c in outcomes and outcomes[c] for c in projection.conditions])

        shifts = {number: key_with(number) - key_with(np.nan) for number in self._numbers}
        shifts = {number: shift for number, shift in shifts.items() if shift}
        is_nan_high = any(condition.if_missing for condition in own)
        splits = [isolating(column, number, is_nan_high).split for number in shifts]
        flags = [c for split in splits for c in split.conditions if isinstance(c, Exceeds)]
        # Each run of numbers is tried at its top. NaN goes with the first or the last.
        tops = sorted({*(flag.threshold for flag in flags), np.inf})
        value_classes = [
            _ValueClass(tuple(int(holds_for(flag, top)) for flag in flags), shifts.get(top, 0))
            for top in tops
        ]
        return _Marking(column, flags, value_classes)


def _combination(lookup: Lookup, markings: Sequence[_Marking]) -> Lookup:
    """Return the lookup with the flags as further parts, and its keys copied for each case.

    A case is one class of values for each marked column. Keys are hashes, so we cannot tell which
    hold a missing value. All are shifted, and no row has the shifted key of one that holds none.
    """
    projection = lookup.projection
    flags = [flag for marking in markings for flag in marking.flags]
    n_numeric = sum(isinstance(flag, Exceeds) for flag in flags)
    # Numeric flags go before the one-hot parts, so we take those parts off, guessing their
    # outcomes. A wrong guess leaves a remainder in their places. Repeats of the first flag fill
    # those places, so that no row matches a key with a remainder.
    n_guessed = sum(isinstance(c, IsIn) for c in projection.conditions) if n_numeric else 0
    added = flags[:1] * n_guessed + flags
    conditions = sorted([*projection.conditions, *added], key=lambda c: isinstance(c, IsIn))
    copies: list[Keys] = []
    for value_classes in product(*(marking.value_classes for marking in markings)):
        keys = lookup.keys + as_key(sum(value_class.shift for value_class in value_classes))
        outcomes = [outcome for value_class in value_classes for outcome in value_class.flags]
        for guess in product((0, 1), repeat=n_guessed):
            parts = [
                *outcomes[:1] * n_guessed,
                *outcomes[:n_numeric],
                *guess,
                *outcomes[n_numeric:],
            ]
            copies.append(with_more_parts(without_last_parts(keys, guess), parts))
    keys, first = np.unique(np.concatenate(copies), return_index=True)
    bins = np.tile(lookup.bins, len(copies))[first]
    return replace(
        lookup, projection=replace(projection, conditions=tuple(conditions)), keys=keys, bins=bins
    )


def _is_combination(lookup: Lookup) -> bool:
    return len(lookup.projection.columns) > 1


def _with_lookup(condition: Condition, change: Callable[[Lookup], Lookup]) -> Condition:
    if isinstance(condition, LookupExceeds):
        return replace(condition, lookup=change(condition.lookup))
    return condition


def _with_conditions(ensemble: Ensemble, change: Callable[[Condition], Condition]) -> Ensemble:
    splits = {s: replace(s, conditions=tuple(map(change, s.conditions))) for s in ensemble.splits()}
    trees = (replace(tree, splits=tuple(splits[s] for s in tree.splits)) for tree in ensemble.trees)
    return replace(ensemble, trees=tuple(trees))
