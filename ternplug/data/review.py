"""Columns that cannot teach a model what they seem to, which a fit names with the cure."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.data.columns import RawColumn, some_of
from ternplug.data.sources import Source, open_table
from ternplug.data.sparse import SparseCells, SparseNumbers
from ternplug.data.table import Categories, Table, Values
from ternplug.errors import warn

_MIN_ROWS = 50  # among fewer, categories may well all differ by chance
_ID_SHARE = 0.9  # of the rows, which have a value of their own
_BY_CHANCE = 20  # further rows, since a small table repeats even real categories seldom
_TEXT_SHARE = 0.5  # in its place, where the values are sentences
_SENTENCE_WORDS = 6
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key)$|^id[\W_]|^(index|row_?(id|number)?|unnamed: \d+)$)|[a-z]I[dD]$"
)

_SAMPLE_ROWS = 50_000
_LARGEST_WHOLE = 2**24  # beyond it float32 skips whole numbers
_STORED_ZERO_SHARE = 0.05  # of the stored entries
_FEW_STEPS = 1024  # of float32, from a column's least value to its greatest
_ROUNDING_NOISE = 1e-10  # relative; what arithmetic in float64 may leave between equal values
# Of a column's distinct values. Among many measurements, a few always round to the same number.
_MERGED_WHOLE_SHARE, _MERGED_SHARE = 0.05, 0.25


def warn_of_unfit_columns(X: Any, table: Table) -> None:
    """One warning for them all. `table` was read from `X`, whose numbers are still exact."""
    read = [
        (position, column.name, values)
        for position, (column, values) in enumerate(
            zip(table.schema.columns, table.columns, strict=True)
        )
        if not column.is_ignored
    ]
    ids = [name for _, name, values in read if _names_rows(name, values)]
    coarse = {name: at for at, name, values in read if name not in ids and _is_coarse(values)}
    merged = []
    if coarse:
        source = open_table(X)
        if table.schema.is_named and source.names:  # a continued model has its own order
            coarse = {name: source.names.index(name) for name in coarse}
        merged = [name for name, at in coarse.items() if _merges(_distinct(source, at, table))]

    findings = []
    if ids:
        findings.append(
            f"columns that look like row ids or free text: {some_of(ids, 20)}. Most rows have a "
            "value of their own, which tells nothing of new rows; drop such a column, or derive "
            "features from it, such as keywords"
        )
    if merged:
        findings.append(
            f"columns whose distinct values merge in float32, in which the hosts hold numbers: "
            f"{some_of(merged, 20)}. Subtract a fixed starting value, turn dates such as 20240303 "
            "into days or their parts, and list codes in cat_features"
        )
    if table.schema.zero_is_missing and _stores_many_zeros(X):
        findings.append(
            "many zeros or NaN that the sparse matrix stores. They are one value with the entries "
            "that it leaves out; to tell them apart, train on dense rows with NaN for those"
        )
    if findings:
        warn(". There are also ".join(findings))


def _stores_many_zeros(X: Any) -> bool:
    if not isinstance(X, SparseCells):
        return False
    stored = _sample(X.matrix.data if X.matrix.format in ("csr", "csc") else X.matrix.tocoo().data)
    return bool(len(stored) and np.mean((stored == 0) | np.isnan(stored)) > _STORED_ZERO_SHARE)


def _names_rows(name: str, values: Values) -> bool:
    if isinstance(values, Categories):
        return _is_mostly_unique(values)
    # Numbers that all differ may as well count days or cents, so only a name gives an id away.
    if isinstance(values, SparseNumbers) or not _ID_NAME.search(name):
        return False
    sample = _sample(values)
    if len(sample) < _MIN_ROWS or not (sample == sample.round()).all():
        return False
    return len(np.unique(sample)) >= _ID_SHARE * len(sample)


def _is_mostly_unique(values: Categories) -> bool:
    counts = values.counts() * (values.keys != values.missing_key)
    lone = np.flatnonzero(counts == 1)
    if len(lone) < max(_MIN_ROWS, _TEXT_SHARE * counts.sum()):
        return False
    words = [len(str(values.labels[code]).split()) for code in lone[:: len(lone) // _MIN_ROWS]]
    is_id = len(lone) >= min(counts.sum(), _ID_SHARE * counts.sum() + _BY_CHANCE)
    return bool(is_id or np.mean(words) >= _SENTENCE_WORDS)


def _is_coarse(values: Values) -> bool:
    """Whether float32 takes large steps through the column. Most columns need no closer look."""
    if isinstance(values, Categories):
        return False
    numbers = values.values if isinstance(values, SparseNumbers) else values
    low = float(np.fmin.reduce(numbers, initial=np.inf))
    high = float(np.fmax.reduce(numbers, initial=-np.inf))
    size = max(-low, high)
    is_narrow = high - low < size * _FEW_STEPS / _LARGEST_WHOLE
    # A column of flags, which stores only ones, is narrow too.
    return size >= _LARGEST_WHOLE or (is_narrow and size != 1)


def _distinct(source: Source, position: int, table: Table) -> NDArray[Any]:
    """The ascending finite values of a sample of the column, in their own precision."""
    if (stored := source.sparse_numbers(position)) is not None:
        exact = stored.values
    else:
        exact = RawColumn(source.column(position), "X", table.schema.markers).exact_numbers()
    distinct = np.unique(_sample(exact)).astype(np.float64)
    return distinct[np.abs(distinct) < np.finfo(np.float32).max]


def _merges(distinct: NDArray[np.float64]) -> bool:
    """Whether float32 merges many of them, or any of some whole numbers far from zero."""
    if len(distinct) < 2:
        return False
    single, gaps, sizes = distinct.astype(np.float32), np.diff(distinct), np.abs(distinct[1:])
    if (single == distinct).all():
        # A host's container may have rounded them already, which leaves them one step apart.
        is_crowded = (sizes > _LARGEST_WHOLE) & (gaps <= np.spacing(np.abs(single[1:])))
        return bool(is_crowded.mean() > _MERGED_SHARE)
    is_merged = np.diff(single) == 0
    if (distinct % 1).any():
        is_real = gaps > _ROUNDING_NOISE * sizes
        return bool((is_merged & is_real).mean() > _MERGED_SHARE)
    is_far = np.ptp(distinct) < sizes.min() / 4
    return bool(is_merged.mean() > (0 if is_far else _MERGED_WHOLE_SHARE))


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    """At random, since even steps through sorted rows would skip each value's neighbours."""
    if len(values) <= _SAMPLE_ROWS:
        return values
    return values[np.random.default_rng(0).choice(len(values), _SAMPLE_ROWS, replace=False)]
