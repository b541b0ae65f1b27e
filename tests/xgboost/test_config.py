"""What `wrap(XGB...).fit` takes."""

import multiprocessing
import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import mean_absolute_percentage_error, roc_auc_score
from xgboost.callback import EarlyStopping

import ternplug
from ternplug.boosting.options import Options
from ternplug.compute.workers import Workers
from ternplug.errors import TernplugWarning
from ternplug.fitting import api
from ternplug.model.conditions import LookupExceeds
from ternplug.reading.problems import read_problem
from ternplug.reading.request import Request
from ternplug.tree.sampling import GradientSampler
from ternplug_xgboost import HOST
from tests.learner import with_options
from tests.xgboost.samples import (
    assert_same,
    classifier,
    matrix,
    mixed,
    numbers,
    reference,
    regressor,
)


def problem_of(host, X, y, **arguments):
    return read_problem(HOST, HOST.read_fit_call(host, X, y, **arguments))


def test_text_needs_no_category_dtype_and_gets_statistics():
    X, y = mixed()
    model = ternplug.wrap(regressor(enable_categorical=False)).fit(X.astype({"town": object}), y)
    conditions = [c for split in model.ensemble_.splits() for c in split.conditions]
    assert {c.columns for c in conditions if isinstance(c, LookupExceeds)} >= {(4,)}
    assert all(len(split.columns) == 1 for split in model.ensemble_.splits())


def test_censored_times_get_statistics_of_the_gradient():
    X, y = mixed()
    problem = replace(problem_of(regressor(objective="survival:cox"), X, y), needs_parity=False)
    plan = with_options(HOST.plan(problem), problem.train)
    assert plan.encoding.statistic_columns == (4, 5)
    assert [each.name for each in plan.encoding.statistics[:-1]] == ["mean negative gradient"]


@pytest.mark.parametrize(
    "parameters", [{}, {"subsample": 1}, {"subsample": 0.7}, {"min_child_weight": 9}, {"gamma": 1}]
)
def test_the_fast_mode_samples_rows_unless_the_config_depends_on_the_sample(parameters):
    plan = HOST.plan(problem := problem_of(regressor(**parameters), *numbers(16_000)))
    expected = plan.sampler if parameters else GradientSampler(0.5)
    assert with_options(plan, problem.train).sampler == expected


def test_bins_fit_a_byte_unless_values_are_missing():
    features = HOST.plan(problem_of(regressor(), *numbers(3000))).encoding.features
    assert [feature.info.n_bins for feature in features] == [256, 256, 256, 258]


def test_cuts_from_a_sample_miss_no_rare_value(monkeypatch):
    monkeypatch.setattr("ternplug_xgboost.config.borders.SKETCH_SAMPLE_ROWS", 1000)
    X, y = numbers(20_000)
    X[:, 2] = np.arange(len(X)) == 77
    call = HOST.read_fit_call(regressor(n_estimators=1), X, y)
    sampled, exact = (
        api.fit(Request(HOST, call, Options(mode=mode))).plan.encoding.features
        for mode in ("fast", "reference")
    )
    assert not np.array_equal(sampled[0].borders, exact[0].borders)
    assert_allclose(sampled[0].borders[20:-20], exact[0].borders[20:-20], atol=0.2)
    assert_array_equal(sampled[2].borders, exact[2].borders)


def test_odd_columns_train_and_export():
    X, y = numbers()
    X = pd.DataFrame(X).assign(empty=np.nan, same=1.0, no_words=pd.Categorical([None] * len(y)))
    X.iloc[:40, 2], X.iloc[40:80, 2], X.iloc[0, 1] = np.inf, -np.inf, 3e38
    y = y + 20 * (X[2] == np.inf) - 20 * (X[2] == -np.inf)
    model = ternplug.wrap(regressor(n_estimators=15)).fit(X, y)
    assert model.predict(X)[:40].min() > 12
    assert model.predict(X)[40:80].max() < -12
    assert_same(model.to_host().predict(model.to_host_input(X)), model.predict(X))


def test_missing_and_sparse_input_mean_what_they_mean_to_xgboost():
    X, y = numbers()
    for host, rows in [
        (regressor(missing=-999), np.nan_to_num(X, nan=-999)),
        (regressor(missing=0), np.where(X > 0, X, 0)),
        (regressor(), sparse.csr_matrix(np.where(np.abs(X) > 0.5, X, 0))),
    ]:
        model, expected = reference(host).fit(rows, y), host.fit(rows, y).predict(rows)
        assert_same(model.predict(rows), expected)
        assert_same(model.to_host().predict(rows), expected)


def test_a_dmatrix_serves_for_fit_and_predict():
    X, y = mixed()
    weights, margins = np.linspace(1, 2, len(y)), np.linspace(-1, 1, len(y))
    model = reference(classifier()).fit(matrix(X, y > 2, weight=weights))
    host = classifier().fit(X, y > 2, sample_weight=weights)
    assert_same(model.predict_proba(X), host.predict_proba(X))
    expected = host.predict_proba(X, base_margin=margins)
    assert_same(model.predict_proba(matrix(X, base_margin=margins)), expected)


