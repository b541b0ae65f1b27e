"""Exports that read the markers of missing values themselves, judged by the hosts on raw rows."""

import warnings
from dataclasses import replace

import catboost
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

import ternplug
import ternplug_xgboost
from ternplug import TernplugWarning
from ternplug.data.frames import read_table
from ternplug.estimators.fitted import FittedModel
from ternplug.host import load_host
from ternplug.model import marked_trees
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug_catboost.exchange import export_markers
from tests.hosts import export_to_host_file
from tests.model.ensembles import (
    ensemble_of,
    naive_margins,
    random_ensemble,
    random_frame,
    table_of,
)

pytestmark = pytest.mark.filterwarnings("ignore:missing values in columns")
HOSTS = pytest.mark.parametrize("name", ["catboost", "xgboost"])


def config(name, **given):
    if name == "xgboost":
        return xgboost.XGBRegressor(n_estimators=12, max_depth=4, n_jobs=1, **given)
    return catboost.CatBoostRegressor(iterations=12, depth=4, thread_count=1, verbose=0, **given)


def numbers(markers, seed=0):
    """Only the first column has gaps in training, and a gap tells much."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-3, 3, (600, 3)), columns=["gaps", "full", "other"])
    is_gap = rng.random(600) < 0.2
    y = np.where(is_gap, 1.0, X["gaps"]) * X["full"] + X["other"] + 4 * is_gap
    X.loc[is_gap, "gaps"] = rng.choice(markers, is_gap.sum())
    return X, y


def around(markers):
    """Rows in which any column may hold a marker, a number beside it or beyond it, or NaN."""
    rng, on = np.random.default_rng(1), np.float32(markers)
    beside = [np.nextafter(on, np.float32(end)) for end in (-np.inf, np.inf)]
    values = np.concatenate([on, on, *beside, [np.nan, -1e6, 1e6], rng.uniform(-3, 3, 12)])
    return pd.DataFrame(rng.choice(values, (1500, 3)), columns=["gaps", "full", "other"])


def silently(work, *arguments, **named):
    with warnings.catch_warnings():
        warnings.simplefilter("error", TernplugWarning)
        return work(*arguments, **named)


def reloaded(model, name, folder):
    path = folder / ("model.cbm" if name == "catboost" else "model.json")
    silently(model.save_model, path)
    native = catboost.CatBoostRegressor() if name == "catboost" else xgboost.XGBRegressor()
    native.load_model(str(path))
    return native


@HOSTS
@pytest.mark.parametrize("markers", [[-999], [9999.5], [0], ["-99", 1.5]], ids=str)
def test_numbers_below_above_and_inside_the_range(name, markers, tmp_path):
    values = [float(marker) for marker in markers]
    model = ternplug.wrap(config(name), missing_values=markers).fit(*numbers(values))
    rows = around(values)
    for native in (silently(model.to_host), reloaded(model, name, tmp_path)):
        assert_allclose(native.predict(rows), model.predict(rows), atol=1e-4)


@pytest.mark.parametrize("growth", ["oblivious", "node by node"])
@pytest.mark.parametrize("seed", range(3, 8))
def test_any_catboost_model_with_any_markers(seed, growth):
    ensemble = random_ensemble(seed, growth=growth, one_missing_side=True)[0]
    rng = np.random.default_rng(seed)
    # Some were ordinary values in training, as in a model that was continued with more markers.
    markers = tuple(
        rng.choice(np.array([0.5, -1.25, np.inf, -np.inf, "new", "a"], object), 2, False)
    )
    schema = replace(ensemble.schema, missing_values=markers)
    deployment = FittedModel(replace(ensemble, schema=schema)).deploy()
    frame = random_frame(rng, 3000, is_new=True)
    words = frame.columns[[column.is_categorical for column in schema.columns]]
    frame[words] = frame[words].replace("b", str(markers[0]))
    margins = load_host("catboost").native_margins(
        deployment.native, read_table(frame, ensemble.schema)
    )
    assert not deployment.unread
    assert_allclose(margins, naive_margins(ensemble, read_table(frame, schema)), atol=1e-12)


@pytest.mark.parametrize("is_nan_high", [False, True])
def test_a_combination_of_every_kind_of_part(is_nan_high):
    cells = {"x": [-2, -1, 0, 1, 2, 3, np.nan], "word": [*"ab?", None], "side": [*"p?", None]}
    frame = pd.MultiIndex.from_product(cells.values()).to_frame(index=False, name=list(cells))
    raw = table_of(**frame)
    schema = replace(raw.schema, missing_values=(-1, 2, "?"))
    table, is_gap = read_table(frame, schema), IsIn(2, (raw.categories(2).missing_key,))
    projection = Projection((1,), (Exceeds(0, 0.5, is_nan_high), is_gap))
    keys = np.unique(projection.keys(table))
    lookup = Lookup(projection, keys, np.arange(1, len(keys) + 1, dtype="u2"), 0, "", np.ones(99))
    ensemble = ensemble_of([LookupExceeds(lookup, cut) for cut in range(len(keys))], table)
    margins = load_host("catboost").native_margins(FittedModel(ensemble).deploy().native, raw)
    assert_allclose(margins, naive_margins(ensemble, table), atol=1e-12)


def categories(seed=0):
    """The target needs pairs of columns. Code 9 follows the largest code."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "word": rng.choice([*"abcde", "?", "-1"], 1500),
            "pair": rng.choice(["x", "?"], 1500),
            "code": rng.choice([*range(9), 9, -1], 1500),
            "full": rng.choice([*"pqr"], 1500),
        }
    )
    gaps = X.isin(["?", "-1", 9, -1])
    return X, 3.0 * (gaps["word"] ^ gaps["code"]) + gaps["pair"] + (X["full"] == "p") * gaps["code"]


