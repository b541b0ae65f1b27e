"""Letting a method that scores rows take a Dask table."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from ternplug.data.lazy import is_lazy
from ternplug.estimators.fitted import Fitted

_Method = TypeVar("_Method", bound=Callable[..., Any])

_NAMES_OF_ROWS = ("X", "data")


def by_partition(method: _Method) -> _Method:
    """Run it on each partition, and join the results unless it is called with `lazy=True`."""

    @wraps(method)
    def score(self: Any, *given: Any, lazy: bool = False, **named: Any) -> Any:
        name = None if given else next((each for each in _NAMES_OF_ROWS if each in named), "X")
        X = given[0] if name is None else named.get(name)
        if not (lazy or is_lazy(X)):
            return method(self, *given, **named)
        if not is_lazy(X):
            raise ValueError(f"lazy=True is for a Dask frame or array, not a {type(X).__name__}")
        from ternplug.cluster import scoring

        rest = {key: value for key, value in named.items() if key != name}
        of_rows = {
            key: rest.pop(key) for key, value in named.items() if key != name and _is_of_rows(value)
        }
        is_lined_up = all(scoring.can_line_up(X, each) for each in of_rows.values())
        if not is_lined_up or any(map(_is_of_rows, given[1:])):
            if lazy:
                raise ValueError(
                    "with lazy=True, values for each row must be named, and be a Dask collection "
                    "with the known chunks or divisions of X"
                )
            return method(self, *given, **named)
        scorer = _Scorer(score, _bare_copy(self), given[1:], rest, list(of_rows))
        return (scoring.score_lazily if lazy else scoring.score_now)(scorer, X, *of_rows.values())

    return cast(_Method, score)


@dataclass(frozen=True, eq=False)
class _Scorer:
    method: Callable[..., Any]
    estimator: Any
    given: tuple[Any, ...]
    named: dict[str, Any]
    names_of_rows: list[str]

    def __call__(self, X: Any, *of_rows: Any) -> Any:
        named = self.named | dict(zip(self.names_of_rows, of_rows, strict=True))
        return self.method(self.estimator, X, *self.given, **named)


def _is_of_rows(value: Any) -> bool:
    """As an offset is. A tuple is a range of trees."""
    return is_lazy(value) or (not isinstance(value, tuple) and np.ndim(value) > 0)


def _bare_copy(estimator: Any) -> Any:
    """Without the config and the record, which may hold callbacks. A task has one thread."""
    bare = copy(estimator)
    vars(bare).update(host=None, _fitted=Fitted(estimator.ensemble_, max_threads=1))
    return bare
