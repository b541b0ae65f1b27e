"""Oblivious trees: one split for each level, binary or ternary."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bins, Bytes, Floats, Indices, Ints
from ternplug.encoding.binned import BinnedRows
from ternplug.kernels import lean_kernel
from ternplug.tree.histogram import NO_SLOT
from ternplug.tree.monotone import project_onto_order
from ternplug.tree.offers import draw
from ternplug.tree.splitter import Choice, Splitter
from ternplug.tree.structure import Structure
from ternplug.workers import Workers


class ObliviousStructure(Structure):
    @property
    def n_leaves(self) -> int:
        return math.prod(choice.n_branches for choice in self.choices)

    def nodes(self) -> tuple[NDArray[np.int32], Ints]:
        return _full_tree(tuple(choice.n_branches for choice in self.choices))

    def leaf_of_row(self, bins: BinnedRows, workers: Workers) -> Indices:
        leaves = np.zeros(bins.n_rows, np.uint32)

        def route_block(rows: slice) -> None:
            n_nodes = 1
            for choice in self.choices:
                _descend(bins.of(choice.feature)[rows], choice.branch_of_bin, n_nodes, leaves[rows])
                n_nodes *= choice.n_branches

        workers.over_rows(route_block, len(leaves))
        return leaves

    def make_monotone(self, values: Floats, masses: Floats) -> Floats:
        leaves, place, pairs = np.arange(self.n_leaves), 1, []
        for choice, direction in zip(self.choices, self.directions, strict=True):
            lower = leaves[leaves // place % choice.n_branches < choice.n_branches - 1]
            if direction:
                pairs.append(np.column_stack([lower, lower + place][::direction]))
            place *= choice.n_branches
        return project_onto_order(values, masses, np.concatenate(pairs))


@lru_cache(maxsize=256)
def _full_tree(radices: tuple[int, ...]) -> tuple[NDArray[np.int32], Ints]:
    widths = np.cumprod([1, *radices[:-1]])
    first_nodes = np.append(0, widths.cumsum())
    children = np.zeros((first_nodes[-1], 3), np.int32)
    for radix, width, end in zip(radices, widths, first_nodes[1:], strict=True):
        children[end - width : end, :radix] = end + np.arange(radix * width).reshape(radix, -1).T
    return children, first_nodes


def grow_oblivious(
    splitter: Splitter, node_of_row: Indices, slot_of_node: Ints
) -> tuple[Structure, Indices]:
    """Grow from the root that `Splitter.begin_tree` opened. Return each row's leaf as well."""
    settings, offers, depth = splitter.settings, splitter.offers, splitter.settings.depth or 0
    # A ternary level exports as two.
    spare_levels = 0 if settings.arity == 2 else settings.max_exported_levels - depth
    choices: list[Choice] = []
    redundant = -1
    while len(choices) < depth:
        (nodes,) = (slot_of_node != NO_SLOT).nonzero()
        slots = slot_of_node[nodes]
        sources = draw(splitter.sources, settings.features_per_level, splitter.rng)
        offered = offers.for_node(sources, [c.feature for c in choices], settings, splitter.rng)
        (choice,) = splitter.find(slots[None], offered[None], allows_ternary=spare_levels > 0)
        if choice is None or (settings.gamma > 0 and choice.net_gain <= 0):
            break
        offers.note_use(choice.feature)
        choices.append(choice)
        spare_levels -= choice.n_branches == 3

        n_parents = len(slot_of_node)
        rows_per_node = _split_rows(splitter, choice, n_parents, node_of_row)
        redundant = _first_redundant(rows_per_node, np.array([c.n_branches for c in choices]))
        if redundant >= 0:
            del choices[redundant]
            break
        if len(choices) < depth:
            children = np.add.outer(nodes, np.arange(0, len(rows_per_node), n_parents))
            slot_of_node = splitter.histograms.open_children(slots, children, rows_per_node)

    directions = tuple(splitter.direction_of(choice.feature) for choice in choices)
    structure = ObliviousStructure(tuple(choices), directions, None)
    if redundant >= 0:
        node_of_row = structure.leaf_of_row(splitter.bins, splitter.workers)
    return structure, node_of_row


def _split_rows(splitter: Splitter, choice: Choice, n_parents: int, node_of_row: Indices) -> Ints:
    """Move each row to its child, and return the sampled rows in each."""
    bins = splitter.bins.of(choice.feature)

    def descend(rows: slice) -> None:
        _descend(bins[rows], choice.branch_of_bin, n_parents, node_of_row[rows])

    return splitter.histograms.follow(descend, node_of_row, n_parents * choice.n_branches)


@lean_kernel
def _descend(bins: Bins, branch_of_bin: Bytes, n_parents: int, node_of_row: Indices) -> None:
    """Add the branch of each of `bins (rows,)` to `node_of_row`, as its highest digit.

    Most splits are thresholds on the bins. Comparing with those vectorises; a lookup does not.
    """
    low = high = len(branch_of_bin)  # the first bins of branches 1 and 2
    ascends = branch_of_bin[0] == 0
    for index in range(len(branch_of_bin) - 1, 0, -1):
        ascends &= branch_of_bin[index - 1] <= branch_of_bin[index]
        low = index if branch_of_bin[index] >= 1 else low
        high = index if branch_of_bin[index] == 2 else high
    place = np.uint32(n_parents)
    if ascends:
        first, second, nothing = np.uint32(low), np.uint32(high), np.uint32(0)
        for row in range(len(bins)):
            node_of_row[row] += (place if bins[row] >= first else nothing) + (
                place if bins[row] >= second else nothing
            )
    else:
        for row in range(len(bins)):
            node_of_row[row] += place * branch_of_bin[bins[row]]


@lean_kernel
def _first_redundant(rows_per_leaf: Ints, radices: Ints) -> int:
    """The first level whose removal would merge no two non-empty leaves, or -1."""
    place = 1
    for level in range(len(radices)):
        divides = False
        for leaf in range(len(rows_per_leaf)):
            if rows_per_leaf[leaf] > 0:
                for step in range(1, radices[level] - leaf // place % radices[level]):
                    divides |= rows_per_leaf[leaf + step * place] > 0
            if divides:
                break
        if not divides:
            return level
        place *= radices[level]
    return -1
