"""A cached property without a lock."""

import functools
from typing import Any, TypeVar, overload

_Value = TypeVar("_Value")


class cached_property(functools.cached_property[_Value]):
    """A `functools.cached_property` that takes no lock.

    Python 3.11 holds one lock for all instances, which stalls threads and deadlocks a fork.
    """

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Any: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> _Value: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(str(self.attrname), self.func(instance))
