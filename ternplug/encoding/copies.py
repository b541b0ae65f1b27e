"""Telling copies of a row, as from oversampling or a join, from rows that coincide by chance."""

from collections.abc import Iterable, Iterator

import numpy as np

from ternplug.arrays import Floats, Indices, Ints, Keys
from ternplug.compute.kernels import lean_kernel
from ternplug.data.table import Categories, Dataset
from ternplug.encoding.dense_codes import dense_codes, joint_codes
from ternplug.encoding.tuning import (
    COPY_MAX_CHANCE,
    COPY_MAX_LABEL_DISAGREEMENT,
    FEW_DISTINCT_ROWS_PER_REPEAT,
)


def find_originals(rows: Dataset) -> Ints | None:
    """Return the first row of which each row is a copy, or None if there are no copies.

    A row that is no copy is its own original. Copies agree in every column, in the target, and in
    time and group if those are given.
    """
    hashes = _row_hashes(_columns(rows), rows.table.n_rows)
    # Most tables have no equal rows, which sorting shows soonest.
    if np.diff(np.sort(hashes)).all():
        return None
    features, targets = dense_codes(hashes), np.atleast_2d(rows.targets.values.T)
    labels = dense_codes(_row_hashes(map(dense_codes, targets), len(features)))
    whole = joint_codes([features, labels])
    first_rows, n_alike = np.unique(whole, return_index=True, return_counts=True)[1:]
    if len(first_rows) <= FEW_DISTINCT_ROWS_PER_REPEAT * np.median(n_alike):
        # The table consists of a few rows that each repeat often, and these will come again.
        return None

    # Estimate how often independent rows would repeat each distinct row.
    if _labels_vary(features, labels, n_alike[whole]):
        label_shares = _shares(labels[first_rows], is_measured=True)
        expected = np.bincount(features)[features[first_rows]] * label_shares
    else:
        expected = np.full(len(first_rows), float(len(whole)))
        for column in _columns(rows):
            expected *= _shares(
                dense_codes(column[first_rows]), is_measured=column.dtype.kind == "f"
            )
    is_copied = (n_alike > 1) & (expected < COPY_MAX_CHANCE)
    if not is_copied.any():
        return None
    return np.where(is_copied[whole], first_rows[whole], np.arange(len(whole)))


def _row_hashes(columns: Iterable[np.ndarray], n_rows: int) -> Keys:
    """Return a hash for each row of some 32-bit columns, which equal rows share."""
    hashes = np.zeros(n_rows, np.int64)
    for column in columns:
        _mix(column.view(np.uint32), hashes)
    return hashes


def _columns(rows: Dataset) -> Iterator[np.ndarray]:
    """Yield the values of each column, and then codes of the time and the group if given."""
    for position, values in enumerate(rows.table.columns):
        yield values.codes if isinstance(values, Categories) else rows.table.numbers(position)
    yield from (dense_codes(each) for each in (rows.time, rows.groups) if each is not None)


def _labels_vary(features: Indices, labels: Indices, n_alike: Ints) -> bool:
    """Return whether rows with the same features often differ in label, as copies never do."""
    n_equal = np.bincount(features)[features]
    repeats = n_equal > 1
    among_equal = ((n_equal - n_alike)[repeats] / (n_equal[repeats] - 1)).sum()
    among_any = (1 - np.bincount(labels)[labels[repeats]] / len(labels)).sum()
    return bool(among_equal > COPY_MAX_LABEL_DISAGREEMENT * among_any)


def _shares(codes: Indices, is_measured: bool) -> Floats:
    """Return the probability of each row's value.

    A measured value does not count its own row, since one that no other row has will not be met
    again.
    """
    return (np.bincount(codes)[codes] - is_measured) / len(codes)


@lean_kernel
def _mix(bits: Indices, hashes: Keys) -> None:
    """Fold a column's `bits (rows,)` into `hashes (rows,)` in place, by a multiply and shift."""
    for row in range(len(bits)):
        mixed = (hashes[row] + bits[row] + 1) * 0x2545F4914F6CDD1D
        hashes[row] = mixed ^ ((mixed >> 32) & 0xFFFFFFFF)
