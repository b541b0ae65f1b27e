"""Letting a method that scores rows take a Dask table."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ternplug.data.alignment import Order, Origin, aligned, index_of
from ternplug.data.collecting import collected
from ternplug.data.lazy import is_lazy, warn_of_collecting
from ternplug.estimators.fitted import FittedModel

_Method = TypeVar("_Method", bound=Callable[..., Any])

# A method's table may be passed under either of these names.
_NAMES_OF_ROWS = ("X", "data")


def by_partition(method: _Method) -> _Method:
    """Decorate a method that scores rows, so that it runs on each partition of a Dask table.

    The results are joined in memory, unless the method is called with `lazy=True`.
    """

    @wraps(method)
    def score(self: Any, *given: Any, lazy: bool = False, **named: Any) -> Any:
        name = None if given else next((each for each in _NAMES_OF_ROWS if each in named), "X")
        X = given[0] if name is None else named.get(name)
        if not (lazy or any(map(is_lazy, (*given, *named.values())))):
            return method(self, *given, **named)
        if lazy and not is_lazy(X):
            raise ValueError(f"lazy=True is for a Dask frame or array, not a {type(X).__name__}")
        from ternplug.backends.dask import scoring

        rest = {key: value for key, value in named.items() if key != name}
        of_rows = {key: value for key, value in rest.items() if _is_of_rows(value)}
        is_lined_up = is_lazy(X) and all(scoring.can_line_up(X, each) for each in of_rows.values())
        if not is_lined_up or any(map(_is_of_rows, given[1:])):
            if lazy:
                raise ValueError(
                    "with lazy=True, values for each row must be named, and be a Dask collection "
                    "with the known chunks or divisions of X"
                )
            if is_lazy(X):
                warn_of_collecting("the values for its rows lack its known chunks or divisions")
            rows = collected({"X": X, "positional": given[1:], "named": rest})
            return method(self, rows["X"], *rows["positional"], **rows["named"])
        fixed = {key: value for key, value in rest.items() if key not in of_rows}
        scorer = _Scorer(
            method=score,
            estimator=_bare_copy(self),
            given=given[1:],
            named=fixed,
            names_of_rows=list(of_rows),
        )
        score_partitions = scoring.score_lazily if lazy else scoring.score_now
        return score_partitions(scorer, X, *of_rows.values())

    return cast(_Method, score)


def predict_beside(
    estimator: Any, X: Any, of_rows: Mapping[str, Any], **options: Any
) -> tuple[Any, ...]:
    """Return `predict(X, **options)`, and then each of `of_rows` in memory and in the same order.

    A `score` method needs this to compare the predictions with `y`.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if not is_lazy(X) or any(map(_is_of_rows, options.values())):
        if is_lazy(X):
            warn_of_collecting("score is given an offset as values; name its column instead")
        rows = collected({"X": X, **of_rows, **options})
        predictions = estimator.predict(rows["X"], **{name: rows[name] for name in options})
        return predictions, *(rows[name] for name in of_rows)
    from ternplug.backends.dask import scoring

    scorer = _Scorer(
        method=type(estimator).predict,
        estimator=_bare_copy(estimator),
        given=(),
        named=options,
        names_of_rows=[],
    )
    return scoring.score_beside(scorer, X, of_rows)


@dataclass(frozen=True, eq=False)
class _Scorer:
    """A call of a method, which a worker completes with a partition of X and its rows' values."""

    method: Callable[..., Any]
    estimator: Any
    given: tuple[Any, ...]
    named: dict[str, Any]
    names_of_rows: list[str]

    def __call__(self, X: Any, *of_rows: Any) -> Any:
        row_values = {
            name: aligned(values, Order(index_of(X)), X.shape[0], name, Origin())
            for name, values in zip(self.names_of_rows, of_rows, strict=True)
        }
        return self.method(self.estimator, X, *self.given, **self.named, **row_values)


def _is_of_rows(value: Any) -> bool:
    """Return whether an argument has a value for each row. A tuple is a range of trees instead."""
    return is_lazy(value) or (not isinstance(value, tuple) and np.ndim(value) > 0)


def _bare_copy(estimator: Any) -> Any:
    """Return a copy of the estimator to send to the workers, which scores on one thread.

    It lacks the config and the training record, which may hold callbacks.
    """
    bare = copy(estimator)
    vars(bare).update(host=None, _fitted=FittedModel(estimator.ensemble_, max_threads=1))
    return bare
