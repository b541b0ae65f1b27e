import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.data.alignment import SORTED_BY_INDEX, Order, Origin, find_positions

DAYS = pd.date_range("2024-01-01", periods=4)


def positions(rows, values, was_sorted=False):
    rows, values = (None if each is None else pd.Index(each) for each in (rows, values))
    origin = Origin(is_lazy=True, moves=frozenset([SORTED_BY_INDEX] * was_sorted))
    return find_positions(Order(rows, origin), Order(values), "y")


@given(st.permutations(range(7)), st.permutations(range(7)), st.sampled_from([int, float, str]))
def test_labels_that_name_their_rows_are_followed(rows, values, kind):
    rows, values = (np.array([*map(kind, each)]) for each in (rows, values))
    found = positions(rows, values)
    assert (values if found is None else values[found]).tolist() == rows.tolist()


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([5, 5, 2, 2], [5, 5, 2, 2]),
        ([0, 0, 1, 2], [0, 1, 2, 0]),  # each partition counts its own rows
        ([0, 1, 0, 1], range(4)),
        ([0, 1, 0, 1], DAYS),
        ([0, 2, 1, 3, 5], range(5)),  # such partitions, filtered
        ([0, 0, 1, 1], range(4)),  # customers
        (range(4), [9, 2, 7, 4]),
        (None, [3, 1, 2, 0]),
    ],
)
def test_positions_serve_where_labels_agree_or_say_nothing(rows, values):
    assert positions(rows, values) is None


@pytest.mark.parametrize(
    ("rows", "values", "message"),
    [
        ([2, 2, 5, 5], [5, 2, 2, 5], "labels repeat"),
        ([0, 1, 0, 1], [1, 0, 1, 0], "labels repeat"),
        ([1, 2, 3, 4], [1, 2, 3, 5], "different labels"),
        ([1, 2, 3, 4], DAYS, "different labels"),
        ([1, 0, 1, 0], range(4), "different labels"),  # shuffled within partitions
        (range(4), [3, 1, 2, 0], "by label or by position"),
        ([3, 1, 2, 0], range(4), "by label or by position"),
    ],
)
def test_what_cannot_be_known_is_refused(rows, values, message):
    with pytest.raises(ValueError, match=message):
        positions(rows, values)


@pytest.mark.parametrize("values", [None, range(4)])
def test_positions_do_not_serve_after_dask_has_sorted_one_side(values):
    with pytest.raises(ValueError, match=r"sorted X .* y lacks .* sort=False"):
        positions([2, 4, 7, 9], values, was_sorted=True)
