"""Sending binned rows down a tree, to their leaves.

`splits` holds SPLIT records. A row in bin `b` of a split's feature takes the branch
`branches[split.start + b]`.

Each branch has a *step*, and a row's leaf is the sum of a first number and the steps on its path.
In an oblivious tree, levels of 3, 2 and 3 branches have the place values 1, 3 and 6, so the
branches 2, 0 and 1 lead to leaf 8. In other trees, a row at a split has the number of the leaf that
branch 0 would lead it to, at this split and at all below. So no two splits of one depth have the
same number, and the step of branch 0 is always 0.

A *sweep* puts every split to every row, as one comparison for each run of bins that share a step.
That takes dozens of rows in an instruction, and so beats a *walk* along each row's own path, unless
the runs are very many.
"""

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bins, Bytes, Indices, Ints
from ternplug.compute.kernels import inlined, lean_kernel, subroutine
from ternplug.compute.sizes import COMPARISONS_PER_LOOKUP, ROUTING_CHUNK_ROWS
from ternplug.compute.team import Team, share_out
from ternplug.compute.workers import Workers
from ternplug.encoding.binned import NARROW, SPARSE, BinnedRows, bin_of
from ternplug.tree.state import NONE, Records

# These are the columns of `paths`, which has a row for each split. `_STEPS` and `_SUCCESSORS` each
# begin three columns, one for each branch. At a leaf, the successor is past the last split.
_NUMBER, _STEPS, _SUCCESSORS, _N_PATH_COLUMNS = 0, 1, 4, 7
# These are the columns of `runs`. The bins of a run are from `_LOW` to `_LOW + _SPAN`.
_SPLIT, _LOW, _SPAN, _STEP, _N_RUN_COLUMNS = range(5)
_MAX_SWEPT_LEAVES = 1 << 16
_BINS_PER_VECTOR = 16
_NUMBERS_PER_LINE = 32


def route(
    bins: BinnedRows,
    splits: Records,
    branches: Bytes,
    children: NDArray[np.int32],
    n_leaves: int,
    leaves: Indices,
    workers: Workers,
) -> None:
    """Fill `leaves (rows,)`. An oblivious tree has no `children`, and others as in `NodeTree`."""
    size, team = workers.row_tasks(len(leaves))
    paths = np.empty((len(splits), _N_PATH_COLUMNS), np.int64)
    n_levels = n_leaves.bit_length() if n_leaves <= _MAX_SWEPT_LEAVES else 0
    runs = np.empty((n_levels * COMPARISONS_PER_LOOKUP, _N_RUN_COLUMNS), np.int64)
    scratch = np.empty((team.size, ROUTING_CHUNK_ROWS + _NUMBERS_PER_LINE), np.uint16)
    _route(team, size, bins, splits, branches, children, paths, runs, scratch, leaves)


