"""Reading a two-dimensional array of numbers as a whole, in blocks that stay in the cache."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Numbers
from ternplug.compute.sizes import TRANSPOSE_BLOCK_CELLS, TRANSPOSE_MIN_ROWS
from ternplug.compute.workers import Workers
from ternplug.data.columns import Markers, to_float32
from ternplug.data.table import Extremes


def by_column(cells: NDArray[Any], markers: Markers, n_threads: int) -> Numbers:
    """Return the cells as float32 `(columns, rows)`, with NaN for the markers.

    Cells that need no change are not copied, since the copy would be most of a fit's memory.
    """
    if cells.dtype == np.float32 and cells.flags.aligned and not markers:
        view = cells.T
        view.flags.writeable = False
        return view
    # A single row would take longer to hand out than to copy.
    if cells.size <= TRANSPOSE_BLOCK_CELLS:
        return to_float32(cells.T, markers)
    columns = np.empty(cells.shape[::-1], np.float32)
    with Workers(n_threads) as workers:
        workers.map(
            lambda rows: to_float32(cells[rows].T, markers, columns[:, rows]), _blocks(columns)
        )
    return columns


def has_nan(columns: Numbers, n_threads: int) -> bool:
    """Return whether any of `columns (columns, rows)` is NaN."""
    if columns.size <= TRANSPOSE_BLOCK_CELLS or n_threads == 1:
        # The minimum is NaN if any number is, and finding it needs no array of flags.
        return math.isnan(np.minimum.reduce(columns, axis=None, initial=0))
    with Workers(n_threads) as workers:
        return any(workers.map(lambda rows: has_nan(columns[:, rows], 1), _blocks(columns)))


def extremes_by_column(columns: Numbers, workers: Workers) -> list[Extremes]:
    """Return the extremes of each of `columns (columns, rows)`, which has some rows."""

    def of_block(rows: slice) -> list[Numbers]:
        block = np.ascontiguousarray(columns[:, rows])
        return [np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1), block.min(axis=1)]

    lows, highs, spread = np.stack(workers.map(of_block, _blocks(columns)), axis=2)
    low, high = np.fmin.reduce(lows, 1, initial=np.inf), np.fmax.reduce(highs, 1, initial=-np.inf)
    return list(map(Extremes, low.tolist(), high.tolist(), np.isnan(spread).any(axis=1).tolist()))


def _blocks(columns: Numbers) -> list[slice]:
    n_columns, n_rows = columns.shape
    step = max(TRANSPOSE_BLOCK_CELLS // max(n_columns, 1), TRANSPOSE_MIN_ROWS)
    return [slice(first, first + step) for first in range(0, n_rows, step)]
