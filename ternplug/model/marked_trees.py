"""Trees that send numeric markers where they send NaN.

Where a split would part a marker from NaN, one more split tells the marker from the numbers on
either side of it. Every copy of a subtree has its covers in the old proportions, which keeps the
SHAP values of the numbers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import MAX_EXPORTED_LEVELS, Ensemble
from ternplug.model.markers import (
    Isolation,
    MarkedModel,
    TooLargeError,
    holds_for,
    isolating,
    numbers_among,
    within_limit,
)
from ternplug.model.trees import NodeTree, ObliviousTree, Tree
from ternplug.model.tuning import (
    MARKER_GROWTH_FACTOR,
    MARKER_SPARE_LEAVES,
    MARKER_SPARE_OBLIVIOUS_VALUES,
)


class _Routes(NamedTuple):
    """The branches to which a split of a numeric column sends NaN and each marker.

    `needed` isolates each marker that does not go with NaN.
    """

    column: int
    of_nan: int
    of_markers: Mapping[float, int]
    needed: Sequence[Isolation]


_RoutesBySplit = Mapping[Split, _Routes]


def with_numeric_markers(ensemble: Ensemble, *, keeps_oblivious: bool) -> MarkedModel:
    """Return a model that sends numeric markers where it sends NaN, as far as its size allows.

    `keeps_oblivious` is for a host that holds the trees as oblivious ones, and not node by node.
    """
    markers = sorted(set(numbers_among(ensemble.schema.missing_values).values()))
    if not markers:
        return MarkedModel(ensemble, left_out=())
    routes = {
        split: _routes(split, first, markers)
        for split in set(ensemble.splits())
        if isinstance(first := split.conditions[0], Exceeds)
        and ensemble.schema.columns[first.column].date_part is None
    }

    def mark(columns: frozenset[int]) -> Ensemble:
        chosen = {split: own for split, own in routes.items() if own.column in columns}
        marked = _oblivious_trees if keeps_oblivious else _node_trees
        return replace(ensemble, trees=marked(ensemble.trees, chosen))

    return within_limit(ensemble, {own.column for own in routes.values() if own.needed}, mark)


def _routes(split: Split, first: Exceeds, markers: Sequence[float]) -> _Routes:
    of_nan = _branch_of(split, np.nan)
    of_markers = {marker: _branch_of(split, marker) for marker in markers}
    parted = [marker for marker in markers if of_markers[marker] != of_nan]
    needed = [isolating(first.column, marker, first.if_missing) for marker in parted]
    return _Routes(first.column, of_nan, of_markers, needed)


def _branch_of(split: Split, number: float) -> int:
    conditions = (c for c in split.conditions if isinstance(c, Exceeds))
    return split.branch_for(holds_for(condition, number) for condition in conditions)


def _oblivious_trees(trees: Sequence[Tree], routes: _RoutesBySplit) -> tuple[Tree, ...]:
    added = [
        list(dict.fromkeys(each for s in tree.splits if s in routes for each in routes[s].needed))
        for tree in trees
    ]
    room = MARKER_SPARE_OBLIVIOUS_VALUES
    for tree, isolations in zip(trees, added, strict=True):
        before = sum(len(split.conditions) for split in tree.splits)
        after = before + sum(len(each.split.conditions) for each in isolations)
        if after > max(before, MAX_EXPORTED_LEVELS):
            raise TooLargeError
        room += tree.values.shape[1] * (MARKER_GROWTH_FACTOR * 2**before - 2**after)
    if room < 0:
        raise TooLargeError
    return tuple(map(_with_levels, trees, added))


def _with_levels(tree: Tree, isolations: Sequence[Isolation]) -> Tree:
    """Return an oblivious tree with one more level for each isolation.

    The new levels come first, where SHAP values take them for the deepest.
    """
    for isolation in isolations:
        sizes = [split.n_branches for split in tree.splits]
        leaves = as_nan = np.arange(tree.n_leaves).reshape(sizes, order="F")
        for level, split in enumerate(tree.splits):
            if split.columns == isolation.split.columns:
                as_nan = as_nan.take([_branch_of(split, np.nan)] * sizes[level], axis=level)
        by_branch = [leaves] * isolation.split.n_branches
        by_branch[isolation.branch] = as_nan
        tree = ObliviousTree(
            splits=(isolation.split, *tree.splits),
            values=tree.values[np.stack(by_branch).ravel(order="F")],
            covers=np.outer(tree.covers, isolation.shares).ravel(),
            gains=np.append(0.0, tree.gains),
            first_output=tree.first_output,
        )
    return tree


def _node_trees(trees: Sequence[Tree], routes: _RoutesBySplit) -> tuple[Tree, ...]:
    # Half of the spare room comes tree by tree, so that a hopeless attempt ends early.
    room = MARKER_SPARE_LEAVES / 2
    marked = []
    for tree in trees:
        if any(routes[split].needed for split in tree.splits if split in routes):
            room += MARKER_GROWTH_FACTOR * tree.n_leaves + MARKER_SPARE_LEAVES / 2 / len(trees)
            tree = _MarkedTreeBuilder(tree.by_node(), routes).build(max_leaves=room)
            room -= tree.n_leaves
        marked.append(tree)
    return tuple(marked)


class _PathFacts(NamedTuple):
    """The facts about a row that the splits on the way to a node have settled.

    `marked` lists the columns that hold a marker. `ruled_out` pairs a column with a marker that it
    does not hold.
    """

    marked: frozenset[int] = frozenset()
    ruled_out: frozenset[tuple[int, float]] = frozenset()

    def without(self, column: int, markers: Sequence[float]) -> "_PathFacts":
        return _PathFacts(self.marked, self.ruled_out.union((column, marker) for marker in markers))


class _MarkedNode(NamedTuple):
    """A split of the new tree. Below each branch is another node, or one of the old leaves.

    `gain` is for each unit of cover, and `shares` divides the cover among the branches.
    """

    split: Split
    gain: float
    below: Sequence["_MarkedNode | int"]
    shares: Sequence[float]
    n_leaves: int


class _MarkedTreeBuilder:
    """A builder of the copy of a tree that sends markers where it sends NaN.

    Each path tests for a marker once, at the first split that parts the marker from NaN.
    """

    def __init__(self, tree: NodeTree, routes: _RoutesBySplit) -> None:
        self._tree = tree
        self._routes = [routes.get(split) for split in tree.splits]
        self._children = tree.children.tolist()
        self._covers: dict[int, list[float]] = {}  # Each split has one for each branch.
        for node, split in reversed(list(enumerate(tree.splits))):
            self._covers[node] = [
                sum(self._covers[child]) if child >= 0 else float(tree.covers[~child])
                for child in self._children[node][: split.n_branches]
            ]

    def build(self, max_leaves: float) -> NodeTree:
        if not self._tree.splits:
            return self._tree
        root = self._build_nodes(max_leaves)
        assert isinstance(root, _MarkedNode)
        nodes = [(root, float(self._tree.covers.sum()))]
        children, covers = [], []
        leaves: list[int] = []
        for node, cover in nodes:  # The list grows during the loop.
            numbers = [0, 0, 0]
            for branch, below in enumerate(node.below):
                if isinstance(below, _MarkedNode):
                    numbers[branch] = len(nodes)
                    nodes.append((below, cover * node.shares[branch]))
                else:
                    numbers[branch] = ~len(leaves)
                    leaves.append(below)
                    covers.append(cover * node.shares[branch])
            children.append(numbers)
        return NodeTree(
            splits=tuple(node.split for node, _ in nodes),
            values=self._tree.values[leaves],
            covers=np.array(covers),
            gains=np.array([node.gain * cover for node, cover in nodes]),
            first_output=self._tree.first_output,
            children=np.array(children, np.int32),
        )

    def _build_nodes(self, max_leaves: float) -> _MarkedNode | int:
        """Return the root of the new tree, in which equal subtrees are still shared."""

        def new_node(
            split: Split, gain: float, below: Sequence[_MarkedNode | int], shares: Sequence[float]
        ) -> _MarkedNode:
            n_leaves = sum(each.n_leaves if isinstance(each, _MarkedNode) else 1 for each in below)
            if n_leaves > max_leaves:
                raise TooLargeError
            return _MarkedNode(split, gain, below, shares, n_leaves)

        @cache
        def at_node(node: int, path: _PathFacts) -> _MarkedNode | int:
            if node < 0:
                return ~node
            routes, covers = self._routes[node], self._covers[node]
            if routes and routes.column in path.marked:
                return at_node(self._children[node][routes.of_nan], path)
            cover = sum(covers) or 1.0
            below = [on_branch(node, branch, path) for branch in range(len(covers))]
            shares = [own / cover for own in covers]
            return new_node(self._tree.splits[node], self._tree.gains[node] / cover, below, shares)

        def on_branch(node: int, branch: int, path: _PathFacts) -> _MarkedNode | int:
            if not (routes := self._routes[node]):
                return at_node(self._children[node][branch], path)
            column, markers = routes.column, routes.of_markers
            path = path.without(column, [m for m in markers if markers[m] != branch])
            isolation = next(
                (i for i in routes.needed if (column, i.marker) not in path.ruled_out), None
            )
            if isolation is None:
                return at_node(self._children[node][branch], path)
            below = []
            for side in range(-isolation.branch, isolation.split.n_branches - isolation.branch):
                if side == 0:
                    below.append(at_node(node, path._replace(marked=path.marked | {column})))
                else:
                    excluded = [
                        m
                        for m in markers
                        if (m > isolation.marker) - (m < isolation.marker) != side
                    ]
                    below.append(on_branch(node, branch, path.without(column, excluded)))
            return new_node(isolation.split, gain=0.0, below=below, shares=isolation.shares)

        return at_node(0, _PathFacts())
