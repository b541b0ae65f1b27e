"""The terms of single columns: stumps are boosted, and each column's are added into one table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.additive.folds import FoldFit, Folds, small_trees
from ternplug.additive.tuning import COLUMNS_PER_STUMP, MAX_FINE_BANDS, STUMP_EFFORT, STUMP_NOISE
from ternplug.arrays import Floats, Ints
from ternplug.backends.memory.store import MemoryStore
from ternplug.data.table import Categories, Table
from ternplug.encoding.features import ColumnFeature, Feature, NumericFeature
from ternplug.encoding.levels import LevelFeature
from ternplug.model.bands import CategoryBands, MissingSide, NumberBands
from ternplug.model.cuts import quantile_cuts
from ternplug.model.terms import Term
from ternplug.model.tuning import CUT_SAMPLE_ROWS
from ternplug.plan import TrainingPlan


def fit_stumps(plan: TrainingPlan, folds: Folds) -> list[FoldFit]:
    """Return a fit for each of the folds' sides. Each has target statistics of its own."""
    train = folds.train
    share = plan.tree.features_per_tree if "column sample" in plan.chosen else COLUMNS_PER_STUMP
    signs = {column: sign for column, sign in plan.tree.monotone.items() if sign}
    plan = small_trees(plan, depth=1, noise=STUMP_NOISE, features_per_tree=share, monotone=signs)

    def store(trained: Ints, *held_out: Ints) -> MemoryStore:
        own = replace(plan, encoding=plan.encoding.take(trained))
        evals = [train.rows.take(rows) for rows in held_out]
        return MemoryStore.of(own, train.take(trained), evals, folds.workers)

    return folds.fit(plan, [store(*side) for side in folds.sides], STUMP_EFFORT)


def with_fine_features(plan: TrainingPlan, table: Table) -> TrainingPlan:
    """Return the plan with round cuts, and with missing values in a bin of their own.

    A table can hold what a host's single split cannot, so the host's rule for NaN does not bind.
    """
    sample = table.sampled_rows(CUT_SAMPLE_ROWS)

    def fine(feature: ColumnFeature) -> ColumnFeature:
        if not isinstance(feature, NumericFeature):
            return feature
        borders = feature.borders[np.abs(feature.borders) < np.finfo(np.float32).max]
        if "borders" not in plan.chosen:
            borders = quantile_cuts(table.sampled_numbers(feature.column, sample), MAX_FINE_BANDS)
        missing: Any = "learned" if feature.fill is None else "filled"
        return replace(feature, borders=borders, missing=missing)

    features = tuple(map(fine, plan.encoding.features))
    encoding = replace(plan.encoding, features=features, max_combination_size=1)
    return replace(plan, encoding=encoding, tree=replace(plan.tree, frees_missing=True))


def column_terms(fits: Sequence[FoldFit], plan: TrainingPlan, table: Table) -> list[Term]:
    """Return the mean of the fits, as a term for each column that they read."""
    by_column: dict[int, list[tuple[Feature, Floats]]] = defaultdict(list)
    constant = 0.0
    for fit in fits:
        effects = _effects_by_bin(fit)
        constant += effects.pop(-1, np.zeros(1))[0] / len(fits)
        for number, own in effects.items():
            feature = fit.features[number]
            by_column[feature.columns[0]].append((feature, own / len(fits)))
    terms = [
        _category_term(column, parts, table)
        if table.schema.columns[column].is_categorical
        else _number_term(parts, missing_side(plan, table, column))
        for column, parts in sorted(by_column.items())
    ]
    return [Term((), np.array(constant)), *terms]


def missing_side(plan: TrainingPlan, table: Table, column: int) -> MissingSide:
    """Return where the host's model can keep a column's NaN apart from its numbers."""
    if plan.encoding.routes_missing_by_split:
        return "apart"
    is_number = not table.schema.columns[column].is_categorical
    return "high" if is_number and table.extremes(column).low == -np.inf else "low"


def _effects_by_bin(fit: FoldFit) -> dict[int, Floats]:
    """Return the sum of the stumps of each feature, by bin. Trees of one leaf come under -1."""
    sums: dict[int, Any] = defaultdict(float)
    for structure, leaves, _ in fit.trees:
        if not len(structure.splits):
            sums[-1] += leaves.values[0]
            continue
        leaf_of_branch = ~structure.nodes()[0][0]
        sums[int(structure.splits["feature"][0])] += leaves.values[
            leaf_of_branch[structure.branches], 0
        ]
    return sums


def _number_term(parts: Sequence[tuple[Any, Floats]], side: MissingSide) -> Term:
    feature: NumericFeature = parts[0][0]
    cuts, by_bin = feature.borders, np.sum([effects for _, effects in parts], axis=0)
    missing_bin = (
        len(cuts) + 1 if feature.fill is None else cuts.searchsorted(np.float32(feature.fill))
    )
    effects = np.append(by_bin[: len(cuts) + 1], by_bin[missing_bin])
    return Term((NumberBands(feature.column, cuts, len(cuts) + 1, side),), effects)


def _category_term(column: int, parts: Sequence[tuple[Feature, Floats]], table: Table) -> Term:
    """Return a term whose bands follow the column's levels if it has any, and else its effects."""
    values = table.categories(column)
    is_seen = values.counts() > 0
    is_ordered = isinstance(parts[0][0], LevelFeature)
    labelled = values.order if is_ordered else np.flatnonzero(is_seen)
    assert labelled is not None
    labelled = labelled[values.keys[labelled] != values.missing_key]
    missing = [values.missing_key] * bool(is_seen[values.keys == values.missing_key].any())
    unseen = np.setdiff1d(np.arange(len(values.keys) + 1), values.keys)[:1]
    keys = np.concatenate([values.keys[labelled], np.array(missing, np.int64), unseen])
    rows = Categories(np.arange(len(keys), dtype=np.uint32), (None,) * len(keys), keys)
    probe = Table(table.schema, (rows,) * (column + 1), len(keys))
    effects = np.sum([own[feature.bins(probe)] for feature, own in parts], axis=0)

    bands = np.arange(len(labelled))
    if not is_ordered:
        own = effects[: len(labelled)]
        steps = np.round(MAX_FINE_BANDS * (own - own.mean()) / (np.ptp(own) or 1.0))
        bands = np.unique(steps, return_inverse=True)[1]
    n_ordered = int(bands.max()) + 1
    bands = np.append(bands, n_ordered + np.arange(len(missing) + 1))
    known, firsts = np.unique(keys[:-1], return_index=True)
    axis = CategoryBands(column, known, bands[firsts], int(bands[-1]), n_ordered)
    return Term((axis,), np.bincount(bands, effects) / np.bincount(bands))
