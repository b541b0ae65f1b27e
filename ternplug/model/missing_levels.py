"""Scoring a missing number about as its median, in a model that must send it to one end.

CatBoost's format sends a column's missing values one way throughout. So a few trees get one more
split, on whether the number is missing. Rows that have it score as before, to the bit. The others
get a copy of the tree, whose leaves also hold what the whole model would give them at the median
beyond what it gives them at that end.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.data.table import Table
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS, Ensemble
from ternplug.model.predictor import Predictor
from ternplug.model.trees import NodeTree, Tree, renumbered
from ternplug.model.tuning import (
    MISSING_LEVEL_BUDGET_PER_TREE,
    MISSING_LEVEL_BUDGET_SHARE,
    MISSING_LEVEL_CANDIDATES_PER_TREE,
    MISSING_LEVEL_FILL_TOLERANCE,
    MISSING_LEVEL_MAX_COLUMNS,
    MISSING_LEVEL_MAX_NODE_LEAVES,
    MISSING_LEVEL_MAX_PER_TREE,
    MISSING_LEVEL_MAX_TREES_PER_COLUMN,
    MISSING_LEVEL_MIN_CANDIDATES,
    MISSING_LEVEL_MIN_IMPROVEMENT,
    MISSING_LEVEL_SAMPLE_ROWS,
    MISSING_LEVEL_SMOOTHING_ROWS,
    MISSING_LEVEL_VARIANCE_TOLERANCE,
)


class Fill(NamedTuple):
    """The value as which a column's missing numbers should score.

    `is_high` says that the model's splits send a missing value above all numbers, and not below.
    """

    value: float
    is_high: bool

    def is_parted_by(self, condition: Exceeds) -> bool:
        """Return whether the condition parts a missing value from this value."""
        return (self.value > condition.threshold) != self.is_high


def add_missing_levels(
    ensemble: Ensemble,
    fills: Mapping[int, Fill],
    table: Table,
    constrained: Set[int],
    first_tree: int,
) -> Ensemble:
    """Return a model that scores a missing number about as it scores that column's fill.

    `table` holds the training rows. Only trees from `first_tree` on are changed, and no correction
    varies with a `constrained` column, whose monotone constraint would no longer hold.
    """
    if not (trees_of := _trees_by_column(ensemble.trees, fills, first_tree)):
        return ensemble
    sample = table.take(table.sampled_rows(MISSING_LEVEL_SAMPLE_ROWS))
    predictor, router = Predictor(ensemble), _Router(sample)
    margins = predictor.margins(sample)
    added: dict[int, list[tuple[int, Floats]]] = defaultdict(list)

    def has_room(index: int) -> bool:
        return _has_room(ensemble.trees[index], n_added=len(added.get(index, ())))

    for column, indices in trees_of.items():
        filled = predictor.margins(_with_value(sample, column, fills[column].value))
        errors = filled - predictor.margins(_with_value(sample, column, np.nan))
        allowed = MISSING_LEVEL_FILL_TOLERANCE * np.mean((filled - margins) ** 2)
        allowed += MISSING_LEVEL_VARIANCE_TOLERANCE * margins.var(axis=0).mean()
        if np.mean(errors**2) <= allowed:
            continue
        # Trees without an added level come first, since a second would double them again.
        indices = sorted(filter(has_room, indices), key=lambda index: len(added.get(index, ())))
        n_left = MISSING_LEVEL_BUDGET_PER_TREE * len(ensemble.trees) - sum(map(len, added.values()))
        max_trees = max(round(MISSING_LEVEL_BUDGET_SHARE * n_left), 1)
        max_trees = min(max_trees, MISSING_LEVEL_MAX_TREES_PER_COLUMN)
        n_tried = max(MISSING_LEVEL_CANDIDATES_PER_TREE * max_trees, MISSING_LEVEL_MIN_CANDIDATES)
        leaves = {
            index: router.leaves(ensemble.trees[index], column, constrained)
            for index in indices[:n_tried]
        }
        best_first = _corrections(errors, leaves, ensemble.trees, allowed)
        for index, correction in islice(best_first, max_trees):
            added[index].append((column, correction))

    trees = list(ensemble.trees)
    for index, corrections in added.items():
        for column, correction in corrections:
            by_presence = Split.by_presence(column, fills[column].is_high)
            trees[index] = _with_missing_level(trees[index], by_presence, correction)
    return replace(ensemble, trees=tuple(trees))


def medians_as_fills(ensemble: Ensemble, table: Table) -> dict[int, Fill]:
    """Return a fill for each number that the model cuts and that no training row has missed."""
    cuts = (cut for split in ensemble.splits() for cut in split.conditions)
    sides = {cut.column: cut.if_missing for cut in cuts if isinstance(cut, Exceeds)}
    return {
        column: Fill(float(np.median(table.numbers(column))), is_high)
        for column, is_high in sides.items()
        if not table.schema.columns[column].had_missing
    }


def _trees_by_column(
    trees: Sequence[Tree], fills: Mapping[int, Fill], first_tree: int
) -> dict[int, list[int]]:
    """List the trees that part a missing value from its fill, those that gain most first."""
    gains: dict[int, Counter[int]] = defaultdict(Counter)
    for index, tree in enumerate(trees[first_tree:], first_tree):
        for split, gain in zip(tree.splits, tree.gains.tolist(), strict=True):
            for cut in split.conditions:
                if not (isinstance(cut, Exceeds) and cut.column in fills):
                    continue
                if fills[cut.column].is_parted_by(cut):
                    gains[cut.column][index] += gain
    columns = sorted(gains, key=lambda column: -gains[column].total())[:MISSING_LEVEL_MAX_COLUMNS]
    return {column: [index for index, _ in gains[column].most_common()] for column in columns}


def _has_room(tree: Tree, n_added: int) -> bool:
    """Return whether a tree that has been given `n_added` levels can take one more."""
    if n_added >= MISSING_LEVEL_MAX_PER_TREE:
        return False
    if isinstance(tree, NodeTree):
        return tree.n_leaves << n_added <= MISSING_LEVEL_MAX_NODE_LEAVES
    return sum(len(split.conditions) for split in tree.splits) + n_added < MAX_EXPORTED_LEVELS


def _with_value(table: Table, column: int, value: float) -> Table:
    columns = list(table.columns)
    columns[column] = np.full(table.n_rows, value, np.float32)
    return replace(table, columns=tuple(columns))


class _Router:
    """A finder of the leaves that some rows would reach if one of their numbers were missing."""

    def __init__(self, table: Table) -> None:
        self._n_rows = table.n_rows
        self._branches = cache(lambda split: split.branches(table))

    def leaves(self, tree: Tree, column: int, constrained: Set[int]) -> Ints | None:
        """Return each row's leaf, or None if the tree reads another column that is constrained."""
        if any(c != column and c in constrained for split in tree.splits for c in split.columns):
            return None
        branches = [self._branches_without(split, column) for split in tree.splits]
        if not isinstance(tree, NodeTree):
            radices = [split.n_branches for split in tree.splits]
            return np.ravel_multi_index(branches, radices, order="F")
        nodes = np.zeros(self._n_rows, np.int64)
        for node, own in enumerate(branches):  # Children come after their parent.
            nodes = np.where(nodes == node, tree.children[node][own], nodes)
        return ~nodes

    def _branches_without(self, split: Split, column: int) -> Bytes:
        if isinstance(cut := split.conditions[0], Exceeds) and cut.column == column:
            return np.full(self._n_rows, split.branch_of[-1 if cut.if_missing else 0], np.uint8)
        return self._branches(split)


