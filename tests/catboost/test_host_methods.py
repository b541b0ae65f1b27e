"""CatBoost's own methods on the wrapper, against CatBoost."""

import io
import pydoc
import re

import catboost
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from numpy.testing import assert_allclose, assert_array_equal

import ternplug
from ternplug.model.importance import value_change_shares
from ternplug_catboost import internals

EXACT = {
    **{"iterations": 8, "depth": 3, "learning_rate": 0.3, "thread_count": 1, "verbose": 0},
    **{"bootstrap_type": "No", "random_strength": 0, "leaf_estimation_backtracking": "No"},
    **{"has_time": True, "max_ctr_complexity": 1, "allow_writing_files": False},
}
rng = np.random.default_rng(0)
SHOP = rng.integers(8, size=600)
X = pd.DataFrame({"a": rng.normal(size=600), "shop": SHOP.astype(str), "b": rng.normal(size=600)})
X = X.astype({"shop": object})
Z = (3 + X.a + X.b * (X.a > 0) + np.sin(SHOP) + rng.normal(0, 0.5, 600)).to_numpy()
TARGETS = {"regression": Z, "binary": np.where(Z > 3, "yes", "no"), "multi": np.digitize(Z, [2, 4])}


def fit_both(task, X=X, **given):
    kind = CatBoostRegressor if task == "regression" else CatBoostClassifier
    listed = ["shop"] if "shop" in X else None
    host, y = kind(**EXACT | given, cat_features=listed), TARGETS[task]
    rows = {"X": X[:400], "y": y[:400], "eval_set": (X[400:], y[400:])}
    ours = ternplug.wrap(host, arity=2, mode="reference").fit(**rows)
    return host.fit(**rows), ours, Pool(X, y, cat_features=listed)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # CatBoost's `eval_metrics` writes to the working folder


@pytest.fixture(scope="module", params=TARGETS)
def fitted(request):
    return fit_both(request.param)


def assert_alike(ours, theirs):
    if isinstance(theirs, pd.DataFrame):
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)
    elif isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_alike(ours[key], theirs[key])
    elif isinstance(theirs, tuple) or hasattr(theirs, "__next__"):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif np.asarray(theirs).dtype.kind == "f":
        assert np.shape(ours) == np.shape(theirs)
        assert_allclose(ours, theirs, atol=1e-3, rtol=1e-5)
    else:
        assert_array_equal(ours, theirs)


CALLS = {
    "margins": lambda m, pool: m.predict(X, prediction_type="RawFormulaVal"),
    "a pool": lambda m, pool: m.predict(data=pool, prediction_type="Probability"),
    "first trees": lambda m, pool: m.predict(X, "Probability", ntree_end=3),
    "later trees": lambda m, pool: m.predict(X, "RawFormulaVal", 2, 5),
    "later trees of a pool": lambda m, pool: m.predict(pool, "LogProbability", 2, 6),
    "one row": lambda m, pool: m.predict(list(X.iloc[0]), "RawFormulaVal"),
    "one series": lambda m, pool: m.predict(X.iloc[0], "Probability"),
    "stages": lambda m, pool: m.staged_predict(X, "RawFormulaVal", 1, 6, eval_period=2),
    "score": lambda m, pool: m.score(pool),
    "leaf indexes": lambda m, pool: m.calc_leaf_indexes(X).shape,
    "leaves": lambda m, pool: (np.sort(m.get_leaf_values()), m.get_tree_leaf_counts()),
    "bias": lambda m, pool: m.get_scale_and_bias(),
    "borders": lambda m, pool: m.get_borders(),
    "metrics": lambda m, pool: m.eval_metrics(pool, [m.get_all_params()["loss_function"]]),
    "record": lambda m, pool: (m.best_score_, m.get_best_iteration(), m.get_evals_result()),
    "facts": lambda m, pool: (m.tree_count_, m.feature_names_, m.learning_rate_, m.random_seed_),
    "parameters": lambda m, pool: (m.get_all_params(), m.get_param("depth")),
    "importance": lambda m, pool: m.get_feature_importance(prettified=True),
    "shap": lambda m, pool: m.get_feature_importance(pool, "ShapValues"),
    "loss change": lambda m, pool: m.get_feature_importance(pool, type="LossFunctionChange"),
}


