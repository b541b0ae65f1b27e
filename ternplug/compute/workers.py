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

from ternplug.compute.blocks import rows_per_task
from ternplug.compute.sizes import MIN_ROWS_FOR_PYTHON_TASKS, MIN_ROWS_PER_THREAD, ROWS_PER_BLOCK
from ternplug.compute.team import ALONE, MAX_TEAM, Team, help_team
from ternplug.compute.tuning import MAX_HELPER_SPINS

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
        self._teams: dict[int, Team] = {}
        self._engaged: set[int] = set()  # These helpers are waiting for a team's tasks.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.recall()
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
        failures: dict[int, BaseException] = {}
        finished: SimpleQueue[None] = SimpleQueue()

        def drain() -> None:
            index = -1
            try:
                while pending:
                    try:
                        index, item = pending.pop()
                    except IndexError:  # Another thread took the last item.
                        break
                    results[index] = function(item)
            except BaseException as error:
                pending.clear()
                failures[index if isinstance(error, Exception) else -1] = error
            finally:
                finished.put(None)

        self._start_helpers(n_helpers)
        self._busy = True
        self.recall()
        try:
            for _ in range(n_helpers):
                self._jobs.put(drain)
            drain()
            for _ in range(n_helpers + 1):
                finished.get()
        finally:
            self._busy = False
        if failures:  # All the earlier items were begun, so this is the error of a plain loop.
            raise failures[min(failures)]
        return results

    def team(self, n_wanted: int) -> Team:
        """Return a team of up to `n_wanted` threads for a kernel, and wake those that sleep.

        Within `map`, whose threads are all in use, that is the calling thread alone.
        """
        size = min(n_wanted, self.n_threads, MAX_TEAM)
        if size <= 1 or self._busy:
            return ALONE
        if size not in self._teams:
            whole = next(iter(self._teams.values()), None) or Team.of(min(self.n_threads, MAX_TEAM))
            self._teams[size] = Team(size, whole.counters)
            help_team(ALONE, 0, 0)  # A helper must not compile, since Ctrl-C would not reach it.
        team = self._teams[size]
        if not self._engaged.issuperset(range(1, size)):
            team.recall(False)
            asleep = set(range(1, size)) - self._engaged
            self._engaged |= asleep
            self._start_helpers(len(self._engaged))
            for thread in asleep:
                self._jobs.put(partial(self._help, team, thread))
        return team

    def for_rows(self, n_rows: int) -> "Workers":
        """Return these workers, or a single thread if each task has too few rows to be shared.

        Threads that call numpy on short arrays mostly wait for Python's lock.
        """
        return self if n_rows >= MIN_ROWS_FOR_PYTHON_TASKS else Workers()

    def row_tasks(self, n_rows: int) -> tuple[int, Team]:
        """Return the length of a block, and a team, for a compiled loop over this many rows."""
        size = rows_per_task(n_rows)
        return size, self.team(n_rows // MIN_ROWS_PER_THREAD)

    def recall(self) -> None:
        """Stop the helpers from waiting for a team's tasks, which frees their cores."""
        for team in self._teams.values():
            team.recall()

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

    def _help(self, team: Team, thread: int) -> None:
        try:
            help_team(team, thread, MAX_HELPER_SPINS)
        finally:
            self._engaged.discard(thread)

    def _serve(self) -> None:
        for job in iter(self._jobs.get, None):
            job()
