"""Models of every kind, each with rows that are hard to score."""

from functools import cache

import numpy as np
import pandas as pd

import ternplug
from tests.hosts import classifier, regressor

N = 700


def rows(seed):
    rng = np.random.default_rng(seed)
    when = pd.Timestamp("2019-06-01", tz="Europe/London") + pd.to_timedelta(
        rng.integers(40_000, size=N), "h"
    )
    X = pd.DataFrame(
        {
            "x": np.where(rng.random(N) < 0.1, np.nan, rng.normal(size=N)),
            "debt": np.where(rng.random(N) < 0.1, -999.0, rng.integers(9, size=N)),
            "job": rng.choice(
                ["a", "b", "größe", "", "?", "None", None, *[f"j{seed}"] * bool(seed)], N
            ),
            "shop": pd.Categorical(rng.integers(20 + 3 * seed, size=N)),
            "owns": rng.random(N) < 0.5,
            "when": pd.Series(when).where(rng.random(N) > 0.03),
            "wait": pd.to_timedelta(rng.integers(5000, size=N), "s"),
            "exposure": rng.normal(0, 0.3, N),
        }
    )
    shop, job = X.shop.astype(int), X.job.isin(["a", "?"])
    signal = (
        X.x.fillna(1)
        + (X.debt % 3) / 2
        + 2 * (job ^ (shop % 2 == 0))
        + X.owns
        + (X.wait.dt.seconds > 2000)
    )
    calendar = (
        (when.day_of_week > 4) * 1
        + (when.hour > 8)
        + (when.day > 15)
        + (when.day_of_year > 59)
        + (when.month % 4 == 0)
    )
    return X.astype({"shop": int}), (signal + calendar).to_numpy() - 5 + rng.normal(0, 0.3, N)


(X, Y), (NEW, NEW_Y) = rows(0), rows(1)
NEW.loc[:3, "x"] = [np.inf, -np.inf, 1e300, 1e-300]
WORDS = np.array(["it's", "b", "c"])[np.digitize(Y, [-1, 1])]
QUANTILES = "MultiQuantile:alpha=0.5,0.1,0.9"
SEVERAL = np.column_stack([Y, -Y + X.owns])
KINDS = {
    "oblivious": (classifier("catboost", max_depth=6), Y > 0, {"arity": 3}),
    "nodes": (classifier("xgboost"), WORDS, {}),
    "classes": (classifier("catboost"), WORDS, {}),
    "one against all": (classifier("catboost", "MultiClassOneVsAll"), np.digitize(Y, [-1, 1]), {}),
    "lossguide": (
        regressor("catboost", grow_policy="Lossguide", max_depth=12, max_leaves=60),
        1e6 * Y,
        {},
    ),
    "quantiles": (regressor("catboost", QUANTILES), Y, {}),
    "normal": (regressor("catboost", "RMSEWithUncertainty"), Y, {}),
    "counts": (regressor("xgboost", "count:poisson"), np.exp(Y / 3).round(), {}),
    "shares": (regressor("xgboost", "reg:logistic"), 1 / (1 + np.exp(-Y)), {}),
    "labels": (classifier("xgboost"), (SEVERAL > 0).astype(int), {}),
    "several": (regressor("catboost", "MultiRMSE"), SEVERAL, {}),
    "best": (regressor("catboost", n_estimators=6), Y, {"mode": "best"}),
    "additive": (
        classifier("catboost"),
        np.where(Y > 0, "late", "ok"),
        {"mode": "additive", "pairs": 2},
    ),
    "page": (
        regressor("xgboost", "count:poisson"),
        np.exp(Y / 3).round(),
        {"mode": "additive", "max_bands": 25},
    ),
    "constant": (regressor("xgboost"), np.full(N, 2.5), {}),
}


@cache
def fitted(kind):
    config, y, options = KINDS[kind]
    roles = {"offset": "exposure"} if kind in ("counts", "page") else {}
    model = ternplug.wrap(config, missing_values=[-999, "?"], **options)
    model.fit(X, y, cat_features=["shop"], **roles)
    return model.calibrate(NEW, NEW_Y) if kind == "quantiles" else model