@HOSTS
def test_text_and_numbers_among_categories(name, tmp_path):
    X, y = categories()
    host = config(name, max_ctr_complexity=3) if name == "catboost" else config(name)
    model = ternplug.wrap(host, missing_values=["?", -1, 9]).fit(X, y, cat_features=list(X))
    assert name == "xgboost" or any(len(split.columns) > 1 for split in model.ensemble_.splits())
    X.loc[::7, "full"] = "?"
    rows = X.astype("category") if name == "xgboost" else X
    unseen = X.assign(code=X["code"].where(X.index % 2 == 0, 10))
    for native in (silently(model.to_host), reloaded(model, name, tmp_path)):
        assert_allclose(native.predict(rows), model.predict(X), atol=1e-4)
        with pytest.warns(TernplugWarning, match="not seen"):
            assert_allclose(
                native.predict(model.to_host_input(unseen)), model.predict(unseen), atol=1e-4
            )
        assert_allclose(ternplug.rewrite(native).predict(X), model.predict(X), atol=1e-4)


def test_catboosts_python_source_knows_the_markers(tmp_path):
    X, y = categories()
    model = ternplug.wrap(config("catboost"), missing_values=["?", -1])
    model.fit(X := X.astype(str), y, cat_features=list(X))
    model.save_model(tmp_path / "model.py", format="python", pool=X)
    exec((tmp_path / "model.py").read_text(), source := {})
    margins = [source["apply_catboost_model"]([], row) for row in X[:200].to_numpy().tolist()]
    assert_allclose(margins, model.predict(X[:200]), atol=1e-6)


@pytest.mark.parametrize("marker", [-999.0, 0.0, np.inf, -np.inf])
def test_xgboosts_own_missing_needs_no_repeating(marker, tmp_path):
    X, y = numbers([marker])
    model = ternplug.wrap(config("xgboost", missing=marker)).fit(X, y)
    assert_allclose(model.get_booster().inplace_predict(X), model.predict(X), atol=1e-4)
    assert_allclose(reloaded(model, "xgboost", tmp_path).predict(X), model.predict(X), atol=1e-4)
    read = xgboost.DMatrix(X, missing=marker)
    assert_array_equal(model.apply(X), model.get_booster().predict(read, pred_leaf=True))