@pytest.mark.parametrize("call", CALLS)
def test_reference_mode_gives_the_hosts_values(fitted, call):
    host, ours, pool = fitted
    assert_alike(CALLS[call](ours, pool), CALLS[call](host, pool))


@pytest.mark.parametrize(
    ("task", "kind"), [("regression", "Exponent"), ("binary", "Class"), ("multi", "Class")]
)
def test_the_types_of_prediction_that_suit_one_task(task, kind):
    host, ours, _ = fit_both(task)
    assert_alike(ours.predict(X, kind), host.predict(X, kind))


def test_a_loaded_model_has_the_methods_and_shows_them(fitted, tmp_path):
    host, ours, _ = fitted
    ours.save(tmp_path / "model")
    loaded = ternplug.load(tmp_path / "model")
    assert_alike(loaded.get_best_score(), host.get_best_score())
    assert_alike(loaded.get_all_params(), host.get_all_params())
    assert "eval_metrics" in dir(loaded)
    shown = "".join(pydoc.render_doc(loaded, renderer=pydoc.plaintext).replace("|", "").split())
    assert "calc_leaf_indexes(self,data" in shown


def test_each_public_name_of_the_hosts_works_or_names_the_way_out():
    numbers = X[["a", "b"]]
    for task in ("regression", "binary"):
        host, fitted, pool = fit_both(task, numbers)
        host.save_model("host.cbm")
        metrics, y = [host.get_all_params()["loss_function"]], TARGETS[task]
        arguments = {
            "calc_feature_statistics": (
                numbers,
                Z if task == "regression" else y,
                "a",
                None,
                None,
                False,
            ),
            "compare": (host, pool, metrics),
            "create_metric_calcer": (metrics,),
            "eval_metrics": (pool, metrics),
            "fit": (numbers, y),
            "get_object_importance": (pool.slice([0, 1]), pool.slice(np.arange(400))),
            "get_param": ("depth",),
            "grid_search": ({"depth": [1, 2]}, numbers, y),
            "load_model": ("host.cbm",),
            "plot_partial_dependence": (pool, "a", False),
            "plot_predictions": (pool.slice([0]), ["a"], False),
            "plot_tree": (0, pool),
            "randomized_search": ({"depth": [1, 2]}, numbers, y, 2, 1),
            "save_borders": ("borders.tsv",),
            "save_model": ("ours.cbm",),
            "set_feature_names": (["x", "y"],),
            "set_leaf_values": (host.get_leaf_values(),),
            "set_scale_and_bias": (2.0, 1.0),
            "shrink": (2,),
            "virtual_ensembles_predict": (pool, "VirtEnsembles", 0, 2),
        }
        refused = {}
        for name in (name for name in dir(host) if not name.startswith("_")):
            if name == "classes_" and task == "regression":
                continue  # scikit-learn would take it for a classifier
            takes_rows = re.search("predict|leaf_indexes|^score", name)
            try:
                if callable(member := getattr(fitted.copy(), name)):
                    member(*arguments.get(name, (pool,) if takes_rows else ()))
            except ImportError:  # CatBoost's own, for want of a notebook's widgets
                assert name == "compare"
            except ternplug.UnsupportedConfigError as error:
                refused[name] = "; use " in str(error)
        assert refused == dict.fromkeys(
            ["get_test_eval", "get_test_evals", "select_features"], True
        )


