"""What the categorical columns reveal of a table's structure, and how statistics allow for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask
from ternplug.data.table import Categories, Dataset
from ternplug.encoding.keyed_rows import KeyedRows, Sharing, dense_codes
from ternplug.encoding.new_categories import are_enough_unseen, chance_by_arrival, chance_by_size
from ternplug.encoding.schemes import by_time
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.sharing import plan_sharing, regroup
from ternplug.encoding.statistics import standardise
from ternplug.encoding.tuning import (
    EFFECT_BINS,
    GROUPING_MAX_ROWS,
    GROUPING_MIN_EXPLAINED,
    GROUPING_MIN_SMALL_SHARE,
    MAX_EFFECT_COLUMNS,
)


@dataclass(frozen=True, eq=False)
class Guards:
    """The measures that keep statistics from leaking labels, and prepare trees for unseen keys."""

    sharing: Sharing
    # For each column, these rows are read as if their category were unseen.
    unseen_rows: Mapping[int, Mask] = field(default_factory=dict)
    # A column such as a customer's id may group the rows although the user did not say so. Its
    # categories may return, so its own statistics keep the ungrouped sharing and read within them.
    own_sharing: Mapping[int, Sharing] = field(default_factory=dict)
    # For each column and code, a row was drawn to be read as unseen with this probability.
    chances: Mapping[int, Floats] = field(default_factory=dict)

    @property
    def finest_groups(self) -> Indices | None:
        """The groups that the user gave, or else those of the rows' copies."""
        return next(iter(self.own_sharing.values()), self.sharing).groups

    def for_columns(self, columns: Sequence[int]) -> tuple[Sharing, Mask]:
        """Return how rows share their labels in a projection, and which of them read as unseen."""
        sharing = self.sharing
        is_new = np.zeros(len(sharing.weights), np.bool_)
        for column in columns:
            sharing = self.own_sharing.get(column, sharing)
            is_new |= self.unseen_rows.get(column, False)
        return sharing, is_new


def plan_guards(
    settings: EncodingSettings, train: Dataset, plain: Sequence[Bins], rng: np.random.Generator
) -> Guards:
    """Decide how rows share their labels, which read as unseen, and whether a column groups them.

    `plain` holds the training rows' bins in the columns that have no statistics.
    """
    sharing = plan_sharing(settings, train, rng)
    target = settings.main_target
    if not settings.is_guarded or target is None:
        return Guards(sharing)
    centred = standardise(target, sharing.weights)[0]
    columns = {
        column: _keyed(train.table.categories(column).codes, sharing)
        for column in settings.statistic_columns
    }
    explained = {column: rows.share_between(centred) for column, rows in columns.items()}

    effects = sum(_effect(rows, centred) for rows in columns.values()) + np.zeros(len(centred))
    for bins in plain[:: len(plain) // MAX_EFFECT_COLUMNS + 1]:
        coarse = bins // np.uint16(int(bins.max()) // EFFECT_BINS + 1)
        effects += _effect(_keyed(coarse, sharing), centred)

    order = by_time(len(centred), train.time).order
    unseen_rows: dict[int, Mask] = {}
    chances: dict[int, Floats] = {}
    grouping = []
    for column, rows in columns.items():
        categories = train.table.categories(column)
        codes, counts = categories.codes, _counts_by_code(categories, rows)
        others = standardise(effects - _effect(rows, centred), sharing.weights)[0]
        proxy_share = rows.share_between(others)
        chance = np.full(len(counts), chance_by_arrival(rows.codes, order, proxy_share))
        if (
            settings.scheme == "out_of_fold"
        ):  # In an order, each category's first row is new anyway.
            chance = np.maximum(chance, chance_by_size(counts, explained[column], proxy_share))
        if chance.max() > 0:
            chances[column] = chance
            is_new = _draws(sharing, rng) < chance[codes]
            if are_enough_unseen(is_new.sum(), len(is_new)):
                unseen_rows[column] = is_new
        if explained[column] > GROUPING_MIN_EXPLAINED and _are_small_groups(counts[codes]):
            grouping.append(column)

    if train.groups is not None or not grouping:
        return Guards(sharing, unseen_rows, chances=chances)
    column = max(grouping, key=explained.__getitem__)
    grouped = regroup(sharing, columns[column].codes, settings, rng)
    return Guards(grouped, unseen_rows, own_sharing={column: sharing}, chances=chances)


def _counts_by_code(categories: Categories, rows: KeyedRows) -> Ints:
    """Return the number of independent rows with each code.

    If the rows are a sample, the whole table's counts are used, since the sample's would make every
    category look small.
    """
    if categories.whole_counts is not None:
        return categories.whole_counts
    counts = np.zeros(len(categories.keys), np.int64)
    counts[categories.codes] = rows.counts[rows.codes]
    return counts


def _keyed(values: np.ndarray, sharing: Sharing) -> KeyedRows:
    return KeyedRows(dense_codes(values), sharing)


def _effect(rows: KeyedRows, centred: Floats) -> Floats:
    """Return what a column alone predicts for each row: the smoothed mean of its category."""
    sums, sizes = rows.totals(centred)
    return (sums / (sizes + rows.smoothing(centred)))[rows.codes]


def _draws(sharing: Sharing, rng: np.random.Generator) -> Floats:
    """Return a uniform random number for each row, which the rows of a group share."""
    if sharing.groups is None:
        return rng.random(len(sharing.weights))
    return rng.random(int(sharing.groups.max()) + 1)[sharing.groups]


def _are_small_groups(sizes: Ints) -> bool:
    """Return whether most rows share a small category, given the size of each row's category."""
    return bool(
        (sizes <= GROUPING_MAX_ROWS).mean() > GROUPING_MIN_SMALL_SHARE and np.median(sizes) > 1
    )
