import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier

import ternplug
from ternplug.cli import main
from tests.cli.lines import COMPARE, FIT, QUICK, predictions


def test_fit_predict_export_rewrite_and_show(run, loans):
    X, y = loans.drop(columns="defaulted"), loans["defaulted"]
    expected = ternplug.wrap(CatBoostClassifier(**QUICK, verbose=0), arity=3).fit(X, y)
    probabilities = expected.predict_proba(X)

    fitted = run(f"{FIT} --arity 3")
    assert "employer    categories" in fitted.out
    assert fitted.err == ""
    predicted = predictions(run("predict model.tern loans.csv"))
    assert predicted.columns.tolist() == ["prediction", "probability_0", "probability_1"]
    np.testing.assert_allclose(predicted.iloc[:, 1:], probabilities)
    np.testing.assert_array_equal(predicted["prediction"], expected.predict(X))
    assert ternplug.load("model.tern").arity == 3

    run("export model.tern -o model.cbm")
    native = CatBoostClassifier().load_model("model.cbm")
    np.testing.assert_allclose(native.predict_proba(X), probabilities, atol=1e-6)

    run("rewrite model.cbm -o fused.tern")
    assert run("predict fused.tern loans.csv -o out.csv").out == ""
    np.testing.assert_allclose(pd.read_csv("out.csv").iloc[:, 1:], probabilities, atol=1e-6)

    run("rewrite model.cbm loans.csv --target defaulted -o refined.tern")
    refined = ternplug.rewrite(native, X, y).predict_proba(X)
    np.testing.assert_allclose(ternplug.load("refined.tern").predict_proba(X), refined)

    shown = run("show model.tern --tree 1").out
    assert f"{expected.ternary_share_:.0%} are ternary" in shown
    assert expected.splits().query("tree == 1")["right"].iloc[0] in shown


def test_regression_through_xgboost(run, loans):
    xgboost = pytest.importorskip("xgboost")
    Path("x.json").write_text(json.dumps(QUICK | {"n_jobs": 1, "early_stopping_rounds": 3}))
    fitted = run("fit loans.csv --target income --host xgboost --config x.json -o m.tern")
    assert "the other 60 decided when to stop" in fitted.out
    run("export m.tern -o m.json")
    native = xgboost.XGBRegressor()
    native.load_model("m.json")
    expected = native.predict(ternplug.load("m.tern").to_host_input(loans))
    run("rewrite m.json -o back.tern")
    for model in ("m.tern", "back.tern"):
        predicted = predictions(run(f"predict {model} loans.csv"))["prediction"]
        np.testing.assert_allclose(predicted, expected, rtol=1e-5)


def test_export_claims_equal_predictions_only_if_they_are(run, loans):
    Path("x.json").write_text(json.dumps(QUICK | {"n_jobs": 1}))
    loans.assign(defaulted=loans["defaulted"] + 1).to_csv("from_one.csv", index=False)
    for data, is_equal in {"loans.csv": True, "from_one.csv": False}.items():
        run(f"fit {data} --target defaulted --host xgboost --config x.json -o m.tern")
        result = run("export m.tern -o m.json")
        assert ("predicts as ternplug does" in result.out) == is_equal
        assert ("cannot predict these labels" in result.err) != is_equal


def test_predict_reads_each_column_as_fit_did(run, loans):
    codes = loans["employer"].str[1:]
    coded = loans.assign(employer=codes.where(codes != "001", "X1"), purpose=codes.astype(int) % 4)
    coded.to_csv("loans.csv", index=False, na_rep="?")
    run(f"{FIT} --cat employer,purpose --na ?")
    everyone = predictions(run("predict model.tern loans.csv"))
    chosen = (coded["employer"] == "002") & coded["debt_ratio"].isna()
    coded[chosen].iloc[:, ::-1].to_csv("few.csv", index=False, na_rep="?", sep=";")
    few = predictions(run("predict model.tern few.csv"), sep=";")
    pd.testing.assert_frame_equal(few, everyone[chosen].reset_index(drop=True))


def test_users_text_stays_text(run, loans):
    labels = np.where(loans["age"] > 50, "=HYPERLINK(1)", "[bold]ok")
    renamed = loans.rename(columns={"age": "\x1b[2J[/red]"})
    renamed.assign(defaulted=labels).to_csv("loans.csv", index=False)
    for result in (run(FIT), run("show model.tern"), run("fit loans.csv --target no -o m", 2)):
        assert "\x1b" not in result.out + result.err
        assert r"\x1b[2J[/red]" in result.out + result.err
    predicted = predictions(run("predict model.tern loans.csv"))["prediction"]
    assert set(predicted) == {"'=HYPERLINK(1)", "[bold]ok"}


