"""Each column as XGBoost's `hist` method bins it."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import xgboost

from ternplug.arrays import Numbers
from ternplug.data.table import Categories, Table
from ternplug.encoding.features import MAX_BINS, CategoryFeature, ColumnFeature, NumericFeature
from ternplug.workers import Workers
from ternplug_xgboost.containers import RowFacts
from ternplug_xgboost.interrupts import interrupts_held

MAX_NUMERIC_BINS = MAX_BINS - 2  # missing values need a bin and a border

# Every node of an export stores its own set, so these two bound a model's size.
MAX_SET_CATEGORIES = 8192  # the most frequent ones, which XGBoost's own set splits tell apart
MAX_STATISTIC_CATEGORIES = 4096  # likewise for target statistics

# Where parity is not asked for, cuts come from this many rows. The sketch of a million rows takes
# as long as dozens of trees.
_SKETCHED_ROWS = 100_000

_LARGEST = np.finfo(np.float32).max


def sketched_cuts(
    table: Table, facts: RowFacts, max_bin: int, workers: Workers, *, is_exact: bool
) -> dict[int, Numbers]:
    """XGBoost's cuts of each numeric column. It sketches them apart, so we can on our threads."""
    weights: RowFacts = {field: facts[field] for field in ("weight", "group") if field in facts}
    sample = None
    if not is_exact and table.n_rows > _SKETCHED_ROWS and "group" not in facts:
        sample = np.random.default_rng(0).choice(table.n_rows, _SKETCHED_ROWS, replace=False)
        sample.sort()

    def sketch(column: int) -> Numbers:
        values = table.numbers(column)
        if sample is not None:
            cuts = _sketch(values[sample], {k: v[sample] for k, v in weights.items()}, max_bin)
            if len(cuts) > max_bin:  # or else the rows left out may hold values for the spare bins
                return cuts
        return _sketch(values, weights, max_bin)

    columns = [index for index, c in enumerate(table.schema.columns) if not c.is_categorical]
    return dict(zip(columns, workers.map(sketch, columns), strict=True))


def matrix_cuts(matrix: xgboost.QuantileDMatrix) -> dict[int, Numbers]:
    starts, cuts = matrix.get_quantile_cut()
    return {column: cuts[a:b] for column, (a, b) in enumerate(pairwise(starts.tolist()))}


def features_of(
    table: Table, cuts: Mapping[int, Numbers], max_cat_to_onehot: int, max_cat_threshold: int
) -> tuple[ColumnFeature, ...]:
    return tuple(
        _category_feature(column, values, max_cat_to_onehot, max_cat_threshold)
        if isinstance(values, Categories)
        else _numeric_feature(column, cuts[column], table.schema.columns[column].had_missing)
        for column, values in enumerate(table.columns)
    )


def n_codes(categories: Categories) -> int:
    """XGBoost counts a column's categories up to the last that occurs, unused ones included."""
    return len(np.trim_zeros(categories.counts()[:-1], "b"))


def _sketch(values: Numbers, weights: RowFacts, max_bin: int) -> Numbers:
    if np.isinf(values).any():  # XGBoost refuses them, and they fall in the end bins anyway
        values = values.clip(-_LARGEST, _LARGEST)
    settings = {"max_bin": max_bin, "nthread": 1, **weights}
    with interrupts_held():
        return xgboost.QuantileDMatrix(values[:, None], **settings).get_quantile_cut()[1]


def _numeric_feature(column: int, cuts: Numbers, has_missing: bool) -> NumericFeature:
    # The first cut lies below all values and the last above. XGBoost splits at the last to set
    # missing values apart, so only then is it a border, and 256 bins stay within a byte.
    inner = cuts[1:] if has_missing else cuts[1:-1]
    borders = np.nextafter(inner, np.float32(-np.inf))  # `x >= cut` is `x > previous(cut)`
    # A DMatrix takes infinity only as the largest number, so no border may come between the two.
    borders = np.where(borders == _LARGEST, np.float32(np.inf), borders)[borders >= -_LARGEST]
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
