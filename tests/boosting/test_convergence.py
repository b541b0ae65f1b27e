"""A fit that went wrong is an error, and one that was only made short is not."""

import numpy as np
import pytest
import xgboost

import ternplug
import ternplug_xgboost
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
Y = X[:, 0] + RNG.normal(0, 0.3, 400)


@both_hosts
def test_a_fit_that_diverges_is_refused_and_leaves_the_estimator_unfitted(host):
    model = ternplug.wrap(regressor(host, learning_rate=2.6))
    with pytest.raises(ValueError, match=r"diverged.*Lower the learning rate from 2\.6"):
        model.fit(X, Y)
    assert not model.__sklearn_is_fitted__()


def test_the_stages_before_a_divergence_are_kept_if_early_stopping_chose_them():
    schedule = xgboost.callback.LearningRateScheduler(lambda stage: 0.3 if stage < 8 else 3.0)
    config = regressor("xgboost", callbacks=[schedule], early_stopping_rounds=10)
    model = ternplug.wrap(config).fit(X, Y, eval_set=[(X, Y)], verbose=False)
    assert model.score(X, Y) > 0.8


@pytest.mark.parametrize(
    ("host", "loss", "given", "cure"),
    [
        ("xgboost", None, {"base_score": 0, "max_delta_step": 1}, "base_score"),
        (
            "catboost",
            "MAE",
            {"boost_from_average": False, "leaf_estimation_method": "Gradient"},
            "start",
        ),
    ],
)
def test_a_fit_that_stalls_far_from_a_constant_is_refused(host, loss, given, cure):
    with pytest.raises(ValueError, match=f"stalled.*{cure}"):
        ternplug.wrap(regressor(host, loss, **given)).fit(X, Y + 1000)


@both_hosts
@pytest.mark.parametrize("short", [{"n_estimators": 2}, {"learning_rate": 1e-4}, {}])
def test_a_fit_that_is_only_short_of_a_far_start_is_accepted(host, short):
    start = {"base_score": 0} if host == "xgboost" else {"boost_from_average": False}
    model = ternplug.wrap(regressor(host, **start, **short)).fit(X, Y + 1e6)
    assert 0 < model.predict(X).mean() < 1e6


@both_hosts
def test_a_target_that_is_noise_or_almost_one_class_is_accepted(host):
    assert ternplug.wrap(regressor(host)).fit(X, RNG.standard_cauchy(400)).n_trees_ == 50
    assert ternplug.wrap(classifier(host)).fit(X, np.arange(400) == 7).n_trees_ == 50


@pytest.mark.filterwarnings("ignore:.*Dataset is empty")
@pytest.mark.parametrize("mode", ["fast", "reference"])
def test_a_stopping_metric_that_is_never_finite_is_refused_outside_reference_mode(mode):
    config = classifier("xgboost", eval_metric="auc", early_stopping_rounds=3)
    arguments = {"eval_set": [(X[Y > 0], Y[Y > 0] > 0)], "verbose": False}
    if mode == "reference":
        assert ternplug.wrap(config, mode=mode).fit(X, Y > 0, **arguments).n_trees_ == 1
    else:
        with pytest.raises(ValueError, match="'auc' decides when to stop, but is nan"):
            ternplug.wrap(config, mode=mode).fit(X, Y > 0, **arguments)


def test_the_same_holds_for_a_metric_of_catboosts():
    config = classifier("catboost", eval_metric="AUC", early_stopping_rounds=3)
    with pytest.raises(ValueError, match="'AUC' decides when to stop"):
        ternplug.wrap(config).fit(X, Y > 0, eval_set=(X[Y > 0], Y[Y > 0] > 0))


def test_the_same_holds_for_the_mean_of_folds():
    parameters = {"objective": "reg:tweedie", "tweedie_variance_power": 1.0, "nthread": 1}
    with pytest.raises(ValueError, match="decides when to stop"):
        ternplug_xgboost.cv(parameters, xgboost.DMatrix(X, np.exp(Y)), 20, early_stopping_rounds=3)


@pytest.mark.filterwarnings("ignore:.*Dataset is empty")
def test_a_metric_that_is_only_reported_may_be_undefined():
    config = classifier("xgboost", eval_metric=["auc", "logloss"], early_stopping_rounds=3)
    model = ternplug.wrap(config).fit(X, Y > 0, eval_set=[(X[Y > 0], Y[Y > 0] > 0)], verbose=False)
    assert np.isnan(model.evals_result_["validation_0"]["auc"]).all()


@pytest.mark.parametrize(
    ("host", "loss", "given"),
    [
        ("xgboost", None, {"max_delta_step": 1}),
        ("catboost", "MAE", {"leaf_estimation_method": "Gradient"}),
    ],
)
def test_a_fit_whose_steps_never_leave_the_constant_is_refused(host, loss, given):
    with pytest.raises(ValueError, match="steps are too short"):
        ternplug.wrap(regressor(host, loss, **given)).fit(X, 1e5 * Y)


def test_a_good_model_may_be_continued_on_a_batch_too_small_to_move_it():
    first = ternplug.wrap(classifier("xgboost")).fit(X, Y > 0)
    worst = np.argsort(first.predict_margin(X) * np.sign(Y))[:5]
    config = classifier("xgboost", min_child_weight=10)
    assert ternplug.wrap(config).fit(X[worst], Y[worst] > 0, xgb_model=first).score(X, Y > 0) > 0.9


def test_a_price_for_splits_that_leaves_only_a_constant_is_pointed_out():
    with pytest.warns(ternplug.TernplugWarning, match="the model is a constant"):
        ternplug.wrap(regressor("xgboost", gamma=0.1)).fit(X, Y / 1000)
