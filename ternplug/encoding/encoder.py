"""Fitting the features on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Bins, Ints, Keys
from ternplug.data.table import Dataset, Table
from ternplug.encoding import schemes
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.combinations import choose_combinations
from ternplug.encoding.features import Feature, StatisticFeature, bin_type
from ternplug.encoding.schemes import Permutation
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.conditions import IsIn, Lookup, LookupExceeds, Projection, mix_keys
from ternplug.workers import Workers

RARE_BELOW = 5  # a category with fewer training rows is rare
_COMMON_FROM = 50  # rows; trees can reach so common a key through its columns


@dataclass(frozen=True, eq=False)
class Encoding:
    features: tuple[Feature, ...]
    permutations: list[BinnedRows]  # the training rows under each

    def bin(self, table: Table, workers: Workers) -> BinnedRows:
        """New rows, whose statistics read all the training rows."""
        bins = workers.map(lambda feature: [feature.bins(table)], self.features)
        return BinnedRows.gather(bins, table.n_rows, 1)[0]


class _Fitted(NamedTuple):
    feature: Feature
    bins: list[Bins]  # of the training rows: one array per permutation, or one for all


def encode(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator, workers: Workers
) -> Encoding:
    table = train.table
    fitted = workers.map(lambda feature: _Fitted(feature, [feature.bins(table)]), settings.features)
    n_views = 1
    if settings.statistic_columns and settings.statistics:
        permutations = _permutations(settings, train, rng)
        n_views = len(permutations)
        singles = [(column,) for column in settings.statistic_columns]
        projections = [*singles, *choose_combinations(settings, table, rng, workers)]
        for features in workers.map(
            lambda columns: _fit_projection(Projection(columns), settings, table, permutations),
            projections,
        ):
            fitted += features
    views = BinnedRows.gather([each.bins for each in fitted], table.n_rows, n_views)
    return Encoding(tuple(each.feature for each in fitted), views)


def _permutations(
    settings: EncodingSettings, train: Dataset, rng: np.random.Generator
) -> list[Permutation]:
    n_rows = train.table.n_rows
    if settings.scheme == "time":
        return [schemes.by_time(n_rows, train.time)]
    make = schemes.shuffled if settings.scheme == "ordered" else schemes.out_of_fold
    return [make(n_rows, rng) for _ in range(settings.n_permutations)]


def _fit_projection(
    projection: Projection,
    settings: EncodingSettings,
    table: Table,
    permutations: Sequence[Permutation],
) -> list[_Fitted]:
    codes, keys = pd.factorize(projection.keys(table), sort=True)
    codes, counts = codes.astype(np.uint32), np.bincount(codes)
    if len(keys) < 2:  # its statistic would tell only of a row's place in the permutation
        return []
    # Keys beyond the limit are left out of the lookups, so their training rows read as unseen too.
    kept = np.sort(np.argsort(-counts, kind="stable")[: settings.max_statistic_keys])
    unseen_rows = np.flatnonzero(np.bincount(kept, minlength=len(keys))[codes] == 0)
    keys = keys[kept]
    is_single = len(projection.categorical) == 1
    common_share = counts[counts >= _COMMON_FROM].sum() / table.n_rows
    handicap = 0.0 if is_single else settings.combination_handicap * common_share
    fitted: list[_Fitted] = []
    for statistic in settings.statistics if is_single else settings.combination_statistics:
        encoded = statistic.encode(codes, counts, permutations)
        for bins in encoded.rows:
            bins[unseen_rows] = encoded.unseen
        key_bins = encoded.keys[kept].astype(np.uint16)
        lookup = Lookup(projection, keys, key_bins, encoded.unseen, encoded.name, encoded.edges)
        feature = StatisticFeature(lookup, type(statistic).__name__, handicap=handicap)
        if is_single and not fitted and settings.n_own_branches:
            groups = _groups(projection, keys, counts[kept], table, settings.n_own_branches)
            feature = replace(feature, groups=groups)
            offsets, kind = feature.group_offsets(table), bin_type(feature.shape.n_bins)
            encoded.rows[:] = [(offsets + bins).astype(kind) for bins in encoded.rows]
        if len(encoded.edges):
            fitted.append(_Fitted(feature, encoded.rows))
    return fitted


def _groups(
    projection: Projection, keys: Keys, counts: Ints, table: Table, n_categories: int
) -> tuple[tuple[IsIn | LookupExceeds, bool], ...]:
    """Who may take a branch of their own: missing values, the commonest categories, the rare."""
    (column,) = projection.categorical
    categories = table.categories(column)
    rows = categories.counts()
    is_common = (rows >= RARE_BELOW) & np.isin(mix_keys([categories.keys]), keys)
    rows[categories.missing_code] *= table.n_rows  # missing comes first
    ranked = np.flatnonzero(is_common)[np.argsort(-rows[is_common], kind="stable")]
    chosen = dict.fromkeys(categories.keys[ranked[:n_categories]].tolist())
    groups: list[tuple[IsIn | LookupExceeds, bool]] = [(IsIn(column, (k,)), True) for k in chosen]
    if counts.min() < RARE_BELOW <= counts.max():
        is_frequent = (counts >= RARE_BELOW).astype(np.uint16)
        lookup = Lookup(projection, keys, is_frequent, 0, "count", np.array([RARE_BELOW - 1.0]))
        groups.append((LookupExceeds(lookup, 0), False))
    return tuple(groups)
