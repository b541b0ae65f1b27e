"""Threads that share the tasks of compiled loops, and do not sleep between them.

A level of a small tree takes less time than waking a thread. So helpers wait in a spin, inside a
kernel, and need no Python lock. Thread 0 leads. In any kernel it may call

    share_out(team, n_tasks, function, (a, b))

which runs `function(task, thread, a, b)` for each task, and returns when all are done. `function`
is a subroutine that returns nothing.

Each thread is given a run of the tasks, and so meets the same memory in one loop after another.
When its own run is done, it takes tasks from the ends of the others. The leader waits only for
tasks that were taken, so a helper that is late or asleep delays nothing.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ternplug.arrays import Ints
from ternplug.compute.calls import outline, resume
from ternplug.compute.kernels import (
    IS_COMPILED,
    atomic,
    external,
    lean_kernel,
    merged,
    pause,
    subroutine,
)
from ternplug.compute.sizes import MAX_TEAM_THREADS
from ternplug.compute.structs import Struct
from ternplug.compute.tuning import SPINS_PER_YIELD

MAX_TEAM = MAX_TEAM_THREADS if IS_COMPILED else 1  # Plain Python has no atomic operations.

# These are places in `Team.counters`. Those that different threads write lie `_APART`, which is two
# lines of the cache, since a processor fetches lines in pairs.
_APART = 16
_FUNCTION, _ARGUMENTS, _HAS_FAILED = range(3)
_N_DONE, _IS_RECALLED, _RUNS = _APART, 2 * _APART, 3 * _APART
# A thread's run is one word, `threads << 48 | stop << 24 | next`, so that it changes as a whole.
_TASK_BITS = 24
_TASK_MASK = (1 << _TASK_BITS) - 1

# Tasks raise nothing of their own, but NUMBA_BOUNDSCHECK=1 makes them raise for a bad index.
_FAILURE = "a compiled task raised an error; NUMBA_DISABLE_JIT=1 shows which"

_load, _store, _add, _swap = map(atomic, ("load", "store", "add", "swap"))
_yield_core = external("SwitchToThread" if sys.platform == "win32" else "sched_yield")


@dataclass(frozen=True, eq=False)
class Team(Struct):
    """The first `size` threads of those that share `counters`."""

    size: int
    counters: Ints

    @classmethod
    def of(cls, size: int) -> Self:
        return cls(size, np.zeros(_RUNS + size * _APART, np.int64))

    def recall(self, is_recalled: bool = True) -> None:
        """Have the helpers stop waiting for tasks, or let them wait again."""
        self.counters[_IS_RECALLED] = is_recalled


# A team of one writes no counter, so any number of threads may use this one at once.
ALONE = Team.of(1)


def _share_out(team: Team, n_tasks: int, function: Any, arguments: tuple[Any, ...]) -> None:
    _lead(team, n_tasks, outline(function, arguments))


def _take_in_turn(team: Team, n_tasks: int, function: Any, arguments: tuple[Any, ...]) -> None:
    for task in range(n_tasks):
        function(task, 0, *arguments)


share_out: Callable[[Team, int, Any, tuple[Any, ...]], None] = (
    merged(_share_out) if IS_COMPILED else _take_in_turn
)


@subroutine
def _lead(team: Team, n_tasks: int, addresses: tuple[int, int]) -> None:
    """Give each thread its run of an outlined call's tasks, take part, and wait for the rest."""
    counters, n_threads = team.counters, min(team.size, n_tasks)
    if n_threads <= 1:
        for task in range(n_tasks):
            if resume(addresses[0], addresses[1], task, 0):
                raise RuntimeError(_FAILURE)
        return
    counters[_FUNCTION], counters[_ARGUMENTS] = addresses
    counters[_N_DONE] = counters[_HAS_FAILED] = 0
    for thread in range(n_threads):
        first, stop = thread * n_tasks // n_threads, (thread + 1) * n_tasks // n_threads
        run = (n_threads << _TASK_BITS | stop) << _TASK_BITS | first
        _store(counters, _RUNS + thread * _APART, run)
    _take_tasks(counters, 0, n_threads)
    spin = 0
    while _load(counters, _N_DONE) < n_tasks:
        spin += 1
        pause()
        if spin % SPINS_PER_YIELD == 0:
            _yield_core()
    if counters[_HAS_FAILED]:
        raise RuntimeError(_FAILURE)


@lean_kernel
def help_team(team: Team, thread: int, max_spins: int) -> None:
    """Take tasks as a helper, until it is recalled or has spun `max_spins` times without any."""
    counters, spin = team.counters, 0
    while spin < max_spins:
        run = _load(counters, _RUNS + thread * _APART)
        if run & _TASK_MASK < run >> _TASK_BITS & _TASK_MASK:
            _take_tasks(counters, thread, run >> 2 * _TASK_BITS)
            spin = 0
        spin += 1
        pause()
        if spin % SPINS_PER_YIELD == 0:
            if _load(counters, _IS_RECALLED):
                break
            _yield_core()


@subroutine
def _take_tasks(counters: Ints, thread: int, n_threads: int) -> None:
    """Take tasks from the front of this thread's run, and then from the ends of the others.

    The call is read only once a task is taken, since it cannot end before that task is counted. So
    a helper that comes late does no harm.
    """
    n_done = 0
    for turn in range(n_threads):
        place = _RUNS + (thread + turn) % n_threads * _APART
        while True:
            run = _load(counters, place)
            first, stop = run & _TASK_MASK, run >> _TASK_BITS & _TASK_MASK
            if first >= stop or thread >= run >> 2 * _TASK_BITS:
                break
            if _swap(counters, place, run, run - (1 << _TASK_BITS) if turn else run + 1):
                task = stop - 1 if turn else first
                if resume(counters[_FUNCTION], counters[_ARGUMENTS], task, thread):
                    counters[_HAS_FAILED] = 1
                n_done += 1
    if n_done:
        _add(counters, _N_DONE, n_done)