def test_a_base_margin_takes_the_place_of_the_base_score():
    X, y = numbers()
    start = X[:, 1]
    model, host = (m.fit(X, y, base_margin=start) for m in (reference(regressor()), regressor()))
    assert_same(model.predict(X) + start, host.predict(X, base_margin=start))
    assert_same(model.to_host().predict(X, base_margin=start), host.predict(X, base_margin=start))


@pytest.mark.parametrize(
    "stopping", [{"early_stopping_rounds": 3}, {"callbacks": [EarlyStopping(rounds=3)]}]
)
def test_early_stopping_keeps_the_best_trees_and_leaves_the_host_as_it_was(stopping):
    (X, y), (X_new, y_new) = numbers(), numbers(seed=1)
    metrics = ["error@0.7", "aucpr", "logloss"]
    host = classifier(n_estimators=50, learning_rate=0.8, eval_metric=metrics, **stopping)
    arguments = {"eval_set": [(X, y > 1), (X_new, y_new > 1)], "verbose": False}
    model = reference(host).fit(X, y > 1, **arguments).fit(X, y > 1, **arguments)
    host.fit(X, y > 1, **arguments)
    assert model.n_trees_ == model.best_iteration_ + 1 == host.best_iteration + 1 < 40
    assert model.to_host().get_booster().num_boosted_rounds() == model.n_trees_
    assert_same(model.predict_proba(X_new), host.predict_proba(X_new))
    for name, history in host.evals_result_.items():
        for metric, values in history.items():
            assert_allclose(model.evals_result_[name][metric], values, rtol=1e-4)


def test_each_form_of_eval_set():
    X, y = numbers()

    def names(eval_set):
        model = ternplug.wrap(regressor(n_estimators=1))
        return list(model.fit(X, y, eval_set=eval_set, verbose=False).evals_result_)

    for one in [(X, y), [(X, y)], [[X, y]], (X[:2], [1, 2]), matrix(X, y), [matrix(X, y)]]:
        assert names(one) == ["validation_0"]
    for two in [((X, y), (X, y)), [matrix(X, y)] * 2]:
        assert names(two) == ["validation_0", "validation_1"]
    with pytest.raises(ValueError, match="list of \\(X, y\\) pairs"):
        names(X)
    with pytest.raises(ValueError, match="sample_weight_eval_set has 2 entries for 1"):
        ternplug.wrap(regressor()).fit(X, y, eval_set=[(X, y)], sample_weight_eval_set=[y, y])


@pytest.mark.parametrize(
    "spelling",
    ["(1,-1)", "(1, -1, 0, 1, 0, 0)", (1, -1, 0, 1), [1, -1], np.array([1, -1]), {"a": 1, "b": -1}],
    ids=str,
)
def test_monotone_constraints_hold_in_the_model_and_its_export(spelling):
    X, y = mixed()
    model = ternplug.wrap(regressor(monotone_constraints=spelling), arity=3).fit(
        X, y + X.a - 2 * X.b
    )
    native, grid = model.to_host(), np.linspace(-3, 3, 40)
    assert model.ternary_share_ > 0.3
    for column, sign in [("a", 1), ("b", -1)]:
        rows = X.iloc[np.repeat(np.arange(30), len(grid))].assign(**{column: np.tile(grid, 30)})
        for predictions in (model.predict(rows), native.predict(rows)):
            steps = sign * np.diff(predictions.reshape(30, -1))
            assert steps.min() >= 0 < steps.max()


def test_a_monotone_constraint_on_categories_is_reported():
    with pytest.warns(TernplugWarning, match="without effect on 'town'"):
        ternplug.wrap(regressor(monotone_constraints={"town": 1})).fit(*mixed())


@pytest.mark.parametrize(
    "spelling", ["[[0, 4], [1, 3]]", [["a", "town"], ["b", "d"]], [[0, 4], [1, 3]]]
)
def test_interaction_constraints_hold_in_the_export(spelling):
    X, y = mixed()
    model = ternplug.wrap(regressor(interaction_constraints=spelling, n_estimators=10)).fit(X, y)
    values = model.to_host().get_booster().predict(matrix(X[:50]), pred_interactions=True)
    pairs = np.argwhere(np.triu(np.abs(values).max(axis=0) > 1e-4, k=1))
    assert pairs.tolist() == [[0, 4], [1, 3]]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"monotone_constraints": {"z": 1}}, "monotone_constraints refers to column 'z'"),
        ({"monotone_constraints": (0,) * 7}, "monotone_constraints refers to column 6"),
        ({"monotone_constraints": (2,)}, "must hold -1, 0 and 1, not 2"),
        ({"monotone_constraints": "up"}, "not a list of numbers"),
        ({"interaction_constraints": ["a", "b"]}, "list of lists"),
        ({"feature_types": ["c"] * 6}, "column 0 has the feature type 'c'"),
    ],
)
def test_bad_constraints_and_types_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        ternplug.wrap(regressor(**parameters)).fit(np.tile(numbers()[0], 2)[:, :6], numbers()[1])


