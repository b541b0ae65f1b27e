"""Errors and warnings that users may want to catch by type."""

import inspect
import warnings

_OWN_PACKAGES = "ternplug"  # and the adapters, whose names begin so


class UnsupportedConfigError(ValueError):
    """A host parameter that ternplug refuses. The message names it and the way out."""


class TernplugWarning(UserWarning):
    """Something was approximated or assumed, and the user should know."""


def warn(message: str) -> None:
    """Give a `TernplugWarning` that points to the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith(_OWN_PACKAGES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TernplugWarning, stacklevel=level)
