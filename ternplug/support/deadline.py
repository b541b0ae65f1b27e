"""The wall time that is left to a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from threading import Event
from time import perf_counter
from typing import Self


class Deadline:
    """The time by which work must end.

    Without `seconds` the deadline never passes, so the clock cannot affect the model.
    """

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else perf_counter() + seconds
        self._has_skipped_work, self._is_cancelled = Event(), Event()

    @property
    def seconds_left(self) -> float:
        return 0.0 if self._is_cancelled.is_set() else max(self._end - perf_counter(), 0.0)

    @property
    def has_skipped_work(self) -> bool:
        """Whether any work was left undone to meet this deadline, or one of its parts."""
        return self._has_skipped_work.is_set()

    def part(self, share: float) -> Self:
        """Return an earlier deadline, which passes after this share of the time that is left.

        The two share `has_skipped_work`, and are cancelled together.
        """
        earlier = copy(self)
        earlier._end = perf_counter() + share * self.seconds_left
        return earlier

    def allows(self, seconds: float = 0.0) -> bool:
        """Return whether more than `seconds` are left. If not, the caller must skip the work."""
        if self.seconds_left > seconds:
            return True
        self._has_skipped_work.set()
        return False

    def affordable(self, count: int, seconds_each: float) -> int:
        """Return how many of `count` steps there is time for. The caller must take no more."""
        if self.allows(count * seconds_each):
            return count
        return int(self.seconds_left / seconds_each) if seconds_each else 0

    @contextmanager
    def cancelled_on_error(self) -> Iterator[None]:
        """Make the deadline pass if the block raises, as on Ctrl-C, so other threads stop too."""
        try:
            yield
        except BaseException:
            self._is_cancelled.set()
            raise
