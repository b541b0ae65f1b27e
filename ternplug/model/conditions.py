"""Splits, and the yes-or-no conditions that they are made of.

Both hosts store conditions, so a split is one or two of them and a map from their outcomes to
branches. `holds` is each condition's definition; the predictor is the fast way to the same answer.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Keys, Mask
from ternplug.data.table import Table

# Keys are mixed as CatBoost mixes them, so that tables move between it and us unchanged.
# `ternplug.compute.kernels` compiles this in.
KEY_MULTIPLIER = 0x4906BA494954CB65
_LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Exceeds:
    """The condition `value > threshold` on a numeric column, compared in float32.

    `if_missing` is the outcome for NaN.
    """

    column: int
    threshold: float
    if_missing: bool = False

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def holds(self, table: Table) -> Mask:
        values, threshold = table.numbers(self.column), np.float32(self.threshold)
        return ~(values <= threshold) if self.if_missing else values > threshold


@dataclass(frozen=True)
class IsIn:
    """The condition that a category's key is one of the sorted `keys`.

    A missing value has a key too.
    """

    column: int
    keys: tuple[int, ...]

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    def holds(self, table: Table) -> Mask:
        categories = table.categories(self.column)
        return np.isin(categories.keys, self.keys)[categories.codes]


@dataclass(frozen=True)
class Projection:
    """Some categorical columns and some conditions, read together as one category."""

    categorical: tuple[int, ...]
    conditions: tuple[Exceeds | IsIn, ...] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return self.categorical + tuple(condition.column for condition in self.conditions)

    def keys(self, table: Table) -> Keys:
        """Return each row's key."""
        columns = [table.categories(column) for column in self.categorical]
        parts = [column.keys[column.codes] for column in columns]
        return mix_keys(parts + [c.holds(table).astype(np.int64) for c in self.conditions])


def mix_keys(parts: list[Keys]) -> Keys:
    """Fold the keys of a projection's parts into one, modulo 2**64."""
    keys = np.zeros(len(parts[0]), np.int64)
    for part in parts:
        keys += KEY_MULTIPLIER * part
        keys *= KEY_MULTIPLIER
    return keys


@dataclass(frozen=True, eq=False)
class Lookup:
    """A frozen statistic: the bin of each key of a projection, and one bin for all other keys.

    Only bins are kept, as integers, so no host can round a statistic into another bin. `keys` are
    sorted and distinct. Lookups are compared by identity, and those of one projection may share
    `keys`.

    The last three fields only describe the statistic. `name` says what was measured, such as "mean
    target" or "count". Above bin `b`, the statistic exceeds `edges[b]`. For a combination, `credit`
    is each column's share in the importances, if that is known.
    """

    projection: Projection
    keys: Keys
    bins: NDArray[np.uint16]
    unseen_bin: int
    name: str
    edges: Floats
    credit: tuple[float, ...] = ()

    def bins_of(self, keys: Keys) -> NDArray[np.uint16]:
        """Return the bin of each key, which is `unseen_bin` for a key that the lookup lacks."""
        bins = np.full(len(keys), self.unseen_bin, np.uint16)
        if len(self.keys):
            position = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
            np.copyto(bins, self.bins[position], where=self.keys[position] == keys)
        return bins


@dataclass(frozen=True)
class LookupExceeds:
    """The condition that a row's bin in a lookup is above `threshold`."""

    lookup: Lookup
    threshold: int

    @property
    def columns(self) -> tuple[int, ...]:
        return self.lookup.projection.columns

    def holds(self, table: Table) -> Mask:
        return self.lookup.bins_of(self.lookup.projection.keys(table)) > self.threshold


Condition = Exceeds | IsIn | LookupExceeds


@dataclass(frozen=True)
class Split:
    """One condition and two branches, or two conditions and three.

    A row takes branch `branch_of[first + 2 * second]`, given the outcomes of the conditions.
    """

    conditions: tuple[Condition, ...]
    branch_of: tuple[int, ...]

    @classmethod
    def ladder(cls, *conditions: Condition) -> Split:
        """Return a binary or interval split, whose branch is the number of conditions that hold."""
        return cls(conditions, (0, 1, 1, 2)[: 2 ** len(conditions)])

    @classmethod
    def by_presence(cls, column: int, missing_is_high: bool) -> Split:
        """Return a split that sends missing values to branch 0, and numbers to branch 1."""
        if missing_is_high:
            return cls((Exceeds(column, _LARGEST, if_missing=True),), branch_of=(1, 0))
        return cls.ladder(Exceeds(column, -_LARGEST))

    @property
    def is_by_presence(self) -> bool:
        cut = self.conditions[0]
        return isinstance(cut, Exceeds) and self == Split.by_presence(cut.column, cut.if_missing)

    @property
    def n_branches(self) -> int:
        return len(self.conditions) + 1

    @property
    def columns(self) -> tuple[int, ...]:
        """The distinct input columns that the split reads."""
        return tuple(dict.fromkeys(column for c in self.conditions for column in c.columns))

    def branch_for(self, outcomes: Iterable[bool]) -> int:
        """Return the branch that a row takes if the conditions have these outcomes."""
        return self.branch_of[sum(holds << bit for bit, holds in enumerate(outcomes))]

    def branches(self, table: Table) -> Bytes:
        """Return the branch that each row takes."""
        outcome = sum(c.holds(table) << bit for bit, c in enumerate(self.conditions))
        return np.array(self.branch_of, np.uint8)[outcome]


def implied(given: Condition, other: Condition) -> bool | None:
    """Return the outcome of `other` for every row, however odd, for which `given` holds.

    None means that it may go either way, as far as the two conditions tell.
    """
    match given, other:
        case Exceeds(), Exceeds() if given.column == other.column:
            if given.threshold >= other.threshold and given.if_missing <= other.if_missing:
                return True
        case LookupExceeds(), LookupExceeds() if given.lookup is other.lookup:
            if given.threshold >= other.threshold:
                return True
        case IsIn(), IsIn() if given.column == other.column:
            if set(given.keys) <= set(other.keys):
                return True
            if set(given.keys).isdisjoint(other.keys):
                return False
    return None
