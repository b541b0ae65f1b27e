"""What the categorical columns reveal of a table's structure, and how statistics allow for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Floats, Indices, Ints, Mask
from ternplug.data.table import Categories, Dataset
from ternplug.encoding.keyed_rows import KeyedRows, Sharing
from ternplug.encoding.newcomers import are_enough, chance_by_arrival, chance_by_size
from ternplug.encoding.schemes import by_time
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.sharing import plan_sharing, regroup
from ternplug.encoding.statistics import standardise

# A column groups the rows if it explains this much, and most rows are in small categories.
_GROUP_EXPLAINS, _GROUP_ROWS, _IN_SMALL_GROUPS = 0.5, 30, 0.8
_EFFECT_BINS = 16  # of a number
_MAX_PLAIN_COLUMNS = 200  # bounds the time on wide tables


@dataclass(frozen=True, eq=False)
class Guards:
    sharing: Sharing
    # By column, the rows to read as if their category were new.
    newcomers: Mapping[int, Mask] = field(default_factory=dict)
    # The column, such as a customer's id, that groups the rows though the user did not say so.
    # Its categories may return, so its own statistics do read within them.
    own_sharing: Mapping[int, Sharing] = field(default_factory=dict)
    # By column and then by code, the chance with which those newcomers were drawn.
    chances: Mapping[int, Floats] = field(default_factory=dict)

    @property
    def finest_groups(self) -> Indices | None:
        """The given ones, or else the rows' copies."""
        return next(iter(self.own_sharing.values()), self.sharing).groups

    def for_columns(self, columns: Sequence[int]) -> tuple[Sharing, Mask]:
        """How rows share their labels in a projection, and which of them read as new."""
        sharing, is_new = self.sharing, np.zeros(len(self.sharing.weights), np.bool_)
        for column in columns:
            sharing = self.own_sharing.get(column, sharing)
            is_new |= self.newcomers.get(column, False)
        return sharing, is_new


def plan_guards(
    settings: EncodingSettings, train: Dataset, plain: Sequence[Bins], rng: np.random.Generator
) -> Guards:
    """`plain` holds the training rows' bins in the columns that have no statistics."""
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
    for bins in plain[:: len(plain) // _MAX_PLAIN_COLUMNS + 1]:
        coarse = bins // np.uint16(int(bins.max()) // _EFFECT_BINS + 1)
        effects += _effect(_keyed(coarse, sharing), centred)
    order, grouping = by_time(len(centred), train.time).order, []
    newcomers, chances = dict[int, Mask](), dict[int, Floats]()
    for column, rows in columns.items():
        categories = train.table.categories(column)
        codes, counts = categories.codes, _counts_by_code(categories, rows)
        others = standardise(effects - _effect(rows, centred), sharing.weights)[0]
        stands_in = rows.share_between(others)
        chance = np.full(len(counts), chance_by_arrival(rows.codes, order, stands_in))
        if settings.scheme == "out_of_fold":  # in an order, each category's first row is new
            chance = np.maximum(chance, chance_by_size(counts, explained[column], stands_in))
        if chance.max() > 0:
            chances[column], is_new = chance, _draws(sharing, rng) < chance[codes]
            newcomers |= {column: is_new} if are_enough(is_new.sum(), len(is_new)) else {}
        if explained[column] > _GROUP_EXPLAINS and _are_small_groups(counts[codes]):
            grouping.append(column)

    if train.groups is not None or not grouping:
        return Guards(sharing, newcomers, chances=chances)
    column = max(grouping, key=explained.__getitem__)
    grouped = regroup(sharing, columns[column].codes, settings, rng)
    return Guards(grouped, newcomers, {column: sharing}, chances)


def _counts_by_code(categories: Categories, rows: KeyedRows) -> Ints:
    """The independent rows with each code. A sample's would make every category look small."""
    if categories.whole_counts is not None:
        return categories.whole_counts
    counts = np.zeros(len(categories.keys), np.int64)
    counts[categories.codes] = rows.counts[rows.codes]
    return counts


def _keyed(values: np.ndarray, sharing: Sharing) -> KeyedRows:
    return KeyedRows(pd.factorize(values)[0].astype(np.uint32), sharing)


def _effect(rows: KeyedRows, centred: Floats) -> Floats:
    """What a column alone predicts for each row."""
    sums, sizes = rows.totals(centred)
    return (sums / (sizes + rows.smoothing(centred)))[rows.codes]


def _draws(sharing: Sharing, rng: np.random.Generator) -> Floats:
    """Uniform for each row, and alike within a group."""
    if sharing.groups is None:
        return rng.random(len(sharing.weights))
    return rng.random(int(sharing.groups.max()) + 1)[sharing.groups]


def _are_small_groups(sizes: Ints) -> bool:
    return bool((sizes <= _GROUP_ROWS).mean() > _IN_SMALL_GROUPS and np.median(sizes) > 1)
