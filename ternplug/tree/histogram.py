"""Histograms: for each open node, the sum of its rows' packs in each bin of each feature.

Of each node's children the largest is not built: it is its parent less its siblings.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Indices
from ternplug.compute.kernels import inlined, prefetch, subroutine
from ternplug.encoding.binned import NARROW, WIDE, BinnedRows, first_entry
from ternplug.tree.packing import GROUP_SIZE, spread
from ternplug.tree.state import NONE, Nodes, Record, Records, Sample

_ROWS_PER_PASS = 8192  # of the sample


@subroutine
def build_histograms(
    bins: BinnedRows, sample: Sample, nodes: Nodes, features: Records, tree: Record, number: int
) -> None:
    """Sum one group's histograms for the open nodes that are built from their rows.

    A node's rows lie far apart. So all nodes take their turn at a few blocks, which stay in the
    second cache, while the next few are fetched.
    """
    group, words, n_blocks = sample.groups[number], sample.words[number], len(nodes.slices)
    offsets = spread(features["offset"], sample.members, group)
    n_together = max(_ROWS_PER_PASS * n_blocks // (sample.starts[n_blocks] + 1), 1)
    for first in range(0, n_blocks, n_together):
        stop = min(first + n_together, n_blocks)
        ahead = np.uint64(sample.starts[stop])
        for node in nodes.open[: tree.n_open]:
            for pack in range(len(sample.packs) if nodes.table[node].is_built else 0):
                histogram, values = (
                    nodes.histograms[nodes.table[node].slot, pack],
                    sample.packs[pack],
                )
                entries = histogram[group.first_entry :]
                for entry in range(0 if first else group.n_entries):
                    entries[entry] = 0
                for block in range(first, stop):
                    own = nodes.indices[
                        0, nodes.slices[block, node, 0] : nodes.slices[block, node, 1]
                    ]
                    if group.block == NARROW:
                        ahead = _add(histogram, offsets, group, words, values, own, 8, ahead)
                    elif group.block == WIDE:
                        ahead = _add(histogram, offsets, group, words, values, own, 16, ahead)
                    else:
                        _add_sparse(histogram, bins, sample, features, number, values, own)


@inlined
def _add(
    histogram: NDArray[Any], offsets: tuple[int, ...], group: Record, words: NDArray[np.uint64],
    values: NDArray[Any], indices: Indices, bits: int, ahead: np.uint64,
) -> np.uint64:  # fmt: skip
    """Unsigned indices spare the test for negative ones. Return how far it has fetched."""
    shift, mask, n_features = np.uint64(bits), np.uint64((1 << bits) - 1), group.n_members
    for position in range(len(indices)):
        prefetch(words, ahead)
        prefetch(values, ahead)
        ahead += np.uint64(3)  # about a third of the rows are in a node that is built
        word, value = words[indices[position]], values[indices[position]]
        for place in range(GROUP_SIZE):
            if place == n_features:
                break
            histogram[np.uint64(offsets[place]) + (word & mask)] += value
            word >>= shift
    return ahead


@subroutine
def _add_sparse(
    histogram: NDArray[Any], bins: BinnedRows, sample: Sample, features: Records, number: int,
    values: NDArray[Any], indices: Indices,
) -> None:  # fmt: skip
    """Every row counts in a feature's default bin, but for those that an entry moves out of it."""
    group = sample.groups[number]
    members = sample.members[group.first_member : group.first_member + group.n_members]
    total = histogram[group.first_entry] - histogram[group.first_entry]
    for index in indices:
        row, total = np.int64(sample.rows[index]), total + values[index]
        for entry in range(first_entry(bins, members[0], row), bins.row_starts[row + 1]):
            member = bins.entry_features[entry]
            if member > members[-1]:
                break
            if features[member].group == number:
                histogram[features[member].offset + bins.entry_bins[entry]] += values[index]
                histogram[features[member].offset + bins.location[member]] -= values[index]
    for member in members[: len(members) if len(indices) else 0]:
        histogram[features[member].offset + bins.location[member]] += total


@subroutine
def subtract_histograms(nodes: Nodes, group: Record, n_open: int) -> None:
    """Take each built node from its parent's histogram, which its largest sibling has inherited."""
    for index in range(n_open):
        node = nodes.table[nodes.open[index]]
        for pack in range(0 if node.subtracts_from == NONE else nodes.histograms.shape[1]):
            built = nodes.histograms[node.slot, pack, group.first_entry :]
            inherited = nodes.histograms[node.subtracts_from, pack, group.first_entry :]
            for entry in range(group.n_entries):
                inherited[entry] -= built[entry]
