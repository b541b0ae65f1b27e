"""Queries in the forms that `XGBRanker` takes: an id for each row, sizes, or a column of X."""

from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.data.lazy import with_polars_collected
from ternplug.data.sources import column_names, with_pandas_frames
from ternplug.data.targets import QUERY_COLUMN, read_queries
from ternplug.host import RawRows


def split_off_ids(X: Any) -> tuple[Any, Any]:
    """Return X without its column of query ids, and that column, or None if X has none."""
    X = with_polars_collected(X)
    if QUERY_COLUMN not in column_names(X):
        return X, None
    X = with_pandas_frames(X)
    return X.drop(columns=QUERY_COLUMN), X[QUERY_COLUMN]


def with_queries(rows: RawRows, ids: Any, sizes: Any) -> RawRows:
    """Return the rows with their queries, from `ids`, from `sizes` or from a column of X."""
    X, column = split_off_ids(rows.X)
    ids_by_size = None if sizes is None else _ids_of(sizes)
    given = [each for each in (column, ids, ids_by_size) if each is not None]
    if len(given) > 1:
        raise ValueError("give only one of qid, group and a column of X named 'qid'")
    return replace(rows, X=X, queries=read_queries(given[0], len(given[0]))) if given else rows


def _ids_of(sizes: Any) -> np.ndarray:
    """Return each row's query id, given the number of rows in each query."""
    counts = np.asarray(sizes, np.float64).ravel()
    if not ((counts > 0) & (counts % 1 == 0) & (counts < 2**32)).all():
        raise ValueError("group must hold the number of rows in each query, 1 or more")
    return np.repeat(np.arange(len(counts)), counts.astype(np.int64))
