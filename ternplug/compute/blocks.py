"""Sums of floats over rows, with the same bits however the rows are shared out.

A table is cut into blocks by its length alone. Each block is summed in order, and the blocks are
added up a fixed binary tree. So whoever holds a run of blocks can pass on a few partial sums.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

from ternplug.arrays import Floats

_MIN_BLOCKS, _FEWEST_ROWS = 4, 1024
MOST_ROWS = 32768  # in a block, which then fits the second cache
_VECTOR = 64  # rows; a loop's last few, which it takes one by one, are then the table's last
_ONE_SUM = 8192  # a table of up to so many rows is not worth several calls


def rows_per_task(n_rows: int) -> int:
    """In the steps of growing a tree that go by rows."""
    return min(max(-(-n_rows // (_MIN_BLOCKS * _VECTOR)) * _VECTOR, _FEWEST_ROWS), MOST_ROWS)


class PartialSum(NamedTuple):
    first_block: int
    n_blocks: int
    value: Floats


class Blocks(NamedTuple):
    """Some consecutive blocks of a table."""

    size: int
    first: int
    slices: list[slice]  # of the rows in these blocks

    @classmethod
    def of(cls, n_rows: int, start: int = 0, stop: int | None = None) -> Self:
        """Those from the row `start`, which begins one, in a table of `n_rows`."""
        size = _ONE_SUM if n_rows <= _ONE_SUM else rows_per_task(n_rows)
        firsts = range(0, (n_rows if stop is None else stop) - start, size)
        return cls(size, start // size, [slice(row, row + size) for row in firsts])

    def partial_sums(self, values: Iterable[Floats]) -> list[PartialSum]:
        """Of one value for each block."""
        return merged(PartialSum(at, 1, value) for at, value in enumerate(values, self.first))


def merged(parts: Iterable[PartialSum]) -> list[PartialSum]:
    """Consecutive parts, with each pair of siblings in the tree replaced by their parent."""
    stack: list[PartialSum] = []
    for first, n_blocks, value in parts:
        while stack and stack[-1].n_blocks == n_blocks and first & n_blocks:
            first, n_blocks, value = first - n_blocks, 2 * n_blocks, stack.pop().value + value
        stack.append(PartialSum(first, n_blocks, value))
    return stack


def total(parts: list[PartialSum]) -> Floats:
    """Of all the parts of a table, in order."""
    if len(parts) == 1:
        return parts[0].value
    first, *others = (part.value for part in merged(parts))
    return sum(others, first)
