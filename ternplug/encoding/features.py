"""Features: what turns a column into bins, and a choice of branch for each bin into a split."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, Self

import numpy as np

from ternplug.arrays import Bins, Bytes, Indices, Keys, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Table
from ternplug.encoding.binned import SparseBins
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Split
from ternplug.support.caching import cached_property

MAX_BINS = 1 << 16
_LARGEST = np.finfo(np.float32).max  # as a border, it parts missing values from numbers


class Kind(IntEnum):
    """How the split search may divide a feature's bins."""

    ORDERED = 0  # cut once or twice
    ONE_HOT = 1  # single out one bin or two
    SETS = 2  # sort by leaf value, then cut
    GROUPED = 3  # bins are (group, statistic): cut the statistic, with or without a group set apart


@dataclass(frozen=True)
class FeatureInfo:
    """What the split search knows of a feature."""

    kind: Kind
    n_bins: int
    has_missing_bin: bool = False  # the last bin holds missing values, which may take any branch
    width: int = 0  # for GROUPED, the bins in a group; for SETS, the most categories before a cut
    # The bin of unseen keys, if no training row holds it and the search leaves its branch open.
    unseen_bin: int = -1
    neutral_bin: int = 0  # of a statistic: that of its prior
    allows_sets: bool = True  # see `CategoryFeature`
    missing_bin: int = -1  # of an ordered feature: an end bin that holds only missing values


class Feature(ABC):
    output: int | None = None  # see `Statistic.output`
    # What a split must gain over that of a plain column, in standard deviations of a useless gain.
    penalty: float = 0.0
    max_depth: int | None = None  # the feature is offered above this depth only

    @property
    @abstractmethod
    def info(self) -> FeatureInfo: ...

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]: ...

    @abstractmethod
    def bins(self, table: Table) -> Bins:
        """The bins of new rows."""

    def stored_bins(self, table: Table) -> Bins | SparseBins:
        """Those, in the form that takes least memory."""
        return self.bins(table)

    @abstractmethod
    def split(self, branch_of_bin: Bytes) -> Split:
        """The split that sends each bin to its branch."""


def bin_type(n_bins: int) -> type[np.uint8] | type[np.uint16]:
    return np.uint8 if n_bins <= 256 else np.uint16


@dataclass(frozen=True, eq=False)
class ColumnFeature(Feature):
    """A feature that reads one column, and whose training rows are binned as new rows are."""

    column: int

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)


@dataclass(frozen=True, eq=False)
class NumericFeature(ColumnFeature):
    """A number's bin is the count of borders that it exceeds."""

    borders: Numbers  # ascending
    # Where a split sends NaN: with the first bin, with the last, as its own bin, or with `fill`.
    missing: Literal["low", "high", "learned", "filled"]
    fill: float | None = None  # the number as which NaN is binned, if training has too few

    def filled(self, fill: float, splits_can_follow: bool) -> Self:
        """Return it with NaN read as `fill`, and so without a border that sets NaN apart."""
        borders = self.borders[(np.abs(self.borders) != _LARGEST) & (self.borders < np.inf)]
        missing = "filled" if splits_can_follow else self.missing
        return replace(self, borders=borders, missing=missing, fill=fill)

    @cached_property
    def info(self) -> FeatureInfo:
        learned = self.missing == "learned"
        is_apart = learned or (-_LARGEST if self.missing == "low" else _LARGEST) in self.borders
        missing_bin = self._missing_bin if is_apart else -1
        n_bins = len(self.borders) + 1 + learned
        return FeatureInfo(Kind.ORDERED, n_bins, learned, missing_bin=missing_bin)

    @cached_property
    def _missing_bin(self) -> int:
        if self.fill is not None:
            return int(self.borders.searchsorted(np.float32(self.fill)))
        return 0 if self.missing == "low" else len(self.borders) + (self.missing == "learned")

    def bins(self, table: Table) -> Bins:
        return bin_numbers(table.numbers(self.column), self.borders, self._missing_bin)

    def stored_bins(self, table: Table) -> Bins | SparseBins:
        if not isinstance(stored := table.columns[self.column], SparseNumbers):
            return self.bins(table)
        bins = bin_numbers(stored.values_then_absent(), self.borders, self._missing_bin)
        return SparseBins(stored.rows, bins[:-1], int(bins[-1]))

    def split(self, branch_of_bin: Bytes) -> Split:
        # Branches ascend with the number. One that holds no numbers lies beyond every threshold.
        branch_of_number = branch_of_bin[: len(self.borders) + 1]
        of_missing = branch_of_bin[{"low": 0, "high": -1}.get(self.missing, self._missing_bin)]
        conditions = []
        for branch in range(1, max(branch_of_number[-1], branch_of_bin[-1]) + 1):
            threshold = self._floors[branch_of_number.searchsorted(branch)]
            conditions.append(Exceeds(self.column, threshold, bool(of_missing >= branch)))
        return Split.ladder(*conditions)

    @cached_property
    def _floors(self) -> list[float]:
        return [-np.inf, *self.borders.tolist(), np.inf]


