"""Scoring each partition of a Dask table where it is."""

import operator
from collections.abc import Callable, Iterable
from typing import Any
from uuid import uuid4

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.errors import held_warnings, warn

Scorer = Callable[..., NDArray[Any]]  # of a partition of X, and those of any arguments beside it


def can_line_up(X: Any, other: Any) -> bool:
    """Whether each partition of `other` is sure to be for that of X."""
    if hasattr(X, "chunks"):
        return hasattr(other, "chunks") and X.chunks[0] == other.chunks[0]
    return getattr(other, "divisions", None) == X.divisions and X.known_divisions


def score_now(scorer: Scorer, X: Any, *others: Any) -> NDArray[Any]:
    model, tables = (
        _shared(scorer),
        (np.ravel(_by_rows(each).to_delayed()) for each in (X, *others)),
    )
    scored = dask.compute(*(dask.delayed(_score)(model, *own) for own in zip(*tables, strict=True)))
    repeat_warnings(messages for _, messages in scored)
    return np.concatenate([values for values, _ in scored])


def score_lazily(scorer: Scorer, X: Any, *others: Any) -> Any:
    """A series or a frame with the index of a frame, and an array for an array."""
    X, others = _by_rows(X), tuple(map(_by_rows, others))
    if not hasattr(X, "chunks"):
        like = _indexed(X._meta, scorer, *(each._meta for each in others))
        return X.map_partitions(_indexed, _shared(scorer), *others, meta=like)
    import dask.array

    like = scorer(*(np.empty((0, *each.shape[1:]), each.dtype) for each in (X, *others)))
    beside = (each for other in others for each in (other, "ik"[: other.ndim]))
    return dask.array.blockwise(
        *(operator.call, "io"[: like.ndim], _shared(scorer), None, X, "ij", *beside),
        new_axes=dict(zip("o", like.shape[1:], strict=False)),
        concatenate=True,
        meta=like,
    )


def repeat_warnings(of_partitions: Iterable[list[str]]) -> None:
    """The first of each kind, which the words up to a colon tell."""
    firsts: dict[str, str] = {}
    for number, messages in enumerate(of_partitions):
        for message in messages:
            firsts.setdefault(message.partition(":")[0], f"in partition {number}, {message}")
    for message in firsts.values():
        warn(message)


def _shared(scorer: Scorer) -> Any:
    """One task of the graph, so the model is sent once."""
    return dask.delayed(scorer, name=f"ternplug-model-{uuid4().hex}", traverse=False)


def _by_rows(table: Any) -> Any:
    return table.rechunk({1: -1}) if len(getattr(table, "chunks", ())) == 2 else table


def _score(scorer: Scorer, *parts: Any) -> tuple[NDArray[Any], list[str]]:
    with held_warnings() as messages:
        return scorer(*parts), messages


def _indexed(X: pd.DataFrame, scorer: Scorer, *others: Any) -> pd.Series | pd.DataFrame:
    values = scorer(X, *others)
    return (
        pd.Series(values, X.index, name="prediction")
        if values.ndim == 1
        else pd.DataFrame(values, X.index)
    )
