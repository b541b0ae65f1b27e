import json
import pickle
import runpy
import subprocess
import sys
from dataclasses import replace
from itertools import combinations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Projection, Split
from ternplug.model.ensemble import Ensemble
from ternplug_catboost.exchange.exporting import export
from ternplug_catboost.exchange.scoring import native_input, native_margins, native_shap_values
from tests.model.ensembles import (
    CATEGORICAL,
    FLOAT_MAX,
    Builder,
    ensemble_of,
    ensembles,
    naive_margins,
    random_ensemble,
    table_of,
)


def exportable(seed=0, **arguments):
    return random_ensemble(seed, one_missing_side=True, **arguments)


def assert_same_margins(ensemble, table):
    margins = native_margins(export(ensemble), table)
    assert_allclose(margins, naive_margins(ensemble, table), rtol=0, atol=1e-12)


def as_json(native, folder):
    native.save_model(str(folder / "model.json"), format="json")
    return json.loads((folder / "model.json").read_bytes())


def numeric_case(n_outputs=1, classes=None, link="identity"):
    """Interval and missing splits, with NaN below the numbers in one column and above in one."""
    rng = np.random.default_rng(0)
    values = [*np.linspace(-2, 2, 9), np.nan]
    table = table_of(**{name: rng.choice(values, 300) for name in ("low", "high", "plain")})
    splits = (
        Split.ladder(Exceeds(0, -FLOAT_MAX), Exceeds(0, 0.5)),
        Split.ladder(Exceeds(1, -1.0, True), Exceeds(1, FLOAT_MAX, True)),
        Split.ladder(Exceeds(2, -0.5), Exceeds(2, 1.0)),
    )
    trees = tuple(Builder(rng, table).tree(True, n_outputs, splits=splits[i:]) for i in range(3))
    bias = rng.normal(size=n_outputs) + 1
    return Ensemble(table.schema, trees, bias, link, "catboost", classes=classes), table


@given(ensembles(one_missing_side=True))
def test_any_model_has_its_margins_in_catboost(case):
    ensemble, _, table = case
    native, expected = export(ensemble), naive_margins(ensemble, table)
    for model in (native, pickle.loads(pickle.dumps(native))):
        assert_allclose(native_margins(model, table), expected, rtol=0, atol=1e-12)
    row = native_input(table).iloc[7].tolist()
    assert_allclose(native.predict(row, prediction_type="RawFormulaVal"), expected[7], atol=1e-12)


@settings(max_examples=15)
@given(ensembles(one_missing_side=True))
def test_shap_values_add_up_and_do_not_depend_on_the_batch(case):
    ensemble, training_rows, table = case
    native = export(ensemble)
    values = native_shap_values(native, table)
    assert_allclose(values.sum(axis=2), naive_margins(ensemble, table), atol=1e-9)
    few = table.take(np.arange(3))
    assert_allclose(native_shap_values(native, few), values[:3], atol=1e-12)
    assert_allclose(values[0, :, -1], naive_margins(ensemble, training_rows).mean(0), atol=1e-5)


@pytest.mark.parametrize("is_oblivious", [True, False])
def test_a_model_without_splits_can_be_explained(is_oblivious):
    ensemble, table, _ = exportable(n_stages=0)
    leaf = Builder(np.random.default_rng(0), table).tree(is_oblivious, splits=())
    values = native_shap_values(export(replace(ensemble, trees=(leaf, leaf))), table)
    assert not values[:, :, :-1].any()
    assert_allclose(values[:, :, -1], ensemble.bias.item() + 2 * leaf.values.item())


