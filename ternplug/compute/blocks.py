"""Sums of floats over rows, with the same bits however the rows are shared out.

A table is cut into blocks by its length alone. Each block is summed by itself, and the blocks' sums
are added in pairs, up a fixed binary tree. Seven blocks always add up as

    ((b0 + b1) + (b2 + b3)) + (b4 + b5) + b6

So a machine that holds a run of blocks need pass on only a few partial sums. For blocks 1 to 5,
those are `b1`, `b2 + b3` and `b4 + b5`.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import lean_kernel, merged
from ternplug.compute.sizes import (
    MAX_ROWS_IN_ONE_SUM,
    MAX_SUM_BLOCK_ROWS,
    MIN_SUM_BLOCK_ROWS,
    SUM_BLOCK_ROW_MULTIPLE,
    SUM_BLOCKS_RANGE,
    TARGET_SUM_BLOCK_ROWS,
)


@lru_cache
def rows_per_task(n_rows: int) -> int:
    """Return the length of a block, which is one task in each loop that goes by rows."""
    fewest, most = SUM_BLOCKS_RANGE
    n_blocks = min(max(1 << (abs(n_rows - 1) // TARGET_SUM_BLOCK_ROWS).bit_length(), fewest), most)
    n_multiples = -(-n_rows // (n_blocks * SUM_BLOCK_ROW_MULTIPLE))
    return min(max(n_multiples * SUM_BLOCK_ROW_MULTIPLE, MIN_SUM_BLOCK_ROWS), MAX_SUM_BLOCK_ROWS)


def shortened(values: Floats) -> Floats:
    """Return one block of `values (rows,)` if they are all equal, and otherwise all of them.

    Most tables have no weights. `block_of` then reads the same few from the cache every time.
    """
    is_constant = len(values) > MAX_SUM_BLOCK_ROWS and values.min() == values.max()
    return values[:MAX_SUM_BLOCK_ROWS] if is_constant else values


@merged
def block_of(values: Floats, first_row: int, n_rows: int) -> Floats:
    """Return `n_rows` of the `values` from `first_row` on. They may have been `shortened`."""
    start = first_row if first_row + n_rows <= len(values) else 0
    return values[start : start + n_rows]


class PartialSum(NamedTuple):
    """The sum over `n_blocks` consecutive blocks, which make up one node of the binary tree."""

    first_block: int
    n_blocks: int
    value: Floats


class Blocks(NamedTuple):
    """Some consecutive blocks of a table.

    Each has `size` rows, and `first` is the number of the first in the whole table. `slices` gives
    the rows of each block, counted from the start of that first one.
    """

    size: int
    first: int
    slices: list[slice]

    @classmethod
    def of(cls, n_rows: int, start: int = 0, stop: int | None = None) -> Self:
        """Return the blocks of the rows `start:stop` in a table. `start` must begin a block."""
        size = MAX_ROWS_IN_ONE_SUM if n_rows <= MAX_ROWS_IN_ONE_SUM else rows_per_task(n_rows)
        firsts = range(0, (n_rows if stop is None else stop) - start, size)
        return cls(size, start // size, [slice(row, row + size) for row in firsts])

    def partial_sums(self, values: Floats) -> list[PartialSum]:
        """Return the fewest partial sums that stand for `values (blocks, ...)`, in their place."""
        if len(values) == 1:
            return [PartialSum(self.first, 1, values[0])]
        n_covered = np.empty(len(values), np.int64)
        _add_siblings(values.reshape(len(values), -1), self.first, n_covered)
        return [
            PartialSum(self.first + block, count, values[block])
            for block, count in enumerate(n_covered.tolist())
            if count
        ]


@lean_kernel
def _add_siblings(sums: Floats, first_block: int, n_covered: Ints) -> None:
    """Add up `sums (blocks, entries)` in place, as far up the binary tree as these blocks reach.

    A sum is left in the place of its first block. `n_covered (blocks,)` gets the number of blocks
    in the sum at each place, or 0 if that has been added to another.
    """
    for block in range(len(sums)):
        n_covered[block] = 1
    width = 1
    while width < len(sums):
        for left in range(-first_block % (2 * width), len(sums) - 2 * width + 1, 2 * width):
            own, other = sums[left], sums[left + width]
            for entry in range(len(own)):
                own[entry] += other[entry]
            n_covered[left], n_covered[left + width] = 2 * width, 0
        width *= 2


def _merge_siblings(parts: Iterable[PartialSum]) -> list[PartialSum]:
    """Return consecutive parts, with each pair of siblings in the tree replaced by their parent."""
    stack: list[PartialSum] = []
    for first, n_blocks, value in parts:
        # A part is a right child if its first block is an odd multiple of its length.
        while stack and stack[-1].n_blocks == n_blocks and first & n_blocks:
            value = stack.pop().value + value
            first, n_blocks = first - n_blocks, 2 * n_blocks
        stack.append(PartialSum(first, n_blocks, value))
    return stack


def total(parts: list[PartialSum]) -> Floats:
    """Return the sum over a whole table, from all its partial sums in the order of the rows."""
    if len(parts) == 1:
        return parts[0].value
    first, *others = (part.value for part in _merge_siblings(parts))
    return sum(others, first)
