import copy
import datetime
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from ternplug import TernplugWarning
from ternplug.data.frames import read_further_table, read_table, read_training_table
from ternplug.data.keys import city32
from ternplug.data.sparse import SparseCells
from ternplug.data.table import Categories

pytestmark = pytest.mark.filterwarnings("error")


def read(X, **options):
    return read_training_table(X, key_function="city32", **options)


def cells(table):
    """Each column as a list of labels or numbers, with None for a missing value."""
    columns = []
    for values in table.columns:
        if isinstance(values, Categories):
            assert values.codes.dtype == np.uint32
            assert values.labels[-1] is None
            np.testing.assert_array_equal(values.keys, city32(values.labels))
            columns.append([values.labels[code] for code in values.codes])
        else:
            assert values.dtype == np.float32
            assert table.numbers(len(columns)).flags.carray
            columns.append([None if np.isnan(value) else value for value in values.tolist()])
    return columns


def one_column(values, dtype=None, **options):
    return cells(read(pd.DataFrame({"x": pd.Series(values, dtype=dtype)}), **options))[0]


FRAME = pd.DataFrame(
    {"size": [1.5, np.nan, 3.0], "town": ["Zürich", "Bern", None], "new": [True, False, True]}
)
CELLS = [[1.5, None, 3.0], ["Zürich", "Bern", None], [1.0, 0.0, 1.0]]

CONTAINERS = {
    "pandas": lambda frame: frame,
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": lambda frame: frame.astype(object),
    "pandas category": lambda frame: frame.astype({"town": "category"}),
    "pandas odd index": lambda frame: frame.set_axis([7, 7, 2]),
    "polars": pl.from_pandas,
    "polars category": lambda frame: pl.from_pandas(frame).cast({"town": pl.Categorical}),
    "polars enum": lambda frame: pl.from_pandas(frame).cast({"town": pl.Enum(["Zürich", "Bern"])}),
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pandas,
    "arrow chunks": lambda frame: pa.concat_tables(
        pa.table(frame.iloc[rows].astype({"town": "category"}).reset_index(drop=True))
        for rows in (slice(0, 1), slice(1, 3))
    ),
    "array": lambda frame: frame.to_numpy(),
    "lists": lambda frame: frame.to_numpy().tolist(),
}


class TestContainers:
    @pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
    def test_all_give_the_same_table(self, convert):
        X, schema = convert(FRAME), read(FRAME).schema
        assert cells(read(X)) == CELLS
        assert cells(read_table(X, schema)) == CELLS
        for row in range(3):
            assert cells(read_table(X[row : row + 1], schema)) == [[c[row]] for c in CELLS]

    @pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", ">f8", "O", "U4", "S4"])
    @pytest.mark.parametrize("order", "CF")
    def test_arrays_of_any_dtype_and_order(self, dtype, order):
        X = np.array([[1, 0], [1, 1], [0, 1]]).astype(dtype, order=order)
        X.flags.writeable = False
        assert cells(read(X)) == [[1, 1, 0], [0, 1, 1]]
        assert cells(read(X, categorical=[1])) == [[1, 1, 0], ["0", "1", "1"]]

    def test_a_tall_array_is_turned_whole(self):
        X = np.random.default_rng(0).normal(size=(50_001, 3))
        np.testing.assert_array_equal(read(X).columns, X.T.astype(np.float32))

    def test_masked_cells_are_missing(self):
        X = np.ma.masked_equal([[1, 2], [9, 4]], 9)
        assert cells(read(X)) == [[1, None], [2, 4]]

    @pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.csc_array, sparse.lil_array])
    def test_sparse_input_has_zeros(self, layout):
        X = layout(np.array([[0, 16_777_217], [2, 0]]))
        assert cells(read(X, categorical=[1])) == [[0, 2], ["16777217", "0"]]

    def test_absent_entries_can_be_missing_while_stored_zeros_stay(self):
        X = sparse.coo_array(([0.0, 1.0, 2.0], ([0, 1, 1], [0, 1, 1])), shape=(2, 2))
        assert cells(read(SparseCells(X, absent=np.nan), as_host=True)) == [[0, None], [None, 3]]
        assert X.nnz == 3

    def test_sparse_input_is_refused_only_where_it_must_be_made_dense(self):
        table = read(sparse.coo_array((1_000_000, 1000)))
        with pytest.raises(ValueError, match=r"up to 250,000,000 cells.*1,000,000,000"):
            table.dense_columns()
        with pytest.raises(ValueError, match="up to 250,000,000 cells"):
            read(sparse.coo_array((1_000_000, 1000)), categorical=range(300))

    @pytest.mark.parametrize("X", [np.ones(3), np.ones((2, 2, 2)), pd.Series([1, 2]), "a.csv", {}])
    def test_what_is_not_a_table_is_refused(self, X):
        with pytest.raises((ValueError, TypeError), match="must be a table of rows and columns"):
            read(X)

    def test_inputs_are_never_changed_or_shared(self):
        frame = FRAME.assign(single=np.float32([-9, 1, 2]), kind=pd.Categorical(["?", "a", "b"]))
        array = np.asfortranarray([[-9, 1], [2, 3]], np.float32)
        before = copy.deepcopy((frame, array))
        for X in (frame, array):
            for values in read(X, missing_values=[-9, "?"]).columns:
                (values.codes if isinstance(values, Categories) else values)[:] = 0
        pd.testing.assert_frame_equal(frame, before[0])
        np.testing.assert_array_equal(array, before[1])


