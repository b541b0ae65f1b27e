"""The warning about columns that cannot teach a model what they seem to, and how to mend them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.data.columns import RawColumn, some_of
from ternplug.data.sources import Source, open_table
from ternplug.data.sparse import SparseCells, SparseNumbers
from ternplug.data.table import Categories, Table, Values
from ternplug.data.tuning import (
    COARSE_FLOAT32_STEPS,
    FAR_FROM_ZERO_RANGE_SHARE,
    FLOAT64_ROUNDING_NOISE,
    FREE_TEXT_MIN_WORDS,
    FREE_TEXT_UNIQUE_SHARE,
    ID_EXTRA_UNIQUE_ROWS,
    ID_MIN_ROWS,
    ID_UNIQUE_SHARE,
    MAX_MERGED_SHARE,
    MAX_MERGED_WHOLE_SHARE,
    MAX_QUOTED_COLUMNS,
    MAX_STORED_ZERO_SHARE,
    REVIEW_SAMPLE_ROWS,
)
from ternplug.errors import warn

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key)$|^id[\W_]|^(index|row_?(id|number)?|unnamed: \d+)$)|[a-z]I[dD]$"
)

_LARGEST_WHOLE = 2**24  # Beyond this, float32 skips whole numbers.


def warn_of_unfit_columns(X: Any, table: Table) -> None:
    """Give one warning for all the columns that a model cannot learn from as they are.

    `table` was read from `X`, whose numbers have not been rounded to float32.
    """
    read = [
        (position, column.name, values)
        for position, (column, values) in enumerate(
            zip(table.schema.columns, table.columns, strict=True)
        )
        if not (column.is_ignored or column.date_part)
    ]
    ids = [name for _, name, values in read if _looks_like_id(name, values)]
    coarse = {name: at for at, name, _ in read if name not in ids and _is_coarse(table, at)}
    merged = []
    if coarse:
        source = open_table(X)
        if table.schema.is_named and source.names:  # A continued model has its own order.
            coarse = {name: source.names.index(name) for name in coarse}
        merged = [
            name
            for name, at in coarse.items()
            if _merges_in_float32(_distinct_values(source, at, table))
        ]

    findings = []
    if ids:
        findings.append(
            f"columns that look like row ids or free text: {some_of(ids, MAX_QUOTED_COLUMNS)}. "
            "Most rows have a value of their own, which tells nothing of new rows; drop such a "
            "column, or derive features from it, such as keywords"
        )
    if merged:
        findings.append(
            f"columns whose distinct values merge in float32, in which the hosts hold numbers: "
            f"{some_of(merged, MAX_QUOTED_COLUMNS)}. Subtract a fixed starting value, turn "
            "numbers such as 20240303 into real dates, and list codes in cat_features"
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
    return bool(len(stored) and np.mean((stored == 0) | np.isnan(stored)) > MAX_STORED_ZERO_SHARE)


def _looks_like_id(name: str, values: Values) -> bool:
    if isinstance(values, Categories):
        return _is_mostly_unique(values)
    # Numbers that all differ may as well count days or cents, so only a name gives an id away.
    if isinstance(values, SparseNumbers) or not _ID_NAME.search(name):
        return False
    sample = _sample(values)
    if len(sample) < ID_MIN_ROWS or not (sample == sample.round()).all():
        return False
    return len(np.unique(sample)) >= ID_UNIQUE_SHARE * len(sample)


def _is_mostly_unique(values: Categories) -> bool:
    """Return whether so many rows have a category of their own that it is an id or free text."""
    counts = values.counts() * (values.keys != values.missing_key)
    singletons = np.flatnonzero(counts == 1)
    n_rows = counts.sum()
    if len(singletons) < max(ID_MIN_ROWS, FREE_TEXT_UNIQUE_SHARE * n_rows):
        return False
    examples = singletons[:: len(singletons) // ID_MIN_ROWS]
    words = [len(str(values.labels[code]).split()) for code in examples]
    is_id = len(singletons) >= min(n_rows, ID_UNIQUE_SHARE * n_rows + ID_EXTRA_UNIQUE_ROWS)
    return bool(is_id or np.mean(words) >= FREE_TEXT_MIN_WORDS)


def _is_coarse(table: Table, position: int) -> bool:
    """Return whether float32 takes large steps through the column, which few columns show."""
    if table.schema.columns[position].is_categorical:
        return False
    low, high, _ = table.extremes(position)
    size = max(-low, high)
    is_narrow = high - low < size * COARSE_FLOAT32_STEPS / _LARGEST_WHOLE
    # A column of flags, which stores only ones, is narrow too.
    return size >= _LARGEST_WHOLE or (is_narrow and size != 1)


def _distinct_values(source: Source, position: int, table: Table) -> NDArray[Any]:
    """Return the sorted finite values in a sample of the column, without rounding them."""
    if (stored := source.sparse_numbers(position)) is not None:
        exact = stored.values
    else:
        exact = RawColumn(source.column(position), "X", table.schema.markers).exact_numbers()
    distinct = np.unique(_sample(exact)).astype(np.float64)
    return distinct[np.abs(distinct) < np.finfo(np.float32).max]


def _merges_in_float32(distinct: NDArray[np.float64]) -> bool:
    """Return whether float32 merges many of the values, or any whole ones far from zero."""
    if len(distinct) < 2:
        return False
    single = distinct.astype(np.float32)
    gaps, sizes = np.diff(distinct), np.abs(distinct[1:])
    if (single == distinct).all():
        # A host's container may have rounded them already, which leaves them one step apart.
        is_crowded = (sizes > _LARGEST_WHOLE) & (gaps <= np.spacing(np.abs(single[1:])))
        return bool(is_crowded.mean() > MAX_MERGED_SHARE)
    is_merged = np.diff(single) == 0
    if (distinct % 1).any():
        is_real = gaps > FLOAT64_ROUNDING_NOISE * sizes
        return bool((is_merged & is_real).mean() > MAX_MERGED_SHARE)
    is_far = np.ptp(distinct) < sizes.min() * FAR_FROM_ZERO_RANGE_SHARE
    return bool(is_merged.mean() > (0 if is_far else MAX_MERGED_WHOLE_SHARE))


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    """Draw values at random, since even steps through sorted rows would skip all neighbours."""
    if len(values) <= REVIEW_SAMPLE_ROWS:
        return values
    return values[np.random.default_rng(0).choice(len(values), REVIEW_SAMPLE_ROWS, replace=False)]
