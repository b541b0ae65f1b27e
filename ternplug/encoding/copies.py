"""Telling copies of a row, as from oversampling or a join, from rows that coincide by chance."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from ternplug.arrays import Floats, Indices, Ints, Keys
from ternplug.compute.kernels import lean_kernel
from ternplug.data.table import Categories, Dataset

_MAX_CHANCE = 0.02  # that independent rows would repeat a row which is taken for a copy
# Labels of equal rows that disagree this often, against labels of any two rows, are independent.
_MIN_DISAGREEMENT = 0.2
_FEW_PER_REPEAT = 10  # so 100 rows are few if each comes ten times, and 1,000 if a hundred times


def find_originals(rows: Dataset) -> Ints | None:
    """For each row, the first row of which it is a copy, or itself. None if there are no copies.

    Copies agree in every column, in the target, and in time and group if those are given.
    """
    features = _hashed(_columns(rows), rows.table.n_rows)
    if features.max() + 1 == len(features):
        return None
    labels = _hashed(map(_dense, np.atleast_2d(rows.targets.values.T)), len(features))
    whole = _dense(features.astype(np.int64) * len(labels) + labels)
    first_rows, n_alike = np.unique(whole, return_index=True, return_counts=True)[1:]
    if len(first_rows) <= _FEW_PER_REPEAT * np.median(n_alike):
        return None  # A few rows that each repeat often are all that there is, and will come again.

    # How often independent rows would repeat each distinct row.
    if _labels_vary(features, labels, n_alike[whole]):
        expected = np.bincount(features)[features[first_rows]] * _shares(labels[first_rows], True)
    else:
        expected = np.full(len(first_rows), float(len(whole)))
        for column in _columns(rows):
            expected *= _shares(_dense(column[first_rows]), column.dtype.kind == "f")
    is_copied = (n_alike > 1) & (expected < _MAX_CHANCE)
    if not is_copied.any():
        return None
    return np.where(is_copied[whole], first_rows[whole], np.arange(len(whole)))


def _hashed(columns: Iterable[np.ndarray], n_rows: int) -> Indices:
    """A number for each distinct row of some 32-bit columns."""
    hashes = np.zeros(n_rows, np.int64)
    for column in columns:
        _mix(column.view(np.uint32), hashes)
    return _dense(hashes)


def _columns(rows: Dataset) -> Iterator[np.ndarray]:
    for position, values in enumerate(rows.table.columns):
        yield values.codes if isinstance(values, Categories) else rows.table.numbers(position)
    yield from (_dense(each) for each in (rows.time, rows.groups) if each is not None)


def _labels_vary(features: Indices, labels: Indices, n_alike: Ints) -> bool:
    """Whether rows with the same features often differ in label, as copies never do."""
    n_equal = np.bincount(features)[features]
    repeats = n_equal > 1
    among_equal = ((n_equal - n_alike)[repeats] / (n_equal[repeats] - 1)).sum()
    among_any = (1 - np.bincount(labels)[labels[repeats]] / len(labels)).sum()
    return bool(among_equal > _MIN_DISAGREEMENT * among_any)


def _shares(codes: Indices, is_measured: bool) -> Floats:
    """The chance of each row's value. A measurement that no other row has is not met again."""
    return (np.bincount(codes)[codes] - is_measured) / len(codes)


def _dense(values: np.ndarray) -> Indices:
    return pd.factorize(values, use_na_sentinel=False)[0].astype(np.uint32)


@lean_kernel
def _mix(bits: Indices, hashes: Keys) -> None:
    """Fold a column's `bits (rows,)` into each row's hash."""
    for row in range(len(bits)):
        mixed = (hashes[row] + bits[row] + 1) * 0x2545F4914F6CDD1D
        hashes[row] = mixed ^ ((mixed >> 32) & 0xFFFFFFFF)
