"""Trees grown node by node, depthwise or best first. Each node is binary or ternary.

A node's best split does not depend on when it is made. So every node that could still be reached
within `max_leaves` is split in the same pass over the rows, and the order is replayed afterwards.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints
from ternplug.encoding.binned import BinnedRows
from ternplug.kernels import lean_kernel
from ternplug.tree.histogram import NO_SLOT
from ternplug.tree.monotone import clip_subtrees
from ternplug.tree.offers import draw
from ternplug.tree.settings import TreeSettings
from ternplug.tree.splitter import Choice, Splitter
from ternplug.tree.structure import Structure
from ternplug.workers import Workers


@dataclass(eq=False)
class _Node:
    index: int
    path: tuple[int, ...]  # the features above it
    slot: int = NO_SLOT
    choice: Choice | None = None  # a split worth making
    children: list["_Node"] = field(default_factory=list)


class _Routes(NamedTuple):
    """One step down: a row goes to `children[node, branch_of_bin[start[node] + its bin]]`."""

    feature: Ints
    start: Indices
    children: Indices
    branch_of_bin: Bytes

    @classmethod
    def through(
        cls, parents: ArrayLike, choices: Sequence[Choice], below: NDArray[Any], n_nodes: int
    ) -> "_Routes":
        # Rows in other nodes stay: they read a table of zeros, with the first parent's feature.
        tables = [np.zeros_like(choices[0].branch_of_bin), *(c.branch_of_bin for c in choices)]
        feature, start = np.full(n_nodes, choices[0].feature), np.zeros(n_nodes, np.uint32)
        children = np.arange(n_nodes, dtype=np.uint32).repeat(3).reshape(-1, 3)
        parents = np.asarray(parents)
        feature[parents] = [choice.feature for choice in choices]
        start[parents] = np.cumsum([len(table) for table in tables[:-1]])
        children[parents] = below
        return cls(feature, start, children, np.concatenate(tables))

    def follow(self, bins: BinnedRows, node_of_row: Indices, rows: slice) -> None:
        location = bins.location[self.feature]
        _descend(bins.narrow, bins.wide, location, *self[1:], rows.start, node_of_row[rows])


@dataclass(frozen=True, eq=False)
class NodeStructure(Structure):
    children: NDArray[np.int32]
    depth: int

    @property
    def n_leaves(self) -> int:
        return 1 + sum(choice.n_branches - 1 for choice in self.choices)

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        n_splits = len(self.choices)
        children = np.where(self.children < 0, n_splits + ~self.children, self.children)
        return children, np.arange(n_splits + 1)

    def leaf_of_row(self, bins: BinnedRows, workers: Workers) -> Indices:
        node_of_row, n_splits = np.zeros(bins.n_rows, np.uint32), len(self.choices)
        if not n_splits:
            return node_of_row
        n_nodes = n_splits + self.n_leaves
        routes = _Routes.through(np.arange(n_splits), self.choices, self.nodes()[0], n_nodes)

        def route_block(rows: slice) -> None:
            for _ in range(self.depth):
                routes.follow(bins, node_of_row, rows)
            node_of_row[rows] -= n_splits

        workers.over_rows(route_block, bins.n_rows)
        return node_of_row

    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        return clip_subtrees(values, masses, self.children, self.directions)


def grow_nodewise(
    splitter: Splitter, node_of_row: Indices, slot_of_node: Ints
) -> tuple[Structure, Indices]:
    """Grow from the root that `Splitter.begin_tree` opened. Return each row's leaf as well."""
    grower = _Grower(splitter, node_of_row)
    if splitter.settings.depth != 0:
        grower.search(grower.nodes, slot_of_node, np.array([len(splitter.channels.rows)]))
    while True:
        chosen = _replay(grower.nodes[0], splitter.settings)
        pending = [node for node in chosen if not node.children]
        if not pending:
            break
        grower.split(pending)
    structure, leaf_of_node = grower.finish(chosen)
    splitter.workers.over_rows(
        lambda rows: _rename(node_of_row[rows], leaf_of_node), len(node_of_row)
    )
    return structure, node_of_row


