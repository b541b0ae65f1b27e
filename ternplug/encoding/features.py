"""Features, which turn a column into bins, and a choice of branch for each bin into a split."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, Self

import numpy as np

from ternplug.arrays import Bins, Bytes, Indices, Keys, Numbers
from ternplug.compute.kernels import lean_kernel
from ternplug.compute.sizes import BINNING_BLOCK_ROWS
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Table
from ternplug.encoding.binned import SparseBins
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Split
from ternplug.support.caching import cached_property

# Bins are stored in at most 16 bits.
MAX_BINS = 1 << 16
# As a border, this number or its negative separates missing values from all the others.
_LARGEST = np.finfo(np.float32).max


class Kind(IntEnum):
    """How the split search may divide a feature's bins."""

    ORDERED = 0  # The bins are cut once or twice.
    ONE_HOT = 1  # One bin or two are singled out.
    SETS = 2  # The bins are sorted by leaf value, and then cut.
    GROUPED = 3  # A bin is a group and a statistic. The statistic is cut, and a group may go apart.


@dataclass(frozen=True)
class FeatureInfo:
    """What the split search knows of a feature."""

    kind: Kind
    n_bins: int
    # If this is set, the last bin holds missing values, which may take any branch.
    has_missing_bin: bool = False
    # The width is the number of bins of a statistic, which for GROUPED is those in a group, or the
    # number of levels of an ordered category. For SETS, it is the most categories before a cut.
    width: int = 0
    # Unseen keys have this bin if no training row holds it, so that the search leaves its branch
    # open. Otherwise it is -1.
    unseen_bin: int = -1
    # A statistic's neutral bin is that of its prior.
    neutral_bin: int = 0
    # `CategoryFeature.allows_sets` explains this field.
    allows_sets: bool = True
    # An ordered feature may have a bin at one end that holds only missing values.
    missing_bin: int = -1


class Feature(ABC):
    """A way to bin rows, and to turn a split of the bins into conditions on a table's columns."""

    # If an output is given, only the trees that work on it use the feature.
    output: int | None = None
    # A split must beat that of a plain column by this many standard deviations of a useless gain.
    penalty: float = 0.0
    # Only nodes above this depth may split on the feature.
    max_depth: int | None = None

    @property
    @abstractmethod
    def info(self) -> FeatureInfo:
        """What the split search needs to know of the feature."""

    @property
    @abstractmethod
    def columns(self) -> tuple[int, ...]:
        """The positions of the table's columns that the feature reads."""

    @abstractmethod
    def bins(self, table: Table) -> Bins:
        """Return the bins of new rows."""

    def stored_bins(self, table: Table) -> Bins | SparseBins:
        """Return the bins of new rows, in the form that takes the least memory."""
        return self.bins(table)

    @abstractmethod
    def split(self, branch_of_bin: Bytes) -> Split:
        """Return the split that sends each bin to its branch."""


def bin_type(n_bins: int) -> type[np.uint8] | type[np.uint16]:
    """Return the smallest type that holds this many bins."""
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
    """A numeric column. A number's bin is the count of the ascending `borders` that it exceeds."""

    borders: Numbers
    # A split sends NaN with the first bin, with the last, as a bin of its own, or with `fill`.
    missing: Literal["low", "high", "learned", "filled"]
    # NaN is binned as this number, if training has too few missing values to learn from.
    fill: float | None = None

    def filled(self, fill: float, splits_can_follow: bool) -> Self:
        """Return the feature with NaN read as `fill`, and so without a border that sets NaN apart.

        `splits_can_follow` says whether the host lets each split send NaN the way that `fill` goes.
        """
        borders = self.borders[(np.abs(self.borders) != _LARGEST) & (self.borders < np.inf)]
        missing = "filled" if splits_can_follow else self.missing
        return replace(self, borders=borders, missing=missing, fill=fill)

    @cached_property
    def info(self) -> FeatureInfo:
        learned = self.missing == "learned"
        is_apart = learned or (-_LARGEST if self.missing == "low" else _LARGEST) in self.borders
        missing_bin = self._missing_bin if is_apart else -1
        n_bins = len(self.borders) + 1 + learned
        return FeatureInfo(Kind.ORDERED, n_bins, has_missing_bin=learned, missing_bin=missing_bin)

    @cached_property
    def _missing_bin(self) -> int:
        if self.fill is not None:
            return int(self.borders.searchsorted(np.float32(self.fill)))
        return 0 if self.missing == "low" else len(self.borders) + (self.missing == "learned")

    def bins(self, table: Table) -> Bins:
        return bin_numbers(table.numbers(self.column), self.borders, self._missing_bin)

    def stored_bins(self, table: Table) -> Bins | SparseBins:
        stored = table.columns[self.column]
        if not isinstance(stored, SparseNumbers):
            return self.bins(table)
        bins = bin_numbers(stored.values_then_absent(), self.borders, self._missing_bin)
        return SparseBins(stored.rows, bins[:-1], int(bins[-1]))

    def split(self, branch_of_bin: Bytes) -> Split:
        # Branches ascend with the number. One that holds no numbers lies beyond every threshold.
        branches, n_number_bins = branch_of_bin.tobytes(), len(self.borders) + 1
        of_missing = branches[{"low": 0, "high": -1}.get(self.missing, self._missing_bin)]
        conditions = []
        for branch in range(1, max(branches[n_number_bins - 1], branches[-1]) + 1):
            threshold = self._floors[bisect_left(branches, branch, hi=n_number_bins)]
            conditions.append(Exceeds(self.column, threshold, of_missing >= branch))
        return Split.ladder(*conditions)

    @cached_property
    def _floors(self) -> list[float]:
        """The threshold below each bin of numbers, and then infinity."""
        return [-np.inf, *self.borders.tolist(), np.inf]


