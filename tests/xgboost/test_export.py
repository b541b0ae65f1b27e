import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import ternplug
from ternplug.data.frames import read_table
from ternplug.model.conditions import Exceeds, IsIn, Projection, Split
from ternplug.model.ensemble import Ensemble
from ternplug_xgboost import HOST, tuning
from ternplug_xgboost.exchange.documents import learner_of, model_of
from tests.hosts import export_to_host_file
from tests.model.ensembles import CATEGORICAL, Builder, naive_margins, new_table, random_table
from tests.xgboost.samples import (
    HAS_OLD_XGBOOST,
    assert_same,
    classifier,
    matrix,
    mixed,
    numbers,
    reference,
    regressor,
)


class OneColumnBuilder(Builder):
    def projection(self):
        return Projection((self.pick(CATEGORICAL),))

    def exceeds(self, column=None):
        # `native_input` turns an infinity into the largest number, as a DMatrix needs.
        condition = super().exceeds(column)
        is_extreme = abs(condition.threshold) > 2 and condition.threshold != np.inf
        return replace(condition, threshold=0.1) if is_extreme else condition


def random_model(seed, n_outputs=1, builder=OneColumnBuilder, is_oblivious=False):
    rng = np.random.default_rng(seed)
    table = random_table(rng, key_function="city64")
    parts = builder(rng, table)
    trees = tuple(parts.tree(is_oblivious, 1, at % n_outputs) for at in range(3 * n_outputs))
    objective = {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}}
    settings = {"objective": objective, "parameters": {"n_jobs": 1}}
    bias = rng.normal(size=n_outputs)
    ensemble = Ensemble(table.schema, trees, bias, "identity", "xgboost", settings, None, n_outputs)
    return ensemble, new_table(rng, table.schema)


def trees_of(native):
    return model_of(learner_of(native.get_booster()))["trees"]


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed()
    return X, ternplug.wrap(regressor(), arity=3).fit(X, y)


@given(st.integers(0, 2**32), st.sampled_from([1, 3]), st.booleans())
def test_any_split_of_one_column_exports_and_comes_back(seed, n_outputs, is_oblivious):
    ensemble, table = random_model(seed, n_outputs, is_oblivious=is_oblivious)
    expected, native = naive_margins(ensemble, table), HOST.export(ensemble)
    assert_same(HOST.native_margins(native, table), expected)
    for row in range(3):
        assert_same(HOST.native_margins(native, table.take(np.array([row]))), expected[[row]])
    assert_same(naive_margins(HOST.import_model(native), table), expected)


def test_what_xgboost_cannot_hold_is_refused():
    ensemble, _ = random_model(1)
    tree = next(tree for tree in ensemble.trees if tree.splits)

    def export_with(split):
        changed = replace(tree, splits=(split,) * len(tree.splits))
        HOST.export(replace(ensemble, trees=(changed,)))

    with pytest.raises(ValueError, match="combination of columns"):
        export_with(Split.ladder(Exceeds(0, 0.0), IsIn(1, ())))
    with pytest.raises(ValueError, match="two separate intervals"):
        export_with(Split((Exceeds(0, 0.0), Exceeds(0, 1.0)), (0, 1, 2, 0)))
    several, _ = random_model(1, n_outputs=3)
    with pytest.raises(ValueError, match="one tree per output in turn"):
        HOST.export(replace(several, trees=several.trees[::-1]))


def test_the_export_takes_raw_columns_in_batches_and_singly(fitted):
    X, model = fitted
    native, expected = model.to_host(), model.predict(X)
    assert type(native) is xgboost.XGBRegressor
    assert model.ternary_share_ > 0.5
    assert_same(native.predict(X), expected)
    assert_same(native.get_booster().predict(matrix(X)), expected)
    assert_same([native.predict(X[row : row + 1])[0] for row in range(10)], expected[:10])
    reordered = X.assign(town=X.town.cat.reorder_categories(X.town.cat.categories[::-1]))
    assert_same(native.predict(reordered), expected)


