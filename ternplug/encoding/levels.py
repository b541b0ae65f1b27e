"""Ordered categories, which are cut as numbers are.

Such a split is still stored as sets of keys, so every export can hold it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ternplug.arrays import Bins, Bytes, Ints, Keys
from ternplug.data.table import Categories, Table
from ternplug.encoding.features import ColumnFeature, FeatureInfo, Kind, bin_type, split_into_sets
from ternplug.model.conditions import Split
from ternplug.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class LevelFeature(ColumnFeature):
    """An ordered categorical column, with a bin for each level that the training rows have.

    Any other level shares the bin of the nearest one that they have. Missing values come next, if
    training had any. A key that is no level has a bin after those that `info` counts.
    """

    keys: Keys
    bin_of_key: Ints
    n_levels: int
    has_missing: bool

    @classmethod
    def of(cls, column: int, values: Categories) -> Self:
        """Return the feature of an ordered column, given its values in the training rows."""
        assert values.order is not None
        counts = values.counts()
        present = np.flatnonzero(counts[values.order])
        bins = ((present[:-1] + present[1:]) / 2).searchsorted(np.arange(len(values.order)))
        keys = values.keys[values.order]
        has_missing = bool(counts[-1])
        if has_missing:
            keys, bins = np.append(keys, values.missing_key), np.append(bins, len(present))
        keys, firsts = np.unique(keys, return_index=True)  # Hashes may collide.
        return cls(
            column, keys, bin_of_key=bins[firsts], n_levels=len(present), has_missing=has_missing
        )

    @cached_property
    def info(self) -> FeatureInfo:
        n_bins = self.n_levels + self.has_missing
        return FeatureInfo(
            Kind.ORDERED,
            n_bins,
            has_missing_bin=self.has_missing,
            width=self.n_levels,
            unseen_bin=n_bins,
            neutral_bin=self.n_levels // 2,
            missing_bin=self.n_levels if self.has_missing else -1,
        )

    def bins(self, table: Table) -> Bins:
        categories, unseen = table.categories(self.column), self.info.unseen_bin
        at = self.keys.searchsorted(categories.keys).clip(max=len(self.keys) - 1)
        bins = np.where(self.keys[at] == categories.keys, self.bin_of_key[at], unseen)
        return bins.astype(bin_type(unseen + 1))[categories.codes]

    def split(self, branch_of_bin: Bytes) -> Split:
        rest = int(branch_of_bin[self.info.unseen_bin])
        return split_into_sets(self.column, self.keys, branch_of_bin[self.bin_of_key], rest)


def level_features(table: Table) -> tuple[LevelFeature, ...]:
    """Return a feature for each ordered column in which some row has a level."""
    return tuple(
        LevelFeature.of(column, values)
        for column, values in enumerate(table.columns)
        if isinstance(values, Categories) and values.is_ordered
    )
