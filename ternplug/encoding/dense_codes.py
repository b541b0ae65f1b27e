"""Numbering the distinct values of a column, or the distinct rows of several."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Indices, Ints
from ternplug.compute.kernels import lean_kernel
from ternplug.encoding.tuning import CODE_TABLE_PLACES_PER_ROW


def dense_codes(values: NDArray[Any]) -> Indices:
    """Return a code for each value, from 0 in order of first appearance. NaN is a value too."""
    if (
        values.dtype.kind == "u"
        and len(values)
        and (n_values := int(values.max()) + 1) <= _room(len(values))
    ):
        # A table with a place for each value is several times quicker than hashing.
        codes = values.astype(np.uint32)
        _renumber(codes, np.zeros(n_values, np.uint32))
        return codes
    return pd.factorize(values, use_na_sentinel=False)[0].astype(np.uint32)


def joint_codes(columns: Sequence[Indices]) -> Indices:
    """Return `dense_codes` of the rows of some columns of codes."""
    joint = columns[0]
    for codes in columns[1:]:
        joint = dense_codes(joint * np.uint64(int(codes.max()) + 1) + codes)
    return joint if len(columns) > 1 else dense_codes(joint)


def row_of_each(codes: Indices | Ints, n_codes: int) -> Indices:
    """Return the position of one row with each code. Every code must occur."""
    rows = np.empty(n_codes, np.uint32)
    rows[codes] = np.arange(len(codes), dtype=np.uint32)
    return rows


def _room(n_rows: int) -> int:
    return min(CODE_TABLE_PLACES_PER_ROW * n_rows, np.iinfo(np.uint32).max)


@lean_kernel
def _renumber(codes: Indices, numbers: Indices) -> None:
    """Number `codes (rows,)` in place by first appearance.

    `numbers (codes,)` must come zeroed, and is left with each code's number plus 1.
    """
    n_numbered = 0
    for row in range(len(codes)):
        if numbers[codes[row]] == 0:
            n_numbered += 1
            numbers[codes[row]] = n_numbered
        codes[row] = numbers[codes[row]] - 1
