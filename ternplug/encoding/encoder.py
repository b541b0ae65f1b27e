"""Fitting the features on the training rows."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Indices, Ints, Keys, Mask
from ternplug.compute.sizes import BINNING_BLOCK_CELLS, BINNING_MIN_ROWS
from ternplug.compute.workers import Workers
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Dataset, Table
from ternplug.encoding.binned import BinnedRows, SparseBins
from ternplug.encoding.combinations import choose_combinations
from ternplug.encoding.credit import share_credit
from ternplug.encoding.dense_codes import joint_codes, row_of_each
from ternplug.encoding.features import (
    CategoryFeature,
    ColumnFeature,
    Feature,
    StatisticFeature,
    bin_type,
)
from ternplug.encoding.guards import Guards, plan_guards
from ternplug.encoding.new_categories import are_enough_unseen
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.tuning import COMBINATION_COMMON_KEY_ROWS, RARE_CATEGORY_ROWS
from ternplug.model.conditions import IsIn, Lookup, LookupExceeds, Projection, mix_keys


@dataclass(frozen=True, eq=False)
class Encoding:
    """The fitted features, and the training rows' bins under each permutation."""

    features: tuple[Feature, ...]
    permutations: list[BinnedRows]
    # The training rows are grouped as the user said, or else with their copies.
    groups: Indices | None

    def bin(self, table: Table, workers: Workers) -> BinnedRows:
        """Return the bins of new rows, whose statistics read all the training rows."""
        workers = _workers_for(table, workers)
        return BinnedRows.gather(_bin(self.features, table, workers), table.n_rows, 1, workers)[0]


class BinnedFeature(NamedTuple):
    """A feature with the training rows' bins: an array for each permutation, or one for all."""

    feature: Feature
    bins: list[Any]


class EncodingDesign(NamedTuple):
    """All that is decided before any statistic is computed."""

    columns: list[BinnedFeature]
    # There are guards only if there are statistics.
    guards: Guards | None = None
    # A projection of several columns comes with each column's share in its importance.
    projections: Sequence[tuple[Projection, tuple[float, ...]]] = ()

    @property
    def n_views(self) -> int:
        return 1 if self.guards is None else len(self.guards.sharing.permutations)

    @property
    def unseen_rows(self) -> Mapping[int, Mask]:
        """The training rows that read as unseen, by column."""
        return {} if self.guards is None else self.guards.unseen_rows


def encode(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator, workers: Workers
) -> Encoding:
    """Fit all the features on the training rows, and bin those rows."""
    design = choose_design(settings, train, rng, workers)
    fitted = [with_unseen_rows(each, design.unseen_rows) for each in design.columns]
    fitted += fit_statistics(design, settings, train.table, workers)
    views = BinnedRows.gather(
        [each.bins for each in fitted],
        train.table.n_rows,
        design.n_views,
        _workers_for(train.table, workers),
    )
    groups = train.groups if design.guards is None else design.guards.finest_groups
    return Encoding(tuple(each.feature for each in fitted), views, groups)


def choose_design(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator, workers: Workers
) -> EncodingDesign:
    """Bin the columns themselves, and choose the guards and the projections for statistics."""
    table = train.table
    workers = _workers_for(table, workers)
    features = [_for_table(feature, settings, table) for feature in settings.features]
    fitted = list(map(BinnedFeature, features, _bin(features, table, workers)))
    if not (settings.statistic_columns and settings.statistics):
        return EncodingDesign(fitted)
    plain = [bins for feature, (bins,) in fitted if not _has_statistics(feature, settings)]
    dense = [bins for bins in plain if not isinstance(bins, SparseBins)]
    guards = plan_guards(settings, train, dense, rng, workers)
    combinations = choose_combinations(settings, table, guards.sharing, rng, workers)
    credit = share_credit(combinations, table, settings.main_target, guards.sharing)
    projected = *((column,) for column in settings.statistic_columns), *combinations
    return EncodingDesign(
        fitted, guards, [(Projection(each), credit.get(each, ())) for each in projected]
    )


