from dataclasses import replace

import numpy as np
import pytest

from ternplug.data.holdout import Holdout
from tests.learner import dataset

ROWS = dataset({"row": np.arange(100.0)}, np.arange(100) < 20)


def positions(holdout, **given):
    *parts, places = holdout.split(replace(ROWS, **given))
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
