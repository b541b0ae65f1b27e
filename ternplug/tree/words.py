"""The bins of a tree's sampled rows, several features to a 64-bit word.

Every level of the tree reads them. Packed, one load serves up to eight histogram updates, and the
rows that the sample left out take no room in the cache.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Indices, Ints
from ternplug.encoding.binned import BinnedRows
from ternplug.kernels import inlined, lean_kernel

NARROW_BITS, WIDE_BITS = 8, 16
MOST_PER_WORD = 64 // NARROW_BITS


class Words(NamedTuple):
    """Word `w` holds `features[bounds[w] : bounds[w + 1]]`, from its low bits up."""

    features: Ints
    bounds: Ints  # (words + 1,)
    n_narrow: int  # the first so many words hold narrow bins, and the others wide ones
    bins: NDArray[np.uint64]  # (words, sampled rows)

    @classmethod
    def pack(cls, bins: BinnedRows, features: Ints, rows: Indices) -> Self:
        is_narrow = bins.location[features] >= 0
        narrow, wide = features[is_narrow], features[~is_narrow]
        features = np.concatenate([narrow, wide])
        firsts = range(0, len(narrow), MOST_PER_WORD)
        bounds = [*firsts, *range(len(narrow), len(features), 64 // WIDE_BITS), len(features)]
        packed = np.empty((len(bounds) - 1, len(rows)), np.uint64)
        words = cls(features, np.array(bounds), len(firsts), packed)
        _pack(bins.narrow, bins.wide, bins.location[features], rows, *words[1:])
        return words


@inlined
def eight(values: NDArray[Any]) -> tuple[Any, ...]:
    """As a tuple, which a loop keeps in registers. The last value fills the spare places."""
    last = len(values) - 1
    return (
        values[0], values[min(1, last)], values[min(2, last)], values[min(3, last)],
        values[min(4, last)], values[min(5, last)], values[min(6, last)], values[min(7, last)],
    )  # fmt: skip


@lean_kernel
def _pack(
    narrow: Bytes,
    wide: NDArray[np.uint16],
    location: Ints,
    rows: Indices,
    bounds: Ints,
    n_narrow: int,
    words: NDArray[np.uint64],
) -> None:
    """Fill `words (words, sampled rows)`. `location` has a place for each feature in them."""
    for word in range(len(words)):
        places, packed = location[bounds[word] : bounds[word + 1]], words[word]
        if word < n_narrow:
            columns = eight(places)
            for index in range(len(rows)):
                bits = np.uint64(0)
                for field in range(MOST_PER_WORD):
                    row_bin = np.uint64(narrow[np.uint64(columns[field]), rows[index]])
                    bits |= row_bin << np.uint64(NARROW_BITS * field)
                packed[index] = bits
        else:
            for index in range(len(rows)):
                bits = np.uint64(0)
                for field in range(len(places)):
                    row_bin = np.uint64(wide[~places[field], rows[index]])
                    bits |= row_bin << np.uint64(WIDE_BITS * field)
                packed[index] = bits
