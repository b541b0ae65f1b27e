"""Threads that share the steps of one compiled call, and do not sleep between them.

A level of a small tree takes less time than waking a thread. So helpers wait in a spin, inside the
kernel. Thread 0 leads: it announces a step, and every thread then claims that step's tasks. The
leader waits only for tasks that were claimed, so a helper that is late or asleep delays nothing.
"""

import sys
from dataclasses import dataclass
from typing import Self

import numpy as np

from ternplug.arrays import Ints
from ternplug.compute.kernels import IS_COMPILED, atomic, external, inlined, pause
from ternplug.compute.sizes import MAX_THREADS_PER_TREE
from ternplug.compute.structs import Struct
from ternplug.compute.tuning import MAX_HELPER_SPINS, SPINS_PER_YIELD

NO_JOB = -1
MAX_TEAM = MAX_THREADS_PER_TREE if IS_COMPILED else 1  # Plain Python has no atomic operations.

# `Team.counters` holds the present job and the number of its tasks that are done, each on a cache
# line of its own. A job is `round << 32 | tasks << 4 | step`, where each new job adds 1 to `round`.
_JOB, _N_DONE = 0, 16

_load, _store, _add, _store_max = map(atomic, ("load", "xchg", "add", "max"))
_yield_core = external("SwitchToThread" if sys.platform == "win32" else "sched_yield")


@dataclass(frozen=True, eq=False)
class Team(Struct):
    """The counters through which `size` threads share out the tasks of each step.

    `claims` holds the last round in which each task was claimed. `is_recalled` is set when the
    helpers' threads are needed elsewhere.
    """

    size: int
    counters: Ints
    claims: Ints  # (tasks,)
    is_recalled: Ints  # (1,)

    @classmethod
    def of(cls, size: int, max_tasks: int, is_recalled: Ints) -> Self:
        return cls(size, np.zeros(32, np.int64), np.zeros(max_tasks, np.int64), is_recalled)


@inlined
def announce(team: Team, step: int, n_tasks: int) -> int:
    """Publish the next job to the helpers, and return it.

    Only the leader may call this, and only once all the tasks of the last job are done.
    """
    job = ((team.counters[_JOB] >> 32) + 1) << 32 | n_tasks << 4 | step
    if team.size > 1:
        team.counters[_N_DONE] = 0
        _store(team.counters, _JOB, job)
    return job


@inlined
def await_job(team: Team, last_job: int) -> int:
    """Spin until the leader announces a job other than `last_job`, and return that job.

    Return `NO_JOB` if the helpers are recalled, or if no job comes in time.
    """
    for spin in range(1, MAX_HELPER_SPINS):
        job = _load(team.counters, _JOB)
        if job != last_job:
            return job
        pause()
        if spin % SPINS_PER_YIELD == 0:
            if _load(team.is_recalled, 0):
                break
            _yield_core()
    return NO_JOB


@inlined
def read_job(job: int) -> tuple[int, int]:
    """Return a job's step and its number of tasks."""
    return job & 0xF, (job & 0xFFFFFFFF) >> 4


@inlined
def claim(team: Team, job: int, task: int) -> bool:
    """Try to claim a task of this job, and return whether this thread was the first to do so.

    A job that is over has nothing left to claim, so a late helper does no harm.
    """
    return team.size == 1 or _store_max(team.claims, task, job >> 32) < job >> 32


@inlined
def report_done(team: Team, job: int, n_done: int, is_leader: bool) -> None:
    """Add this thread's `n_done` tasks to the count. The leader then waits until all are done."""
    if team.size > 1 and n_done:
        _add(team.counters, _N_DONE, n_done)
    spin = 0
    while team.size > 1 and is_leader and _load(team.counters, _N_DONE) < read_job(job)[1]:
        spin += 1
        pause()
        if spin % SPINS_PER_YIELD == 0:
            _yield_core()