class TestTyping:
    def test_listed_columns_are_categorical_by_name_or_position(self):
        table = read(FRAME, categorical=["size", np.int64(2)])
        assert cells(table) == [["1.5", None, "3"], CELLS[1], ["1", "0", "1"]]

    @pytest.mark.parametrize("column", ["Size", 3, -1, True, 1.0])
    def test_an_unknown_listed_column_is_named(self, column):
        with pytest.raises(ValueError, match=f"cat_features lists {column!r}"):
            read(FRAME, categorical=[column])

    @pytest.mark.parametrize("values", [[1.5, 2, "oops", 4], ["1.5", " 2", "oops", "4e3"]])
    def test_a_stray_word_among_numbers_is_named(self, values):
        with pytest.raises(ValueError, match="column 'x' mixes numbers with 'oops'"):
            one_column(values)
        assert one_column(values, categorical=["x"])[2] == "oops"
        assert one_column(values, missing_values=["oops"])[:3] == [1.5, 2.0, None]

    def test_a_stray_word_is_named_however_many_rows_hold_it(self):
        with pytest.raises(ValueError, match="mixes numbers with 'n/a'"):
            one_column(["1", "2"] + ["n/a"] * 100)

    @pytest.mark.parametrize(
        "values",
        [["0", "a", "b"], [*map(str, range(100, 200)), *(f"V{code}" for code in range(11))]],
    )
    def test_codes_with_many_words_are_categories(self, values):
        assert one_column(values) == values

    @pytest.mark.parametrize("last", ["12", "?"])
    def test_text_of_numerals_is_categorical_with_a_warning(self, last):
        values = ["007", "7", last]
        with pytest.warns(TernplugWarning, match="are read as categories: 'x'"):
            assert one_column(values, missing_values="?")[:2] == ["007", "7"]
        assert one_column(values, categorical="x") == values

    def test_decimals_are_numbers(self):
        values = [Decimal("1.50"), None, Decimal(2)]
        assert one_column(values) == [1.5, None, 2]
        assert cells(read(pa.table({"x": values}))) == [[1.5, None, 2]]
        assert one_column(values, categorical=[0]) == ["1.5", None, "2"]

    def test_binned_columns_are_categories(self):
        assert one_column(pd.cut([1, 5], [0, 2, 9])) == ["(0, 2]", "(2, 9]"]

    @pytest.mark.parametrize(
        "values",
        [
            pd.to_datetime([None, "2024-01-31"]),
            pd.to_datetime([None, "2024-01-31"], utc=True),
            [None, datetime.date(2024, 1, 31)],
            pd.PeriodIndex([None, "2024-01-31"], freq="D"),
            pd.array([None, datetime.date(2024, 1, 31)], "date32[pyarrow]"),
        ],
    )
    def test_dates_that_are_listed_are_categories(self, values):
        assert one_column(values, categorical=["x"])[1].startswith("2024-01-31")

    @pytest.mark.parametrize("categorical", [[], ["x"]])
    @pytest.mark.parametrize("container", [pd.DataFrame, pa.table])
    def test_nested_values_are_refused(self, container, categorical):
        with pytest.raises(TypeError, match=r"column 'x' holds the \w+ .*1, 2"):
            read(container({"x": [[1, 2], [3]]}), categorical=categorical)

    def test_broken_text_is_refused(self):
        with pytest.raises(ValueError, match="column 'x' holds broken text"):
            one_column(["a", "\ud800"], object)

    def test_infinite_and_huge_numbers_are_infinite(self):
        assert one_column([np.inf, -1e300, 1]) == [np.inf, -np.inf, 1]