def split_kinds(builder):
    """One split of each kind whose conditions read one column."""
    rate, count = (builder.lookup(Projection((1,))) for _ in range(2))
    keys = np.unique(builder.table.categories(1).keys).tolist()
    cut = LookupExceeds(rate, 3)
    return {
        "missing": Split.ladder(Exceeds(2, -FLOAT_MAX), Exceeds(2, 0.0)),
        "interval": Split.ladder(LookupExceeds(rate, 2), LookupExceeds(rate, 5)),
        "category": Split((IsIn(1, (keys[0],)), cut), (0, 2, 1, 2)),
        "rare": Split((LookupExceeds(count, 2), cut), (2, 0, 2, 1)),
        "one-hot": Split((IsIn(1, (keys[0],)), IsIn(1, (keys[1],))), (0, 1, 2, 1)),
        "sets": Split((IsIn(1, tuple(keys[:2])), IsIn(1, tuple(keys[2:5]))), (0, 1, 2, 1)),
        "set and one": Split((IsIn(1, tuple(keys[:2])), IsIn(1, (keys[2],))), (0, 1, 2, 1)),
    }


@pytest.mark.parametrize("is_oblivious", [True, False])
@pytest.mark.parametrize(
    "kind", ["missing", "interval", "category", "rare", "one-hot", "sets", "set and one"]
)
def test_leaf_weights_are_the_rows_that_catboost_sends_there(kind, is_oblivious):
    ensemble, table, _ = exportable(n_stages=0)
    builder = Builder(np.random.default_rng(1), table)
    splits = (split_kinds(builder)[kind], Split.ladder(Exceeds(5, 0.0)))
    ensemble = replace(ensemble, trees=(builder.tree(is_oblivious, splits=splits),))
    native = export(ensemble)
    leaves = native.calc_leaf_indexes(Pool(native_input(table), cat_features=CATEGORICAL))[:, 0]
    weights = native.get_leaf_weights()
    assert_allclose(weights, np.bincount(leaves, minlength=len(weights)), atol=2e-6)
    assert np.count_nonzero(weights) == ensemble.trees[0].n_leaves


def test_shap_values_are_shapley_values_where_columns_are_independent():
    grid = pd.MultiIndex.from_product([[0.0, 1.0, 1.0, np.nan], list("aabbbcde"), list("ppqr")])
    frame = grid.to_frame(index=False, name=["x", "word", "other"])
    table = table_of(**frame)
    keys = Projection((1,)).keys(table_of(x=np.zeros(5), word=list("abcde")))
    order = keys.argsort()
    count, rate = (
        Lookup(Projection((1,)), keys[order], np.uint16(bins)[order], 0, "", np.ones(1))
        for bins in ([1, 1, 0, 0, 0], [0, 1, 0, 1, 1])
    )
    splits = (
        Split((LookupExceeds(count, 0), LookupExceeds(rate, 0)), (2, 0, 2, 1)),
        Split.ladder(Exceeds(0, -FLOAT_MAX), Exceeds(0, 0.5)),
        Split.ladder(IsIn(2, (int(table.categories(2).keys[0]),))),
    )
    tree = Builder(np.random.default_rng(0), table).tree(True, splits=splits)
    ensemble = Ensemble(table.schema, (tree,), np.ones(1), "identity", "catboost")

    margins = naive_margins(ensemble, table).reshape(4, 8, 4)
    expected = np.zeros((3, *margins.shape))
    for column in range(3):
        for size in range(3):
            for unknown in combinations({0, 1, 2} - {column}, size):
                gain = margins.mean(unknown, keepdims=True)
                gain = gain - gain.mean(column, keepdims=True)
                expected[column] += gain * factorial(size) * factorial(2 - size) / 6
    values = native_shap_values(export(ensemble), table)[:, 0, :-1]
    assert_allclose(values, expected.reshape(3, -1).T, atol=1e-9)


def test_shaps_own_explainer_adds_up():
    shap = pytest.importorskip("shap")
    ensemble, _, table = exportable()
    explained = shap.TreeExplainer(export(ensemble))(native_input(table))
    totals = explained.values.sum(axis=1) + explained.base_values
    assert_allclose(totals, naive_margins(ensemble, table)[:, 0], atol=1e-9)

    ensemble, table = numeric_case()
    X = native_input(table).dropna()
    explained = shap.TreeExplainer(export(ensemble), X[:50])(X)
    totals = explained.values.sum(axis=1) + explained.base_values
    assert_allclose(totals, naive_margins(ensemble, table)[X.index, 0], atol=1e-5)


