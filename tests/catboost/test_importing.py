"""Imported models against CatBoost's own predictions."""

import json

import numpy as np
import pandas as pd
import pytest
from catboost import (
    CatBoost,
    CatBoostClassifier,
    CatBoostRanker,
    CatBoostRegressor,
    Pool,
    sum_models,
)

from ternplug.data.frames import read_table
from ternplug.errors import UnsupportedConfigError
from ternplug.model.conditions import Exceeds, IsIn, LookupExceeds
from ternplug.model.predictor import Predictor
from ternplug_catboost.exchange.importing import import_model, load_native

CATEGORICAL = ["shop", "flag", "région"]
QUIET = {"thread_count": 1, "verbose": False, "allow_writing_files": False}


def rows(n_rows, seed, n_shops=40):
    rng = np.random.default_rng(seed)
    shop, region = rng.integers(n_shops, size=n_rows), rng.integers(5, size=n_rows)
    X = pd.DataFrame(
        {
            "age": rng.normal(size=n_rows),
            "shop": [f"s{code}" for code in shop],
            "constant": 1.0,
            "flag": rng.choice(["on", "off"], n_rows),
            "size": rng.integers(9, size=n_rows) / 10,
            "région": np.array(["nord", "süd", "nan", "7", "東"])[region],
        }
    )
    X.loc[rng.random(n_rows) < 0.2, "age"] = np.nan
    signal = np.sin(shop) + (region % 2 - 0.5) * (2 * (X["flag"] == "on") + 3 * (X["size"] > 0.4))
    return X, (signal + X["age"].fillna(2) + rng.normal(0, 0.3, n_rows)).to_numpy()


X, Y = rows(500, 0)
NEW = rows(300, 1, n_shops=50)[0]
NEW.loc[::9, "size"] = np.nan
NEW.loc[::11, "flag"] = "unseen"
NEW.loc[:3, "age"] = [np.inf, -np.inf, 3e38, -3e38]
THIRDS = np.digitize(Y, np.quantile(Y, [1 / 3, 2 / 3]))
TWO_TARGETS = np.column_stack([Y, -(Y**2)])


def fitted(kind=CatBoostRegressor, y=Y, **parameters):
    settings = {"iterations": 15, "depth": 4, "learning_rate": 0.4, "max_ctr_complexity": 3}
    return kind(**QUIET | settings | parameters).fit(X, y, cat_features=CATEGORICAL)


def assert_same_margins(ensemble, native, frame=NEW):
    ours = Predictor(ensemble).margins(read_table(frame, ensemble.schema))
    theirs = CatBoost.predict(native, frame, prediction_type="RawFormulaVal")
    np.testing.assert_allclose(ours, theirs.reshape(len(frame), -1), rtol=0, atol=1e-12)


def lookups(ensemble):
    conditions = (condition for split in ensemble.splits() for condition in split.conditions)
    return {c.lookup for c in conditions if isinstance(c, LookupExceeds)}


@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
@pytest.mark.parametrize("grow_policy", ["SymmetricTree", "Depthwise", "Lossguide"])
@pytest.mark.parametrize(
    ("kind", "y"), [(CatBoostRegressor, Y), (CatBoostClassifier, THIRDS)], ids=["one", "three"]
)
def test_margins_are_catboosts(kind, y, grow_policy, nan_mode):
    native = fitted(kind, y, grow_policy=grow_policy, nan_mode=nan_mode)
    ensemble = import_model(native)
    assert_same_margins(ensemble, native)
    assert_same_margins(ensemble, native, X)
    assert all(tree.covers.sum() == len(X) for tree in ensemble.trees)


@pytest.mark.parametrize(
    "ctr",
    [
        "Borders:TargetBorderCount=4",
        "Borders:Prior=-2/1:Prior=3/1:CtrBorderCount=100",
        "Borders:CtrBorderCount=1",
        "Buckets:TargetBorderCount=3:Prior=0.3",
        "BinarizedTargetMeanValue:TargetBorderCount=7",
        "Counter:Prior=2:CtrBorderCount=255",
    ],
)
def test_each_kind_of_ctr(ctr):
    native = fitted(simple_ctr=[ctr], combinations_ctr=[ctr])
    ensemble = import_model(native)
    assert lookups(ensemble)
    assert_same_margins(ensemble, native)


@pytest.mark.parametrize(
    ("trained", "relabelled"),
    [("Counter", "FeatureFreq"), ("BinarizedTargetMeanValue", "FloatTargetMeanValue")],
)
def test_ctrs_that_only_a_gpu_trains(trained, relabelled, tmp_path):
    path = tmp_path / "model.json"
    fitted(simple_ctr=[trained], combinations_ctr=[trained]).save_model(str(path), format="json")
    path.write_bytes(path.read_bytes().replace(trained.encode(), relabelled.encode()))
    native = CatBoost().load_model(str(path), format="json")
    ensemble = import_model(native)
    assert lookups(ensemble)
    assert_same_margins(ensemble, native)


