import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.compute.blocks import Blocks, rows_per_task, total


@given(st.integers(1, 3_000_000), st.lists(st.floats(0, 1), max_size=6), st.integers(0, 99))
def test_a_sum_has_the_same_bits_however_its_blocks_are_shared_out(n_rows, shares, seed):
    whole = Blocks.of(n_rows)
    assert len(whole.slices) == 1 or whole.size == rows_per_task(n_rows)
    values = np.random.default_rng(seed).standard_cauchy((len(whole.slices), 3))
    ends = sorted({0, len(values), *(int(share * len(values)) for share in shares)})
    parts = []
    for first, stop in pairwise(ends):
        own = Blocks.of(n_rows, first * whole.size, min(stop * whole.size, n_rows))
        parts += (sums := own.partial_sums(values[first:stop].copy()))
        assert len(own.slices) == stop - first
        assert len(sums) <= 2 * (stop - first).bit_length()
    np.testing.assert_array_equal(total(parts), total(whole.partial_sums(values.copy())))
    assert total(parts) == pytest.approx([*map(math.fsum, values.T)])
