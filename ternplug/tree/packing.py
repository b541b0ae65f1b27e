"""Laying out one tree's features: groups of them, their histograms, and the sample's bins.

The bins of a dense group fill one 64-bit word for each sampled row, so that one load serves up to
eight additions. Its histogram for one node stays in the first cache. A group is one thread's task.
"""

from typing import Any

import numpy as np

from ternplug.arrays import Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.encoding.binned import NARROW, SPARSE, WIDE, BinnedRows
from ternplug.tree.state import ENTRIES_PER_LINE, NONE, Record, Records, Sample

GROUP_SIZE = 8  # of narrow features; half as many wide ones fit


def count_groups(bins: BinnedRows, n_threads: int) -> int:
    """The most that `group_features` can make."""
    n_dense = int(np.count_nonzero(bins.block != SPARSE))
    return min(len(bins.block), 2 * n_dense // GROUP_SIZE + 3 * n_threads)


@subroutine
def group_features(
    bins: BinnedRows, features: Records, in_tree: Mask, n_threads: int, sample: Sample, tree: Record
) -> None:
    """Make groups of the tree's features, in equal numbers for each thread.

    Dense features are dealt out in turn, which evens out their bins. Sparse ones stay in runs.
    """
    n_groups = n_members = offset = 0
    for index in range(len(features)):
        features[index].group = NONE
    for block in range(3):
        listed, count = sample.members[len(features) :], 0
        for index in range(len(features)):
            listed[count] = index
            count += in_tree[index] and bins.block[index] == block
        size = max(count, 1) if block == SPARSE else GROUP_SIZE >> block
        n_new = min(count, -(-count // (size * n_threads)) * n_threads)
        for turn in range(n_new):
            group, first = sample.groups[n_groups], n_members
            group.block, group.first_member, group.first_entry = block, first, offset
            run = range(turn * count // n_new, (turn + 1) * count // n_new, 1)
            for place in run if block == SPARSE else range(turn, count, n_new):
                feature, sample.members[n_members] = features[listed[place]], listed[place]
                feature.group, feature.offset = n_groups, offset
                feature.shift = 0 if block == SPARSE else (n_members - first) * (8 << block)
                n_members, offset = n_members + 1, offset + feature.n_bins
            offset += -offset % ENTRIES_PER_LINE  # so that threads share no line of the cache
            group.n_members, group.n_entries = n_members - first, offset - group.first_entry
            n_groups += 1
    tree.n_groups = n_groups


@inlined
def spread(values: Ints, members: Ints, group: Record) -> tuple[Any, ...]:
    """The members' values as a tuple, which a loop keeps in registers. The last is repeated."""
    first, last = group.first_member, group.first_member + group.n_members - 1
    return (
        values[members[first]], values[members[min(first + 1, last)]],
        values[members[min(first + 2, last)]], values[members[min(first + 3, last)]],
        values[members[min(first + 4, last)]], values[members[min(first + 5, last)]],
        values[members[min(first + 6, last)]], values[members[last]],
    )  # fmt: skip


@subroutine
def pack_bins(bins: BinnedRows, sample: Sample, tree: Record, block: int) -> None:
    """Fill `sample.words` for the sampled rows of one block."""
    start, stop = sample.starts[block], sample.starts[block + 1]
    listed = sample.rows[start:stop]
    for number in range(tree.n_groups):
        group, words = sample.groups[number], sample.words[number, start:stop]
        locations = spread(bins.location, sample.members, group)
        if group.block == NARROW:
            for index in range(len(listed)):
                word = np.uint64(0)
                for place in range(GROUP_SIZE):
                    row_bin = np.uint64(bins.narrow[np.uint64(locations[place]), listed[index]])
                    word |= row_bin << np.uint64(8 * place)
                words[index] = word
        elif group.block == WIDE:
            for index in range(len(listed)):
                word = np.uint64(0)
                for place in range(GROUP_SIZE // 2):
                    row_bin = np.uint64(bins.wide[np.uint64(locations[place]), listed[index]])
                    word |= row_bin << np.uint64(16 * place)
                words[index] = word
