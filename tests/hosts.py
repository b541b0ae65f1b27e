"""Small, quiet configs of either host, for tests that hold for both."""

import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from xgboost import XGBClassifier, XGBRegressor

from ternplug.export.api import export_to_file
from ternplug.host import load_host

both_hosts = pytest.mark.parametrize("host", ["catboost", "xgboost"])


def regressor(host, loss=None, **given):
    return _config(host, CatBoostRegressor, XGBRegressor, loss, given)


def classifier(host, loss=None, **given):
    return _config(host, CatBoostClassifier, XGBClassifier, loss, given)


def _config(host, of_catboost, of_xgboost, loss, given):
    given = {"n_estimators": 50, "learning_rate": 0.2, "max_depth": 4} | given
    if host == "catboost":
        given |= {"loss_function": loss} if loss else {}
        return of_catboost(thread_count=1, verbose=0, allow_writing_files=False, **given)
    given |= {"objective": loss} if loss else {}
    return of_xgboost(n_jobs=1, enable_categorical=True, **given)


def export_to_host_file(ensemble, path):
    export_to_file(load_host(ensemble.host), ensemble, path)
