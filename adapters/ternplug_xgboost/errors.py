"""Context managers that make XGBoost's errors and Ctrl-C behave as Python's callers expect."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ternplug_xgboost.internals import XGBoostError


@contextmanager
def plain_errors(suffix: str = "") -> Iterator[None]:
    """Raise XGBoost's errors as one-line ValueErrors, without its source paths and stack."""
    try:
        yield
    except XGBoostError as error:
        message = re.sub(r"^\[[\d:]+\] \S+:\d+: ", "", str(error).partition("Stack trace")[0])
        raise ValueError("XGBoost: " + " ".join(message.split()) + suffix) from error


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Put off Ctrl-C until the block ends.

    A QuantileDMatrix calls back into Python for its rows. An exception cannot leave such a call,
    so XGBoost goes on with half-made data: the interrupt is lost, or the process crashes.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # Ctrl-C raises no exception here, so there is nothing to put off.
        return
    received = []
    signal.signal(signal.SIGINT, lambda number, _frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            signal.raise_signal(signal.SIGINT)
