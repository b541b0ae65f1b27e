"""A simulation of a whole fit on 4, 8 and 16 cores, for a machine that has fewer.

    python examples/benchmarks/many_cores.py [--tables numeric categorical] [--repeats 3]

A fit is laid out for 16 threads, but one thread takes all its tasks and notes how long each took.
All other time is serial. The replay then gives each task to the core that is free first. Tasks in
Python can overlap only while they do not hold its lock, so the time that they hold it is sampled.

The cores are ideal: they wait for each other at no cost, and do not compete for memory. A real fit
on two threads shows how far that is from the truth. This reaches into private modules, and needs
Linux.
"""

import argparse
import ctypes
import heapq
import os
import signal
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import generated
from speed import MILLION, fit, make

LAID_OUT_FOR = 16
CORES = 2, 4, 8, 16
SAMPLE_SECONDS = 2e-4
LOG_ENTRIES = 4_000_000
# The log begins with the place of its next entry, and with room for the system's clock.
NEXT, SECONDS, NANOSECONDS, FIRST_ENTRY = range(4)


class Loop(NamedTuple):
    """Tasks that up to `n_threads` may share, which held Python's lock for `locked` seconds."""

    n_threads: int
    tasks: list[float]
    locked: float = 0.0

    def replay(self, n_cores: int) -> float:
        ends = [0.0] * min(n_cores, self.n_threads)
        for seconds in self.tasks:
            heapq.heapreplace(ends, ends[0] + seconds)
        return max(*ends, self.locked)


class Recording(NamedTuple):
    serial: float
    loops: list[Loop]

    def replay(self, n_cores: int) -> float:
        return self.serial + sum(loop.replay(n_cores) for loop in self.loops)


def timing_leader():
    """Return a stand-in for a team's leader, which logs its size, its tasks and their times."""
    import numba

    from ternplug.compute.calls import resume
    from ternplug.compute.kernels import subroutine

    clock = numba.types.ExternalFunction("clock_gettime", numba.int32(numba.int32, numba.uintp))
    monotonic = time.CLOCK_MONOTONIC

    @subroutine
    def now(log):
        clock(monotonic, log[SECONDS:].ctypes.data)
        return log[SECONDS] * 10**9 + log[NANOSECONDS]

    @subroutine
    def lead(team, n_tasks, addresses):
        log, is_shared = team.counters, min(team.size, n_tasks) > 1
        entry, started = log[log[NEXT] :], now(log) if is_shared else 0
        for task in range(n_tasks):
            resume(addresses[0], addresses[1], task, 0)
            if is_shared:
                ended = now(log)
                entry[2 + task], started = ended - started, ended
        if is_shared:
            entry[0], entry[1] = team.size, n_tasks
            log[NEXT] += 2 + n_tasks

    return lead


class LockSampler:
    """Counts how often this thread holds Python's lock when a timer interrupts it."""

    def __init__(self) -> None:
        import numba

        self.counts = np.zeros(2, np.int64)  # without the lock, and with it
        holds_lock = numba.types.ExternalFunction("PyGILState_Check", numba.int32())
        address = self.counts.ctypes.data

        @numba.extending.intrinsic
        def counts(_):
            kind = numba.types.CPointer(numba.int64)
            return kind(), lambda context, builder, *_: builder.inttoptr(
                context.get_constant(numba.uintp, address), context.get_value_type(kind)
            )

        @numba.cfunc("void(int32)")
        def handle(_):
            counts()[holds_lock()] += 1

        self._handler = handle  # Python's own handlers run later, and always with the lock.
        ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(handle.address))

    def share_locked(self, function) -> float:
        self.counts[:] = 0
        signal.setitimer(signal.ITIMER_REAL, SAMPLE_SECONDS, SAMPLE_SECONDS)
        function()
        signal.setitimer(signal.ITIMER_REAL, 0)
        return self.counts[1] / self.counts.sum() if self.counts.any() else 1.0


def timed_fit(table, n_rows: int, n_threads: int, before=lambda: None) -> float:
    fit(make("ours-catboost", n_threads, n_trees=2), *table(50_000))
    X, y = table(n_rows)
    before()
    started = time.perf_counter()
    fit(make("ours-catboost", n_threads), X, y)
    return time.perf_counter() - started


def record(table, n_rows: int, cache: str) -> Recording:
    os.environ["NUMBA_CACHE_DIR"] = cache  # Kernels that log must not be used for anything else.
    from ternplug.compute import team, thread_count
    from ternplug.compute.workers import Workers

    log, loops, sampler = np.zeros(LOG_ENTRIES, np.int64), [], LockSampler()

    def begin():
        log[NEXT] = FIRST_ENTRY
        loops.clear()

    teams = [team.Team(size, log) for size in range(LAID_OUT_FOR + 1)]

    def logging_team(workers, n_wanted):
        size = min(n_wanted, workers.n_threads)
        return team.ALONE if size <= 1 or workers._busy else teams[size]

    def logging_map(workers, function, items):
        if min(workers.n_threads, len(items)) <= 1 or workers._busy:
            return [function(item) for item in items]
        results, times = [], []

        def run():
            for item in items:
                times.append(time.perf_counter())
                results.append(function(item))
            times.append(time.perf_counter())

        with patch.object(workers, "_busy", True):
            share = sampler.share_locked(run)
        loops.append(Loop(workers.n_threads, list(np.diff(times)), share * (times[-1] - times[0])))
        return results

    begin()
    with ExitStack() as patches:
        for owner, name, value in [
            (team, "_lead", timing_leader()),
            (thread_count, "_count_cores", lambda: LAID_OUT_FOR),
            (Workers, "map", logging_map),
            (Workers, "team", logging_team),
        ]:
            patches.enter_context(patch.object(owner, name, value))
        seconds = timed_fit(table, n_rows, LAID_OUT_FOR, before=begin)
    at = FIRST_ENTRY
    while at < log[NEXT]:
        n_threads, n_tasks = log[at : at + 2].tolist()
        loops.append(Loop(n_threads, (1e-9 * log[at + 2 : at + 2 + n_tasks]).tolist()))
        at += 2 + n_tasks
    return Recording(seconds - sum(sum(loop.tasks) for loop in loops), loops)


def simulate(table, n_rows: int, repeats: int, cache: str) -> None:
    turns = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for _ in range(repeats):
            real = [pool.submit(timed_fit, table, n_rows, n).result() for n in (1, 2)]
            recording = pool.submit(record, table, n_rows, cache).result()
            turns.append([*real, recording.serial, *map(recording.replay, (1, *CORES))])
    one, two, serial, work, *replayed = map(median, zip(*turns, strict=True))
    print(f"{table.__name__}, {n_rows:,} rows: {one:.2f} s on one real thread")
    print(f"  two real threads: {two:.2f} s, {one / two:.2f} times faster")
    print(f"  laid out for {LAID_OUT_FOR}: {work / one - 1:+.0%} work, {serial:.2f} s of it serial")
    for n_cores, seconds in zip(CORES, replayed, strict=True):
        print(f"  simulated on {n_cores}: {seconds:.2f} s, {one / seconds:.1f} times faster")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    tables = ["numeric", "categorical"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--rows", type=int, default=MILLION)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        for name in arguments.tables:
            simulate(getattr(generated, name), arguments.rows, arguments.repeats, cache)


if __name__ == "__main__":
    main()
