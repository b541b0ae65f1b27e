"""What an export knows of its training, and what a continued model inherits."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import ternplug
import ternplug_xgboost
from ternplug import TernplugWarning
from ternplug.objectives.monitor import TrainingRecord
from ternplug_xgboost import HOST
from tests.xgboost.samples import (
    REFERENCE,
    assert_same,
    classifier,
    matrix,
    mixed,
    numbers,
    reference,
    regressor,
)

X, Z = mixed()
Y = (Z > 2).astype(int)
CHOSEN = {
    "eta": 0.1,
    "max_depth": 2,
    "reg_lambda": 5,
    "scale_pos_weight": 2,
    "seed": 7,
    "nthread": 1,
    "eval_metric": ["auc", "error@0.7"],
    "interaction_constraints": [["a", "town"], ["b", "d"]],
}


def configuration(booster):
    learner = json.loads(booster.save_config())["learner"]
    trees = learner["gradient_booster"]["tree_train_param"]
    trees["interaction_constraints"] = json.loads(trees["interaction_constraints"] or "[]")
    return trees, learner["objective"], learner["metrics"], learner["generic_param"]["seed"]


@pytest.mark.parametrize("chosen", [{}, CHOSEN | {"monotone_constraints": {"b": 1}}])
def test_an_export_is_configured_as_xgboosts_own_model(chosen, tmp_path):
    host = classifier(**chosen)
    ternplug.wrap(host).fit(X, Y).save(tmp_path / "model")
    exported = ternplug.load(tmp_path / "model").to_host().get_booster()
    assert configuration(exported) == configuration(host.fit(X, Y).get_booster())
    assert json.loads(exported.attr("ternplug"))["made_by"] == f"ternplug {ternplug.__version__}"
    ours, theirs = (f(chosen, matrix(X, Y), 2) for f in (ternplug_xgboost.train, xgboost.train))
    assert configuration(ours) == configuration(theirs)


def test_constraints_by_position_and_metrics_beside_a_function_reach_the_export():
    host = regressor(monotone_constraints={1: 1}, eval_metric=["mae", lambda y, p: 0.0])
    trees, _, metrics, _ = configuration(ternplug.wrap(host).fit(X, Z).get_booster())
    assert (trees["monotone_constraints"], metrics) == ("(0,1,0,0,0,0)", [{"name": "mae"}])


def test_the_record_of_early_stopping_also_from_a_file_of_the_first_release():
    host = regressor(n_estimators=40, eta=0.9, early_stopping_rounds=2)
    watched = {"eval_set": [mixed(seed=2)], "verbose": False}
    model = reference(host).fit(X, Z, **watched)
    host.fit(X, Z, **watched)
    settings = {name: model.ensemble_.host_settings[name] for name in ("objective", "parameters")}
    older = replace(model.ensemble_, host_settings=settings)
    record = TrainingRecord(model.evals_result_, model.best_iteration_)
    for native in (model.to_host(), HOST.export(older, record)):
        assert native.best_iteration == host.best_iteration
        assert_same(native.best_score, host.best_score)
        assert_same(*(m.evals_result()["validation_0"]["rmse"] for m in (native, host)))
        native.evals_result().clear()
    assert model.evals_result_


@pytest.mark.parametrize("missing", [np.inf, -np.inf])
def test_an_infinite_marker_for_missing(missing):
    rows = X.fillna({"d": missing})
    model = ternplug.wrap(regressor(missing=missing)).fit(rows, Z)
    assert model.to_host().missing == missing
    assert_same(model.to_host().predict(rows), model.predict(X))


@pytest.mark.parametrize("arity", [2, 3])
@pytest.mark.parametrize("extreme", [np.inf, -np.inf, 3e38])
def test_infinity_beside_nan(extreme, arity):
    rows = np.r_[[extreme] * 40, [np.nan] * 40, np.linspace(0, 1, 120)][:, None]
    y = np.r_[[10.0] * 40, [-10.0] * 40, [0.0] * 120]
    model = ternplug.wrap(regressor(eta=1), arity=arity).fit(rows, y)
    assert np.abs(model.predict(rows) - y).max() < 0.5
    rows = np.r_[rows, [[np.inf], [-np.inf]]]
    for given in (rows, model.to_host_input(rows)):
        assert_same(model.to_host().predict(given), model.predict(rows))
    assert_same(model.shap_values(rows).sum(axis=1), model.predict(rows))


def test_columns_of_several_levels():
    levels = pd.MultiIndex.from_product([["pay", "due"], pd.to_datetime(["2020", "2021"])])
    rows, y = pd.DataFrame(numbers()[0], columns=levels), numbers()[1]
    host = regressor(interaction_constraints=[["pay 2020-01-01 00:00:00"]])
    model = reference(host).fit(rows, y)
    native, expected = model.to_host(), host.fit(rows, y).predict(rows)
    assert list(native.feature_names_in_) == list(host.feature_names_in_)
    assert_same(native.predict(rows), expected)
    assert_same(native.predict(model.to_host_input(rows)), expected)
    assert_same(model.predict(matrix(rows)), expected)
    for each in (host, native):
        assert_same(ternplug.rewrite(each).predict(rows), expected)
        assert ternplug.rewrite(each, rows, y).rewrite_report_.trials
        longer = reference(regressor()).fit(rows, y, xgb_model=each).to_host()
        assert_same(longer.predict(rows), regressor().fit(rows, y, xgb_model=each).predict(rows))

    flat = rows.set_axis(levels.to_flat_index(), axis=1)  # which XGBoost names as ternplug does
    model = reference(regressor()).fit(flat, y)
    assert_same(model.to_host().predict(flat), model.predict(flat))


@pytest.mark.parametrize("objective", ["binary:logitraw", "multi:softprob"])
def test_the_export_says_when_its_predict_differs(objective):
    model = ternplug.wrap(classifier(objective=objective)).fit(X, Y)
    with pytest.warns(TernplugWarning, match=f"objective='{objective}'"):
        assert not np.array_equal(model.to_host().predict(X), model.predict(X))


@pytest.mark.parametrize("y", [Y, np.digitize(Z, [1, 3])], ids=["binary", "multiclass"])
def test_xgboost_continues_an_export(y):
    model = ternplug.wrap(classifier(eta=0.1), arity=3).fit(X, y)
    longer = xgboost.XGBClassifier(n_estimators=2, n_jobs=1, enable_categorical=True)
    longer.fit(X, y, xgb_model=model.to_host())
    assert_same(longer.predict_proba(X, iteration_range=(0, 5)), model.predict_proba(X))
    assert configuration(longer.get_booster())[0] == configuration(model.get_booster())[0]


def test_train_continues_an_export_on_a_matrix_with_its_categories():
    model = ternplug.wrap(classifier(eta=0.1)).fit(X, Y)
    booster = model.to_host().get_booster()
    rows = xgboost.DMatrix(X, Y, enable_categorical=True, feature_types=booster.get_categories())
    longer = xgboost.train({"nthread": 1}, rows, 2, xgb_model=booster)
    assert_same(longer.predict(rows, iteration_range=(0, 5)), model.predict_proba(X)[:, 1])


@pytest.mark.parametrize(
    ("form", "changes"),
    [
        (lambda booster: booster, {}),
        (lambda booster: booster, {"learning_rate": 0.5, "lambda": 0, "eval_metric": "logloss"}),
        (lambda booster: booster, {"objective": "reg:logistic"}),
        (lambda booster: booster, {"base_score": 0.9}),
        (lambda booster: booster.save_raw(), {"max_depth": 2, "nthread": 1}),
    ],
)
def test_train_inherits_what_xgboost_inherits(form, changes):
    dtrain = matrix(X, Y)
    first = xgboost.train(CHOSEN | {"objective": "binary:logistic"}, dtrain, 2)
    first.set_attr(owner="me")
    theirs = xgboost.train(changes, dtrain, 2, xgb_model=form(first))
    ours = ternplug_xgboost.train(changes, dtrain, 2, xgb_model=form(first), **REFERENCE)
    assert configuration(ours) == configuration(theirs)
    assert_same(ours.predict(dtrain), theirs.predict(dtrain))
    assert ours.attr("owner") == "me"


def test_an_estimator_inherits_from_ours_as_from_xgboosts(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    y, host = np.digitize(Z, [1, 3]), classifier(eta=0.1, max_depth=2, reg_lambda=5)
    first = reference(host).fit(X, y)
    first.save(tmp_path / "first")
    further = xgboost.XGBClassifier(n_estimators=2, n_jobs=1)
    expected = xgboost.train({}, matrix(X, y), 2, xgb_model=host.fit(X, y).get_booster())
    for start in (host, first, "~/first"):
        model = reference(further).fit(X, y, xgb_model=start)
        assert_same(model.predict_proba(X), expected.predict(matrix(X)))
    assert set(model.settings_.query("treatment != 'chosen'").name) == {"n_estimators", "n_jobs"}


def test_an_earlier_best_iteration_does_not_cut_the_longer_model():
    stopped = ternplug.wrap(regressor(early_stopping_rounds=2))
    stopped.fit(X, Z, eval_set=[(X, Z)], verbose=False)
    longer = ternplug.wrap(regressor()).fit(X, Z, xgb_model=stopped)
    assert longer.n_trees_ == 10
    assert not hasattr(longer, "best_iteration")


@pytest.mark.parametrize(
    ("earlier", "message"),
    [
        ({"objective": "count:poisson"}, "trained for 'count:poisson'"),
        ({"num_parallel_tree": 2}, "num_parallel_tree=2"),
    ],
)
def test_what_is_not_inherited_is_reported(earlier, message):
    with pytest.warns(TernplugWarning, match=message):
        ternplug.wrap(regressor(), mode="reference").fit(
            X, Y, xgb_model=regressor(**earlier).fit(X, Y)
        )


def test_what_a_matrix_or_a_type_asks_for_in_vain_is_reported():
    with pytest.warns(TernplugWarning, match="(?s)feature_weights=.*column sampling is uniform"):
        ternplug_xgboost.train({}, matrix(X, Z, feature_weights=np.arange(6)), 1)
    with pytest.warns(TernplugWarning, match="feature_types calls 'town' numeric"):
        ternplug.wrap(regressor(feature_types=[*"qqqqqc"])).fit(X, Z)
