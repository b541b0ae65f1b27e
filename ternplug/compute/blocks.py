"""Sums of floats over rows, with the same bits however the rows are shared out.

A table is cut into blocks by its length alone. Each block is summed by itself, and the blocks' sums
are added in pairs, up a fixed binary tree. Seven blocks always add up as

    ((b0 + b1) + (b2 + b3)) + (b4 + b5) + b6

So a machine that holds a run of blocks need pass on only a few partial sums. For blocks 1 to 5,
those are `b1`, `b2 + b3` and `b4 + b5`.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from ternplug.arrays import Floats
from ternplug.compute.sizes import (
    MAX_ROWS_IN_ONE_SUM,
    MAX_SUM_BLOCK_ROWS,
    MIN_SUM_BLOCK_ROWS,
    SUM_BLOCK_ROW_MULTIPLE,
    TARGET_SUM_BLOCKS,
)


def rows_per_task(n_rows: int) -> int:
    """Return the length of a block, which is one task in the steps of a tree that go by rows."""
    n_multiples = -(-n_rows // (TARGET_SUM_BLOCKS * SUM_BLOCK_ROW_MULTIPLE))
    return min(max(n_multiples * SUM_BLOCK_ROW_MULTIPLE, MIN_SUM_BLOCK_ROWS), MAX_SUM_BLOCK_ROWS)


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

    def partial_sums(self, values: Iterable[Floats]) -> list[PartialSum]:
        """Return the fewest partial sums that stand for `values`, which has each block's sum."""
        return _merge_siblings(
            PartialSum(first_block=block, n_blocks=1, value=value)
            for block, value in enumerate(values, self.first)
        )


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
