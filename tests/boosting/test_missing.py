"""Numbers that training never or hardly ever missed score as their median."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import ternplug
from tests.hosts import both_hosts, classifier, regressor
from tests.tables import real_table

pytestmark = pytest.mark.filterwarnings("ignore:missing values in columns")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(2001, 3)), columns=["debt", "age", "other"])
MARGIN = 2 * X.debt + X.age + X.debt * (X.age > 0) - 2
Y = (RNG.random(2001) < expit(MARGIN)).astype(int)
GAP, MEDIAN = X.assign(debt=np.nan), X.assign(debt=X.debt.median())
LIMIT = {"catboost": 1.15, "xgboost": 1.05}


def cost_of_gap(model, gap=GAP, median=MEDIAN, y=Y):
    return log_loss(y, model.predict_proba(gap)) / log_loss(y, model.predict_proba(median))


def test_xgboosts_splits_follow_the_median_exactly():
    model = ternplug.wrap(classifier("xgboost")).fit(X, Y)
    np.testing.assert_array_equal(model.predict_margin(GAP), model.predict_margin(MEDIAN))


@pytest.mark.parametrize(
    ("host", "given", "options"),
    [
        ("catboost", {}, {}),
        ("catboost", {}, {"arity": 3}),
        ("catboost", {}, {"mode": "best"}),
        ("catboost", {}, {"missing_values": [999]}),
        ("catboost", {"grow_policy": "Lossguide"}, {}),
        ("catboost", {"n_estimators": 2, "learning_rate": 1}, {}),
        ("xgboost", {}, {"mode": "best"}),
    ],
)
def test_a_gap_costs_about_what_the_median_does_in_the_export_too(host, given, options):
    model = ternplug.wrap(classifier(host, **given), **options).fit(X, Y)
    assert cost_of_gap(model) < LIMIT[host]
    exported = model.to_host().predict_proba(GAP)
    np.testing.assert_allclose(exported, model.predict_proba(GAP), atol=1e-5)


@both_hosts
@pytest.mark.parametrize("name", ["adult", "bank"])
def test_so_it_does_in_each_number_of_a_real_table(host, name):
    table, y, _ = real_table(name, 4000)
    model = ternplug.wrap(classifier(host)).fit(table[:3000], y[:3000])
    new = table[3000:]
    for column, median in table[:3000].median(numeric_only=True).items():
        gap, filled = (new.assign(**{column: value}) for value in (np.nan, median))
        assert cost_of_gap(model, gap, filled, y[3000:]) < LIMIT[host], column


@pytest.mark.parametrize("growth", ["SymmetricTree", "Depthwise"])
def test_the_levels_for_gaps_change_no_other_row_and_no_description(growth, monkeypatch):
    config = classifier("catboost", grow_policy=growth, n_estimators=4, learning_rate=0.8)
    with_levels = ternplug.wrap(config).fit(X, Y)
    monkeypatch.setattr("ternplug.fitting.running.correct_for_fills", lambda ensemble, *_: ensemble)
    without = ternplug.wrap(config).fit(X, Y)
    assert cost_of_gap(without) > 1.5
    assert with_levels.n_trees_ == without.n_trees_
    assert with_levels.ternary_share_ == without.ternary_share_
    pd.testing.assert_frame_equal(with_levels.splits(), without.splits())
    np.testing.assert_array_equal(with_levels.predict_margin(X), without.predict_margin(X))


def test_a_monotone_constraint_holds_in_rows_that_miss_another_number():
    model = ternplug.wrap(classifier("catboost", monotone_constraints={"age": 1})).fit(X, Y)
    by_age = [model.predict_margin(GAP[:200].assign(age=age)) for age in np.linspace(-3, 3, 40)]
    assert np.diff(by_age, axis=0).min() > -1e-9
    assert cost_of_gap(model) < LIMIT["catboost"]


@both_hosts
@pytest.mark.parametrize("n_missing", [1, 5, 30])
def test_a_handful_of_gaps_in_training_sets_no_extreme_score(host, n_missing):
    few = X.assign(debt=X.debt.mask(X.index < n_missing))
    assert cost_of_gap(ternplug.wrap(classifier(host)).fit(few, Y)) < LIMIT[host]


@both_hosts
def test_a_handful_of_gaps_whose_targets_stand_out_is_learned(host):
    is_missing = X.index < 20
    model = ternplug.wrap(regressor(host))
    model.fit(X.assign(debt=X.debt.mask(is_missing)), X.debt.mask(is_missing, 8))
    assert model.predict(GAP).mean() > 6


@both_hosts
def test_a_number_above_all_in_training_is_not_scored_as_missing(host):
    is_missing = X.index % 4 == 0
    model = ternplug.wrap(regressor(host))
    model.fit(X.assign(debt=X.debt.mask(is_missing)), X.debt.mask(is_missing, -20))
    largest = model.predict(X.assign(debt=X.debt.max()))
    for scorer in (model, model.to_host()):
        np.testing.assert_allclose(scorer.predict(X.assign(debt=1e30)), largest, atol=1e-3)


@both_hosts
def test_a_continued_model_still_follows_the_median(host):
    first = ternplug.wrap(classifier(host, n_estimators=5)).fit(X, Y)
    given = {"init_model" if host == "catboost" else "xgb_model": first}
    assert cost_of_gap(ternplug.wrap(classifier(host)).fit(X, Y, **given)) < LIMIT[host]


@both_hosts
def test_reference_mode_sends_a_gap_where_the_host_does(host):
    model = ternplug.wrap(classifier(host), mode="reference").fit(X, Y)
    end = X.assign(debt=-1e9 if host == "catboost" else 1e9)
    np.testing.assert_array_equal(model.predict_margin(GAP), model.predict_margin(end))


@both_hosts
def test_three_gaps_in_rows_of_a_rare_class_set_no_extreme_score(host):
    rare = (MARGIN > 2).astype(int)
    few = X.assign(other=X.other.mask(rare.cumsum().le(3) & (rare == 1)))
    model = ternplug.wrap(classifier(host)).fit(few, rare)
    assert model.predict_proba(X.assign(other=np.nan))[:, 1].mean() < 1.2 * rare.mean()


def test_a_column_with_minus_infinity_is_corrected_at_its_high_end():
    logarithms = X.assign(debt=X.debt.mask(X.debt < -2, -np.inf))
    model = ternplug.wrap(classifier("catboost")).fit(logarithms, Y)
    assert cost_of_gap(model) < LIMIT["catboost"]
    lowest = logarithms[np.isinf(logarithms.debt)]
    assert model.predict_proba(lowest)[:, 1].mean() < 0.02
    for rows in (GAP, logarithms):
        np.testing.assert_allclose(model.to_host().predict_proba(rows), model.predict_proba(rows))


def test_refining_fits_the_levels_again():
    model = ternplug.wrap(classifier("catboost", n_estimators=8)).fit(X[:300], Y[:300])
    refined = ternplug.rewrite(model, X[300:], Y[300:])
    assert refined.rewrite_report_.is_refined
    assert cost_of_gap(refined) < 1.05