def _corrections(
    errors: Floats, leaves: dict[int, Ints | None], trees: Sequence[Tree], allowed: float
) -> Iterator[tuple[int, Floats]]:
    """Yield the trees that explain most, each with leaf values for the errors that are left."""

    def fit(index: int) -> tuple[Floats, Floats]:
        return _leaf_means(errors, leaves[index], trees[index].n_leaves)

    for index in sorted(leaves, key=lambda index: np.mean(fit(index)[1] ** 2)):
        correction, left = fit(index)
        if np.mean(errors**2) - np.mean(left**2) < MISSING_LEVEL_MIN_IMPROVEMENT * allowed:
            continue
        yield index, correction
        errors = left
        if np.mean(errors**2) <= allowed:
            return


def _leaf_means(errors: Floats, leaves: Ints | None, n_leaves: int) -> tuple[Floats, Floats]:
    """Return a smoothed mean for each leaf, and the `(rows, outputs)` errors that those leave."""
    mean = errors.mean(axis=0)
    if leaves is None:
        return np.tile(mean, (n_leaves, 1)), errors - mean
    sums = np.column_stack([np.bincount(leaves, each, n_leaves) for each in (errors - mean).T])
    counts = np.bincount(leaves, minlength=n_leaves)[:, None]
    means = mean + sums / (counts + MISSING_LEVEL_SMOOTHING_ROWS)
    return means, errors - means[leaves]


def _with_missing_level(tree: Tree, by_presence: Split, correction: Floats) -> Tree:
    """Return the tree doubled by one more split, with the correction added for missing values.

    The leaves of missing values come first, and the tree's own come after them.
    """
    copies = tree.n_leaves // len(correction)  # The tree may have been doubled before.
    values = np.concatenate([tree.values + np.tile(correction, (copies, 1)), tree.values])
    tree = replace(tree, values=values, covers=np.append(np.zeros_like(tree.covers), tree.covers))
    if not isinstance(tree, NodeTree):
        return replace(tree, splits=(*tree.splits, by_presence), gains=np.append(tree.gains, 0.0))

    n_splits = len(tree.splits)
    children = [
        np.array([[1, 1 + n_splits, 0]]),
        renumbered(tree.children, by_splits=1, by_leaves=0),
        renumbered(tree.children, by_splits=1 + n_splits, by_leaves=len(values) // 2),
    ]
    return replace(
        tree,
        splits=(by_presence, *tree.splits, *tree.splits),
        gains=np.concatenate([np.zeros(1 + n_splits), tree.gains]),
        children=np.concatenate(children).astype(np.int32),
    )
