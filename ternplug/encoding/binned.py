"""The bins of a set of rows, with dense features in blocks and sparse ones entry by entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ternplug.arrays import Bins, Bytes, Indices, Ints
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.structs import Struct
from ternplug.compute.workers import Workers
from ternplug.encoding.tuning import MAX_SPARSE_FILL

# A feature is stored in one of these blocks: as 8-bit bins, as 16-bit bins, or as sparse entries.
NARROW, WIDE, SPARSE = range(3)


class SparseBins(NamedTuple):
    """One feature's bins in some rows, which ascend. All other rows are in `default_bin`."""

    rows: Indices
    bins: Bins
    default_bin: int


@dataclass(frozen=True, eq=False)
class BinnedRows(Struct):
    """The bin of each row in each feature.

    A split reads one feature of many rows, so dense features are stored one after another. Sparse
    features are stored by row (CSR), so that a node's histogram reads only the node's own rows.

    `block` says whether each feature is `NARROW`, `WIDE` or `SPARSE`. A dense feature's `location`
    is its index in `narrow` or `wide`, and a sparse feature's is its default bin. `row_starts`
    bounds each row's sparse entries, whose features ascend.
    """

    block: Bytes  # (features,)
    location: Ints  # (features,)
    narrow: Bytes  # (features of up to 256 bins, rows)
    wide: NDArray[np.uint16]  # (features of more bins, rows)
    row_starts: Ints  # (rows + 1,)
    entry_features: Indices  # (entries,)
    entry_bins: NDArray[np.uint16]  # (entries,)

    @property
    def n_rows(self) -> int:
        return self.narrow.shape[1]

    def with_own_location(self) -> Self:
        """Return the same bins with a copy of `location`, which the caller may then rewrite."""
        return replace(self, location=self.location.copy())

    def take(self, rows: Ints) -> Self:
        """Return the rows at these positions."""
        row_starts, entry_features, entry_bins = _entries(self._stored()[rows])
        return replace(
            self,
            narrow=self.narrow.take(rows, axis=1),
            wide=self.wide.take(rows, axis=1),
            row_starts=row_starts,
            entry_features=entry_features,
            entry_bins=entry_bins,
        )

    def select(self, features: Ints) -> Self:
        """Return the features at these ascending positions. The dense blocks are not copied."""
        row_starts, entry_features, entry_bins = _entries(self._stored()[:, features])
        return replace(
            self,
            block=self.block[features],
            location=self.location[features],
            row_starts=row_starts,
            entry_features=entry_features,
            entry_bins=entry_bins,
        )

    def _stored(self) -> sparse.csr_array:
        """Return the sparse entries as a matrix `(rows, features)`."""
        shape = self.n_rows, len(self.block)
        return sparse.csr_array((self.entry_bins, self.entry_features, self.row_starts), shape)

    @classmethod
    def of_bytes(cls, narrow: Bytes) -> Self:
        """Return rows whose features are all narrow, from their bins `(features, rows)`."""
        return cls(
            block=np.full(len(narrow), NARROW, np.uint8),
            location=np.arange(len(narrow)),
            narrow=narrow,
            wide=np.empty((0, 0), np.uint16),
            row_starts=np.empty(0, np.int64),
            entry_features=np.empty(0, np.uint32),
            entry_bins=np.empty(0, np.uint16),
        )

    @classmethod
    def gather(
        cls,
        features: Sequence[list[Bins | SparseBins]],
        n_rows: int,
        n_views: int,
        workers: Workers,
    ) -> list[Self]:
        """Return a view of the bins for each permutation. The views differ only in `location`.

        Each feature's list holds bins for each permutation, or one set of bins for all of them. The
        lists are emptied on the way, so that the bins are not held twice.
        """
        blocks = [[_block_of(bins, n_rows) for bins in versions] for versions in features]
        counts = np.bincount([block for each in blocks for block in each], minlength=2)
        dense = [np.empty((counts[NARROW], n_rows), "u1"), np.empty((counts[WIDE], n_rows), "u2")]
        locations = np.empty((n_views, len(features)), np.int64)
        n_filled = [0, 0]
        stored, copies = {}, list[list[Any]]()
        for feature, versions in enumerate(features):
            for view, block in enumerate(blocks[feature]):
                bins = versions.pop(0)
                if isinstance(bins, SparseBins) and block == SPARSE:
                    stored[feature] = bins
                    locations[:, feature] = bins.default_bin
                else:
                    copies.append([bins, dense[block][n_filled[block]]])
                    locations[view:, feature] = n_filled[block]
                    n_filled[block] += 1
        # Each source is let go once it is copied.
        workers.map(lambda copy: _write(out=copy.pop(), bins=copy.pop()), copies)
        narrow, wide = dense
        row_starts, entry_features, entry_bins = _by_row(stored, n_rows, len(features))
        block_of = np.array([each[0] for each in blocks], np.uint8)
        return [
            cls(block_of, location, narrow, wide, row_starts, entry_features, entry_bins)
            for location in locations
        ]


def _block_of(bins: Bins | SparseBins, n_rows: int) -> int:
    if isinstance(bins, SparseBins):
        is_sparse = len(bins.rows) <= MAX_SPARSE_FILL * n_rows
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
    """Return the entries of the sparse features, which `stored` holds by feature, in CSR form."""
    if not stored:  # Memory that is never written costs nothing.
        return np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32), np.empty(0, np.uint16)
    rows = np.concatenate([np.empty(0, "u4"), *(each.rows for each in stored.values())])
    bins = np.concatenate([np.empty(0, "u2"), *(each.bins for each in stored.values())])
    features = np.repeat(np.array(list(stored), "u4"), [len(e.rows) for e in stored.values()])
    return _entries(sparse.csr_array((bins, (rows, features)), (n_rows, n_features)))


def _entries(matrix: sparse.csr_array) -> tuple[Ints, Indices, NDArray[np.uint16]]:
    """Return the `row_starts`, `entry_features` and `entry_bins` of a matrix of bins."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), matrix.data


@inlined
def bin_of(bins: BinnedRows, feature: int, row: int) -> np.uint64:
    """Return a row's bin in a feature, from whichever block holds the feature."""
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
    """Return the index of the row's first sparse entry that is of this feature or a later one.

    If there is none, the bisection ends just after the row's last entry.
    """
    low, high = bins.row_starts[row], bins.row_starts[row + 1]
    while low < high:
        middle = (low + high) >> 1
        if bins.entry_features[middle] < feature:
            low = middle + 1
        else:
            high = middle
    return low
