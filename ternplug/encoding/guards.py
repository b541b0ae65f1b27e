"""What the categorical columns reveal of a table's structure, and how statistics allow for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask
from ternplug.compute.workers import Workers
from ternplug.data.table import Categories, Dataset
from ternplug.encoding.dense_codes import dense_codes
from ternplug.encoding.keyed_rows import KeyedRows, Sharing, standardise
from ternplug.encoding.new_categories import are_enough_unseen, chance_by_arrival, chance_by_size
from ternplug.encoding.schemes import by_time
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.sharing import plan_sharing, regroup
from ternplug.encoding.tuning import (
    EFFECT_BINS,
    GROUPING_MAX_ROWS,
    GROUPING_MIN_EXPLAINED,
    GROUPING_MIN_SMALL_SHARE,
    LASTING_CATEGORY_SPAN,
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
    # A column whose categories come and go in time has a sharing that hides the future.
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
            sharing = sharing if sharing.hides_future else self.own_sharing.get(column, sharing)
            is_new |= self.unseen_rows.get(column, False)
        return sharing, is_new


def plan_guards(
    settings: EncodingSettings,
    train: Dataset,
    plain: Sequence[Bins],
    rng: np.random.Generator,
    workers: Workers,
) -> Guards:
    """Decide how rows share their labels, which read as unseen, and whether a column groups them.

    `plain` holds the training rows' bins in the columns that have no statistics.
    """
    sharing = plan_sharing(settings, train, rng)
    target, columns = settings.main_target, settings.statistic_columns
    if not settings.is_guarded or target is None:
        return Guards(sharing)
    centred = sharing.standardised(target).centred
    coded: list[Any] = [train.table.categories(column).codes for column in columns]
    for bins in plain[:: len(plain) // MAX_EFFECT_COLUMNS + 1]:
        coded.append(bins // np.uint16(int(bins.max()) // EFFECT_BINS + 1))
    effects = workers.map(lambda values: _Effect.of(values, sharing, centred), coded)
    all_effects = np.concatenate(
        workers.over_rows(lambda rows: sum(each.of_rows(rows) for each in effects), len(centred))
    )
    effect_of, in_time = (
        dict(zip(columns, effects, strict=False)),
        by_time(len(centred), train.time),
    )
    order = in_time.order

    transient = [
        column
        for column in columns
        if settings.follows_time and _comes_and_goes(effect_of[column].rows.codes[order])
    ]
    timed = replace(sharing, permutations=[in_time] * len(sharing.permutations), hides_future=True)
    own_sharing = dict.fromkeys(transient, timed)

    def examine(column: int) -> tuple[Floats, bool]:
        """Return the chance that a row of each code reads as unseen, and if the column groups."""
        effect, categories = effect_of[column], train.table.categories(column)
        counts = _counts_by_code(categories, effect.rows)
        others = standardise(all_effects - effect.of_rows(), sharing.weights).centred
        proxy_share = effect.rows.share_between(others)
        chance = np.full(len(counts), chance_by_arrival(effect.rows.codes, order, proxy_share))
        # In an order, a category's first row is new anyway.
        if settings.scheme == "out_of_fold" and column not in transient:
            chance = np.maximum(chance, chance_by_size(counts, effect.explained, proxy_share))
        is_strong = effect.explained > GROUPING_MIN_EXPLAINED
        return chance, is_strong and _are_small_groups(counts[categories.codes])

    found = dict(zip(columns, workers.map(examine, columns), strict=True))
    chances = {column: chance for column, (chance, _) in found.items() if chance.max() > 0}
    generators = dict(zip(chances, rng.spawn(len(chances)), strict=True))

    def draw(column: int) -> Mask:
        chance = chances[column][train.table.categories(column).codes]
        return _draws(sharing, generators[column]) < chance

    drawn = zip(chances, workers.map(draw, list(chances)), strict=True)
    unseen_rows = {at: new for at, new in drawn if are_enough_unseen(int(new.sum()), len(new))}
    grouping = [column for column, (_, is_grouping) in found.items() if is_grouping]
    if train.groups is not None or not grouping:
        return Guards(sharing, unseen_rows, own_sharing, chances)
    column = max(grouping, key=lambda column: effect_of[column].explained)
    grouped = regroup(sharing, effect_of[column].rows.codes, settings, rng)
    return Guards(grouped, unseen_rows, {column: sharing} | own_sharing, chances)


class _Effect(NamedTuple):
    """What a column alone predicts, which is the smoothed mean of each of its categories."""

    rows: KeyedRows
    means: Floats  # (keys,)
    explained: float  # This share of the target's variance lies between the categories.

    @classmethod
    def of(cls, values: Indices | Bins, sharing: Sharing, centred: Floats) -> Self:
        rows = KeyedRows(dense_codes(values), sharing)
        (sums, sizes), smoothing = rows.totals(centred), rows.smoothing(centred)
        return cls(rows, sums / (sizes + smoothing), explained=1 / (1 + smoothing))

    def of_rows(self, rows: slice = slice(None)) -> Floats:
        return self.means.take(self.rows.codes[rows])


def _comes_and_goes(codes: Indices) -> bool:
    """Return whether a row's category lasts for only a part of the rows, which are in time order.

    Whether such a category, say a customer, has later rows may depend on the label, so those must
    not be read. One that lasts throughout gains nothing from the order, and its mean of earlier
    rows would tell trees the time.
    """
    positions = pd.Series(np.arange(len(codes))).groupby(codes)
    spans = (positions.max() - positions.min()) / len(codes)
    return bool(np.average(spans, weights=positions.size()) < LASTING_CATEGORY_SPAN)


def _counts_by_code(categories: Categories, rows: KeyedRows) -> Ints:
    """Return the number of independent rows with each code.

    If the rows are a sample, the whole table's counts are used, since the sample's would make every
    category look small.
    """
    if categories.whole_counts is not None:
        return categories.whole_counts
    key_of_code = np.full(len(categories.keys), -1)
    key_of_code[categories.codes] = rows.codes
    return np.append(rows.counts, 0)[key_of_code]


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
