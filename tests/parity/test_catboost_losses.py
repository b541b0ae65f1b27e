"""Intervals, several targets, survival and ranking against the real CatBoost."""

import warnings

import catboost
import numpy as np
import pytest
from catboost import CatBoostRanker, CatBoostRegressor, Pool

import ternplug
import ternplug_catboost
from tests.catboost.training import DETERMINISTIC, assert_same_margins, fit_both
from tests.losses import CATBOOST, catboost_case, rows_for

EXACT = {name: case for name, case in CATBOOST.items() if name != "YetiRank"} | {
    loss: catboost_case(kind, target, loss)
    for kind, target, loss in [
        (CatBoostRegressor, "bounds with -1", "SurvivalAft:dist=Logistic;scale=1.2"),
        (CatBoostRegressor, "bounds with -1", "SurvivalAft:dist=Extreme;scale=2"),
        (CatBoostRanker, "grades", "QuerySoftMax:beta=0.5;lambda=0.1"),
    ]
}
HAS_RMSPE = catboost.__version__ not in ("1.2.8", "1.2.9")


def check(case, *, n_rows=480, is_weighted=True, categorical=False, **parameters):
    """Margins on new rows, and every recorded metric."""
    train, new = (rows_for(case.target, n_rows, seed, categorical) for seed in (0, 1))
    config = case.config(**DETERMINISTIC | {"use_best_model": False} | parameters)
    pools = (case.container(rows, is_weighted) for rows in (train, new))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CatBoost does not hand out the timestamps")
        host, ours = fit_both(config, next(pools), eval_set=next(pools))
    margins = host.predict(new.X) if case.ranks else host.predict(new.X, "RawFormulaVal")
    assert np.ptp(margins) > 0.01
    np.testing.assert_allclose(ours.predict_margin(new.X), margins, rtol=0, atol=1e-5)
    np.testing.assert_allclose(ours.predict(new.X), host.predict(new.X), rtol=1e-4, atol=1e-5)
    assert ours.evals_result_["validation"].keys() == host.evals_result_["validation"].keys()
    # With weights, CatBoost's own metrics of several labels are wrong.
    is_comparable = not (is_weighted and case.target in ("labels", "shares"))
    for name, values in host.evals_result_["validation"].items() if is_comparable else ():
        np.testing.assert_allclose(
            ours.evals_result_["validation"][name], values, rtol=1e-4, err_msg=name
        )
    return host, ours, new


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", EXACT)
def test_each_loss(name, is_weighted):
    check(EXACT[name], is_weighted=is_weighted)


@pytest.mark.parametrize("name", EXACT)
def test_each_loss_with_statistics(name):
    check(EXACT[name], categorical=True)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("PairLogit", "Gradient"),
        ("PairLogit", "Newton"),
        ("QuerySoftMax", "Newton"),
        ("MultiLogloss", "Newton"),
    ],
)
def test_several_leaf_steps(name, method):
    check(EXACT[name], leaf_estimation_method=method, leaf_estimation_iterations=3)


def test_cox_at_a_larger_size_where_catboost_is_right():
    check(EXACT["Cox"], n_rows=12_000)


def test_cox_has_the_right_leaves_where_catboost_does_not():
    X, y, *_ = rows_for("signed times", 3000, categorical=False)
    config = EXACT["Cox"].config(**DETERMINISTIC | {"n_estimators": 1, "learning_rate": 1})
    with pytest.warns(ternplug.TernplugWarning, match="wrong leaves for Cox on 3,000 rows"):
        ours = ternplug.wrap(config, arity=2, mode="reference").fit(X, y).predict(X)
    order = np.argsort(abs(y), kind="stable")
    events, at_risk = y[order] > 0, np.arange(3000.0, 0, -1)
    first, second = np.cumsum(events / at_risk), np.cumsum(events / at_risk**2)
    values, leaves = np.unique(ours[order], return_inverse=True)
    expected = np.bincount(leaves, events - first) / (np.bincount(leaves, first - second) + 3)
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert abs(config.fit(X, y).predict(X) - ours).max() > 0.1


