"""A grown tree before it has leaf values, and sending binned rows down it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bins, Bytes, Floats, Indices, Ints
from ternplug.encoding.binned import BinnedRows
from ternplug.kernels import inlined, kernel, lean_kernel
from ternplug.tree.monotone import clip_subtrees, project_onto_order
from ternplug.tree.partition import partition
from ternplug.tree.state import Records

_ROWS_AT_ONCE = 4096  # whose indices stay in the first cache


@dataclass(eq=False)
class Structure(ABC):
    """Splits and leaves are numbered as in `ternplug.model.ensemble.Tree`."""

    features: Records  # of the fit
    splits: Records
    branches: Bytes  # for each split in turn, the branch of each bin and then of unseen keys
    n_leaves: int
    children: NDArray[np.int32] | None

    @property
    def monotone(self) -> list[int]:
        """The constraint on each split's feature, or 0."""
        return self.features["monotone"][self.splits["feature"]].tolist()

    @abstractmethod
    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        """Each node's children `(nodes, 3)`, and the first node of each split, then their count.

        Leaves are numbered after the nodes, and 0 is no child.
        """

    @abstractmethod
    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        """Fill `leaf_of_row[rows]`."""

    @abstractmethod
    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        """Values near `values (leaves,)` that keep to the constraints. Heavy leaves move least."""


class ObliviousStructure(Structure):
    @property
    def _radices(self) -> tuple[int, ...]:
        return tuple(self.splits["n_branches"].tolist())

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        return _full_tree(self._radices)

    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        tree = self.splits, self.branches
        _route_by_level(bins.narrow, bins.wide, bins.location, *tree, rows.start, leaf_of_row[rows])

    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        leaves, place, pairs = np.arange(self.n_leaves), 1, []
        for radix, direction in zip(self._radices, self.monotone, strict=True):
            lower = leaves[leaves // place % radix < radix - 1]
            if direction:
                pairs.append(np.column_stack([lower, lower + place][::direction]))
            place *= radix
        return project_onto_order(values, masses, np.concatenate(pairs))


class NodeStructure(Structure):
    children: NDArray[np.int32]

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        n_splits = len(self.splits)
        children = np.where(self.children < 0, n_splits + ~self.children, self.children)
        return children, np.arange(n_splits + 1)

    def route(self, bins: BinnedRows, rows: slice, leaf_of_row: Indices) -> None:
        tree = self.splits, self.branches, self.children
        _route_by_node(bins.narrow, bins.wide, bins.location, *tree, rows.start, leaf_of_row[rows])

    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        return clip_subtrees(values, masses, self.children, self.monotone)


@lru_cache(maxsize=256)
def _full_tree(radices: tuple[int, ...]) -> tuple[NDArray[np.int32], Ints]:
    widths = np.cumprod([1, *radices[:-1]])
    first_nodes = np.append(0, widths.cumsum())
    children = np.zeros((first_nodes[-1], 3), np.int32)
    for radix, width, end in zip(radices, widths, first_nodes[1:], strict=True):
        children[end - width : end, :radix] = end + np.arange(radix * width).reshape(radix, -1).T
    return children, first_nodes


@lean_kernel
def _route_by_level(
    narrow: Bytes, wide: NDArray[np.uint16], location: Ints, splits: Records, branches: Bytes,
    first_row: int, leaves: Indices,
) -> None:  # fmt: skip
    """Each level's branch is a digit of the leaf's number, and the first is the lowest."""
    for row in range(len(leaves)):
        leaves[row] = 0
    place = 1
    for index in range(len(splits)):
        split, where = splits[index], location[splits[index].feature]
        table = branches[
            split.start : splits[index + 1].start if index + 1 < len(splits) else len(branches)
        ]
        if where >= 0:
            _add_digits(narrow[where, first_row:], table, np.uint32(place), leaves)
        else:
            _add_digits(wide[~where, first_row:], table, np.uint32(place), leaves)
        place *= split.n_branches


@inlined
def _add_digits(bins: Bins, branch_of_bin: Bytes, place: np.uint32, leaves: Indices) -> None:
    """Most splits are thresholds on the bins. Comparing with those vectorises, unlike a lookup."""
    low = high = len(branch_of_bin)  # the first bins of branches 1 and 2
    ascends = branch_of_bin[0] == 0
    for index in range(len(branch_of_bin) - 1, 0, -1):
        ascends &= branch_of_bin[index - 1] <= branch_of_bin[index]
        low = index if branch_of_bin[index] >= 1 else low
        high = index if branch_of_bin[index] == 2 else high
    if ascends:
        first, second, nothing = np.uint32(low), np.uint32(high), np.uint32(0)
        for row in range(len(leaves)):
            leaves[row] += (place if bins[row] >= first else nothing) + (
                place if bins[row] >= second else nothing
            )
    else:
        for row in range(len(leaves)):
            leaves[row] += place * branch_of_bin[bins[row]]


@kernel
def _route_by_node(
    narrow: Bytes, wide: NDArray[np.uint16], location: Ints, splits: Records, branches: Bytes,
    children: NDArray[np.int32], first_row: int, leaves: Indices,
) -> None:  # fmt: skip
    """Divide the rows split by split, so that each split touches only its own."""
    indices = np.empty((3, _ROWS_AT_ONCE), np.uint32)
    slices = np.empty((len(splits) + 1, 2), np.int64)
    for first in range(0, len(leaves), _ROWS_AT_ONCE):
        some = leaves[first : first + _ROWS_AT_ONCE]
        for row in range(len(some)):
            indices[0, row], some[row] = row, 0
        slices[0, 0], slices[0, 1] = 0, len(some)
        for index in range(len(splits)):
            start, stop = slices[index, 0], slices[index, 1]
            where, table = location[splits[index].feature], branches[splits[index].start :]
            if where >= 0:
                cuts = partition(
                    indices, start, stop, narrow[where, first_row + first :], 0, 0xFF, table
                )
            else:
                cuts = partition(
                    indices, start, stop, wide[~where, first_row + first :], 0, 0xFFFF, table
                )
            bounds = start, cuts[0], cuts[1], stop
            for branch in range(splits[index].n_branches):
                child = children[index, branch]
                if child > 0:
                    slices[child, 0], slices[child, 1] = bounds[branch], bounds[branch + 1]
                else:
                    for row in indices[0, bounds[branch] : bounds[branch + 1]]:
                        some[row] = ~child
