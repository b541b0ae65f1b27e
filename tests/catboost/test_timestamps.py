"""A Pool's equal timestamps, which CatBoost does not hand out."""

import numpy as np
import pytest
from catboost import CatBoostRegressor, Pool
from numpy.testing import assert_array_equal

import ternplug_catboost
from ternplug import wrap
from ternplug_catboost.exchange.row_order import time_ranks, times_of
from tests.catboost.training import QUIET

X = np.random.default_rng(0).normal(size=(300, 2))
Y, DAYS = X.sum(axis=1), np.arange(300) // 28
TIMED = QUIET | {"iterations": 3, "has_time": True, "loss_function": "RMSE"}


@pytest.mark.parametrize("n_days", [2, 30, 200])
def test_ties_are_found(n_days):
    days = np.random.default_rng(n_days).integers(n_days, size=300)
    pool = Pool(X, Y, timestamp=days)
    assert_array_equal(times_of(pool, time_ranks(pool)), np.unique(days, return_inverse=True)[1])
    assert times_of(Pool(X, Y), None) is None


def test_eval_fraction_holds_out_whole_days():
    model = wrap(CatBoostRegressor(**TIMED, eval_fraction=0.2))
    expected = model.fit(X, Y, time=DAYS).evals_result_
    assert model.fit(Pool(X, Y, timestamp=DAYS)).evals_result_ == expected


def test_a_fold_does_not_train_on_the_day_at_which_its_test_rows_begin():
    pool = Pool(X, Y, timestamp=DAYS)
    found = ternplug_catboost.cv(pool, TIMED, fold_count=2, type="TimeSeries")
    folds = [(np.arange(84), np.arange(100, 200)), (np.arange(196), np.arange(200, 300))]
    assert found.equals(ternplug_catboost.cv(pool, TIMED, folds=folds))