@pytest.mark.parametrize(
    ("name", "metrics"),
    [
        (
            "QueryRMSE",
            ["NDCG:top=5", "MAP", "MRR", "PrecisionAt:top=3", "AverageGain:top=2", "RMSE"],
        ),
        ("PairLogit", ["PairAccuracy", "NDCG"]),
        ("MultiLogloss", ["Accuracy", "HammingLoss", "F1"]),
    ],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_further_metrics(name, metrics, is_weighted):
    check(EXACT[name], is_weighted=is_weighted, custom_metric=metrics)


def test_early_stopping_on_ndcg():
    stopping = {"eval_metric": "NDCG", "use_best_model": True, "early_stopping_rounds": 3}
    host, ours, new = check(EXACT["QueryRMSE"], n_estimators=200, **stopping)
    assert ours.best_iteration_ == host.best_iteration_ < 100
    arguments = new.X, new.y, new.queries, 3, "Exp", None, new.weights
    assert ours.score(*arguments) == pytest.approx(host.score(*arguments))


def test_given_pairs_and_weights_of_rows():
    X, y, _, queries = rows_for("grades", categorical=False)
    rng = np.random.default_rng(0)
    pairs = np.argwhere(
        (y[:, None] > y) & (queries[:, None] == queries) & (rng.random((480, 480)) < 0.4)
    )
    pairs, weights = rng.permutation(pairs), rng.uniform(0.5, 2, len(pairs))
    for name, given in {
        "PairLogit": {"pairs": pairs, "pairs_weight": weights},
        "QueryRMSE": {"sample_weight": rng.uniform(0.5, 2, 480)},
        "QuerySoftMax": {"sample_weight": rng.uniform(0.5, 2, 480)},
    }.items():
        host, ours = fit_both(EXACT[name].config(**DETERMINISTIC), X, y, group_id=queries, **given)
        np.testing.assert_allclose(ours.predict(X), host.predict(X), atol=1e-5)


@pytest.mark.parametrize("loss", ["YetiRank", "YetiRank:mode=NDCG;top=5", "YetiRank:mode=MAP"])
def test_yeti_rank_agrees_statistically(loss):
    X, y, _, queries = rows_for("clicks", 3000, categorical=False)
    config = catboost_case(CatBoostRanker, "", loss).config(**DETERMINISTIC)
    theirs, ours = (model.predict(X) for model in fit_both(config, X, y, group_id=queries))
    assert np.corrcoef(theirs, ours)[0, 1] > 0.98
    assert ours.std() == pytest.approx(theirs.std(), rel=0.1)


@pytest.mark.parametrize("metric", ["NDCG", "NDCG:top=5", "MAP:top=3"])
def test_yeti_rank_records_its_stand_in_beside_the_eval_metric(metric):
    X, y, _, queries = rows_for("clicks", categorical=False)
    pool = Pool(X, y, group_id=queries)
    config = catboost_case(CatBoostRanker, "", "YetiRank").config(eval_metric=metric)
    host, ours = fit_both(config, pool, None, eval_set=pool, use_best_model=False)
    recorded = ours.get_evals_result()["validation"]
    assert recorded.keys() == host.get_evals_result()["validation"].keys()
    for name, values in recorded.items():
        (expected,) = catboost.utils.eval_metric(y, ours.predict(X), name, group_id=queries)
        assert values[-1] == pytest.approx(expected, abs=1e-6)


def test_cv_keeps_catboosts_folds_of_queries():
    rows = rows_for("grades", categorical=False)
    pool = Pool(rows.X, rows.y, group_id=rows.queries)
    parameters = DETERMINISTIC | {"loss_function": "QueryRMSE", "iterations": 5, "depth": 3}
    ours = ternplug_catboost.cv(pool, parameters, arity=2, mode="reference")
    theirs = catboost.cv(pool, parameters)
    np.testing.assert_allclose(
        ours["test-QueryRMSE-mean"], theirs["test-QueryRMSE-mean"], rtol=2e-3
    )


@pytest.mark.skipif(not HAS_RMSPE, reason="this CatBoost has no RMSPE")
@pytest.mark.parametrize("method", ["Exact", "Newton"])
def test_rmspe(method):
    case = catboost_case(CatBoostRegressor, "positive", "RMSPE")
    host, _, new = check(case, leaf_estimation_method=method)
    model = ternplug.wrap(case.config()).fit(*rows_for("positive", categorical=False)[:2])
    assert_same_margins(model.to_host(), model, new.X)
    errors = [np.mean((m.predict(new.X) / new.y - 1) ** 2) for m in (model, host)]
    assert errors[0] < 1.1 * errors[1]


@pytest.mark.skipif(HAS_RMSPE, reason="this CatBoost has RMSPE")
def test_rmspe_is_refused_by_name_where_catboost_lacks_it():
    with pytest.raises(ternplug.UnsupportedConfigError, match="RMSPE"):
        ternplug.wrap(CatBoostRegressor(loss_function="RMSPE")).fit(*rows_for("positive")[:2])
