"""The branches of a split in the user's own terms: "25 < age ≤ 61", "DEBTINC missing"."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeGuard, TypeVar

import numpy as np

from ternplug.data.date_parts import DatePart
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.data.table import Categories, Table
from ternplug.model.bands import Bands, CategoryBands, NumberBands
from ternplug.model.conditions import Condition, Exceeds, IsIn, Lookup, LookupExceeds, Split
from ternplug.model.tuning import MAX_LISTED_CATEGORIES, ROUND_THRESHOLD_SAVED_CHARACTERS

# The hosts use this number, as we use infinity, to set NaN apart.
_LARGEST = float(np.finfo(np.float32).max)
_Kind = TypeVar("_Kind")


def printable(text: object) -> str:
    """Return users' text with its control characters spelled out, so that they act on nothing."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


class Wording:
    """The texts for the splits of one model. A list of categories is cut after `max_labels`."""

    def __init__(self, schema: Schema, max_labels: int | None = None) -> None:
        self._schema = schema
        self._max_labels = max_labels
        self._labels: dict[int, dict[int, str | None]] = {}
        self._branch_texts: dict[Split, tuple[str, ...]] = {}

    def name(self, column: int) -> str:
        """Return a column's name, or a phrase such as "column 3" if the columns have no names."""
        name = printable(self._schema.columns[column].name)
        return name if self._schema.is_named else f"column {name}"

    def branches(self, split: Split) -> tuple[str, ...]:
        """Return a text for each branch of the split, which says what rows take that branch."""
        if split not in self._branch_texts:
            self._branch_texts[split] = tuple(self._branches(split))
        return self._branch_texts[split]

    def band(self, axis: Bands, band: int) -> str:
        """Return a text that says which rows are in one of a column's bands."""
        name = self.name(axis.column)
        if isinstance(axis, NumberBands):
            parts, further = [], "missing" * (band == axis.missing_band)
            if band < axis.n_ordered:
                parts = [self.interval(axis.column, *axis.bounds(band)) or f"{name} not missing"]
        else:
            parts = self._among(axis.column, axis.keys[axis.band_of_key == band].tolist())
            knows_missing = KEY_FUNCTIONS[self._schema.key_function]([None])[0] in axis.keys
            further = ("unseen" if knows_missing else "unseen or missing") * (
                band == axis.unseen_band
            )
        if further:
            parts.append(further if parts else f"{name} {further}")
        return _any_of(parts)

    def labels_in(self, axis: CategoryBands, band: int) -> list[str]:
        """Return the labels of a band's categories."""
        return self._labels_of(axis.column, axis.keys[axis.band_of_key == band].tolist())[0]

    def interval(self, column: int, low: float, high: float) -> str:
        """Return the text for a number in `(low, high]`, which is empty if both ends are open."""
        part = self._schema.columns[column].date_part
        cut = _cut if part is None or part.name == "seconds" else partial(_date_cut, part)
        return _interval(self.name(column), cut(low), cut(high))

    def _branches(self, split: Split) -> Iterable[str]:
        conditions, column = split.conditions, split.columns[0]
        if len(split.columns) == 1:
            if _all_are(conditions, Exceeds):
                return self._number_branches(split, conditions)
            if _all_are(conditions, IsIn):
                return self._set_branches(split, {key for c in conditions for key in c.keys})
            if 0 < len(self._schema.columns[column].labels) <= MAX_LISTED_CATEGORIES:
                return self._listed_branches(split)
        if _all_are(conditions, LookupExceeds) and conditions[0].lookup is conditions[-1].lookup:
            return self._statistic_branches(split, conditions)
        return (self._compound_branch(split, branch) for branch in range(split.n_branches))

    def _number_branches(self, split: Split, conditions: Sequence[Exceeds]) -> list[str]:
        column, name = conditions[0].column, self.name(conditions[0].column)
        parts: list[list[str]] = [[] for _ in range(split.n_branches)]
        for branch, low, high in _intervals(split, [c.threshold for c in conditions]):
            parts[branch].append(self.interval(column, low, high) or f"{name} not missing")
        with_missing = parts[split.branch_for(c.if_missing for c in conditions)]
        if not with_missing:
            with_missing.append(f"{name} missing")
        elif self._schema.columns[column].had_missing:
            with_missing.append("missing")
        return [_any_of(part) for part in parts]

    def _statistic_branches(self, split: Split, conditions: Sequence[LookupExceeds]) -> list[str]:
        lookup = conditions[0].lookup
        name = self._statistic_name(lookup)
        parts: list[list[str]] = [[] for _ in range(split.n_branches)]
        for branch, low, high in _intervals(split, [c.threshold for c in conditions]):
            parts[branch].append(_interval(name, _edge(lookup, low), _edge(lookup, high)))
        return [_any_of(part) for part in parts]

    def _statistic_name(self, lookup: Lookup) -> str:
        projection = lookup.projection
        parts = [self.name(column) for column in projection.categorical]
        parts += [f"({self._outcome(each, holds=True)})" for each in projection.conditions]
        return f"{printable(lookup.name)} of {' × '.join(parts)}"

    def _set_branches(self, split: Split, named: set[int]) -> list[str]:
        column, rest = split.columns[0], split.branch_of[0]
        keys = self._keys_by_branch(split, sorted(named))
        texts = [_any_of(self._among(column, part)) for part in keys]
        texts[rest] = self._not_among(column, named.difference(keys[rest]))
        return texts

    def _listed_branches(self, split: Split) -> list[str]:
        column = split.columns[0]
        labels = self._labels_by_key(column)
        had_missing = self._schema.columns[column].had_missing
        seen = [key for key, label in labels.items() if label is not None or had_missing]
        unseen = next(key for key in range(len(labels) + 1) if key not in labels)
        texts = []
        for keys in self._keys_by_branch(split, [*seen, unseen]):
            parts = self._among(column, [key for key in keys if key != unseen])
            if unseen in keys:
                parts.append("unseen" if parts else f"{self.name(column)} unseen")
            texts.append(_any_of(parts))
        return texts

    def _keys_by_branch(self, split: Split, keys: list[int]) -> list[list[int]]:
        """Return the keys that a split on one categorical column sends to each branch."""
        values = np.array(keys, np.int64)
        rows = Categories(np.arange(len(keys), dtype=np.uint32), labels=(), keys=values)
        branches = split.branches(Table(self._schema, (rows,) * (split.columns[0] + 1), len(keys)))
        return [values[branches == branch].tolist() for branch in range(split.n_branches)]

    def _among(self, column: int, keys: Iterable[int]) -> list[str]:
        labels, has_missing = self._labels_of(column, keys)
        name, parts = self.name(column), []
        if labels:
            parts.append(f"{name} {'=' if len(labels) == 1 else 'in'} {self._list(labels)}")
        if has_missing:
            parts.append("missing" if parts else f"{name} missing")
        return parts

    def _not_among(self, column: int, keys: Iterable[int]) -> str:
        labels, has_missing = self._labels_of(column, keys)
        name = self.name(column)
        if not labels:
            return f"{name} not missing" if has_missing else f"any {name}"
        text = f"{name} {'≠' if len(labels) == 1 else 'not in'} {self._list(labels)}"
        return f"{text} and not missing" if has_missing else text

    def _list(self, labels: list[str]) -> str:
        shown = [printable(label) for label in labels[: self._max_labels]]
        if len(shown) < len(labels):
            shown.append(f"{len(labels) - len(shown):,} more")
        return shown[0] if len(labels) == 1 else f"{{{', '.join(shown)}}}"

    def _labels_of(self, column: int, keys: Iterable[int]) -> tuple[list[str], bool]:
        """Return the keys' labels, and whether one of the keys is that of a missing value.

        A key whose label is unknown is shown as the key.
        """
        known = self._labels_by_key(column)
        labels = [known.get(key, f"#{key}") for key in keys]
        return sorted(label for label in labels if label is not None), None in labels

    def _labels_by_key(self, column: int) -> dict[int, str | None]:
        if column not in self._labels:
            labels = (*self._schema.columns[column].labels, None)
            keys = KEY_FUNCTIONS[self._schema.key_function](labels)
            self._labels[column] = dict(zip(keys.tolist(), labels, strict=True))
        return self._labels[column]

    def _outcome(self, condition: Condition, holds: bool) -> str:
        return self.branches(Split.ladder(condition))[holds]

    def _compound_branch(self, split: Split, branch: int) -> str:
        """Return the text for a branch of a split whose two conditions read different values."""
        outcomes = [
            (bool(i & 1), bool(i & 2)) for i, b in enumerate(split.branch_of) if b == branch
        ]
        for position, condition in enumerate(split.conditions):
            if len(outcomes) == 2 and outcomes[0][position] == outcomes[1][position]:
                return self._outcome(condition, outcomes[0][position])
        return _any_of(
            [_all_of(map(self._outcome, split.conditions, outcome)) for outcome in outcomes]
        )


