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
from ternplug.data.alignment import Order, Origin, find_positions, index_of, may_count_moved_rows
from ternplug.data.lineage import origin_of
from ternplug.host import RawRows

# The client's sample. A wide table's has fewer rows, down to a tenth.
SAMPLE_ROWS, SAMPLE_CELLS = 200_000, 2**24
ROLES = {"X": "X", "y": "the target y", "weight": "sample_weight", "baseline": "the offset"}

_MAX_DISTINCT = 10_000  # of a target; more are no classes


class DaskCollection(NamedTuple):
    """A collection, without its empty partitions unless all are."""

    parts: Partitions
    head: Any  # no rows, but the columns and their types
    n_bytes: int = 0
    origin: Origin = Origin()


def open_collections(cluster: Cluster, collections: Sequence[Any]) -> list[DaskCollection]:
    sources = []
    for collection, futures in zip(collections, cluster.compute(collections), strict=True):
        lengths, sizes = np.transpose(cluster.gather(cluster.submit(_measure, f) for f in futures))
        kept = np.flatnonzero(lengths) if lengths.any() else np.zeros(1, int)
        starts = np.append(0, lengths[kept].cumsum())
        parts = Partitions(cluster, [futures[at] for at in kept], starts, starts[:0])
        head = cluster.result(
            cluster.submit(partial(_rows_of, rows=np.arange(0)), parts.futures[0])
        )
        sources.append(
            DaskCollection(parts, head, int(sizes.sum()), origin_of(collection, parts.n_rows))
        )
    return sources


def distinct_values(source: DaskCollection) -> Any:
    """Of a single column, in its own container. Missing ones are left out."""
    cluster = source.parts.cluster
    found = [cluster.submit(lambda part: _distinct([part]), f) for f in source.parts.futures]
    return cluster.result(cluster.reduce(_distinct, found))


def sample_positions(table: DaskCollection) -> Ints:
    """They depend on the table's shape alone."""
    n_rows, n_columns = table.parts.n_rows, max(int(np.prod(table.head.shape[1:])), 1)
    most = int(np.clip(SAMPLE_CELLS // n_columns, SAMPLE_ROWS // 10, SAMPLE_ROWS))
    if n_rows <= most:
        return np.arange(n_rows)
    return np.unique(np.random.default_rng(0).integers(n_rows, size=most))


def line_up(table: DaskCollection, others: Mapping[str, Any]) -> Partitions:
    """Partitions of `RawRows`. `others`, by their field there, are sources or values in memory."""
    parts, cluster = table.parts, table.parts.cluster
    if parts.n_rows == 0:
        raise ValueError("X has no rows")
    fixed = {role: value for role, value in others.items() if value is None or np.isscalar(value)}
    columns, labelled = {}, []
    for role in (role for role in others if role not in fixed):
        columns[role], has_same_index = _aligned(others[role], table, ROLES[role])
        labelled += [role] * has_same_index
    futures = []
    for place, future in zip(parts.places(), parts.futures, strict=True):
        ends = place.first_row, place.first_row + place.n_rows
        found = {role: column.between(*ends) for role, column in columns.items()}
        cuts = {role: own for role, (_, own) in found.items()}
        pieces = (own for own, _ in found.values())
        task = partial(_line_up, place, fixed, cuts, labelled)
        futures.append(cluster.submit(task, future, *pieces))
    return replace(parts, futures=futures, sampled=sample_positions(table))


def fetch_sample(rows: Partitions, like: RawRows) -> RawRows:
    pieces = rows.cluster.gather(rows.map(_sample_of))
    given = (role for role in ROLES if np.ndim(getattr(pieces[0], role)))
    return replace(like, **{role: joined([getattr(p, role) for p in pieces]) for role in given})


def joined(pieces: Sequence[Any]) -> Any:
    """One below another. Categories that differ between them are sorted."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, np.ndarray):
        return np.concatenate(pieces)
    whole = pd.concat(pieces)
    if isinstance(first, pd.Series):
        return (
            pd.Series(_united(pieces), whole.index, name=first.name)
            if _lost(first, whole)
            else whole
        )
    pieces = [piece.reindex(columns=whole.columns) for piece in pieces]  # their order may differ
    for at in range(whole.shape[1]):
        if _lost(pieces[0].iloc[:, at], whole.iloc[:, at]):
            whole.isetitem(at, _united([piece.iloc[:, at] for piece in pieces]))
    return whole


def _lost(piece: pd.Series, whole: pd.Series) -> bool:
    return isinstance(piece.dtype, pd.CategoricalDtype) and whole.dtype != "category"


def _united(columns: Sequence[pd.Series]) -> pd.Categorical:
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
    """The values in the order of the table's rows, and whether they then have its index.

    Only if the indexes differ do they come to the client, and the values only if they must move.
    """
    source = _as_source(values, table.parts, subject)
    both = table, source
    has_labels = all(index_of(each.head) is not None for each in both)
    heads = (Order(index_of(each.head), each.origin) for each in both)
    if has_labels and not may_count_moved_rows(*heads) and _share_index(table.parts, source.parts):
        return source.parts, True
    rows, own = (Order(_index(each.parts) if has_labels else None, each.origin) for each in both)
    if (positions := find_positions(rows, own, subject)) is None:
        return source.parts, False
    whole = joined(table.parts.cluster.gather(source.parts.futures))
    return _as_source(_rows_of(whole, positions), table.parts, subject).parts, True


def _as_source(values: Any, table: Partitions, subject: str) -> DaskCollection:
    if not isinstance(values, DaskCollection | pd.Series | pd.DataFrame):
        values = np.asarray(values)
    n_values = values.parts.n_rows if isinstance(values, DaskCollection) else len(values)
    if n_values != table.n_rows:
        raise ValueError(f"{subject} has {n_values:,} values, but X has {table.n_rows:,} rows")
    if isinstance(values, DaskCollection):
        return values
    pieces = (_rows_of(values, slice(*ends)) for ends in pairwise(table.starts))
    parts = replace(table, futures=list(map(table.cluster.constant, pieces)))
    return DaskCollection(parts, _rows_of(values, slice(0)))


def _share_index(table: Partitions, values: Partitions) -> bool:
    answers = []
    for future, ends in zip(table.futures, pairwise(table.starts), strict=True):
        pieces, cuts = values.between(*ends)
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
    return _rows_of(values, frame.index[:_MAX_DISTINCT].to_numpy())


def _line_up(
    place: Place,
    fixed: dict[str, Any],
    cuts: dict[str, list[slice]],
    labelled: list[str],
    X: Any,
    *pieces: list[Any],
) -> RawRows:
    given = {role: _joined_runs(own, cuts[role]) for role, own in zip(cuts, pieces, strict=True)}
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
