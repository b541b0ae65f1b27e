"""Every objective against every metric of XGBoost's, with and without weights.

The truth is what XGBoost itself measures on the export, round by round.
"""

from contextlib import suppress
from itertools import product

import numpy as np
import pytest
import xgboost
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from ternplug_xgboost.losses.built_in import OWN_LOSSES
from tests.losses import XGBOOST, rows_for, xgboost_case

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OF_POSITIVES = ["count:poisson", "reg:gamma", "reg:tweedie", "reg:squaredlogerror"]
CASES = XGBOOST | {
    f"{objective} on {target}": xgboost_case(kind, target, objective)
    for kind, target, objectives in [
        (XGBRegressor, "number", ["reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror"]),
        (XGBRegressor, "positive", OF_POSITIVES),
        (XGBRegressor, "share", ["reg:logistic", "binary:logistic"]),
        (XGBClassifier, "clicks", ["binary:logistic", "binary:logitraw", "binary:hinge"]),
        (XGBClassifier, "classes", ["multi:softprob", "multi:softmax"]),
    ]
    for objective in objectives
}
METRICS = [
    "rmse",
    "rmsle",
    "mae",
    "mape",
    "mphe",
    "logloss",
    "error",
    "error@0.3",
    "merror",
    "mlogloss",
    "auc",
    "aucpr",
    "pre",
    "pre@2",
    "ndcg",
    "ndcg@2",
    "ndcg@2-",
    "map",
    "map@2",
    "map-",
    "poisson-nloglik",
    "gamma-nloglik",
    "gamma-deviance",
    "tweedie-nloglik@1.3",
    "cox-nloglik",
    "aft-nloglik",
    "interval-regression-accuracy",
    "quantile",
    "expectile",
    "ams@0.15",
]


def hosts_curve(case, metric, models, stop):
    """XGBoost's value of the metric after each round, given the model up to each."""
    curve = []
    for model in models:
        part = xgboost.Booster({"nthread": 1}, model_file=model)
        part.set_param({k: v for k, v in case.parameters.items() if k != "multi_strategy"})
        part.set_param({"eval_metric": metric, "disable_default_eval_metric": True})
        curve.append(float(part.eval(stop).rpartition(":")[2]))
    return curve


def is_fatal(case, metric, is_weighted):
    """XGBoost itself reads past its arrays for such a pair, so it cannot be asked."""
    if case.ranks and is_weighted:
        return not metric.startswith(("auc", "pre", "ndcg", "map@", "map-")) and metric != "map"
    if case.target == "bounds":  # It has no labels to read.
        return not metric.startswith(("aft", "interval"))
    return case.target in ("several", "labels") and metric.startswith(("ams", "cox"))


def test_the_cases_cover_every_objective():
    assert {case.parameters["objective"] for case in CASES.values()} >= set(OWN_LOSSES)


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        *product(CASES, ["none", "rows or groups"]),
        *((name, "positives") for name in CASES if name.startswith(("binary:log", "labels"))),
    ],
)
def test_each_metric_gives_the_hosts_curve_or_is_refused_as_there(name, weights):
    case = CASES[name]
    rows = (rows_for(case.target, 160, seed, categorical=False) for seed in (0, 1))
    train, stop = (case.container(each, weights == "rows or groups") for each in rows)
    given = {"n_estimators": 2} | ({"scale_pos_weight": 3} if weights == "positives" else {})
    booster = ternplug.wrap(case.config(**given)).fit(train).get_booster()
    models, expected = [booster[:n_rounds].save_raw() for n_rounds in (1, 2)], {}
    for metric in METRICS:
        if not is_fatal(case, metric, weights == "rows or groups"):
            with suppress(xgboost.core.XGBoostError):
                expected[metric] = hosts_curve(case, metric, models, stop)

    def curves(metrics):
        model = ternplug.wrap(case.config(**given, eval_metric=metrics))
        return model.fit(train, eval_set=[stop], verbose=False).evals_result()["validation_0"]

    for metric in (each for each in METRICS if each not in expected):
        with pytest.raises(ValueError, match="XGBoost"):
            curves(metric)
    found = curves([*expected])
    for (metric, curve), own in zip(expected.items(), found.values(), strict=True):
        np.testing.assert_allclose(own, curve, rtol=1e-4, atol=1e-6, err_msg=metric)