def test_combinations_with_numeric_and_one_hot_conditions():
    native = fitted(iterations=40, model_size_reg=0, max_ctr_complexity=4)
    ensemble = import_model(native)
    projections = {lookup.projection for lookup in lookups(ensemble)}
    assert {type(c) for p in projections for c in p.conditions} == {Exceeds, IsIn}
    assert any(len(projection.categorical) > 1 for projection in projections)
    assert_same_margins(ensemble, native)


def test_values_on_a_border_and_next_to_it():
    native = fitted(one_hot_max_size=255, border_count=1000)
    borders = np.array(native.get_borders()[0], np.float32)
    ages = np.concatenate([borders, np.nextafter(borders, np.float32(np.inf))])
    assert_same_margins(import_model(native), native, X[: len(ages)].assign(age=ages))


def test_a_lookups_edges_are_in_the_units_of_its_statistic():
    y = Y > 1
    native = fitted(CatBoostClassifier, y, simple_ctr=["Borders:Prior=0.5"], max_ctr_complexity=1)
    ensemble = import_model(native)
    (lookup,) = (one for one in lookups(ensemble) if one.projection.categorical == (1,))
    by_shop = pd.Series(y).groupby(X["shop"])
    rate = (by_shop.transform("sum") + 0.5) / (by_shop.transform("size") + 1)
    bins = lookup.bins_of(lookup.projection.keys(read_table(X, ensemble.schema)))
    np.testing.assert_array_equal(bins, lookup.edges.searchsorted(rate))
    assert (len(lookup.edges), lookup.unseen_bin, len(lookup.keys)) == (15, 7, 40)


def test_scale_and_bias():
    native = fitted(CatBoostClassifier, THIRDS)
    native.set_scale_and_bias(-0.7, [1.0, 2.0, 3.5])
    assert_same_margins(import_model(native), native)


@pytest.mark.parametrize("grow_policy", ["SymmetricTree", "Lossguide"])
def test_gains_are_the_fall_in_squared_error(grow_policy):
    exact = {"l2_leaf_reg": 0, "bootstrap_type": "No", "one_hot_max_size": 255}
    native = fitted(iterations=1, learning_rate=0.5, grow_policy=grow_policy, **exact)
    full_step = Y.mean() + 2 * (native.predict(X) - Y.mean())
    fall = (np.square(Y - Y.mean()).sum() - np.square(Y - full_step).sum()) / 2
    assert import_model(native).trees[0].gains.sum() == pytest.approx(fall, rel=1e-5)


@pytest.mark.parametrize(
    ("y", "parameters", "link"),
    [
        (np.where(Y > 1, "yes", "no"), {}, "logistic"),
        (np.where(Y > 1, "yes", "no"), {"class_names": ["yes", "no"]}, "logistic"),
        (Y > 1, {}, "logistic"),
        ((Y > 1) * 2.5, {}, "logistic"),
        (1 / (1 + np.exp(-Y)), {"loss_function": "CrossEntropy"}, "logistic"),
        (Y, {"loss_function": "Logloss", "target_border": 1.0}, "logistic"),
        (Y > 1, {"loss_function": "MultiClass"}, "softmax"),
        (THIRDS * 10 - 5, {}, "softmax"),
        (np.array(["c", "a", "b"])[THIRDS], {"loss_function": "MultiClassOneVsAll"}, "logistic"),
    ],
)
def test_labels_are_those_that_catboost_predicts(y, parameters, link):
    native = fitted(CatBoostClassifier, y, iterations=4, **parameters)
    ensemble = import_model(native)
    margins = Predictor(ensemble).margins(read_table(NEW, ensemble.schema))
    chosen = margins.argmax(axis=1) if ensemble.n_outputs > 1 else (margins[:, 0] > 0).astype(int)
    assert ensemble.classes[chosen].tolist() == native.predict(NEW).ravel().tolist()
    assert ensemble.link == link


@pytest.mark.parametrize(
    ("y", "parameters"),
    [
        (THIRDS * 2, {"classes_count": 6}),
        (np.array(["d", "a", "b"])[THIRDS], {"class_names": ["d", "c", "b", "a"]}),
    ],
)
def test_classes_without_training_rows_are_left_out(y, parameters):
    native = fitted(CatBoostClassifier, y, loss_function="MultiClass", iterations=4, **parameters)
    ensemble = import_model(native)
    margins = Predictor(ensemble).margins(read_table(NEW, ensemble.schema))
    assert sorted(ensemble.classes) == sorted(set(y))
    assert ensemble.classes[margins.argmax(axis=1)].tolist() == native.predict(NEW).ravel().tolist()


