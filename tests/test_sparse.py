"""A sparse table gives the model of its dense twin, in memory that follows its filled cells."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor, Pool
from scipy import sparse
from xgboost import DMatrix, QuantileDMatrix, XGBRegressor

import ternplug
import ternplug_xgboost
from ternplug.data.frames import read_training_table
from ternplug.data.sparse import SparseNumbers
from ternplug_catboost.config.borders import read_borders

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
    fill = np.r_[0.9, 0.5, 0.2, [0.1] * 9, [0.002] * 1000]
    cells = rng.normal(size=(4200, len(fill))).round(2) * (rng.random((4200, len(fill))) < fill)
    y = np.sin(3 * cells[:, :12]).sum(axis=1) + 5 * cells[:, 12:20].sum(axis=1)
    cells[:20, 5] = np.nan
    return sparse.csr_matrix(cells.astype(np.float32)), y


def dense(matrix, host):
    return np.where(matrix.toarray() == 0, np.float32(ABSENT[host]), matrix.toarray())


@pytest.fixture(scope="module")
def counts():
    """Mostly zeros, between negative and positive numbers. The target tells the three apart."""
    rng = np.random.default_rng(1)
    cells = rng.integers(-2, 4, (600, 5)) * (rng.random((600, 5)) < 0.4) * 1.0
    return cells, 2.0 * (cells[:, 0] == 0) + np.sign(cells[:, 1]) + (cells[:, 2] > 0)


def with_stored_zeros(cells):
    is_stored = (cells != 0) | (np.arange(len(cells)) % 3 == 0)[:, None]
    return sparse.csr_matrix((cells[is_stored], is_stored.nonzero()), cells.shape)


@pytest.mark.parametrize(
    ("host", "options", "more"),
    [
        ("catboost", {}, {"rsm": 0.5}),
        ("catboost", {"mode": "reference", "arity": 2}, {}),
        ("xgboost", {"mode": "reference", "holdout": 0.2}, {"colsample_bytree": 0.7}),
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


@pytest.mark.filterwarnings("error::ternplug.TernplugWarning", "ignore:many zeros or NaN")
@pytest.mark.parametrize("host", ["catboost", "xgboost"])
@pytest.mark.parametrize("store", [sparse.csr_matrix, with_stored_zeros, np.array])
def test_the_same_numbers_score_alike_in_any_form(counts, host, store, tmp_path):
    cells, y = counts
    forms = [cells, sparse.csc_array(cells), with_stored_zeros(cells), pd.DataFrame(cells)]
    model = ternplug.wrap(config(host, learning_rate=0.5))
    model.fit(store(cells), y, eval_set=[(rows, y) for rows in forms], verbose=False)
    first, *others = (curve for name, curve in model.evals_result_.items() if name != "learn")
    assert others == [first] * 3

    model.save(tmp_path / "model")
    loaded, expected = ternplug.load(tmp_path / "model"), model.predict(cells)
    np.testing.assert_allclose(expected, y, atol=0.5)
    for rows in forms:
        np.testing.assert_array_equal(loaded.predict(rows), expected)
    np.testing.assert_array_equal(loaded.predict(cells[:1].tolist()), expected[:1])
    # XGBoost takes a matrix's zeros for missing values, for which dense rows do not prepare it.
    is_prepared = host == "catboost" or store is not np.array
    # By column, since CatBoost now and then crashes as its threads read a matrix by row.
    for rows in (cells, sparse.csc_matrix(cells) if is_prepared else model.to_host_input(forms[1])):
        np.testing.assert_allclose(model.to_host().predict(rows), expected, atol=1e-5)


@pytest.mark.parametrize("forms", [(sparse.csr_matrix, np.array), (np.array, sparse.csr_matrix)])
def test_training_goes_on_in_the_other_form(counts, forms):
    cells, y = counts
    first = ternplug.wrap(config("xgboost")).fit(forms[0](cells), y)
    same, other = (
        ternplug.wrap(config("xgboost")).fit(form(cells), y, xgb_model=first) for form in forms
    )
    np.testing.assert_allclose(other.predict(cells), same.predict(cells), atol=1e-9)


@pytest.mark.parametrize("listed", [{"cat_features": [0]}, {"feature_types": list("cqqqq")}])
def test_sparse_categories_score_alike_when_dense(counts, listed):
    cells, y = np.abs(counts[0]), 2.0 * (counts[0][:, 0] == 0)
    host = config("xgboost", feature_types=listed.get("feature_types"), learning_rate=0.8)
    matrix = sparse.csr_matrix(cells)
    model = ternplug.wrap(host).fit(matrix, y, cat_features=listed.get("cat_features"))
    for rows in (matrix, cells, DMatrix(matrix)):
        np.testing.assert_allclose(model.predict(rows), y, atol=0.1)


def test_a_dmatrix_of_a_sparse_matrix_is_known_by_its_looks(counts):
    cells, y = counts
    matrix = DMatrix(sparse.csr_matrix(cells), y)
    booster = ternplug_xgboost.train({}, matrix, 6)
    np.testing.assert_array_equal(booster.predict(DMatrix(cells)), booster.predict(matrix))

    gaps = np.where(cells == 0, np.nan, cells - 1)  # as empty, but with zeros of its own
    model = ternplug.wrap(config("xgboost", learning_rate=0.8))
    model.fit(DMatrix(gaps, np.isnan(gaps[:, 0])))
    np.testing.assert_allclose(model.predict(gaps), np.isnan(gaps[:, 0]), atol=0.1)


def test_a_quantile_matrix_keeps_its_lowest_values_apart_from_zero(counts):
    matrix, y = sparse.csr_matrix(np.abs(counts[0])), counts[1]
    model = ternplug.wrap(config("xgboost")).fit(matrix, y)
    np.testing.assert_array_equal(model.predict(QuantileDMatrix(matrix)), model.predict(matrix))


@pytest.mark.parametrize("border_type", ["GreedyLogSum", "Median", "UniformAndQuantiles"])
def test_sparse_columns_get_catboosts_borders_without_being_made_dense(
    case, border_type, tmp_path, monkeypatch
):
    X, y = case
    paths, given = (tmp_path / "ours", tmp_path / "theirs"), {"border_count": 16}
    pool = Pool(X.toarray(), thread_count=1)
    pool.quantize(feature_border_type=border_type, **given)
    pool.save_quantization_borders(paths[1])

    made_dense, original = [], SparseNumbers.dense
    monkeypatch.setattr(SparseNumbers, "dense", lambda *a: made_dense.append(1) or original(*a))
    host = config("catboost", feature_border_type=border_type, output_borders=str(paths[0]))
    ternplug.wrap(host.set_params(**given), mode="reference").fit(X, y)
    ours, theirs = ({p: f.borders.tolist() for p, f in read_borders(x).items()} for x in paths)
    assert ours == theirs
    assert len(made_dense) == 2  # the well filled ones


def test_xgboost_cuts_a_frame_of_sparse_columns_from_its_filled_cells(case, monkeypatch):
    X, y = case[0][:, 2:12].toarray(), case[1]
    expected = ternplug.wrap(config("xgboost")).fit(X, y).score(X, y)
    frame = pd.DataFrame(X).astype(pd.SparseDtype("float32", 0))
    monkeypatch.delattr(SparseNumbers, "dense")
    assert ternplug.wrap(config("xgboost")).fit(frame, y).score(X, y) > expected - 0.02


def test_memory_has_no_step_where_bins_turn_dense():
    peaks = []
    for fill in (0.11, 0.14):
        X = sparse.random_array((15_000, 300), density=fill, rng=np.random.default_rng(0))
        model = ternplug.wrap(config("catboost", 1, depth=2, border_count=16))
        model.fit(X.tocsr()[:100], np.arange(100.0))  # compiles
        tracemalloc.start()
        model.fit(X, np.arange(15_000.0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.4 * peaks[0]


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


@pytest.mark.parametrize("way", ["quantiles", "continued", "rewritten"])
def test_a_model_whose_absent_entries_stay_missing_refuses_their_dense_zeros(counts, way):
    cells, y = counts
    matrix, host = sparse.csr_matrix(cells), config("xgboost")
    if way == "quantiles":
        model = ternplug.wrap(host).fit(QuantileDMatrix(matrix, y))
    elif way == "continued":
        model = ternplug.wrap(host).fit(matrix, y, xgb_model=config("xgboost").fit(matrix, y))
    else:
        model = ternplug.rewrite(host.fit(matrix, y), matrix, y)
    expected = model.to_host().predict(matrix)
    for rows in (matrix, np.where(cells == 0, np.nan, cells)):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-4)
    with pytest.raises(ValueError, match="left its zeros out"):
        model.predict(cells)


def test_an_export_that_is_read_back_still_scores_both_forms_alike(counts):
    matrix = sparse.csr_matrix(counts[0])
    back = ternplug.rewrite(ternplug.wrap(config("xgboost")).fit(matrix, counts[1]).to_host())
    np.testing.assert_array_equal(back.predict(counts[0]), back.predict(matrix))


def test_many_stored_zeros_are_named(counts):
    matrix = sparse.csr_matrix(counts[0])
    matrix.data[::3] = 0
    with pytest.warns(ternplug.TernplugWarning, match="zeros or NaN that the sparse matrix stores"):
        ternplug.wrap(config("xgboost")).fit(matrix, counts[1])
