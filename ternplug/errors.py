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
    """A host parameter that ternplug refuses. The message names it, and says what to do instead."""


class TernplugWarning(UserWarning):
    """A warning that something was approximated or assumed."""


@contextmanager
def held_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings in a list of messages, and issue none of them.

    This is for code whose warnings nobody would see, such as a task on a Dask worker.
    """
    messages: list[str] = []
    token = _HELD.set(messages)
    try:
        yield messages
    finally:
        _HELD.reset(token)


def warn(message: str) -> None:
    """Issue a `TernplugWarning` that points to the user's own line."""
    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OWN_PACKAGES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TernplugWarning, stacklevel=level)
