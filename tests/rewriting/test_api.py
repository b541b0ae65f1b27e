import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from sklearn.metrics import log_loss, root_mean_squared_error
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from ternplug.model.conditions import LookupExceeds

QUIET = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
HOSTS = ["oblivious", "depthwise", "xgboost"]


def host_model(host, *, classifies=False, trees=8, depth=1, **parameters):
    parameters = {"n_estimators": trees, "max_depth": depth, "learning_rate": 0.5} | parameters
    if host == "xgboost":
        kind = XGBClassifier if classifies else XGBRegressor
        return kind(n_jobs=1, enable_categorical=True, **parameters)
    kind = CatBoostClassifier if classifies else CatBoostRegressor
    policy = "SymmetricTree" if host == "oblivious" else "Depthwise"
    return kind(grow_policy=policy, **QUIET, **parameters)


def band(seed, n_rows=1500):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.integers(10, size=n_rows) * 1.0, "z": rng.normal(size=n_rows)})
    return X, 4.0 * X["x"].between(3, 5) + X["z"] / 2 + rng.normal(0, 0.3, n_rows)


def ids(seed, n_rows=1500):
    """A third of the rows have a category of their own, and many more have a rare one."""
    rng = np.random.default_rng(seed)
    code, x = rng.integers(1500, size=n_rows), rng.normal(size=n_rows)
    X = pd.DataFrame({"id": code.astype(str), "x": x})
    return X, x + np.sin(code) + rng.logistic(size=n_rows) > 0


def rmse(model, X, y):
    return root_mean_squared_error(y, model.predict(X))


def assert_exports_and_saves(model, X, folder):
    exported = ternplug.rewrite(model.to_host())
    np.testing.assert_allclose(exported.predict_margin(X), model.predict_margin(X), atol=1e-5)
    model.save(folder / "model")
    loaded = ternplug.load(folder / "model")
    np.testing.assert_array_equal(loaded.predict_margin(X), model.predict_margin(X))


@pytest.mark.parametrize("host", HOSTS)
def test_without_data_splits_fuse_and_predictions_stay(host):
    X, y = band(0)
    native = host_model(host, depth=3).fit(X, y)
    model = ternplug.rewrite(native)
    np.testing.assert_allclose(model.predict(X), native.predict(X), atol=1e-5)
    report = model.rewrite_report_
    assert report.n_fused == round(model.ternary_share_ * report.fused.splits) > 0
    assert report.fused.depth <= report.original.depth - (host == "oblivious") / 2
    assert (report.fused.leaves < report.original.leaves) == (host == "oblivious")
    assert f"with predictions unchanged: {report.n_fused}" in str(report)
    assert not report.is_refined
    assert pickle.loads(pickle.dumps(model)).rewrite_report_ == report
    assert model.host.get_params()["learning_rate"] == 0.5


def test_an_oblivious_export_fuses_back_into_its_ternary_levels():
    X, y = band(0)
    X["shop"] = np.random.default_rng(0).zipf(1.5, len(X)).clip(max=60).astype(str)
    host = host_model("oblivious", depth=3, cat_features=["shop"])
    ours = ternplug.wrap(host, arity=3, mode="reference").fit(X, y + 3 * X["shop"].str.len())
    back = ternplug.rewrite(ours.to_host())
    assert "bin of a statistic of shop" in back.splits().to_csv()
    for before, after in zip(ours.ensemble_.trees, back.ensemble_.trees, strict=True):
        np.testing.assert_allclose(np.sort(after.covers), np.sort(before.covers), atol=1e-5)


