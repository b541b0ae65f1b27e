"""Merging bands and rounding cuts, against brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.additive.merging import CellSums, Merger
from ternplug.model.bands import NumberBands
from ternplug.model.cuts import roundest


@given(st.integers(0, 10**6), st.integers(1, 7), st.floats(0, 5), st.integers(1, 12))
def test_the_merger_is_the_best_of_all(seed, n_bands, price, min_rows):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(1, 9, n_bands).astype(float)
    sums = CellSums(n_rows, n_rows * rng.normal(size=n_bands), n_rows)
    axis = NumberBands(0, np.arange(n_bands - 1, dtype=np.float32), 0, "low")

    def worth(merger):
        merged = merger.sums_of(sums)
        is_allowed = merged.n_rows.min() >= min_rows or merged.n_rows.size == 1
        return merged.gain - price * merged.n_rows.size if is_allowed else -np.inf

    every = (Merger((np.cumsum([0, *cuts]),)) for cuts in product((0, 1), repeat=n_bands - 1))
    assert worth(Merger.best([axis], sums, price, min_rows)) == pytest.approx(
        max(map(worth, every))
    )


@given(st.sets(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=2))
def test_a_round_cut_parts_the_same_values(values):
    values = np.array(sorted(values), np.float32)
    cuts = roundest(values[:-1], values[1:])
    assert ((values[:-1] <= cuts) & (cuts < values[1:])).all()


def test_cuts_are_round():
    low, high = np.array([[24.3, 25.9], [0.31, 0.38], [-7, 3], [1234, 1999]], np.float32).T
    assert roundest(low, high).tolist() == np.float32([25, 0.35, 0, 1500]).tolist()