def test_infinities_and_values_on_a_border_need_no_preparing():
    X, y = numbers()
    model = ternplug.wrap(regressor(), arity=3).fit(X, y + 5 * np.isnan(X[:, 3]))
    borders = np.float32([c.threshold for s in model.ensemble_.splits() for c in s.conditions])
    values = np.r_[borders, np.nextafter(borders, np.float32(np.inf)), -np.inf, np.inf]
    rows = np.random.default_rng(0).choice(values, (2000, 4))
    assert_same(model.to_host().predict(rows), model.predict(rows))


def test_unseen_categories_follow_the_documented_rule(fitted):
    X, model = fitted
    native, X = model.to_host(), X[:50]
    new = X.assign(town="a new town", shop=3)
    assert not np.allclose(model.predict(new), model.predict(new.assign(town=None)))
    assert_same(native.predict(model.to_host_input(new)), model.predict(new))
    by_hand = X.assign(
        town=pd.Categorical(["(unseen)"] * 50), shop=pd.Categorical(np.int32([36] * 50))
    )
    assert_same(native.predict(by_hand), model.predict(new))


def test_names_that_xgboost_forbids_or_garbles():
    rng = np.random.default_rng(0)
    words = np.array(["é", "\\xe9", "東京", "", "(unseen)", "a\0b", "z", "Zürich"], object)
    codes = rng.integers(len(words), size=400)
    X = pd.DataFrame({"a<b[0]": words[codes], "a_b_0_": rng.random(400)})
    model = ternplug.wrap(regressor(n_estimators=10)).fit(X, codes)
    new = pd.DataFrame({"a<b[0]": [*words, "Köln"], "a_b_0_": 0.5})
    native, expected = model.to_host(), model.predict(new)
    assert len(np.unique(expected[:-1].round(3))) == len(words)
    assert_same(native.get_booster().predict(matrix(model.to_host_input(new))), expected)
    assert_same(ternplug.rewrite(native).predict(new), expected)
    if not HAS_OLD_XGBOOST:
        raw = new.drop(index=[5, 8]).astype({"a<b[0]": "category"})
        assert_same(native.predict(raw, validate_features=False), model.predict(raw))


@pytest.mark.parametrize("is_listed", [False, True])
def test_an_array_holds_its_categories_as_codes(is_listed):
    X, y = numbers()
    X[:, 2] = np.random.default_rng(0).choice([1, 2, 5, 9, 30], len(X))
    host = regressor(feature_types=None if is_listed else ["q", "q", "c", "q"])
    model = ternplug.wrap(host, arity=3)
    model.fit(X, y + 3 * np.sin(X[:, 2]), cat_features=[2] if is_listed else None)
    assert any(split.columns == (2,) for split in model.ensemble_.splits())
    X[:, 2] = np.arange(len(X)) % 40  # most were never seen
    assert_same(model.to_host().predict(X), model.predict(X))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "uint16", "int64", "uint64"])
def test_integer_categories_at_the_end_of_their_type(dtype):
    values = np.array([np.iinfo(dtype).min, 3, np.iinfo(dtype).max], dtype)
    codes = np.arange(90) % 3
    X = pd.DataFrame({"id": pd.Categorical(values[codes])})
    model = ternplug.wrap(regressor()).fit(X, codes)
    new = pd.DataFrame({"id": np.append(values, values[1:2] + 1)})
    assert_same(model.to_host().predict(model.to_host_input(new)), model.predict(new))


@pytest.mark.parametrize("labels", [["no", "yes"], ["low", "mid", "high"]])
def test_text_labels_become_positions_and_are_noted(labels):
    X, y = mixed()
    y = np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    model = ternplug.wrap(classifier()).fit(X, y)
    native = model.to_host()
    assert_same(native.predict_proba(X), model.predict_proba(X))
    classes = np.array(json.loads(native.get_booster().attr("ternplug"))["classes"])
    assert_array_equal(classes[native.predict(X)], model.predict(X))
    assert_array_equal(ternplug.rewrite(native).predict(X), model.predict(X))


