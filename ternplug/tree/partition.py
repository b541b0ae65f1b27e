"""Dividing a node's rows among its two or three children."""

import numpy as np

from ternplug.compute.kernels import prefetch, subroutine
from ternplug.compute.vectors import end_flags, select
from ternplug.encoding.binned import NARROW, SPARSE, BinnedRows, bin_of
from ternplug.tree.state import ENTRIES_PER_LINE, Nodes, Record, Sample, Scan, Search


@subroutine
def partition_block(
    bins: BinnedRows, sample: Sample, nodes: Nodes, search: Search, tree: Record, block: int,
    scan: Scan,
) -> None:  # fmt: skip
    """Divide one block's rows of each splitting node among that node's children.

    This sorts the node's slice of `nodes.indices` stably by branch, and writes
    `nodes.slices[block]` for each of its children. For example:

        indices before   0  1  2  3  4  5
        their branches   1  0  2  0  1  0
        indices after    1  3  5 | 0  4 | 2
    """
    slices, fetched = nodes.slices[block], -1
    for parent in nodes.splitting[: tree.n_splitting]:
        node = nodes.table[parent]
        split = search.splits[node.split]
        feature, start, stop = search.features[split.feature], slices[parent, 0], slices[parent, 1]
        words, own = sample.words[feature.group], nodes.indices[start:stop]
        # A sparse group does not use its words, so they can hold this feature's bins.
        if bins.block[split.feature] == SPARSE:
            for index in own:
                words[index] = bin_of(bins, split.feature, sample.rows[index])
        elif tree.n_searches < tree.n_splitting and fetched < 0:
            # The nodes of a level share their split, and between them read all the block's words.
            for fetched in range(sample.starts[block], sample.starts[block + 1], ENTRIES_PER_LINE):
                prefetch(words, np.uint64(fetched))
        mask = np.uint64(0xFF if bins.block[split.feature] == NARROW else 0xFFFF)
        shift, branch_of_bin = np.uint64(feature.shift), search.branches[node.split]
        branches, ordered, n_ordered = scan.flags, scan.positions, 0
        for position in range(len(own)):
            branches[position] = branch_of_bin[words[own[position]] >> shift & mask]
        end_flags(branches, len(own))
        for branch in range(split.n_branches):
            slices[node.first_child + branch, 0] = start + n_ordered
            n_ordered = select(own, branches, len(own), branch, ordered, n_ordered)
            slices[node.first_child + branch, 1] = start + n_ordered
        for position in range(len(own)):
            own[position] = ordered[position]
