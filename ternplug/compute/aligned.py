"""Arrays that begin at a line of the cache, so that no load of a vector spans two lines."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

# To align a smaller array would take longer than it saves.
_FEW_ENTRIES = 256


def aligned_empty(shape: tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
    """Return an array that starts at the beginning of a 64-byte cache line."""
    if (n_entries := math.prod(shape)) < _FEW_ENTRIES:
        return np.empty(shape, kind)
    n_bytes = n_entries * np.dtype(kind).itemsize
    spare = np.empty(n_bytes + 64, np.uint8)
    return spare[-spare.ctypes.data % 64 :][:n_bytes].view(kind).reshape(shape)


def aligned_zeros(shape: tuple[int, ...], kind: DTypeLike) -> NDArray[Any]:
    """Return an `aligned_empty` array that is filled with zeros."""
    array = aligned_empty(shape, kind)
    array.view(np.uint8).fill(0)
    return array
