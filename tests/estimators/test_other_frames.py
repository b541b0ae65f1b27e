"""A model carries over between pandas, polars and Dask, for every dtype."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from catboost import CatBoostRanker
from numpy.testing import assert_allclose, assert_array_equal
from xgboost import XGBRanker

from ternplug import compare, rewrite, wrap
from tests.catboost.training import QUIET
from tests.hosts import both_hosts, classifier, regressor

pytestmark = pytest.mark.filterwarnings("ignore:.*is collected", "ignore:text columns in which")

RNG = np.random.default_rng(0)
CODES, NOISE = RNG.integers(3, size=300), RNG.normal(size=300)
Y = 3.0 * (CODES == 1) - 2.0 * (CODES == 2) + NOISE / 10
SHORT = {"n_estimators": 8, "learning_rate": 0.5}
WORDS = pa.dictionary(pa.int8(), pa.string())
COLUMNS = {
    "booleans": ([True, False, False], pa.bool_()),
    "booleans with gaps": ([True, False, None], pa.bool_()),
    "small integers": ([1, -2, 7], pa.int8()),
    "integers with gaps": ([1, 20, None], pa.int64()),
    "unsigned": ([1, 2**40, None], pa.uint64()),
    "single": ([0.1, 2.0, None], pa.float32()),
    "half": ([0.5, 2.0, None], pa.float16()),
    "double": ([0.1, 2.0, np.nan], pa.float64()),
    "decimals": ([Decimal("1.50"), Decimal("2.00"), None], pa.decimal128(5, 2)),
    "text": (["oak", "élm", None], pa.string()),
    "numerals": (["01", "20", None], pa.string()),
    "bytes": ([b"oak", b"elm", None], pa.binary()),
    "categories": (["oak", "elm", None], WORDS),
}
READERS = {
    "pandas": pd.read_parquet,
    "pandas on Arrow": lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
    "nullable pandas": lambda path: pd.read_parquet(path, dtype_backend="numpy_nullable"),
    "Arrow": pq.read_table,
    "polars": pl.read_parquet,
    "lazy polars": pl.scan_parquet,
    "Dask": dd.read_parquet,
    "Dask from pandas": lambda path: dd.from_pandas(pd.read_parquet(path), 2),
}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def saved(tmp_path):
    def save(**columns):
        pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet")
        return path

    return save


@pytest.mark.parametrize("is_listed", [False, True])
@pytest.mark.parametrize("kind", COLUMNS)
def test_any_reader_scores_what_any_other_trained(kind, is_listed, saved):
    values, dtype = COLUMNS[kind]
    path = saved(value=pa.array([values[code] for code in CODES], dtype), noise=NOISE)
    tables = {name: read(path) for name, read in READERS.items()}
    if kind == "decimals" and is_listed:  # As text, "1.50" is not taken for the category 1.5.
        del tables["Dask from pandas"]
    for trainer, table in tables.items():
        model = wrap(regressor("catboost", **SHORT))
        expected = model.fit(table, Y, cat_features=["value"] if is_listed else None).predict(table)
        assert np.ptp(expected) > 1
        for scorer, other in tables.items():
            assert_array_equal(model.predict(other), expected, f"from {trainer} to {scorer}")


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128, pl.Object])
def test_types_that_only_polars_has(dtype):
    model = wrap(regressor("xgboost", **SHORT)).fit(pd.DataFrame({"value": CODES}), Y)
    unread = pl.Series([[2**100]] * len(Y), dtype=pl.List(pl.Int128))
    table = pl.DataFrame({"value": pl.Series(CODES.tolist(), dtype=dtype), "ids": unread})
    assert_array_equal(model.predict(table), model.predict(pd.DataFrame({"value": CODES})))


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("ranker", [CatBoostRanker(**QUIET, **SHORT), XGBRanker(**SHORT)])
def test_a_column_of_queries(ranker, reader, saved):
    path = saved(value=CODES, qid=np.arange(len(Y)) // 10, noise=NOISE)
    table, frame, grades = READERS[reader](path), pd.read_parquet(path), (Y > 0).astype(int)
    expected = wrap(ranker).fit(frame, grades)
    model = wrap(ranker).fit(table, grades)
    assert_array_equal(model.predict(table), expected.predict(frame))
    assert model.score(table, grades) == expected.score(frame, grades)


@pytest.mark.parametrize("reader", READERS)
@both_hosts
def test_a_column_of_offsets(host, reader, saved):
    path = saved(value=CODES, exposure=NOISE)
    table, frame, config = READERS[reader](path), pd.read_parquet(path), regressor(host, **SHORT)
    expected = wrap(config).fit(frame, Y, offset="exposure").predict(frame)
    model = wrap(config).fit(table, Y, offset="exposure")
    assert_array_equal(model.predict(table), expected)
    assert_array_equal(model.predict(table, offset="exposure"), expected)
    assert_array_equal([*model.staged_predict(table)][-1], expected)


def test_lazy_frames_of_one_grouping_keep_their_rows_together():
    rows = pl.LazyFrame(
        {"id": np.arange(len(Y)), "value": CODES, "y": Y + 9 * NOISE, "offset": 9 * NOISE}
    )
    X, y, offset = (rows.group_by("id").first().select(name) for name in ("value", "y", "offset"))
    model = wrap(regressor("xgboost", **SHORT)).fit(X, y, offset=offset)
    assert model.score(X, y, offset=offset) > 0.99


def test_a_version_is_not_taken_for_another():
    versions = pd.DataFrame({"version": np.array(["3.9", "3.1", "x"])[CODES]})
    model = wrap(regressor("catboost", **SHORT)).fit(versions, Y, cat_features=["version"])
    with pytest.warns(UserWarning, match=r"'3\.10' may be"):
        newer, older = model.predict(pd.DataFrame({"version": ["3.10", "3.1"]}))
    assert newer != older


def test_compare_and_rewrite_find_a_column_in_polars(saved):
    path, config = saved(value=CODES, exposure=NOISE), regressor("xgboost", **SHORT)
    model = wrap(config).fit(pd.read_parquet(path), Y, offset="exposure")
    tables = pd.read_parquet(path), pl.scan_parquet(path)
    assert_array_equal(
        *(compare(config, X, Y, offset="exposure", cv=2).to_frame()["loss"] for X in tables)
    )
    assert_array_equal(*(rewrite(model, X, Y, offset="exposure").predict(X) for X in tables))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("is_one_read", [False, True])
def test_offsets_from_a_narrow_read_whose_partitions_dask_joins(is_one_read, lazy, tmp_path):
    wide = pd.DataFrame({f"x{number}": CODES + number for number in range(9)})
    model = wrap(regressor("xgboost", **SHORT)).fit(wide, Y, offset=NOISE)
    dd.from_pandas(wide.assign(exposure=NOISE), 12).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path, calculate_divisions=True)
    narrow = dd.read_parquet(tmp_path, columns=["exposure"], calculate_divisions=True)
    offset = (rows if is_one_read else narrow)["exposure"]
    found = model.predict(rows[list(wide)], offset=offset, lazy=lazy)
    assert_allclose(found, model.predict(wide, offset=NOISE))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_margin"])
@pytest.mark.parametrize("labels", [["a", "b", "c"], [True, False, False], [5, 7, 7]])
@both_hosts
def test_lazy_results_can_be_written_to_parquet(host, labels, method, tmp_path):
    frame = pd.DataFrame({"value": CODES})
    model = wrap(classifier(host, **SHORT)).fit(frame, np.array(labels, object)[CODES])
    scores = getattr(model, method)(dd.from_pandas(frame, 2), lazy=True)
    (scores if scores.ndim > 1 else scores.to_frame()).to_parquet(tmp_path)
    assert_array_equal(pd.read_parquet(tmp_path).squeeze(), getattr(model, method)(frame))
