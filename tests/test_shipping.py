"""An export is valid wherever the host's own model is, and what MLflow stores it can load."""

import json
from importlib import import_module

import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import pytest
import shap
import treelite
from catboost import CatBoostRanker
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.pipeline import make_pipeline
from xgboost import XGBRanker

import ternplug
from tests.catboost.training import QUIET
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(900, 4)).astype(np.float32)
X[RNG.random(X.shape) < [0.2, 0.2, 0, 0]] = np.nan
# Only its absence tells anything of the second column.
SIGNAL = np.nan_to_num(X[:, 0], nan=0.3) + 2 * np.isnan(X[:, 1]) + X[:, 2] ** 2
Y = SIGNAL + RNG.normal(0, 0.3, len(X))
INFINITE = np.where(X > 2, np.inf, np.where(X < -2, -np.inf, X))

KINDS = {
    "plain": (X, {}, {}),
    "monotone": (X, {"monotone_constraints": (1, -1, 0, 1)}, {}),
    "ternary": (X, {}, {"arity": 3}),
    "reference": (X, {}, {"mode": "reference"}),
    "best": (X, {}, {"mode": "best"}),
    "markers": (np.nan_to_num(X, nan=-999), {}, {"missing_values": [-999]}),
    "infinities": (INFINITE, {}, {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_other_tools_read_an_xgboost_export(kind, tmp_path):
    rows, parameters, options = KINDS[kind]
    config = regressor("xgboost", n_estimators=15, **parameters)
    model = ternplug.wrap(config, **options).fit(rows, Y)
    native, expected = model.to_host(), model.predict(rows)
    rows = rows.clip(np.finfo(np.float32).min, np.finfo(np.float32).max)  # as a DMatrix needs them

    native.save_model(tmp_path / "model.json")
    dumps = native.get_booster().get_dump(dump_format="json", with_stats=True)
    for text in (*dumps, (tmp_path / "model.json").read_text()):
        json.loads(text, parse_constant=pytest.fail)

    types = [("rows", FloatTensorType([None, rows.shape[1]]))]
    graph = onnxmltools.convert_xgboost(native, initial_types=types).SerializeToString()
    explained = shap.TreeExplainer(native)(rows)
    for found in (
        onnxruntime.InferenceSession(graph).run(None, {"rows": rows})[0],
        treelite.gtil.predict(treelite.frontend.from_xgboost(native.get_booster()), rows),
        explained.values.sum(axis=1) + explained.base_values,
    ):
        np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


class Subclass(ternplug.TernaryRegressor):
    pass


def fitted_for(host, task):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(shop=np.where(X[:, 2] > 0, "up", "down"))
    if task == "ranking":
        config = CatBoostRanker(iterations=5, **QUIET) if host == "catboost" else XGBRanker()
        grades = np.digitize(Y, [1, 2])
        return ternplug.wrap(config).fit(frame, grades, groups=np.arange(len(Y)) // 10), frame
    if task == "regression":
        return Subclass(regressor(host)).fit(frame, Y), frame
    return ternplug.wrap(classifier(host)).fit(frame, np.where(Y > 1, "late", "repaid")), frame


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("task", ["classification", "regression", "ranking"])
@both_hosts
def test_what_mlflow_logs_it_can_load(host, task, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    mlflow, flavour = import_module("mlflow"), import_module(f"mlflow.{host}")
    mlflow.set_tracking_uri((tmp_path / "runs").as_uri())
    mlflow.set_experiment("shipping")
    model, frame = fitted_for(host, task)
    with mlflow.start_run():
        logged = flavour.log_model(model, name="model", pip_requirements=[host])
    for load in (flavour.load_model, mlflow.pyfunc.load_model):
        found, expected = load(logged.model_uri).predict(frame), model.predict(frame)
        assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-4)


def test_all_other_callers_see_the_true_class():
    model = ternplug.wrap(classifier("catboost"))
    assert model.__class__ is type(model)
    assert make_pipeline(model).steps[0][0] == "ternaryclassifier"


def test_many_splits_of_missing_values_alone_do_not_multiply_a_tree():
    is_there = RNG.random((4000, 12)) < 0.9
    config = regressor("xgboost", n_estimators=2, max_depth=12, min_child_weight=0)
    rows = np.where(is_there, 1.0, np.nan)
    model = ternplug.wrap(config).fit(rows, is_there.all(axis=1) + is_there.sum(axis=1))
    dumps = model.get_booster().get_dump()
    for tree, dump in zip(model.ensemble_.trees, dumps, strict=True):
        assert dump.count("leaf") <= max(4 * tree.n_leaves, 256)
    np.testing.assert_allclose(model.to_host().predict(rows), model.predict(rows), atol=1e-4)
