"""Several outputs, survival and ranking against the real XGBoost."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.metrics import ndcg_score
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import ternplug
import ternplug_xgboost
from tests.losses import ALPHAS, VECTOR, XGBOOST, rows_for, xgboost_case

REFERENCE = {"arity": 2, "mode": "reference"}
HAS_OLD_RULES = xgboost.__version__.startswith("3.2.")
CASES = XGBOOST | {
    "quantiles in one tree": xgboost_case(
        XGBRegressor, "number", "reg:quantileerror", **ALPHAS, **VECTOR
    ),
    "classes in one tree": xgboost_case(
        XGBClassifier, "classes", "multi:softprob", num_class=3, **VECTOR
    ),
    "light outputs": xgboost_case(
        XGBClassifier, "labels", "binary:logistic", min_child_weight=9, **VECTOR
    ),
    "weighed positives": xgboost_case(
        XGBClassifier, "labels", "binary:logistic", scale_pos_weight=3
    ),
    "absolute errors": xgboost_case(XGBRegressor, "several", "reg:absoluteerror"),
    "without a kernel": xgboost_case(
        XGBRegressor, "shares", "reg:squaredlogerror", min_child_weight=0.1
    ),
    "logistic times": xgboost_case(
        XGBRegressor, "bounds", "survival:aft", aft_loss_distribution="logistic"
    ),
    "extreme times": xgboost_case(
        XGBRegressor,
        "bounds",
        "survival:aft",
        aft_loss_distribution="extreme",
        aft_loss_distribution_scale=2,
    ),
    "top three": xgboost_case(
        XGBRanker, "grades", "rank:ndcg", lambdarank_num_pair_per_sample=3, ndcg_exp_gain=False
    ),
    "plain pairs": xgboost_case(
        XGBRanker,
        "grades",
        "rank:pairwise",
        lambdarank_normalization=False,
        lambdarank_score_normalization=False,
    ),
    "drawn pairs": xgboost_case(XGBRanker, "grades", "rank:ndcg", lambdarank_pair_method="mean"),
}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_train_gives_the_same_margins_and_metrics(name, is_weighted):
    case = CASES[name]
    if (
        case.parameters["objective"] in ("reg:quantileerror", "reg:absoluteerror")
        and not HAS_OLD_RULES
    ):
        pytest.skip("this XGBoost smooths the loss")
    train, new = (
        case.container(rows_for(case.target, 1500, s, False), is_weighted) for s in (0, 1)
    )
    parameters = case.parameters | {"max_depth": 2, "nthread": 1}
    results = {}, {}
    common = {"num_boost_round": 6, "evals": [(new, "new")], "verbose_eval": False}
    if name == "drawn pairs" and not HAS_OLD_RULES:
        with pytest.warns(ternplug.TernplugWarning, match="only statistically"):
            ternplug_xgboost.train(parameters, train, **common, **REFERENCE)
        return
    host = xgboost.train(parameters, train, **common, evals_result=results[0])
    ours = ternplug_xgboost.train(parameters, train, **common, evals_result=results[1], **REFERENCE)
    expected = host.predict(new, output_margin=True)
    assert np.ptp(expected) > 0.1
    assert_allclose(ours.predict(new, output_margin=True), expected, atol=2e-5)
    for metric, values in results[0]["new"].items():
        assert_allclose(results[1]["new"][metric], values, rtol=1e-4)


def ndcg_of_one(y, scores):
    return ndcg_score([y], [scores])


@pytest.mark.parametrize("form", ["qid", "group", "column"])
@pytest.mark.parametrize("metric", [None, "ndcg@3", ndcg_of_one])
def test_the_ranker_takes_queries_in_each_form(form, metric):
    train, new = (rows_for("grades", 800, seed) for seed in (0, 1))
    sizes = [np.unique(rows.queries, return_counts=True)[1] for rows in (train, new)]
    tables = [
        rows.X.assign(qid=rows.queries) if form == "column" else rows.X for rows in (train, new)
    ]
    given = {
        "qid": {"qid": train.queries, "eval_qid": [new.queries]},
        "group": {"group": sizes[0], "eval_group": [sizes[1]]},
        "column": {},
    }[form] | {
        "sample_weight": np.linspace(0.5, 2, len(sizes[0])),
        "eval_set": [(tables[1], new.y)],
    }
    host = XGBOOST["ndcg"].config(max_depth=2, n_estimators=5, eval_metric=metric)
    ours = ternplug.wrap(host, **REFERENCE).fit(tables[0], train.y, **given)
    host.fit(tables[0], train.y, **given)
    assert_allclose(ours.predict(tables[1]), host.predict(tables[1]), atol=1e-5)
    for name, values in host.evals_result()["validation_0"].items():
        assert_allclose(ours.evals_result()["validation_0"][name], values, rtol=1e-5)
    scored = new.X.assign(qid=new.queries), new.y
    assert ours.score(*scored) == pytest.approx(host.score(*scored), rel=1e-5)


def test_a_classifier_of_several_labels_predicts_as_the_host():
    X, y, *_ = rows_for("labels", 1500)
    host = XGBOOST["labels"].config(n_estimators=4, max_depth=2)
    ours = ternplug.wrap(host, **REFERENCE).fit(X, y)
    assert_allclose(ours.predict_proba(X), host.fit(X, y).predict_proba(X), atol=1e-5)
    assert_allclose(ours.predict(X), host.predict(X))
    assert (ours.classes_.tolist(), ours.score(X, y)) == (host.classes_.tolist(), host.score(X, y))
