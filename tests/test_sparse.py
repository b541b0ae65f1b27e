"""A sparse table gives the model of its dense twin, in memory that follows its filled cells."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor, Pool
from scipy import sparse
from xgboost import DMatrix, XGBRegressor

import ternplug
import ternplug_xgboost
from ternplug.data.frames import read_training_table
from ternplug.data.sparse import SparseNumbers

QUIET = {"verbose": False, "allow_writing_files": False}
ABSENT = {"catboost": 0.0, "xgboost": np.nan}


def config(host, threads=2, **more):
    if host == "catboost":
        return CatBoostRegressor(iterations=6, thread_count=threads, **QUIET, **more)
    return XGBRegressor(n_estimators=6, n_jobs=threads, **more)


@pytest.fixture(scope="module")
def case():
    """Too many cells to be made dense. Some columns are well filled, and one holds NaN."""
    rng = np.random.default_rng(0)
    fill = np.r_[0.9, 0.5, [0.1] * 10, [0.002] * 1000]
    cells = rng.normal(size=(4200, len(fill))).round(2) * (rng.random((4200, len(fill))) < fill)
    y = np.sin(3 * cells[:, :12]).sum(axis=1) + 5 * cells[:, 12:20].sum(axis=1)
    cells[:20, 5] = np.nan
    return sparse.csr_matrix(cells.astype(np.float32)), y


def dense(matrix, host):
    return np.where(matrix.toarray() == 0, np.float32(ABSENT[host]), matrix.toarray())


@pytest.mark.parametrize(
    ("host", "options", "more"),
    [
        ("catboost", {}, {"rsm": 0.5}),
        ("catboost", {"mode": "reference", "arity": 2}, {}),
        ("xgboost", {"holdout": 0.2}, {"colsample_bytree": 0.7}),
        ("xgboost", {"mode": "reference", "arity": 3}, {"max_bin": 16}),
    ],
)
def test_the_model_is_that_of_the_dense_table(case, host, options, more):
    X, y = case
    model = ternplug.wrap(config(host, **more), **options).fit(X, y)
    twin = ternplug.wrap(config(host, 1, **more), **options).fit(dense(X, host), y)
    expected = twin.predict(dense(X, host))
    assert np.corrcoef(expected, y)[0, 1] > 0.4
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-9)
    np.testing.assert_allclose(model.predict(X[:1]), expected[:1], atol=1e-9)


def test_any_container_gives_the_same_model(case):
    X, y = case
    names = [f"x{column}" for column in range(X.shape[1])]
    expected = ternplug.wrap(config("catboost")).fit(X, y).predict(X)
    frame = pd.DataFrame(X.toarray(), columns=names).astype(pd.SparseDtype("float32", 0))
    for rows in (Pool(X, y, feature_names=names, thread_count=1), frame):
        model = ternplug.wrap(config("catboost")).fit(rows, y if rows is frame else None)
        np.testing.assert_array_equal(model.predict(rows), expected)
        assert model.feature_names_in_.tolist() == names
    grouped = Pool(X, feature_names=names, group_id=np.arange(len(y)) // 7, thread_count=1)
    np.testing.assert_array_equal(model.predict(grouped), expected)

    booster = ternplug_xgboost.train({}, DMatrix(X, y, feature_names=names), 6)
    expected = ternplug.wrap(config("xgboost")).fit(X, y).predict(X)
    np.testing.assert_allclose(
        booster.predict(DMatrix(X, feature_names=names)), expected, atol=1e-4
    )


def test_rows_are_taken_in_any_order_and_stored_zeros_stay(case):
    X, rows = case[0].copy(), np.array([4000, 3, 3, 17, *range(300, 0, -1)])
    X.data[::3] = 0
    table = read_training_table(X, key_function="city64").take(rows)
    assert sum(isinstance(column, SparseNumbers) for column in table.columns) == X.shape[1] - 2
    np.testing.assert_array_equal(np.column_stack(table.dense_columns()), X[rows].toarray())
    assert sum(len(c.rows) for c in table.columns[2:]) == X[rows][:, 2:].nnz


@pytest.mark.parametrize("host", ["catboost", "xgboost"])
def test_memory_follows_the_filled_cells(host):
    n_rows, n_columns = 200_000, 2000
    columns = np.random.default_rng(0).integers(n_columns, size=n_rows)
    X = sparse.csr_matrix((np.ones(n_rows, "f4"), (np.arange(n_rows), columns)))
    y = 1.0 * (columns == 7)
    ternplug.wrap(config(host)).fit(X[:3000], y[:3000]).predict(X[:9])  # compiles
    tracemalloc.start()
    predictions = ternplug.wrap(config(host)).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predictions[y == 1].min() > predictions[y == 0].max()
    assert peak < n_rows * n_columns / 4


def test_a_marker_is_found_in_the_precision_of_the_matrix(case):
    X = case[0].copy()
    X.data[::5] = -999.9
    table = read_training_table(X, key_function="city64", missing_values=-999.9)
    expected = np.where(X.toarray() == np.float32(-999.9), np.nan, X.toarray())
    np.testing.assert_array_equal(np.column_stack(table.dense_columns()), expected)
