"""`calibrate`, judged on rows that neither the fit nor the calibration saw."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, ndtri
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from ternplug import load, wrap
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(12_500, 3)), columns=list("abc"))
X["shop"] = RNG.choice(list("pqrs"), len(X))
Y = X.a + (1 + X.b.abs()) * RNG.standard_t(4, len(X))
TRAIN, RECENT, TEST = slice(500), slice(500, 4500), slice(4500, None)
OVERFIT = {"n_estimators": 150, "learning_rate": 0.4}


def of_quantiles(host, levels):
    if host == "xgboost":
        return regressor(host, "reg:quantileerror", quantile_alpha=levels, **OVERFIT)
    name = "MultiQuantile" if len(levels) > 1 else "Quantile"
    return regressor(host, f"{name}:alpha={','.join(map(str, levels))}", **OVERFIT)


@both_hosts
@pytest.mark.parametrize("levels", [[0.1, 0.5, 0.9], [0.9]])
def test_each_quantile_has_its_share_of_new_rows_below_it(host, levels, tmp_path):
    def shares(model):
        return (Y[TEST].to_numpy() <= model.predict(X[TEST]).T).mean(axis=-1)

    model = wrap(of_quantiles(host, levels)).fit(X[TRAIN], Y[TRAIN])
    calibrated = model.calibrate(X[RECENT], Y[RECENT])
    assert np.abs(shares(model) - levels).max() > 0.04
    assert np.abs(shares(calibrated) - levels).max() < 0.025
    calibrated.save(tmp_path / "model")
    np.testing.assert_array_equal(shares(load(tmp_path / "model")), shares(calibrated))


def test_a_variance_is_scaled_until_its_interval_covers():
    model = wrap(regressor("catboost", "RMSEWithUncertainty", **OVERFIT)).fit(X[TRAIN], Y[TRAIN])
    mean, variance = model.calibrate(X[RECENT], Y[RECENT]).predict(X[TEST]).T
    np.testing.assert_array_equal(mean, model.predict(X[TEST])[:, 0])
    assert np.mean(abs(Y[TEST] - mean) < ndtri(0.9) * variance**0.5) == pytest.approx(0.8, abs=0.02)


@both_hosts
def test_two_classes_get_a_logistic_regression_on_the_margin_and_the_export_has_it(host):
    y, weights = np.where(Y > 1, "yes", "no"), RNG.uniform(0.5, 2, 4000)
    model = wrap(classifier(host, **OVERFIT)).fit(X[TRAIN], y[TRAIN])
    calibrated = model.calibrate(X[RECENT], y[RECENT], weights)
    margins = model.predict_margin(X)[:, None]
    truth = LogisticRegression(C=1e6).fit(margins[RECENT], y[RECENT], weights)
    expected = truth.predict_proba(margins)
    np.testing.assert_allclose(calibrated.predict_proba(X), expected, atol=0.005)
    exported = calibrated.to_host().predict_proba(calibrated.to_host_input(X))
    np.testing.assert_allclose(exported, expected, atol=0.005)


@both_hosts
def test_several_classes_lose_less_on_new_rows(host):
    y = np.digitize(Y, [-1, 1])
    model = wrap(classifier(host, **OVERFIT)).fit(X[TRAIN], y[TRAIN])
    after = model.calibrate(X[RECENT], y[RECENT]).predict_proba(X[TEST])
    assert log_loss(y[TEST], after) < 0.9 * log_loss(y[TEST], model.predict_proba(X[TEST]))
    np.testing.assert_allclose(after.mean(axis=0), np.bincount(y) / len(y), atol=0.02)


@both_hosts
def test_an_offset_is_not_scaled(host):
    rows = X.assign(prior=2 * X.c.to_numpy()[::-1])
    y = RNG.random(len(X)) < expit(rows.prior + X.a - 1)
    model = wrap(classifier(host, **OVERFIT)).fit(rows[TRAIN], y[TRAIN], offset="prior")
    calibrated = model.calibrate(rows[RECENT], y[RECENT])
    predicted = calibrated.predict_proba(rows[RECENT])[:, 1]
    assert predicted.mean() == pytest.approx(y[RECENT].mean(), abs=1e-3)
    without = calibrated.predict_margin(rows[RECENT].assign(prior=0.0))
    np.testing.assert_allclose(logit(predicted) - without, rows.prior[RECENT], atol=1e-6)
    with pytest.raises(ValueError, match="needs offset="), pytest.warns(match="offset"):
        model.calibrate(X[RECENT], y[RECENT])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (slice(5000), "rows were trained on"),
        (slice(4800, 5000), "rows were trained on"),
        (slice(None), "rows were trained on"),
        (slice(5000, 5099), "needs 100 rows or more, and X has 99"),
        (slice(0), "no rows"),
    ],
)
def test_rows_that_cannot_calibrate_are_refused(rows, message):
    model = wrap(of_quantiles("xgboost", [0.05, 0.95])).fit(X[:5000], Y[:5000])
    with pytest.raises(ValueError, match=message):
        model.calibrate(X[rows], Y[rows])


@pytest.mark.parametrize("n_values", [2, 8, 20, 60])
def test_new_rows_may_equal_training_rows_by_chance(n_values):
    coarse = (X[["a", "b", "c"]].rank(pct=True) * n_values) // 1
    model = wrap(classifier("xgboost")).fit(coarse[RECENT], Y[RECENT] > 0)
    predicted = model.calibrate(coarse[TEST], Y[TEST] > 0).predict_proba(coarse[TEST])
    assert predicted[:, 1].mean() == pytest.approx((Y[TEST] > 0).mean(), abs=1e-3)


def test_a_model_of_a_mean_has_nothing_to_calibrate():
    with pytest.raises(ValueError, match="needs a model of quantiles"):
        wrap(regressor("xgboost")).fit(X[TRAIN], Y[TRAIN]).calibrate(X[RECENT], Y[RECENT])
