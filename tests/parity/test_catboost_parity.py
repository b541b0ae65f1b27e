"""Binary reference mode against the real CatBoost."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from scipy.special import expit, softmax
from sklearn.metrics import log_loss

import ternplug
from ternplug.data.frames import read_table
from ternplug_catboost import HOST
from tests.catboost.training import (
    CATEGORICAL,
    DETERMINISTIC,
    QUIET,
    assert_same_margins,
    fit_both,
    generated,
)
from tests.parity.catboost_ties import first_fork
from tests.tables import real_table

pytestmark = pytest.mark.filterwarnings("ignore:missing values in columns that had none")

N_TRAIN, N_NEW = 1500, 500
HUNDRED_TREES = DETERMINISTIC | {"iterations": 100, "learning_rate": 0.1, "depth": 4}
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3.0, N_TRAIN)
OTHER_REGRESSION_LOSSES = [
    "MAE",
    "Quantile:alpha=0.2",
    "MAPE",
    "Huber:delta=3",
    "Poisson",
    "Tweedie:variance_power=1.5",
    "Expectile:alpha=0.3",
    "Lq:q=2.2",
    "Lq:q=1.5",
    "LogLinQuantile:alpha=0.7",
]


def check_on_real_table(name, *, categories=False, weights=None, **parameters):
    X, y, categorical = real_table(name, N_TRAIN + N_NEW)
    if categories:
        X[categorical] = X[categorical].fillna("nan")
    else:
        X, categorical = X.drop(columns=categorical), None
    kind = CatBoostClassifier
    if name in ("ames", "employee_salaries"):
        kind, y = CatBoostRegressor, y / 1e5
    estimator = kind(**HUNDRED_TREES | parameters)
    arguments = {"cat_features": categorical, "sample_weight": weights}
    assert_same_margins(*fit_both(estimator, X[:N_TRAIN], y[:N_TRAIN], **arguments), X)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("score", ["Cosine", "L2"])
@pytest.mark.parametrize(
    ("table", "loss"),
    [
        ("adult", "Logloss"),
        ("hmeq", "CrossEntropy"),
        ("ames", "RMSE"),
        ("shelter_outcomes", "MultiClass"),
    ],
)
def test_main_losses_and_scores(table, loss, score, weights):
    parameters = {"loss_function": loss, "score_function": score}
    if loss == "MultiClass":  # this table has no numeric columns
        parameters |= {"categories": True, "one_hot_max_size": 50, "ignored_features": [3, 4]}
    check_on_real_table(table, weights=weights, **parameters)


@pytest.mark.parametrize("loss", OTHER_REGRESSION_LOSSES)
def test_other_regression_losses(loss):
    check_on_real_table("ames", weights=WEIGHTS, loss_function=loss, depth=3)


@pytest.mark.parametrize(
    "parameters",
    [
        {"nan_mode": "Min"},
        {"nan_mode": "Max"},
        {"leaf_estimation_iterations": 5},
        {"leaf_estimation_iterations": 3, "leaf_estimation_method": "Gradient"},
        {"boost_from_average": True, "l2_leaf_reg": 0.7},
        {"auto_class_weights": "SqrtBalanced", "border_count": 1000},
        {"loss_function": "Focal:focal_alpha=0.3;focal_gamma=2"},
        {"loss_function": "MultiClassOneVsAll"},
        {"loss_function": "MultiClass", "leaf_estimation_iterations": 3},
    ],
    ids=str,
)
def test_missing_values_and_leaf_steps(parameters):
    check_on_real_table("hmeq", weights=WEIGHTS, **parameters)


@pytest.mark.parametrize(
    ("table", "parameters"),
    [
        ("adult", {}),
        ("amazon", {}),
        ("hmeq", {"one_hot_max_size": 10}),
        ("bank", {"one_hot_max_size": 4, "model_size_reg": 3}),
        ("employee_salaries", {"weights": WEIGHTS}),
        ("employee_salaries", {"ctr_target_border_count": 3}),
    ],
)
def test_categorical_columns(table, parameters):
    check_on_real_table(table, categories=True, **parameters)


@pytest.mark.parametrize(
    ("target", "parameters"),
    [
        ("binary", {}),
        ("soft", {"loss_function": "CrossEntropy"}),
        ("classes", {}),
        ("classes", {"loss_function": "MultiClassOneVsAll"}),
        ("classes", {"simple_ctr": "Buckets"}),
        ("classes", {"simple_ctr": "BinarizedTargetMeanValue"}),
        (
            "binary",
            {"simple_ctr": ["Borders:Prior=-1:Prior=2:CtrBorderCount=7", "Counter:Prior=3"]},
        ),
        ("number", {"simple_ctr": "Buckets:TargetBorderCount=2:TargetBorderType=Median"}),
        ("number", {"loss_function": "LogCosh"}),
        ("number", {"loss_function": "MAE", "leaf_estimation_method": "Gradient"}),
    ],
    ids=str,
)
def test_generated_table_with_unseen_categories(target, parameters):
    X, y = generated(1000, target=target)
    X.loc[950:, CATEGORICAL] = "unseen"
    kind = CatBoostRegressor if target == "number" else CatBoostClassifier
    estimator = kind(**HUNDRED_TREES | {"iterations": 30, "depth": 3} | parameters)
    assert_same_margins(*fit_both(estimator, X[:800], y[:800], cat_features=CATEGORICAL), X)


def test_ordered_statistics_of_five_classes():
    """Two priors often divide the training rows alike. Such a tie shows only on new rows."""
    X, y, categorical = real_table("shelter_outcomes", N_TRAIN)
    X[categorical] = X[categorical].fillna("nan")
    host, ours = fit_both(CatBoostClassifier(**HUNDRED_TREES), X, y, cat_features=categorical)
    expected = host.evals_result_["learn"]["MultiClass"]
    np.testing.assert_allclose(ours.evals_result_["learn"]["MultiClass"], expected, atol=1e-12)


def fork_of(host, ours, X, y, weights, score):
    """Where two classifiers first part, after a check that they agree up to there."""
    stages = [None, *host.staged_predict(X, prediction_type="RawFormulaVal")]

    def gradient_at(stage):
        margin = stages[stage] if stage else np.zeros_like(stages[1])
        if margin.ndim == 1:
            return weights * (expit(margin) - y)[None]
        return weights * (softmax(margin, axis=1) - np.eye(margin.shape[1])[y]).T

    table, l2 = read_table(X, ours.ensemble_.schema), 3 * weights.mean()
    fork = first_fork(
        HOST.import_model(host), ours.ensemble_, table, gradient_at, weights, l2, score
    )
    n_shared = host.tree_count_ if fork is None else fork.stage
    our_stages = list(ours.staged_predict_margin(X))
    np.testing.assert_allclose(our_stages[:n_shared], stages[1 : n_shared + 1], atol=1e-9)
    return fork


def is_tie(fork):
    return fork.our_score == pytest.approx(fork.host_score, rel=1e-9)


def test_tiny_tables_agree_or_first_part_at_a_tie():
    forks = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.integers(rng.integers(2, 9, 4), size=(rng.integers(12, 60), 4)).astype(float)
        X[:, 3] = -X[:, 2]  # the same divisions, summed in the opposite order
        y = np.append([0, 1], X[2:, 0] + 2 * rng.normal(size=len(X) - 2) > 1.5).astype(int)
        y[2:] += (X[2:, 1] > 0) * (seed % 3 == 0)
        score = ("Cosine", "L2")[seed % 2]
        parameters = HUNDRED_TREES | {"iterations": 8, "depth": 3, "score_function": score}
        models = fit_both(CatBoostClassifier(**parameters), X, y)
        forks.append(fork_of(*models, X, y, np.ones(len(y)), score))
    assert [fork for fork in forks if fork and not is_tie(fork)] == []


def test_a_worse_split_is_not_taken_for_a_tie():
    X, y = generated(categorical=False)
    parameters = HUNDRED_TREES | {"iterations": 2}
    host, _ = fit_both(CatBoostClassifier(**parameters), X, y)
    _, ours = fit_both(CatBoostClassifier(**parameters), X.assign(age=0.0), y)
    fork = fork_of(host, ours, X, y, np.ones(len(y)), "Cosine")
    assert fork.our_score < 0.9 * fork.host_score


@pytest.mark.parametrize("score", ["Cosine", "L2"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"grow_policy": "Depthwise", "depth": 3},
        {"grow_policy": "Depthwise", "depth": 5, "min_data_in_leaf": 300},
        {"grow_policy": "Lossguide", "depth": 8, "max_leaves": 10, "min_data_in_leaf": 100},
        {"grow_policy": "Lossguide", "depth": 3, "max_leaves": 6},
    ],
    ids=str,
)
def test_node_by_node_trees(parameters, score):
    X, y = generated(N_TRAIN, categorical=False)
    parameters = HUNDRED_TREES | {"iterations": 25, "score_function": score} | parameters
    _, ours = fit_both(CatBoostClassifier(**parameters), X, y, sample_weight=WEIGHTS)
    # Any rsm below 1 keeps CatBoost from subtracting histograms. Depthwise, with small nodes that
    # are left unsplit, it otherwise subtracts from the wrong one.
    host = CatBoostClassifier(**parameters, rsm=1 - 1e-7).fit(X, y, sample_weight=WEIGHTS)
    fork = fork_of(host, ours, X, y, WEIGHTS.astype(np.float32).astype(float), score)
    assert fork is None or is_tie(fork)


@pytest.mark.slow
@pytest.mark.parametrize(
    "parameters",
    [
        {"iterations": 200, "learning_rate": 0.06},  # long enough for all of CatBoost's defaults
        {"bootstrap_type": "Bayesian", "bagging_temperature": 2},
        {"bootstrap_type": "Bernoulli", "subsample": 0.5, "rsm": 0.5},
    ],
    ids=str,
)
def test_with_randomness_the_loss_is_within_seed_noise(parameters):
    X, y, categorical = real_table("adult", 6000)
    X[categorical] = X[categorical].fillna("nan")
    losses = []
    for seed in range(5):
        settings = QUIET | {"iterations": 60, "learning_rate": 0.15, "depth": 4} | parameters
        estimator = CatBoostClassifier(**settings, random_seed=seed)
        models = fit_both(estimator, X[:2000], y[:2000], cat_features=categorical)
        losses.append([log_loss(y[2000:], model.predict_proba(X[2000:])) for model in models])
    (host, ours), spread = np.mean(losses, axis=0), np.std(losses, axis=0, ddof=1)
    assert abs(ours - host) < 3 * np.sqrt(np.square(spread).sum() / len(losses))
    assert spread.max() < 0.02 * host


def test_outside_the_conditions_one_warning_names_what_stands_in_the_way():
    X, y = generated()
    model = ternplug.wrap(
        CatBoostClassifier(200, depth=1, rsm=0.5, **QUIET), arity=2, mode="reference"
    )
    with pytest.warns(ternplug.TernplugWarning) as caught:
        model.fit(X, y)
    assert [str(warning.message).partition("because of ")[2] for warning in caught] == [
        "bootstrap_type='MVS', random_strength=1, rsm=0.5, "
        "leaf_estimation_backtracking='AnyImprovement', has_time=False, max_ctr_complexity=4"
    ]


@pytest.mark.filterwarnings("error")
def test_inside_the_conditions_there_is_no_warning():
    estimator = CatBoostClassifier(3, **DETERMINISTIC)
    assert ternplug.wrap(estimator, arity=2, mode="reference").fit(*generated()).n_trees_ == 3
