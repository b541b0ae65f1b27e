"""Every loss against every metric of CatBoost's, under each kind of weight.

The truth is CatBoost's own fit: whether it takes the pair, and then its curve.
"""

import catboost
import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostError, CatBoostRegressor, Pool

import ternplug
from ternplug_catboost.losses.built_in import _DEFINITIONS
from ternplug_catboost.losses.metrics import _CRASHING_METRICS
from tests.catboost.training import DETERMINISTIC
from tests.losses import CATBOOST, catboost_case, rows_for

pytestmark = pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")

REGRESSIONS = ["RMSE", "MAE", "Quantile:alpha=0.3", "Huber:delta=1", "Expectile:alpha=0.3"]
REGRESSIONS += ["Lq:q=3", "LogCosh"]
OF_POSITIVES = ["MAPE", "Poisson", "Tweedie:variance_power=1.5", "LogLinQuantile", "RMSPE"]
CASES = CATBOOST | {
    loss: catboost_case(kind, target, loss)
    for kind, target, losses in [
        (CatBoostRegressor, "number", REGRESSIONS),
        (CatBoostRegressor, "positive", OF_POSITIVES),
        (CatBoostClassifier, "clicks", ["Logloss", "Focal:focal_alpha=0.3;focal_gamma=2"]),
        (CatBoostClassifier, "share", ["CrossEntropy"]),
        (CatBoostClassifier, "classes", ["MultiClass", "MultiClassOneVsAll"]),
    ]
    for loss in losses
}
# Values for the parameters that have no default.
REQUIRED = {
    **{"Huber": "delta=1", "Lq": "q=3", "Tweedie": "variance_power=1.3", "F": "beta=2"},
    **{"Expectile": "alpha=0.4", "NumErrors": "greater_than=0.5", "AverageGain": "top=2"},
    **{"Focal": "focal_alpha=0.3;focal_gamma=2", "MultiQuantile": "alpha=0.9,0.1,0.5"},
}
NAMES = {
    getattr(catboost.metrics, name)._underlying_metric_name for name in catboost.metrics.__all__
}
METRICS = [f"{name}:{REQUIRED[name]}" if name in REQUIRED else name for name in sorted(NAMES)]
METRICS += ["AUC:type=Ranking", "AUC:type=OneVsAll", "QueryAUC:type=Ranking", "NDCG:top=2;type=Exp"]
METRICS += ["AUC:use_weights=true", "NDCG:use_weights=false", "Quantile:alpha=0.2"]
SHORT = DETERMINISTIC | {"iterations": 2, "learning_rate": 0.3, "depth": 2, "border_count": 16}


def pool_of(case, weights, seed):
    X, y, of_groups, queries = rows_for(case.target, 160, seed, categorical=False)
    if case.target == "gaps":  # CatBoost does not hand out the group weights of such a Pool.
        return Pool(X, y, weight=None if weights == "none" else of_groups)
    pool = Pool(X, y / 3 if case.target == "grades" else y, group_id=queries)
    if "rows" in weights:
        pool.set_weight(np.random.default_rng(seed).uniform(0.3, 3, len(y)))
    return pool.set_group_weight(of_groups) if "groups" in weights else pool


def hosts_refusal(config, train, stop):
    try:
        config.fit(train, eval_set=stop)
    except CatBoostError as error:
        return str(error)
    return None


def is_fatal(metric, loss):
    """CatBoost itself may abort on such a pair, so it cannot be asked."""
    is_listed = metric.partition(":")[0] in _CRASHING_METRICS.get(loss.partition(":")[0], ())
    return is_listed and "Ranking" not in metric


def test_the_cases_cover_every_loss():
    assert {loss.partition(":")[0] for loss in CASES} == set(_DEFINITIONS)


@pytest.mark.parametrize("loss", CASES)
def test_each_metric_gives_the_hosts_curve_or_is_refused_as_there(loss):
    case, given = CASES[loss], SHORT | {"loss_function": loss, "use_best_model": False}
    train, stop = (pool_of(case, "groups", seed) for seed in (0, 1))
    if hosts_refusal(case.kind(**given), train, stop):
        pytest.skip("this CatBoost has no such loss")
    taken = []
    for metric in METRICS:
        config = case.kind(**given, eval_metric=metric)
        refusal = "fatal" if is_fatal(metric, loss) else hosts_refusal(config, train, stop)
        if refusal is None:
            taken.append(metric)
        elif "invalid float value" not in refusal:  # That is CatBoost failing to save a NaN.
            with pytest.raises(ternplug.UnsupportedConfigError):
                ternplug.wrap(config).fit(train, eval_set=stop)

    has_classes = case.target in ("clicks", "classes") and "Focal" not in loss
    wrong = {}
    for weights in ["none", "rows", "groups", "rows and groups", *["classes"] * has_classes]:
        changes = {"custom_metric": [m for m in taken if weights != "none" or "use_" not in m]}
        if weights == "classes":
            changes["class_weights"] = [1, 4, 2][: 3 if case.target == "classes" else 2]
        wrong[weights] = differences(case.kind(**given | changes), case, weights)
    assert not any(wrong.values()), str(wrong)


def differences(host, case, weights):
    train, stop = (pool_of(case, weights, seed) for seed in (0, 1))
    ours = ternplug.wrap(host, arity=2, mode="reference").fit(train, eval_set=stop)
    expected = host.fit(train, eval_set=stop).evals_result_
    if host.get_params()["loss_function"] == "YetiRank":  # Its pairs are random, so trees differ.
        export, names = ours.to_host(), expected["validation"]
        curves = {name: export.eval_metrics(stop, [name]).popitem()[1] for name in names}
        expected = {"validation": curves}
    wrong = []
    for rows, curves in expected.items():
        wrong += curves.keys() ^ ours.evals_result_[rows].keys()
        for name, curve in curves.items():
            found = ours.evals_result_[rows].get(name, curve)
            if not np.allclose(found, curve, rtol=2e-3, atol=1e-4, equal_nan=True):
                wrong.append(f"{name} on {rows}: {found[-1]:.4g}, not {curve[-1]:.4g}")
    if weights != "none" and case.target in ("labels", "shares"):  # CatBoost's own are wrong.
        return [each for each in wrong if not each.startswith(("Multi", "Accuracy:use_weights=f"))]
    return wrong
