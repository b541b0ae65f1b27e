"""Terms of two columns: choosing them on held-out rows, and boosting them on what is left."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ternplug.additive.fitted_terms import FittedTerms
from ternplug.additive.folds import FoldFit, Folds, small_trees
from ternplug.additive.stumps import missing_side
from ternplug.additive.tuning import (
    MAX_PAIR_COLUMNS,
    PAIR_BANDS,
    PAIR_EFFORT,
    PAIR_MIN_ERRORS,
    PAIR_NOISE,
    PAIR_SAMPLE_ROWS,
    RANKING_BANDS,
    RANKING_PRIOR_ROWS,
    RERANKED_PAIRS,
)
from ternplug.arrays import Bins, Bytes, Ints, Mask
from ternplug.backends.memory.store import MemoryStore
from ternplug.compute.workers import Workers
from ternplug.data.table import Table
from ternplug.encoding.features import ColumnFeature, FeatureInfo, Kind
from ternplug.encoding.settings import EncodingSettings
from ternplug.model.bands import Bands, CategoryBands
from ternplug.model.conditions import Split
from ternplug.model.cuts import coarse_bands
from ternplug.model.terms import Term
from ternplug.objectives.base import Derivatives
from ternplug.plan import TrainingPlan

Pair = tuple[int, int]


def fit_pairs(
    plan: TrainingPlan, folds: Folds, stumps: Sequence[FoldFit], model: FittedTerms, most: int
) -> list[list[Term]]:
    """Return the terms of at most `most` pairs, for each of the fits in `stumps`."""
    table = folds.train.rows.table
    columns = _strongest_columns(plan, model)
    pairs = _choose(plan, folds, stumps, columns, most)
    if not pairs:
        return [[] for _ in stumps]
    used = sorted({column for pair in pairs for column in pair})
    axes = {
        column: coarse_bands(table, column, PAIR_BANDS, missing_side(plan, table, column))
        for column in used
    }
    features = [_BandFeature(column, axis) for column, axis in axes.items()]
    plan = small_trees(
        replace(plan, encoding=EncodingSettings(tuple(features)), bias=np.zeros(1)),
        depth=2,
        noise=PAIR_NOISE,
        interactions=tuple(map(frozenset, pairs)),
        monotone={},
    )
    whole = MemoryStore.of(plan, folds.train, (), folds.workers)

    def store(sides: tuple[Ints, ...], fit: FoldFit) -> MemoryStore:
        """Return the rows of one fit, with its margins as their offsets."""
        own = whole.split(*sides) if len(sides) == 2 else whole
        train = replace(own.train, rows=replace(own.train.rows, baseline=fit.margins[0]))
        evals = [(replace(rows, baseline=fit.margins[1]), bins) for rows, bins in own.evals]
        return replace(own, train=train, evals=evals)

    fits = folds.fit(plan, list(map(store, folds.sides, stumps)), PAIR_EFFORT)
    return [_pair_terms(fit, pairs, axes) if fit.trees else [] for fit in fits]


@dataclass(frozen=True, eq=False)
class _BandFeature(ColumnFeature):
    """A column whose bins are its bands. No model's split is ever made from it."""

    bands: Bands

    @property
    def info(self) -> FeatureInfo:
        n_bins = self.bands.n_bands
        if isinstance(self.bands, CategoryBands):
            return FeatureInfo(Kind.SETS, n_bins, width=n_bins)
        has_missing = n_bins > self.bands.n_ordered
        missing_bin = n_bins - 1 if has_missing else -1
        return FeatureInfo(Kind.ORDERED, n_bins, has_missing, missing_bin=missing_bin)

    def bins(self, table: Table) -> Bins:
        return self.bands.of(table).astype(np.uint8)

    def split(self, branch_of_bin: Bytes) -> Split:
        raise TypeError("the trees of pairs are added into tables")


def _strongest_columns(plan: TrainingPlan, model: FittedTerms) -> list[int]:
    """Return the columns that may pair. One with a shape may not, as a pair could undo it."""
    encoding, sources = plan.encoding, model.train.rows.table.schema.sources
    gains = {term.axes[0].column: model.sums_of(term).gain for term in model.terms}
    read = {*(feature.column for feature in encoding.features), *encoding.statistic_columns}
    free = [c for c in sorted(read - plan.tree.unused_columns) if sources[c] not in model.shapes]
    return sorted(sorted(free, key=lambda column: -gains.get(column, 0.0))[:MAX_PAIR_COLUMNS])


