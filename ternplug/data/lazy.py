"""Dask collections among a call's arguments. Nothing here imports Dask."""

from collections.abc import Callable
from typing import Any

from ternplug.errors import warn

_MAX_LISTED = 100  # a longer list holds rows, and not sets of them


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask frame, series or array."""
    kind = type(value)
    return kind.__module__.startswith("dask") and hasattr(kind, "to_delayed")


def replace_lazy(value: Any, function: Callable[[Any], Any]) -> Any:
    """With `function` of each collection in its place. Whatever holds none stays itself."""
    if is_lazy(value):
        return function(value)
    if isinstance(value, dict):
        return {name: replace_lazy(item, function) for name, item in value.items()}
    if type(value) not in (list, tuple) or len(value) > _MAX_LISTED:
        return value
    items = [replace_lazy(item, function) for item in value]
    is_same = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_same else type(value)(items)


def find_lazy(value: Any) -> list[Any]:
    """In the order in which `replace_lazy` meets them."""
    found: list[Any] = []
    replace_lazy(value, found.append)
    return found


def warn_of_collecting(cause: str) -> None:
    warn(f"the Dask table is collected into this process's memory, because {cause}")
