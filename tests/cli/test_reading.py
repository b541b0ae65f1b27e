import gzip
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from ternplug import TernplugWarning
from ternplug.cli import reading
from ternplug.cli.options import FileOptions
from ternplug.cli.sheets import read_sheet
from ternplug.cli.writing import as_text
from ternplug.data.schema import Column
from tests.tables import outside_file

CLEAN = "amount,zip,city,y\n1250.5,007,NA,a\n,010,Zürich,b\n-3,007,None,a\n"
EXPECTED = {
    "amount": [1250.5, None, -3],
    "zip": ["007", "010", "007"],
    "city": ["NA", "Zürich", "None"],
    "y": ["a", "b", "a"],
}


@pytest.fixture
def sheet(tmp_path):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_sheet(path, FileOptions(**options))

    return read


def values(frame):
    return {name: [None if pd.isna(v) else v for v in column] for name, column in frame.items()}


def typed(sheet, listed=()):
    return values(reading.type_features(sheet, listed, []))


def column(*cells):
    return "x\ty\n" + "".join(f"{cell}\t0\n" for cell in cells)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", "\t"), {"sep": r"\t"}),
        (CLEAN.replace(",", ":"), {"sep": ":"}),
        (CLEAN.replace(",", " , "), {}),
        (CLEAN.replace(",007", ', "007"'), {}),
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        ("\n" + CLEAN.replace("b\n", "b\n\n,,,\n  \n"), {}),
        (CLEAN.replace("\n,", "\nNA,"), {}),
        (CLEAN.replace("-3", "−3"), {}),
        (CLEAN.replace("\n,", "\n?,"), {"na": ["x,?"]}),
        (CLEAN.replace("\n,", "\n-999.0,"), {"na": ["-999"]}),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16"), {}),
        ("sep=:\n" + CLEAN.replace(",", ":"), {}),
        ("Loans\n" + CLEAN, {}),
        ("Loans, all of them\n\n" + CLEAN.replace(",", ";").replace(".", ","), {}),
        ("Loans,,,\nPrinted:,2024-01-31,,\n,,,\n" + CLEAN, {}),
        (CLEAN.replace("1250.5", '"$1,250.50 "').replace("-3", "($3.00)"), {}),
        (CLEAN.replace(",", ";").replace("1250.5", "1.250,50 €").replace("-3", "3- "), {}),
        (CLEAN.replace("1250.5", "125050%").replace("-3", "-300.0 %"), {}),
        (CLEAN.replace("1250", "1'250").replace("\n,", "\n#DIV/0!,"), {}),
        ("Loans; all of them\n" + CLEAN, {"skip_rows": 1}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        (CLEAN.replace(",", ";").replace("1250.", "1.250,"), {"decimal": ",", "thousands": "."}),
        (CLEAN.replace("1250", "1\u202f250"), {"thousands": " "}),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "data.tsv.gz"}),
    ],
)
def test_files_as_people_save_them(sheet, content, options):
    assert typed(sheet(content, **options)) == EXPECTED


def test_parquet_and_workbooks(sheet, tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.to_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as workbook:
        frame.to_excel(workbook, sheet_name="first", index=False)
        frame.to_excel(workbook, sheet_name="second", index=False, startrow=2)
    assert typed(sheet(None, "data.parquet")) == EXPECTED
    assert typed(sheet(None, "data.xlsx")) == EXPECTED
    assert typed(sheet(None, "data.xlsx", sheet="second", decimal=",")) == EXPECTED


def test_parquets_own_types(sheet, tmp_path):
    ids = pd.array([2**60 + 1, None], "Int64")
    frame = pd.DataFrame({"id": ids, "code": pd.Categorical(["1", "2"]), "ok": [True, False]})
    frame.assign(day=datetime(2024, 1, 31), tags=[[1], [2]]).to_parquet(tmp_path / "t.parquet")
    assert typed(sheet(None, "t.parquet", drop=["day,tags"]), ["id"]) == {
        "id": [str(2**60 + 1), None],
        "code": ["1", "2"],
        "ok": [1, 0],
    }
    with pytest.raises(ValueError, match="'tags' holds lists"):
        typed(sheet(None, "t.parquet", drop=["day"]))


def test_what_is_left_out_is_said(sheet):
    read = sheet(",x\n0,5\n,\n1,6\n")
    assert typed(read) == {"x": [5, 6]}
    assert read.notes[0] == "Empty rows skipped: 1."
    assert "first column" in read.notes[1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "?", "4"], r"'x' holds words .*'\?', first in data row 3.*--na '\?'.*--cat x"),
        (["?", "?", "?", "?", "1", "2"], "--na"),
        (["0", "0", "0", "n.a."], r"--na n\.a\."),
        (["1,250", "2,500"], "'1,250' in column 'x' .* --decimal , or --decimal . --thousands ,"),
        (["1.5", "2.25", "3,5"], "'3,5'.*--decimal and --thousands"),
        (["$5", "€7"], r"mixes \$ and €"),
        (["5%", "7"], "mixes plain numbers and %"),
        (["2024-01-31", "2024-02-01", "soon"], "dates, but also 'soon'"),
    ],
)
def test_numbers_never_become_categories_in_silence(sheet, cells, message):
    with pytest.raises(ValueError, match=message):
        typed(sheet(column(*cells)))
    assert typed(sheet(column(*cells)), ["x"])["x"] == cells


