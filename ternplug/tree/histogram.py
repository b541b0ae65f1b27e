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
from ternplug.encoding.binned import SPARSE, WIDE, BinnedRows, first_entry
from ternplug.tree.packing import GROUP_SIZE, member_values
from ternplug.tree.state import NONE, Nodes, Record, Records, Sample
from ternplug.tree.tuning import PREFETCH_DISTANCE


@subroutine
def build_histograms(
    bins: BinnedRows, sample: Sample, nodes: Nodes, features: Records, tree: Record, number: int,
    part: int, positions: Indices,
) -> None:  # fmt: skip
    """Fill the entries of group `number` in the histograms of one part of the nodes that are built.

    The rows of those nodes, one node after another, are cut into `tree.n_parts` parts of about one
    length, at the ends of blocks. If a node began in an earlier part, this part's rows of it are
    summed in `nodes.spares[part]`, for `add_spares`. `positions` is scratch.
    """
    group, n_blocks, n_built = sample.groups[number], len(nodes.slices), 0
    for node in nodes.open[: tree.n_open]:
        n_built += (nodes.table[node].n_rows + 1) * nodes.table[node].is_built
    low, high = part * n_built // tree.n_parts, (part + 1) * n_built // tree.n_parts
    spare_slot = NONE
    blocks_per_pass = max(HISTOGRAM_ROWS_PER_PASS * n_blocks // (sample.starts[n_blocks] + 1), 1)
    for first_of_pass in range(0, n_blocks, blocks_per_pass):
        before = 0
        for node in nodes.open[: tree.n_open]:
            # A node counts for one more than its rows, so that even an empty one is in some part.
            size, slot = nodes.table[node].n_rows + 1, nodes.table[node].slot
            if not nodes.table[node].is_built:
                continue
            start, before = before, before + size
            if max(start, low) >= min(before, high):
                continue
            spare_slot = slot if start < low else spare_slot
            histogram = nodes.spares[part] if start < low else nodes.histograms[slot]
            for pack in range(0 if first_of_pass else len(histogram)):
                entries = histogram[pack, group.first_entry :]
                for entry in range(group.n_entries):
                    entries[entry] = 0
            block = max((low - start) * n_blocks // size, first_of_pass)
            stop = min((high - start) * n_blocks // size, first_of_pass + blocks_per_pass, n_blocks)
            while block < stop:
                block, n_listed = _list_rows(nodes, node, block, stop, positions)
                _add_rows(histogram, bins, sample, features, number, positions, n_listed)
    if number == 0:
        nodes.spare_slots[part] = spare_slot


@inlined
def _list_rows(
    nodes: Nodes, node: int, first_block: int, stop_block: int, positions: Indices
) -> tuple[int, int]:
    """Copy a node's rows into `positions`, from as many of these blocks as there is room for.

    Return the first block that was left, and the number of rows. With one list for many blocks, the
    loop that adds them can look further ahead.
    """
    n_listed = 0
    for block in range(first_block, stop_block):
        own = nodes.indices[nodes.slices[block, node, 0] : nodes.slices[block, node, 1]]
        if n_listed + len(own) + PREFETCH_DISTANCE > len(positions):
            return block, n_listed
        listed = positions[n_listed:]
        for index in range(len(own)):
            listed[index] = own[index]
        n_listed += len(own)
    return stop_block, n_listed


@subroutine
def _add_rows(
    histogram: NDArray[Any], bins: BinnedRows, sample: Sample, features: Records, number: int,
    positions: Indices, n_rows: int,
) -> None:  # fmt: skip
    """Add the first `n_rows` of `positions` to `histogram (packs, entries)`, in group `number`."""
    group, words = sample.groups[number], sample.words[number]
    offsets, n_features = member_values(features["offset"], sample.members, group), group.n_members
    for pack in range(len(histogram)):
        entries, values = histogram[pack], sample.packs[pack]
        # With a constant number of features, the loop needs no test between them.
        if group.block == SPARSE:
            _add_sparse(entries, bins, sample, features, number, values, positions[:n_rows])
        elif group.block == WIDE:
            _add(entries, offsets, n_features, 16, words, values, positions, n_rows)
        elif n_features == 8:
            _add(entries, offsets, 8, 8, words, values, positions, n_rows)
        elif n_features == 7:
            _add(entries, offsets, 7, 8, words, values, positions, n_rows)
        elif n_features == 6:
            _add(entries, offsets, 6, 8, words, values, positions, n_rows)
        else:
            _add(entries, offsets, min(n_features, 5), 8, words, values, positions, n_rows)


@inlined
def _add(
    histogram: NDArray[Any], offsets: tuple[int, ...], n_features: int, bits: int,
    words: NDArray[np.uint64], values: NDArray[Any], positions: Indices, n_rows: int,
) -> None:  # fmt: skip
    """Add some rows to one pack's `histogram (entries,)`, in each feature of a dense group.

    For each `i` in the first `n_rows` of `positions`, and for the group's `k`-th feature, this does

        histogram[offsets[k] + (words[i] >> k * bits & mask)] += values[i]

    `words` and `values` are `(sample,)`, and a bin has `bits` bits. A node's rows lie far apart in
    them, so both are prefetched. The positions are unsigned, which spares numba's test for negative
    ones.
    """
    shift, mask, later = np.uint64(bits), np.uint64((1 << bits) - 1), positions[PREFETCH_DISTANCE:]
    for index in range(n_rows):
        prefetch(words, later[index])
        prefetch(values, later[index])
        word, value = words[positions[index]], values[positions[index]]
        for place in range(GROUP_SIZE):
            if place == n_features:
                break
            histogram[np.uint64(offsets[place]) + (word & mask)] += value
            word >>= shift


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
def add_spares(nodes: Nodes, first_entry: int, stop_entry: int) -> None:
    """Add the rows that were summed apart to their nodes' histograms, in a span of the entries."""
    for part in range(len(nodes.spares)):
        for pack in range(0 if nodes.spare_slots[part] == NONE else nodes.spares.shape[1]):
            spare = nodes.spares[part, pack, first_entry:stop_entry]
            own = nodes.histograms[nodes.spare_slots[part], pack, first_entry:]
            for entry in range(len(spare)):
                own[entry] += spare[entry]


@subroutine
def subtract_histograms(nodes: Nodes, n_open: int, first_entry: int, stop_entry: int) -> None:
    """Subtract each built node's histogram from its parent's, in a span of the entries.

    The largest child has inherited the parent's slot, so what is left there is its own histogram.
    """
    for index in range(n_open):
        node = nodes.table[nodes.open[index]]
        for pack in range(0 if node.subtracts_from == NONE else nodes.histograms.shape[1]):
            built = nodes.histograms[node.slot, pack, first_entry:stop_entry]
            inherited = nodes.histograms[node.subtracts_from, pack, first_entry:]
            for entry in range(len(built)):
                inherited[entry] -= built[entry]
