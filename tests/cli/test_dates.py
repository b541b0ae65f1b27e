"""Dates in the spellings that people save."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ternplug
from ternplug.cli.dates import DateTexts
from tests.cli.lines import predictions

FIT = "fit sales.csv --target y --config quick.json -o model.tern"
SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M",
    "%m/%d/%Y %I:%M:%S %p",
    "%m/%d/%y %H:%M",
    "%d.%m.%Y, %H:%M",
    "%d-%b-%y %H:%M",
    "%d %B %Y %H:%M",
    "%A, %B %d, %Y %I:%M %p",
]


@pytest.fixture
def sales(run):
    rng = np.random.default_rng(0)
    when = pd.Series(
        pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(9000, size=300), "h")
    )
    when[5] = pd.NaT
    rows = pd.DataFrame({"when": when, "x": rng.normal(size=300).round(2)})
    rows["y"] = 3.0 * (when.dt.day_of_week >= 5) + (when.dt.hour > 11) + rows.x
    rows.to_csv("sales.csv", index=False)
    return rows


def expected(rows):
    return ternplug.load("model.tern").predict(rows[["when", "x"]])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_trains_and_scores_as_the_dates_do(run, sales, spelling):
    run(FIT)
    of_iso = expected(sales)
    sales.to_csv("other.csv", index=False, date_format=spelling)
    np.testing.assert_allclose(predictions(run("predict model.tern other.csv")).prediction, of_iso)
    assert "dates" in run(FIT.replace("sales", "other")).out
    np.testing.assert_array_equal(expected(sales), of_iso)
    assert "when.weekday" in set(ternplug.load("model.tern").splits().feature)


@pytest.mark.parametrize(("name", "write"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet")])
def test_stored_dates(run, sales, name, write):
    run(FIT)
    of_iso = expected(sales)
    getattr(sales, write)(name, index=False)
    run(FIT.replace("sales.csv", name))
    np.testing.assert_allclose(predictions(run(f"predict model.tern {name}")).prediction, of_iso)


def test_an_open_order_is_asked_for_and_then_remembered(run, sales):
    early = sales[sales.when.dt.day <= 12]
    early.to_csv("sales.csv", index=False, date_format="%d/%m/%Y %H:%M")
    assert "'when'; use --date-order dmy or --date-order mdy" in run(FIT, status=2).err
    run(f"{FIT} --date-order dmy")
    result = run("predict model.tern sales.csv")
    assert "as in training" in result.err
    np.testing.assert_allclose(predictions(result).prediction, expected(early))
    sales.to_csv("us.csv", index=False, date_format="%m/%d/%Y %H:%M")
    written = predictions(run("predict model.tern us.csv"))
    np.testing.assert_allclose(written.prediction, expected(sales))


def test_a_date_that_does_not_exist_is_named(run, sales):
    sales.assign(when=sales.when.astype(object).where(sales.index != 8, "2023-02-30")).to_csv(
        "sales.csv", index=False
    )
    assert "'2023-02-30' (first in data row 9" in run(FIT, status=2).err


def test_time_holds_out_the_latest_rows_and_still_gives_parts(run, sales):
    sales.dropna().to_csv("sales.csv", index=False, date_format="%d/%m/%Y %H:%M")
    assert "the latest" in run(f"{FIT} --time when --holdout 0.2").out
    assert list(ternplug.load("model.tern").feature_names_in_) == ["when", "x"]
    assert "when in hours since 2023-01" in run("show model.tern").out
    assert (
        "out of time"
        in run("compare sales.csv --target y --config quick.json --time when --cv 2").out
    )


def test_versions_are_no_dates(run, sales):
    sales.assign(when=np.resize(["1.2.10", "v2", "1.3.11"], 300)).to_csv("sales.csv", index=False)
    assert "dates" not in run(f"{FIT} --cat when").out
    assert Path("model.tern").exists()


@given(
    st.lists(st.datetimes(pd.Timestamp("1950-01-01"), pd.Timestamp("2049-12-31")), min_size=1),
    st.sampled_from(SPELLINGS),
)
def test_texts_are_read_as_they_were_written(times, spelling):
    times = pd.DatetimeIndex(times).floor("min")
    order = "mdy" if spelling.startswith("%m") else "dmy"
    texts = DateTexts(pa.array(times.strftime(spelling).tolist()))
    assert order in (texts.possible_orders() or [order])
    assert texts.instants(order).tolist() == times.tolist()


def test_zones_name_instants():
    texts = ["2024-03-30T12:00:00+01:00", "2024-03-31 12:00+0200", "2024-04-01T12:00:00.5Z"]
    assert DateTexts(pa.array(texts)).instants("dmy").tolist() == list(map(pd.Timestamp, texts))
