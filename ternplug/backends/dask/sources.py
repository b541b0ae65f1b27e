"""The user's collections, lined up with the partitions of X, and a sample of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.sizeof import sizeof
from pandas.api.types import union_categoricals

from ternplug.arrays import Ints
from ternplug.backends.dask.partitions import Partitions, Place
from ternplug.backends.dask.tasks import Cluster, LostRowsError
from ternplug.backends.tuning import (
    MAX_DISTINCT_TARGETS,
    MAX_SAMPLE_REDUCTION,
    SAMPLE_CELLS,
    SAMPLE_ROWS,
)
from ternplug.data.alignment import Order, Origin, find_positions, index_of, may_count_moved_rows
from ternplug.data.lineage import origin_of
from ternplug.host import RawRows

# Each field of `RawRows` that may be a Dask collection has a name for messages.
ROLES = {"X": "X", "y": "the target y", "weight": "sample_weight", "baseline": "the offset"}


class DaskCollection(NamedTuple):
    """A collection on the workers. Its empty partitions are left out, unless all are empty."""

    parts: Partitions
    # The head has the columns and their types, but no rows.
    head: Any
    n_bytes: int = 0
    origin: Origin = Origin()


def open_collections(cluster: Cluster, collections: Sequence[Any]) -> list[DaskCollection]:
    """Compute the collections on the workers, and measure their partitions."""
    sources = []
    for collection, futures in zip(collections, cluster.compute(collections), strict=True):
        lengths, sizes = np.transpose(cluster.gather(cluster.submit(_measure, f) for f in futures))
        kept = np.flatnonzero(lengths) if lengths.any() else np.zeros(1, int)
        starts = np.append(0, lengths[kept].cumsum())
        parts = Partitions(cluster, [futures[at] for at in kept], starts, sampled=starts[:0])
        head = cluster.submit(partial(_rows_of, rows=np.arange(0)), parts.futures[0])
        sources.append(
            DaskCollection(
                parts=parts,
                head=cluster.result(head),
                n_bytes=int(sizes.sum()),
                origin=origin_of(collection, parts.n_rows),
            )
        )
    return sources


def distinct_values(source: DaskCollection) -> Any:
    """Return a single column's distinct values in its own container, without the missing ones."""
    cluster = source.parts.cluster
    found = [cluster.submit(lambda part: _distinct([part]), f) for f in source.parts.futures]
    return cluster.result(cluster.reduce(_distinct, found))