class TestMissingValues:
    @pytest.mark.parametrize(
        "dtype", ["float64", "Float32", "Int64", "UInt8", "boolean", "int64[pyarrow]", object]
    )
    def test_one_state_in_numeric_dtypes(self, dtype):
        assert one_column([1, None, 0], dtype) == [1, None, 0]
        assert one_column([1, None, 0], dtype, categorical=[0]) == ["1", None, "0"]

    @pytest.mark.parametrize("dtype", [object, "string", "string[pyarrow]", "category", None])
    def test_one_state_in_text_dtypes(self, dtype):
        values = ["NA", None, np.nan, pd.NA, ""]
        assert one_column(values, dtype) == ["NA", None, None, None, ""]

    def test_one_state_among_objects(self):
        values = [2, None, np.nan, pd.NA, pd.NaT, np.float32("nan")]
        assert one_column(values, object) == [2] + [None] * 5
        assert one_column(values, object, categorical=[0]) == ["2"] + [None] * 5

    def test_nan_and_null_are_one_state_in_polars(self):
        X = pl.DataFrame({"x": [2.0, float("nan"), None]})
        assert cells(read(X)) == [[2, None, None]]
        assert cells(read(X, categorical=[0])) == [["2", None, None]]

    @pytest.mark.parametrize("dtype", [object, "string", "category"])
    def test_markers_in_text(self, dtype):
        X = pd.DataFrame({"x": pd.Series(["a", "?", "unknown", "-1"], dtype=dtype)})
        table = read(X, missing_values=["?", "unknown", -1])
        assert cells(table) == cells(read_table(X, table.schema)) == [["a", None, None, None]]
        assert table.schema.columns[0].labels == ("a",)

    @pytest.mark.parametrize("marker", [999_999_999, "999999999", np.float64(999_999_999)])
    def test_markers_match_numbers_before_rounding(self, marker):
        assert one_column([999_999_999, 10**9], missing_values=marker) == [None, 1e9]

    def test_markers_must_be_plain_values(self):
        assert read(FRAME, missing_values=[None, np.nan, pd.NA]).schema.missing_values == ()
        with pytest.raises(ValueError, match="missing_values must list text or numbers"):
            read(FRAME, missing_values={"town": "?"})

    @pytest.mark.parametrize("dtype", [object, "string", "category"])
    def test_an_empty_text_column_accepts_text_later(self, dtype):
        schema = read(pd.DataFrame({"x": pd.Series([None, None], dtype=dtype)})).schema
        assert cells(read_table(pd.DataFrame({"x": ["a", "b"]}), schema)) == [["a", "b"]]

    def test_an_empty_column_fits_either_kind(self):
        for X in (pd.DataFrame, pa.table, pl.DataFrame):
            empty = X({name: [None, None] for name in FRAME})
            assert cells(read_table(empty, read(FRAME).schema)) == [[None, None]] * 3
            assert cells(read(empty)) == [[None, None]] * 3

    def test_new_missing_values_give_one_warning_with_columns_and_counts(self):
        schema = read(pd.DataFrame({"a": [1, 2], "b": ["x", "y"], "c": [1, None]})).schema
        X = pd.DataFrame({"a": [None, None, 1], "b": ["x", None, "z"], "c": np.nan})
        with pytest.warns(TernplugWarning) as caught:
            read_table(X, schema, warns=True)
        (warning,) = caught
        assert "training: 'a' (2 rows), 'b' (1 row). " in str(warning.message)

    def test_new_missing_values_in_an_array_give_the_warning_too(self):
        schema = read(np.ones((2, 2))).schema
        with pytest.warns(TernplugWarning, match=r"'1' \(1 row\)"):
            read_table(np.array([[1, np.nan]]), schema, warns=True)


