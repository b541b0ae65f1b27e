"""Ours == the export == the reloaded export == the export rewritten == saved and loaded."""

from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from ternplug.host import load_host
from tests.hosts import export_to_host_file

pytestmark = pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")

COLUMN_KINDS = ["numbers", "steps", "holes", "extremes", "constant", "two", "few", "many", "codes"]
CATEGORIES = {"two": 2, "few": 6, "many": 80, "codes": 12}
LABELS = {"integers": [0, 1, 2], "text": ["no", "sí", "x y"], "floats": [-1.0, 2.0, 7.0]}


def draw_column(kind, rng, n_rows, is_new):
    """The values, and their effect on the target. New rows have new categories and more holes."""
    numbers = rng.normal(size=n_rows)
    is_missing = rng.random(n_rows) < (0.15 if is_new or kind in ("holes", "few", "many") else 0)
    if kind in CATEGORIES:
        codes = (rng.random(n_rows) ** 2 * (CATEGORIES[kind] + 3 * is_new)).astype(int)
        labels = pd.Series(codes if kind == "codes" else [f"é{code}" for code in codes])
        return labels.astype("category").mask(is_missing), np.sin(3 * codes) + 2 * is_missing
    values = {
        "steps": (2 * numbers).round() / (2 if is_new else 1),  # new ones fall on the borders
        "extremes": np.where(np.abs(numbers) > 1.3, numbers * 1e30, numbers * 1e-30),
        "constant": np.ones(n_rows),
    }.get(kind, numbers)
    return pd.Series(values).mask(is_missing), (np.abs(numbers) < 0.7) - 2.0 * is_missing


def draw_table(kinds, rng, n_rows, is_new=False):
    columns, effects = zip(*(draw_column(k, rng, n_rows, is_new) for k in kinds), strict=True)
    X = pd.DataFrame({f"{kinds[i]} {i}": column for i, column in enumerate(columns)})
    return X, sum(effects) + effects[0] * effects[-1] + rng.normal(0, 0.3, n_rows)


def optional(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


@st.composite
def catboost_configs(draw, n_classes):
    parameters = draw(
        optional(
            grow_policy=["Depthwise", "Lossguide"],
            nan_mode=["Max"],
            one_hot_max_size=[0, 8, 255],
            max_ctr_complexity=[2, 4],
            border_count=[3, 400],
            has_time=[True],
            loss_function={
                0: ["MAE", "Quantile:alpha=0.3", "Poisson", "Tweedie:variance_power=1.5"],
                2: ["MultiClass"],
                3: ["MultiClassOneVsAll"],
            }[n_classes],
        )
    )
    kind = CatBoostClassifier if n_classes else CatBoostRegressor
    return kind(thread_count=1, verbose=False, allow_writing_files=False, **parameters)


@st.composite
def xgboost_configs(draw, n_classes):
    parameters = draw(
        optional(
            grow_policy=["lossguide"],
            max_leaves=[5],
            max_bin=[4, 400],
            max_cat_to_onehot=[1, 100],
            subsample=[0.6],
            gamma=[1.0],
            **{} if n_classes else {"objective": ["count:poisson", "reg:absoluteerror"]},
        )
    )
    return (XGBClassifier if n_classes else XGBRegressor)(n_jobs=1, **parameters)


@st.composite
def fitted_models(draw, configs):
    """A model, and rows to score: those that it was trained on, and new ones."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kinds = ["numbers", *draw(st.lists(st.sampled_from(COLUMN_KINDS), min_size=1, max_size=5))]
    kinds = draw(st.permutations(kinds))
    X, signal = draw_table(kinds, rng, draw(st.sampled_from([300, 40])))
    n_classes = draw(st.sampled_from([0, 2, 3]))
    ranks = signal.argsort().argsort() / len(signal)
    labels = np.array(LABELS[draw(st.sampled_from(list(LABELS)))])
    y = labels[(ranks * n_classes).astype(int)] if n_classes else 3 * ranks

    host = draw(configs(n_classes))
    host.set_params(n_estimators=8, max_depth=draw(st.integers(1, 5)), learning_rate=0.3)
    options = {"arity": [3, "auto", 2], "mode": ["fast", "reference"]}
    model = ternplug.wrap(host, **{k: draw(st.sampled_from(v)) for k, v in options.items()})
    arguments = {"sample_weight": rng.random(len(X))} if draw(st.booleans()) else {}
    if draw(st.booleans()):  # labels in another order make it stop early
        arguments |= {"eval_set": [(X, np.where(ranks < 0.5, y, rng.permutation(y)))]}
        host.set_params(early_stopping_rounds=2)
    model.fit(X, y, verbose=False, **arguments)
    return model, [X, draw_table(kinds, rng, 100, is_new=True)[0]]


def catboost_margins(native, X):
    return native.predict(X, prediction_type="RawFormulaVal")


def xgboost_margins(native, X):
    return native.predict(X, output_margin=True)


@pytest.mark.parametrize(
    ("configs", "native_margins", "suffixes", "tolerance"),
    [
        pytest.param(catboost_configs, catboost_margins, ["cbm", "json"], 1e-9, id="catboost"),
        pytest.param(xgboost_configs, xgboost_margins, ["ubj", "json"], 1e-5, id="xgboost"),
    ],
)
@settings(max_examples=25)
@given(data=st.data())
def test_every_form_of_a_model_agrees(configs, native_margins, suffixes, tolerance, data):
    model, frames = data.draw(fitted_models(configs))
    native, suffix = model.to_host(), data.draw(st.sampled_from(suffixes))
    with TemporaryDirectory() as folder:
        native_path, path = Path(folder, f"model.{suffix}"), Path(folder, "model.tern")
        export_to_host_file(model.ensemble_, native_path)
        reloaded = load_host(model.ensemble_.host).load_native(native_path)
        rewritten = ternplug.rewrite(reloaded)
        model.save(path)
        joblib.dump(model, pickled := Path(folder, "model.joblib"))
        copies = ternplug.load(path), joblib.load(pickled)
        rewritten.save(path)
        rewritten_and_loaded = ternplug.load(path)
    exported_again = rewritten.to_host()

    for X in frames:
        ours, prepared = model.predict_margin(X), model.to_host_input(X)
        for copy in copies:
            np.testing.assert_array_equal(copy.predict_margin(X), ours)
            np.testing.assert_array_equal(copy.predict(X), model.predict(X), strict=True)
        forms = {
            "export": native_margins(native, prepared),
            "export, one row": native_margins(native, prepared[-1:]),
            "reloaded export": native_margins(reloaded, prepared),
            "rewritten": rewritten.predict_margin(X),
            "rewritten, saved and loaded": rewritten_and_loaded.predict_margin(X),
            "rewritten and exported": native_margins(exported_again, rewritten.to_host_input(X)),
        }
        allowed = tolerance * max(1.0, np.abs(ours).max())
        for name, margins in forms.items():
            expected = ours[-len(margins) :]
            np.testing.assert_allclose(margins, expected, rtol=0, atol=allowed, err_msg=name)
    assert rewritten.ensemble_.link == model.ensemble_.link
    if hasattr(model, "classes_"):
        assert rewritten.classes_.tolist() == model.classes_.tolist()