@pytest.mark.parametrize("has_eval_set", [False, True])
@pytest.mark.parametrize("host", HOSTS)
def test_a_stump_gains_the_other_end_of_a_band(host, has_eval_set, tmp_path):
    (X, y), held_out, test = band(0), band(1), band(2)
    native = host_model(host, trees=1).fit(X, y)
    before = native.predict(X)
    model = ternplug.rewrite(native, X, y, eval_set=held_out if has_eval_set else None)

    (tree,), report = model.ensemble_.trees, model.rewrite_report_
    assert [int(c.threshold) for c in tree.splits[0].conditions] == [2, 5]
    assert rmse(model, *test) < 0.75 * rmse(native, *test)
    assert (report.n_added, report.is_refined) == (1, True)
    rows = np.bincount(np.digitize(X["x"], [3, 6]))
    np.testing.assert_allclose(np.sort(tree.covers), np.sort(rows), rtol=0.05)
    assert tree.covers.sum() == pytest.approx(len(X))
    if has_eval_set:
        (trial,) = report.trials
        expected = rmse(native, *held_out), rmse(model, *held_out)
        assert (trial.fused, trial.refined) == pytest.approx(expected, rel=1e-5)
    np.testing.assert_array_equal(native.predict(X), before)
    assert_exports_and_saves(model, X, tmp_path)


@pytest.mark.parametrize(
    ("host", "parameters"), [("oblivious", {}), ("oblivious", {"nan_mode": "Max"}), ("xgboost", {})]
)
def test_missing_values_get_a_branch(host, parameters, tmp_path):
    X, _ = band(0)
    native = host_model(host, trees=1, learning_rate=1, **parameters)
    native.fit(X.assign(x=X["x"].mask(X.index < 20)), 3.0 * (X["x"] > 4))
    X["x"] = X["x"].mask(X.index % 4 == 0)
    y = np.where(X["x"].isna(), -5.0, 3.0 * (X["x"] > 4))
    model = ternplug.rewrite(native, X, y)
    probe = pd.DataFrame({"x": [np.nan, -100, 100], "z": 0.0})
    np.testing.assert_allclose(model.predict(probe), [-5, 0, 3], atol=0.1)
    assert_exports_and_saves(model, probe, tmp_path)


@pytest.mark.parametrize("odd", ["rare", "missing"])
@pytest.mark.parametrize("host", ["oblivious", "xgboost"])
def test_rare_and_missing_categories_get_a_branch(host, odd, tmp_path):
    def frame(names):
        return pd.DataFrame({"shop": pd.Categorical(names)})

    common = list("abcd") * 200
    y = [0.0, 0.0, 3.0, 3.0] * 200
    categorical = {} if host == "xgboost" else {"cat_features": ["shop"]}
    native = host_model(host, trees=1, learning_rate=1, **categorical).fit(frame(common), y)
    others = [f"shop {n}" if odd == "rare" else None for n in range(200)]
    rows = frame(common + others), y + [-5.0] * 200
    held_out = frame([*"ac", "new" if odd == "rare" else None] * 10), [0, 3, -5] * 10
    model = ternplug.rewrite(native, *rows, eval_set=held_out)
    np.testing.assert_allclose(model.predict(held_out[0]), held_out[1], atol=0.3)
    assert_exports_and_saves(model, rows[0], tmp_path)


@pytest.mark.parametrize("host", HOSTS)
def test_several_classes(host, tmp_path):
    (X, y), (X_test, y_test) = ((X, np.digitize(y, [0, 2])) for X, y in (band(0), band(1)))
    native = host_model(host, classifies=True, trees=3).fit(X, y)
    model = ternplug.rewrite(native, X, y)
    before, after = (log_loss(y_test, each.predict_proba(X_test)) for each in (native, model))
    assert model.rewrite_report_.n_added > 0
    assert after < 0.8 * before
    assert_exports_and_saves(model, X, tmp_path)


@pytest.mark.parametrize("host", HOSTS)
def test_a_refined_model_that_is_no_better_is_not_returned(host):
    (X, y), held_out = band(0), band(1)
    native = host_model(host, depth=2).fit(X, y)
    model = ternplug.rewrite(native, X, -y, eval_set=held_out)
    np.testing.assert_array_equal(model.predict(X), ternplug.rewrite(native).predict(X))
    (trial,) = model.rewrite_report_.trials
    assert trial.refined > trial.fused
    assert str(model.rewrite_report_).endswith("refining did not make it better.")