def _all_are(conditions: Sequence[Any], kind: type[_Kind]) -> TypeGuard[Sequence[_Kind]]:
    return all(isinstance(condition, kind) for condition in conditions)


def _any_of(parts: Sequence[str]) -> str:
    return " or ".join(parts) or "no rows"


def _all_of(parts: Iterable[str]) -> str:
    return " and ".join(f"({part})" if " or " in part else part for part in parts)


def _intervals(split: Split, thresholds: Sequence[float]) -> list[tuple[int, float, float]]:
    """Return `(branch, low, high)` for each interval `(low, high]` between the thresholds.

    Neighbouring intervals that take the same branch are joined.
    """
    cuts = sorted({threshold for threshold in thresholds if abs(threshold) < _LARGEST})
    intervals: list[tuple[int, float, float]] = []
    for low, high in pairwise([-_LARGEST, *cuts, _LARGEST]):
        branch = split.branch_for(low >= threshold for threshold in thresholds)
        if intervals and intervals[-1][0] == branch:
            low = intervals.pop()[1]
        intervals.append((branch, low, high))
    return intervals


# A cut is a number as text, and whether the number belongs to the lower side. None is an open end.
_Cut = tuple[str, bool] | None


def _cut(threshold: float) -> _Cut:
    """Return the cut at a float32 threshold, or at the round number next to it if there is one.

    Such a threshold was meant as that number: `x ≤ 24.999998` is exactly `x < 25`, and
    `x ≤ 0.35500002` is all but `x ≤ 0.355`.
    """
    if abs(threshold) >= _LARGEST:
        return None
    value = np.float32(threshold)
    for towards in (np.inf, -np.inf):
        neighbour = _digits(np.nextafter(value, np.float32(towards)))
        if len(neighbour) + ROUND_THRESHOLD_SAVED_CHARACTERS < len(_digits(value)):
            return neighbour, towards < 0
    return _digits(value), True


def _date_cut(part: DatePart, threshold: float) -> _Cut:
    """Return the cut below the first value of a date's part that exceeds the threshold."""
    if abs(threshold) >= _LARGEST:
        return None
    return part.text_of(math.floor(threshold) + 1), False


def _digits(value: np.float32) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e12:
        return np.format_float_positional(abs(value) if value == 0 else value, trim="-")
    return np.format_float_scientific(value, trim="-")


def _edge(lookup: Lookup, threshold: float) -> _Cut:
    """Return the cut in a statistic's own units that a threshold on its bins stands for."""
    if not 0 <= threshold < len(lookup.edges):
        return None
    edge = lookup.edges[int(threshold)]
    return f"{edge:.0f}" if abs(edge) >= 1000 else f"{edge:.3g}", True


def _interval(name: str, low: _Cut, high: _Cut) -> str:
    if high is None:
        return "" if low is None else f"{name} {'>' if low[1] else '≥'} {low[0]}"
    text = f"{name} {'≤' if high[1] else '<'} {high[0]}"
    return text if low is None else f"{low[0]} {'<' if low[1] else '≤'} {text}"