def sample_positions(table: DaskCollection) -> Ints:
    """Return the positions of the client's sample, which depend on the table's shape alone."""
    n_rows, n_columns = table.parts.n_rows, max(int(np.prod(table.head.shape[1:])), 1)
    min_rows = SAMPLE_ROWS // MAX_SAMPLE_REDUCTION
    max_rows = int(np.clip(SAMPLE_CELLS // n_columns, min_rows, SAMPLE_ROWS))
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.unique(np.random.default_rng(0).integers(n_rows, size=max_rows))


def line_up(table: DaskCollection, others: Mapping[str, Any]) -> Partitions:
    """Return partitions of `RawRows`, in which each partition of X has its rows' other values.

    `others` maps fields of `RawRows` to a `DaskCollection` or to values in memory.
    """
    parts, cluster = table.parts, table.parts.cluster
    if parts.n_rows == 0:
        raise ValueError("X has no rows")
    fixed = {role: value for role, value in others.items() if value is None or np.isscalar(value)}
    columns, labelled = {}, []
    for role, values in others.items():
        if role not in fixed:
            columns[role], has_same_index = _aligned(values, table, ROLES[role])
            if has_same_index:
                labelled.append(role)
    futures = []
    for place, future in zip(parts.places(), parts.futures, strict=True):
        start, stop = place.first_row, place.first_row + place.n_rows
        pieces, cuts = {}, {}
        for role, column in columns.items():
            pieces[role], cuts[role] = column.between(start, stop)
        task = partial(_line_up_partition, place, fixed, cuts, labelled)
        futures.append(cluster.submit(task, future, *pieces.values()))
    return replace(parts, futures=futures, sampled=sample_positions(table))


def fetch_sample(rows: Partitions, like: RawRows) -> RawRows:
    """Bring the sampled rows to the client. Fields that hold no rows are taken from `like`."""
    pieces = rows.cluster.gather(rows.map(_sample_of))
    given = (role for role in ROLES if np.ndim(getattr(pieces[0], role)))
    return replace(like, **{role: joined([getattr(p, role) for p in pieces]) for role in given})


def joined(pieces: Sequence[Any]) -> Any:
    """Return the pieces one below another. Categories that differ between them are sorted."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    whole = pd.concat(pieces)
    if isinstance(first, pd.Series):
        if _has_lost_categories(first, whole):
            return pd.Series(_union_of_categories(pieces), whole.index, name=first.name)
        return whole
    # The order of the columns may differ between the pieces.
    pieces = [piece.reindex(columns=whole.columns) for piece in pieces]
    for at in range(whole.shape[1]):
        if _has_lost_categories(pieces[0].iloc[:, at], whole.iloc[:, at]):
            whole.isetitem(at, _union_of_categories([piece.iloc[:, at] for piece in pieces]))
    return whole


def _has_lost_categories(piece: pd.Series, whole: pd.Series) -> bool:
    return isinstance(piece.dtype, pd.CategoricalDtype) and whole.dtype != "category"


def _union_of_categories(columns: Sequence[pd.Series]) -> pd.Categorical:
    if any(getattr(column.dtype, "ordered", False) for column in columns):
        raise ValueError(
            f"the partitions disagree on the ordered categories of {columns[0].name!r}; give it "
            "one pd.CategoricalDtype"
        )
    typed = [column.astype("category").array for column in columns]
    plain = [each.set_categories(each.categories.astype(object)) for each in typed]
    united = union_categoricals(plain, sort_categories=True)
    return united.set_categories(united.categories.infer_objects())


def _aligned(values: Any, table: DaskCollection, subject: str) -> tuple[Partitions, bool]:
    """Return the values in the order of the table's rows, and whether they then have its index.

    The indexes come to the client only if they differ, and the values only if they must move.
    """
    source = _as_collection(values, table.parts, subject)
    both = table, source
    has_labels = all(index_of(each.head) is not None for each in both)
    table_head, source_head = (Order(index_of(each.head), each.origin) for each in both)
    is_index_reliable = has_labels and not may_count_moved_rows(table_head, source_head)
    if is_index_reliable and _share_index(table.parts, source.parts):
        return source.parts, True
    row_order, value_order = (
        Order(_index(each.parts) if has_labels else None, each.origin) for each in both
    )
    positions = find_positions(row_order, value_order, subject)
    if positions is None:
        return source.parts, False
    whole = joined(table.parts.cluster.gather(source.parts.futures))
    return _as_collection(_rows_of(whole, positions), table.parts, subject).parts, True


def _as_collection(values: Any, table: Partitions, subject: str) -> DaskCollection:
    """Check that there is a value for each row, and send any in memory to the workers."""
    if not isinstance(values, DaskCollection | pd.Series | pd.DataFrame):
        values = np.asarray(values)
    n_values = values.parts.n_rows if isinstance(values, DaskCollection) else len(values)
    if n_values != table.n_rows:
        raise ValueError(f"{subject} has {n_values:,} values, but X has {table.n_rows:,} rows")
    if isinstance(values, DaskCollection):
        return values
    pieces = (_rows_of(values, slice(start, stop)) for start, stop in pairwise(table.starts))
    parts = replace(table, futures=list(map(table.cluster.constant, pieces)))
    return DaskCollection(parts, _rows_of(values, slice(0)))


def _share_index(table: Partitions, values: Partitions) -> bool:
    """Return whether the values have the table's index, as compared on the workers."""
    answers = []
    for future, (start, stop) in zip(table.futures, pairwise(table.starts), strict=True):
        pieces, cuts = values.between(start, stop)
        answers.append(table.cluster.submit(partial(_has_index_of, cuts), future, pieces))
    return all(table.cluster.gather(answers))


def _has_index_of(cuts: list[slice], X: pd.DataFrame, pieces: list[Any]) -> bool:
    return X.index.equals(_joined_runs(pieces, cuts).index)


def _joined_runs(pieces: list[Any], cuts: list[slice]) -> Any:
    return joined(list(map(_rows_of, pieces, cuts)))


def _index(parts: Partitions) -> pd.Index:
    first, *rest = parts.cluster.gather(parts.map(_index_of_partition))
    return first.append(rest)


def _index_of_partition(_: Place, part: Any) -> pd.Index:
    return _rows_of(part, slice(None)).index


def _measure(part: Any) -> tuple[int, int]:
    return part.shape[0], sizeof(part)


def _rows_of(values: Any, rows: slice | Ints) -> Any:
    values = values.to_series() if isinstance(values, pd.Index) else values
    return getattr(values, "iloc", values)[rows]


def _distinct(pieces: list[Any]) -> Any:
    values = joined([_rows_of(piece, slice(None)) for piece in pieces])
    frame = pd.DataFrame(values).reset_index(drop=True).dropna().drop_duplicates()
    return _rows_of(values, frame.index[:MAX_DISTINCT_TARGETS].to_numpy())


def _line_up_partition(
    place: Place,
    fixed: dict[str, Any],
    cuts: dict[str, list[slice]],
    labelled: list[str],
    X: Any,
    *pieces: list[Any],
) -> RawRows:
    """Return a partition of X with its rows' other values, which `cuts` selects from `pieces`.

    The `fixed` values are the same for all rows. The `labelled` ones must have the index of X.
    """
    given = {role: _joined_runs(runs, cuts[role]) for role, runs in zip(cuts, pieces, strict=True)}
    if any(len(values) != place.n_rows for values in (X, *given.values())):
        raise LostRowsError(f"partition {place.number} has come back with another length")
    if not all(X.index.equals(given[role].index) for role in labelled):
        raise LostRowsError(f"partition {place.number} has come back in another order")
    return RawRows(X, **given, **fixed)


def _sample_of(place: Place, rows: RawRows) -> RawRows:
    given = {role: getattr(rows, role) for role in ROLES}
    return RawRows(**{r: _rows_of(v, place.sampled) for r, v in given.items() if np.ndim(v)})


@sizeof.register(RawRows)
def _size_of_raw_rows(rows: RawRows) -> int:
    return sum(sizeof(getattr(rows, role)) for role in ROLES)
