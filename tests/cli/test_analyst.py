"""From a spreadsheet to a measured and deployed model."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, log_loss, roc_auc_score

import ternplug
from ternplug.cli.numbers import NumberTexts
from tests.cli.lines import FIT, QUICK, predictions


def as_excel_saves(loans, name, **more):
    formatted = loans.assign(
        income=loans.income.map("${:,.2f} ".format),
        debt_ratio=loans.debt_ratio.map("{:.0%}".format, na_action="ignore").fillna("#DIV/0!"),
        **more,
    )
    Path(name).write_text("Loans of 2024,,,,,\n,,,,,\n" + formatted.to_csv(index=False), "utf-16")


def test_a_formatted_file_gives_the_model_of_a_clean_one(run, loans):
    run(FIT)
    clean = run("predict model.tern loans.csv").out
    as_excel_saves(loans, "excel.csv")
    assert run("predict model.tern excel.csv").out == clean
    run(FIT.replace("loans.csv", "excel.csv"))
    assert run("predict model.tern loans.csv").out == clean
    loans.assign(debt_ratio=100 * loans.debt_ratio).to_csv("points.csv", index=False)
    assert "'debt_ratio' had percent signs" in run("predict model.tern points.csv", status=2).err
    loans.assign(income=loans.income.map("£{}".format)).to_csv("pounds.csv", index=False)
    assert "is in £, but was in $" in run("predict model.tern pounds.csv", status=2).err


@given(
    st.integers(-(10**9), 10**9),
    st.sampled_from(["$ {}", "{} €", "{}%", "CHF {}", "{}"]),
    st.sampled_from([".,", ",.", ", ", ".'"]),
    st.sampled_from(["-{}", "({})", "{}-"]),
)
def test_numbers_are_read_as_they_were_written(cents, unit, marks, negative):
    text = unit.format(f"{abs(cents) / 100:,.2f}".translate(str.maketrans(".,", marks)))
    texts = NumberTexts(pa.array([negative.format(text) if cents < 0 else text], pa.large_string()))
    assert texts.proofs[marks[0]].all()
    assert texts.values(marks[0]) == cents / (10_000 if "%" in unit else 100)


def test_all_of_a_files_problems_come_in_one_run(run, loans):
    spoilt = loans.astype(object).assign(day="01/02/2024")
    spoilt.loc[3, ["age", "income", "defaulted"]] = "old", "lots", None
    spoilt.to_csv("loans.csv", index=False)
    errors = run(FIT, status=2).err.splitlines()
    assert len(errors) == 4
    assert all(f"'{name}'" in "".join(errors) for name in ("age", "income", "defaulted", "day"))


@pytest.mark.parametrize("options", ["", "--holdout 0.2", "--mode best", "--mode additive"])
def test_fit_says_how_good_the_model_is(run, options):
    out = run(f"{FIT} {options}").out
    assert "a constant" in out
    assert (
        0.55
        < float(next(line for line in out.splitlines() if line.startswith("AUC")).split()[1])
        < 0.9
    )


@pytest.mark.parametrize("leak", ["recovered", "status"])
def test_fit_warns_of_a_column_that_gives_the_target_away(run, loans, leak):
    assert "almost perfectly" not in run(FIT).err
    columns = {
        "recovered": loans.defaulted * loans.income,
        "status": loans.defaulted.map({0: "paid", 1: "lost"}),
    }
    loans.assign(**{leak: columns[leak]}).to_csv("loans.csv", index=False)
    assert f"'{leak}' alone predicts" in run(FIT).err


def test_weights_and_threads(run, loans):
    loans.assign(w=1 + 9 * loans.defaulted).to_csv("loans.csv", index=False)
    run(f"{FIT} --weight w --threads 2")
    model = ternplug.load("model.tern")
    assert model.host.get_params()["thread_count"] == 2
    assert model.predict_proba(loans)[:, 1].mean() > 0.6
    run("compare loans.csv --target defaulted --config quick.json --weight w --cv 2 --json c.json")
    assert json.loads(Path("c.json").read_text())["data"]["is_weighted"]


def test_evaluate_agrees_with_scikit_learn_and_finds_drift(run, loans):
    run(FIT)
    assert "No column has drifted" in run("evaluate model.tern loans.csv").out
    later = loans.assign(age=loans.age + 25)
    as_excel_saves(later, "later.csv")
    out = run("evaluate model.tern later.csv --json r.json --html card.html").out
    results, model = json.loads(Path("r.json").read_text()), ternplug.load("model.tern")
    metrics, y = {each["name"]: each for each in results["metrics"]}, loans.defaulted
    assert metrics["AUC"]["model"] == pytest.approx(roc_auc_score(y, model.predict_margin(later)))
    assert metrics["log loss"]["constant"] == pytest.approx(log_loss(y, np.full(len(y), y.mean())))
    assert results["confusion"]["counts"] == confusion_matrix(y, model.predict(later)).tolist()
    assert [each["column"] for each in results["drift"]] == ["age"]
    assert "have drifted" in out
    assert "have drifted" in Path("card.html").read_text(encoding="utf-8")


def test_evaluate_gives_an_intervals_coverage(run, loans):
    Path("q.json").write_text(json.dumps(QUICK | {"loss_function": "MultiQuantile:alpha=0.1,0.9"}))
    run("fit loans.csv --target age --config q.json -o model.tern")
    run("evaluate model.tern loans.csv --json r.json")
    low, high = ternplug.load("model.tern").predict(loans).T
    coverage = json.loads(Path("r.json").read_text())["metrics"][1]
    assert coverage["model"] == pytest.approx(loans.age.between(low, high).mean())


def test_predictions_are_written_as_their_input_was_or_by_the_suffix(run, loans):
    run(FIT)
    expected = ternplug.load("model.tern").predict_proba(loans)[:, 1]
    ids = np.resize(["=1+1", "007", "a\x07b"], len(loans))
    loans.assign(id=ids).to_csv("new.csv", index=False, sep=";", decimal=",")
    written = predictions(run("predict model.tern new.csv"), sep=";", decimal=",")
    np.testing.assert_allclose(written.probability_1, expected)
    for name, read in (("p.parquet", pd.read_parquet), ("p.xlsx", pd.read_excel)):
        run(f"predict model.tern new.csv --keep id --reasons 1 -o {name}")
        np.testing.assert_allclose(read(name).probability_1, expected)
    assert pd.read_parquet("p.parquet")["id"].tolist() == ids.tolist()
    cells = openpyxl.load_workbook("p.xlsx").active["A"][1:3]
    assert [(cell.value, cell.data_type) for cell in cells] == [("=1+1", "s"), ("007", "s")]


def test_a_hosts_model_becomes_onnx_and_sql(run, loans):
    run(FIT)
    run("export model.tern -o native.cbm")
    run("rewrite native.cbm loans.csv -o named.tern")
    assert "predicts as ternplug does" in run("export named.tern -o m.onnx").out
    assert onnx.load("m.onnx").graph.output[2].name == "probabilities"
    assert "--dialect" in run("export named.tern -o m.sql", status=2).err
    run("export named.tern -o m.sql --dialect sqlite --table loans --keep age --lookups m_")
    with closing(sqlite3.connect(":memory:")) as database:
        loans.to_sql("loans", database)
        database.executescript(Path("m.tables.sql").read_text(encoding="utf-8"))
        scored = pd.read_sql(Path("m.sql").read_text(encoding="utf-8"), database)
    pd.testing.assert_frame_equal(
        scored, predictions(run("predict model.tern loans.csv --keep age")), atol=1e-9
    )
