"""`arity=2, mode="reference"` against XGBoost's `hist` method, on real tables."""

import numpy as np
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from ternplug.errors import TernplugWarning
from tests.parity.xgboost_ties import stages_with_ties
from tests.tables import real_table

N_ROWS, N_NEW, N_STAGES = 1500, 300, 12


def logistic(m, y):
    return expit(m) - y, expit(m) * expit(-m)


def softprob(m, y):
    p = softmax(m, axis=1)
    return p - (y == np.arange(m.shape[1])), 2 * p * (1 - p)


def tweedie(m, y):
    falling, rising = y * np.exp(-0.5 * m), np.exp(0.5 * m)
    return rising - falling, (rising + falling) / 2


def pseudo_huber(m, y):
    root = np.sqrt(1 + (m - y) ** 2)
    return (m - y) / root, root**-3


# For each objective: a table, how its target is scaled to suit, and the derivatives.
OBJECTIVES = {
    "reg:squarederror": ("employee_salaries", lambda y: y, lambda m, y: (m - y, np.ones_like(m))),
    "binary:logistic": ("hmeq", lambda y: y, logistic),
    "multi:softprob": ("shelter_outcomes", lambda y: y.astype("category").cat.codes, softprob),
    "count:poisson": ("ames", lambda y: y // 50_000, lambda m, y: (np.exp(m) - y, np.exp(m + 0.7))),
    "reg:gamma": ("ames", lambda y: y, lambda m, y: (1 - y / np.exp(m), y / np.exp(m))),
    "reg:tweedie": ("employee_salaries", lambda y: (y - 50_000).clip(0) / 10_000, tweedie),
    "reg:pseudohubererror": ("ames", lambda y: y / 200_000, pseudo_huber),
    "reg:absoluteerror": ("ames", lambda y: y / 1000, lambda m, y: (np.sign(m - y), m * 0 + 1)),
    "reg:quantileerror": ("ames", lambda y: y / 1000, lambda m, y: ((m >= y) - 0.25, m * 0 + 1)),
}
SMOOTH = list(OBJECTIVES)[:7]
POLICIES = {"depthwise": {"max_depth": 4}, "lossguide": {"max_depth": 0, "max_leaves": 12}}


def tables(name):
    X, y, categorical = real_table(name, N_ROWS + N_NEW)
    X = X.astype(dict.fromkeys(categorical, "category")).iloc[:, :30]
    return X[:N_ROWS], y[:N_ROWS], X[N_ROWS:], y[N_ROWS:]


def check(objective, *, is_weighted=False, table=None, derive=None, **parameters):
    name, scaled, plain_derive = OBJECTIVES[objective]
    X, y, X_new, _ = tables(table or name)
    kind = XGBClassifier if objective.startswith(("binary", "multi")) else XGBRegressor
    parameters = {"n_estimators": N_STAGES, "max_depth": 4, **parameters}
    host = kind(objective=objective, enable_categorical=True, n_jobs=1, **parameters)
    weights = np.random.default_rng(0).uniform(0.2, 3, N_ROWS) if is_weighted else None
    y = y.astype("category").cat.codes if table else scaled(y)
    tied = stages_with_ties(host, X, y, X_new, derive or plain_derive, weights)
    assert len(tied) <= N_STAGES // 2, "most stages should need no excuse"


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("objective", SMOOTH)
def test_each_objective(objective, policy, is_weighted):
    check(objective, is_weighted=is_weighted, grow_policy=policy, **POLICIES[policy])


@pytest.mark.skipif(not xgboost.__version__.startswith("3.2."), reason="later ones smooth them")
@pytest.mark.parametrize("is_weighted", [False, True])
def test_losses_whose_leaves_are_quantiles(is_weighted):
    check("reg:absoluteerror", is_weighted=is_weighted, max_depth=3)
    check("reg:quantileerror", is_weighted=is_weighted, max_depth=3, quantile_alpha=0.25)


@pytest.mark.parametrize("table", ["adult", "amazon", "kick_sample"])
def test_other_tables_at_the_default_depth(table):
    check("binary:logistic", table=table, max_depth=6)


@pytest.mark.parametrize(
    "parameters",
    [
        {"gamma": 3.0},
        {"reg_lambda": 20.0, "learning_rate": 0.7},
        {"reg_alpha": 2.0},
        {"min_child_weight": 12},
        {"min_child_weight": 0},
        {"max_delta_step": 0.6},
        {"max_delta_step": 0.6, "reg_alpha": 1.0},
        {"max_leaves": 7},
        {"max_bin": 16},
        {"max_bin": 1000},
        {"base_score": 0.6},
        {"max_cat_to_onehot": 100},
        {"max_cat_to_onehot": 1, "max_cat_threshold": 3},
        {"interaction_constraints": [["LOAN", "DEBTINC", "JOB"], ["DEBTINC", "CLAGE", "DELINQ"]]},
    ],
    ids=str,
)
def test_each_parameter(parameters):
    check("binary:logistic", **parameters)


def test_scale_pos_weight():
    def weighted(m, y):
        return np.where(y == 1, 4, 1) * np.array(logistic(m, y))

    check("binary:logistic", derive=weighted, scale_pos_weight=4, is_weighted=True)


def test_a_difference_that_is_no_tie_is_caught(monkeypatch):
    monkeypatch.setattr("ternplug_xgboost.training.planning._MIN_GAIN", 5.0)
    with pytest.raises(AssertionError, match="unmatched gains"):
        check("binary:logistic")


def test_with_sampling_the_loss_is_within_the_hosts_seed_noise():
    X, y, X_new, y_new = tables("hmeq")
    sampling = {"subsample": 0.8, "colsample_bytree": 0.8, "colsample_bynode": 0.8}
    ours, theirs = [], []
    for seed in range(5):
        host = XGBClassifier(
            n_estimators=25, max_depth=4, enable_categorical=True, n_jobs=1, random_state=seed
        ).set_params(**sampling)
        with pytest.warns(TernplugWarning, match=r"subsample=0\.8, colsample_bytree=0\.8"):
            model = ternplug.wrap(host, arity=2, mode="reference").fit(X, y)
        ours.append(log_loss(y_new, model.predict_proba(X_new)))
        theirs.append(log_loss(y_new, host.fit(X, y).predict_proba(X_new)))
    assert abs(np.mean(ours) - np.mean(theirs)) < 2 * np.std(theirs, ddof=1)
