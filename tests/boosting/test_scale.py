"""Every loss learns targets of every size."""

import catboost
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from sklearn.metrics import mean_tweedie_deviance, r2_score

import ternplug
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives import pointwise
from ternplug.objectives.constant import best_constant
from ternplug.objectives.robust import SecantHessian, SquaredLogError
from tests.hosts import both_hosts, classifier, regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 2))
SIGNAL = 0.4 * X[:, 0] + 0.2 * (X[:, 1] > 0) + RNG.normal(0, 0.05, 800)
TRAIN, TEST = slice(600), slice(600, None)

LOSSES = {
    "catboost": (
        "RMSE MAE Quantile:alpha=0.6 MAPE RMSPE Huber:delta=1 Poisson Tweedie:variance_power=1.5 "
        "Expectile:alpha=0.6 Lq:q=1.2 Lq:q=3 LogCosh LogLinQuantile MultiQuantile:alpha=0.5,0.9 "
        "RMSEWithUncertainty MultiRMSE MultiRMSEWithMissingValues SurvivalAft"
    ),
    "xgboost": (
        "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror "
        "reg:quantileerror count:poisson reg:gamma reg:tweedie survival:aft"
    ),
}
OF_TWO_COLUMNS = ("MultiRMSE", "MultiRMSEWithMissingValues", "SurvivalAft", "survival:aft")
OF_LOGARITHMS = ("LogLinQuantile", "SurvivalAft")
TARGETS = {
    **{f"{size:g} times": size * np.exp(SIGNAL) for size in (1e-3, 1, 1e3, 1e9)},
    **{f"near {size:g}": size * (1 + SIGNAL / 1000) for size in (1e-3, 1e3)},
    "1e9 plus": 1e9 + SIGNAL,
}


def fit_and_predict(config, loss, y, **arguments):
    y = np.column_stack([y, y]) if loss in OF_TWO_COLUMNS else y
    predicted = ternplug.wrap(config).fit(X[TRAIN], y[TRAIN], **arguments).predict(X[TEST])
    predicted = predicted.reshape(len(predicted), -1)[:, 0]
    return np.exp(predicted) if loss in OF_LOGARITHMS else predicted


@pytest.mark.parametrize("rate", [0.2, None])
@pytest.mark.parametrize(
    ("host", "loss"), [(host, loss) for host in LOSSES for loss in LOSSES[host].split()]
)
def test_a_loss_learns_at_every_scale(host, loss, rate):
    if loss == "RMSPE" and catboost.__version__ in ("1.2.8", "1.2.9"):
        pytest.skip("this CatBoost has no RMSPE")
    extra = {"quantile_alpha": 0.6} if loss == "reg:quantileerror" else {}
    config = regressor(host, loss, n_estimators=60, learning_rate=rate, **extra)
    scores = {
        name: r2_score(y[TEST], fit_and_predict(config, loss, y)) for name, y in TARGETS.items()
    }
    assert min(scores.values()) > 0.85, scores


@pytest.mark.parametrize(
    ("host", "loss", "given"),
    [
        ("catboost", "Huber:delta=1", {}),
        ("catboost", "MAE", {"monotone_constraints": [1, 0]}),
        ("catboost", "LogCosh", {"leaf_estimation_method": "Newton"}),
        ("catboost", "RMSE", {"grow_policy": "Depthwise"}),
        ("catboost", "Tweedie:variance_power=1.2", {"l2_leaf_reg": 3}),
        ("xgboost", "reg:pseudohubererror", {"reg_lambda": 1, "min_child_weight": 1}),
        ("xgboost", "count:poisson", {}),
    ],
)
@pytest.mark.parametrize("size", [1e-3, 1e7])
def test_targets_that_are_half_zeros_are_learned_under_other_settings(host, loss, given, size):
    y = size * (SIGNAL - 0.1).clip(min=0)
    assert r2_score(y[TEST], fit_and_predict(regressor(host, loss, **given), loss, y)) > 0.85


@pytest.mark.parametrize(
    ("host", "loss"), [("catboost", "Huber:delta=1"), ("xgboost", "reg:pseudohubererror")]
)
def test_a_robust_loss_stays_robust_on_large_targets(host, loss):
    clean = 1e5 * np.exp(SIGNAL)
    y = np.where(np.arange(800) % 20 == 0, 1000 * clean, clean)
    errors = fit_and_predict(regressor(host, loss), loss, y) - clean[TEST]
    assert np.median(np.abs(errors)) < 0.15 * clean.std()


