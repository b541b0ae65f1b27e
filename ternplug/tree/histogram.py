"""Histograms: for each open node, the sum of its rows' packs in each bin of each feature.

Features go in groups whose bins fill one 64-bit word, so that one load serves up to eight
additions, and a group's histogram for one node stays in the first cache. A group is one thread's
task. Of each node's children the largest is not built: it is its parent less its siblings.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Indices, Ints, Mask
from ternplug.kernels import inlined, merged, subroutine
from ternplug.tree.state import GROUP_SIZE, NONE, Nodes, Record, Records, Rows, Sample

_NARROW_BITS, _WIDE_BITS = 8, 16


def count_groups(n_features: int, n_threads: int) -> int:
    """The most that `group_features` can make."""
    return min(n_features, 2 * n_features // GROUP_SIZE + 2 * n_threads)


@subroutine
def group_features(
    features: Records, in_tree: Mask, n_threads: int, groups: Ints, tree: Record
) -> None:
    """Deal the tree's features out in turn, so that each thread gets equal groups of them."""
    first = 0
    for bits in (_NARROW_BITS, _WIDE_BITS):
        is_narrow, count = bits == _NARROW_BITS, 0
        for index in range(len(features)):
            count += in_tree[index] and (features[index].location >= 0) == is_narrow
        n_groups = min(count, -(-count * bits // (64 * n_threads)) * n_threads)
        dealt = 0
        for index in range(len(features)):
            feature = features[index]
            if in_tree[index] and (feature.location >= 0) == is_narrow:
                feature.group, place = first + dealt % n_groups, dealt // n_groups
                feature.shift, feature.mask = place * bits, (1 << bits) - 1
                groups[feature.group, 0], groups[feature.group, 1 + place] = 1 + place, index
                dealt += 1
        first += n_groups
        if is_narrow:
            tree.n_narrow_groups = first
    tree.n_groups = first


@merged
def members_of(sample: Sample, group: int) -> Ints:
    return sample.groups[group, 1 : 1 + sample.groups[group, 0]]


@inlined
def _eight(features: Records, members: Ints) -> tuple[Any, ...]:
    """As a tuple, whose fields a loop keeps in registers. The last fills the spare places."""
    last = len(members) - 1
    return (
        features[members[0]], features[members[min(1, last)]],
        features[members[min(2, last)]], features[members[min(3, last)]],
        features[members[min(4, last)]], features[members[min(5, last)]],
        features[members[min(6, last)]], features[members[min(7, last)]],
    )  # fmt: skip


@subroutine
def pack_bins(rows: Rows, sample: Sample, features: Records, tree: Record, block: int) -> None:
    """Fill `sample.bins` for a block's sampled rows."""
    start, stop = sample.starts[block], sample.starts[block + 1]
    listed = sample.rows[start:stop]
    for group in range(tree.n_groups):
        members, words = members_of(sample, group), sample.bins[group, start:stop]
        if group < tree.n_narrow_groups:
            a, b, c, d, e, f, g, h = _eight(features, members)
            locations = (
                a.location, b.location, c.location, d.location,
                e.location, f.location, g.location, h.location,
            )  # fmt: skip
            for index in range(len(listed)):
                word = np.uint64(0)
                for place in range(GROUP_SIZE):
                    row_bin = np.uint64(rows.narrow[np.uint64(locations[place]), listed[index]])
                    word |= row_bin << np.uint64(_NARROW_BITS * place)
                words[index] = word
        else:
            for index in range(len(listed)):
                word = np.uint64(0)
                for member in members:
                    row_bin = np.uint64(rows.wide[~features[member].location, listed[index]])
                    word |= row_bin << np.uint64(features[member].shift)
                words[index] = word


@subroutine
def build_histograms(
    sample: Sample, nodes: Nodes, features: Records, tree: Record, group: int
) -> None:
    """Sum one group's histograms for the open nodes that are built from their rows."""
    members, words = members_of(sample, group), sample.bins[group]
    a, b, c, d, e, f, g, h = _eight(features, members)
    offsets = a.offset, b.offset, c.offset, d.offset, e.offset, f.offset, g.offset, h.offset
    for node in nodes.open[: tree.n_open]:
        for pack in range(len(sample.packs) if nodes.table[node].is_built else 0):
            histogram = nodes.histograms[nodes.table[node].slot, pack]
            for member in members:
                entries = histogram[features[member].offset :]
                for entry in range(features[member].n_bins):
                    entries[entry] = 0
            for block in range(len(nodes.slices)):
                own = nodes.indices[0, nodes.slices[block, node, 0] : nodes.slices[block, node, 1]]
                values = sample.packs[pack]
                if group < tree.n_narrow_groups:
                    _add(histogram, offsets, len(members), words, values, own, _NARROW_BITS)
                else:
                    _add(histogram, offsets, len(members), words, values, own, _WIDE_BITS)


@inlined
def _add(
    histogram: NDArray[Any],
    offsets: tuple[int, ...],
    n_features: int,
    words: NDArray[np.uint64],
    values: NDArray[Any],
    indices: Indices,
    bits: int,
) -> None:
    shift, mask = np.uint64(bits), np.uint64((1 << bits) - 1)
    for position in range(len(indices)):
        word, value = words[indices[position]], values[indices[position]]
        for place in range(GROUP_SIZE):
            if place == n_features:
                break
            histogram[np.uint64(offsets[place]) + (word & mask)] += value
            word >>= shift


@subroutine
def subtract_histograms(nodes: Nodes, feature: Record, n_open: int) -> None:
    """Take each built node from its parent's histogram, which its largest sibling has inherited."""
    for index in range(n_open):
        node = nodes.table[nodes.open[index]]
        for pack in range(0 if node.subtracts_from == NONE else nodes.histograms.shape[1]):
            built = nodes.histograms[node.slot, pack, feature.offset :]
            inherited = nodes.histograms[node.subtracts_from, pack, feature.offset :]
            for entry in range(feature.n_bins):
                inherited[entry] -= built[entry]