def test_a_bias_that_a_float32_probability_cannot_hold():
    X, y = numbers()
    ensemble = reference(classifier()).fit(X, y > 1).ensemble_
    table = read_table(X, ensemble.schema)
    for bias in (11.3, 40.0, -40.0):
        moved = replace(ensemble, bias=np.array([bias]))
        assert_same(HOST.native_margins(HOST.export(moved), table), naive_margins(moved, table))


def test_covers_gains_and_shap_values_are_those_of_xgboosts_own_model():
    X, y = mixed()
    host = classifier()
    ours = reference(host).fit(X, y > 2).to_host().get_booster()
    theirs = host.fit(X, y > 2).get_booster()
    for kind in ("weight", "total_gain", "total_cover"):
        expected = theirs.get_score(importance_type=kind)
        assert ours.get_score(importance_type=kind) == pytest.approx(expected, rel=1e-4)
    assert_same(*(booster.predict(matrix(X), pred_contribs=True) for booster in (ours, theirs)))


def test_a_ternary_model_is_explained_by_column(fitted):
    X, model = fitted
    native, values = model.to_host(), model.shap_values(X)
    assert_same(values.sum(axis=1), model.predict(X))
    assert_allclose(values[0, -1], model.ensemble_.bias[0], atol=0.1)
    assert_array_equal(model.shap_values(X[7:8]), values[7:8])
    gains = pd.Series(native.get_booster().get_score(importance_type="total_gain"))
    assert_allclose(
        gains.reindex(X.columns, fill_value=0) / gains.sum(), model.feature_importances_, atol=1e-5
    )
    assert native.get_booster().trees_to_dataframe().groupby("Tree").Cover.max().eq(len(X)).all()


@pytest.mark.slow
def test_the_shap_package_reads_the_export(fitted):
    shap = pytest.importorskip("shap")
    X, model = fitted
    assert_same(shap.TreeExplainer(model.to_host()).shap_values(X), model.shap_values(X)[:, :-1])


def test_a_node_stores_the_smaller_side_of_many_categories():
    codes = np.arange(1200) % 300
    X, y = pd.DataFrame({"town": [f"town {code}" for code in codes]}), np.sin(codes)
    native = ternplug.wrap(regressor(max_cat_threshold=300), arity=2).fit(X, y).to_host()
    sizes = np.concatenate([tree["categories_sizes"] for tree in trees_of(native)])
    assert 64 < sizes.max() <= 301 / 2


@pytest.mark.parametrize("mode", ["fast", "reference"])
def test_sets_and_their_codes_are_bounded_however_many_categories(mode):
    rng = np.random.default_rng(0)
    ids = np.r_[np.arange(70_000), rng.integers(69_000, 70_000, 10_000)]
    X = pd.DataFrame({"id": [f"id{number:05}" for number in ids]})
    model = ternplug.wrap(regressor(n_estimators=2), arity=3, mode=mode).fit(X, np.sin(ids))
    native = model.to_host()
    codes = np.concatenate([tree["categories"] for tree in trees_of(native)])
    assert 0 < np.sort(codes)[-10] < tuning.MAX_SET_CATEGORIES
    assert_same(native.predict(X[::50].astype("category")), model.predict(X[::50]))


@pytest.mark.slow
def test_saved_files_need_only_xgboost(fitted, tmp_path):
    X, model = fitted
    X.to_pickle(tmp_path / "X.pkl")
    for name in ("model.ubj", "model.json"):
        export_to_host_file(model.ensemble_, tmp_path / name)
    script = """
import sys
sys.modules.update(dict.fromkeys(["ternplug", "ternplug_xgboost", "numba", "sklearn"]))
import numpy, pandas, xgboost
X = pandas.read_pickle("X.pkl")
boosters = [xgboost.Booster(model_file=name) for name in ("model.ubj", "model.json")]
numpy.save("out.npy", [booster.inplace_predict(X) for booster in boosters])
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_same(np.load(tmp_path / "out.npy"), [model.predict(X)] * 2)
