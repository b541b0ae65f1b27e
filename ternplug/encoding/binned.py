"""Rows as bins: dense features a row of a block each, and sparse ones by the entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ternplug.arrays import Bins, Bytes, Indices, Ints
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.structs import Struct

NARROW, WIDE, SPARSE = range(3)
_MAX_SPARSE_FILL = 1 / 8  # the histograms of a fuller feature are built sooner from a dense block


class SparseBins(NamedTuple):
    """A feature whose other rows are all in one bin."""

    rows: Indices  # ascending
    bins: Bins
    default_bin: int


@dataclass(frozen=True, eq=False)
class BinnedRows(Struct):
    """A split reads one feature of many rows, so dense features are stored one after another.

    Sparse ones are stored by row (CSR), so that a node's histogram reads only its own rows.
    """

    block: Bytes  # (features,): NARROW, WIDE or SPARSE
    location: Ints  # (features,): the row of its dense block, or its default bin
    narrow: Bytes  # (features of up to 256 bins, rows)
    wide: NDArray[np.uint16]
    row_starts: Ints  # (rows + 1,): of the sparse entries
    entry_features: Indices  # ascending within a row
    entry_bins: NDArray[np.uint16]

    @property
    def n_rows(self) -> int:
        return self.narrow.shape[1]

    def with_own_location(self) -> Self:
        """Return the same bins with a copy of `location`, which the caller may then rewrite."""
        return replace(self, location=self.location.copy())

    def take(self, rows: Ints) -> Self:
        """The rows at these positions."""
        narrow, wide = self.narrow.take(rows, axis=1), self.wide.take(rows, axis=1)
        return type(self)(self.block, self.location, narrow, wide, *_entries(self._stored()[rows]))

    def select(self, features: Ints) -> Self:
        """The features at these ascending positions. The dense blocks are shared."""
        dense = self.block[features], self.location[features], self.narrow, self.wide
        return type(self)(*dense, *_entries(self._stored()[:, features]))

    def _stored(self) -> sparse.csr_array:
        shape = self.n_rows, len(self.block)
        return sparse.csr_array((self.entry_bins, self.entry_features, self.row_starts), shape)

    @classmethod
    def of_bytes(cls, narrow: Bytes) -> Self:
        """From `(features, rows)`."""
        none = np.empty((0, 0), "u2"), np.empty(0, np.int64), np.empty(0, "u4"), np.empty(0, "u2")
        return cls(np.full(len(narrow), NARROW, np.uint8), np.arange(len(narrow)), narrow, *none)

    @classmethod
    def gather(
        cls, features: Sequence[list[Bins | SparseBins]], n_rows: int, n_views: int
    ) -> list[Self]:
        """One view per permutation. A feature has bins for each, or some that all share.

        The lists are emptied on the way, so that the bins are not held twice.
        """
        blocks = [[_block_of(bins, n_rows) for bins in versions] for versions in features]
        counts = np.bincount([block for each in blocks for block in each], minlength=2)
        dense = [np.empty((counts[NARROW], n_rows), "u1"), np.empty((counts[WIDE], n_rows), "u2")]
        locations, n_filled, stored = np.empty((n_views, len(features)), np.int64), [0, 0], {}
        for feature, versions in enumerate(features):
            for view, block in enumerate(blocks[feature]):
                if isinstance(bins := versions.pop(0), SparseBins) and block == SPARSE:
                    stored[feature], locations[:, feature] = bins, bins.default_bin
                else:
                    _write(bins, dense[block][n_filled[block]])
                    locations[view:, feature] = n_filled[block]
                    n_filled[block] += 1
        shared = dense[NARROW], dense[WIDE], *_by_row(stored, n_rows, len(features))
        block_of = np.array([each[0] for each in blocks], np.uint8)
        return [cls(block_of, location, *shared) for location in locations]


def _block_of(bins: Bins | SparseBins, n_rows: int) -> int:
    if isinstance(bins, SparseBins):
        is_sparse = len(bins.rows) <= _MAX_SPARSE_FILL * n_rows
        return SPARSE if is_sparse else _block_of(bins.bins, n_rows)
    return NARROW if bins.itemsize == 1 else WIDE


def _write(bins: Bins | SparseBins, out: Bins) -> None:
    if isinstance(bins, SparseBins):
        out[:] = bins.default_bin
        out[bins.rows] = bins.bins
    else:
        out[:] = bins


def _by_row(
    stored: dict[int, SparseBins], n_rows: int, n_features: int
) -> tuple[Ints, Indices, NDArray[np.uint16]]:
    rows = np.concatenate([np.empty(0, "u4"), *(each.rows for each in stored.values())])
    bins = np.concatenate([np.empty(0, "u2"), *(each.bins for each in stored.values())])
    features = np.repeat(np.array(list(stored), "u4"), [len(e.rows) for e in stored.values()])
    return _entries(sparse.csr_array((bins, (rows, features)), (n_rows, n_features)))


def _entries(matrix: sparse.csr_array) -> tuple[Ints, Indices, NDArray[np.uint16]]:
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


@inlined
def bin_of(bins: BinnedRows, feature: int, row: int) -> np.uint64:
    at = np.uint64(bins.location[feature]), np.uint64(row)
    if bins.block[feature] == NARROW:
        return np.uint64(bins.narrow[at])
    if bins.block[feature] == WIDE:
        return np.uint64(bins.wide[at])
    entry = first_entry(bins, np.int64(feature), np.int64(row))
    is_stored = entry < bins.row_starts[np.int64(row) + 1] and bins.entry_features[entry] == feature
    return np.uint64(bins.entry_bins[entry]) if is_stored else at[0]


@subroutine
def first_entry(bins: BinnedRows, feature: np.int64, row: np.int64) -> int:
    """Of a row's sparse entries, the first that is of this feature or a later one."""
    low, high = bins.row_starts[row], bins.row_starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if bins.entry_features[middle] < feature:
            low = middle + 1
        else:
            high = middle
    return low
