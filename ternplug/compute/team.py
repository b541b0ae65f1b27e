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
from ternplug.compute.structs import Struct

DISMISSED = -1
MAX_TEAM = 64 if IS_COMPILED else 1  # plain Python has no atomic operations

# Each counter has a cache line to itself. A job is `round << 32 | tasks << 4 | step`.
_JOB, _N_DONE = 0, 16
_SPINS_PER_YIELD = 128
_PATIENCE = 400 * _SPINS_PER_YIELD  # a millisecond or two: longer than Python takes between trees

_load, _store, _add, _raise_to = map(atomic, ("load", "xchg", "add", "max"))
_let_others_run = external("SwitchToThread" if sys.platform == "win32" else "sched_yield")


@dataclass(frozen=True, eq=False)
class Team(Struct):
    size: int
    counters: Ints
    claims: Ints  # (tasks,): the last round in which each was claimed
    is_recalled: Ints  # (1,): set when the helpers' threads are needed elsewhere

    @classmethod
    def of(cls, size: int, max_tasks: int, is_recalled: Ints) -> Self:
        return cls(size, np.zeros(32, np.int64), np.zeros(max_tasks, np.int64), is_recalled)


@inlined
def announce(team: Team, step: int, n_tasks: int) -> int:
    """For the leader, once the last step is done. Return the job."""
    job = ((team.counters[_JOB] >> 32) + 1) << 32 | n_tasks << 4 | step
    if team.size > 1:
        team.counters[_N_DONE] = 0
        _store(team.counters, _JOB, job)
    return job


@inlined
def await_job(team: Team, last_job: int) -> int:
    """For a helper: the next job, or `DISMISSED` if it is recalled or none comes."""
    for spin in range(1, _PATIENCE):
        job = _load(team.counters, _JOB)
        if job != last_job:
            return job
        pause()
        if spin % _SPINS_PER_YIELD == 0:
            if _load(team.is_recalled, 0):
                break
            _let_others_run()
    return DISMISSED


@inlined
def read_job(job: int) -> tuple[int, int]:
    """The step, and its number of tasks."""
    return job & 0xF, (job & 0xFFFFFFFF) >> 4


@inlined
def claim(team: Team, job: int, task: int) -> bool:
    """Whether this thread is the first to ask. A job that is over has nothing left to claim."""
    return team.size == 1 or _raise_to(team.claims, task, job >> 32) < job >> 32


@inlined
def report(team: Team, job: int, n_done: int, is_leader: bool) -> None:
    """Count this thread's tasks. The leader then waits for the others'."""
    if team.size > 1 and n_done:
        _add(team.counters, _N_DONE, n_done)
    spin = 0
    while team.size > 1 and is_leader and _load(team.counters, _N_DONE) < read_job(job)[1]:
        spin += 1
        pause()
        if spin % _SPINS_PER_YIELD == 0:
            _let_others_run()
