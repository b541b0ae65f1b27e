"""Matching values, such as targets, to the rows of X, where either comes from Dask.

Dask moves rows unasked, so positions alone will not do. Nor will labels alone, since an index often
only counts the rows, and may start again in each partition.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ternplug.arrays import Ints

_ADVICE = "take both from one frame, or give them the same index in the same order"


class Move(NamedTuple):
    """A step in which Dask has changed the order of some rows."""

    name: str
    token: str = ""  # The token tells apart two steps of one name.


SORTED_BY_INDEX = Move("from_pandas")


class Origin(NamedTuple):
    """The history of some rows. The default is for rows that were in memory all along.

    `moves` is None if the collection has kept no trace of them.
    """

    is_lazy: bool = False
    moves: frozenset[Move] | None = frozenset()


class Order(NamedTuple):
    """The evidence for the order of some rows: their index, if any, and their history."""

    labels: pd.Index | None
    origin: Origin = Origin()


def index_of(values: Any) -> pd.Index | None:
    """Return the index of a pandas series or frame, and None for anything else."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def find_positions(rows: Order, values: Order, subject: str) -> Ints | None:
    """Return the position of each row's value, or None if the values are in order already.

    There must be as many values as rows. Values that cannot be matched for certain are refused.
    """
    if rows.labels is not None and values.labels is not None:
        if rows.labels.equals(values.labels) and not may_count_moved_rows(rows, values):
            return None
        if (positions := _by_label(rows.labels, values.labels, subject)) is not None:
            return positions
        origins = rows.origin, values.origin
        if all(each.is_lazy for each in origins) and any(each.moves is None for each in origins):
            raise ValueError(
                f"X and {subject} have different indexes, and after persist nothing shows whether "
                f"a merge or a sort has moved the rows of one; {_ADVICE}"
            )
    _refuse_unshared_moves(rows, values, moved="X", kept=subject)
    _refuse_unshared_moves(values, rows, moved=subject, kept="X")
    return None


def may_count_moved_rows(one: Order, other: Order) -> bool:
    """Return whether one side was moved, and the other's default index may predate the move."""
    return any(
        _unshared_moves(moved, kept) and isinstance(kept.labels, pd.RangeIndex)
        for moved, kept in ((one, other), (other, one))
    )


def aligned(values: Any, rows: Order, n_rows: int, subject: str, origin: Origin) -> Any:
    """Return the values in the order of the rows.

    If there is not one for each row, they are left as they are for their reader to judge.
    """
    is_array = isinstance(values, list) or (hasattr(values, "__array__") and np.ndim(values) > 0)
    if not is_array or len(values) != n_rows:
        return values
    positions = find_positions(rows, Order(index_of(values), origin), subject)
    return values if positions is None else values.iloc[positions]


def _unshared_moves(one: Order, other: Order) -> frozenset[Move]:
    """Return the steps that are known to have moved the first rows and not the others."""
    if one.origin.moves is None or other.origin.moves is None:
        return frozenset()
    return one.origin.moves - other.origin.moves


def _refuse_unshared_moves(one: Order, other: Order, moved: str, kept: str) -> None:
    moves = _unshared_moves(one, other)
    if moves == {SORTED_BY_INDEX}:
        raise ValueError(
            f"from_pandas has sorted {moved} by its index, and {kept} lacks that index, so their "
            "rows cannot be matched; take both from one frame, or give from_pandas sort=False"
        )
    if moves:
        name = min(moves - {SORTED_BY_INDEX}).name
        raise ValueError(
            f"Dask's {name} moves the rows of {moved} and not those of {kept}, so they cannot be "
            f"matched; take both from the frame that it gives"
        )


def _by_label(wanted: pd.Index, given: pd.Index, subject: str) -> Ints | None:
    """Return the position in `given` of each wanted label, for two indexes that differ.

    Return None if an index only counts its rows, so that positions are all there is to go by.
    """
    both = wanted, given
    if all(map(_is_count, both)):
        return None
    if not _have_same_labels(wanted, given):
        if any(map(_is_count, both)) and not any(map(_is_shuffled_count, both)):
            return None
        raise ValueError(f"X and {subject} have different labels in their indexes; {_ADVICE}")
    disagree = f"X and {subject} have the same index in different orders"
    if not wanted.is_unique:
        raise ValueError(f"{disagree}, and its labels repeat, so they name no row; {_ADVICE}")
    if any(isinstance(index, pd.RangeIndex) and _is_count(index) for index in both):
        raise ValueError(
            f"{disagree}, and one is the default 0, 1, 2, as after reset_index, so rows may belong "
            f"together by label or by position; {_ADVICE}"
        )
    return given.get_indexer(wanted)


def _have_same_labels(index: pd.Index, other: pd.Index) -> bool:
    """Return whether two indexes hold the same labels, each equally often."""
    codes, labels = pd.factorize(index.append(other), use_na_sentinel=False)
    own, others = (np.bincount(half, minlength=len(labels)) for half in np.split(codes, 2))
    return np.array_equal(own, others)


def _is_count(index: pd.Index) -> bool:
    """Return whether the index goes 0, 1, 2 and so on, perhaps starting again."""
    if not _holds_positions(index):
        return False
    labels = index.to_numpy(np.int64)
    return bool(((labels == 0) | (np.diff(labels, prepend=-1) == 1)).all())


def _is_shuffled_count(index: pd.Index) -> bool:
    """Return whether the index was a count before its rows were moved."""
    if not _holds_positions(index) or index.is_monotonic_increasing or _is_count(index):
        return False
    return bool((np.diff(np.bincount(index.to_numpy(np.int64))) <= 0).all())


def _holds_positions(index: pd.Index) -> bool:
    is_whole = index.dtype.kind in "iu" and not index.hasnans
    return is_whole and index.min() == 0 and index.max() < len(index)
