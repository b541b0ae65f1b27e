"""A comparison judges what was trained, with offsets and queries, from any container."""

import numpy as np
import pytest
import xgboost
from catboost import CatBoostRegressor, Pool
from sklearn import metrics
from sklearn.model_selection import KFold
from xgboost import XGBRegressor

import ternplug
from tests.estimators.cases import config, on_both_hosts
from tests.losses import CASES, rows_for

HEADLINES = {
    "MultiQuantile:alpha=0.9,0.1,0.5": "pinball",
    "quantiles": "pinball",
    "RMSEWithUncertainty": "own_loss",
    "MultiRMSEWithMissingValues": "own_loss",
    "MultiLogloss": "loss",
    "labels in one tree": "loss",
    "targets": "loss",
    **dict.fromkeys(("Cox", "SurvivalAft", "cox", "aft"), "concordance"),
    **dict.fromkeys(("YetiRank", "ndcg"), "ndcg"),
}
POISSON = {"catboost": {"loss_function": "Poisson"}, "xgboost": {"objective": "count:poisson"}}


@pytest.mark.parametrize("name", HEADLINES)
def test_each_loss_has_its_headline(name, figures, tmp_path):
    case = CASES[name]
    rows = rows_for(case.target, categorical=case.is_catboost or "one tree" not in name)
    comparison = ternplug.compare(case.config(n_estimators=4), case.container(rows), cv=2)
    summary, key = figures(comparison), HEADLINES[name]
    assert summary["headline"] == key
    host, auto = (summary["arms"][arm][key] for arm in ("host", "auto"))
    assert auto == pytest.approx(host, rel=0.3)
    if key in ("concordance", "ndcg"):
        assert min(host, auto) > 0.65
        assert "RMSE" not in repr(comparison)
        assert "above zero is a gain" in repr(comparison)
    if case.ranks:
        assert summary["protocol"]["folds"] == "2 by group"
    comparison.to_html(tmp_path / "report.html")
    title = next(metric["title"] for metric in summary["metrics"] if metric["key"] == key)
    assert f"Test {title} as trees are added" in (tmp_path / "report.html").read_text()


def host_figures(comparison):
    return comparison.to_frame().set_index("arm").loc["host"]


def test_pinball_coverage_and_loss_are_those_of_the_test_rows():
    """Without a column to split on, the model is the training rows' quantile."""
    y, X = np.arange(400.0) % 10, np.arange(400.0)[:, None] * 0
    X[0] = 1
    host = XGBRegressor(
        objective="reg:quantileerror",
        quantile_alpha=0.75,
        base_score=7.5,
        learning_rate=0,
        n_estimators=1,
    )
    row = host_figures(ternplug.compare(host, X, y, test=(X[:100], y[:100])))
    assert row["pinball"] == pytest.approx(metrics.mean_pinball_loss(y, y * 0 + 7.5, alpha=0.75))
    assert row["coverage"] == pytest.approx(0.8)
    assert row["loss"] == pytest.approx(metrics.root_mean_squared_error(y, y * 0 + 7.5))


@on_both_hosts
def test_the_configs_metric_comes_first(host, figures):
    rows, name = rows_for("clicks"), "AUC" if host == "catboost" else "auc"
    comparison = ternplug.compare(config(host, eval_metric=name), rows.X, rows.y, cv=2)
    frame, summary = comparison.to_frame(), figures(comparison)
    np.testing.assert_allclose(frame["eval_metric"], frame["auc"], rtol=1e-5)
    assert summary["headline"] == "eval_metric"
    assert [m["key"] for m in summary["metrics"] if not m["is_shown"]] == ["auc"]


@on_both_hosts
def test_offsets_count_in_every_arm_however_they_come(host):
    rng = np.random.default_rng(0)
    X, offset = rows_for("number", 900, categorical=False).X, rng.uniform(-2, 3, 900)
    means = np.exp(offset + 0.3 * X.age)
    y, estimator = rng.poisson(means), config(host, "regression", 30, **POISSON[host])
    held = (
        Pool(X, y, baseline=offset)
        if host == "catboost"
        else xgboost.DMatrix(X, y, base_margin=offset)
    )
    frames = [
        ternplug.compare(estimator, X, y, offset=offset, cv=2).to_frame(),
        ternplug.compare(estimator, held, cv=2).to_frame(),
    ]
    np.testing.assert_allclose(frames[0]["deviance"], frames[1]["deviance"], rtol=0.05)
    named = X.assign(exposure=offset)
    fixed = ternplug.compare(
        estimator, named[:600], y[:600], offset="exposure", test=(named[600:], y[600:])
    )
    for frame in (*frames, fixed.to_frame()):
        np.testing.assert_allclose(
            frame["deviance"], metrics.mean_poisson_deviance(y, means), rtol=0.3
        )
    with pytest.raises(ValueError, match="offset for both X and the test set"):
        ternplug.compare(estimator, X, y, offset=offset, test=(X, y))


def test_only_a_pandas_frame_names_its_offset():
    rows = rows_for("number", categorical=False)
    with pytest.raises(ValueError, match="pass the values of 'age', not its name"):
        ternplug.compare(XGBRegressor(), rows.X.to_numpy(), rows.y, offset="age")


def test_queries_stay_whole(figures):
    case, rows = CASES["QueryRMSE"], rows_for("grades")
    named, estimator = rows.X.assign(query=rows.queries), case.config(n_estimators=2)
    with pytest.raises(ValueError, match="a fold parts the rows of a query"):
        ternplug.compare(estimator, named, rows.y, groups="query", cv=KFold(2, shuffle=True))
    by_time = ternplug.compare(
        estimator, rows.X, rows.y, groups=rows.queries, time=rows.queries // 3, cv=2
    )
    assert figures(by_time)["protocol"]["folds"] == "2 out of time"
    fixed = ternplug.compare(estimator, named, rows.y, groups="query", test=(named, rows.y))
    assert figures(fixed)["data"]["queries"] == 2 * len(set(rows.queries))


def test_the_column_of_queries_may_have_xgboosts_own_name(figures):
    rows, estimator = rows_for("grades"), CASES["ndcg"].config(n_estimators=2)
    named = rows.X.assign(qid=rows.queries)
    fixed = ternplug.compare(estimator, named, rows.y, groups="qid", test=(named, rows.y))
    assert figures(fixed)["data"]["queries"] == 2 * len(set(rows.queries))


def test_a_metric_that_does_not_suit_the_loss_is_refused():
    with pytest.raises(ternplug.UnsupportedConfigError, match="MultiClass"):
        ternplug.compare(CatBoostRegressor(eval_metric="MultiClass"), *rows_for("number")[:2])
