"""The wall time that is left to a fit."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from threading import Event
from time import perf_counter
from typing import Self


class Deadline:
    """Without `seconds` it never passes, and so the clock has no say in the model."""

    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else perf_counter() + seconds
        self._has_cut, self._is_cancelled = Event(), Event()

    @property
    def seconds_left(self) -> float:
        return 0.0 if self._is_cancelled.is_set() else max(self._end - perf_counter(), 0.0)

    @property
    def has_cut(self) -> bool:
        """Whether any work was left undone for it, or for a part of it."""
        return self._has_cut.is_set()

    def part(self, share: float) -> Self:
        """An earlier deadline, after this share of the time that is left."""
        earlier = copy(self)
        earlier._end = perf_counter() + share * self.seconds_left
        return earlier

    def allows(self, seconds: float = 0.0) -> bool:
        """Whether there is time for so much work. If not, the caller must leave it undone."""
        if self.seconds_left > seconds:
            return True
        self._has_cut.set()
        return False

    def affordable(self, count: int, seconds_each: float) -> int:
        """How many of `count` steps there is time for. The caller must take no more."""
        if self.allows(count * seconds_each):
            return count
        return int(self.seconds_left / seconds_each) if seconds_each else 0

    @contextmanager
    def cancelled_on_error(self) -> Iterator[None]:
        """So that the work of other threads ends too, as after Ctrl-C."""
        try:
            yield
        except BaseException:
            self._is_cancelled.set()
            raise
