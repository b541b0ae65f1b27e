"""Two binary splits on one feature as one ternary split. No prediction changes."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from ternplug.model.conditions import Condition, IsIn, LookupExceeds, Split, implied, mix_keys
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import NodeTree, Tree
from ternplug.rewriting.nesting import nest


def fuse(ensemble: Ensemble) -> Ensemble:
    trees = (_fuse_nodes(t) if isinstance(t, NodeTree) else _fuse_levels(t) for t in ensemble.trees)
    return replace(ensemble, trees=tuple(trees))


def _are_fusible(first: Split, second: Split) -> bool:
    are_binary = first.branch_of == second.branch_of == (0, 1)
    return are_binary and first != second and first.columns == second.columns


def _fuse_levels(tree: Tree) -> Tree:
    """The order of an oblivious tree's levels is free, so any two may fuse. Neighbours go first."""
    pairs = combinations(range(len(tree.splits)), 2)
    for first, second in sorted(pairs, key=lambda pair: pair[1] - pair[0]):
        if _are_fusible(tree.splits[first], tree.splits[second]):
            fused = _fuse_pair(tree, first, second)
            if fused is not None:
                return _fuse_levels(fused)
    return tree


def _fuse_pair(tree: Tree, first: int, second: int) -> Tree | None:
    """The tree with level `second` folded into level `first`, if three branches can say it all."""
    # Leaves as (outcome of the first, outcome of the second, the other levels in order).
    radices = [split.n_branches for split in tree.splits]
    leaves = np.arange(tree.n_leaves).reshape(radices, order="F")
    leaves = np.moveaxis(leaves, (first, second), (0, 1))
    (a,), (b,) = tree.splits[first].conditions, tree.splits[second].conditions

    for outer, inner, grid in ((a, b, leaves), (b, a, leaves.swapaxes(0, 1))):
        for uncut in (0, 1):
            # Under this outcome of `outer`, `inner` must be settled or make no difference.
            source = _settled_outcome(outer, bool(uncut), inner)
            if source is None and not np.array_equal(*tree.values[grid[uncut]]):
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


def _settled_outcome(outer: Condition, outcome: bool, inner: Condition) -> int | None:
    """The outcome of `inner`, if that of `outer` leaves it no choice."""
    if outcome and isinstance(outer, IsIn) and isinstance(inner, LookupExceeds):
        # The two read one column, so the lookup's keys are made of its keys alone.
        bins = inner.lookup.bins_of(mix_keys([np.array(outer.keys, np.int64)]))
        outcomes = set((bins > inner.threshold).tolist())
        return int(*outcomes) if len(outcomes) == 1 and len(inner.columns) == 1 else None
    if outcome and implied(outer, inner):
        return 1
    return 0 if (implied(outer, inner) is False if outcome else implied(inner, outer)) else None


def _fuse_nodes(tree: NodeTree) -> Tree:
    """From the root down, a node absorbs a child on its feature: of two, the taller."""
    splits, children, gains = list(tree.splits), tree.children.copy(), tree.gains.copy()
    height = tree.heights()
    is_kept = np.ones(len(splits), np.bool_)
    for node, split in enumerate(tree.splits):
        offers = [
            (height[child], side, child)
            for side, child in enumerate(children[node, :2].tolist())
            if is_kept[node] and child > 0 and _are_fusible(split, splits[child])
        ]
        if offers:
            _, side, child = max(offers)
            nested = nest(split.conditions[0], bool(side), splits[child].conditions[0])
            splits[node], is_kept[child] = nested.split, False
            children[node, list(nested[1:])] = children[node, 1 - side], *children[child, :2]
            gains[node] += gains[child]

    new_index = np.cumsum(is_kept, dtype=np.int32) - 1
    children = np.where(children > 0, new_index[children.clip(min=0)], children)
    kept = tuple(splits[node] for node in np.flatnonzero(is_kept))
    return replace(tree, splits=kept, children=children[is_kept], gains=gains[is_kept])
