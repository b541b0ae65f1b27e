"""Putting one tree's features into groups, and packing the sample's bins by group.

A group is one thread's task for some rows, and its histogram for one node stays in the L1 cache.
The bins of a dense group fill one 64-bit word for each sampled row, so that one load serves up to
eight additions. A row that is in the bins 5, 0 and 200 of a group's three narrow features has the
word

    byte     7    6    5    4    3    2    1    0
    bin    200  200  200  200  200  200    0    5

The spare bytes repeat the last feature, and are never used. A wide feature takes two bytes.
"""

from typing import Any

import numpy as np

from ternplug.arrays import Bytes, Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.sizes import MIN_ROWS_PER_HISTOGRAM_PART
from ternplug.encoding.binned import NARROW, SPARSE, WIDE, BinnedRows
from ternplug.tree.state import ENTRIES_PER_LINE, NONE, Record, Records, Sample

# A word holds the bins of this many narrow features, or of half as many wide ones.
GROUP_SIZE = 8


def share_histograms(
    storage: Bytes, n_rows: int, n_threads: int, is_quantised: bool
) -> tuple[int, int]:
    """Return among how many threads the features are shared out, and among how many the rows.

    A row costs nearly as much in a small group as in a full one. So where there are too few full
    groups to go round, the rows are divided as well. Only integer sums allow that, since the bits
    of float sums would depend on the division. `storage` is the features' `BinnedRows.block`.
    """
    n_full = -(-int(np.count_nonzero(storage != SPARSE)) // GROUP_SIZE)
    most_parts = max(n_rows // MIN_ROWS_PER_HISTOGRAM_PART, 1) if is_quantised else 1
    choices = [n for n in range(1, min(n_threads, most_parts) + 1) if n_threads % n == 0]
    n_parts = next((n for n in choices if n_full % (n_threads // n) == 0), choices[-1])
    n_parts = 1 if n_full > 2 * n_threads or not n_full else n_parts
    return n_threads // n_parts, n_parts


def count_groups(bins: BinnedRows, n_threads: int) -> int:
    """Return an upper bound on the number of groups that `group_features` makes."""
    n_dense = int(np.count_nonzero(bins.block != SPARSE))
    return min(len(bins.block), 2 * n_dense // GROUP_SIZE + 3 * n_threads)


@subroutine
def group_features(
    bins: BinnedRows, features: Records, in_tree: Mask, n_threads: int, sample: Sample, tree: Record
) -> None:
    """Divide the features that `in_tree (features,)` marks into groups, and lay out a histogram.

    Narrow, wide and sparse features are grouped apart. Each kind makes an equal number of groups
    for each thread, if it has enough features. A group is an ascending run of features, as sparse
    entries are stored, and so that each thread's results lie together.

    In a histogram the features' bins follow each other, and each group starts a new cache line. If
    one group has features of 5 and 4 bins, and the next has one of 3, their offsets are 0, 5 and
    16.

    This writes `sample.groups`, `sample.members`, their lengths in `tree`, and each feature's
    `group`, `offset` and `shift`.
    """
    n_groups = n_members = offset = 0
    for index in range(len(features)):
        features[index].group = NONE
    for block in range(3):  # The kinds of storage are NARROW, WIDE and SPARSE.
        listed, count = sample.members[len(features) :], 0
        for index in range(len(features)):
            listed[count] = index
            count += in_tree[index] and bins.block[index] == block
        size = max(count, 1) if block == SPARSE else GROUP_SIZE >> block
        n_new = min(count, -(-count // (size * n_threads)) * n_threads)
        for turn in range(n_new):
            group, first = sample.groups[n_groups], n_members
            group.block, group.first_member, group.first_entry = block, first, offset
            for place in range(turn * count // n_new, (turn + 1) * count // n_new):
                feature, sample.members[n_members] = features[listed[place]], listed[place]
                feature.group, feature.offset = n_groups, offset
                feature.shift = 0 if block == SPARSE else (n_members - first) * (8 << block)
                n_members, offset = n_members + 1, offset + feature.n_bins
            offset += -offset % ENTRIES_PER_LINE  # Threads must not share a line of the cache.
            group.n_members, group.n_entries = n_members - first, offset - group.first_entry
            n_groups += 1
    tree.n_groups, tree.n_members = n_groups, n_members


@inlined
def member_values(values: Ints, members: Ints, group: Record) -> tuple[Any, ...]:
    """Return the `values (features,)` of a group's members, as a tuple of eight.

    A loop can keep a tuple in registers. In a smaller group, the last member's value is repeated.
    """
    first, last = group.first_member, group.first_member + group.n_members - 1
    return (
        values[members[first]], values[members[min(first + 1, last)]],
        values[members[min(first + 2, last)]], values[members[min(first + 3, last)]],
        values[members[min(first + 4, last)]], values[members[min(first + 5, last)]],
        values[members[min(first + 6, last)]], values[members[last]],
    )  # fmt: skip


@subroutine
def pack_bins(bins: BinnedRows, sample: Sample, tree: Record, block: int) -> None:
    """Fill `sample.words` for the sampled rows of one block, in every dense group.

    A word is `Σ bin << shift` over the group's features.
    """
    start, stop = sample.starts[block], sample.starts[block + 1]
    listed = sample.rows[start:stop]
    for number in range(tree.n_groups):
        group, words = sample.groups[number], sample.words[number, start:stop]
        locations = member_values(bins.location, sample.members, group)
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
