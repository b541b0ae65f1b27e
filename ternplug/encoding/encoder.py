"""Fitting the features on the training rows."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ternplug.arrays import Indices, Ints, Keys, Mask
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset, Table
from ternplug.encoding.binned import BinnedRows, SparseBins
from ternplug.encoding.combinations import choose_combinations
from ternplug.encoding.credit import share_credit
from ternplug.encoding.features import (
    CategoryFeature,
    ColumnFeature,
    Feature,
    StatisticFeature,
    bin_type,
)
from ternplug.encoding.guards import Guards, plan_guards
from ternplug.encoding.newcomers import are_enough
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.conditions import IsIn, Lookup, LookupExceeds, Projection, mix_keys

RARE_BELOW = 5  # a category with fewer training rows is rare
_COMMON_FROM = 50  # rows; trees can reach so common a key through its columns


@dataclass(frozen=True, eq=False)
class Encoding:
    features: tuple[Feature, ...]
    permutations: list[BinnedRows]  # the training rows under each
    groups: Indices | None  # of the training rows: the given ones, or else their copies

    def bin(self, table: Table, workers: Workers) -> BinnedRows:
        """New rows, whose statistics read all the training rows."""
        bins = workers.map(lambda feature: [feature.stored_bins(table)], self.features)
        return BinnedRows.gather(bins, table.n_rows, 1)[0]


class BinnedFeature(NamedTuple):
    feature: Feature
    bins: list[Any]  # of the training rows: one array per permutation, or one for all


class EncodingDesign(NamedTuple):
    """All that is decided before any statistic is computed."""

    columns: list[BinnedFeature]
    guards: Guards | None = None  # if there are statistics
    # Each projection, with its columns' shares in the credit if it has several.
    projections: Sequence[tuple[Projection, tuple[float, ...]]] = ()

    @property
    def n_views(self) -> int:
        return 1 if self.guards is None else len(self.guards.sharing.permutations)

    @property
    def newcomers(self) -> Mapping[int, Mask]:
        return {} if self.guards is None else self.guards.newcomers


def encode(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator, workers: Workers
) -> Encoding:
    design = choose_design(settings, train, rng, workers)
    fitted = [with_newcomers(each, design.newcomers) for each in design.columns]
    fitted += fit_statistics(design, settings, train.table, workers)
    views = BinnedRows.gather([each.bins for each in fitted], train.table.n_rows, design.n_views)
    groups = train.groups if design.guards is None else design.guards.finest_groups
    return Encoding(tuple(each.feature for each in fitted), views, groups)


def choose_design(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator, workers: Workers
) -> EncodingDesign:
    table = train.table
    fitted = workers.map(lambda feature: _fit_column(feature, settings, table), settings.features)
    if not (settings.statistic_columns and settings.statistics):
        return EncodingDesign(fitted)
    plain = [bins for feature, (bins,) in fitted if not _has_statistics(feature, settings)]
    dense = [bins for bins in plain if not isinstance(bins, SparseBins)]
    guards = plan_guards(settings, train, dense, rng)
    combinations = choose_combinations(settings, table, guards.sharing, rng, workers)
    credit = share_credit(combinations, table, settings.main_target, guards.sharing)
    projected = *((column,) for column in settings.statistic_columns), *combinations
    return EncodingDesign(
        fitted, guards, [(Projection(each), credit.get(each, ())) for each in projected]
    )


def fit_statistics(
    design: EncodingDesign, settings: EncodingSettings, table: Table, workers: Workers
) -> list[BinnedFeature]:
    if (guards := design.guards) is None:
        return []
    fitted = workers.map(lambda p: fit_projection(*p, settings, table, guards), design.projections)
    return list(chain(*fitted))


def _fit_column(feature: ColumnFeature, settings: EncodingSettings, table: Table) -> BinnedFeature:
    if settings.is_guarded and isinstance(feature, CategoryFeature):
        feature = feature.for_keys_in(table)
    return BinnedFeature(feature, [feature.stored_bins(table)])


def _has_statistics(feature: Feature, settings: EncodingSettings) -> bool:
    return feature.columns[0] in settings.statistic_columns


def with_newcomers(fitted: BinnedFeature, newcomers: Mapping[int, Mask]) -> BinnedFeature:
    """A column's own feature, with the rows that read as new in the bin of unseen keys."""
    feature, (bins,) = fitted
    if not (isinstance(feature, CategoryFeature) and feature.column in newcomers):
        return fitted
    bins[newcomers[feature.column]] = len(feature.keys)
    return BinnedFeature(without_unseen_bin(feature, newcomers), [bins])


