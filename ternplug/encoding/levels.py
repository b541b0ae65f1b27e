"""Ordered categories, cut as numbers are. A split is still a set of keys, so exports take them."""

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
    """A bin for each level that training rows have, which the others nearest to it share.

    Missing values come next, if training had any. Keys of no level have a bin after those that
    `info` counts.
    """

    keys: Keys
    bin_of_key: Ints
    n_levels: int
    has_missing: bool

    @classmethod
    def of(cls, column: int, values: Categories) -> Self:
        assert values.order is not None
        counts = values.counts()
        present = np.flatnonzero(counts[values.order])
        bins = ((present[:-1] + present[1:]) / 2).searchsorted(np.arange(len(values.order)))
        keys, has_missing = values.keys[values.order], bool(counts[-1])
        if has_missing:
            keys, bins = np.append(keys, values.missing_key), np.append(bins, len(present))
        keys, firsts = np.unique(keys, return_index=True)  # hashes may collide
        return cls(column, keys, bins[firsts], len(present), has_missing)

    @cached_property
    def info(self) -> FeatureInfo:
        n_bins = self.n_levels + self.has_missing
        return FeatureInfo(
            Kind.ORDERED,
            n_bins,
            self.has_missing,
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
    """One for each ordered column in which some row has a level."""
    return tuple(
        LevelFeature.of(column, values)
        for column, values in enumerate(table.columns)
        if isinstance(values, Categories) and values.is_ordered
    )
