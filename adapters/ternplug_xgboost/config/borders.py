"""The bins of each column, as XGBoost's `hist` method makes them."""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import numpy as np
import xgboost

from ternplug.adapter_kit import Workers
from ternplug.arrays import Numbers
from ternplug.data.schema import Schema
from ternplug.data.sparse import SparseNumbers, stacked
from ternplug.data.table import Categories, Table, Values
from ternplug.encoding.features import MAX_BINS, CategoryFeature, ColumnFeature, NumericFeature
from ternplug_xgboost.errors import interrupts_held
from ternplug_xgboost.losses.matrices import MetaInfo
from ternplug_xgboost.tuning import MAX_SET_CATEGORIES, SKETCH_CELLS_PER_BATCH, SKETCH_SAMPLE_ROWS

MAX_NUMERIC_BINS = MAX_BINS - 2  # Missing values need a bin and a border.

_LARGEST = np.finfo(np.float32).max
_AROUND_ZERO = np.array([-1e-35, 1e-35], np.float32)  # These borders give zero a bin of its own.


def sketched_cuts(
    table: Table, info: MetaInfo, max_bin: int, workers: Workers, *, is_exact: bool
) -> dict[int, Numbers]:
    """Return XGBoost's cuts of each numeric column, by the column's position.

    Without `is_exact`, the sketch may read a sample of the rows, and few of a sparse column's
    zeros.
    """
    weights: MetaInfo = {field: info[field] for field in ("weight", "group") if field in info}
    columns = [index for index, c in enumerate(table.schema.columns) if not c.is_categorical]
    cuts = {}
    if not is_exact:
        thinned = (_with_few_absent(values, table.n_rows) for values in table.columns)
        table = replace(table, columns=tuple(thinned))
    if not is_exact and table.n_rows > SKETCH_SAMPLE_ROWS and "group" not in info:
        rows = table.sampled_rows(SKETCH_SAMPLE_ROWS)
        sample_weights = {field: values[rows] for field, values in weights.items()}
        cuts = _sketch(table.take(rows), columns, sample_weights, max_bin, workers)
        # A column with bins to spare is sketched again, since other rows may hold other values.
        columns = [column for column in columns if len(cuts[column]) <= max_bin]
    return cuts | _sketch(table, columns, weights, max_bin, workers)


def matrix_cuts(matrix: xgboost.QuantileDMatrix) -> dict[int, Numbers]:
    """Return the cuts that a QuantileDMatrix holds, by the column's position."""
    starts, cuts = matrix.get_quantile_cut()
    return {column: cuts[a:b] for column, (a, b) in enumerate(pairwise(starts.tolist()))}


def features_of(
    table: Table,
    cuts: Mapping[int, Numbers],
    max_cat_to_onehot: int,
    max_cat_threshold: int,
    needs_parity: bool,
) -> tuple[ColumnFeature, ...]:
    """Return a feature for each column, with the bins that XGBoost would give it."""
    return tuple(
        _category_feature(column, values, max_cat_to_onehot, max_cat_threshold)
        if isinstance(values, Categories)
        else _numeric_feature(column, cuts[column], table.schema, needs_parity)
        for column, values in enumerate(table.columns)
    )


def n_codes(categories: Categories) -> int:
    """Count a column's categories as XGBoost does: all up to the last that occurs, used or not."""
    return len(np.trim_zeros(categories.counts()[:-1], "b"))


def _sketch(
    table: Table, columns: list[int], weights: MetaInfo, max_bin: int, workers: Workers
) -> dict[int, Numbers]:
    """Return the cuts of these columns.

    XGBoost sketches each column by itself, so each of our threads can give it a batch of columns.
    """

    def sketch(batch: list[int]) -> list[Numbers]:
        stored: list[Any] = [table.columns[column] for column in batch]
        if batch[0] in sparse:
            cells = stacked(stored, table.n_rows).tocsr()
            numbers = cells.data
        else:
            cells = numbers = np.array([table.numbers(column) for column in batch]).T
        # XGBoost refuses infinities, which fall in the end bins anyway.
        numbers.clip(-_LARGEST, _LARGEST, out=numbers)
        with interrupts_held():
            matrix = xgboost.QuantileDMatrix(cells, max_bin=max_bin, nthread=1, **weights)
            return list(matrix_cuts(matrix).values())

    sparse = {column: None for column in columns if _stores_all_numbers(table.columns[column])}
    dense = [column for column in columns if column not in sparse]
    n_batches = max(workers.n_threads, table.n_rows * len(dense) // SKETCH_CELLS_PER_BATCH)
    batches = [dense[first::n_batches] for first in range(n_batches)]
    batches += [list(sparse)[first :: workers.n_threads] for first in range(workers.n_threads)]
    batches = [batch for batch in batches if batch]
    return dict(zip(chain(*batches), chain(*workers.map(sketch, batches)), strict=True))


def _with_few_absent(values: Values, n_rows: int) -> Values:
    """Return a sparse column with most of its absent entries as missing, which a sketch skips."""
    if not isinstance(values, SparseNumbers) or _stores_all_numbers(values):
        return values
    rows = np.union1d(values.rows, np.arange(min(len(values.rows) + 1, n_rows), dtype=np.uint32))
    numbers = np.full(len(rows), values.absent, np.float32)
    numbers[rows.searchsorted(values.rows)] = values.values
    return SparseNumbers(rows, numbers, np.nan)


def _stores_all_numbers(values: Values) -> bool:
    """Return whether a column is sparse in XGBoost's sense: only missing values are left out."""
    return isinstance(values, SparseNumbers) and math.isnan(values.absent)


def _numeric_feature(
    column: int, cuts: Numbers, schema: Schema, needs_parity: bool
) -> NumericFeature:
    has_missing = schema.columns[column].had_missing and not schema.zero_is_missing
    # The first cut lies below all values and the last above. XGBoost splits at the last to set
    # missing values apart, so only then is it a border, and 256 bins stay within a byte.
    inner = cuts[1:] if has_missing else cuts[1:-1]
    if has_missing and not needs_parity:
        # A finite last cut would make the numbers beyond it score as missing.
        inner = np.append(cuts[1:-1], np.float32(np.inf))
    borders = np.nextafter(inner, np.float32(-np.inf))  # `x >= cut` is `x > previous(cut)`.
    # A DMatrix takes infinity only as the largest number, so no border may come between the two.
    borders = np.where(borders == _LARGEST, np.float32(np.inf), borders)[borders >= -_LARGEST]
    if schema.zero_is_missing:
        # The export must send an absent entry where it sends a dense zero.
        return NumericFeature(column, np.union1d(borders, _AROUND_ZERO), "filled", fill=0.0)
    return NumericFeature(column, np.unique(borders), "learned" if has_missing else "high")


def _category_feature(
    column: int, categories: Categories, max_cat_to_onehot: int, max_cat_threshold: int
) -> CategoryFeature:
    count = n_codes(categories)
    codes = np.arange(count)
    if count > MAX_SET_CATEGORIES:
        by_frequency = np.argsort(-categories.counts()[:count], kind="stable")
        codes = np.sort(by_frequency[:MAX_SET_CATEGORIES])
    max_set_size = None if count < max_cat_to_onehot else min(count, max_cat_threshold) - 1
    return CategoryFeature(column, categories.keys[codes], categories.missing_key, max_set_size)
