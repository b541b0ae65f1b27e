"""No row is lost: not an empty one, and none between stray quotes."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor

import ternplug
from ternplug.cli.options import FileOptions
from ternplug.cli.sheets import read_sheet
from tests.cli.lines import COMPARE, FIT, QUICK, predictions


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (path := tmp_path / "data.csv").write_bytes(text.encode())
        return read_sheet(path, FileOptions(**options), keeps_empty_rows=True)

    return read


@pytest.mark.filterwarnings("ignore::ternplug.TernplugWarning")
@pytest.mark.parametrize("columns", [["debt_ratio"], ["debt_ratio", "purpose"]])
@pytest.mark.parametrize("name", ["new.csv", "new.xlsx", "new.parquet"])
def test_empty_rows_are_scored_in_their_places(run, loans, columns, name):
    loans[[*columns, "defaulted"]].to_csv("loans.csv", index=False)
    run(FIT)
    new = loans.loc[:7, columns]
    new.loc[[0, 3, 4]] = np.nan
    {".csv": new.to_csv, ".xlsx": new.to_excel, ".parquet": new.to_parquet}[Path(name).suffix](
        name, index=False
    )
    expected = ternplug.load("model.tern").predict_proba(new)
    np.testing.assert_allclose(predictions(run(f"predict model.tern {name}")).iloc[:, 1:], expected)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_blank_line_is_a_row_only_in_a_file_of_one_column(read, end):
    assert read("\nx\n\n1\n \n2\n\n".replace("\n", end)).cells["x"].tolist() == [
        "",
        "1",
        "",
        "2",
        "",
    ]
    assert read("\n1\n".replace("\n", end), no_header=True).cells["0"].tolist() == ["", "1"]
    wide = read("\nx\ty\n1\t2\n\n\t\n\n".replace("\n", end))
    assert wide.cells["x"].tolist() == ["1", ""]
    assert wide.notes == ["Blank lines skipped: 1."]


def test_training_counts_the_rows_that_it_skips(run):
    with Path("loans.csv").open("a") as file:
        file.write(",,,,,\n" * 2)
    assert "Empty rows skipped: 2." in run(FIT).out


def test_a_row_of_totals_is_not_trained_on(run, loans):
    pd.concat([loans, loans[["income", "defaulted"]].agg(["sum"])]).to_csv("loans.csv", index=False)
    assert "holds totals: in column 'income'" in run(FIT, status=2).err


def test_a_first_row_is_not_taken_for_names(run):
    X = np.random.default_rng(0).normal(size=(40, 2))
    ternplug.wrap(CatBoostRegressor(**QUICK, verbose=0)).fit(X, X[:, 0]).save("model.tern")
    pd.DataFrame(X).to_csv("bare.csv", index=False, header=False)
    pd.DataFrame(X).to_csv("numbered.csv", index=False)
    assert "--no-header" in run("predict model.tern bare.csv", status=2).err
    for data in ("bare.csv --no-header", "numbered.csv"):
        assert len(predictions(run(f"predict model.tern {data}"))) == len(X)


def random_rows(rng):
    """A header and rows of one to four columns, and the position of a column of words."""
    values = [["oak", "elm", "red pine"], ["1", "2.5", "-3", "", "NA"], ["7", "8"]]
    kinds = rng.permutation([0, *rng.integers(3, size=rng.integers(4))])
    rows = [[str(rng.choice(values[kind])) for kind in kinds] for _ in range(rng.integers(6, 40))]
    return [[f"c{at}" for at in range(len(kinds))], *rows], int(kinds.argmin())


def test_rows_between_stray_quotes_are_never_swallowed(read):
    rng = np.random.default_rng(0)
    for _ in range(60):
        (rows, column), sep = random_rows(rng), str(rng.choice([",", ";", "\t", ", "]))
        first = rng.integers(len(rows) - 1)
        last = rng.choice([first + 1, rng.integers(first + 1, len(rows))])
        rows[first][column] = '"' + rows[first][column]
        rows[last][rng.choice([column, rng.integers(len(rows[0]))])] += '"'
        text = "".join(sep.join(row) + "\n" for row in rows)
        with pytest.raises(ValueError, match=r"--no-quotes|Expected \d+ fields"):
            read(text)
        assert read(text, quotes=False).cells.to_numpy().tolist() == rows[1:]


@pytest.mark.parametrize(
    "cell", ["two\nlines", "Flat 2, Elm Road\nLeeds, UK", 'a "b"\n\nc, d\r\ne', "1, 2\n3, 4\n5, 6"]
)
def test_a_quoted_cell_may_hold_line_breaks(read, cell):
    rng = np.random.default_rng(1)
    for _ in range(15):
        rows, column = random_rows(rng)
        if len(rows[0]) > 1:
            for at in rng.integers(len(rows), size=3):
                rows[at][column] = cell
            csv.writer(text := io.StringIO()).writerows(rows)
            assert read(text.getvalue()).cells.to_numpy().tolist() == rows[1:]


def test_the_user_may_vouch_for_a_cell_that_looks_like_rows(read):
    text = 'note,n\na,1\n"b,2\nc",3\n'
    with pytest.raises(ValueError, match=r"line 3 .* line 4"):
        read(text)
    assert read(text, quotes=True).cells["note"].tolist() == ["a", "b,2\nc"]


def test_a_header_cannot_swallow_rows_to_become_wider_than_they_are(read):
    with pytest.raises(ValueError, match=r"line 1 .* line 3"):
        read('a,b,"c\n1,2,3\n4",5,6\n7,8,9\n7,8,9\n')


def test_a_long_run_of_swallowed_rows_is_named_as_such(read):
    with pytest.raises(ValueError, match=r"line 3 .* line 30,004"):
        read('title\nx,y\n"a,1\n' + "birch,2\n" * 30_000 + 'c",3\n', skip_rows=1)


@pytest.mark.parametrize("line", [FIT, COMPARE])
def test_training_refuses_stray_quotes_too(run, loans, line):
    loans.loc[[5, 50], "purpose"] = '"car', 'car"'
    loans.to_csv("loans.csv", index=False, quoting=csv.QUOTE_NONE)
    assert "line 7" in run(line, status=2).err
