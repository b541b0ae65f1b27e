"""Several targets, a column of groups and a column of offsets."""

import json
from pathlib import Path

import numpy as np
import pytest

import ternplug
from tests.cli.lines import QUICK, predictions
from tests.estimators.cases import config, on_both_hosts
from tests.losses import rows_for

FIT = "fit rows.csv --config config.json -o model.tern"
COMPARE = "compare rows.csv --config config.json --json figures.json"
pytestmark = on_both_hosts


def write(host, target, of_catboost=None, of_xgboost=None, **columns):
    rows = rows_for(target)
    named = dict(zip("abc", np.atleast_2d(rows.y.T), strict=False))
    rows.X.assign(**named, **columns).to_csv("rows.csv", index=False)
    loss = {"loss_function": of_catboost} if host == "catboost" else {"objective": of_xgboost}
    Path("config.json").write_text(json.dumps(QUICK | {k: v for k, v in loss.items() if v}))
    return rows


def headline():
    return json.loads(Path("figures.json").read_text())["headline"]


@pytest.mark.parametrize("target", ["several", "labels"])
def test_several_targets(run, host, target):
    rows = write(host, target)
    out = run(f"{FIT} --host {host} --target a,b --target c").out
    assert out.count("target: classification" if target == "labels" else "target: regression") == 3
    written, model = predictions(run("predict model.tern rows.csv")), ternplug.load("model.tern")
    np.testing.assert_allclose(written.filter(like="prediction_"), model.predict(rows.X))
    if target == "labels":
        np.testing.assert_allclose(written.filter(like="probability_"), model.predict_proba(rows.X))
    assert "of 3 targets" in run(f"{COMPARE} --host {host} --target a,b,c --cv 2").out
    assert "twice" in run(f"{FIT} --host {host} --target a,a", 2).err


def test_an_export_says_that_its_quantiles_may_cross(run, host):
    write(host, "number", "MultiQuantile:alpha=0.1,0.9", "reg:quantileerror")
    if host == "xgboost":
        given = json.loads(Path("config.json").read_text()) | {"quantile_alpha": [0.1, 0.9]}
        Path("config.json").write_text(json.dumps(given))
    run(f"{FIT} --host {host} --target a")
    result = run("export model.tern -o native.json")
    assert "quantiles" in result.err
    assert "can differ" in result.out


def test_two_bounds(run, host):
    write(host, "bounds", "SurvivalAft", "survival:aft")
    run(f"{COMPARE} --host {host} --target a,b --cv 2")
    assert headline() == "concordance"


def test_a_ranking_loss_takes_the_groups_as_queries(run, host):
    rows = write(host, "grades", "YetiRank", "rank:ndcg", query=rows_for("grades").queries)
    assert "--groups" in run(f"{FIT} --host {host} --target a", 2).err
    run(f"{FIT} --host {host} --target a --groups query --holdout 0.2")
    model = ternplug.load("model.tern")
    assert isinstance(model, ternplug.TernaryRanker)
    assert model.feature_names_in_.tolist() == list(rows.X)
    native = "model.cbm" if host == "catboost" else "model.ubj"
    run(f"export model.tern -o {native}")
    assert (
        "NDCG"
        in run(f"rewrite {native} rows.csv --target a --groups query -o new.tern").out.upper()
    )
    run(f"{COMPARE} --host {host} --target a --groups query --test rows.csv")
    assert headline() == "ndcg"


def test_an_offset(run, host):
    offset = np.linspace(-1, 1, 480)
    rows = write(host, "grades", "Poisson", "count:poisson", exposure=offset)
    run(f"{FIT} --host {host} --target a --offset exposure")
    assert "trained on an offset" in run("predict model.tern rows.csv --drop exposure").err
    assert not run("predict model.tern rows.csv").err
    rates = ternplug.load("model.tern").predict(rows.X)
    written = predictions(run("predict model.tern rows.csv --offset exposure"))
    np.testing.assert_allclose(written["prediction"], rates * np.exp(offset))
    assert (
        "with an offset"
        in run(f"{COMPARE} --host {host} --target a --offset exposure --test rows.csv").out
    )
    assert headline() == "deviance"
    assert "'shop'" in run(f"{FIT} --host {host} --target a --offset shop", 2).err


def test_a_hosts_model_is_rewritten_and_scored_on_its_offset(run, host):
    offset = np.linspace(2, 3, 480)
    X, y, *_ = rows_for("number", categorical=False)
    X.assign(a=y + offset, exposure=offset).to_csv("rows.csv", index=False)
    name = "baseline" if host == "catboost" else "base_margin"
    native = config(host, "regression", 3).fit(X, y + offset, **{name: offset})
    native.save_model(path := "model.cbm" if host == "catboost" else "model.ubj")
    for data in ("", "rows.csv --target a --offset exposure"):
        run(f"rewrite {path} {data} -o model.tern")
        written = predictions(run("predict model.tern rows.csv --offset exposure"))
        assert abs(np.mean(written["prediction"] - y - offset)) < 0.2
        assert ("--offset" in run("predict model.tern rows.csv").err) == bool(data)


def test_labels_in_words_are_not_taken_for_missing_values(run, host):
    labels = rows_for("labels").y
    write(host, "labels", paid=np.where(labels[:, 0], "yes", "no"), late=labels[:, 1] > 0)
    error = run(f"{FIT} --host {host} --target paid,late", 2).err
    assert "1 and 0 for yes and no" in error
    assert "--na" not in error
    assert run(f"{FIT} --host {host} --target a,late").out.count("target: classification") == 2