def without_unseen_bin(feature: Feature, newcomer_columns: Container[int]) -> Feature:
    """Where some training rows read as new, trees learn the branch of unseen keys from them."""
    is_learned = isinstance(feature, CategoryFeature) and feature.column in newcomer_columns
    return replace(cast(Any, feature), has_unseen_bin=False) if is_learned else feature


def fit_projection(
    projection: Projection,
    credit: tuple[float, ...],
    settings: EncodingSettings,
    table: Table,
    guards: Guards,
) -> list[BinnedFeature]:
    codes, keys = pd.factorize(projection.keys(table), sort=True)
    if len(keys) < 2:  # its statistic would tell only of a row's place in the permutation
        return []
    sharing, is_unseen = guards.for_columns(projection.categorical)
    rows = sharing.keyed(codes.astype(np.uint32))
    counts = rows.counts
    kept = np.sort(np.argsort(-counts, kind="stable")[: settings.max_statistic_keys])
    if not sharing.hides_future:  # which keys are left out of the lookups rests on all rows
        is_unseen |= np.bincount(kept, minlength=len(keys))[codes] == 0
    rows, keys = rows.with_unseen(is_unseen), keys[kept]
    is_alone = rows.typical((rows.other_counts == 0) & (sharing.weights > 0))
    is_learned = are_enough(is_alone.sum(), len(is_alone))

    is_single = len(projection.categorical) == 1
    common_share = counts[counts >= _COMMON_FROM].sum() / counts.sum()
    penalty = 0.0 if is_single else settings.combination_penalty * common_share
    fitted: list[BinnedFeature] = []
    for statistic in settings.statistics if is_single else settings.combination_statistics:
        encoded = statistic.encode(rows)
        key_bins = encoded.keys[kept].astype(np.uint16)
        feature = StatisticFeature(
            Lookup(projection, keys, key_bins, encoded.unseen, encoded.name, encoded.edges, credit),
            type(statistic).__name__,
            penalty=penalty,
            output=statistic.output,
            has_unseen_bin=settings.is_guarded and not is_learned,
        )
        if is_single and not fitted and settings.n_own_branches:
            groups = _own_branches(projection, keys, table, settings.n_own_branches)
            if not sharing.hides_future:
                groups += _rare_branch(projection, keys, counts[kept])
            feature = replace(feature, groups=groups)
            offsets = np.where(is_unseen, feature.unseen_offset, feature.group_offsets(table))
            kind = bin_type(feature.info.n_bins)
            encoded.rows[:] = [(offsets + bins).astype(kind) for bins in encoded.rows]
        if len(encoded.edges):
            fitted.append(BinnedFeature(feature, encoded.rows))
    return fitted


def _own_branches(
    projection: Projection, keys: Keys, table: Table, n_categories: int
) -> tuple[tuple[IsIn | LookupExceeds, bool], ...]:
    """Who may take a branch of their own: missing values, then the commonest categories."""
    (column,) = projection.categorical
    categories = table.categories(column)
    rows = categories.counts().copy()
    is_common = (rows >= RARE_BELOW) & np.isin(mix_keys([categories.keys]), keys)
    rows[categories.missing_code] *= rows.sum()
    ranked = np.flatnonzero(is_common)[np.argsort(-rows[is_common], kind="stable")]
    chosen = dict.fromkeys(categories.keys[ranked[:n_categories]].tolist())
    return tuple((IsIn(column, (key,)), True) for key in chosen)


def _rare_branch(
    projection: Projection, keys: Keys, counts: Ints
) -> tuple[tuple[IsIn | LookupExceeds, bool], ...]:
    """So may the rare categories together, if some are rare and some are not."""
    if not counts.min() < RARE_BELOW <= counts.max():
        return ()
    is_frequent = (counts >= RARE_BELOW).astype(np.uint16)
    lookup = Lookup(projection, keys, is_frequent, 0, "count", np.array([RARE_BELOW - 1.0]))
    return ((LookupExceeds(lookup, 0), False),)
