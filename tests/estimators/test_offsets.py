"""`offset=`, through either host."""

import warnings

import numpy as np
import pandas as pd
import pytest
from catboost import Pool
from sklearn import config_context
from sklearn.model_selection import cross_validate

import ternplug
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 2)), columns=["age", "power"])
OFFSET = np.log(RNG.uniform(0.2, 5, 600))
Y = RNG.poisson(np.exp(1 + 0.5 * X.age + OFFSET))
NAMED = X.assign(exposure=OFFSET)
OWN_SPELLING = {"catboost": "baseline", "xgboost": "base_margin"}
CONTINUES = {"catboost": "init_model", "xgboost": "xgb_model"}


def counting(host, **given):
    loss = "Poisson" if host == "catboost" else "count:poisson"
    return ternplug.wrap(regressor(host, loss, **given))


def margins_without_offset(model, rows=X):
    with pytest.warns(ternplug.TernplugWarning, match="trained on an offset"):
        return model.predict_margin(rows)


@both_hosts
def test_it_trains_as_the_hosts_own_spelling_does_and_is_added_to_the_margin(host):
    model = counting(host).fit(X, Y, offset=OFFSET)
    twin = counting(host).fit(X, Y, **{OWN_SPELLING[host]: OFFSET})
    margins = model.predict_margin(X, offset=OFFSET)
    np.testing.assert_allclose(margins, margins_without_offset(twin) + OFFSET)
    np.testing.assert_allclose(model.predict(X, offset=OFFSET), np.exp(margins))
    np.testing.assert_allclose([*model.staged_predict(X, offset=OFFSET)][-1], np.exp(margins))
    assert np.exp(margins).sum() == pytest.approx(Y.sum(), rel=0.03)


@both_hosts
def test_the_export_agrees_when_it_is_given_the_offset_in_the_hosts_way(host):
    model = counting(host).fit(X, Y, offset=OFFSET)
    native = model.to_host()
    if host == "catboost":
        theirs = native.predict(Pool(X, baseline=OFFSET))
    else:
        theirs = native.predict(X, base_margin=OFFSET)
    np.testing.assert_allclose(theirs, model.predict(X, offset=OFFSET), rtol=1e-4)
    np.testing.assert_allclose(native.predict(X), np.exp(margins_without_offset(model)), rtol=1e-4)


@both_hosts
def test_the_file_and_the_export_remember_it(host, tmp_path):
    model = counting(host).fit(X, Y, offset=OFFSET)
    model.save(tmp_path / "model.ternplug")
    for twin in (ternplug.load(tmp_path / "model.ternplug"), ternplug.rewrite(model.to_host())):
        np.testing.assert_allclose(
            margins_without_offset(twin), margins_without_offset(model), atol=1e-4
        )


@both_hosts
def test_a_model_without_one_is_silent_and_still_takes_one(host):
    model = ternplug.wrap(classifier(host)).fit(X, Y > 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        margins = model.predict_margin(X)
    risk = 1 / (1 + np.exp(-margins - OFFSET))
    np.testing.assert_allclose(model.predict_proba(X, offset=OFFSET)[:, 1], risk)
    np.testing.assert_allclose([*model.staged_predict_proba(X, offset=OFFSET)][-1][:, 1], risk)
    np.testing.assert_array_equal(model.predict(X, offset=OFFSET), risk > 0.5)


@both_hosts
def test_a_named_column_serves_the_eval_set_too_and_is_no_feature(host):
    model = counting(host, early_stopping_rounds=5)
    model.fit(NAMED[:400], Y[:400], eval_set=[(NAMED[400:], Y[400:])], offset="exposure", verbose=0)
    assert model.feature_importances_[-1] == 0
    predicted = model.predict(NAMED[400:], offset="exposure")
    np.testing.assert_array_equal(predicted, model.predict(X[400:], offset=OFFSET[400:]))
    np.testing.assert_array_equal(predicted, model.predict(NAMED[400:]))
    assert predicted.sum() == pytest.approx(Y[400:].sum(), rel=0.1)


@both_hosts
def test_an_eval_set_without_one_may_be_reported_but_may_not_stop_the_fit(host):
    arguments = {"eval_set": [(X, Y)], "offset": OFFSET, "verbose": 0}
    with pytest.raises(ValueError, match="for the training rows but not for eval_set 0"):
        counting(host, early_stopping_rounds=5).fit(X, Y, **arguments)
    only_reported = {"use_best_model": False} if host == "catboost" else {}
    with pytest.warns(ternplug.TernplugWarning, match="not for eval_set 0"):
        counting(host, **only_reported).fit(X, Y, **arguments)


@both_hosts
def test_a_model_that_is_continued_on_one_keeps_its_own_intercept(host):
    first = counting(host).fit(X, Y)
    given = {CONTINUES[host]: first, "offset": OFFSET}
    longer = counting(host, n_estimators=1, learning_rate=1e-6).fit(X, Y, **given)
    np.testing.assert_allclose(margins_without_offset(longer), first.predict_margin(X), atol=1e-4)


def test_xgboosts_own_model_is_scored_without_the_intercept_that_it_never_used():
    native = regressor("xgboost", "count:poisson").fit(X, Y, base_margin=OFFSET)
    expected = native.predict(X, base_margin=OFFSET)
    np.testing.assert_allclose(
        ternplug.rewrite(native).predict(X, offset=OFFSET), expected, rtol=1e-4
    )
    refined = ternplug.rewrite(native, X, Y, offset=OFFSET)
    rates = np.exp(margins_without_offset(refined))
    assert rates @ np.exp(OFFSET) == pytest.approx(Y.sum(), rel=0.05)


@both_hosts
def test_scikit_learn_routes_it_to_fit_and_score(host):
    with config_context(enable_metadata_routing=True):
        model = counting(host).set_fit_request(offset=True).set_score_request(offset=True)
        scores = cross_validate(model, X, Y, params={"offset": OFFSET}, cv=2, error_score="raise")
    assert scores["test_score"].min() > 0.6


@both_hosts
@pytest.mark.parametrize(
    ("offset", "message"),
    [(OFFSET[:7], "has shape"), ("years", "no column 'years'"), (OFFSET * np.nan, "NaN")],
)
def test_a_bad_one_is_named(host, offset, message):
    with pytest.raises(ValueError, match=message):
        counting(host).fit(X, Y, offset=offset)
    with pytest.raises(ValueError, match=message):
        counting(host, n_estimators=1).fit(X, Y).predict(X, offset=offset)


@both_hosts
def test_two_spellings_at_once_are_refused(host):
    with pytest.raises(ValueError, match="given twice"):
        counting(host).fit(X, Y, offset=OFFSET, **{OWN_SPELLING[host]: OFFSET})