@pytest.mark.parametrize(("host", "loss"), [("catboost", "Poisson"), ("xgboost", "count:poisson")])
@pytest.mark.parametrize("mode", ["fast", "best"])
def test_large_counts_are_learned_beside_an_offset(host, loss, mode):
    exposure = np.linspace(0.1, 2, 800)
    rate = 5e4 * np.exp(SIGNAL)
    model = ternplug.wrap(regressor(host, loss), mode=mode)
    model.fit(X, rate * exposure, offset=np.log(exposure))
    assert r2_score(rate, model.predict(X, offset=np.zeros(800))) > 0.9


def test_weights_that_sum_to_one_give_the_model_of_equal_weights():
    host = "xgboost"
    plain = ternplug.wrap(classifier(host)).fit(X, SIGNAL > 0)
    light = ternplug.wrap(classifier(host)).fit(X, SIGNAL > 0, sample_weight=np.full(800, 2.0**-10))
    np.testing.assert_allclose(light.predict_margin(X), plain.predict_margin(X), atol=1e-4)


def test_rare_counts_keep_the_hosts_limits():
    y = RNG.poisson(0.02, 800)
    model = ternplug.wrap(regressor("xgboost", "count:poisson")).fit(X, y)
    assert "reg_lambda" not in set(model.settings_["name"])


@given(power=st.floats(-3, 9), seed=st.integers(0, 99), number=st.integers(0, 3))
def test_the_best_constant_is_as_good_as_a_numeric_search(power, seed, number):
    rng = np.random.default_rng(seed)
    targets = Targets(10**power * rng.lognormal(size=50), rng.uniform(0.5, 2, 50))
    objective, to_margin = [
        (pointwise.poisson(), np.log),
        (pointwise.tweedie(1.5), np.log),
        (SecantHessian(pointwise.huber(1.0)), np.asarray),
        (SquaredLogError(), np.asarray),
    ][number]

    def loss(constant):
        return objective.excess_loss(np.full((1, 50), constant), targets, Workers())

    ends = to_margin([targets.values.min(), targets.values.max()])
    searched = minimize_scalar(loss, bounds=ends, options={"xatol": 1e-9 * np.ptp(ends)})
    assert loss(best_constant(objective, targets, None, np.zeros(1))[0]) < 1.001 * searched.fun


@pytest.mark.parametrize(
    ("objective", "power"),
    [(pointwise.poisson(), 1), (pointwise.tweedie(1.3), 1.3), (pointwise.gamma(), 2)],
)
def test_the_excess_loss_is_half_the_deviance(objective, power):
    y = np.exp(SIGNAL) * ((X[:, 1] > -1) | (power == 2))
    excess = objective.excess_loss(X[None, :, 0], Targets(y, np.ones(800)), Workers())
    assert 2 * excess == pytest.approx(mean_tweedie_deviance(y, np.exp(X[:, 0]), power=power))


def test_the_gradient_of_the_squared_log_error_is_its_slope_even_below_minus_one():
    objective, targets = SquaredLogError(typical=5.0), Targets(np.array([3.0]), np.ones(1))
    for margin in (-4.0, -0.5, 2.0, 40.0):
        ahead, behind = (
            objective.loss(np.array([[margin + step]]), targets, Workers())
            for step in (1e-6, -1e-6)
        )
        gradient = objective.unweighted_derivatives(np.array([margin]), targets).gradient
        assert gradient.item() == pytest.approx((ahead - behind) / 2e-6, rel=1e-5)


@pytest.mark.parametrize(
    ("host", "loss"),
    [
        ("catboost", "Huber:delta=1"),
        ("catboost", "Lq:q=1"),
        ("catboost", "MAE"),
        ("xgboost", "reg:absoluteerror"),
        ("xgboost", "reg:pseudohubererror"),
    ],
)
@pytest.mark.parametrize("n_claims", [4, 40])
def test_a_robust_loss_stays_at_zero_where_few_targets_are_not(host, loss, n_claims):
    y = np.where(np.arange(800) < n_claims, 1e4 * np.exp(SIGNAL), 0.0)
    model = ternplug.wrap(regressor(host, loss, learning_rate=0.3)).fit(X, y)
    assert np.abs(model.predict(X) - y).mean() < 1.03 * y.mean()


@both_hosts
@pytest.mark.parametrize("shift", [-15, 8])
def test_classes_are_learned_beside_an_offset_that_is_far_from_their_log_odds(host, shift):
    y, offset = SIGNAL > 0.4, np.full(800, float(shift))
    model = ternplug.wrap(classifier(host)).fit(X, y, offset=offset)
    assert model.score(X, y, offset=offset) > 0.95
