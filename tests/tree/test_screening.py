"""Screening spares work, and must not change which binary split is chosen."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from ternplug.encoding.settings import EncodingSettings
from ternplug.tree import steps
from ternplug.tree.settings import Penalty
from tests.learner import column_features, dataset, grower_for


def noisy_case(seed, n_outputs):
    rng, n_rows = np.random.default_rng(seed), 1500
    columns = {f"x{i}": rng.integers(size, size=n_rows) * 1.0 for i, size in enumerate([2, 9, 300])}
    columns["gaps"] = np.where(rng.random(n_rows) < 0.2, np.nan, rng.integers(40, size=n_rows))
    for size in (3, 12):
        columns[f"c{size}"] = pd.Categorical.from_codes(rng.integers(-1, size, n_rows), range(size))
    signal = 0.2 * np.sin(np.nan_to_num(columns["gaps"])) + 0.1 * columns["c12"].codes % 0.3
    shape = n_outputs, n_rows
    return dataset(columns), rng.normal(signal, size=shape), rng.uniform(0.01, 1, shape)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("tree", "penalty", "max_set_size", "n_outputs"),
    [
        ({"growth": "depthwise"}, Penalty(1.0, min_hessian=20), 63, 1),
        ({"growth": "depthwise", "monotone": {1: 1, 3: -1}}, Penalty(0.0, l1=2.0), None, 1),
        ({"growth": "lossguide", "max_leaves": 9}, Penalty(30.0), 2, 1),
        ({"score": "NewtonCosine"}, Penalty(3.0), None, 1),
        ({"score": "NewtonCosine"}, Penalty(3.0), None, 3),
    ],
)
def test_the_binary_tree_is_that_of_the_full_search(seed, tree, penalty, max_set_size, n_outputs):
    data, *derivatives = noisy_case(seed, n_outputs)
    settings = {
        "tree": {"depth": 5, "quantised": True, "exhaustive": False} | tree,
        "penalty": penalty,
        "encoding": EncodingSettings(column_features(data.table, max_set_size)),
    }
    offered = []

    def count(space, step):
        if step == steps.FIND:
            offered.append(space.columns.is_allowed[: space.tree[0].n_searches].mean())

    screened = grower_for(data, *derivatives, **settings)[0](after_step=count)
    with patch("ternplug.tree.params._can_screen", return_value=False):
        searched = grower_for(data, *derivatives, **settings)[0]()
    assert np.mean(offered) < 0.7
    assert screened.splits.tobytes() == searched.splits.tobytes()
    np.testing.assert_array_equal(screened.branches, searched.branches)


def test_a_narrow_band_is_found_beside_a_strong_threshold():
    step, band = np.random.default_rng(0).integers(100, size=(2, 5000))
    gradient = 1.0 * (step < 50) + 3.0 * (abs(band - 49.5) < 5)
    tree = {"depth": 1, "arity": "auto", "quantised": True, "exhaustive": False}
    data = dataset({"step": step, "band": band})
    (split,) = grower_for(data, gradient - gradient.mean(), np.ones(5000), tree=tree)[0]().splits
    assert (split.feature, split.n_branches) == (1, 3)


@pytest.mark.parametrize("hessian", [1e-9, 1e-15, 1e-40])
def test_hessians_far_below_the_penalty_still_give_a_split(hessian):
    data, gradient, _ = noisy_case(0, 1)
    tree = {"depth": 2, "quantised": True, "exhaustive": False}
    assert len(grower_for(data, gradient, np.full(1500, hessian), tree=tree)[0]().splits) == 2