def bin_numbers(values: Numbers, borders: Numbers, missing_bin: int) -> Bins:
    bins = np.empty(len(values), bin_type(max(len(borders), missing_bin) + 1))
    padded = np.full(1 << len(borders).bit_length(), np.inf, np.float32)
    padded[: len(borders)] = borders
    _bisect(values, padded, missing_bin, np.empty(256, np.uint32), bins)
    return bins


@lean_kernel
def _bisect(
    values: Numbers, borders: Numbers, missing_bin: int, below: Indices, bins: Bins
) -> None:
    """Count the `borders`, a power of two of them, below each of `values (rows,)`.

    Each step is taken for all the rows in the scratch `below`, with no branch, so loads overlap.
    """
    for start in range(0, len(values), len(below)):
        block, block_bins = values[start : start + len(below)], bins[start : start + len(below)]
        for row in range(len(block)):
            below[row] = 0
        step = len(borders) >> 1
        while step:
            probes = borders[step - 1 :]
            for row in range(len(block)):
                path = below[row]  # the outcomes so far, as bits
                below[row] = 2 * path + (block[row] > probes[path * np.uint64(2 * step)])
            step >>= 1
        for row in range(len(block)):
            block_bins[row] = missing_bin if np.isnan(block[row]) else below[row]


@dataclass(frozen=True, eq=False)
class CategoryFeature(ColumnFeature):
    """A bin for each of `keys`, and a bin that no training row holds for all other keys.

    With `missing_key`, missing values get a last bin of their own and a learned direction.
    Without, their key may be among `keys` like any other. In a tie the earlier key wins.
    """

    keys: Keys
    missing_key: int | None = None
    max_set_size: int | None = None  # None is one-hot: one category against the rest
    # Whether a split may name several keys. If not, unseen keys must go with the rest.
    allows_sets: bool = True
    has_unseen_bin: bool = False
    penalty: float = 0.0
    max_depth: int | None = None

    def for_keys_in(self, table: Table) -> Self:
        """Without the keys that no row has, which are then unseen like any other."""
        categories = table.categories(self.column)
        present = categories.keys[categories.counts() > 0]
        return replace(
            self,
            keys=self.keys[np.isin(self.keys, present)],
            missing_key=self.missing_key if categories.missing_key in present else None,
            has_unseen_bin=True,
        )

    @property
    def info(self) -> FeatureInfo:
        learned = self.missing_key is not None
        kind = Kind.ONE_HOT if self.max_set_size is None else Kind.SETS
        n_bins, unseen = len(self.keys) + 1 + learned, len(self.keys) if self.has_unseen_bin else -1
        return FeatureInfo(
            kind, n_bins, learned, self.max_set_size or 0, unseen, 0, self.allows_sets
        )

    def bins(self, table: Table) -> Bins:
        categories = table.categories(self.column)
        bin_of_key = {key: index for index, key in enumerate(self.keys.tolist())}
        if self.missing_key is not None:
            bin_of_key[self.missing_key] = len(self.keys) + 1
        bin_of_code = [bin_of_key.get(key, len(self.keys)) for key in categories.keys.tolist()]
        return np.array(bin_of_code, bin_type(self.info.n_bins))[categories.codes]

    def split(self, branch_of_bin: Bytes) -> Split:
        keys, branches = self.keys, branch_of_bin[: len(self.keys)]
        if self.missing_key is not None:
            keys, branches = (
                np.append(keys, self.missing_key),
                np.append(branches, branch_of_bin[-1]),
            )
        return split_into_sets(self.column, keys, branches, int(branch_of_bin[len(self.keys)]))


