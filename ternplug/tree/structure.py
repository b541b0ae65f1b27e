"""A grown tree before it has leaf values, and sending binned rows down it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints
from ternplug.compute.blocks import MOST_ROWS
from ternplug.compute.kernels import lean_kernel
from ternplug.encoding.binned import BinnedRows
from ternplug.model.trees import NodeTree, ObliviousTree, Tree
from ternplug.tree.monotone import Orders, clip_subtrees, project_onto_order
from ternplug.tree.routing import route_by_level, route_by_node
from ternplug.tree.state import SPLIT, Records


@dataclass(eq=False)
class Structure(ABC):
    """Splits and leaves are numbered as in `ternplug.model.trees`."""

    splits: Records
    branches: Bytes  # for each split in turn, the branch of each bin and then of unseen keys
    n_leaves: int

    @abstractmethod
    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        """Each node's children `(nodes, 3)`, and the first node of each split, then their count.

        Leaves are numbered after the nodes, and 0 is no child.
        """

    @abstractmethod
    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        """Fill `leaf_of_row[rows]`."""

    @abstractmethod
    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        """Values near `values (leaves,)` that keep to the constraints. Heavy leaves move least."""

    @abstractmethod
    def as_tree(self, *fields: Any) -> Tree:
        """The model's tree of this kind, given the fields of `Tree`."""

    @staticmethod
    def of(tree: Tree) -> "Structure":
        """For rows whose bin in feature `i` is the outcome of the conditions of split `i`."""
        splits = np.zeros(len(tree.splits), SPLIT)
        splits["feature"], splits["start"] = range(len(splits)), range(0, 4 * len(splits), 4)
        splits["n_branches"] = [split.n_branches for split in tree.splits]
        branches = np.array([(split.branch_of * 2)[:4] for split in tree.splits], np.uint8).ravel()
        if isinstance(tree, NodeTree):
            return NodeStructure(splits, branches, tree.n_leaves, tree.children.copy())
        return ObliviousStructure(splits, branches, tree.n_leaves)


class ObliviousStructure(Structure):
    @property
    def _radices(self) -> tuple[int, ...]:
        return tuple(self.splits["n_branches"].tolist())

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        return _full_tree(self._radices)

    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        _route_by_level(bins, self.splits, self.branches, rows.start, leaf_of_row[rows])

    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        leaves, place, pairs = np.arange(self.n_leaves), 1, []
        for radix, order in zip(self._radices, orders, strict=True):
            for low, high in pairwise(order):
                lower = leaves[leaves // place % radix == low]
                pairs.append(np.column_stack([lower, lower + (high - low) * place]))
            place *= radix
        return project_onto_order(values, masses, np.concatenate(pairs))

    def as_tree(self, *fields: Any) -> Tree:
        return ObliviousTree(*fields)


@dataclass(eq=False)
class NodeStructure(Structure):
    children: NDArray[np.int32]

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        n_splits = len(self.splits)
        children = np.where(self.children < 0, n_splits + ~self.children, self.children)
        return children, np.arange(n_splits + 1)

    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        tree, leaves = (self.splits, self.branches, self.children), leaf_of_row[rows]
        scratch = np.empty((3, min(len(leaves), MOST_ROWS)), np.uint32)
        slices = np.empty((len(self.splits) + 1, 2), np.int64)
        for start in range(0, len(leaves), MOST_ROWS):
            own = leaves[start : start + MOST_ROWS]
            _route_by_node(bins, *tree, rows.start + start, own, scratch, slices)

    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        return clip_subtrees(values, masses, self.children, orders)

    def as_tree(self, *fields: Any) -> Tree:
        return NodeTree(*fields, children=self.children)


@lean_kernel
def _route_by_level(
    bins: BinnedRows, splits: Records, branches: Bytes, first_row: int, leaves: Indices
) -> None:
    route_by_level(bins, splits, branches, first_row, leaves)


@lean_kernel
def _route_by_node(
    bins: BinnedRows, splits: Records, branches: Bytes, children: NDArray[np.int32], first_row: int,
    leaves: Indices, scratch: Indices, slices: Ints,
) -> None:  # fmt: skip
    spare = scratch[0], scratch[1], scratch[2]
    route_by_node(bins, splits, branches, children, first_row, leaves, spare, slices)


@lru_cache(maxsize=256)
def _full_tree(radices: tuple[int, ...]) -> tuple[NDArray[np.int32], Ints]:
    widths = np.cumprod([1, *radices])[:-1]
    first_nodes = np.append(0, widths.cumsum())
    children = np.zeros((first_nodes[-1], 3), np.int32)
    for radix, width, end in zip(radices, widths, first_nodes[1:], strict=True):
        children[end - width : end, :radix] = end + np.arange(radix * width).reshape(radix, -1).T
    return children, first_nodes
