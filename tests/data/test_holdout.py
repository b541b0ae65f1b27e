from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import train_test_split

from ternplug.data.holdout import Holdout
from tests.learner import dataset

ROWS = dataset({"row": np.arange(100.0)}, np.arange(100) < 20)


def positions(holdout, **fields):
    *parts, places = holdout.split(replace(ROWS, **fields))
    found = [part.table.numbers(0).astype(int) for part in parts]
    assert np.concatenate(found).tolist() == places.tolist()
    return found


def test_classes_keep_their_shares():
    train, held_out = positions(Holdout(0.25, stratifies=True))
    assert sorted([*train, *held_out]) == list(range(100))
    assert (len(held_out), (held_out < 20).sum()) == (25, 5)


def test_the_latest_rows_are_held_out():
    assert set(positions(Holdout(0.1), time=-np.arange(100))[1]) == set(range(10))
    assert set(positions(Holdout(0.1, rows_are_in_order=True))[1]) == set(range(90, 100))


def test_no_group_is_on_both_sides():
    train, held_out = positions(Holdout(0.3), groups=np.arange(100, dtype=np.uint32) % 10)
    assert (len(train), len(held_out)) == (70, 30)
    assert not set(train % 10) & set(held_out % 10)


def test_a_part_without_weight_is_refused():
    targets = replace(ROWS.targets, weights=1.0 * (np.arange(100) < 80))
    with pytest.raises(ValueError, match="zero in every row that is held out"):
        positions(Holdout(0.2, rows_are_in_order=True), targets=targets)


def test_one_group_is_refused():
    with pytest.raises(ValueError, match="groups has one value only"):
        positions(Holdout(0.3), groups=np.zeros(100, np.uint32))


@given(st.integers(0, 2**16), st.integers(8, 60), st.booleans())
def test_no_time_is_on_both_sides(seed, n_times, has_groups):
    groups = np.arange(100, dtype=np.uint32) // 2
    time = (np.random.default_rng(seed).permutation(50) % n_times)[groups]
    train, held_out = positions(Holdout(0.23), time=time, groups=groups if has_groups else None)
    assert time[train].max() < time[held_out].min()
    assert abs(len(held_out) - 23) <= np.bincount(time).max()


@given(st.floats(0.01, 0.98))
def test_times_that_all_differ_give_the_exact_share(share):
    _, expected = train_test_split(np.arange(100), test_size=share, shuffle=False)
    assert positions(Holdout(share), time=np.arange(100))[1].tolist() == expected.tolist()


def test_one_late_row_is_no_holdout_where_a_whole_time_can_be():
    assert len(positions(Holdout(0.2), time=np.repeat([1, 2, 3], [55, 44, 1]))[1]) == 45


@pytest.mark.parametrize("groups", [None, np.arange(100, dtype=np.uint32) // 5])
@pytest.mark.parametrize(
    ("n_early", "message"), [(0, "time has one value only"), (10, "only 10% to train on")]
)
def test_a_last_time_with_most_rows_is_refused(groups, n_early, message):
    with pytest.raises(ValueError, match=message):
        positions(Holdout(0.2), time=1 * (np.arange(100) >= n_early), groups=groups)


def test_a_panel_is_held_out_by_group():
    groups = np.arange(100, dtype=np.uint32) % 10
    _, held_out = positions(Holdout(0.2), time=np.arange(100) // 10, groups=groups)
    assert set(groups[held_out]) == {8, 9}