EDITS = {
    "shrink": lambda m: m.shrink(4),
    "shrink from": lambda m: m.shrink(5, 2),
    "scale": lambda m: [m.set_scale_and_bias(s, m.get_scale_and_bias()[1]) for s in (3.0, 0.5)],
    "leaves": lambda m: m.set_leaf_values(m.get_leaf_values().round(1)),
    "unused": lambda m: m.drop_unused_features(),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("task", ["regression", "multi"])
def test_a_change_reaches_our_model_and_its_export(task, edit):
    host, ours, pool = fit_both(task)
    ours.predict(pool)
    for model in (host, ours):
        EDITS[edit](model)
    expected = host.predict(X, "RawFormulaVal")
    assert_allclose(ours.predict_margin(X), expected, atol=1e-6)
    assert_allclose(ours.predict_margin(pool), expected, atol=1e-6)


def test_a_threshold_and_metadata_reach_both_kinds_of_file(tmp_path):
    host, ours, _ = fit_both("binary", metadata={"owner": "risk"})
    for model in (host, ours):
        model.set_probability_threshold(0.8)
        model.get_metadata()["release"] = "7"
    ours.save(tmp_path / "ours")
    ternplug.load(tmp_path / "ours").save_model(tmp_path / "model.cbm")
    native = CatBoostClassifier().load_model(tmp_path / "model.cbm")
    for model in (ours, native, ternplug.rewrite(native)):
        assert_array_equal(model.predict(X), host.predict(X))
        assert {("owner", "risk"), ("release", "7")} <= dict(model.get_metadata()).items()
    assert "version" in native.get_metadata()["ternplug"]
    assert_alike(native.get_evals_result(), host.get_evals_result())
    assert_alike(native.get_best_score(), host.get_best_score())


@pytest.mark.parametrize("model_format", ["cbm", "json", "onnx", "coreml", "pmml", "cpp", "python"])
def test_every_format_is_written(model_format, tmp_path):
    fit_both("regression", X[["a", "b"]])[1].save_model(tmp_path / "model", model_format)
    assert (tmp_path / "model").stat().st_size > 500


def test_a_format_that_fails_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(catboost.CatBoostError, match="as pmml"):
        fit_both("regression")[1].save_model(path, "pmml")
    assert path.read_text() == "old"


@pytest.mark.parametrize("given", [{}, {"class_weights": {"no": 1, "yes": 3}}])
def test_catboost_continues_an_export_and_leaves_its_trees_alone(given):
    host = CatBoostClassifier(**EXACT, **given, cat_features=["shop"])
    ours = ternplug.wrap(host).fit(X, TARGETS["binary"])
    longer = host.fit(X, TARGETS["binary"], init_model=ours.to_host())
    assert longer.tree_count_ == 16
    assert_allclose(longer.predict(X, "RawFormulaVal", ntree_end=8), ours.predict_margin(X))


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
@pytest.mark.parametrize("task", ["regression", "multi"])
def test_our_prediction_value_change_is_catboosts(task, policy):
    ours = fit_both(task, grow_policy=policy)[1]
    assert_allclose(100 * value_change_shares(ours.ensemble_), ours.get_feature_importance(), 1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_is_credited_for_what_it_adds_to_a_combination(seed):
    codes = np.random.default_rng(0).integers(8, size=(6000, 3))
    rows, y = pd.DataFrame(codes).astype("category"), (codes[:, 0] + codes[:, 1]) % 2
    model = ternplug.wrap(CatBoostClassifier(iterations=30, random_seed=seed, verbose=0)).fit(
        rows, y
    )
    for shares in (model.feature_importances_, model.get_feature_importance() / 100):
        assert_allclose(shares, [0.5, 0.5, 0], atol=0.04)


def test_the_log_is_laid_out_as_the_hosts():
    logs = []
    for prepare in (lambda host: host, lambda h: ternplug.wrap(h, arity=2, mode="reference")):
        given = {"iterations": 30, "learning_rate": 0.9, "verbose": 2, "od_wait": 3}
        model, log = prepare(CatBoostRegressor(**EXACT | given)), io.StringIO()
        model.fit(X[["a"]][:300], Z[:300], eval_set=(X[["a"]][300:], Z[300:]), log_cout=log)
        logs.append(re.sub(r"[\d.]+([mu]?s|[hm])\b|(?<=\.\d{5})\d+", "", log.getvalue()))
    assert "remaining" in logs[0]
    assert logs[1].split() == logs[0].split()


@pytest.mark.parametrize("argument", ["plot", "save_snapshot"])
def test_what_is_not_drawn_or_written_is_said(argument):
    with pytest.warns(ternplug.TernplugWarning, match=f"{argument}=True") as caught:
        ternplug.wrap(CatBoostRegressor(**EXACT)).fit(X[["a"]], Z, **{argument: True})
    assert caught[0].filename == __file__


def test_the_undocumented_names_are_where_they_were():
    assert all(callable(getattr(internals, name)) for name in internals.__all__)
    assert len(internals.calculate_quantization_grid(np.arange(9.0), 2, "Median")) == 2


def test_an_unchecked_version_warns(monkeypatch):
    monkeypatch.setattr(catboost, "__version__", "2.0")
    with pytest.warns(ternplug.TernplugWarning, match="not 2.0"):
        ternplug.wrap(CatBoostRegressor(**EXACT)).fit(X[["a"]], Z)