def test_the_hosts_arm_of_a_comparison_is_the_users_own_fit():
    (X, y), (X_new, y_new) = mixed(), mixed(seed=1)
    X["shop"], X_new["shop"] = (pd.Categorical(each.shop.cat.codes % 3) for each in (X, X_new))
    signs = {"monotone_constraints": {"b": 1}}
    host = regressor(n_estimators=50, learning_rate=0.9, early_stopping_rounds=2, **signs)
    problem, calls = problem_of(host, X, y, eval_set=[(X_new, y_new)]), []
    (stop,) = problem.evals
    native = HOST.fit_native(
        host, problem.train, stop, classes=None, on_stage=lambda: calls.append(1)
    )

    host.fit(X, y, eval_set=[(X_new, y_new)], verbose=False)
    assert_same(HOST.native_margins(native, stop.table)[:, 0], host.predict(X_new))
    (first,) = HOST.native_staged_margins(native, stop.table, [1])
    assert_same(first[:, 0], host.predict(X_new, iteration_range=(0, 1)))
    facts = HOST.native_facts(native)
    assert len(calls) - 2 == facts.n_stages == host.best_iteration + 1
    leaves = [dump.count("leaf=") for dump in host.get_booster().get_dump()]
    assert facts.leaves == leaves[: facts.n_stages]
    assert (facts.depth, facts.parameters["learning_rate"], facts.parameters["max_bin"]) == (
        3,
        0.9,
        256,
    )


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_in_a_forked_child_after_one_in_the_parent():
    def fit():
        X, y = mixed()
        ternplug.wrap(regressor(n_jobs=2)).fit(X, y, eval_set=[(X, y)], verbose=False)

    fit()
    child = multiprocessing.get_context("fork").Process(target=fit)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


@pytest.mark.parametrize(
    ("eval_metric", "measure", "rises"),
    [(["logloss", "auc"], roc_auc_score, True), ("mape", mean_absolute_percentage_error, False)],
)
def test_the_plan_offers_the_last_metric_for_judging_a_model(eval_metric, measure, rises):
    X, y = numbers()
    y = y > 1 if rises else 1 + y**2
    host = regressor(eval_metric=eval_metric)
    problem = problem_of(host, X, y, eval_set=[(X, y)])
    (watched,) = HOST.plan(problem).new_monitor(problem.train.targets).evals
    (metric,) = watched.metrics
    assert metric.higher_is_better == rises
    for margin in X.T[:2]:
        value = metric.evaluate(margin[None], watched.targets, Workers())
        assert value == pytest.approx(measure(y, margin))


@pytest.mark.parametrize("objective", ["reg:squarederror", "count:poisson"])
def test_a_classifier_whose_margins_are_no_log_odds_is_refused(objective):
    X, y = numbers()
    host = classifier(objective=objective).fit(X, y > 2)
    for attempt in (lambda: ternplug.wrap(host).fit(X, y > 2), lambda: ternplug.rewrite(host)):
        with pytest.raises(ternplug.UnsupportedConfigError, match=f"{objective}.*no probabilities"):
            attempt()


@pytest.mark.parametrize(
    "parameters", [{"objective": "binary:hinge"}, {"objective": "multi:softmax", "num_class": 2}]
)
def test_a_regressor_that_predicts_classes(parameters):
    X, y = numbers()
    host = regressor(**parameters).fit(X, y > 2)
    assert_array_equal(ternplug.rewrite(host).predict(X), host.predict(X))
    with pytest.raises(ternplug.UnsupportedConfigError, match="wrap an XGBClassifier"):
        ternplug.wrap(host).fit(X, y > 2)


def test_the_export_says_when_it_predicts_positions_for_labels(recwarn):
    X, y = numbers()
    ternplug.wrap(classifier()).fit(X, y > 2).to_host()
    assert not recwarn.list
    model = ternplug.wrap(classifier()).fit(X, 1 + (y > 2))
    with pytest.warns(TernplugWarning, match="gives 0, 1 for 1, 2"):
        native = model.to_host()
    assert_array_equal(model.classes_[native.predict(X)], model.predict(X))


def test_the_export_does_not_take_a_categorys_code_for_missing():
    X, y = mixed()
    model = ternplug.wrap(regressor(missing=0)).fit(X, y)
    native = model.to_host()
    assert_allclose(native.predict(model.to_host_input(X)), model.predict(X), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("early_stopping_rounds", "10"),
        ("callbacks", ["stop"]),
        ("missing", "?"),
        ("monotone_constraints", 0.5),
        ("interaction_constraints", 3),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_by_name(name, value):
    X, y = numbers()
    with pytest.raises(ValueError, match=f"^{name}"):
        ternplug.wrap(regressor(**{name: value})).fit(X, y, eval_set=[(X, y)])
