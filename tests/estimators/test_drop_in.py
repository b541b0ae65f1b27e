"""What makes the wrapper stand in for either host."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor

import ternplug

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(400, 2)))
Y = X[0] + rng.normal(size=400)


@pytest.fixture(params=["catboost", "xgboost"])
def host(request):
    given = {"n_estimators": 10, "max_depth": 3, "learning_rate": 0.5}
    is_catboost = request.param == "catboost"
    return CatBoostRegressor(**given, verbose=0) if is_catboost else XGBRegressor(**given)


def test_the_methods_are_those_of_the_host_that_it_has_now():
    model = ternplug.TernaryRegressor(CatBoostRegressor())
    assert (hasattr(model, "eval_metrics"), hasattr(model, "get_booster")) == (True, False)
    for each in (model.set_params(host=XGBRegressor()), pickle.loads(pickle.dumps(clone(model)))):
        assert (hasattr(each, "eval_metrics"), hasattr(each, "get_booster")) == (False, True)
        assert isinstance(each, ternplug.TernaryRegressor)


def test_a_users_subclass_keeps_its_class(host):
    class Mine(ternplug.TernaryRegressor):
        pass

    assert isinstance(clone(Mine(host)).fit(X, Y), Mine)


def test_a_grid_of_the_hosts_own_names_works_and_replaces_synonyms(host):
    search = GridSearchCV(ternplug.wrap(host), {"eta": [0.001, 0.3]}, cv=2).fit(X, Y)
    given = search.best_estimator_.host.get_params()
    assert (given["eta"], given.get("learning_rate")) == (0.3, None)
    assert host.get_params()["learning_rate"] == 0.5


def test_an_unknown_name_is_refused_and_changes_nothing(host):
    model = ternplug.wrap(host)
    with pytest.raises(ValueError, match="Invalid parameter 'dept'"):
        model.set_params(arity=2, dept=3)
    assert model.arity == "auto"


def test_a_bare_gamma_is_ours_and_says_so_where_the_host_has_one(host):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert ternplug.wrap(host).set_params(gamma=2.0).gamma == 2.0
    assert ["host__gamma" in str(w.message) for w in caught] == [True] * hasattr(host, "gamma")


def test_a_holdout_stops_a_fit_inside_a_pipeline(host):
    model = ternplug.wrap(host, holdout=0.2).set_params(n_estimators=500, early_stopping_rounds=5)
    make_pipeline(StandardScaler(), model).fit(X, Y)
    assert model.n_trees_ == model.best_iteration_ + 1 < 50


def test_a_holdout_gives_way_to_an_eval_set(host):
    fitted = [ternplug.wrap(host, holdout=s).fit(X, Y, eval_set=[(X, Y)]) for s in (None, 0.5)]
    np.testing.assert_array_equal(*(model.predict(X) for model in fitted))


@pytest.mark.parametrize("share", [1, -0.1, "0.2", True, np.nan])
def test_a_bad_holdout_is_named(host, share):
    with pytest.raises(ValueError, match="holdout must be"):
        ternplug.wrap(host, holdout=share).fit(X, Y)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_integer_labels_are_matched_in_any_order(host, order):
    model = ternplug.wrap(host).fit(X[order], Y)
    np.testing.assert_array_equal(model.predict(X[order[::-1]]), model.predict(X[order]))


def test_save_under_a_hosts_suffix_writes_our_file_and_says_so(host, tmp_path):
    with pytest.warns(ternplug.TernplugWarning, match="use save_model"):
        ternplug.wrap(host).fit(X, Y).save(tmp_path / "model.json")
    assert ternplug.load(tmp_path / "model.json").n_trees_ == 10


def test_weights_too_light_for_the_users_own_limit_are_pointed_out():
    host = XGBRegressor(n_estimators=2, min_child_weight=1)
    with pytest.warns(ternplug.TernplugWarning, match="divide the weights by their mean"):
        ternplug.wrap(host).fit(X, Y, sample_weight=np.full(400, 1 / 400))