class TestLabels:
    @pytest.mark.parametrize("dtype", ["int8", "float32", "float64", "Int64", object, "category"])
    def test_whole_numbers_are_one_category_in_any_dtype(self, dtype):
        assert one_column([2.0, -0.0, 10], dtype, categorical=[0]) == ["2", "0", "10"]

    def test_a_number_and_its_text_are_one_category(self):
        values = [2, 2.0, "2", "2.0", True]
        assert one_column(values, categorical=[0]) == ["2", "2", "2", "2.0", "1"]

    def test_fractions_are_one_category_in_either_precision(self):
        for values in ([0.1, 2], np.float32([0.1, 2]), np.float32([0.1, 2]).astype(float)):
            assert one_column(values, categorical=[0]) == ["0.1", "2"]

    def test_large_ids_keep_every_digit(self):
        ids = [2**62 + 1, None, 2**62 + 2]
        for X in (pa.table({"x": ids}), pl.DataFrame({"x": ids}), [[each] for each in ids]):
            assert cells(read(X, categorical=[0])) == [[str(ids[0]), None, str(ids[2])]]

    @pytest.mark.parametrize(
        ("values", "expected"),
        [
            (pd.Categorical(np.int32([1, 2])), "int32"),
            (pd.array([1, None], "UInt8"), "uint8"),
            ([1.0, np.nan], "int64"),
            ([1.0, 2.5], None),
            (["1", "2"], None),
        ],
    )
    def test_the_schema_remembers_whole_numbers(self, values, expected):
        schema = read(pd.DataFrame({"x": values}), categorical=[0]).schema
        assert schema.columns[0].integer_type == expected

    def test_order_is_that_of_the_dtype_or_else_of_the_values(self):
        X = pd.DataFrame(
            {
                "typed": pd.Categorical(["b", "a", "b"], ["unused", "b", "a"]),
                "text": ["b", "é", "B"],
                "ids": [10, 2, -1],
                "objects": pd.Series([10, "a", 2], dtype=object),
            }
        )
        labels = [column.labels for column in read(X, categorical=[2, 3]).schema.columns]
        assert labels == [
            ("unused", "b", "a"),
            ("B", "b", "é"),
            ("-1", "2", "10"),
            ("2", "10", "a"),
        ]


