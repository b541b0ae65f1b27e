"""What the tests of CatBoost's training side share."""

import warnings

import numpy as np
import pandas as pd

import ternplug
from ternplug.reading.problems import read_problem
from ternplug_catboost import HOST

QUIET = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
# With these, CatBoost draws no random numbers.
DETERMINISTIC = QUIET | {
    "bootstrap_type": "No",
    "random_strength": 0,
    "leaf_estimation_backtracking": "No",
    "has_time": True,
    "max_ctr_complexity": 1,
}
CATEGORICAL = ["shop", "size"]


def generated(n_rows=600, seed=0, target="binary", categorical=True):
    """Three numeric columns, one with gaps, and two categorical ones."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(12, size=n_rows)
    X = pd.DataFrame(
        {
            "age": rng.normal(size=n_rows),
            "shop": np.char.add("s", shop.astype(str)),
            "debt": np.where(rng.random(n_rows) < 0.1, np.nan, rng.gamma(2.0, size=n_rows)),
            "size": rng.choice(["small", "large"], n_rows),
            "visits": rng.poisson(3.0, n_rows),
        }
    )
    signal = X["age"] + np.sin(shop) - 0.4 * X["debt"].fillna(4) + 0.6 * (X["size"] == "large")
    noisy = (signal + rng.normal(size=n_rows)).to_numpy()
    targets = {
        "binary": (noisy > 0).astype(int),
        "soft": 1 / (1 + np.exp(-noisy)),
        "classes": np.digitize(noisy, [-1.5, 0.0]),
        "number": noisy,
        "positive": np.exp(noisy / 3),
    }
    return X if categorical else X.drop(columns=CATEGORICAL), targets[target]


def plan_of(estimator, X, y=None, **arguments):
    return HOST.plan(read_problem(HOST, HOST.read_fit_call(estimator, X, y, **arguments)))


def fit_both(estimator, X, y=None, **arguments):
    """CatBoost's own model of the config, and ours in binary reference mode."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "predictions will agree with the host's only")
        ours = ternplug.wrap(estimator, arity=2, mode="reference").fit(X, y, **arguments)
    return estimator.fit(X, y, **arguments), ours


def assert_same_margins(host, ours, X, tolerance=1e-6):
    expected = host.predict(X, prediction_type="RawFormulaVal")
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(ours.predict_margin(X), expected, rtol=0, atol=tolerance)