@lean_kernel
def _route(
    team: Team, size: int, bins: BinnedRows, splits: Records, branches: Bytes,
    children: NDArray[np.int32], paths: Ints, runs: Ints, scratch: NDArray[np.uint16],
    leaves: Indices,
) -> None:  # fmt: skip
    """Fill `leaves (rows,)` in blocks of `size` rows, by a sweep if its `runs` have room enough.

    `paths`, `runs` and `scratch (threads, rows of a chunk)` are overwritten.
    """
    _trace_paths(splits, children, paths)
    n_runs = _list_runs(bins, splits, branches, paths, runs)
    n_blocks, is_oblivious = -(-len(leaves) // size), len(children) == 0
    if n_runs == NONE:
        share_out(team, n_blocks, _walk, (size, bins, splits, branches, paths, leaves))
    else:
        arguments = size, bins, splits, paths, runs[:n_runs], is_oblivious, scratch, leaves
        share_out(team, n_blocks, _sweep, arguments)


@inlined
def _trace_paths(splits: Records, children: NDArray[np.int32], paths: Ints) -> None:
    """Fill `paths` with each split's number, and with the step and the successor of each branch."""
    place = 1
    for index in range(0 if len(children) else len(splits)):
        paths[index, _NUMBER] = 0
        for branch in range(3):
            paths[index, _STEPS + branch] = branch * place
            paths[index, _SUCCESSORS + branch] = index + 1
        place *= splits[index].n_branches
    for index in range(len(children) - 1, -1, -1):  # Children come after their parents.
        for branch in range(splits[index].n_branches):
            child = np.int64(children[index, branch])
            number = paths[child, _NUMBER] if child > 0 else ~child
            if branch == 0:
                paths[index, _NUMBER] = number
            paths[index, _STEPS + branch] = number - paths[index, _NUMBER]
            paths[index, _SUCCESSORS + branch] = child if child > 0 else len(splits)


@inlined
def _list_runs(bins: BinnedRows, splits: Records, branches: Bytes, paths: Ints, runs: Ints) -> int:
    """Fill `runs` with the runs of bins that take a step, split by split, and return their number.

    Return NONE if there is no room for them all, or if a feature is sparse.
    """
    n_runs = 0
    for index in range(len(splits)):
        if bins.block[splits[index].feature] == SPARSE:
            return NONE
        stop = splits[index + 1].start if index + 1 < len(splits) else len(branches)
        table, low = branches[splits[index].start : stop], 0
        n_bins = min(len(table), 256 if bins.block[splits[index].feature] == NARROW else 65536)
        while low < n_bins:
            high = _end_of_run(table[:n_bins], low)
            if table[low]:
                if n_runs == len(runs):
                    return NONE
                run, n_runs = runs[n_runs], n_runs + 1
                run[_SPLIT], run[_LOW], run[_SPAN] = index, low, high - 1 - low
                run[_STEP] = paths[index, _STEPS + table[low]]
            low = high
    return n_runs


@inlined
def _end_of_run(table: Bytes, start: int) -> int:
    """Return the first place after `start` at which `table` has another value, or its length."""
    stop = start + 1
    while stop + _BINS_PER_VECTOR <= len(table):
        differences = np.uint8(0)
        for offset in range(_BINS_PER_VECTOR):
            differences |= table[np.uint64(stop + offset)] ^ table[start]
        if differences:
            break
        stop += _BINS_PER_VECTOR
    while stop < len(table) and table[np.uint64(stop)] == table[start]:
        stop += 1
    return stop


@subroutine
def _sweep(
    block: int, thread: int, size: int, bins: BinnedRows, splits: Records, paths: Ints, runs: Ints,
    is_oblivious: bool, scratch: NDArray[np.uint16], leaves: Indices,
) -> None:  # fmt: skip
    """Fill one block of `leaves`, by putting each of the `runs` to a chunk of rows at a time."""
    stop, first_number = (
        min((block + 1) * size, len(leaves)),
        paths[0, _NUMBER] if len(paths) else 0,
    )
    # A vector that spanned two lines of the cache would take twice as long to store.
    aligned = scratch[thread, -np.int64(scratch.ctypes.data) // 2 % _NUMBERS_PER_LINE :]
    for start in range(block * size, stop, ROUTING_CHUNK_ROWS):
        numbers = aligned[: min(stop - start, ROUTING_CHUNK_ROWS)]
        for row in range(len(numbers)):
            numbers[row] = first_number
        for index in range(len(runs)):
            run = runs[index]
            feature, number = splits[run[_SPLIT]].feature, paths[run[_SPLIT], _NUMBER]
            if bins.block[feature] == NARROW:
                _step(
                    numbers, number, is_oblivious, run, bins.narrow[bins.location[feature], start:]
                )
            else:
                _step(numbers, number, is_oblivious, run, bins.wide[bins.location[feature], start:])
        own = leaves[start:]
        for row in range(len(numbers)):
            own[row] = numbers[row]


@inlined
def _step(
    numbers: NDArray[np.uint16], number: int, is_oblivious: bool, run: Ints, row_bins: Bins
) -> None:
    """Add the run's step to the `numbers (rows,)` of those rows at its split that have its bins.

    All arithmetic wraps around at 16 bits, which also makes one comparison test both ends of the
    run.
    """
    low, span, step = np.uint16(run[_LOW]), np.uint16(run[_SPAN]), np.uint16(run[_STEP])
    mask, wanted = np.uint16(0 if is_oblivious else 0xFFFF), np.uint16(number)
    for row in range(len(numbers)):
        is_here = np.uint16(numbers[row] & mask) == wanted
        takes_step = is_here & (np.uint16(np.int64(row_bins[row]) - low & 0xFFFF) <= span)
        numbers[row] = np.int64(numbers[row]) + (step if takes_step else np.uint16(0)) & 0xFFFF


@subroutine
def _walk(
    block: int, _thread: int, size: int, bins: BinnedRows, splits: Records, branches: Bytes,
    paths: Ints, leaves: Indices,
) -> None:  # fmt: skip
    """Fill one block of `leaves`, by following each row's own path."""
    for row in range(block * size, min((block + 1) * size, len(leaves))):
        number, index = paths[0, _NUMBER], 0
        while index < len(splits):
            split, path = splits[np.uint64(index)], paths[np.uint64(index)]
            branch = branches[np.uint64(split.start) + bin_of(bins, split.feature, row)]
            number, index = number + path[_STEPS + branch], path[_SUCCESSORS + branch]
        leaves[row] = number
