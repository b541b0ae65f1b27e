"""Scoring each partition of a Dask table where it is."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.data import computing
from ternplug.data.alignment import Order, Origin, aligned, index_of
from ternplug.data.lazy import is_dask_array, is_lazy
from ternplug.data.lineage import origin_of
from ternplug.errors import held_warnings, warn

# A scorer takes a partition of X, and the matching partition of each argument beside X.
Scorer = Callable[..., NDArray[Any]]


def can_line_up(X: Any, other: Any) -> bool:
    """Return whether each partition of `other` is sure to match the same partition of X."""
    if is_dask_array(X):
        return is_dask_array(other) and X.chunks[0] == other.chunks[0]
    return getattr(other, "divisions", None) == X.divisions and X.known_divisions


def score_now(scorer: Scorer, X: Any, *others: Any) -> NDArray[Any]:
    """Score each partition, and return all the scores as one array in memory."""
    model = _shared(scorer)
    tables = computing.partitions_of(_lined_up(X, others))
    tasks = [dask.delayed(_score)(model, *parts) for parts in zip(*tables, strict=True)]
    return _joined_scores(computing.run([tasks])[0])


def score_beside(scorer: Scorer, X: Any, of_rows: Mapping[str, Any]) -> tuple[Any, ...]:
    """Return the scores and then each of `of_rows`, such as `y`, in memory and in one order."""
    lazy = {name: values for name, values in of_rows.items() if is_lazy(values)}
    model = _shared(scorer)
    parts, *others = computing.partitions_of([X, *lazy.values()])
    scored, indexes, *pieces = computing.run(
        [
            [dask.delayed(_score)(model, part) for part in parts],
            [dask.delayed(index_of)(part) for part in parts],
            *others,
        ]
    )
    scores, pieces_of = _joined_scores(scored), dict(zip(lazy, pieces, strict=True))
    n_rows = len(scores)
    labels = None if indexes[0] is None else indexes[0].append(indexes[1:])
    rows = Order(labels, origin_of(X, n_rows))

    def in_order(name: str, values: Any) -> Any:
        if name not in lazy:
            return aligned(values, rows, n_rows, name, Origin())
        whole = computing.join(values, pieces_of[name])
        return aligned(whole, rows, n_rows, name, origin_of(values, n_rows))

    return scores, *(in_order(name, values) for name, values in of_rows.items())


def score_lazily(scorer: Scorer, X: Any, *beside: Any) -> Any:
    """Return lazy scores: a series or frame with a frame's index, or an array for an array."""
    X, *others = map(computing.by_rows, _lined_up(X, beside))
    if not is_dask_array(X):
        meta = _score_with_index(X._meta, scorer, *(each._meta for each in others))
        return X.map_partitions(_score_with_index, _shared(scorer), *others, meta=meta)
    import dask.array

    meta = scorer(*(np.empty((0, *each.shape[1:]), each.dtype) for each in (X, *others)))
    # Each argument is followed by its axes: `i` for rows, `j` and `k` for columns, `o` for outputs.
    with_axes = (each for other in others for each in (other, "ik"[: other.ndim]))
    return dask.array.blockwise(
        operator.call,
        "io"[: meta.ndim],
        _shared(scorer),
        None,
        X,
        "ij",
        *with_axes,
        new_axes=dict(zip("o", meta.shape[1:], strict=False)),
        concatenate=True,
        meta=meta,
    )


def repeat_warnings(of_partitions: Iterable[list[str]]) -> None:
    """Issue the partitions' first warning of each kind. The words up to a colon tell the kind."""
    first_of_kind: dict[str, str] = {}
    for number, messages in enumerate(of_partitions):
        for message in messages:
            first_of_kind.setdefault(message.partition(":")[0], f"in partition {number}, {message}")
    for message in first_of_kind.values():
        warn(message)


def _lined_up(X: Any, others: Sequence[Any]) -> list[Any]:
    """Return X and the others such that their equal divisions last.

    Dask's optimizer joins the partitions of a narrow Parquet read. Frames that it leaves alike stay
    as they are, so that a shuffle which they share runs once.
    """
    if is_dask_array(X) or not others:
        return [X, *others]
    table, *columns = (each.optimize() for each in (X, *others))
    if all(each.divisions == table.divisions for each in columns):
        return [X, *others]
    return [
        _as_fixed_tasks(table),
        *(_as_fixed_tasks(c).repartition(divisions=table.divisions) for c in columns),
    ]


def _as_fixed_tasks(frame: Any) -> Any:
    """Return an optimized frame as tasks, which the optimizer cannot join again."""
    import dask.dataframe

    parts = frame.to_delayed(optimize_graph=False)
    return dask.dataframe.from_delayed(parts, frame._meta, frame.divisions, verify_meta=False)


def _shared(scorer: Scorer) -> Any:
    """Return the scorer as one task of the graph, so that the model is sent once."""
    return dask.delayed(scorer, name=f"ternplug-model-{uuid4().hex}", traverse=False)


def _joined_scores(scored: list[tuple[NDArray[Any], list[str]]]) -> NDArray[Any]:
    repeat_warnings(messages for _, messages in scored)
    return np.concatenate([values for values, _ in scored])


def _score(scorer: Scorer, *parts: Any) -> tuple[NDArray[Any], list[str]]:
    with held_warnings() as messages:
        return scorer(*parts), messages


def _score_with_index(X: pd.DataFrame, scorer: Scorer, *others: Any) -> pd.Series | pd.DataFrame:
    values = scorer(X, *others)
    return (
        pd.Series(values, X.index, name="prediction")
        if values.ndim == 1
        else pd.DataFrame(values, X.index).rename(columns=str)  # Parquet takes only text as names.
    )