def test_the_hosts_metric_judges_in_its_own_direction():
    (X, y), (X_val, y_val) = band(0), band(1)
    native = host_model("oblivious", classifies=True, trees=1, eval_metric="AUC").fit(X, y > 2)
    report = ternplug.rewrite(native, X, y > 2, eval_set=(X_val, y_val > 2)).rewrite_report_
    (trial,) = report.trials
    assert (trial.metric, report.is_refined) == ("AUC", True)
    assert trial.fused < 0.9 < trial.refined


def test_a_pools_weights_and_baseline_count():
    X, y = band(0)
    native = host_model("oblivious", trees=1).fit(X, y)
    plain = ternplug.rewrite(native, X, y, eval_set=band(1))
    weights, labels = np.repeat([1, 0], len(X)), np.append(y + 7, -y)
    pool = Pool(pd.concat([X, X]), labels, weight=weights, baseline=np.full(2 * len(X), 7.0))
    X_val, y_val = band(1)
    held_out = Pool(X_val, y_val + 7, baseline=np.full(len(X_val), 7.0))
    weighted = ternplug.rewrite(native, pool, eval_set=held_out)
    np.testing.assert_allclose(weighted.predict(X), plain.predict(X), atol=0.02)


@pytest.mark.parametrize("host", ["oblivious", "xgboost"])
def test_gamma_or_the_budget_of_levels_forbids_a_branch(host):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (6000, 8)))
    native = host_model(host, trees=2, depth=6).fit(X, np.sign(X).sum(axis=1))
    y = np.sign(X).sum(axis=1) + 5 * (X > 0.5).sum(axis=1)
    model = ternplug.rewrite(native, X, y)
    assert model.rewrite_report_.n_added > 0
    if host == "xgboost":
        assert ternplug.rewrite(native.set_params(gamma=1e9), X, y).rewrite_report_.n_added == 0
    else:
        levels = [sum(len(s.conditions) for s in tree.splits) for tree in model.ensemble_.trees]
        assert max(levels) == 8


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("host", ["oblivious", "xgboost"])
def test_monotone_constraints_hold_against_the_data(host, sign):
    X, y = band(0)
    X.loc[::10, "x"] = np.nan
    slope = sign * X["x"].fillna(5) / 2
    native = host_model(host, depth=3, monotone_constraints={"x": sign}).fit(X, slope + X["z"])
    model = ternplug.rewrite(native, X, slope + y)
    assert model.rewrite_report_.is_refined
    grid = pd.DataFrame([(x, z) for z in np.linspace(-3, 3, 30) for x in range(10)], columns=[*X])
    steps = sign * np.diff(model.predict(grid).reshape(30, 10))
    assert steps.min() >= -1e-12
    assert steps.max() > 1


@pytest.mark.parametrize("rows", ["the same", "some", "more"])
def test_statistics_that_hold_the_rows_own_labels_do_not_fool_it(rows):
    (X, y), (X_more, y_more), (X_test, y_test) = ids(0), ids(1, 400), ids(2, 5000)
    native = host_model("oblivious", classifies=True, trees=30, depth=3, learning_rate=0.2)
    native.fit(X, y, cat_features=["id"])
    given = {
        "the same": (X, y),
        "some": (X[:700], y[:700]),
        "more": (pd.concat([X, X_more]), np.append(y, y_more)),
    }
    model = ternplug.rewrite(native, *given[rows])
    assert any(isinstance(s.conditions[0], LookupExceeds) for s in model.ensemble_.splits())
    assert len(model.rewrite_report_.trials) == 2
    before, after = (log_loss(y_test, each.predict_proba(X_test)) for each in (native, model))
    assert after < 1.01 * before


def test_a_booster_and_a_loaded_model_refine_with_their_own_objective(tmp_path):
    X, y = band(0)
    counts = np.exp(y / 2).round()
    settings = {"objective": "count:poisson", "max_depth": 1, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, counts), 3)
    native = host_model("oblivious", trees=3, loss_function="Poisson", learning_rate=0.1)
    native.fit(X, counts).save_model(path := str(tmp_path / "model.cbm"))
    for fitted in (booster, CatBoostRegressor().load_model(path)):
        report = ternplug.rewrite(fitted, X, counts).rewrite_report_
        assert report.is_refined
        assert "poisson" in report.trials[0].metric.lower()


