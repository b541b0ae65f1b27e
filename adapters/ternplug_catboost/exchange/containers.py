"""The rows in CatBoost's own container, the `Pool`."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from catboost import Pool
from scipy import sparse

from ternplug.arrays import Numbers
from ternplug.data.sparse import SparseCells, with_names
from ternplug.data.tuning import MAX_SPARSE_FILL, SMALL_TABLE_CELLS
from ternplug.encoding.features import NumericFeature
from ternplug.errors import UnsupportedConfigError
from ternplug.host import RawRows
from ternplug.model.conditions import Exceeds, LookupExceeds
from ternplug.model.ensemble import Ensemble
from ternplug_catboost.config.borders import quantize
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.exchange.pool_reading import read_columns

# A column's thresholds are found by its name, or else by its position.
Thresholds = Mapping[int | str, Numbers]

_QUANTIZATION = (
    "border_count",
    "feature_border_type",
    "nan_mode",
    "per_float_feature_quantization",
    "input_borders",
    "random_seed",
)


def unwrap(X: Any, ensemble: Ensemble | None = None) -> RawRows:
    """Return the contents of a `Pool`, and any other table as it is.

    A Pool that hides its numbers is read only as finely as the splits of `ensemble` need.
    """
    if not isinstance(X, Pool):
        return RawRows(X)
    if ensemble is None and hides_numbers(X):
        raise ValueError("a Pool with categorical columns cannot be read here; give a data frame")
    return read_pool(X, thresholds_of(ensemble) if ensemble and hides_numbers(X) else {})


def target_of(X: Any) -> Any:
    """Return the labels of a `Pool`, or None for any other table."""
    return X.get_label() if isinstance(X, Pool) else None


def hides_numbers(X: Any) -> bool:
    """Return whether `X` is a Pool whose numbers can only be compared with thresholds.

    That is so if it has both categorical and numeric columns. See `pool_reading`.
    """
    return isinstance(X, Pool) and 0 < len(X.get_cat_feature_indices()) < X.num_col()


def read_pool(pool: Pool, thresholds: Thresholds) -> RawRows:
    """Return a Pool's features, labels, weights and baseline. Hidden numbers need `thresholds`."""
    check_readable(pool)
    names, categorical = pool.get_feature_names(), pool.get_cat_feature_indices()
    if categorical:
        found = {p: thresholds.get(name, thresholds.get(p)) for p, name in enumerate(names)}
        columns = read_columns(pool, {p: own for p, own in found.items() if own is not None})
        features = pd.DataFrame(dict(enumerate(columns)))
    else:
        features = _numbers(pool)
    baseline = pool.get_baseline()
    return RawRows(
        with_names(features, names) if all(names) else features,
        y=pool.get_label(),
        weight=np.array(pool.get_weight()),
        baseline=baseline if baseline.size else None,
        categorical=categorical,
    )


def _numbers(pool: Pool) -> SparseCells | Numbers:
    """Return the features of a Pool without categorical columns.

    A Pool gives its cells only as a dense array, so one that may be sparse is read in parts.
    """
    n_rows, groups = pool.num_row(), pool.get_group_id_hash()
    if n_rows * pool.num_col() <= SMALL_TABLE_CELLS:
        return pool.get_features()
    # A part must hold whole groups.
    firsts = (
        np.arange(n_rows) if groups is None else np.flatnonzero(np.diff(groups, prepend=~groups[0]))
    )
    wanted = np.arange(0, n_rows, max(SMALL_TABLE_CELLS // pool.num_col(), 1))
    starts = np.unique(firsts[firsts.searchsorted(wanted, "right") - 1])
    parts = []
    for start, stop in pairwise([*starts, n_rows]):
        parts.append(sparse.csr_array(pool.slice(np.arange(start, stop)).get_features()))
        if sum(part.nnz for part in parts) > MAX_SPARSE_FILL * stop * pool.num_col():
            return pool.get_features()
    return SparseCells(sparse.vstack(parts), absent=0)


def check_readable(pool: Pool) -> None:
    """Refuse a Pool that is quantized, or that has text or embeddings."""
    if pool.is_quantized():
        raise UnsupportedConfigError(
            "a quantized Pool has lost its values; give the Pool as it was, and its borders as "
            "input_borders"
        )
    if pool.get_text_feature_indices() or pool.get_embedding_feature_indices():
        raise UnsupportedConfigError(
            "a Pool with text_features or embedding_features is not supported; turn them into "
            "numeric columns first"
        )


def pool_borders(pool: Pool, config: GivenParameters) -> dict[int, NumericFeature]:
    """Return the borders that CatBoost would take from the Pool, which stays as it is."""
    check_readable(pool)
    options = {name: config.get(name) for name in _QUANTIZATION}
    with host_refusals():
        copy = pool.slice(np.arange(pool.num_row()))
        return quantize(copy, ignored_features=pool.get_cat_feature_indices(), **options)


def thresholds_of(ensemble: Ensemble) -> Thresholds:
    """Return the ascending thresholds of each column that the model needs a Pool to be read by."""
    schema, found = ensemble.schema, defaultdict(set)
    conditions = {condition for split in ensemble.splits() for condition in split.conditions}
    projections = [c.lookup.projection for c in conditions if isinstance(c, LookupExceeds)]
    for condition in conditions.union(*(projection.conditions for projection in projections)):
        if isinstance(condition, Exceeds):
            found[condition.column].add(condition.threshold)
    # A number that means "missing" must come out as itself, so it gets a bin of its own.
    codes = np.array([v for v in schema.missing_values if not isinstance(v, str)], np.float32)
    around_codes = np.append(codes, np.nextafter(codes, np.float32(-np.inf)))
    thresholds: dict[int | str, Numbers] = {}
    for position, column in enumerate(schema.columns):
        own = np.union1d(np.array(list(found[position]), np.float32), around_codes)
        thresholds[position] = thresholds[column.name if schema.is_named else position] = own
    return thresholds
