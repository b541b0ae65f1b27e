"""Third branches for a finished tree.

One side of a binary split is cut again on the split's own feature: a leaf or, in an oblivious tree,
every leaf on one side of a level. Both parts keep the old value, so no prediction changes yet.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from ternplug.arrays import Indices, Ints
from ternplug.model.trees import NodeTree, Tree
from ternplug.objectives.base import Derivatives
from ternplug.rewriting.candidates import CandidateFeatures
from ternplug.rewriting.cuts import Cut, best_cut, noise_of, running_sums
from ternplug.rewriting.encoded_table import EncodedTable
from ternplug.rewriting.nesting import Nested, nest
from ternplug.tree.params import TreeParams

_AnyTree = TypeVar("_AnyTree", bound=Tree)


class _ThirdBranch(NamedTuple):
    """A proposal to cut one `side` of the split at index `split`, which then becomes `nested`."""

    split: int
    side: int
    cut: Cut
    nested: Nested


@dataclass(frozen=True, eq=False)
class Widener:
    """The search for third branches on one set of rows.

    An oblivious tree may grow until its export would have `max_exported_levels` levels.
    """

    encoded: EncodedTable
    candidates: CandidateFeatures
    params: TreeParams
    max_exported_levels: int

    def widen(self, tree: Tree, derivatives: Derivatives) -> tuple[Tree, Indices]:
        """Return the tree with the third branches that pay, and each row's leaf in that tree."""
        leaf_of_row = self.encoded.leaves(tree)
        if isinstance(tree, NodeTree):
            branches = list(self._best_branches(tree, leaf_of_row, derivatives))
            for branch in branches:
                tree = _cut_leaf(tree, branch)
            return tree, self.encoded.leaves(tree) if branches else leaf_of_row

        budget = self.max_exported_levels
        for _ in range(budget - sum(len(split.conditions) for split in tree.splits)):
            branches = list(self._best_branches(tree, leaf_of_row, derivatives))
            if not branches:
                break
            tree = _cut_level(tree, max(branches, key=_gain))
            leaf_of_row = self.encoded.leaves(tree)
        return tree, leaf_of_row

    def _best_branches(
        self, tree: Tree, leaves: Indices, derivatives: Derivatives
    ) -> Iterator[_ThirdBranch]:
        """Yield the best third branch of each binary split that has one which pays."""
        noise = noise_of(derivatives)
        sums_on = cache(
            partial(
                running_sums, leaf_of_row=leaves, n_leaves=tree.n_leaves, derivatives=derivatives
            )
        )
        for index, split in enumerate(tree.splits):
            outer = split.conditions[0]
            branches = []
            for side, side_leaves in _cuttable_sides(tree, index):
                for feature in self.candidates.for_condition(outer):
                    if cut := best_cut(sums_on(feature), side_leaves, noise, self.params):
                        nested = nest(outer, bool(side), feature.above(cut.last_bin))
                        branches.append(_ThirdBranch(index, side, cut, nested))
            if branches:
                yield max(branches, key=_gain)


def _gain(branch: _ThirdBranch) -> float:
    return branch.cut.gain


def _cuttable_sides(tree: Tree, index: int) -> Iterator[tuple[int, Ints]]:
    """Yield each side of a split that may be cut, with its leaves."""
    if tree.splits[index].branch_of == (0, 1):
        for side in (0, 1):
            if len(leaves := tree.final_leaves(index, side)):
                yield side, leaves


def _cut_level(tree: Tree, branch: _ThirdBranch) -> Tree:
    """Add a third branch to a level of an oblivious tree. New leaves copy the old values."""
    # The leaves are indexed by the later levels, this level's branch, and the earlier levels.
    n_above = int(np.prod([split.n_branches for split in tree.splits[: branch.split]]))
    leaves = np.arange(tree.n_leaves).reshape(-1, 2, n_above)
    nested = branch.nested
    sides = np.full(3, branch.side)
    sides[nested.uncut] = 1 - branch.side
    sources = leaves[:, sides]
    shares = np.ones(sources.shape)
    shares[:, nested.if_true] = branch.cut.shares.reshape(-1, n_above)
    shares[:, nested.if_false] -= shares[:, nested.if_true]
    covers = (tree.covers[sources] * shares).ravel()
    return replace(_with_split(tree, branch), values=tree.values[sources.ravel()], covers=covers)


def _cut_leaf(tree: NodeTree, branch: _ThirdBranch) -> NodeTree:
    """Add a third branch to a node. The new leaf comes last, and copies the old leaf's value."""
    children = tree.children.copy()
    uncut, old = children[branch.split, [1 - branch.side, branch.side]]
    children[branch.split, branch.nested.branches] = uncut, old, ~tree.n_leaves
    covers = np.append(tree.covers, tree.covers[~old] * branch.cut.shares)
    covers[~old] -= covers[-1]
    values = np.vstack([tree.values, tree.values[~old]])
    return replace(_with_split(tree, branch), children=children, values=values, covers=covers)


def _with_split(tree: _AnyTree, branch: _ThirdBranch) -> _AnyTree:
    splits, gains = list(tree.splits), tree.gains.copy()
    splits[branch.split] = branch.nested.split
    gains[branch.split] += branch.cut.gain
    return replace(tree, splits=tuple(splits), gains=gains)
