"""Choosing an estimator's class, so that even a user's subclass has the host's methods."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

_Class = TypeVar("_Class", bound=type)


def follows_host(default_host: str) -> Callable[[_Class], _Class]:
    """Mark an estimator class of ours or of an adapter's, as against a user's subclass.

    An instance of it takes the class of whichever host it is given, and without one trains the
    defaults of `default_host`.
    """

    def mark(kind: _Class) -> _Class:
        cast(Any, kind)._default_host = default_host
        return kind

    return mark


def class_for_host(kind: type, wrapper: type) -> type:
    """Return the class for an estimator of this `kind`, whose host has this `wrapper` class."""
    kind = declared_class(kind)
    ours = [each for each in kind.__mro__ if "_default_host" in vars(each)]
    if kind in ours:
        return wrapper
    # A subclass of an adapter's class has chosen its host already.
    return _combined(kind, wrapper) if len(ours) == 1 else kind


def declared_class(kind: type) -> type:
    """Return the class as the user wrote it, under which pickle can find it."""
    return vars(kind).get("_declared", kind)


def new_instance(kind: type) -> Any:
    """Return an empty instance, for pickle to fill."""
    return object.__new__(kind)


@cache
def _combined(subclass: type, wrapper: type) -> type:
    """Return a class in which the user's methods come first, and `super()` reaches the host's."""
    names = {name: getattr(subclass, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(subclass.__name__, (subclass, wrapper), names | {"_declared": subclass})