def test_importances_are_per_original_column():
    ensemble, table, _ = exportable(n_stages=0)
    lookup = Builder(np.random.default_rng(0), table).lookup(Projection((1, 4)))
    native = export(ensemble_of([LookupExceeds(lookup, 3), Exceeds(2, 0.0)], table))
    assert native.feature_names_ == [column.name for column in ensemble.schema.columns]
    assert np.flatnonzero(native.feature_importances_).tolist() == [1, 2, 4]
    assert native.feature_importances_.sum() == pytest.approx(100)


@pytest.mark.parametrize(
    "classes",
    [["no", "größer"], [False, True], [-3, 2**40], [1.0, 2.0], ["10", "9", "007"], [5, 1, 3]],
    ids=str,
)
def test_labels_come_back_as_they_were(classes):
    n_outputs, link = (1, "logistic") if len(classes) == 2 else (3, "softmax")
    ensemble, table = numeric_case(n_outputs, np.array(classes), link)
    native, margins = export(ensemble), naive_margins(ensemble, table)
    chosen = margins.argmax(axis=1) if n_outputs > 1 else (margins[:, 0] > 0).astype(int)
    assert type(native) is CatBoostClassifier
    assert repr(native.classes_.tolist()) == repr(classes)
    predicted = native.predict(native_input(table)).ravel().tolist()
    assert repr(predicted) == repr([classes[index] for index in chosen])


def two_classes(margins):
    return expit(np.hstack([-margins, margins]))


@pytest.mark.parametrize("is_named", [True, False], ids=["built-in", "custom"])
@pytest.mark.parametrize(
    ("loss", "link", "n_classes", "predict"),
    [
        ("Huber:delta=1.5", "identity", 0, np.ravel),
        ("Quantile:alpha=0.2;delta=0.001", "identity", 0, np.ravel),
        ("Poisson", "exp", 0, lambda margins: np.exp(margins).ravel()),
        ("Tweedie:variance_power=1.5", "exp", 0, lambda margins: np.exp(margins).ravel()),
        ("Logloss", "logistic", 2, two_classes),
        ("CrossEntropy", "logistic", 2, two_classes),
        ("MultiClass", "softmax", 3, lambda margins: softmax(margins, axis=1)),
        ("MultiClass", "softmax", 2, lambda margins: softmax(margins, axis=1)),
        ("MultiClassOneVsAll", "logistic", 3, expit),
    ],
)
def test_each_loss_predicts_through_its_link(loss, link, n_classes, predict, is_named):
    n_outputs = n_classes if loss.startswith("Multi") else 1
    ensemble, table = numeric_case(n_outputs, np.arange(n_classes) if n_classes else None, link)
    name = loss if is_named else "PythonUserDefinedPerObject"
    native = export(replace(ensemble, host_settings={"loss_function": name}))
    assert type(native) is (CatBoostClassifier if n_classes else CatBoostRegressor)
    method = native.predict_proba if n_classes else native.predict
    assert_allclose(method(native_input(table)), predict(naive_margins(ensemble, table)), rtol=1e-6)


