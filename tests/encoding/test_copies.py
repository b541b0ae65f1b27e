from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.encoding.copies import find_originals
from tests.learner import dataset


def wide_rows(rng, n_rows):
    columns = {name: pd.Categorical(rng.integers(30, size=n_rows)) for name in "abc"}
    x = np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows))
    return dataset(columns | {"x": x, "z": rng.normal(size=n_rows)}, rng.integers(2, size=n_rows))


@given(st.integers(0, 2**32 - 1))
def test_a_bootstraps_copies_are_traced_to_their_first_row(seed):
    rng = np.random.default_rng(seed)
    drawn = rng.integers(300, size=300)
    expected = [drawn.tolist().index(row) for row in drawn]
    assert find_originals(wide_rows(rng, 300).take(drawn)).tolist() == expected


@pytest.mark.parametrize("noise", [0.0, 0.3])
@pytest.mark.parametrize("n_levels", [3, 20])
def test_rows_of_a_narrow_table_coincide_by_chance(n_levels, noise):
    rng = np.random.default_rng(0)
    a, b = rng.integers(n_levels, size=(2, 3000))
    y = (a + b + (rng.random(3000) < noise)) % 2
    assert find_originals(dataset({"a": pd.Categorical(a), "b": pd.Categorical(b)}, y)) is None


@pytest.mark.parametrize("given", ["time", "groups"])
def test_equal_rows_of_another_time_or_group_are_no_copies(given):
    twice = wide_rows(np.random.default_rng(0), 200).take(np.tile(np.arange(200), 2))
    assert find_originals(twice) is not None
    assert find_originals(replace(twice, **{given: np.arange(400, dtype=np.uint32)})) is None
