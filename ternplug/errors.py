"""Errors and warnings that users may want to catch by type."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# The adapters' names begin with ours, and our context managers are entered through contextlib.
_OWN_PACKAGES = ("ternplug", "contextlib")
_HELD: ContextVar[list[str] | None] = ContextVar("held warnings", default=None)


class UnsupportedConfigError(ValueError):
    """A host parameter that ternplug refuses. The message names it and the way out."""


class TernplugWarning(UserWarning):
    """Something was approximated or assumed, and the user should know."""


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """List this thread's messages and give none, as where nobody would see them."""
    messages: list[str] = []
    token = _HELD.set(messages)
    try:
        yield messages
    finally:
        _HELD.reset(token)


def warn(message: str) -> None:
    """Give a `TernplugWarning` that points to the user's own line."""
    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OWN_PACKAGES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TernplugWarning, stacklevel=level)
