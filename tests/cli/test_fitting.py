"""What `ternplug fit` holds out, leaves unread and writes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier

import ternplug
from tests.cli.lines import COMPARE, FIT, QUICK, predictions


def configure(**parameters):
    Path("quick.json").write_text(json.dumps(QUICK | {"thread_count": 1} | parameters))


def test_with_has_time_the_latest_rows_decide(run, loans):
    configure(has_time=True)
    assert "the latest 100 decided" in run(f"{FIT} --holdout 0.25").out
    X, y = loans.drop(columns="defaulted"), loans["defaulted"]
    expected = ternplug.wrap(CatBoostClassifier(**QUICK, has_time=True, verbose=0))
    expected.fit(X[:300], y[:300], eval_set=(X[300:], y[300:]))
    found = ternplug.load("model.tern").evals_result_["validation"]["Logloss"]
    assert found == pytest.approx(expected.evals_result_["validation"]["Logloss"])


@pytest.mark.parametrize(("option", "n_held"), [("", 120), ("--holdout 0.1", 40)])
def test_the_configs_share_holds_unless_the_option_gives_another(run, option, n_held):
    configure(eval_fraction=0.3, early_stopping_rounds=2)
    assert f"the other {n_held} decided" in run(f"{FIT} {option}").out


def test_a_class_of_one_row_is_trained_on(run, loans):
    loans.loc[0, "defaulted"] = 2
    loans.to_csv("loans.csv", index=False)
    assert "decided when to stop" in run(f"{FIT} --holdout 0.2").out
    assert ternplug.load("model.tern").classes_.tolist() == [0, 1, 2]


@pytest.mark.parametrize("listed", [["day", "price"], [0, 1]])
def test_ignored_columns_are_never_read(run, loans, listed):
    configure(ignored_features=listed)
    loans.to_csv("without.csv", index=False)
    loans.insert(0, "price", np.where(loans.index % 50, loans["income"].astype(str), "ask"))
    loans.insert(0, "day", pd.date_range("2024-01-01", periods=len(loans)))
    loans.to_csv("loans.csv", index=False)
    assert ["day", "ignored"] in map(str.split, run(FIT).out.splitlines())
    present, absent = (run(f"predict model.tern {name}.csv") for name in ("loans", "without"))
    pd.testing.assert_frame_equal(predictions(present), predictions(absent))
    assert present.err == absent.err == ""
    assert "3 numeric and 2 categorical" in run(f"{COMPARE} --test without.csv").out


def test_an_export_knows_how_it_was_trained(run):
    run(f"{FIT} --holdout 0.2")
    run("export model.tern -o model.cbm")
    ours, native = ternplug.load("model.tern"), CatBoostClassifier().load_model("model.cbm")
    assert native.get_best_iteration() == ours.best_iteration_ > 0
    history = native.get_evals_result()["validation"]["Logloss"]
    assert history == pytest.approx(ours.evals_result_["validation"]["Logloss"])


def test_our_file_under_a_hosts_suffix_points_to_export(run):
    fitted = run(f"{FIT} -o model.json")
    run("export model.json -o native.cbm")
    rewritten = run("rewrite native.cbm -o model.cbm")
    for name, result in {"model.json": fitted, "model.cbm": rewritten}.items():
        (message,) = result.err.splitlines()
        assert f"ternplug export {name} -o " in message
        assert ternplug.load(name).n_trees_ == 6


def test_the_best_mode_trains_on_all_rows_and_a_time_limit_is_told(run):
    configure(early_stopping_rounds=2)
    assert "Trained on" not in run(f"{FIT} --mode best").out
    assert ternplug.load("model.tern").members_["folds"].max() == 5
    assert "time_limit=1e-06 cut the fit short" in run(f"{FIT} --time-limit 1e-6").err