def test_a_booster_from_train_reads_its_markers():
    X, y = numbers([-999])
    marked, plain = xgboost.DMatrix(X, y), xgboost.DMatrix(X.replace(-999, np.nan), y)
    booster = ternplug_xgboost.train({"nthread": 1}, marked, missing_values=[-999])
    assert_allclose(
        booster.predict(marked),
        ternplug_xgboost.train({"nthread": 1}, plain).predict(plain),
        atol=1e-4,
    )


def test_an_array_of_codes_reads_a_marker_unless_it_is_negative():
    X, y = categories()
    X = X[["code"]].to_numpy()
    model = ternplug.wrap(config("xgboost"), missing_values=[9, -1]).fit(X, y, cat_features=[0])
    with pytest.warns(TernplugWarning, match=r"takes -1 for ordinary values in '0'"):
        native = model.to_host()
    assert_allclose(native.predict(X[X[:, 0] >= 0]), model.predict(X[X[:, 0] >= 0]), atol=1e-4)


@HOSTS
def test_shap_values_of_numbers_are_kept(name):
    X, y = numbers([0])
    model = ternplug.wrap(config(name), missing_values=[0]).fit(X, y)
    table = read_table(X, model.ensemble_.schema)
    values = load_host(name).native_shap_values(model.to_host(), table)[:, 0]
    errors = np.abs(values - model.shap_values(X))
    assert np.quantile(errors, 0.98) < 1e-3  # all but where CatBoost weighs leaves without rows
    assert errors.max() < 0.05


@HOSTS
def test_columns_that_had_gaps_come_first_when_room_is_short(name, monkeypatch):
    X, y = numbers([2])
    model = ternplug.wrap(config(name), missing_values=[2]).fit(X, y)
    monkeypatch.setattr(marked_trees, "MARKER_SPARE_OBLIVIOUS_VALUES", 0)
    monkeypatch.setattr(marked_trees, "MARKER_SPARE_LEAVES", 0)
    monkeypatch.setattr(marked_trees, "MARKER_GROWTH_FACTOR", {"catboost": 4, "xgboost": 3}[name])
    with pytest.warns(TernplugWarning, match=r"takes 2 .* in 'full', 'other', .*to_host_input"):
        native = model.to_host()
    assert_allclose(native.predict(X), model.predict(X), atol=1e-4)
    rows = around([2])
    assert_allclose(native.predict(model.to_host_input(rows)), model.predict(rows), atol=1e-4)


def test_tables_that_would_outgrow_their_limit_are_named(monkeypatch):
    X, y = categories()
    model = ternplug.wrap(config("catboost", max_ctr_complexity=3), missing_values=["?"])
    model.fit(X, y, cat_features=list(X))
    monkeypatch.setattr(export_markers, "MARKER_SPARE_KEYS", 0)
    monkeypatch.setattr(export_markers, "MARKER_GROWTH_FACTOR", 0)
    with pytest.warns(TernplugWarning, match=r"takes '\?' for ordinary values in 'word'"):
        model.to_host()


@HOSTS
@pytest.mark.parametrize(
    ("marker", "told"),
    [
        ("?", r"cannot read '\?' in 'gaps'; .*to_host_input"),
        (999_999_999, "float32 .* in 'gaps' it"),
    ],
)
def test_markers_that_no_format_can_hold_are_named_to_users_only(name, marker, told, tmp_path):
    X, y = numbers([np.nan])
    X["gaps"] = X["gaps"].astype(object).where(X["gaps"].notna(), marker)
    model = ternplug.wrap(config(name), missing_values=[marker]).fit(X, y)
    path = tmp_path / "model.json"
    for export in (
        model.to_host,
        lambda: model.save_model(path),
        lambda: export_to_host_file(model.ensemble_, path),
    ):
        with pytest.warns(TernplugWarning, match=told):
            export()
    silently(model.shap_values, X)


@HOSTS
def test_the_check_catches_an_export_that_misses_a_marker(name, monkeypatch):
    model = ternplug.wrap(config(name), missing_values=[-999]).fit(*numbers([-999]))
    monkeypatch.setattr(marked_trees, "_routes", lambda *_: marked_trees._Routes(0, 0, {}, ()))
    with pytest.raises(RuntimeError, match="the export was refused"):
        model.to_host()
