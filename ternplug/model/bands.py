"""Bands, which divide the values of one column among the rows of an additive model's table.

The first `n_ordered` bands lie in a row, and neighbours among them may be merged. Missing values
and unseen categories have bands after those, unless training had none and they share another's.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ternplug.arrays import Ints, Keys, Numbers
from ternplug.data.table import Table
from ternplug.model.conditions import (
    Condition,
    Exceeds,
    Lookup,
    LookupExceeds,
    Projection,
    Split,
    mix_keys,
)
from ternplug.support.caching import cached_property

# A host may read NaN as one end of a column's range, or keep it apart from all numbers.
MissingSide = Literal["low", "high", "apart"]


@dataclass(frozen=True, eq=False)
class NumberBands:
    """Intervals of a number. A value's band is the count of the ascending `cuts` below it."""

    column: int
    cuts: Numbers
    missing_band: int
    missing_side: MissingSide

    @property
    def n_ordered(self) -> int:
        return len(self.cuts) + 1

    @property
    def n_bands(self) -> int:
        return max(self.n_ordered, self.missing_band + 1)

    @cached_property
    def presence(self) -> Split:
        """The split that sends missing values to branch 0, and numbers to branch 1."""
        if self.missing_side == "apart":
            return Split((Exceeds(self.column, np.inf, if_missing=True),), branch_of=(1, 0))
        return Split.by_presence(self.column, missing_is_high=self.missing_side == "high")

    def of(self, table: Table) -> Ints:
        """Return each row's band."""
        bands = self.cuts.searchsorted(table.numbers(self.column))
        return np.where(self.presence.branches(table), bands, self.missing_band)

    def above(self, band: int) -> Condition:
        """Return the condition that a number lies in a later band than this."""
        return Exceeds(self.column, float(self.cuts[band]), self.missing_side == "high")

    def bounds(self, band: int) -> tuple[float, float]:
        """Return the ends of an ordered band, `(low, high]`."""
        low = self.cuts[band - 1] if band else -np.inf
        return float(low), float(self.cuts[band] if band < len(self.cuts) else np.inf)

    def merged(self, new_band: Ints) -> Self:
        """Return the bands in which each present one has become its `new_band`."""
        is_kept = np.diff(new_band[: self.n_ordered]) > 0
        return replace(self, cuts=self.cuts[is_kept], missing_band=int(new_band[self.missing_band]))


@dataclass(frozen=True, eq=False)
class CategoryBands:
    """Groups of categories. The missing value's key is among `keys` if training had it."""

    column: int
    keys: Keys  # They are sorted.
    band_of_key: Ints
    unseen_band: int
    n_ordered: int

    @property
    def n_bands(self) -> int:
        return max(int(self.band_of_key.max(initial=0)), self.unseen_band) + 1

    def of(self, table: Table) -> Ints:
        """Return each row's band."""
        categories = table.categories(self.column)
        return self.of_keys(categories.keys)[categories.codes]

    def of_keys(self, keys: Keys) -> Ints:
        return self._lookup.bins_of(mix_keys([keys])).astype(np.int64)

    def above(self, band: int) -> Condition:
        """Return the condition that a category lies in a later band than this."""
        return LookupExceeds(self._lookup, band)

    def merged(self, new_band: Ints) -> Self:
        """Return the bands in which each present one has become its `new_band`."""
        return replace(
            self,
            band_of_key=new_band[self.band_of_key],
            unseen_band=int(new_band[self.unseen_band]),
            n_ordered=int(new_band[self.n_ordered - 1]) + 1,
        )

    @cached_property
    def _lookup(self) -> Lookup:
        keys, firsts = np.unique(mix_keys([self.keys]), return_index=True)
        bins, edges = self.band_of_key[firsts].astype(np.uint16), np.arange(0.5, self.n_bands - 1)
        return Lookup(Projection((self.column,)), keys, bins, self.unseen_band, "band", edges)


Bands = NumberBands | CategoryBands
