"""`predict --keep`."""

import csv
import io
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.lines import FIT, predictions

IDS = ["007", "12345678901234567890123", "1.50", "NA", "", "1e5", "-3", "?", 'a,"b"', "x\ry\nz"]


def table(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.fixture
def new(run, loans):
    run(f"{FIT} --na ?")
    return loans[: len(IDS)]


def test_ids_come_first_and_as_they_were_written(run, new):
    new.assign(id=IDS).to_csv("new.csv", index=False)
    plain = table(run("predict model.tern new.csv").out)
    result = run("predict model.tern new.csv --keep id,age --keep id --drop id")
    ages = ["age", *map(str, new["age"])]
    expected = [[i, age, *row] for i, age, row in zip(["id", *IDS], ages, plain, strict=True)]
    assert table(result.out) == expected
    assert result.err == ""


def test_a_skipped_row_does_not_shift_the_ids(run, new):
    lines = new.assign(id=range(len(new))).to_csv(index=False).splitlines()
    Path("new.csv").write_text("\n".join([*lines[:3], "", *lines[3:]]))
    found = predictions(run("predict model.tern new.csv --keep id"))
    assert found["id"].tolist() == list(range(len(new)))
    assert found["prediction"].notna().all()


@pytest.mark.parametrize(("name", "long"), [("new.parquet", 2**62 + 1), ("new.xlsx", 10**14 + 1)])
def test_typed_ids_stay_whole_beside_a_missing_one(run, new, name, long):
    frame = new[:2].assign(id=pd.array([long, None]), code=pd.Categorical(["007", None]))
    (frame.to_parquet if "parquet" in name else frame.to_excel)(name, index=False)
    rows = table(run(f"predict model.tern {name} --keep id,code").out)
    assert [row[:2] for row in rows] == [["id", "code"], [str(long), "007"], ["", ""]]


def test_kept_text_acts_on_no_spreadsheet_or_terminal(run, new, monkeypatch):
    new[:3].assign(**{"@id": ["=A1", "\x1b[2J", "-1,5"]}).to_csv("new.csv", index=False)
    line = "predict model.tern new.csv --keep @id"
    piped = run(line)
    assert [row[0] for row in table(piped.out)] == ["'@id", "'=A1", "\x1b[2J", "-1,5"]
    assert "1 value(s) in column '@id' got a leading apostrophe" in piped.err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert table(run(line).out)[2][0] == r"\x1b[2J"


def test_a_column_that_cannot_be_kept_is_named(run, new):
    new.assign(prediction=0, probability_1=0).to_csv("new.csv", index=False)
    for name, cause in {
        "id": "no column 'id' for --keep",
        "prediction": "cannot --keep 'prediction'",
        "probability_1": "cannot --keep 'probability_1'",
    }.items():
        result = run(f"predict model.tern new.csv --keep age,{name}", status=2)
        assert cause in result.err
        assert result.out == ""
