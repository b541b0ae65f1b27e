"""Adding the trees of several models into one, with each structure only once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from ternplug.model.trees import NodeTree, Tree

Stage = tuple[Tree, ...]


def weighted_sum(members: Sequence[tuple[Sequence[Stage], float]]) -> list[Stage]:
    """Return the stages of the weighted sum of some models, each given with its weight.

    The members advance together, so the first stages of the sum are a model too, only less trained.
    A stage is added into an earlier one that has the same splits. A stage whose values are all zero
    is dropped, unless it comes first.
    """
    by_progress = [
        ((number + 0.5) / len(stages), tuple(_scaled(tree, weight) for tree in stage))
        for stages, weight in members
        for number, stage in enumerate(stages)
    ]
    by_progress.sort(key=lambda pair: pair[0])
    merged: dict[Hashable, Stage] = {}
    for _, stage in by_progress:
        if any(tree.values.any() for tree in stage) or not merged:
            key = tuple(map(_structure, stage))
            merged[key] = tuple(map(_added, merged[key], stage)) if key in merged else stage
    return list(merged.values())


def _scaled(tree: Tree, weight: float) -> Tree:
    return replace(tree, values=weight * tree.values, gains=weight * tree.gains)


def _structure(tree: Tree) -> Hashable:
    """Return a key that is equal for trees whose leaves can be added.

    The levels of an oblivious tree may come in any order.
    """
    if isinstance(tree, NodeTree):
        return tree.splits, tree.children.tobytes()
    return frozenset(tree.splits) if len(set(tree.splits)) == len(tree.splits) else tree.splits


def _added(tree: Tree, other: Tree) -> Tree:
    """Return the sum of two trees of one structure, with its levels in the order of the first."""
    values, gains = other.values, other.gains
    if other.splits != tree.splits:
        levels = [other.splits.index(split) for split in tree.splits]
        leaves = np.arange(other.n_leaves).reshape([s.n_branches for s in other.splits], order="F")
        values, gains = values[leaves.transpose(levels).ravel(order="F")], gains[levels]
    return replace(tree, values=tree.values + values, gains=tree.gains + gains)
