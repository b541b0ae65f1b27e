"""Which columns a fit names as ids, free text or too fine for float32."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ternplug.data.frames import read_further_table, read_training_table
from ternplug.data.review import warn_of_unfit_columns
from ternplug.errors import held_warnings
from tests.tables import real_table

RNG, N = np.random.default_rng(0), 2000
ROWS = np.arange(N)


def findings(X, **options):
    table = read_training_table(X, key_function="city64", **options)
    with held_warnings() as messages:
        warn_of_unfit_columns(X, table)
    return " ".join(messages)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ref", [f"A{row}" for row in ROWS]),
        ("ref", pd.Categorical(ROWS)),
        ("ref", [None if row % 3 else f"A{row}" for row in ROWS]),
        ("note", [f"the parcel came {row} hours too late" if row % 3 else "ok" for row in ROWS]),
        ("customer_id", RNG.permutation(N)),
        ("OrderID", 1000.0 + 7 * ROWS),
        ("Unnamed: 0", ROWS),
    ],
)
def test_ids_and_free_text_are_named(name, values):
    X = pd.DataFrame({name: values})
    assert f"row ids or free text: {name!r}." in findings(X)
    assert not findings(X, ignored=[name])


@pytest.mark.parametrize(
    "values",
    [
        20231200 + ROWS % 31,
        np.where(ROWS % 2, 20231200 + ROWS % 31, 0),
        np.float32(20231200 + ROWS % 31),
        pd.array([None, *(10**15 + ROWS[1:] % 9)], "Int64"),
        1_700_000_000 + RNG.integers(0, 10**7, N),
        1.7e9 + RNG.uniform(0, 3600, N),
        2_460_000 + RNG.uniform(0, 30, N),
    ],
    ids=["dates", "dates or 0", "rounded dates", "codes", "seconds", "an hour", "Julian days"],
)
def test_numbers_that_float32_merges_are_named(values):
    assert "hold numbers: 'x'." in findings(pd.DataFrame({"x": values}))


def test_ordinary_columns_are_not_named():
    prices = RNG.uniform(1, 9, N).round(2)
    X = pd.DataFrame(
        {
            "day": ROWS,
            "paid": RNG.permutation(N),
            "shop_id": ROWS % 400,
            "street": [f"street {row}" for row in RNG.integers(0, 2 * N, N)],
            "revenue": RNG.lognormal(17, 1, N).round(),
            "hertz": RNG.normal(1e9, 1e7, N),
            "latitude": RNG.uniform(47.3, 47.4, N),
            "fee": (prices + 2.1) - prices,
            "month": 20230001 + 100 * (ROWS % 12 + 1),
            "ends": np.resize([np.inf, -1e300, np.nan, 5], N),
            "empty": np.nan,
        }
    )
    assert not findings(X)


def test_merged_numbers_are_found_in_any_container_and_order():
    X = pd.DataFrame({"small": ROWS % 5, "x": (20231200 + ROWS % 31) * (ROWS % 4 == 0) + 0.0})
    X["x"] += (X["x"] > 0) * (ROWS % 3)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((N, 2500))])
    for rows in (X.to_numpy(), X.to_numpy().tolist(), wide):
        assert "hold numbers: '1'." in findings(rows)
    turned = X[["x", "small"]]
    table = read_further_table(turned, read_training_table(X, key_function="city64").schema)
    with held_warnings() as messages:
        warn_of_unfit_columns(turned, table)
    assert "hold numbers: 'x'." in messages[0]


@pytest.mark.parametrize("name", ["amazon", "ames", "kick_sample", "open_payments"])
def test_real_tables_raise_no_alarm(name):
    X, _, categorical = real_table(name, 3000)
    assert not findings(X, categorical=categorical)
