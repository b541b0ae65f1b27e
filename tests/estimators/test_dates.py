"""Columns of dates and durations, against the same parts made by hand."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from ternplug import compare, load, wrap
from ternplug.data.frames import read_table, read_training_table
from tests.estimators.cases import on_both_hosts
from tests.hosts import regressor

ZONE = "Europe/London"
RNG = np.random.default_rng(0)
HOURS = pd.to_timedelta(np.sort(RNG.integers(0, 200 * 24, 1500)), "h")
WHEN = pd.Series(pd.Timestamp("2024-01-01", tz=ZONE) + HOURS)
X = pd.DataFrame({"sold_at": WHEN, "x": RNG.normal(size=len(WHEN))})
Y = 3.0 * (WHEN.dt.day_of_week >= 5) + 2 * WHEN.dt.hour.between(8, 17) + X.x


def by_hand(X):
    local = X["sold_at"].dt.tz_convert(ZONE).dt.tz_localize(None)
    parts = {
        f"sold_at.{name}": getattr(local.dt, name.replace("weekday", "day_of_week"))
        for name in ("hour", "weekday", "day")
    }
    return X.assign(sold_at=(local - pd.Timestamp("2024-01-01")) // pd.Timedelta(hours=1), **parts)


def short(host, **given):
    return regressor(host, n_estimators=30, learning_rate=0.3, **given)


def parts_of(values, scored=None):
    table = read_training_table(pd.DataFrame({"t": values}), key_function="city64")
    if scored is not None:
        table = read_table(pd.DataFrame({"t": scored}), table.schema)
    return {c.name: table.numbers(at).tolist() for at, c in enumerate(table.schema.columns)}


@on_both_hosts
def test_a_date_trains_scores_and_exports_as_its_parts_do(host, tmp_path):
    gappy = X.assign(sold_at=WHEN.mask(X.index % 50 == 7))
    model, plain = wrap(short(host)).fit(gappy, Y), wrap(short(host)).fit(by_hand(gappy), Y)
    expected = plain.predict(by_hand(gappy))
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(model.predict(gappy), expected)
    np.testing.assert_array_equal(load(tmp_path / "model").predict(gappy), expected)
    np.testing.assert_array_equal(model.predict(gappy[7:8]), expected[7:8])
    for rows in (model.to_host_input(gappy), by_hand(gappy)):
        np.testing.assert_allclose(model.to_host().predict(rows), expected, atol=1e-4)

    assert list(model.feature_names_in_) == ["sold_at", "x"]
    share = plain.feature_importances_[1]
    np.testing.assert_allclose(model.feature_importances_, [1 - share, share])
    values, of_parts = model.shap_values(gappy[:20]), plain.shap_values(by_hand(gappy)[:20])
    np.testing.assert_allclose(values[:, 1:], of_parts[:, [1, -1]], atol=1e-6)
    np.testing.assert_allclose(values.sum(axis=1), expected[:20], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
        lambda X: X.astype({"sold_at": object}),
    ],
)
def test_every_kind_of_table_gives_the_same_model(change):
    expected = wrap(short("xgboost")).fit(X, Y, time=WHEN).predict(X)
    model = wrap(short("xgboost")).fit(change(X), Y, time="sold_at")
    np.testing.assert_array_equal(model.predict(change(X)), expected)


@pytest.mark.parametrize(
    "scored",
    [
        WHEN.dt.tz_convert("Asia/Kolkata"),
        WHEN.dt.tz_localize(None),
        WHEN.map(pd.Timestamp.isoformat),
    ],
)
def test_other_zones_and_text_are_the_same_instants(scored):
    assert parts_of(WHEN, scored) == parts_of(WHEN)


@pytest.mark.parametrize(
    ("trained", "scored", "message"),
    [
        (WHEN.dt.tz_localize(None), WHEN, "'t' has a time zone, but had none"),
        (WHEN, [20240101], "'t' must hold dates.*20240101"),
        (WHEN, ["01/02/2024"], "'t' must hold dates.*01/02/2024"),
        (WHEN, ["2024-01-01", "2024-01-01T00:00Z"], "'t' mixes times"),
        (HOURS, [3600], "'t' must hold durations"),
        ([1, 2], WHEN, "'t' holds dates"),
    ],
)
def test_what_cannot_be_read_as_in_training_is_refused(trained, scored, message):
    with pytest.raises(ValueError, match=message):
        parts_of(trained, scored)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([datetime.date(2024, 1, 31), None, datetime.date(2024, 2, 2)], [0, np.nan, 2]),
        (pd.array([datetime.date(2024, 1, 31), None], "date32[pyarrow]"), [0, np.nan]),
        (pd.PeriodIndex(["2024-01", "2024-02"], freq="M"), [0, 31]),
        (pd.to_datetime(["2024-01-31 00:00:01", "2024-01-31 00:00:02"]), [1, 2]),
        ([datetime.date(2024, 1, 1), datetime.date(9999, 12, 31)], [0, 2_913_173]),
        (pd.to_timedelta(["90s", None]), [90, np.nan]),
        (pd.array([datetime.timedelta(days=1), None], "duration[s][pyarrow]"), [86_400, np.nan]),
        ([datetime.time(1, 0, 30), None], [3630, np.nan]),
        (pd.array([datetime.time(1, 0, 30)], "time32[s][pyarrow]"), [3630]),
        (pd.to_datetime([None, None]), [np.nan, np.nan]),
    ],
)
def test_the_first_part_is_exact(values, expected):
    np.testing.assert_array_equal(parts_of(values)["t"], expected)


def test_parts_need_their_cycle_to_come_round():
    assert list(parts_of(pd.date_range("2024", periods=10))) == ["t"]
    assert list(parts_of(pd.date_range("2024", periods=30))) == ["t", "t.weekday"]
    assert list(parts_of(pd.date_range("2024", periods=40, freq="ME"))) == ["t", "t.month"]


def test_a_column_with_the_name_of_a_part_is_refused():
    with pytest.raises(ValueError, match=r"names of parts.*'sold_at\.hour'"):
        wrap(short("xgboost")).fit(X.assign(**{"sold_at.hour": 1}), Y)


@on_both_hosts
def test_a_monotone_constraint_holds_for_the_whole_date(host):
    model = wrap(short(host, monotone_constraints={"sold_at": 1})).fit(X, Y + X.index / 500)
    steps = np.diff(model.predict(X.assign(x=0.0)))
    assert steps.min() >= -1e-9
    assert steps.max() > 0


def test_a_continued_model_keeps_its_parts_and_gains_new_ones():
    first = wrap(short("catboost")).fit(X[:1000], Y[:1000])
    wider = X.assign(due=WHEN + pd.Timedelta(days=3))
    model = wrap(short("catboost")).fit(wider[1000:], Y[1000:], init_model=first)
    assert list(model.feature_names_in_) == ["sold_at", "x", "due"]
    np.testing.assert_allclose(model.predict(wider, ntree_end=30), first.predict(X))


@on_both_hosts
def test_compare_gives_every_arm_the_parts(host):
    given = {"cv": 2, "progress": False}
    ours = compare(short(host), X, Y, time="sold_at", **given)
    plain = compare(short(host), by_hand(X), Y, time=WHEN, **given)
    pd.testing.assert_series_equal(ours.to_frame()["loss"], plain.to_frame()["loss"])


def test_catboosts_own_methods_know_the_users_columns():
    model = wrap(short("catboost")).fit(X, Y)
    of_parts = model.to_host().get_feature_importance()
    assert model.feature_names_ == ["sold_at", "x"]
    np.testing.assert_allclose(model.get_feature_importance(), [100 - of_parts[1], of_parts[1]])
    shap_values = model.get_feature_importance(X[:9], "ShapValues")
    np.testing.assert_allclose(shap_values, model.shap_values(X[:9]))
    model.set_feature_names(["t", "u"])
    renamed = model.to_host_input(X.set_axis(["t", "u"], axis=1))
    assert list(renamed) == ["t", "u", "t.hour", "t.weekday", "t.day"]


@pytest.mark.parametrize("mode", ["reference", "best"])
def test_the_other_modes_read_dates(mode):
    model = wrap(short("catboost"), mode=mode).fit(X[:1200], Y[:1200], time="sold_at")
    assert model.score(X[1200:], Y[1200:]) > 0.9
