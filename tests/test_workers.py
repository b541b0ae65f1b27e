import threading

import pytest

from ternplug.compute.workers import Workers


def test_results_come_in_order_and_nested_calls_work():
    with Workers(3) as workers:
        table = workers.map(lambda a: workers.map(lambda b: a * b, range(3)), range(50))
    assert table == [[0, a, 2 * a] for a in range(50)]


def test_items_run_at_the_same_time_and_the_threads_end_with_the_job():
    before, meeting = threading.active_count(), threading.Barrier(3, timeout=30)
    with Workers(3) as workers:
        assert sorted(workers.map(lambda _: meeting.wait(), range(3))) == [0, 1, 2]
    assert threading.active_count() == before


def test_an_error_reaches_the_caller_and_the_workers_go_on():
    with Workers(2) as workers:
        with pytest.raises(ZeroDivisionError):
            workers.map(lambda x: 1 / x, [3, 2, 1, 0, 5])
        assert workers.map(abs, [-1, -2]) == [1, 2]


def test_of_several_errors_the_first_items_is_raised():
    second_has_failed = threading.Event()

    def fail(item):
        if item == 0:
            assert second_has_failed.wait(30)
        second_has_failed.set()
        raise ValueError(f"item {item}")

    with Workers(2) as workers, pytest.raises(ValueError, match="item 0"):
        workers.map(fail, range(2))
