"""Histograms, which hold the sum of an open node's packs in each bin of each feature.

    histograms[node.slot, pack, feature.offset + bin] = Σ packs[pack, row]

The sum is over the node's sampled rows in that bin. The largest child of a node is not built from
its rows: its histogram is its parent's less those of its siblings.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Indices
from ternplug.compute.kernels import inlined, prefetch, subroutine
from ternplug.compute.sizes import HISTOGRAM_ROWS_PER_PASS
from ternplug.encoding.binned import NARROW, WIDE, BinnedRows, first_entry
from ternplug.tree.packing import GROUP_SIZE, member_values
from ternplug.tree.state import NONE, Nodes, Record, Records, Sample
from ternplug.tree.tuning import PREFETCHED_ROWS_PER_ROW


@subroutine
def build_histograms(
    bins: BinnedRows, sample: Sample, nodes: Nodes, features: Records, tree: Record, number: int
) -> None:
    """Fill the entries of group `number` in the histogram of each open node that `is_built`.

    A node's rows lie far apart in memory. So the sample is read in passes of a few blocks. All the
    nodes take their turn at those blocks, which stay in the L2 cache while the next are prefetched.
    """
    group, words, n_blocks = sample.groups[number], sample.words[number], len(nodes.slices)
    offsets = member_values(features["offset"], sample.members, group)
    blocks_per_pass = max(HISTOGRAM_ROWS_PER_PASS * n_blocks // (sample.starts[n_blocks] + 1), 1)
    for first in range(0, n_blocks, blocks_per_pass):
        stop = min(first + blocks_per_pass, n_blocks)
        ahead = np.uint64(sample.starts[stop])
        for node in nodes.open[: tree.n_open]:
            for pack in range(len(sample.packs) if nodes.table[node].is_built else 0):
                histogram, values = (
                    nodes.histograms[nodes.table[node].slot, pack],
                    sample.packs[pack],
                )
                entries = histogram[group.first_entry :]
                # The first pass clears the entries.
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
    """Add some rows to one pack's `histogram (entries,)`, in each feature of a dense group.

    For each position `i` in `indices`, and for the group's `k`-th feature, this does

        histogram[offsets[k] + (words[i] >> k * bits & mask)] += values[i]

    `words` and `values` are `(sample,)`, and a bin has `bits` bits. Meanwhile both arrays are
    prefetched from the position `ahead` on, and the position that was reached is returned. The
    indices are unsigned, which spares numba's test for negative ones.
    """
    shift, mask, n_features = np.uint64(bits), np.uint64((1 << bits) - 1), group.n_members
    for position in range(len(indices)):
        prefetch(words, ahead)
        prefetch(values, ahead)
        ahead += np.uint64(PREFETCHED_ROWS_PER_ROW)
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
    """Add some rows to one pack's `histogram (entries,)`, in each feature of a sparse group.

    Only the stored entries of the rows at `indices` are visited. Each moves its row's share of
    `values (sample,)` from the feature's default bin to its own. The total of all these rows is
    then added to every default bin.
    """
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
    """Subtract each built node's histogram from its parent's, in the entries of one group.

    The largest child has inherited the parent's slot, so what is left there is its own histogram.
    """
    for index in range(n_open):
        node = nodes.table[nodes.open[index]]
        for pack in range(0 if node.subtracts_from == NONE else nodes.histograms.shape[1]):
            built = nodes.histograms[node.slot, pack, group.first_entry :]
            inherited = nodes.histograms[node.subtracts_from, pack, group.first_entry :]
            for entry in range(group.n_entries):
                inherited[entry] -= built[entry]
