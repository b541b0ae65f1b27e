"""The default mode through both hosts, on generated tables whose truth is known."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_score
from xgboost import XGBClassifier, XGBRegressor

import ternplug

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")


class Hosts:
    def __init__(self, name):
        self.name = name

    def wrapped(self, is_classifier=False, absolute=False, **given):
        given = {"n_estimators": 60, "learning_rate": 0.2, "max_depth": 4} | given
        if self.name == "catboost":
            kind = CatBoostClassifier if is_classifier else CatBoostRegressor
            given |= {"verbose": False} | ({"loss_function": "MAE"} if absolute else {})
        else:
            kind = XGBClassifier if is_classifier else XGBRegressor
            given |= {"objective": "reg:absoluteerror"} if absolute else {}
        return ternplug.wrap(kind(**given))


@pytest.fixture(params=["catboost", "xgboost"])
def host(request):
    return Hosts(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def frame(x, **categories):
    named = {name: [f"k{code}" for code in codes] for name, codes in categories.items()}
    return pd.DataFrame(named).astype("category").assign(x=x)


def sigmoid(margin):
    return 1 / (1 + np.exp(-margin))


def shops(rng):
    shop, x = rng.integers(100, size=4000), rng.normal(size=4000)
    truth = x + 3 * rng.normal(size=100)[shop]
    return frame(x, shop=shop), truth + rng.normal(0, 0.3, 4000), truth


@pytest.mark.parametrize("is_told", [False, True])
def test_new_customers_are_scored_by_their_other_columns(host, rng, is_told):
    who = np.arange(2000).repeat(5)
    x = rng.normal(size=2000)
    y = (rng.random(2000) < sigmoid(2 * x))[who]
    X = frame(x[who] + rng.normal(0, 0.1, len(who)), customer=who)
    model = host.wrapped(True).fit(X[:5000], y[:5000], groups=who[:5000] if is_told else None)
    best = log_loss(y[5000:], sigmoid(2 * x[who[5000:]]))
    assert log_loss(y[5000:], model.predict_proba(X[5000:])) < 1.15 * best


def test_groups_that_are_no_column_do_not_leak_through_the_categories(host, rng):
    who = np.arange(2000).repeat(5)
    X = frame(np.zeros(len(who)), street=rng.integers(9000, size=2000)[who]).assign(
        x=rng.normal(size=len(who))
    )
    y = rng.normal(size=2000)[who]
    fitted = [host.wrapped().fit(X, y, groups=groups) for groups in (None, who)]
    alone, told = (np.std(y - model.predict(X)) for model in fitted)
    assert alone < 0.5
    assert told > 0.75


@pytest.mark.parametrize("groups", [[1, 2], [None] * 4000, np.zeros((4000, 2))])
def test_bad_groups_are_named(host, rng, groups):
    with pytest.raises(ValueError, match="groups"):
        host.wrapped().fit(*shops(rng)[:2], groups=groups)


def test_copies_do_not_learn_from_each_other(host, rng):
    X = frame(rng.normal(size=3000), street=rng.integers(1500, size=3000))
    y = X.x.to_numpy() + rng.normal(size=3000)
    thrice = np.tile(np.arange(1500), 3)
    model = host.wrapped().fit(X.iloc[thrice], y[thrice])
    assert np.std(X.x[1500:] - model.predict(X[1500:])) < 0.45


def test_every_one_of_many_classes_is_learned_from_a_category(host, rng):
    codes = rng.integers(200, size=4000)
    X, y = frame(rng.normal(size=4000), c=codes), codes % 40
    model = host.wrapped(True, n_estimators=30, learning_rate=0.3).fit(X[:3000], y[:3000])
    assert model.score(X[3000:], y[3000:]) > 0.9


def test_outliers_do_not_move_a_fit_under_absolute_error(host, rng):
    X, y, truth = shops(rng)
    y[:20] = 1e6
    assert np.abs(host.wrapped(absolute=True).fit(X, y).predict(X) - truth).mean() < 0.4


def test_a_small_segment_of_large_values_is_learned_under_absolute_error(host, rng):
    X = pd.DataFrame({"is_large": rng.random(2000) < 0.05, "x": rng.normal(size=2000)})
    y = 1e4 * X.is_large + rng.normal(size=2000)
    assert np.abs(host.wrapped(absolute=True).fit(X, y).predict(X) - y).mean() < 1


def test_one_heavy_row_does_not_drown_the_statistics(host, rng):
    X, y, truth = shops(rng)
    model = host.wrapped().fit(X, y, sample_weight=np.append(200, np.ones(3999)))
    assert np.std(model.predict(X) - truth) < 0.35


def test_a_search_may_route_groups(host, rng):
    X, y, _ = shops(rng)
    routed = {"cv": GroupKFold(2), "params": {"groups": X.shop}}
    with sklearn.config_context(enable_metadata_routing=True):
        assert np.isfinite(cross_val_score(host.wrapped(n_estimators=3), X, y, **routed)).all()


def test_rows_of_no_weight_do_not_move_the_statistics(host, rng):
    X, y, truth = shops(rng)
    weights = np.where(np.arange(4000) < 800, 1e-9, 1.0)
    model = host.wrapped().fit(X, np.where(weights < 1, 9999, y), sample_weight=weights)
    assert np.std(model.predict(X) - truth) < 0.35


def test_a_count_does_not_tell_that_a_row_is_its_customers_last(host, rng):
    length = rng.geometric(0.33, 2000)
    who, age = np.arange(2000).repeat(length), np.concatenate([np.arange(n) for n in length])
    time, y = rng.integers(50, size=2000)[who] + age, age == length[who] - 1
    X, past, soon = frame(rng.normal(size=len(y)), customer=who), time < 40, time // 4 == 10
    model = host.wrapped(True, learning_rate=0.05).fit(X[past], y[past], time=time[past])
    constant = log_loss(y[soon], np.full(soon.sum(), 0.33))
    assert log_loss(y[soon], model.predict_proba(X[soon])) < 1.05 * constant


@pytest.mark.parametrize("n_levels", [2, 6, 50])
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_unseen_category_scores_near_the_mean_and_exports_so(host, rng, n_levels, sign):
    codes, x = rng.integers(n_levels, size=3000), rng.normal(size=3000)
    y = x + sign * np.where(codes % 2, 5.0, -5.0)
    X = frame(np.append(x, [-1.0, 1.0]), c=[*codes, "new", "new"])
    model = host.wrapped().fit(X[:-2], y, eval_set=[(X[-2:], [0.0, 0.0])], verbose=False)
    new = model.predict(X[-2:])
    np.testing.assert_allclose(new, y.mean() + np.array([-1, 1]), atol=1.5)
    unseen = X[-2:].assign(c=pd.Categorical(["(unseen)"] * 2))
    np.testing.assert_allclose(model.to_host().predict(unseen), new, atol=1e-4)
    *_, (watched,) = (metrics.values() for metrics in model.evals_result_.values())
    assert np.min(np.abs(watched - np.sqrt(np.mean(new**2)))) < 1e-5


def test_scoring_warns_once_of_far_more_unseen_rows_than_expected(host, rng):
    X = frame(np.zeros(600), shop=np.arange(600) % 6, town=np.arange(600) % 5, row=range(600))
    twice = np.tile(np.arange(600), 2)
    X["x"] = rng.normal(size=600)
    model = host.wrapped(n_estimators=3).fit(X.iloc[twice], rng.normal(size=600)[twice])
    new = frame(np.zeros(100), shop=np.arange(100) % 10, town=[0] * 100, row=range(600, 700))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(new[:6])
        assert not caught
        model.predict(new)
    (warning,) = caught
    assert warning.category is ternplug.TernplugWarning
    assert "'shop' (40% of rows, expected 0%)" in str(warning.message)
    assert "'row'" not in str(warning.message)
