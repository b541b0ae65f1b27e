"""Sending binned rows down a tree, to their leaves.

`splits` holds SPLIT records. A row in bin `b` of a split's feature takes the branch
`branches[split.start + b]`.
"""

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Indices, Ints
from ternplug.compute.kernels import inlined, subroutine
from ternplug.encoding.binned import NARROW, BinnedRows, bin_of
from ternplug.tree.partition import partition
from ternplug.tree.state import Records


@subroutine
def route_by_level(
    bins: BinnedRows, splits: Records, branches: Bytes, first_row: int, leaves: Indices
) -> None:
    """Fill `leaves (rows,)` for the rows from `first_row` on, in an oblivious tree.

    Each level's branch is one digit of the leaf's number, lowest first. Levels of 3, 2 and 3
    branches have the place values 1, 3 and 6, so the branches 2, 0 and 1 lead to leaf 8.
    """
    for row in range(len(leaves)):
        leaves[row] = 0
    place = 1
    for index in range(len(splits)):
        stop = splits[index + 1].start if index + 1 < len(splits) else len(branches)
        table = branches[splits[index].start : stop]
        _add_digits(bins, splits[index].feature, table, np.uint32(place), first_row, leaves)
        place *= splits[index].n_branches


@inlined
def _add_digits(
    bins: BinnedRows, feature: int, branch_of_bin: Bytes, place: np.uint32, first_row: int,
    leaves: Indices,
) -> None:  # fmt: skip
    """Add `place * branch_of_bin[bin]` to `leaves (rows,)`, for each row's bin in `feature`.

    Most splits are one or two thresholds on bins of one byte. Those rows are compared with the
    thresholds, which vectorises, as a lookup would not.
    """
    low = high = len(branch_of_bin)  # These become the first bins of branches 1 and 2.
    ascends = branch_of_bin[0] == 0
    for index in range(len(branch_of_bin) - 1, 0, -1):
        ascends &= branch_of_bin[index - 1] <= branch_of_bin[index]
        low = index if branch_of_bin[index] >= 1 else low
        high = index if branch_of_bin[index] == 2 else high
    if ascends and bins.block[feature] == NARROW:
        own = bins.narrow[bins.location[feature], first_row:]
        first, second, nothing = np.uint32(low), np.uint32(high), np.uint32(0)
        for row in range(len(leaves)):
            leaves[row] += place if own[row] >= first else nothing
            leaves[row] += place if own[row] >= second else nothing
    else:
        for row in range(len(leaves)):
            leaves[row] += place * branch_of_bin[bin_of(bins, feature, first_row + row)]


@subroutine
def route_by_node(
    bins: BinnedRows, splits: Records, branches: Bytes, children: NDArray[np.int32], first_row: int,
    leaves: Indices, scratch: tuple[Indices, Indices, Indices], slices: Ints,
) -> None:  # fmt: skip
    """Fill `leaves (rows,)` for the rows from `first_row` on, in a node-by-node tree.

    The rows are partitioned split by split, so that each split touches only its own.
    `children (splits, 3)` holds a later split or `~leaf`. Each array of `scratch` is at least as
    long as `leaves`. `slices` is scratch too, with a row of two for each split, and at least one.
    """
    indices, second, third = scratch
    for row in range(len(leaves)):
        indices[row], leaves[row] = row, 0
    slices[0, 0], slices[0, 1] = 0, len(leaves)
    for index in range(len(splits)):
        start, stop, feature = slices[index, 0], slices[index, 1], splits[index].feature
        own, table = indices[start:stop], branches[splits[index].start :]
        if bins.block[feature] == NARROW:
            narrow = bins.narrow[bins.location[feature], first_row:]
            n_second, n_third = partition(own, second, third, narrow, 0, 0xFF, table)
        else:
            # Until a row has its leaf, its place in `leaves` can hold its bin.
            for row in own:
                leaves[row] = bin_of(bins, feature, first_row + row)
            n_second, n_third = partition(own, second, third, leaves, 0, 0xFFFF, table)
        bounds = start, stop - n_second - n_third, stop - n_third, stop
        for branch in range(splits[index].n_branches):
            child = children[index, branch]
            if child > 0:
                slices[child, 0], slices[child, 1] = bounds[branch], bounds[branch + 1]
            else:
                for row in indices[bounds[branch] : bounds[branch + 1]]:
                    leaves[row] = ~child
