"""`train`, `cv`, searches and retraining, and corners of CatBoost's behaviour, against CatBoost."""

import catboost
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import ternplug
import ternplug_catboost
from tests.catboost.test_host_methods import EXACT, TARGETS, X, Z, assert_alike, fit_both

REFERENCE = {"arity": 2, "mode": "reference"}
NUMBERS = X[["a", "b"]]


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def margins_of_both(host, rows, *fit_rows, **arguments):
    ours = ternplug.wrap(host, **REFERENCE).fit(*fit_rows, **arguments)
    return ours.predict_margin(rows), host.fit(*fit_rows, **arguments).predict(
        rows, "RawFormulaVal"
    )


def test_train_gives_catboosts_model():
    pool, parameters = Pool(X, TARGETS["binary"], ["shop"]), EXACT | {"loss_function": "Logloss"}
    ours = ternplug_catboost.train(pool, parameters, iterations=5, evals=pool, **REFERENCE)
    theirs = catboost.train(pool, parameters, iterations=5, evals=pool)
    assert type(ours) is CatBoost
    assert_allclose(ours.predict(pool), theirs.predict(pool), atol=1e-6)
    assert_alike(ours.get_best_score(), theirs.get_best_score())


@pytest.mark.parametrize(
    ("loss", "arguments"),
    [
        ("RMSE", {"fold_count": 2, "seed": 3}),
        ("RMSE", {"type": "TimeSeries", "metric_period": 3}),
        ("RMSE", {"folds": KFold(2), "as_pandas": False}),
        ("Logloss", {"nfold": 2}),
        ("Logloss", {"iterations": 60, "early_stopping_rounds": 2, "type": "Inverted"}),
    ],
)
def test_cv_gives_catboosts_table(loss, arguments):
    pool = Pool(NUMBERS, Z if loss == "RMSE" else TARGETS["binary"])
    parameters = EXACT | {"loss_function": loss, "custom_metric": "MAE" if loss == "RMSE" else "F1"}
    ours = pd.DataFrame(ternplug_catboost.cv(pool, parameters, **arguments, **REFERENCE))
    theirs = pd.DataFrame(catboost.cv(pool, parameters, **arguments))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-3)


@pytest.mark.parametrize("metric", ["RMSE", "R2"])
def test_a_search_keeps_and_refits_the_best(metric):
    model = ternplug.wrap(CatBoostRegressor(**EXACT, cat_features=["shop"], eval_metric=metric))
    found = model.grid_search({"eta": [0.001, 0.3, 0.002]}, X, Z, verbose=False)
    assert found["params"] == {"eta": 0.3}
    assert len(found["cv_results"][f"test-{metric}-mean"]) == 8
    assert model.learning_rate_ == pytest.approx(0.3)


def test_a_pools_timestamps_give_the_order_of_time():
    order = np.random.default_rng(1).permutation(600)
    pool = Pool(X.iloc[order], Z[order], ["shop"], timestamp=order)
    assert_allclose(*margins_of_both(CatBoostRegressor(**EXACT), X, pool), atol=1e-6)


def test_retraining_on_a_pool_with_a_new_column_is_as_on_a_frame():
    first = ternplug.wrap(CatBoostRegressor(**EXACT)).fit(X[:300], Z[:300], ["shop"])
    wider = X.assign(offer=np.arange(600) % 2).iloc[:, ::-1]
    y, again = Z + 2 * wider.offer, ternplug.wrap(CatBoostRegressor(**EXACT))
    on_frame = again.fit(wider[300:], y[300:], ["shop"], init_model=first).predict(wider)
    on_pool = again.fit(Pool(wider[300:], y[300:], ["shop"]), init_model=first).predict(wider)
    assert_allclose(on_pool, on_frame, atol=1e-9)
    assert (on_pool - again.predict(wider.assign(offer=0)))[1::2].mean() > 1.5


@pytest.mark.parametrize("labels", [["10", "5", "7"], ["+1", "-1", "0.5"], ["10", "5", "a"]])
def test_labels_are_in_catboosts_order(labels):
    host, y = CatBoostClassifier(**EXACT), np.array(labels)[TARGETS["multi"]]
    ours = ternplug.wrap(host).fit(NUMBERS, y)
    assert ours.classes_.tolist() == host.fit(NUMBERS, y).classes_.tolist()


def test_a_declared_class_without_rows_gets_no_probability():
    host, y = CatBoostClassifier(**EXACT, classes_count=5, objective="MultiClass"), TARGETS["multi"]
    ours = ternplug.wrap(host, **REFERENCE).fit(NUMBERS, 2 * y)
    expected = host.fit(NUMBERS, 2 * y).predict_proba(NUMBERS)
    assert_allclose(ours.predict_proba(NUMBERS), expected, atol=1e-6)


def test_cross_entropy_is_cut_at_no_border():
    host = CatBoostClassifier(**EXACT, loss_function="CrossEntropy", target_border=0.5)
    assert_allclose(*margins_of_both(host, NUMBERS, NUMBERS, 1 / (1 + np.exp(3 - Z))), atol=1e-6)


@pytest.mark.parametrize(
    "given",
    [
        {"od_type": "Wilcoxon", "od_pval": 0.05, "od_wait": 3, "iterations": 200, "eta": None},
        {"od_wait": 4, "metric_period": 5, "iterations": 200},
        {"class_weights": [1, 5], "custom_metric": ["AUC", "F1"]},
    ],
)
def test_the_record_is_the_hosts_in_the_export_too(given):
    host, ours, pool = fit_both("binary", **given)
    for model in (ours, ours.to_host()):
        assert_alike(model.get_evals_result(), host.get_evals_result())
        assert_alike(model.eval_metrics(pool, ["Logloss"]), host.eval_metrics(pool, ["Logloss"]))


def test_a_constant_eval_target_drops_no_trees():
    model = ternplug.wrap(CatBoostRegressor(**EXACT)).fit(
        NUMBERS, Z, eval_set=(NUMBERS[:3], [3] * 3)
    )
    assert model.tree_count_ == 8


@pytest.mark.parametrize("task", TARGETS)
def test_all_of_a_models_parameters_make_a_config(task):
    host, ours, pool = fit_both(task)
    given = host.get_all_params() | {"use_best_model": False, "verbose": 0}
    again = ternplug.wrap(CatBoost(given), **REFERENCE).fit(X[:400], TARGETS[task][:400], ["shop"])
    assert_allclose(again.predict(pool, "RawFormulaVal", 0, ours.n_trees_), ours.predict_margin(X))


def test_an_ignored_column_is_never_read():
    host = CatBoostRegressor(**EXACT, ignored_features=["day", "note"], nan_mode="Forbidden")
    wide = NUMBERS.assign(day=pd.date_range("2020-01-01", periods=600), note=["1", "x", None] * 200)
    model = ternplug.wrap(host).fit(wide, Z)
    expected = ternplug.wrap(CatBoostRegressor(**EXACT)).fit(NUMBERS, Z).predict(NUMBERS)
    for rows in (wide, NUMBERS):
        assert_allclose(model.predict(rows), expected)
        assert_allclose(model.predict(rows[:1]), expected[:1])