def test_a_base_margin_takes_the_place_of_the_bias():
    (X, y), (X_val, y_val) = band(0), band(1)
    native = host_model("xgboost", trees=1).fit(X, y)
    plain = ternplug.rewrite(native, X, y, eval_set=(X_val, y_val))
    rows, held_out = (
        xgboost.DMatrix(*pair, base_margin=np.full(len(X), y.mean()))
        for pair in ((X, y), (X_val, y_val))
    )
    shifted = ternplug.rewrite(native, rows, eval_set=held_out)
    np.testing.assert_allclose(shifted.predict(rows), plain.predict(X), atol=1e-5)
    (expected,), (trial,) = plain.rewrite_report_.trials, shifted.rewrite_report_.trials
    assert trial.refined == pytest.approx(expected.refined, rel=1e-5)


def test_a_config_that_could_not_continue_a_model_still_refines():
    X, y = band(0)
    native = host_model("oblivious", trees=1, boost_from_average=True).fit(X, y)
    assert ternplug.rewrite(native, X, y).rewrite_report_.is_refined


def test_a_ranker_fuses_and_needs_its_queries_to_refine():
    X, y = band(0, 300)
    native = CatBoostRanker(iterations=3, **QUIET).fit(X, y > 2, group_id=np.arange(300) // 10)
    model = ternplug.rewrite(native)
    np.testing.assert_allclose(model.to_host().predict(X), native.predict(X), atol=1e-12)
    with pytest.raises(ValueError, match="a ranker needs each row's query"):
        ternplug.rewrite(native, X, y > 2)
    report = ternplug.rewrite(native, X, y > 2, groups=np.arange(300) // 10).rewrite_report_
    assert "60 held-out rows" in str(report)


@pytest.mark.parametrize(
    ("host", "name"),
    [("oblivious", "m.cbm"), ("oblivious", "m.json"), ("xgboost", "m.json"), ("xgboost", "m.ubj")],
)
def test_a_path_stands_for_the_model_in_it(host, name, tmp_path):
    (X, y), path = band(0, 300), tmp_path / name
    native = host_model(host, trees=1).fit(X, y)
    native.save_model(path, **{} if host == "xgboost" else {"format": path.suffix[1:]})
    np.testing.assert_allclose(ternplug.rewrite(str(path)).predict(X), native.predict(X), atol=1e-5)
    assert ternplug.rewrite(path, X, y).rewrite_report_.is_refined


def test_a_path_to_anything_else_is_refused(tmp_path):
    path = tmp_path / "model.json"
    with pytest.raises(FileNotFoundError, match=r"model\.json"):
        ternplug.rewrite(path)
    path.write_text("{}")
    with pytest.raises(ValueError, match="as a host's model"):
        ternplug.rewrite(path)


@pytest.mark.parametrize(
    ("host", "options"),
    [
        *((host, {"arity": 2}) for host in HOSTS),
        ("oblivious", {"arity": 3}),
        ("xgboost", {"mode": "best"}),
    ],
)
def test_our_own_model_is_fused_and_refined(host, options, tmp_path):
    X, y = band(0)
    X = X.assign(z=X["z"].where(X.index % 9 > 0, -999), shop=(X.index % 5).astype(str) + "a")
    model = ternplug.wrap(host_model(host, trees=3, depth=3), missing_values=[-999], **options)
    model.fit(X[:600], y[:600]).save(tmp_path / "ours")
    before = model.predict(X)
    for source in (model, tmp_path / "ours"):
        fused, refined = ternplug.rewrite(source), ternplug.rewrite(source, X[600:], y[600:])
        np.testing.assert_allclose(fused.predict(X), before)
        assert fused.rewrite_report_.n_fused > 0 or options != {"arity": 2}
        assert rmse(refined, X, y) < rmse(model, X, y)
        assert refined.get_params(deep=False).items() >= options.items()
        np.testing.assert_allclose(
            refined.to_host().predict(X.astype({"shop": "category"})), refined.predict(X), atol=1e-4
        )
    np.testing.assert_array_equal(model.predict(X), before)


def test_our_own_model_is_not_refined_without_its_offset():
    X, y = band(0, 300)
    native = host_model("oblivious").fit(X, y, baseline=X["z"].to_numpy())
    model = ternplug.rewrite(native, X, y, offset=X["z"])
    with pytest.raises(ValueError, match=r"trained on an offset.*give offset="):
        ternplug.rewrite(ternplug.rewrite(model), X, y)


def test_a_probability_threshold_is_kept():
    X, y = band(0, 500)
    native = host_model("oblivious", classifies=True, trees=1).fit(X, y > 2)
    native.set_probability_threshold(0.1)
    fused, refined = ternplug.rewrite(native), ternplug.rewrite(native, X, y > 2)
    assert refined.rewrite_report_.is_refined
    for model in (fused, refined):
        second = model.predict_proba(X)[:, 1]
        assert (second > 0.1).sum() > (second > 0.5).sum()
        np.testing.assert_array_equal(model.predict(X), second > 0.1)


def test_mistakes_are_named():
    X, y = band(0, 100)
    native = host_model("oblivious", classifies=True, trees=2).fit(X, y > 2)
    with pytest.raises(ValueError, match="not fitted"):
        ternplug.rewrite(CatBoostRegressor())
    with pytest.raises(TypeError, match="not dict"):
        ternplug.rewrite({})
    with pytest.raises(ValueError, match="needs X"):
        ternplug.rewrite(native, eval_set=(X, y > 2))
    with pytest.raises(ValueError, match="needs y"):
        ternplug.rewrite(native, X, eval_set=(X, y > 2))
    with pytest.raises(ValueError, match=r"lacks columns.*'z'"):
        ternplug.rewrite(native, X[["x"]], y > 2)
    with pytest.raises(ValueError, match="'maybe'"):
        ternplug.rewrite(native, X, ["maybe"] * 100)
    with pytest.raises(ValueError, match="4 rows are too few"):
        ternplug.rewrite(native, X[:4], [True, False] * 2)


def claims(seed):
    X, y = band(seed)
    offset = np.random.default_rng(seed + 9).uniform(1, 3, len(X))
    return X, np.random.default_rng(seed).poisson(np.exp(offset + y / 4)), offset


@pytest.mark.parametrize("host", ["oblivious", "xgboost"])
def test_a_model_is_refined_on_its_offset(host):
    (X, y, offset), (X_new, y_new, offset_new) = claims(0), claims(1)
    loss, name = ("count:poisson", "base_margin") if host == "xgboost" else ("Poisson", "baseline")
    native = host_model(host, objective=loss, learning_rate=0.2).fit(X, y, **{name: offset})

    def error(model):
        if host == "xgboost":
            return root_mean_squared_error(y_new, model.predict(X_new, base_margin=offset_new))
        return rmse(model, Pool(X_new, baseline=offset_new), y_new)

    named, judged = X.assign(off=offset), (X_new.assign(off=offset_new), y_new)
    for model in (
        ternplug.rewrite(native, X, y, offset=offset),
        ternplug.rewrite(native, named, y, offset="off", eval_set=judged),
    ):
        assert error(model) < 0.95 * error(native)
        assert model.feature_names_in_.tolist() == list(X)
    with pytest.raises(ValueError, match="offset for both X and eval_set"):
        ternplug.rewrite(native, X, y, offset=offset, eval_set=(X_new, y_new))
    with pytest.raises(ValueError, match="no column 'off'"):
        ternplug.rewrite(native, X, y, offset="off")
    with pytest.raises(ValueError, match="needs X"):
        ternplug.rewrite(native, offset=offset)


def test_a_subclass_with_a_parameter_of_its_own_is_rewritten():
    class Floored(ternplug.TernaryRegressor):
        def __init__(self, host=None, floor=0.0):
            super().__init__(host)
            self.floor = floor

    rows = np.random.default_rng(0).normal(size=(200, 2))
    host = CatBoostRegressor(5, verbose=0, allow_writing_files=False)
    model = Floored(host).fit(rows, rows[:, 0])
    np.testing.assert_allclose(ternplug.rewrite(model).predict(rows), model.predict(rows))
