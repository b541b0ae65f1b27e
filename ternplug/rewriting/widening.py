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
from ternplug.rewriting.cuts import Cut, best_cut, noise_of, running_sums
from ternplug.rewriting.nesting import Nested, nest
from ternplug.rewriting.reading import Reading
from ternplug.rewriting.scales import Scales
from ternplug.tree.params import TreeParams

_AnyTree = TypeVar("_AnyTree", bound=Tree)


class _Offer(NamedTuple):
    split: int
    side: int  # the branch that is cut
    cut: Cut
    nested: Nested


@dataclass(frozen=True, eq=False)
class Widener:
    reading: Reading
    scales: Scales
    params: TreeParams
    max_exported_levels: int

    def widen(self, tree: Tree, derivatives: Derivatives) -> tuple[Tree, Indices]:
        """The tree with the branches that pay, and each row's leaf in it."""
        leaf_of_row = self.reading.leaves(tree)
        if isinstance(tree, NodeTree):
            offers = list(self._offers(tree, leaf_of_row, derivatives))
            for offer in offers:
                tree = _cut_leaf(tree, offer)
            return tree, self.reading.leaves(tree) if offers else leaf_of_row

        budget = self.max_exported_levels
        for _ in range(budget - sum(len(split.conditions) for split in tree.splits)):
            if not (offers := list(self._offers(tree, leaf_of_row, derivatives))):
                break
            tree = _cut_level(tree, max(offers, key=_gain))
            leaf_of_row = self.reading.leaves(tree)
        return tree, leaf_of_row

    def _offers(self, tree: Tree, leaves: Indices, derivatives: Derivatives) -> Iterator[_Offer]:
        """For each binary split, the best of the cuts that pay."""
        noise = noise_of(derivatives)
        sums_on = cache(
            partial(
                running_sums, leaf_of_row=leaves, n_leaves=tree.n_leaves, derivatives=derivatives
            )
        )
        for index, split in enumerate(tree.splits):
            outer = split.conditions[0]
            offers = [
                _Offer(index, side, cut, nest(outer, bool(side), scale.above(cut.last_bin)))
                for side, its_leaves in _open_sides(tree, index)
                for scale in self.scales.beside(outer)
                if (cut := best_cut(sums_on(scale), its_leaves, noise, self.params))
            ]
            if offers:
                yield max(offers, key=_gain)


def _gain(offer: _Offer) -> float:
    return offer.cut.gain


def _open_sides(tree: Tree, index: int) -> Iterator[tuple[int, Ints]]:
    """The branches of a split that may be cut, each with its leaves."""
    if tree.splits[index].branch_of == (0, 1):
        for side in (0, 1):
            if len(leaves := tree.final_leaves(index, side)):
                yield side, leaves


def _cut_level(tree: Tree, offer: _Offer) -> Tree:
    # Leaves as (the later levels, this level's branch, the earlier levels).
    n_above = int(np.prod([split.n_branches for split in tree.splits[: offer.split]]))
    leaves, nested = np.arange(tree.n_leaves).reshape(-1, 2, n_above), offer.nested
    sides = np.full(3, offer.side)
    sides[nested.uncut] = 1 - offer.side
    sources = leaves[:, sides]
    shares = np.ones(sources.shape)
    shares[:, nested.if_true] = offer.cut.shares.reshape(-1, n_above)
    shares[:, nested.if_false] -= shares[:, nested.if_true]
    covers = (tree.covers[sources] * shares).ravel()
    return replace(_with_split(tree, offer), values=tree.values[sources.ravel()], covers=covers)


def _cut_leaf(tree: NodeTree, offer: _Offer) -> NodeTree:
    children = tree.children.copy()
    uncut, old = children[offer.split, [1 - offer.side, offer.side]]
    children[offer.split, list(offer.nested[1:])] = uncut, old, ~tree.n_leaves
    covers = np.append(tree.covers, tree.covers[~old] * offer.cut.shares)
    covers[~old] -= covers[-1]
    values = np.vstack([tree.values, tree.values[~old]])
    return replace(_with_split(tree, offer), children=children, values=values, covers=covers)


def _with_split(tree: _AnyTree, offer: _Offer) -> _AnyTree:
    splits, gains = list(tree.splits), tree.gains.copy()
    splits[offer.split] = offer.nested.split
    gains[offer.split] += offer.cut.gain
    return replace(tree, splits=tuple(splits), gains=gains)