@pytest.mark.parametrize(
    "cells", [["11th", "9th", "HS"], ["[0-10)", "[10-20)"], ["150", "LX", "GT"], ["NA", "None"]]
)
def test_text_with_digits_is_categorical(sheet, cells):
    assert typed(sheet(column(*cells)))["x"] == cells


def test_a_point_is_no_decimal_mark_beside_decimal_commas(sheet):
    assert typed(sheet(column("1.250", "3,5")))["x"] == [1250, 3.5]
    with pytest.raises(ValueError, match=r"'1\.25'.*--thousands"):
        typed(sheet(column("1.25", "3,5"), decimal=","))


def test_no_number_with_a_thousands_mark_begins_with_zero(sheet):
    with pytest.raises(ValueError, match=r"'0\.250'"):
        typed(sheet(column("0.250", "3,5"), decimal=",", thousands="."))


def test_a_marker_is_missing_in_the_target_however_it_is_spelt(sheet):
    with pytest.raises(ValueError, match=r"target 'x' is missing .* data row 2"):
        reading.read_target(sheet(column("0.5", "-999.0"), na=["-999"]), ["x"], None)


def test_labels_that_look_alike_stay_apart_with_a_warning(sheet):
    with pytest.warns(TernplugWarning, match="'RENT' and 'rent'"):
        assert typed(sheet(column("rent", "RENT")))["x"] == ["rent", "RENT"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("zip", ""), {}, "column 2 .* has no name.*--skip-rows"),
        (CLEAN.encode("cp1252"), {}, "--encoding"),
        (CLEAN, {"encoding": "klingon"}, "klingon"),
        (CLEAN.replace("Z", '"Z'), {}, "--no-quotes"),
        (CLEAN + "1,2,3,4,5\n", {}, "line 5"),
        ("x,x\n1,2\n", {}, "several columns named 'x'"),
        ("", {}, "no rows"),
        ("x,y\n", {}, "no rows"),
        (None, {}, "no such file"),
        (
            gzip.compress(CLEAN.encode(), mtime=0)[:-9],
            {"name": "cut.csv.gz"},
            "cannot read .*cut.csv.gz",
        ),
        (CLEAN, {"name": "fake.xlsx"}, "cannot read .*fake.xlsx"),
        (CLEAN, {"name": "fake.parquet"}, "cannot read .*fake.parquet"),
        (CLEAN, {"drop": ["ZIP"]}, "no column 'ZIP' for --drop. It has 'zip'"),
    ],
)
def test_unreadable_files_name_the_cause(sheet, content, options, message):
    with pytest.raises(ValueError, match=message):
        typed(sheet(content, **options))


@pytest.mark.parametrize(
    ("cells", "asked", "task", "expected"),
    [
        (["1.0", "0"], None, "classification", [1, 0]),
        (["True", "False"], None, "classification", ["True", "False"]),
        (["None", "NA", "mild"], None, "classification", ["None", "NA", "mild"]),
        (["01", "02"], None, "classification", ["01", "02"]),
        (["1", "2", "3+"], "classification", "classification", ["1", "2", "3+"]),
        (["1", "2"], "regression", "regression", [1, 2]),
        (["0.1", "16777217"], None, "regression", [0.1, 16777217]),
        (range(11), None, "regression", list(range(11))),
    ],
)
def test_targets(sheet, cells, asked, task, expected):
    y, found = reading.read_target(sheet(column(*cells)), ["x"], asked)
    assert (found, y.tolist()) == (task, expected)


