"""Sweeps and walks over bins, against a walk in Python."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ternplug.compute.workers import Workers
from ternplug.encoding.binned import BinnedRows, SparseBins
from ternplug.tree.state import SPLIT
from ternplug.tree.structure import NodeStructure, ObliviousStructure

N_ROWS, N_BINS = 9000, [2, 40, 256, 700, 5]


def random_children(rng, n_branches):
    """Each split hangs from a free branch of an earlier one, and the leaves come in any order."""
    children, free = np.zeros((len(n_branches), 3), np.int32), []
    for split, count in enumerate(n_branches):
        if split:
            children[free.pop(rng.integers(len(free)))] = split
        free += [(split, branch) for branch in range(count)]
    for place, leaf in zip(free, rng.permutation(len(free)), strict=True):
        children[place] = ~leaf
    return children, max(len(free), 1)


@given(st.integers(0, 999), st.booleans(), st.booleans(), st.booleans())
def test_each_row_reaches_the_leaf_of_its_path(seed, is_oblivious, has_sets, has_sparse):
    rng = np.random.default_rng(seed)
    columns = [rng.integers(n, size=N_ROWS).astype("u1" if n <= 256 else "u2") for n in N_BINS]
    filled = np.flatnonzero(rng.random(N_ROWS) < 0.01).astype(np.uint32)
    stored = SparseBins(filled, columns[-1][filled], default_bin=2)
    columns[-1][np.setdiff1d(np.arange(N_ROWS), filled)] = 2
    (bins,) = BinnedRows.gather([[each] for each in (*columns[:-1], stored)], N_ROWS, 1, Workers())

    splits = np.zeros(rng.integers(11 if is_oblivious else 200), SPLIT)
    splits["feature"] = rng.integers(len(N_BINS) - (not has_sparse), size=len(splits))
    splits["n_branches"] = rng.integers(2, 4, len(splits))
    tables = [rng.integers(s["n_branches"], size=N_BINS[s["feature"]] + 1) for s in splits]
    tables = tables if has_sets else list(map(np.sort, tables))
    splits["start"] = np.cumsum([0, *map(len, tables)])[:-1]
    branches = np.concatenate([[], *tables]).astype(np.uint8)
    taken = [table[columns[s["feature"]]] for table, s in zip(tables, splits, strict=True)]
    if is_oblivious:
        places = np.cumprod([1, *splits["n_branches"]])
        structure = ObliviousStructure(splits, branches, int(places[-1]))
        expected = sum(map(np.multiply, places, taken), np.zeros(N_ROWS, int))
    else:
        children, n_leaves = random_children(rng, splits["n_branches"])
        structure = NodeStructure(splits, branches, n_leaves, children)
        node = np.full(N_ROWS, 0 if len(splits) else -1)
        for split, branch in enumerate(taken):
            node = np.where(node == split, children[split][branch], node)
        expected = ~node
    leaves = np.empty(N_ROWS, np.uint32)
    with Workers(2) as workers:
        structure.route(bins, leaves, workers)
    np.testing.assert_array_equal(leaves, expected)