def _choose(
    plan: TrainingPlan, folds: Folds, stumps: Sequence[FoldFit], columns: Sequence[int], most: int
) -> list[Pair]:
    """Return the pairs whose tables, fitted on some held-out rows, best predict the others'."""
    table, groups = folds.train.rows.table, plan.tree.interactions
    evidence = _Evidence(plan, folds, stumps)
    axes = {column: coarse_bands(table, column, RANKING_BANDS) for column in columns}
    bands = {column: axis.of(table)[evidence.rows] for column, axis in axes.items()}

    def cells(pair: Pair) -> Ints:
        return bands[pair[0]] * axes[pair[1]].n_bands + bands[pair[1]]

    left = [
        pair
        for pair in combinations(columns, 2)
        if (groups is None or any(group.issuperset(pair) for group in groups))
        and all(axes[column].n_bands > 1 for column in pair)
    ]
    chosen: list[Pair] = []
    while len(chosen) < most and folds.deadline.allows():
        gains = {pair: gain for pair in left if (gain := evidence.gain(cells(pair)))}
        if not gains:
            break
        best, *left = sorted(gains, key=lambda pair: -gains[pair])[: RERANKED_PAIRS + most]
        evidence.take_out(cells(best))
        chosen.append(best)
    return chosen


class _Evidence:
    """The derivatives of rows under the fits that held them out."""

    def __init__(self, plan: TrainingPlan, folds: Folds, stumps: Sequence[FoldFit]) -> None:
        rows = np.concatenate([fold.held_out for fold in folds.folds])
        margin = np.hstack([fit.margins[1] for fit in stumps[: len(folds.folds)]])
        found = Derivatives.like(margin)
        plan.objective.derive(margin, folds.train.targets.take(rows), found, Workers())
        sampled = slice(None, None, len(rows) // PAIR_SAMPLE_ROWS + 1)
        self.rows, self._gradient, self._hessian = (
            rows[sampled],
            *(each[0, sampled].copy() for each in found),
        )
        self._n_folds = len(folds.folds)
        sizes = [len(fold.held_out) for fold in folds.folds]
        self._fold = np.repeat(np.arange(self._n_folds), sizes)[sampled]
        self._prior = RANKING_PRIOR_ROWS * self._hessian.mean()

    def gain(self, cells: Ints) -> float:
        """Return how well each fold's gradients agree with the others' cells, or 0 if hardly."""
        n_cells = int(cells.max()) + 1
        by_fold = self._fold * n_cells + cells
        gradients, hessians, squares = (
            np.bincount(by_fold, each, self._n_folds * n_cells).reshape(-1, n_cells)
            for each in (self._gradient, self._hessian, self._gradient**2)
        )
        steps = (gradients.sum(axis=0) - gradients) / (
            hessians.sum(axis=0) - hessians + self._prior
        )
        gain = float((steps * gradients).sum())
        # Every two folds are multiplied twice, which doubles the variance.
        return gain if gain > PAIR_MIN_ERRORS * np.sqrt(2 * (steps**2 * squares).sum()) else 0.0

    def take_out(self, cells: Ints) -> None:
        steps = np.bincount(cells, self._gradient) / (
            np.bincount(cells, self._hessian) + self._prior
        )
        self._gradient -= self._hessian * steps[cells]


def _pair_terms(fit: FoldFit, pairs: Sequence[Pair], axes: Mapping[int, Bands]) -> list[Term]:
    """Add the trees into a table for each pair. What reads one column goes to its first pair."""
    tables = {(a, b): np.zeros((axes[a].n_bands, axes[b].n_bands)) for a, b in pairs}
    home = {column: pair for pair in reversed(pairs) for column in pair}

    def add(value: float, masks: Mapping[int, Mask]) -> None:
        columns = sorted(masks) or [pairs[0][0]]
        pair = (columns[0], columns[1]) if len(columns) == 2 else home[columns[0]]
        sides = (masks.get(column, np.ones(axes[column].n_bands, np.bool_)) for column in pair)
        tables[pair] += value * np.outer(*sides)

    for structure, leaves, _ in fit.trees:
        children = structure.nodes()[0].tolist()
        pending: list[tuple[int, dict[int, Mask]]] = [(0 if children else ~0, {})]
        while pending:
            node, masks = pending.pop()
            if node < 0:
                add(leaves.values[~node, 0], masks)
                continue
            split = structure.splits[node]
            (column,) = fit.features[split["feature"]].columns
            branches = structure.branches[split["start"] :][: axes[column].n_bands]
            for branch in range(split["n_branches"]):
                mask = (branches == branch) & masks.get(column, True)
                pending.append((children[node][branch], masks | {column: mask}))
    return [Term((axes[a], axes[b]), table) for (a, b), table in tables.items()]
