"""Which rows a comparison stops on, and what a config's own settings change in that."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold, TimeSeriesSplit

import ternplug
from ternplug.comparison.folds import design_folds
from tests.comparison.test_folds import N_ROWS, Y, sample

QUICK = {"iterations": 4, "learning_rate": 0.4, "depth": 2, "thread_count": 1}


def stops_on_its_last_rows(fold):
    rest = np.append(fold.train, fold.stop)
    return (np.diff(rest) > 0).all() and len(fold.stop) == np.ceil(0.15 * len(rest))


def losses(comparison):
    return comparison.to_frame()["loss"].tolist()


@pytest.mark.parametrize(
    ("rows", "cv", "is_in_order"),
    [
        (sample(), TimeSeriesSplit(3), True),
        (sample(), TimeSeriesSplit(2, gap=5, max_train_size=50), True),
        (sample(), [(np.arange(150)[::-1], range(150, 200))], True),
        (sample(is_in_time_order=True), KFold(3, shuffle=True, random_state=0), True),
        (sample(is_in_time_order=True, n_fixed_test=50), 5, True),
        (sample(), KFold(3), False),  # although its last fold tests the last rows
        (sample(n_fixed_test=50), 5, False),
    ],
)
def test_rows_in_time_order_keep_it_and_the_last_decide(rows, cv, is_in_order):
    design = design_folds(rows, cv, 2, 0)
    assert {stops_on_its_last_rows(fold) for fold in design.folds} == {is_in_order}
    assert design.stops_on_latest == is_in_order
    if design.blocks is not None:
        assert (np.diff(design.blocks) >= 0).all() == is_in_order


def test_shuffling_rows_that_are_in_time_order_is_warned_of():
    with pytest.warns(ternplug.TernplugWarning, match="future of their test rows"):
        design = design_folds(sample(is_in_time_order=True), 3, 1, 0)
    assert all(map(stops_on_its_last_rows, design.folds))


def test_the_groups_that_begin_last_decide_whole():
    groups = (N_ROWS - np.arange(N_ROWS)) % 20
    (fold,) = design_folds(sample(groups=groups), [(range(160), range(160, 200))], 1, 0).folds
    assert set(groups[fold.stop]) == set(groups[17:20]) == set(groups) - set(groups[fold.train])
    assert (np.diff(fold.train) > 0).all()


def test_a_class_that_comes_late_is_still_trained_on():
    y = np.where(np.isin(np.arange(N_ROWS), [150, 155]), 2, Y)
    rows = sample(y, ("no", "yes", "new"))
    (fold,) = design_folds(rows, [(range(160), range(160, 200))], 1, 0).folds
    assert fold.train.tolist() == [*range(136), 150]


def test_has_time_is_trained_as_a_user_would_by_hand(loans):
    X, y = loans[0][:300], loans[2][:300]
    host = CatBoostRegressor(
        **QUICK, has_time=True, cat_features=["city"], verbose=0, allow_writing_files=False
    )
    result = ternplug.compare(host, X[:200], y[:200], test=(X[200:], y[200:]))
    found = result.to_frame().set_index("arm")["loss"]
    for arm, model in {"host": host.copy(), "auto": ternplug.wrap(host)}.items():
        model.fit(X[:170], y[:170], eval_set=(X[170:200], y[170:200]))
        expected = root_mean_squared_error(y[200:], model.predict(X[200:]))
        assert found[arm] == pytest.approx(expected)
    assert "Stopping: on the latest training rows." in str(result)


def test_timestamps_decide_which_rows_are_the_last():
    timestamps = np.random.default_rng(0).permutation(N_ROWS)
    rows = sample(is_in_time_order=True, timestamps=timestamps)
    for fold in design_folds(rows, KFold(2), 1, 0).folds:
        assert (np.diff(timestamps[np.append(fold.train, fold.stop)]) > 0).all()


@pytest.mark.filterwarnings("ignore:approximated")
def test_the_configs_own_share_gives_way_to_the_comparisons(loans):
    X, y = loans[0][:300], loans[2][:300]
    data = {"X": X[:200], "y": y[:200], "test": (X[200:], y[200:])}
    with pytest.warns(ternplug.TernplugWarning, match="in place of the config's share"):
        result = ternplug.compare(CatBoostRegressor(**QUICK, eval_fraction=0.4), **data)
    assert losses(result) == losses(ternplug.compare(CatBoostRegressor(**QUICK), **data))


def test_an_ignored_column_may_hold_dates_and_is_never_missing(loans, figures):
    X, y = loans[0][:300].drop(columns="debt"), loans[2][:300]
    dated = X.assign(day=pd.date_range("2024-01-01", periods=300), note="text")
    host = CatBoostRegressor(**QUICK, ignored_features=["day", "note"])
    result = ternplug.compare(
        host, dated[:200], y[:200], test=(X[200:], y[200:]), extra_arms="host_indicators"
    )
    summary = figures(result)
    assert (summary["data"]["numeric"], summary["data"]["ignored"]) == (["age"], ["day", "note"])
    assert {group["name"]: group["rows"] for group in summary["subgroups"]}["missing"] == 0
    assert summary["arms"]["host_indicators"]["loss"] == summary["arms"]["host"]["loss"]


@pytest.mark.parametrize("field", ["time", "timestamps"])
@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), [(np.arange(150), np.arange(150, 200))]])
def test_no_time_is_parted_by_a_splitter_or_to_stop(field, cv):
    days = np.arange(N_ROWS) // 7
    for fold in design_folds(sample(is_in_time_order=True, **{field: days}), cv, 1, 0).folds:
        assert days[fold.train].max() + 1 == days[fold.stop].min()
        assert days[fold.stop].max() + 1 == days[fold.test].min()
