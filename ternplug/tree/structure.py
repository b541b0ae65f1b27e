"""A grown tree before it has leaf values, and sending binned rows down it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows
from ternplug.model.conditions import Split
from ternplug.model.trees import NodeTree, ObliviousTree, Tree
from ternplug.tree.monotone import Orders, clip_subtrees, project_onto_order
from ternplug.tree.routing import route
from ternplug.tree.state import SPLIT, Records
from ternplug.tree.tuning import CACHED_TREE_SHAPES

_NO_CHILDREN = np.empty((0, 3), np.int32)


@dataclass(eq=False)
class Structure(ABC):
    """A tree's splits, as branches of bins. It is numbered as in `ternplug.model.trees`."""

    splits: Records
    # Each split in turn lists the branch of each of its bins, and then that of unseen keys.
    branches: Bytes
    n_leaves: int

    @abstractmethod
    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        """Return each node's children `(nodes, 3)`, and each split's first node `(splits + 1,)`.

        Split `i` serves the nodes from its own first up to that of split `i + 1`. A child is a
        node, or `~leaf`, or 0 for none.
        """

    @abstractmethod
    def route(self, bins: BinnedRows, leaf_of_row: Indices, workers: Workers) -> None:
        """Fill `leaf_of_row` with the leaves that the rows of `bins` reach."""

    @abstractmethod
    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        """Return values near `values (leaves,)` that keep to `orders`. Heavy leaves move least."""

    @abstractmethod
    def as_tree(
        self, splits: tuple[Split, ...], values: Floats, covers: Floats, first_output: int
    ) -> Tree:
        """Return the model's tree of this kind, with these fields of `Tree`."""

    @staticmethod
    def of(tree: Tree) -> "Structure":
        """Return the structure of a model's tree, in which split `i` reads feature `i`.

        A row's bin in that feature must be the outcome of the split's conditions, from 0 to 3.
        """
        splits = np.zeros(len(tree.splits), SPLIT)
        splits["feature"], splits["start"] = range(len(splits)), range(0, 4 * len(splits), 4)
        splits["n_branches"] = [split.n_branches for split in tree.splits]
        branches = np.array([(split.branch_of * 2)[:4] for split in tree.splits], np.uint8).ravel()
        if isinstance(tree, NodeTree):
            return NodeStructure(splits, branches, tree.n_leaves, tree.children.copy())
        return ObliviousStructure(splits, branches, tree.n_leaves)


class ObliviousStructure(Structure):
    """A structure with one split for each level."""

    @property
    def _radices(self) -> tuple[int, ...]:
        return tuple(self.splits["n_branches"].tolist())

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        return _full_tree(self._radices)

    def route(self, bins: BinnedRows, leaf_of_row: Indices, workers: Workers) -> None:
        route(bins, self.splits, self.branches, _NO_CHILDREN, self.n_leaves, leaf_of_row, workers)

    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        leaves, place, pairs = np.arange(self.n_leaves), 1, []
        for radix, order in zip(self._radices, orders, strict=True):
            for low, high in pairwise(order):
                lower = leaves[leaves // place % radix == low]
                pairs.append(np.column_stack([lower, lower + (high - low) * place]))
            place *= radix
        return project_onto_order(values, masses, np.concatenate(pairs))

    def as_tree(
        self, splits: tuple[Split, ...], values: Floats, covers: Floats, first_output: int
    ) -> Tree:
        return ObliviousTree(splits, values, covers, self.splits["gain"].copy(), first_output)


@dataclass(eq=False)
class NodeStructure(Structure):
    """A structure with a split for each node, and with `children` as in `NodeTree`."""

    children: NDArray[np.int32]

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        return self.children, np.arange(len(self.splits) + 1)

    def route(self, bins: BinnedRows, leaf_of_row: Indices, workers: Workers) -> None:
        route(bins, self.splits, self.branches, self.children, self.n_leaves, leaf_of_row, workers)

    def make_monotone(self, values: Floats, masses: Floats, orders: Orders) -> Floats:
        return clip_subtrees(values, masses, self.children, orders)

    def as_tree(
        self, splits: tuple[Split, ...], values: Floats, covers: Floats, first_output: int
    ) -> Tree:
        gains = self.splits["gain"].copy()
        return NodeTree(splits, values, covers, gains, first_output, children=self.children)


@lru_cache(maxsize=CACHED_TREE_SHAPES)
def _full_tree(radices: tuple[int, ...]) -> tuple[NDArray[np.int32], Ints]:
    """Return `Structure.nodes` for an oblivious tree whose levels have these numbers of branches.

    For `(2, 3)`, the children are `[[1, 2, 0], [~0, ~2, ~4], [~1, ~3, ~5]]`, and the first nodes
    are `[0, 1, 3]`. The first level is the lowest digit of a leaf's number, so siblings lie apart.
    """
    widths = np.cumprod([1, *radices])[:-1]
    first_nodes = np.append(0, widths.cumsum())
    children = np.zeros((first_nodes[-1], 3), np.int32)
    for radix, width, end in zip(radices, widths, first_nodes[1:], strict=True):
        children[end - width : end, :radix] = end + np.arange(radix * width).reshape(radix, -1).T
    return np.where(children < len(children), children, ~(children - len(children))), first_nodes
