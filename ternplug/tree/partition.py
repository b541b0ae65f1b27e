"""Dividing a node's rows among its two or three children."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Indices
from ternplug.compute.kernels import inlined, prefetch, subroutine
from ternplug.encoding.binned import NARROW, SPARSE, BinnedRows, bin_of
from ternplug.tree.state import ENTRIES_PER_LINE, Nodes, Record, Sample, Search


@subroutine
def partition_block(
    bins: BinnedRows, sample: Sample, nodes: Nodes, search: Search, tree: Record, block: int
) -> None:
    """Divide one block's rows of each splitting node among that node's children.

    This reorders the node's slice of `nodes.indices[0]`, and writes `nodes.slices[block]` for each
    of its children.
    """
    slices, fetched = nodes.slices[block], -1
    for parent in nodes.splitting[: tree.n_splitting]:
        node = nodes.table[parent]
        split = search.splits[node.split]
        feature, start, stop = search.features[split.feature], slices[parent, 0], slices[parent, 1]
        words, own = sample.words[feature.group], nodes.indices[0, start:stop]
        # A sparse group does not use its words, so they can hold this feature's bins.
        if bins.block[split.feature] == SPARSE:
            for index in own:
                words[index] = bin_of(bins, split.feature, sample.rows[index])
        elif tree.n_searches < tree.n_splitting and fetched < 0:
            # The nodes of a level share their split, and between them read all the block's words.
            for fetched in range(sample.starts[block], sample.starts[block + 1], ENTRIES_PER_LINE):
                prefetch(words, np.uint64(fetched))
        mask = 0xFF if bins.block[split.feature] == NARROW else 0xFFFF
        second, third = nodes.indices[1, start:stop], nodes.indices[2, start:stop]
        n_second, n_third = partition(
            own, second, third, words, feature.shift, mask, search.branches[node.split]
        )
        bounds = start, stop - n_second - n_third, stop - n_third, stop
        for branch in range(split.n_branches):
            slices[node.first_child + branch, 0] = bounds[branch]
            slices[node.first_child + branch, 1] = bounds[branch + 1]


@inlined
def partition(
    indices: Indices, second: Indices, third: Indices, words: NDArray[Any], shift: int,
    mask: int, branch_of_bin: Bytes,
) -> tuple[np.int64, np.int64]:  # fmt: skip
    """Sort `indices` stably by branch, in place, and return the sizes of branches 1 and 2.

    Index `i` takes the branch `branch_of_bin[words[i] >> shift & mask]`. For example:

        indices before   0  1  2  3  4  5
        their branches   1  0  2  0  1  0
        indices after    1  3  5 | 0  4 | 2      and the result is (2, 1)

    Branch 0 is gathered in `indices` itself. The others go to `second` and `third`, which are
    scratch of at least the same length, and are then copied back. Each index is written to all
    three, but only its own branch's count moves on, since a test would be mispredicted.
    """
    n_second = n_third = np.uint64(0)
    for position in range(len(indices)):
        index = indices[position]
        branch = branch_of_bin[np.uint64(words[index]) >> np.uint64(shift) & np.uint64(mask)]
        indices[np.uint64(position) - n_second - n_third] = index
        second[n_second] = third[n_third] = index
        n_second += np.uint64(branch & 1)
        n_third += np.uint64(branch >> 1)
    third_start = len(indices) - np.int64(n_third)
    _copy(second, indices[third_start - np.int64(n_second) : third_start])
    _copy(third, indices[third_start:])
    return np.int64(n_second), np.int64(n_third)


@inlined
def _copy(source: Indices, target: Indices) -> None:
    """Fill `target` from the start of `source`."""
    for position in range(len(target)):
        target[position] = source[position]
