"""`init_model` and `xgb_model`, from the first model to the export of the longer one."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss
from xgboost import XGBClassifier

import ternplug
from tests.hosts import regressor

N_FIRST, N_MORE = 6, 5
ARGUMENT = {"catboost": "init_model", "xgboost": "xgb_model"}


def config(host, n_stages, **parameters):
    parameters |= {"n_estimators": n_stages, "max_depth": 3, "learning_rate": 0.3}
    if host == "xgboost":
        return XGBClassifier(n_jobs=1, enable_categorical=True, **parameters)
    quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    categorical = {"cat_features": ["shop", "day"], "max_ctr_complexity": 2}
    return CatBoostClassifier(**quiet, **categorical, **parameters)


def rows(seed, n_classes, shops=range(30)):
    rng = np.random.default_rng(seed)
    shop, day, x = rng.choice(shops, 600), rng.integers(2, size=600), rng.normal(size=600)
    signal = 2 * np.sin(shop) + day + 2 * (np.abs(x) < 0.6) + rng.normal(0, 0.5, 600)
    x[rng.random(600) < 0.1] = np.nan
    X = pd.DataFrame({"shop": [f"s{code}" for code in shop], "x": x, "day": day.astype(str)})
    X = X.astype({"shop": "category", "day": "category"})
    return X, np.digitize(signal, [0.5, 2.5][: n_classes - 1])


def assert_continues(host, first, start, n_classes, **parameters):
    """Later rows have new categories, and lack some of the old."""
    (X, y), (X_test, y_test) = (rows(seed, n_classes, range(10, 40)) for seed in (1, 2))
    model = ternplug.wrap(config(host, N_MORE, **parameters), arity=3)
    model.fit(X, y, **{ARGUMENT[host]: start})

    X_old = rows(0, n_classes)[0]
    staged = [model.staged_predict_margin(frame) for frame in (X_old, X_test)]
    at_old, at_test = (list(stages) for stages in staged)
    assert len(at_old) == N_FIRST + N_MORE
    np.testing.assert_allclose(at_test[N_FIRST - 1], first.predict_margin(X_test), atol=1e-12)
    np.testing.assert_allclose(at_old[N_FIRST - 1], first.predict_margin(X_old), atol=1e-12)
    added = model.ensemble_.trees[first.n_trees_ :]
    assert any(split.n_branches == 3 for tree in added for split in tree.splits)
    before, after = (log_loss(y_test, each.predict_proba(X_test)) for each in (first, model))
    assert after < 0.9 * before

    native = model.to_host()
    for frame in (X_old, X_test):
        exported = native.predict_proba(model.to_host_input(frame))
        np.testing.assert_allclose(exported, model.predict_proba(frame), atol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("host", "suffix"),
    [
        ("catboost", None),
        ("catboost", ".cbm"),
        ("catboost", ".json"),
        ("xgboost", None),
        ("xgboost", ".ubj"),
        ("xgboost", ".json"),
    ],
)
def test_from_a_hosts_model(host, suffix, n_classes, tmp_path):
    X, y = rows(0, n_classes)
    start = native = config(host, N_FIRST).fit(X, y)
    if suffix:
        file_format = {"format": suffix[1:]} if host == "catboost" else {}
        native.save_model(start := str(tmp_path / f"model{suffix}"), **file_format)
    first = ternplug.rewrite(native)
    np.testing.assert_allclose(first.predict_proba(X), native.predict_proba(X), atol=1e-6)
    assert_continues(host, first, start, n_classes)


@pytest.mark.parametrize("form", ["estimator", "file", "export"])
@pytest.mark.parametrize("host", ARGUMENT)
def test_from_one_of_ours(host, form, tmp_path):
    first = ternplug.wrap(config(host, N_FIRST), arity=3).fit(*rows(0, 2))
    first.save(tmp_path / "model.tern")
    start = {"estimator": first, "file": tmp_path / "model.tern", "export": first.to_host()}[form]
    assert_continues(host, ternplug.rewrite(start) if form == "export" else first, start, 2)
    assert first.n_trees_ == N_FIRST


@pytest.mark.parametrize(
    ("old", "new"), [("SymmetricTree", "Lossguide"), ("Depthwise", "SymmetricTree")]
)
def test_under_another_grow_policy(old, new):
    native = config("catboost", N_FIRST, grow_policy=old).fit(*rows(0, 2))
    assert_continues("catboost", ternplug.rewrite(native), native, 2, grow_policy=new)


def test_a_model_of_the_other_host_is_refused():
    X, y = rows(0, 2)
    native = config("xgboost", 1).fit(X, y)
    with pytest.raises(ValueError, match="from xgboost cannot be continued with a catboost"):
        ternplug.wrap(config("catboost", 1)).fit(X, y, init_model=native)


def test_a_file_is_known_by_its_content_whatever_its_name(tmp_path):
    X, y = rows(0, 2)
    ternplug.wrap(config("xgboost", N_FIRST)).fit(X, y).save(tmp_path / "ours.json")
    stopped = config("xgboost", N_FIRST).fit(X, y).get_booster()
    stopped.set_attr(best_iteration="1")  # XGBoost goes on from the later trees too
    (tmp_path / "theirs.model").write_bytes(stopped.save_raw())
    for name in ("ours.json", "theirs.model"):
        longer = ternplug.wrap(config("xgboost", 1)).fit(X, y, xgb_model=tmp_path / name)
        assert longer.n_trees_ == N_FIRST + 1


@pytest.mark.parametrize(
    ("host", "loss", "argument"),
    [("catboost", "Poisson", "init_model"), ("xgboost", "count:poisson", "xgb_model")],
)
def test_a_model_of_logarithms_is_not_continued_under_the_default_loss(host, loss, argument):
    rows, counts = np.arange(60.0)[:, None], np.arange(60) // 10
    first = ternplug.wrap(regressor(host, loss, n_estimators=2)).fit(rows, counts)
    with pytest.raises(ternplug.UnsupportedConfigError, match=f"trained for '{loss}'.*name the"):
        ternplug.wrap(regressor(host)).fit(rows, counts, **{argument: first})


def test_missing_values_stay_on_the_side_that_the_first_model_gave_them():
    rows, y = np.append(np.arange(200.0), np.full(100, np.nan))[:, None], np.arange(300.0)
    first = ternplug.wrap(regressor("catboost", n_estimators=3, nan_mode="Max")).fit(rows, y)
    longer = ternplug.wrap(regressor("catboost", n_estimators=3)).fit(rows, y, init_model=first)
    np.testing.assert_allclose(longer.to_host().predict(rows), longer.predict(rows))