class _Grower:
    def __init__(self, splitter: Splitter, node_of_row: Indices) -> None:
        self.nodes = [_Node(0, ())]
        self._splitter, self._settings = splitter, splitter.settings
        self._node_of_row = node_of_row
        self._sources_by_depth: dict[int, NDArray[np.bool_]] = {}

    def search(self, nodes: Sequence[_Node], slot_of_node: Ints, rows_per_node: Ints) -> None:
        """Find the splits of nodes that were just opened, and close those that have none."""
        settings, slots = self._settings, slot_of_node.tolist()
        opened = [node for node in nodes if slots[node.index] != NO_SLOT]
        for node in opened:
            node.slot = slots[node.index]
        groups = np.array([[node.slot] for node in opened])
        offered = np.array([self._offer(node, rows_per_node[node.index]) for node in opened])
        allows_ternary = settings.arity != 2 and settings.max_leaves != 2
        choices = self._splitter.find(groups, offered, allows_ternary)
        for node, choice in zip(opened, choices, strict=True):
            if choice and choice.score_rise > settings.min_gain:
                node.choice = choice if settings.gamma == 0 or choice.net_gain >= 0 else None
        self._splitter.histograms.close(groups[[node.choice is None for node in opened]])

    def split(self, parents: Sequence[_Node]) -> None:
        first_new = len(self.nodes)
        children = np.full((len(parents), 3), -1)
        for row, node in zip(children, parents, strict=True):
            assert node.choice is not None
            self._splitter.offers.note_use(node.choice.feature)
            indices = range(len(self.nodes), len(self.nodes) + node.choice.n_branches)
            node.children = [_Node(index, (*node.path, node.choice.feature)) for index in indices]
            self.nodes += node.children
            row[: len(indices)] = indices
        choices = [node.choice for node in parents if node.choice]
        routes = _Routes.through([n.index for n in parents], choices, children, len(self.nodes))
        descend = partial(routes.follow, self._splitter.bins, self._node_of_row)
        histograms = self._splitter.histograms
        rows_per_node = histograms.follow(descend, self._node_of_row, len(self.nodes))
        slots = np.array([node.slot for node in parents])
        goes_on = np.array([len(node.path) + 1 != self._settings.depth for node in parents])
        histograms.close(slots[~goes_on])
        if goes_on.any():
            slot_of_node = histograms.open_children(
                slots[goes_on], children[goes_on], rows_per_node
            )
            self.search(self.nodes[first_new:], slot_of_node, rows_per_node)

    def finish(self, chosen: Sequence[_Node]) -> tuple[NodeStructure, Indices]:
        """The tree of the chosen splits, and the leaf of each node explored at or below one."""
        split_of = {node: split for split, node in enumerate(chosen)}
        children, leaves = np.zeros((len(chosen), 3), np.int32), count()
        leaf_of_node = [0] * len(self.nodes)
        for split, node in enumerate(chosen):
            for branch, child in enumerate(node.children):
                if child not in split_of:
                    leaf_of_node[child.index] = next(leaves)
                children[split, branch] = split_of.get(child, ~leaf_of_node[child.index])
        for node in self.nodes:
            for child in () if node in split_of else node.children:
                leaf_of_node[child.index] = leaf_of_node[node.index]
        choices = tuple(node.choice for node in chosen if node.choice)
        directions = tuple(self._splitter.direction_of(choice.feature) for choice in choices)
        depth = max((len(node.path) + 1 for node in chosen), default=0)
        structure = NodeStructure(choices, directions, children, depth)
        return structure, np.array(leaf_of_node, np.uint32)

    def _offer(self, node: _Node, n_rows: int) -> NDArray[np.bool_]:
        splitter, settings, depth = self._splitter, self._settings, len(node.path)
        if depth not in self._sources_by_depth:
            share = settings.features_per_level
            self._sources_by_depth[depth] = draw(splitter.sources, share, splitter.rng)
        sources = self._sources_by_depth[depth]
        if n_rows < settings.min_node_rows:
            sources = np.zeros_like(sources)
        return splitter.offers.for_node(sources, node.path, settings, splitter.rng)


def _replay(root: _Node, settings: TreeSettings) -> list[_Node]:
    """The nodes to split, in the order of a grower that takes them one at a time."""
    queue: list[tuple[float, int, int, _Node]] = []
    arrivals = count()

    def enqueue(node: _Node) -> None:
        if node.choice:
            added = node.choice.n_branches - 1
            urgency = node.choice.score_rise / added if settings.growth == "lossguide" else 0.0
            heapq.heappush(queue, (-urgency, next(arrivals), added, node))

    enqueue(root)
    chosen, spare_leaves = [], (settings.max_leaves or np.inf) - 1
    while queue and spare_leaves:
        *_, added, node = heapq.heappop(queue)
        if added <= spare_leaves:
            spare_leaves -= added
            chosen.append(node)
            for child in node.children:
                enqueue(child)
    return chosen


@lean_kernel
def _descend(
    narrow: Bytes,
    wide: NDArray[np.uint16],
    location: Ints,
    start: Indices,
    children: Indices,
    branch_of_bin: Bytes,
    first_row: int,
    node_of_row: Indices,
) -> None:
    """Move a block of rows one step down. `location` and `start` are `(nodes,)`."""
    for index in range(len(node_of_row)):
        node, row = node_of_row[index], np.uint64(first_row + index)
        where = location[node]
        row_bin = narrow[where, row] if where >= 0 else wide[~where, row]
        node_of_row[index] = children[node, branch_of_bin[start[node] + row_bin]]


@lean_kernel
def _rename(node_of_row: Indices, leaf_of_node: Indices) -> None:
    """Replace each of `node_of_row (rows,)` by its leaf."""
    for row in range(len(node_of_row)):
        node_of_row[row] = leaf_of_node[node_of_row[row]]