class TestCodes:
    @staticmethod
    def schema(labels):
        return read(pd.DataFrame({"x": labels}), categorical=[0]).schema

    @given(st.sets(st.integers(0, 999), min_size=1), st.sampled_from([int, float, str]))
    def test_padded_codes_come_back_from_numbers(self, numbers, kind):
        padded = [f"{number:04}" for number in numbers]
        rows = [[kind(number)] for number in numbers]
        assert cells(read_table(rows, self.schema(padded))) == [padded]

    def test_known_and_unrelated_text_stays(self):
        values = ["7", "007", "0A", "A", "70", None]
        schema = self.schema(["7", "007", "0A"])
        assert cells(read_table(pd.DataFrame({"x": values}), schema)) == [values]

    @pytest.mark.parametrize(("known", "given"), [(["07", "007"], "7"), (["7", "007"], 7)])
    @pytest.mark.parametrize("n_rows", [1, 2])
    def test_a_code_with_two_meanings_is_named(self, known, given, n_rows):
        with pytest.warns(TernplugWarning, match=r"'x' \('7' may be '007' or '0?7'\)"):
            assert cells(read_table([[given]] * n_rows, self.schema(known))) == [["7"] * n_rows]

    def test_further_rows_add_no_second_spelling(self):
        table = read_further_table([[7], [8]], self.schema(["007"]))
        assert table.schema.columns[0].labels == ("007", "8")


class TestMatchingColumns:
    def test_by_name_in_any_order_and_among_others(self):
        X = FRAME[["new", "town", "size"]].assign(day=pd.Timestamp("2024-01-31"))
        assert cells(read_table(X, read(FRAME).schema)) == CELLS

    def test_by_position_if_training_had_no_names(self):
        schema = read(pd.DataFrame(FRAME.to_numpy())).schema
        assert not schema.is_named
        assert cells(read_table(FRAME, schema)) == CELLS

    def test_absent_columns_are_named(self):
        with pytest.raises(ValueError, match=r"lacks columns .*: 'size', 'new'"):
            read_table(FRAME[["town"]], read(FRAME).schema)

    def test_duplicate_names_are_named(self):
        X = pd.concat([FRAME, FRAME[["town"]]], axis=1)
        with pytest.raises(ValueError, match="duplicate column names: 'town'"):
            read(X)
        with pytest.raises(ValueError, match="duplicate column names: 'town'"):
            read_table(X, read(FRAME).schema)

    @pytest.mark.parametrize("n_rows", [1, 3])
    def test_a_word_in_a_numeric_column_is_named(self, n_rows):
        with pytest.raises(ValueError, match="column 'size' must hold numbers, but holds 'big'"):
            read_table(FRAME.assign(size="big")[:n_rows], read(FRAME).schema)

    def test_no_rows_can_be_scored_but_not_trained_on(self):
        assert cells(read_table(FRAME[:0], read(FRAME).schema)) == [[], [], []]
        with pytest.raises(ValueError, match="X has no rows"):
            read(FRAME[:0])


class TestFurtherRows:
    def test_the_schema_grows(self):
        X = pd.DataFrame({"new": [None, True], "town": ["Aarau", "Zürich"], "size": [1, 2]})
        table = read_further_table(X, read(FRAME).schema, categorical=[1])
        assert cells(table) == [[1, 2], ["Aarau", "Zürich"], [None, 1]]
        assert table.schema.columns[1].labels == ("Bern", "Zürich", "Aarau")
        assert all(column.had_missing for column in table.schema.columns)

    def test_a_new_column_comes_last_and_none_is_retyped(self):
        schema = read(FRAME).schema
        wider = read_further_table(FRAME.assign(extra="a").iloc[:, ::-1], schema).schema
        assert [column.name for column in wider.columns] == [*FRAME, "extra"]
        assert wider.columns[-1].labels == ("a",)
        with pytest.raises(ValueError, match="column 'size' is numeric"):
            read_further_table(FRAME, schema, categorical=["size"])


NUMBERS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.just(-9)


@settings(max_examples=100)
@given(st.lists(st.tuples(NUMBERS, NUMBERS | st.text()), min_size=2, max_size=5), st.booleans())
def test_a_row_reads_the_same_alone_as_among_others(rows, has_markers):
    markers = [-9, ""] if has_markers else None
    schema = read([[1, "a"]], missing_values=markers).schema
    with warnings.catch_warnings(action="error"):
        together = cells(read_table(rows, schema))
        alone = [cells(read_table([row], schema)) for row in rows]
    assert together == [[row[column][0] for row in alone] for column in (0, 1)]
