"""Histograms: plain sums of the lanes, for each open node and each bin of each feature.

A node's histogram lives in a *slot*. When nodes are split, only the smaller children are summed
from rows. The largest inherits the parent's slot, less its siblings. Rows stay in their order and
carry their slot, so one sweep along the sample serves all the nodes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Indices, Ints, Mask
from ternplug.kernels import inlined, lean_kernel
from ternplug.tree.channels import Channels
from ternplug.tree.words import MOST_PER_WORD, NARROW_BITS, WIDE_BITS, Words, eight
from ternplug.workers import ROWS_PER_BLOCK, Workers

NO_SLOT = -1
_CELLS_PER_CACHE_LINE = 8


class Histograms:
    """`cells[lane, slot, offsets[feature] + bin]`, and the rows that are due to be added."""

    def __init__(self, n_bins: Ints, lanes: NDArray[Any], workers: Workers) -> None:
        # Features start on cache lines of their own, so that threads share none.
        lines = -(-n_bins // _CELLS_PER_CACHE_LINE)
        self.offsets = np.append(0, lines.cumsum()) * _CELLS_PER_CACHE_LINE
        self._workers = workers
        # An odd number of lines per slot keeps slots from competing for the same cache sets.
        self.cells = _aligned((len(lanes), 1, (lines.sum() | 1) * _CELLS_PER_CACHE_LINE), lanes)
        self._is_used = np.zeros(1, np.bool_)

        # Each is as long as the sample may be. The last two list the rows that are due, by block.
        self._node_of_row = np.empty(lanes.shape[1], np.uint32)
        self._rows = np.empty(lanes.shape[1], np.uint32)
        self._starts = np.empty(lanes.shape[1], np.uint32)  # where a row's slot begins in a lane

    def open_root(self, channels: Channels) -> Ints:
        """Begin a tree, with the whole sample in node 0. Return the slot of each node."""
        self._channels = channels
        self._is_used[:] = False
        self._is_used[0] = True
        self._node_of_row[: len(channels.rows)] = 0
        self._due = np.array([[0, NO_SLOT]])  # slots to sum, and those to subtract them from
        slot_of_node = np.zeros(1, np.int64)
        self._gather(slot_of_node)
        return slot_of_node

    def follow(self, descend: Callable[[slice], None], node_of_row: Indices, n_nodes: int) -> Ints:
        """Let `descend` move each block of all the rows. Return the sampled rows in each node."""

        def follow_block(block: slice) -> Ints:
            descend(block)
            part, tallies = self._channels.sampled_from(block), np.zeros((4, n_nodes), np.int64)
            _tally(node_of_row, self._channels.rows[part], self._node_of_row[part], tallies)
            return tallies[0]

        first, *others = self._workers.over_rows(follow_block, len(node_of_row))
        return sum(others, first)

    def open_children(self, parent_slots: Ints, children: Ints, rows_per_node: Ints) -> Ints:
        """Pass on the slots of some parents to `children (parents, branches)`, -1 for none.

        Return the slot of each node, which is `NO_SLOT` for all but the children that have rows.
        """
        self._reserve(int(np.count_nonzero(self._is_used)) + children.size - len(children))
        slots = np.empty((2, len(rows_per_node)), np.int64)
        due = np.empty((children.size, 2), np.int64)
        n_due = _assign_slots(parent_slots, children, rows_per_node, self._is_used, slots, due)
        self._due = due[:n_due]
        self._gather(slots[1])
        return slots[0]

    def close(self, slots: Ints) -> None:
        self._is_used[slots] = False

    def update(self, words: Words) -> None:
        """Bring the cells of some features up to date. Other threads may do other features."""
        listed = (
            ROWS_PER_BLOCK,
            self._rows_per_block,
            self._rows,
            self._starts,
            self._channels.lanes,
        )
        arguments = self.cells, self._due, self.offsets, *words, *listed
        _update(*arguments)

    def _gather(self, slot_of_node: Ints) -> None:
        n_rows, width = len(self._channels.rows), self.cells.shape[2]
        node_of_row = self._node_of_row[:n_rows]

        def gather_block(rows: slice) -> int:
            lists = self._rows[rows], self._starts[rows]
            return _gather(rows.start, node_of_row[rows], slot_of_node, width, *lists)

        self._rows_per_block = np.array(self._workers.over_rows(gather_block, n_rows), np.int64)

    def _reserve(self, n_slots: int) -> None:
        n_lanes, capacity, width = self.cells.shape
        if n_slots > capacity:
            if n_slots * width >= 1 << 32:
                raise MemoryError(f"{n_slots:,} open nodes are too many; limit the trees' depth")
            cells = _aligned((n_lanes, n_slots, width), self.cells)
            cells[:, :capacity] = self.cells
            self.cells = cells
            self._is_used = np.append(self._is_used, np.zeros(n_slots - capacity, np.bool_))


def _aligned(shape: tuple[int, int, int], like: NDArray[Any]) -> NDArray[Any]:
    size = int(np.prod(shape))
    spare = np.zeros(size + _CELLS_PER_CACHE_LINE, like.dtype)
    skipped = -spare.ctypes.data // spare.itemsize % _CELLS_PER_CACHE_LINE
    return spare[skipped : skipped + size].reshape(shape)


@lean_kernel
def _assign_slots(
    parent_slots: Ints, children: Ints, rows_per_node: Ints, is_used: Mask, slots: Ints, due: Ints
) -> int:
    """Fill `slots (2, nodes)`, for all children and for those to sum, and list the latter in `due`.

    A row of `due` is a slot and its parent's. Return how many there are.
    """
    for node in range(len(rows_per_node)):
        slots[0, node] = slots[1, node] = NO_SLOT
    n_due = free = 0
    for parent in range(len(children)):
        heir = children[parent, 0]
        for child in children[parent]:
            if child >= 0 and rows_per_node[child] > rows_per_node[heir]:
                heir = child
        slots[0, heir] = parent_slots[parent]
        for child in children[parent]:
            if child >= 0 and child != heir and rows_per_node[child] > 0:
                while is_used[free]:
                    free += 1
                is_used[free] = True
                slots[0, child] = slots[1, child] = due[n_due, 0] = free
                due[n_due, 1] = parent_slots[parent]
                n_due += 1
    return n_due


@lean_kernel
def _tally(node_of_row: Indices, sample: Indices, nodes: Indices, tallies: Ints) -> None:
    """Fill `nodes` with `node_of_row[sample]`, and count them into `tallies[0] (nodes,)`.

    Four tallies take turns, so that none waits on itself.
    """
    for index in range(len(sample)):
        nodes[index] = node = node_of_row[sample[index]]
        tallies[index & 3, node] += 1
    for node in range(tallies.shape[1]):
        tallies[0, node] += tallies[1, node] + tallies[2, node] + tallies[3, node]


@lean_kernel
def _gather(
    first_row: int,
    node_of_row: Indices,
    slot_of_node: Ints,
    slot_width: int,
    rows: Indices,
    starts: Indices,
) -> int:
    """List the rows of a block of the sample whose node has a slot, and return their number."""
    count = np.uint64(0)
    for row in range(len(node_of_row)):
        slot = slot_of_node[node_of_row[row]]
        # Written always and kept sometimes, as a branch would be mispredicted.
        rows[count], starts[count] = first_row + row, slot * slot_width
        count += np.uint64(slot != NO_SLOT)
    return int(count)


@lean_kernel
def _update(
    cells: NDArray[Any],
    due: Ints,
    offsets: Ints,
    features: Ints,
    bounds: Ints,
    n_narrow: int,
    words: NDArray[np.uint64],
    block_size: int,
    rows_per_block: Ints,
    rows: Indices,
    starts: Indices,
    lanes: NDArray[Any],
) -> None:
    """Sum the gathered rows into the due slots of `cells`, and subtract those from the parents'."""
    for word in range(len(words)):
        group = features[bounds[word] : bounds[word + 1]]
        for lane in range(len(cells)):
            for feature in group:
                for index in range(len(due)):
                    child = cells[lane, due[index, 0], offsets[feature] : offsets[feature + 1]]
                    for cell in range(len(child)):
                        child[cell] = 0
            for block in range(len(rows_per_block)):
                first = block * block_size
                listed = rows[first : first + rows_per_block[block]], starts[first:]
                sums = cells[lane].reshape(-1), offsets, group, words[word], lanes[lane]
                if word < n_narrow:
                    _add(*sums, *listed, NARROW_BITS)
                else:
                    _add(*sums, *listed, WIDE_BITS)
            for feature in group:
                for index in range(len(due)):
                    if due[index, 1] == NO_SLOT:
                        continue
                    child = cells[lane, due[index, 0], offsets[feature] : offsets[feature + 1]]
                    parent = cells[lane, due[index, 1], offsets[feature] :]
                    for cell in range(len(child)):
                        parent[cell] -= child[cell]


@inlined
def _add(
    cells: NDArray[Any],
    offsets: Ints,
    features: Ints,
    words: NDArray[np.uint64],
    lane: NDArray[Any],
    rows: Indices,
    starts: Indices,
    bits: int,
) -> None:
    """Add `lane[rows[i]]` to a cell of each feature of a word, in the slot at `starts[i]`."""
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    a, b, c, d, e, f, g, h = eight(features)
    firsts = (
        offsets[a], offsets[b], offsets[c], offsets[d],
        offsets[e], offsets[f], offsets[g], offsets[h],
    )  # fmt: skip
    for index in range(len(rows)):
        word, value, start = words[rows[index]], lane[rows[index]], np.uint64(starts[index])
        for field in range(MOST_PER_WORD):
            if field == len(features):
                break
            cells[start + np.uint64(firsts[field]) + (word & mask)] += value
            word >>= shift
