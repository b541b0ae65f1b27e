"""Finding Dask collections and polars' lazy frames in a call, without importing either library."""

import sys
from collections.abc import Callable
from typing import Any

from ternplug.data.tuning import MAX_SEARCHED_LIST_LENGTH
from ternplug.errors import warn


def is_lazy(value: Any) -> bool:
    """Return whether the value is a Dask frame, series or array."""
    kind = type(value)
    return kind.__module__.startswith("dask") and hasattr(kind, "to_delayed")


def is_dask_array(collection: Any) -> bool:
    """Return whether a Dask collection is an array, and not a frame or a series."""
    # The type is asked, because a frame may have a column of that name.
    return hasattr(type(collection), "chunks")


def replace_lazy(
    value: Any, function: Callable[[Any], Any], is_wanted: Callable[[Any], bool] = is_lazy
) -> Any:
    """Return the value with each collection in it replaced by `function(collection)`.

    Dicts, lists and tuples are searched. A list or tuple that holds no collection is not copied.
    """
    if is_wanted(value):
        return function(value)
    if type(value) is dict:  # A scipy matrix may be a subclass.
        return {name: replace_lazy(item, function, is_wanted) for name, item in value.items()}
    if type(value) not in (list, tuple) or len(value) > MAX_SEARCHED_LIST_LENGTH:
        return value
    items = [replace_lazy(item, function, is_wanted) for item in value]
    is_same = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_same else type(value)(items)


def find_lazy(value: Any, is_wanted: Callable[[Any], bool] = is_lazy) -> list[Any]:
    """Return the collections in a value, in the order in which `replace_lazy` meets them."""
    found: list[Any] = []
    replace_lazy(value, found.append, is_wanted)
    return found


def with_polars_collected(value: Any) -> Any:
    """Return the value with each `LazyFrame` in it replaced by that frame's rows.

    The frames are collected in one run, since each run of a join or a grouping has its own order of
    rows.
    """
    if (polars := sys.modules.get("polars")) is None:
        return value

    def is_lazy_frame(item: Any) -> bool:
        return isinstance(item, polars.LazyFrame)

    if not (frames := find_lazy(value, is_lazy_frame)):
        return value
    in_turn = iter(polars.collect_all(frames))
    return replace_lazy(value, lambda _: next(in_turn), is_lazy_frame)


def warn_of_collecting(cause: str) -> None:
    warn(f"the Dask table is collected into this process's memory, because {cause}")
