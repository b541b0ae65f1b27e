"""What a fitted model says of itself is true, and is said in the host's words."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from xgboost import XGBRegressor

import ternplug
from ternplug.host import load_host
from tests.catboost.training import CATEGORICAL, generated
from tests.hosts import classifier, regressor

UNSET = {"n_estimators": None, "learning_rate": None}
LOSSES = {
    "catboost": [None, "Poisson", "Tweedie:variance_power=1.5", "Huber:delta=1", "MAE"],
    "xgboost": [None, "count:poisson", "reg:gamma", "reg:pseudohubererror", "reg:absoluteerror"],
}


def chosen_by(model):
    rows = model.settings_.query("treatment == 'chosen'")
    return dict(zip(rows["name"], rows["value"], strict=True))


@pytest.mark.parametrize(
    ("host", "loss"), [(host, loss) for host, losses in LOSSES.items() for loss in losses]
)
def test_chosen_values_can_be_pasted_back(host, loss):
    X, y = generated(3200, target="positive")
    model = ternplug.wrap(regressor(host, loss, **UNSET)).fit(X, 100 * y)
    chosen = chosen_by(model)
    assert {"learning_rate", "subsample"} <= chosen.keys()
    assert all(map(load_host(host).spellings, chosen))

    again = ternplug.wrap(model.host).set_params(**chosen).fit(X, 100 * y)
    assert again.n_trees_ == model.n_trees_
    assert again.score(X, 100 * y) == pytest.approx(model.score(X, 100 * y), abs=0.03)
    assert not chosen_by(again).keys() & {"learning_rate", "subsample", "base_score"}


@pytest.mark.parametrize("options", [{}, {"mode": "best"}, {"levels": 2, "split_score": "L2"}])
@pytest.mark.parametrize("target", ["binary", "classes"])
def test_all_params_agree_with_the_settings(target, options, tmp_path):
    config = classifier("catboost", learning_rate=None, max_depth=None, l2_leaf_reg=5)
    ternplug.wrap(config, **options).fit(*generated(3200, target=target)).save(tmp_path / "model")
    model = ternplug.load(tmp_path / "model")
    parameters, chosen = model.get_all_params(), chosen_by(model)
    assert chosen
    assert {name: parameters[name] for name in chosen} == chosen
    assert parameters["l2_leaf_reg"] == 5
    if "mode" not in options:  # The file has no place for None, nor for a ternary depth.
        exported = model.to_host().get_all_params()
        plain = {name: v for name, v in chosen.items() if v is not None and name != "depth"}
        assert {name: exported[name] for name in plain} == pytest.approx(plain)
        assert "bagging_temperature" not in parameters
    assert (parameters["learning_rate"] is None) == (options.get("mode") == "best")


@pytest.mark.filterwarnings("ignore:missing values")
@pytest.mark.parametrize(
    ("given", "options"),
    [
        ({"max_depth": 1}, {}),
        ({"max_depth": 1, "max_ctr_complexity": 3}, {"arity": 3}),
        ({"max_depth": 1}, {"mode": "best"}),
        ({"max_depth": 1}, {"mode": "reference"}),
        ({}, {"levels": 1}),
        ({"grow_policy": "Lossguide", "max_leaves": 2}, {}),
    ],
)
def test_trees_of_one_split_are_additive(given, options):
    X, y = generated(2000, target="number")
    X["town"] = np.random.default_rng(1).choice(list("abcde"), len(X))
    y = y + 3 * ((X["town"] < "c") ^ (X["shop"] < "s4"))
    model = ternplug.wrap(regressor("catboost", **given), **options).fit(X, y)
    rows, others = X[:300].assign(age=np.nan), X[300:600].reset_index(drop=True)
    for name in ("age", "town", *CATEGORICAL):
        here = model.predict(rows.assign(**{name: others[name]})) - model.predict(rows)
        there = model.predict(others) - model.predict(others.assign(**{name: rows[name]}))
        np.testing.assert_allclose(here, there, atol=1e-9)


@pytest.mark.parametrize(
    ("host", "given"),
    [
        *(("catboost", {"max_depth": depth}) for depth in (14, 17)),
        ("catboost", {"reg_lambda": -3}),
        ("catboost", {"subsample": 0.25, "bootstrap_type": "Bayesian"}),
        ("catboost", {"colsample_bylevel": 1.5}),
        ("catboost", {"max_bin": 70000}),
        (
            "catboost",
            {"grow_policy": "Region", "boosting_type": "Plain", "monotone_constraints": [1]},
        ),
        ("xgboost", {"subsample": 1.5}),
        ("xgboost", {"max_bin": 70000}),
    ],
)
def test_a_refusal_names_the_value_that_was_given(host, given):
    with pytest.raises(ValueError, match=str(next(iter(given.values())))):
        ternplug.wrap(regressor(host, **given), arity=3).fit(*generated(target="number"))


def test_repr_shows_the_config_and_the_options():
    model = ternplug.wrap(CatBoostRegressor(depth=4), arity=3, missing_values=[-1])
    host = "CatBoostRegressor(depth=4, loss_function='RMSE')"
    assert repr(model) == f"TernaryRegressor(host={host}, arity=3, missing_values=[-1])"
    assert (
        repr(ternplug.wrap(XGBRegressor(eta=0.1))) == "TernaryRegressor(host=XGBRegressor(eta=0.1))"
    )
    assert repr(ternplug.TernaryClassifier()) == "TernaryClassifier()"
