"""Compiled loops on a team of threads, and the vector loops, against numpy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.errors import TypingError

from ternplug.compute import vectors
from ternplug.compute.calls import Callee, call
from ternplug.compute.kernels import inlined, lean_kernel, subroutine
from ternplug.compute.team import share_out
from ternplug.compute.workers import Workers


@subroutine
def note_task(task, thread, counts, threads):
    counts[task] += 1
    threads[task] = thread


@lean_kernel
def note_tasks(team, counts, threads):
    share_out(team, len(counts), note_task, (counts, threads))


def test_each_task_runs_once_and_on_a_thread_of_its_team_as_teams_and_python_tasks_take_turns():
    rng = np.random.default_rng(0)
    with Workers(6) as workers:
        for turn in range(3000):
            size, (counts, threads) = rng.integers(1, 9), np.zeros((2, rng.integers(200)), int)
            note_tasks(workers.team(size), counts, threads)
            assert (counts == 1).all()
            assert (threads < min(size, 6)).all()
            if turn % 100 == 0:
                assert workers.map(lambda _: workers.team(6).size, range(4)) == [1] * 4


@subroutine
def fail_last(task, _thread, n_tasks):
    if task == n_tasks - 1:
        raise IndexError


@lean_kernel
def fail_last_of(team, n_tasks):
    share_out(team, n_tasks, fail_last, (n_tasks,))


@pytest.mark.parametrize("n_threads", [1, 3])
def test_an_error_in_a_task_reaches_the_caller_and_the_team_goes_on(n_threads):
    with Workers(n_threads) as workers:
        with pytest.raises(RuntimeError, match="task raised"):
            fail_last_of(workers.team(3), 50)
        note_tasks(workers.team(3), counts := np.zeros(9, int), np.zeros(9, int))
    assert counts.all()


@lean_kernel
def scale(values, factor):
    for index in range(len(values)):
        values[index] *= factor


@lean_kernel
def scale_the_rest(callee, values):
    call(callee, (values[1:], 3))


def test_a_kernel_calls_another_by_its_address_with_arguments_of_the_types_it_was_compiled_for():
    callee, values = Callee(scale, np.empty(0), 0.0), np.ones(3)
    scale_the_rest(callee, values)
    assert values.tolist() == [1, 3, 3]
    with pytest.raises(TypingError, match="the callee takes"):
        scale_the_rest(callee, np.ones(3, np.float32))


one_by_one = inlined(vectors._select_one_by_one)


@lean_kernel
def select_both_ways(values, flags, n_values, outs):
    vectors.end_flags(flags, n_values)
    n_kept = vectors.select(values, flags, n_values, 1, outs[0], 2)
    return n_kept, one_by_one(values, flags, n_values, 1, outs[1], 2)


@given(st.lists(st.integers(0, 2), max_size=70))
def test_selection_appends_the_flagged_values_in_order(given_flags):
    flags = np.array([*given_flags, *[1] * vectors.SELECTION_SLACK], np.uint8)
    values, outs = np.arange(len(flags), dtype=np.uint32), np.full((2, len(flags) + 2), 99, "u4")
    expected = [99, 99, *np.flatnonzero(np.equal(given_flags, 1))]
    for out, n_kept in zip(
        outs, select_both_ways(values, flags, len(given_flags), outs), strict=True
    ):
        assert out[:n_kept].tolist() == expected


@lean_kernel
def prefix_sums(values, skips_zeros, out):
    return vectors.prefix_sums(values, skips_zeros, out)


@given(st.lists(st.just(0) | st.integers(-(2**55), 2**55), max_size=40), st.booleans())
def test_prefix_sums_are_numpys(numbers, skips_zeros):
    values, out = np.array(numbers, np.int64), np.full(len(numbers) + 8, 7)
    total, n_sums = prefix_sums(values, skips_zeros, out)
    assert total == sum(numbers)
    assert out[:n_sums].tolist() == values.cumsum()[(values != 0) | (not skips_zeros)].tolist()
    assert (out[len(numbers) :] == 7).all()