@pytest.mark.parametrize("cells", [["a", "", "b"], ["1", "NA", "0"], ["0.5", "nan", "2"]])
def test_a_missing_target_is_named(sheet, cells):
    with pytest.raises(ValueError, match=r"target 'x' is missing .* data row 2"):
        reading.read_target(sheet(column(*cells)), ["x"], None)


def test_new_rows_are_read_as_the_model_reads_them(sheet):
    columns = [
        Column("id", True, False, ("7", "250", "250.0")),
        Column("job", True, False, (" cook", "1", "maître")),
        Column("debt", False, False),
        Column("zip", True, False, ("0123", "456")),
    ]
    new = sheet(
        "debt,extra,job,id,zip\n?,x,cook,7.0,123\n007,x,True,250.0,0456\n1,x,?,8,0123\n"
        "2,x,mai\u0302tre,7,456\n"
    )
    assert values(reading.read_features(new, columns, True, ("?",), ())) == {
        "id": ["7", "250.0", "8", "7"],
        "job": [" cook", "1", None, "maître"],
        "debt": [None, 7, 1, 2],
        "zip": ["123", "0456", "0123", "456"],
    }


@pytest.mark.parametrize("content", ["yes,5,6\n", "5,6\n"])
def test_without_a_header_the_target_may_be_there_or_not(sheet, content):
    columns = [Column("1", False, False), Column("2", False, False)]
    X = reading.read_features(sheet(content, no_header=True), columns, True, (), ())
    assert values(X) == {"1": [5], "2": [6]}


@pytest.mark.parametrize(
    ("name", "options", "target", "listed", "n_numeric"),
    [
        ("adult.data", {"no_header": True, "na": ["?"]}, "14", [], 6),
        ("adult.test", {"no_header": True, "na": ["?"], "skip_rows": 1}, "14", [], 6),
        ("bank.csv", {}, "y", [], 7),
        (
            "diabetic_data.csv",
            {"na": ["?"], "drop": ["encounter_id,patient_nbr,weight,payer_code"]},
            "readmitted",
            ["diag_1", "diag_2", "diag_3"],
            11,
        ),
    ],
)
def test_files_as_published(name, options, target, listed, n_numeric):
    read = read_sheet(outside_file(f"data/as-published/{name}"), FileOptions(**options))
    X = reading.type_features(read, listed, [target])
    assert (X.dtypes == np.float32).sum() == n_numeric
    assert reading.read_target(read, [target], None)[1] == "classification"
    assert len(X) in (299, 300)


def test_formulas_stay_text_and_numbers_stay_numbers():
    labels = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx", -1, "<=50K"]
    expected = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "' =1", "'\tx", "-1", "<=50K"]
    assert list(map(as_text, labels)) == expected


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_short_lines_are_counted_and_the_first_is_named(sheet, name):
    content = b'title\na,b,c\n1,"x\ny",\n\n2,z\n3,z,5\n4\n'
    with pytest.warns(TernplugWarning, match=r"2 line\(s\) with fewer than 3 fields, first line 6"):
        read = sheet(gzip.compress(content) if "gz" in name else content, name, skip_rows=1)
    assert typed(read)["c"] == [None, None, 5, None]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_short_lines_are_found_in_any_form_of_text(sheet, encoding, end):
    content = end.join(["a\tb\tc", "\t\té", "", '1\t"x""\t"', "2\t\t", ""]).encode(encoding)
    with pytest.warns(TernplugWarning, match=r"1 line\(s\) with fewer than 3 fields, first line 4"):
        sheet(content, encoding=encoding)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("content", ["a,b\n1,\n\n \n2,3\n", "a,b,\n1,\n2,3\n"])
def test_an_empty_last_field_is_no_short_line(sheet, content):
    assert typed(sheet(content)) == {"a": [1, 2], "b": [None, 3]}