@pytest.mark.parametrize(
    ("loss", "link"),
    [("Quantile:alpha=0.3", "identity"), ("Poisson", "exp"), ("Tweedie:variance_power=1.5", "exp")],
)
def test_the_loss_and_parameters_are_kept(loss, link):
    ensemble = import_model(fitted(y=np.abs(Y), iterations=3, loss_function=loss))
    assert (ensemble.link, ensemble.host_settings["loss_function"]) == (link, loss)
    assert json.loads(json.dumps(ensemble.host_settings))["parameters"]["depth"] == 4


def test_several_targets_and_rankers():
    several = fitted(y=TWO_TARGETS, loss_function="MultiRMSE", iterations=3, one_hot_max_size=99)
    assert_same_margins(import_model(several), several)
    groups = Pool(X, THIRDS, cat_features=CATEGORICAL, group_id=np.arange(len(X)) // 10)
    ranker = CatBoostRanker(iterations=3, **QUIET).fit(groups)
    assert_same_margins(import_model(ranker), ranker)


def test_sums_of_models_and_trees_without_splits():
    parts = [fitted(CatBoostClassifier, Y > 1, iterations=4, depth=depth) for depth in (0, 2, 3)]
    native = sum_models(parts, weights=[1, 0.25, 0.5])
    ensemble = import_model(native)
    assert_same_margins(ensemble, native)
    assert ensemble.link == "logistic"


def test_the_schema():
    schema = import_model(fitted()).schema
    assert [column.name for column in schema.columns] == list(X)
    assert [column.name for column in schema.columns if column.is_categorical] == CATEGORICAL
    assert [column.name for column in schema.columns if not column.had_missing] == [
        "constant",
        "size",
    ]
    assert schema.is_named
    unnamed = CatBoostRegressor(iterations=2, **QUIET).fit(X[["age", "size"]].to_numpy(), Y)
    assert not import_model(unnamed).schema.is_named


@pytest.mark.parametrize("model_format", ["cbm", "json"])
@pytest.mark.parametrize("ctr", ["Borders", "BinarizedTargetMeanValue:TargetBorderCount=7"])
def test_files_load_as_the_model_that_was_saved(model_format, ctr, tmp_path):
    native = fitted(simple_ctr=[ctr], combinations_ctr=[ctr])
    native.save_model(str(path := tmp_path / f"model.{model_format}"), format=model_format)
    loaded = load_native(path)
    assert type(loaded) is CatBoostRegressor
    assert_same_margins(import_model(loaded), native)


@pytest.mark.parametrize("name", ["model.cbm", "model.json", "model"])
def test_a_classifiers_file_loads_as_a_classifier_whatever_its_name(name, tmp_path):
    native = fitted(CatBoostClassifier, np.where(Y > 1, "yes", "no"), iterations=3)
    native.save_model(str(path := tmp_path / name))
    np.testing.assert_array_equal(load_native(path).predict(NEW), native.predict(NEW))


@pytest.mark.parametrize("name", ["model.cbm", "model.json"])
@pytest.mark.parametrize("contents", ["", "a,b\n1,2\n", '{"learner": {}}', "[1]"])
def test_other_files_are_refused(name, contents, tmp_path):
    with pytest.raises(FileNotFoundError, match=name):
        load_native(tmp_path / name)
    (tmp_path / name).write_text(contents)
    with pytest.raises(ValueError, match=f"{name} is not a CatBoost model"):
        load_native(tmp_path / name)


def test_text_and_embedding_features_are_refused_by_name():
    frame = pd.DataFrame({"age": X["age"], "note": X["shop"] + " " + X["flag"]})
    native = CatBoostClassifier(iterations=2, **QUIET).fit(frame, Y > 1, text_features=["note"])
    with pytest.raises(UnsupportedConfigError, match=r"text_features \('note'\)"):
        import_model(native)
    frame["note"] = list(np.column_stack([Y, X["size"]]))
    native.fit(frame, Y > 1, embedding_features=["note"])
    with pytest.raises(UnsupportedConfigError, match=r"embedding_features \('note'\)"):
        import_model(native)


def test_what_would_be_misread_is_refused():
    with pytest.raises(ValueError, match="CatBoostRegressor is not fitted"):
        import_model(CatBoostRegressor())
    with pytest.raises(UnsupportedConfigError, match="TargetBorderCount"):
        import_model(fitted(simple_ctr=["Borders", "Borders:TargetBorderCount=3"]))
    with pytest.raises(UnsupportedConfigError, match="MultiRMSE"):
        import_model(fitted(y=TWO_TARGETS, loss_function="MultiRMSE", iterations=3))
    with pytest.raises(UnsupportedConfigError, match="KeepAllTables"):
        import_model(sum_models([fitted(), fitted(y=-Y)], ctr_merge_policy="KeepAllTables"))
    with pytest.raises(ValueError, match="final_ctr_computation_mode"):
        import_model(fitted(final_ctr_computation_mode="Skip"))


def test_a_probability_threshold_is_kept():
    native = fitted(CatBoostClassifier, Y > 1, iterations=2)
    native.set_probability_threshold(0.8)
    assert import_model(native).class_threshold == 0.8
