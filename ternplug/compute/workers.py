"""Threads for kernels that release the GIL.

Plain threads, made for one job and gone after it, survive `fork` and concurrent callers, which
numba's threading layers do not. Work is cut up without regard to the number of threads, or so that
each output has one owner, so results have the same bits at any count.
"""

from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from threading import Thread
from typing import Any, Self, TypeVar

import numpy as np

from ternplug.compute.sizes import ROWS_PER_BLOCK

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_FIRST_BLOCK = slice(0, ROWS_PER_BLOCK)


class Workers:
    """The calling thread and up to `n_threads - 1` helpers, which start when first needed.

    Jobs are handed over through bare queues, because `concurrent.futures` needs about as long to
    pass on one task as a level of a small tree takes.
    """

    def __init__(self, n_threads: int = 1) -> None:
        self.n_threads = n_threads
        self._helpers: list[Thread] = []
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._busy = False
        # This flag tells the jobs of `keep_busy` to return. It is an array so that kernels see it.
        self.is_recalled = np.zeros(1, np.int64)
        self._engaged: set[int] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.is_recalled[0] = True
        for _helper in self._helpers:
            self._jobs.put(None)
        while self._helpers:
            self._helpers.pop().join()

    def map(self, function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
        """Return `function(item)` for each item, in order, with the threads sharing the items.

        A call from inside another call uses only the thread that makes it.
        """
        n_helpers = min(self.n_threads, len(items)) - 1
        if n_helpers < 1 or self._busy:
            return [function(item) for item in items]

        results: list[Any] = [None] * len(items)
        pending = list(enumerate(items))[::-1]
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def drain() -> None:
            try:
                while pending:
                    try:
                        index, item = pending.pop()
                    except IndexError:  # Another thread took the last item.
                        break
                    results[index] = function(item)
                outcomes.put(None)
            except BaseException as error:
                pending.clear()
                outcomes.put(error)

        self._start_helpers(n_helpers)
        self._busy = True
        self.is_recalled[0] = True
        try:
            for _ in range(n_helpers):
                self._jobs.put(drain)
            drain()
            errors = [outcomes.get() for _ in range(n_helpers + 1)]
        finally:
            self._busy = False
        for error in errors:
            if error is not None:
                raise error
        return results

    def keep_busy(self, job: Callable[[int], object], n_threads: int) -> None:
        """Start `job(thread)` for each thread from 1 to `n_threads - 1`, unless it still runs.

        Nobody waits for the job, and it must return soon once `is_recalled` is set.
        """
        if len(self._engaged) >= n_threads - 1:
            return
        self.is_recalled[0] = False
        self._start_helpers(n_threads - 1)
        for thread in set(range(1, n_threads)) - self._engaged:
            self._engaged.add(thread)
            self._jobs.put(partial(self._run_engaged, job, thread))

    def over_rows(self, function: Callable[[slice], _Result], n_rows: int) -> list[_Result]:
        """Return `function(rows)` for each slice of `ROWS_PER_BLOCK` rows, in order."""
        # Most tables fit in one block, and on those the cost of every Python call shows.
        if 0 < n_rows <= ROWS_PER_BLOCK:
            return [function(_FIRST_BLOCK)]
        starts = range(0, n_rows, ROWS_PER_BLOCK)
        return self.map(function, [slice(row, row + ROWS_PER_BLOCK) for row in starts])

    def _start_helpers(self, count: int) -> None:
        while len(self._helpers) < count:
            helper = Thread(target=self._serve, name="ternplug", daemon=True)
            helper.start()
            self._helpers.append(helper)

    def _run_engaged(self, job: Callable[[int], object], thread: int) -> None:
        try:
            job(thread)
        finally:
            self._engaged.discard(thread)

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
