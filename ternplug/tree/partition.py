"""Dividing a node's rows among its two or three children."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Indices
from ternplug.kernels import inlined, subroutine
from ternplug.tree.state import Nodes, Record, Sample, Search


@inlined
def partition(
    indices: Indices, start: int, stop: int, bins: NDArray[Any], shift: int, mask: int,
    branch_of_bin: Bytes,
) -> tuple[int, int]:  # fmt: skip
    """Sort `indices[0, start:stop]` by branch, stably. Return where branches 1 and 2 begin.

    Index `i` is in the bin `bins[i] >> shift & mask`. The other two rows of `indices` are scratch.
    Each index is written to every branch and kept in one, since a test would be mispredicted.
    """
    first, second, third = indices[0, start:stop], indices[1, start:stop], indices[2, start:stop]
    n_second = n_third = np.uint64(0)
    for position in range(len(first)):
        index = first[position]
        branch = branch_of_bin[np.uint64(bins[index]) >> np.uint64(shift) & np.uint64(mask)]
        first[np.uint64(position) - n_second - n_third] = second[n_second] = third[n_third] = index
        n_second += np.uint64(branch & 1)
        n_third += np.uint64(branch >> 1)
    third_start = stop - int(np.int64(n_third))
    second_start = third_start - int(np.int64(n_second))
    _copy(second, indices[0, second_start:third_start])
    _copy(third, indices[0, third_start:stop])
    return second_start, third_start


@inlined
def _copy(source: Indices, target: Indices) -> None:
    for position in range(len(target)):
        target[position] = source[position]


@subroutine
def partition_block(sample: Sample, nodes: Nodes, search: Search, tree: Record, block: int) -> None:
    """Give the children of each node that is being split their slices of one block."""
    slices = nodes.slices[block]
    for parent in nodes.splitting[: tree.n_splitting]:
        node = nodes.table[parent]
        split = search.splits[node.split]
        feature = search.features[split.feature]
        start, stop = int(np.int64(slices[parent, 0])), int(np.int64(slices[parent, 1]))
        words, branches = sample.bins[feature.group], search.branches[node.split]
        second, third = partition(
            nodes.indices, start, stop, words, feature.shift, feature.mask, branches
        )
        bounds = start, second, third, stop
        for branch in range(split.n_branches):
            slices[node.first_child + branch, 0] = bounds[branch]
            slices[node.first_child + branch, 1] = bounds[branch + 1]
