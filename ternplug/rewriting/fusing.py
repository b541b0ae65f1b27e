"""Fusing two binary splits on one feature into one ternary split. No prediction changes."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ternplug.model.conditions import Condition, IsIn, LookupExceeds, Split, implied, mix_keys
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, Tree
from ternplug.rewriting.nesting import nest


def fuse(ensemble: Ensemble) -> Ensemble:
    """Return the model with its pairs of binary splits fused wherever that is possible."""
    trees = (_fuse_nodes(t) if isinstance(t, NodeTree) else _fuse_levels(t) for t in ensemble.trees)
    return replace(ensemble, trees=tuple(trees))


def _are_fusible(first: Split, second: Split) -> bool:
    """Return whether these are two different binary splits on the same columns."""
    are_binary = first.branch_of == second.branch_of == (0, 1)
    return are_binary and first != second and first.columns == second.columns


def _fuse_levels(tree: Tree) -> Tree:
    """Fuse pairs of an oblivious tree's levels until no more can be fused.

    The order of the levels is free, so any two may fuse. The nearest pairs are tried first.
    """
    pairs = combinations(range(len(tree.splits)), 2)
    for first, second in sorted(pairs, key=lambda pair: pair[1] - pair[0]):
        if _are_fusible(tree.splits[first], tree.splits[second]):
            fused = _fuse_pair(tree, first, second)
            if fused is not None:
                return _fuse_levels(fused)
    return tree


def _fuse_pair(tree: Tree, first: int, second: int) -> Tree | None:
    """Fold level `second` into level `first`, or return None if three branches are too few."""
    # The leaves are indexed by the first level's outcome, the second's, and then the others'.
    radices = [split.n_branches for split in tree.splits]
    leaves = np.arange(tree.n_leaves).reshape(radices, order="F")
    leaves = np.moveaxis(leaves, (first, second), (0, 1))
    (a,), (b,) = tree.splits[first].conditions, tree.splits[second].conditions

    for outer, inner, grid in ((a, b, leaves), (b, a, leaves.swapaxes(0, 1))):
        for uncut in (0, 1):
            # Under this outcome of `outer`, `inner` must be implied or make no difference.
            source = _implied_outcome(outer, bool(uncut), inner)
            values = tree.values[grid[uncut]]
            if source is None and not np.array_equal(values[0], values[1]):
                continue
            nested = nest(outer, not uncut, inner)
            sources = np.empty((3, *grid.shape[2:]), np.intp)
            sources[[nested.if_false, nested.if_true]] = grid[1 - uncut]
            sources[nested.uncut] = grid[uncut, source or 0]
            covers = tree.covers[sources]
            covers[nested.uncut] = tree.covers[grid[uncut]].sum(axis=0)

            splits, gains = list(tree.splits), tree.gains.tolist()
            splits[first], gains[first] = nested.split, gains[first] + gains[second]
            del splits[second], gains[second]
            return replace(
                tree,
                splits=tuple(splits),
                values=tree.values[np.moveaxis(sources, 0, first).ravel(order="F")],
                covers=np.moveaxis(covers, 0, first).ravel(order="F"),
                gains=np.array(gains),
            )
    return None


def _implied_outcome(outer: Condition, outcome: bool, inner: Condition) -> int | None:
    """Return the outcome of `inner` if this outcome of `outer` implies one, and otherwise None."""
    if outcome and isinstance(outer, IsIn) and isinstance(inner, LookupExceeds):
        # The two read one column, so the lookup's keys are made of its keys alone.
        bins = inner.lookup.bins_of(mix_keys([np.array(outer.keys, np.int64)]))
        outcomes = set((bins > inner.threshold).tolist())
        return int(outcomes.pop()) if len(outcomes) == 1 and len(inner.columns) == 1 else None
    if not outcome:
        return 0 if implied(inner, outer) else None
    if implied(outer, inner):
        return 1
    return 0 if implied(outer, inner) is False else None


def _fuse_nodes(tree: NodeTree) -> Tree:
    """Fuse each node, from the root down, with a child that splits on the same feature.

    If both children do, the one with the taller subtree is taken.
    """
    splits, children, gains = list(tree.splits), tree.children.copy(), tree.gains.copy()
    height = tree.heights()
    is_kept = np.ones(len(splits), np.bool_)
    for node, split in enumerate(tree.splits):
        fusible = [
            (height[child], side, child)
            for side, child in enumerate(children[node, :2].tolist())
            if is_kept[node] and child > 0 and _are_fusible(split, splits[child])
        ]
        if fusible:
            _, side, child = max(fusible)
            nested = nest(split.conditions[0], bool(side), splits[child].conditions[0])
            splits[node] = nested.split
            is_kept[child] = False
            children[node, nested.branches] = children[node, 1 - side], *children[child, :2]
            gains[node] += gains[child]

    new_index = np.cumsum(is_kept, dtype=np.int32) - 1
    children = np.where(children > 0, new_index[children.clip(min=0)], children)
    kept = tuple(splits[node] for node in np.flatnonzero(is_kept))
    return replace(tree, splits=kept, children=children[is_kept], gains=gains[is_kept])