def split_into_sets(column: int, keys: Keys, branch_of_key: Bytes, rest: int) -> Split:
    """Each branch is a set of keys, but for `rest`, which takes all others too."""
    named = [branch for branch in range(max(branch_of_key.max(), rest) + 1) if branch != rest]
    sets = (IsIn(column, tuple(sorted(keys[branch_of_key == b].tolist()))) for b in named)
    return Split(tuple(sets), (rest, *named, named[0])[: 2 ** len(named)])


@dataclass(frozen=True, eq=False)
class StatisticFeature(Feature):
    """A statistic of a projection, and groups of its keys that may take a branch of their own.

    Group 0 is everything else, and group `g` is where `groups[g - 1]` has the given outcome.
    A row's bin is `group * bins of the statistic + its bin of the statistic`.
    """

    lookup: Lookup
    recipe: str  # statistics of one recipe and projection share a table in a host's model
    groups: tuple[tuple[IsIn | LookupExceeds, bool], ...] = ()
    penalty: float = 0.0
    output: int | None = None
    has_unseen_bin: bool = False  # after those that `info` counts

    @property
    def width(self) -> int:
        return len(self.lookup.edges) + 1

    @cached_property
    def info(self) -> FeatureInfo:
        kind = Kind.GROUPED if self.groups else Kind.ORDERED
        n_bins = self.width * (len(self.groups) + 1)
        neutral = self.unseen_offset + self.lookup.unseen_bin
        return FeatureInfo(
            kind, n_bins, False, self.width, n_bins if self.has_unseen_bin else -1, neutral
        )

    @property
    def columns(self) -> tuple[int, ...]:
        return self.lookup.projection.columns

    def bins(self, table: Table) -> Bins:
        n_bins = self.info.n_bins
        lookup = replace(self.lookup, unseen_bin=n_bins) if self.has_unseen_bin else self.lookup
        bins = lookup.bins_of(lookup.projection.keys(table)) + self.group_offsets(table)
        return bins.clip(max=n_bins).astype(bin_type(n_bins + self.has_unseen_bin))

    @property
    def unseen_offset(self) -> int:
        """The first bin of the group of unseen keys, for which no group's condition holds."""
        return sum(g * self.width for g, (_, outcome) in enumerate(self.groups, 1) if not outcome)

    def group_offsets(self, table: Table) -> Bins:
        """The first bin of each row's group."""
        offsets = np.zeros(table.n_rows, bin_type(self.info.n_bins))
        for group, (condition, outcome) in enumerate(self.groups, start=1):
            offsets[condition.holds(table) == outcome] = group * self.width
        return offsets

    def split(self, branch_of_bin: Bytes) -> Split:
        branches = branch_of_bin[: self.info.n_bins].reshape(-1, self.width)
        cuts = []
        for branch in range(1, branches[0, -1] + 1):
            threshold, lookup = int(branches[0].searchsorted(branch)) - 1, self.lookup
            is_above = branch_of_bin[-1] >= branch
            if self.has_unseen_bin and is_above != (lookup.unseen_bin > threshold):
                lookup = self._with_unseen_at_ends[int(is_above)]
            cuts.append(LookupExceeds(lookup, threshold))
        set_apart = int(branches[:, 0].argmax())
        if not set_apart:
            return Split.ladder(*cuts)
        condition, outcome = self.groups[set_apart - 1]
        return Split((condition, *cuts), (0, 2, 1, 2) if outcome else (2, 0, 2, 1))

    @cached_property
    def _with_unseen_at_ends(self) -> tuple[Lookup, ...]:
        """The lookup with unseen keys below every threshold, and above."""
        return tuple(replace(self.lookup, unseen_bin=end) for end in (0, self.width - 1))
