"""Fits that are laid out for more threads than the machine may have."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from ternplug.compute import thread_count
from ternplug.tree.packing import share_histograms

N_ROWS = 140_000
HOSTS = {
    "oblivious": lambda n: CatBoostClassifier(4, 0.3, thread_count=n, verbose=0),
    "classes": lambda n: CatBoostClassifier(2, 0.3, 3, thread_count=n, verbose=0),
    "by node": lambda n: XGBClassifier(n_estimators=3, max_depth=8, learning_rate=0.3, n_jobs=n),
    "by loss": lambda n: XGBRegressor(n_estimators=2, max_leaves=20, learning_rate=0.3, n_jobs=n),
}


@pytest.mark.parametrize("name", HOSTS)
def test_any_number_of_threads_gives_the_same_bits(monkeypatch, name):
    monkeypatch.setattr(thread_count, "_count_cores", lambda: 16)
    rng = np.random.default_rng(0)
    # The rows are sorted, so that a node's rows are spread unevenly over the blocks.
    X = pd.DataFrame(rng.normal(size=(N_ROWS, 5)), columns=list("abcde")).sort_values("a")
    X["shop"], X["till"] = (pd.Categorical(rng.integers(n, size=N_ROWS)) for n in (7, 900))
    signal = X["a"] + X["b"] * (X["shop"].cat.codes % 2) + rng.normal(size=N_ROWS)
    y = np.digitize(signal, [-1, 1] if name == "classes" else [0])
    margins = [ternplug.wrap(HOSTS[name](n)).fit(X, y).predict_margin(X) for n in (1, 3, 16)]
    assert margins[0].std() > 0.05
    assert margins[0].tobytes() == margins[1].tobytes() == margins[2].tobytes()


def test_histograms_are_shared_by_rows_where_there_are_too_few_features_and_sums_are_exact():
    narrow = np.zeros(28, np.uint8)
    assert share_histograms(narrow, 10**6, 16, is_quantised=True) == (4, 4)
    assert share_histograms(narrow[:5], N_ROWS, 3, is_quantised=True) == (1, 3)
    assert share_histograms(narrow, 10**6, 16, is_quantised=False) == (16, 1)
    assert share_histograms(narrow, 5000, 16, is_quantised=True) == (16, 1)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_float32_array_which_is_not_copied_gives_the_model_of_a_frame_and_stays_as_it_was(order):
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(N_ROWS, 9)), np.float32, order=order)
    y = X[:, 0] + X[:, 1] > 0
    X[::7, 1], X[-1, 2], X[5, 3] = np.nan, -np.inf, np.inf
    before = X.copy()
    for host in (HOSTS["oblivious"], HOSTS["by node"]):
        given, framed = (ternplug.wrap(host(2)).fit(rows, y) for rows in (X, pd.DataFrame(X)))
        np.testing.assert_array_equal(
            given.predict_margin(X), framed.predict_margin(pd.DataFrame(X))
        )
    np.testing.assert_array_equal(X, before)