def fit_statistics(
    design: EncodingDesign, settings: EncodingSettings, table: Table, workers: Workers
) -> list[BinnedFeature]:
    """Return the statistics of all the design's projections, with the training rows' bins."""
    guards = design.guards
    if guards is None:
        return []

    def fit(entry: tuple[Projection, tuple[float, ...]]) -> list[BinnedFeature]:
        projection, credit = entry
        return fit_projection(projection, credit, settings, table, guards)

    return list(chain.from_iterable(_workers_for(table, workers).map(fit, design.projections)))


def _workers_for(table: Table, workers: Workers) -> Workers:
    """Return the workers, unless the table's columns store too few values to be worth sharing."""
    stored = (len(c.rows) if isinstance(c, SparseNumbers) else table.n_rows for c in table.columns)
    return workers.for_rows(sum(stored) // max(len(table.columns), 1))


def _for_table(feature: ColumnFeature, settings: EncodingSettings, table: Table) -> Feature:
    is_guarded = settings.is_guarded and isinstance(feature, CategoryFeature)
    return cast(CategoryFeature, feature).for_keys_in(table) if is_guarded else feature


def _bin(features: Sequence[Feature], table: Table, workers: Workers) -> list[list[Any]]:
    """Return the table's bins in each feature, as a list that holds one set of bins."""
    cells = table.columns
    if not isinstance(cells, np.ndarray) or cells.flags.c_contiguous or not features:
        return workers.map(lambda feature: [feature.stored_bins(table)], features)

    # The columns of this array lie across its memory, so all are read together, a few rows at a
    # time.
    def bins_of(rows: slice) -> list[Bins]:
        block = np.ascontiguousarray(cells[:, rows])
        return [each.bins(Table(table.schema, block, block.shape[1])) for each in features]

    def fill(first: int) -> None:
        for (whole,), part in zip(bins, bins_of(slice(first, first + step)), strict=True):
            whole[first : first + step] = part

    bins = [[np.empty(table.n_rows, empty.dtype)] for empty in bins_of(slice(0))]
    step = max(BINNING_BLOCK_CELLS // len(cells), BINNING_MIN_ROWS)
    workers.map(fill, range(0, table.n_rows, step))
    return bins


def _has_statistics(feature: Feature, settings: EncodingSettings) -> bool:
    return feature.columns[0] in settings.statistic_columns


def with_unseen_rows(fitted: BinnedFeature, unseen_rows: Mapping[int, Mask]) -> BinnedFeature:
    """Return a column's own feature, with the rows that read as unseen in the bin of unseen keys.

    `unseen_rows` holds those rows by column. The bins are changed in place.
    """
    feature, (bins,) = fitted
    if not (isinstance(feature, CategoryFeature) and feature.column in unseen_rows):
        return fitted
    bins[unseen_rows[feature.column]] = len(feature.keys)
    return BinnedFeature(without_unseen_bin(feature, unseen_rows), [bins])


def without_unseen_bin(feature: Feature, learned_columns: Container[int]) -> Feature:
    """Return the feature, with the branch of unseen keys left to the search if it can learn it.

    The search can do so in the `learned_columns`, where some training rows read as unseen.
    """
    is_learned = isinstance(feature, CategoryFeature) and feature.column in learned_columns
    return replace(cast(Any, feature), has_unseen_bin=False) if is_learned else feature


def fit_projection(
    projection: Projection,
    credit: tuple[float, ...],
    settings: EncodingSettings,
    table: Table,
    guards: Guards,
) -> list[BinnedFeature]:
    """Return a feature for each statistic of one projection, with the training rows' bins.

    A statistic without any border is left out. In a single column's first feature, some categories
    may also take a branch of their own.
    """
    codes, keys, row_of_key = _code_keys(projection, table)
    if len(keys) < 2:  # The statistic would reveal only a row's place in the permutation.
        return []
    sharing, is_unseen = guards.for_columns(projection.categorical)
    rows = sharing.keyed(codes)
    counts = rows.counts
    kept = np.arange(len(keys))
    if settings.max_statistic_keys is not None and settings.max_statistic_keys < len(keys):
        kept = np.sort(np.argsort(-counts, kind="stable")[: settings.max_statistic_keys])
        # The choice of the keys to keep rests on all rows, so it would reveal the future.
        if not sharing.hides_future:
            is_unseen |= np.bincount(kept, minlength=len(keys))[codes] == 0
    rows, keys = rows.with_unseen(is_unseen), keys[kept]
    is_alone = rows.typical((rows.other_counts == 0) & (sharing.weights > 0))
    is_learned = are_enough_unseen(is_alone.sum(), len(is_alone))

    is_single = len(projection.categorical) == 1
    common_share = counts[counts >= COMBINATION_COMMON_KEY_ROWS].sum() / counts.sum()
    penalty = 0.0 if is_single else settings.combination_penalty * common_share
    fitted: list[BinnedFeature] = []
    for statistic in settings.statistics if is_single else settings.combination_statistics:
        encoded = statistic.encode(rows)
        lookup = Lookup(
            projection,
            keys,
            bins=encoded.keys[kept].astype(np.uint16),
            unseen_bin=encoded.unseen,
            name=encoded.name,
            edges=encoded.edges,
            credit=credit,
        )
        feature = StatisticFeature(
            lookup,
            recipe=type(statistic).__name__,
            penalty=penalty,
            output=statistic.output,
            has_unseen_bin=settings.is_guarded and not is_learned,
        )
        if is_single and not fitted and settings.n_own_branches:
            groups = _own_branches(projection, keys, table, settings.n_own_branches)
            if not sharing.hides_future:
                groups += _rare_branch(projection, keys, counts[kept])
            feature = replace(feature, groups=groups)
            offsets = feature.group_offsets(table.take(row_of_key, projection.categorical))[codes]
            offsets[is_unseen] = feature.unseen_offset
            kind = bin_type(feature.info.n_bins)
            encoded.rows[:] = [
                np.add(offsets, bins, dtype=kind, casting="unsafe") for bins in encoded.rows
            ]
        if len(encoded.edges):
            fitted.append(BinnedFeature(feature, encoded.rows))
    return fitted


def _code_keys(projection: Projection, table: Table) -> tuple[Indices, Keys, Indices]:
    """Return each row's position among the keys, the sorted keys, and a row that has each key.

    The projection must have no conditions. Its columns' codes are combined first, so that only the
    distinct combinations need hashing and sorting.
    """
    codes = joint_codes([table.categories(column).codes for column in projection.categorical])
    some_row = row_of_each(codes, int(codes.max()) + 1)
    keys = projection.keys(table.take(some_row, projection.categorical))
    keys, places = np.unique(keys, return_inverse=True)  # Two combinations may share a key.
    return places.astype(np.uint32)[codes], keys, some_row[row_of_each(places, len(keys))]


def _own_branches(
    projection: Projection, keys: Keys, table: Table, n_categories: int
) -> tuple[tuple[IsIn | LookupExceeds, bool], ...]:
    """Return the groups that may take a branch alone: missing values, then common categories."""
    (column,) = projection.categorical
    categories = table.categories(column)
    rows = categories.counts().copy()
    is_common = (rows >= RARE_CATEGORY_ROWS) & pd.Index(mix_keys([categories.keys])).isin(keys)
    rows[categories.missing_code] *= rows.sum()  # Missing values rank first.
    ranked = np.flatnonzero(is_common)[np.argsort(-rows[is_common], kind="stable")]
    chosen = dict.fromkeys(categories.keys[ranked[:n_categories]].tolist())
    return tuple((IsIn(column, (key,)), True) for key in chosen)


def _rare_branch(
    projection: Projection, keys: Keys, counts: Ints
) -> tuple[tuple[IsIn | LookupExceeds, bool], ...]:
    """Return the group of all the rare categories, if some are rare and some are not."""
    if not counts.min() < RARE_CATEGORY_ROWS <= counts.max():
        return ()
    is_frequent = (counts >= RARE_CATEGORY_ROWS).astype(np.uint16)
    edges = np.array([RARE_CATEGORY_ROWS - 1.0])
    lookup = Lookup(projection, keys, bins=is_frequent, unseen_bin=0, name="count", edges=edges)
    return ((LookupExceeds(lookup, threshold=0), False),)