def test_compare_gives_the_apis_figures(run, loans):
    result = run(f"{COMPARE} --cv 2 --json out.json --html out.html")
    host = CatBoostClassifier(**QUICK)
    expected = ternplug.compare(host, loans.iloc[:, :-1], loans["defaulted"], cv=2).to_frame()
    folds = json.loads(Path("out.json").read_text())["folds"]
    assert [fold["loss"] for fold in folds] == expected["loss"].tolist()
    assert result.out.splitlines()[-1] in Path("out.html").read_text("utf-8")
    assert result.err == ""


@pytest.mark.parametrize(
    ("options", "folds"),
    [
        ("--cv 2 --time age", "2 out of time"),
        ("--cv 2 --groups employer", "2 stratified, by group"),
        ("--test new.csv --extra-arm host_indicators", "a fixed test set"),
    ],
)
def test_compare_takes_each_design(run, loans, options, folds):
    loans[300:].to_csv("new.csv", index=False)
    loans[:300].to_csv("loans.csv", index=False)
    assert f"Folds: {folds}." in run(f"{COMPARE} {options}").out


def test_without_data_it_says_that_the_table_is_generated(run):
    out = run("compare --cv 2 --config quick.json").out
    assert out.startswith("No DATA was given")
    assert "auto against host" in out


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = run(FIT)
    assert "6 of at most 6 trees" in result.err
    assert "\x1b" not in result.out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compare loans.csv", "--target"),
        ("compare --target y", "no DATA"),
        ("compare loans.csv --target default", "no column 'default'"),
        ("compare loans.csv --target debt_ratio", "target 'debt_ratio' is missing"),
        ("compare one.csv --target defaulted", "'defaulted' has only one class"),
        ("compare stray.csv --target defaulted", "'debt_ratio' holds words"),
        ("compare absent.csv --target y", "absent.csv"),
        (f"{COMPARE} --cat nope", "'nope' for --cat"),
        (f"{COMPARE} --cv 1", "--cv"),
        (f"{COMPARE} --host lightgbm", "unknown host 'lightgbm'"),
        (f"{COMPARE} --html nowhere/out.html", "no folder nowhere"),
        (f"{COMPARE} --json loans.csv", "also reads"),
        (f"{COMPARE} --config loans.csv", "cannot read the config"),
        (f"{COMPARE} --config unknown.json", "deepness"),
        (f"{COMPARE} --config invalid.json", "learning_rate"),
        (f"{COMPARE} --colour", "--colour"),
        (f"{FIT} --arity 4", "--arity"),
        ("predict loans.csv loans.csv", "loans.csv"),
        ("show absent.tern", "absent.tern"),
        ("rewrite loans.csv -o m.tern", ".cbm"),
        ("rewrite quick.json -o m.tern", "quick.json"),
        ("rewrite model.cbm loans.csv --groups a -o m.tern", "--target"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(run, loans, line, cause):
    loans.assign(defaulted="no").to_csv("one.csv", index=False)
    loans.to_csv("stray.csv", index=False, na_rep="unknown")
    Path("unknown.json").write_text('{"deepness": 3}')
    Path("invalid.json").write_text('{"learning_rate": "fast"}')
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (message,) = run(line, status=2).err.splitlines()
    assert message.startswith("error: ")
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ternplug.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "numba", "sklearn", "catboost", "matplotlib"}
    assert all(name in done.stdout for name in ("compare", "fit", "predict", "export", "show"))


@pytest.mark.parametrize(
    ("host", "listing"),
    [
        ("catboost", {"cat_features": ["id"], "thread_count": 1}),
        ("catboost", {"cat_features": [0], "thread_count": 1}),
        ("xgboost", {"feature_types": ["c"], "n_jobs": 1}),
    ],
)
def test_long_ids_that_the_config_lists_stay_apart(host, listing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ids.csv").write_text("y,id\n" + "a,100000001\nb,100000002\n" * 20)  # alike in float32
    Path("config.json").write_text(json.dumps({"n_estimators": 3, **listing}))
    assert main(f"fit ids.csv --target y --host {host} --config config.json -o m".split()) == 0
    assert main(["predict", "m", "ids.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv")["prediction"].tolist() == ["a", "b"] * 20


def test_csv_is_not_written_under_the_name_of_another_format(tmp_path, capsys):
    assert main(["predict", "model", "data.csv", "-o", str(tmp_path / "out.xls")]) == 2
    assert "written as .xlsx" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
