"""Less used corners of XGBoost's interface, against XGBoost itself."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from xgboost.callback import TrainingCallback
from xgboost.objective import Objective, TreeObjective

import ternplug
import ternplug_xgboost
from ternplug import UnsupportedConfigError
from ternplug_xgboost.internals import HOST_VERSION
from ternplug_xgboost.losses import built_in
from tests.hosts import regressor
from tests.losses import rows_for

X, Y, _, _ = rows_for("positive", categorical=False)
ROWS, PARAMETERS = xgboost.DMatrix(X, Y), {"nthread": 1, "max_depth": 3}
REFERENCE = {"arity": 2, "mode": "reference"}


class Returning(TrainingCallback):
    def __init__(self, change):
        super().__init__()
        self.after_training = change


class Fading(Objective):
    def __call__(self, iteration, y_pred, dtrain):
        return (y_pred - dtrain.get_label()) / (1 + iteration), np.ones_like(y_pred)


class Reduced(Fading, TreeObjective):
    def split_grad(self, iteration, grad, hess):
        return np.sign(grad), hess


@pytest.mark.parametrize(
    "given",
    [
        {"callbacks": [Returning(lambda model: model[:3])]},
        {"callbacks": [Returning(lambda model: model[:5][:4])]},
        {"callbacks": [Returning(lambda model: (model[:3], model)[1])]},
        {"obj": Fading()},
    ],
)
def test_train_gives_the_hosts_model(given):
    ours = ternplug_xgboost.train(PARAMETERS, ROWS, 6, **given, **REFERENCE)
    theirs = xgboost.train(PARAMETERS, ROWS, 6, **given)
    assert ours.num_boosted_rounds() == theirs.num_boosted_rounds()
    assert_allclose(ours.predict(ROWS), theirs.predict(ROWS), atol=1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"callbacks": [Returning(lambda model: model[2:])]}, "only the last new rounds"),
        ({"callbacks": [Returning(lambda model: xgboost.Booster())]}, "another model"),
        ({"obj": Reduced()}, "split_grad"),
        ({"obj": Fading(), "mode": "best"}, "no one round"),
    ],
)
def test_what_cannot_be_followed_is_refused(given, message):
    with pytest.raises(UnsupportedConfigError, match=message):
        ternplug_xgboost.train(PARAMETERS, ROWS, 6, **given)


def test_cv_takes_a_set_of_metrics():
    ours = ternplug_xgboost.cv(PARAMETERS, ROWS, 2, metrics={"mae", "mape"}, **REFERENCE)
    assert set(ours) == set(xgboost.cv(PARAMETERS, ROWS, 2, metrics={"mae", "mape"}))


def loaded(native):
    model = ternplug.wrap(xgboost.XGBRegressor())
    model.load_model(native.get_booster().save_raw())
    return model


@pytest.mark.parametrize("imported", [ternplug.rewrite, loaded])
def test_an_import_with_an_unknown_link_is_refused(imported, monkeypatch):
    native = regressor("xgboost", "count:poisson").fit(X, Y)
    monkeypatch.delitem(built_in._LINKS, "count:poisson")
    with pytest.raises(UnsupportedConfigError, match="ternplug does not know"):
        imported(native)


def test_an_export_with_an_unknown_link_is_refused(monkeypatch):
    monkeypatch.delitem(built_in._LINKS, "count:poisson")
    with pytest.raises(RuntimeError, match="ternplug does not know"):
        ternplug.wrap(regressor("xgboost", "count:poisson")).fit(X, Y).to_host()


@pytest.mark.skipif(HOST_VERSION < (3, 3), reason="expectiles came with 3.3")
@pytest.mark.parametrize("imported", [ternplug.rewrite, loaded])
def test_one_expectile_is_imported_and_several_are_refused(imported):
    one, two = (
        regressor("xgboost", "reg:expectileerror", expectile_alpha=a) for a in (0.2, [0.2, 0.8])
    )
    assert_allclose(imported(one.fit(X, Y)).predict(X), one.predict(X), atol=1e-4)
    with pytest.raises(UnsupportedConfigError, match="several expectiles"):
        imported(two.fit(X, Y))


@pytest.mark.parametrize("imported", [ternplug.rewrite, loaded])
def test_imported_quantiles_are_sorted_if_the_host_sorts_them(imported):
    native = regressor("xgboost", "reg:quantileerror", quantile_alpha=[0.45, 0.5, 0.55]).fit(X, Y)
    assert (np.diff(native.predict(X, output_margin=True)) < 0).any()
    assert_allclose(imported(native).predict(X), native.predict(X), atol=1e-4)