def test_export_is_quiet_leaves_no_litter_and_tells_its_parameters(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    given = {"eta": 0.25, "objective": "MAE", "cat_features": ["word 1"], "silent": True}
    ensemble, _, table = exportable()
    native = export(replace(ensemble, host_settings={"loss_function": "MAE", "parameters": given}))
    native.predict(native_input(table))
    assert native.get_params() == {"learning_rate": 0.25, "loss_function": "MAE"}
    assert native.get_all_params()["learning_rate"] == native.learning_rate_ == 0.25
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


def test_a_model_without_names_matches_columns_by_position():
    ensemble, table = numeric_case()
    native = export(replace(ensemble, schema=replace(ensemble.schema, is_named=False)))
    X = native_input(table)
    for rows in (X.set_axis(["2", "0", "other"], axis=1), X.to_numpy()):
        assert_allclose(native.predict(rows), naive_margins(ensemble, table)[:, 0], atol=1e-12)


def test_a_missing_category_is_the_text_nan():
    X = native_input(table_of(word=["nan", None, "a"], x=[1.0, np.nan, 3.0]))
    assert X["word"].tolist() == ["nan", "nan", "a"]
    assert_array_equal(X["x"], [1.0, np.nan, 3.0])


def test_tables_hold_only_what_the_trees_use(tmp_path):
    table = table_of(word=[f"w{i}" for i in range(80)])
    projection = Projection((0,))
    bins = np.arange(80, dtype=np.uint16) % 8
    lookup = Lookup(projection, np.sort(projection.keys(table)), bins, 3, "", np.arange(7.0))
    ensemble = ensemble_of([LookupExceeds(lookup, 0), LookupExceeds(lookup, 5)], table)
    document = as_json(export(ensemble), tmp_path)
    (statistics,) = document["ctr_data"].values()
    rows = np.array(statistics["hash_map"], object).reshape(-1, statistics["hash_stride"])
    rows = rows[rows[:, 0] != str(2**64 - 1)]  # CatBoost also writes an empty slot
    assert rows.shape == (30, 3)  # bins 1 to 5 go where unseen keys do
    assert rows[:, 1:].min() >= 0
    assert "oblivious_trees" in document


def test_a_lookup_that_tells_no_keys_apart_survives_json(tmp_path):
    table = table_of(word=["a", "b"])
    ensemble = ensemble_of([IsIn(0, ())], table)
    as_json(export(ensemble), tmp_path)
    reloaded = CatBoostRegressor().load_model(str(tmp_path / "model.json"), format="json")
    assert_allclose(native_margins(reloaded, table), naive_margins(ensemble, table))


def test_catboosts_python_export_runs(tmp_path):
    ensemble, _, table = exportable(1)
    X = native_input(table).replace([np.inf, -np.inf], np.nan).dropna()
    X = X[(X != "größe").all(axis=1)]  # its Python source garbles labels beyond ASCII
    path = str(tmp_path / "model.py")
    native = export(ensemble)
    native.save_model(path, format="python", pool=Pool(X, cat_features=CATEGORICAL))
    apply = runpy.run_path(path)["apply_catboost_model"]
    numbers, words = X.select_dtypes("number"), X.select_dtypes("category")
    margins = list(map(apply, numbers.to_numpy().tolist(), words.to_numpy().tolist()))
    assert_allclose(margins, native.predict(X), atol=1e-6)


def test_more_borders_and_one_hot_values_than_a_byte_holds():
    table = table_of(x=np.append(np.arange(599.0), np.nan), word=[f"w{i}" for i in range(600)])
    conditions = [Exceeds(0, float(t)) for t in range(600)]
    conditions += [IsIn(1, (key,)) for key in table.categories(1).keys.tolist()]
    for projection in (Projection((1,)), Projection((1,), (conditions[550], conditions[-50]))):
        keys, bins = np.sort(projection.keys(table)), np.arange(600, dtype=np.uint16)
        lookup = Lookup(projection, keys[1:], bins[1:], 300, "", np.arange(600.0))
        conditions += [LookupExceeds(lookup, t) for t in range(600)]
    assert_same_margins(ensemble_of(conditions, table), table)


def test_infinite_thresholds():
    values = [-np.inf, -FLOAT_MAX, 0.0, FLOAT_MAX, np.inf, np.nan]
    table = table_of(low=values, high=values)
    conditions = [Exceeds(0, t) for t in values[:5]] + [Exceeds(1, t, True) for t in values[:4]]
    assert_same_margins(ensemble_of(conditions, table), table)


@pytest.mark.parametrize(
    "conditions", [[Exceeds(0, 0.0), Exceeds(0, 1.0, True)], [Exceeds(0, np.inf, True)]]
)
def test_missing_values_that_catboost_cannot_route_are_refused(conditions):
    with pytest.raises(ValueError, match="in column 'age' missing values"):
        export(ensemble_of(conditions, table_of(age=[1.0, np.nan])))


def test_a_nested_tree_beyond_catboosts_size_is_refused(monkeypatch):
    monkeypatch.setattr("ternplug_catboost.exchange.export_trees._MAX_NESTED_NODES", 2)
    with pytest.raises(ValueError, match=r"a tree has \d+ leaves"):
        export(exportable(growth="node by node")[0])


def test_a_combination_that_catboost_cannot_mix_is_refused():
    _, table, _ = exportable()
    builder = Builder(np.random.default_rng(0), table)
    lookup = builder.lookup(Projection((1,), (builder.is_in(3, size=2),)))
    with pytest.raises(ValueError, match="a combination must end with"):
        export(ensemble_of([LookupExceeds(lookup, 0)], table))


@pytest.mark.parametrize("n_categories", [70_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_very_many_categories(n_categories):
    table = table_of(word=[f"w{i}" for i in range(n_categories)])
    keys, _ = np.unique(Projection((0,)).keys(table), return_counts=True)
    bins = np.random.default_rng(0).integers(4, size=len(keys), dtype=np.uint16)
    lookup = Lookup(Projection((0,)), keys, bins, 1, "", np.arange(3.0))
    assert_same_margins(ensemble_of([LookupExceeds(lookup, t) for t in range(3)], table), table)


@pytest.mark.parametrize(
    ("n_outputs", "classes", "link", "predict"),
    [
        (1, None, "identity", np.asarray),
        (1, None, "exp", np.asarray),  # the margin: ONNX leaves a regressor's link out
        (1, np.array([0, 1]), "logistic", two_classes),
        (3, np.array(["a", "b", "c"]), "softmax", lambda margins: softmax(margins, axis=1)),
    ],
)
def test_numeric_oblivious_models_pass_through_onnx(tmp_path, n_outputs, classes, link, predict):
    onnxruntime = pytest.importorskip("onnxruntime")
    ensemble, table = numeric_case(n_outputs, classes, link)
    path = str(tmp_path / "model.onnx")
    export(ensemble).save_model(path, format="onnx")
    result = onnxruntime.InferenceSession(path).run(
        ["predictions" if classes is None else "probabilities"],
        {"features": native_input(table).to_numpy()},
    )[0]
    if classes is not None:
        result = [[row[label] for label in classes] for row in result]
    assert_allclose(result, predict(naive_margins(ensemble, table)), atol=1e-6)


WITHOUT_US = """
import json, sys
sys.modules.update(dict.fromkeys(["ternplug", "ternplug_catboost", "numba"]))
from catboost import CatBoostClassifier
model, rows = CatBoostClassifier().load_model(sys.argv[1]), json.load(sys.stdin)
single = [model.predict(row, "RawFormulaVal").tolist() for row in rows]
json.dump([model.predict(rows, "RawFormulaVal").tolist(), single], sys.stdout)
"""


@pytest.mark.slow
def test_a_cbm_file_needs_neither_ternplug_nor_numba(tmp_path):
    ensemble, _, table = exportable(n_outputs=3, n_stages=7)
    export(ensemble).save_model(str(tmp_path / "model.cbm"))
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_US, tmp_path / "model.cbm"],
        input=json.dumps(native_input(table).to_numpy().tolist()),
        capture_output=True,
        text=True,
        check=True,
    )
    assert result.stderr == ""
    for margins in json.loads(result.stdout):
        assert_allclose(margins, naive_margins(ensemble, table), rtol=0, atol=1e-12)