def bin_numbers(values: Numbers, borders: Numbers, missing_bin: int) -> Bins:
    """Return the count of the ascending `borders` below each value, or `missing_bin` for NaN."""
    bins = np.empty(len(values), bin_type(max(len(borders), missing_bin) + 1))
    padded = np.full(1 << len(borders).bit_length(), np.inf, np.float32)
    padded[: len(borders)] = borders
    _bisect(values, padded, missing_bin, np.empty(BINNING_BLOCK_ROWS, np.uint32), bins)
    return bins


@lean_kernel
def _bisect(
    values: Numbers, borders: Numbers, missing_bin: int, below: Indices, bins: Bins
) -> None:
    """Write into `bins (rows,)` the count of `borders` below each of `values (rows,)`.

    NaN gets `missing_bin`. The borders ascend, and are padded with at least one infinity to a power
    of two.

    Each step of the bisection is taken for a block of rows as long as the scratch `below`, and
    without a branch, so that the loads overlap.
    """
    for start in range(0, len(values), len(below)):
        block, block_bins = values[start : start + len(below)], bins[start : start + len(below)]
        for row in range(len(block)):
            below[row] = 0
        step = len(borders) >> 1
        while step:
            probes = borders[step - 1 :]
            for row in range(len(block)):
                path = below[row]  # Its bits are the outcomes so far.
                below[row] = 2 * path + (block[row] > probes[path * np.uint64(2 * step)])
            step >>= 1
        for row in range(len(block)):
            block_bins[row] = missing_bin if np.isnan(block[row]) else below[row]


@dataclass(frozen=True, eq=False)
class CategoryFeature(ColumnFeature):
    """A categorical column, with a bin for each of `keys` and one more for all other keys.

    No training row holds that further bin, unless it is read as unseen. With a `missing_key`,
    missing values get a last bin of their own and a learned direction. Without one, their key may
    be among `keys` like any other. In a tie the earlier key wins.
    """

    keys: Keys
    missing_key: int | None = None
    # Without a size for sets, splits are one-hot: they set one category against the rest.
    max_set_size: int | None = None
    # Unless sets are allowed, a condition names one key, so unseen keys must go with the rest.
    allows_sets: bool = True
    has_unseen_bin: bool = False
    penalty: float = 0.0
    max_depth: int | None = None

    def for_keys_in(self, table: Table) -> Self:
        """Return the feature without the keys that no row has, which then count as unseen."""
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
        return FeatureInfo(
            kind=Kind.ONE_HOT if self.max_set_size is None else Kind.SETS,
            n_bins=len(self.keys) + 1 + learned,
            has_missing_bin=learned,
            width=self.max_set_size or 0,
            unseen_bin=len(self.keys) if self.has_unseen_bin else -1,
            allows_sets=self.allows_sets,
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
            keys = np.append(keys, self.missing_key)
            branches = np.append(branches, branch_of_bin[-1])
        return split_into_sets(self.column, keys, branches, int(branch_of_bin[len(self.keys)]))


def split_into_sets(column: int, keys: Keys, branch_of_key: Bytes, rest: int) -> Split:
    """Return a split into sets of keys, in which the branch `rest` also takes all other keys."""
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
    # Statistics of one recipe and one projection share a table in a host's model.
    recipe: str
    groups: tuple[tuple[IsIn | LookupExceeds, bool], ...] = ()
    penalty: float = 0.0
    output: int | None = None
    # The bin of unseen keys comes after the bins that `info` counts.
    has_unseen_bin: bool = False

    @property
    def width(self) -> int:
        """The number of bins of the statistic, and so of each group."""
        return len(self.lookup.edges) + 1

    @cached_property
    def info(self) -> FeatureInfo:
        n_bins = self.width * (len(self.groups) + 1)
        return FeatureInfo(
            kind=Kind.GROUPED if self.groups else Kind.ORDERED,
            n_bins=n_bins,
            width=self.width,
            unseen_bin=n_bins if self.has_unseen_bin else -1,
            neutral_bin=self.unseen_offset + self.lookup.unseen_bin,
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
        """Return the first bin of each row's group."""
        offsets = np.zeros(table.n_rows, bin_type(self.info.n_bins))
        for group, (condition, outcome) in enumerate(self.groups, start=1):
            offsets[condition.holds(table) == outcome] = group * self.width
        return offsets

    def split(self, branch_of_bin: Bytes) -> Split:
        branches = branch_of_bin[: self.info.n_bins].reshape(-1, self.width)
        cuts = []
        for branch in range(1, branches[0, -1] + 1):
            threshold = int(branches[0].searchsorted(branch)) - 1
            lookup = self.lookup
            # Unseen keys must fall on the side of the cut where their own bin was sent.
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
        """Two copies of the lookup, with unseen keys below every threshold and above every one."""
        return tuple(replace(self.lookup, unseen_bin=end) for end in (0, self.width - 1))
