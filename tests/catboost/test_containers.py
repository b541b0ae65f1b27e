"""A Pool trains and scores as the table that it was made from."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor, Pool

import ternplug
from ternplug.errors import held_warnings
from ternplug_catboost.exchange.pool_reading import read_columns
from tests.catboost.training import CATEGORICAL, QUIET, generated

X, Y = generated()
NEW_X, NEW_Y = generated(200, seed=1)
NEW_X.loc[:1, "shop"] = "unseen"  # too few for a warning
WEIGHTS = np.linspace(0.5, 2, len(Y), dtype=np.float32)


def wrapped(**parameters):
    return ternplug.wrap(CatBoostClassifier(12, 0.3, 4, **QUIET, **parameters), arity=3)


def test_every_category_and_interval_is_read_back():
    labels = np.char.add('é\t"', np.arange(700).astype(str))
    numbers = np.resize([-np.inf, -1, 0, 0.5, 1, 1.5, np.inf, np.nan], 700)
    frame = pd.DataFrame({"a": labels, "x": numbers, "b": np.arange(700) % 3})
    a, x, b = read_columns(Pool(frame, cat_features=[0, 2]), {1: np.float32([-1, 1])})
    assert list(a) == list(labels)
    assert list(b) == list(frame["b"].astype(str))
    above = np.nextafter(np.float32(1), np.float32(2))
    np.testing.assert_array_equal(x[:8], [-1, -1, 0, 1, 1, above, above, np.nan])


@pytest.mark.parametrize("parameters", [{}, {"nan_mode": "Max", "max_bin": 9}], ids=str)
@pytest.mark.parametrize(
    "columns", [list(X), ["age", "debt"], CATEGORICAL], ids=["mixed", "numeric", "categorical"]
)
def test_pools_train_and_score_as_frames(columns, parameters):
    categorical = [name for name in columns if name in CATEGORICAL]
    pool = Pool(X[columns], Y, categorical, weight=WEIGHTS)
    new_pool, new_rows = Pool(NEW_X[columns], NEW_Y, categorical), (NEW_X[columns], NEW_Y)
    frame_arguments = {"X": X[columns], "y": Y, "sample_weight": WEIGHTS}
    expected = wrapped(**parameters).fit(**frame_arguments, eval_set=new_rows)
    for model in (
        wrapped(**parameters).fit(pool, eval_set=new_pool),
        wrapped(**parameters).fit(**frame_arguments, eval_set=new_pool),
    ):
        assert model.evals_result_ == expected.evals_result_
        for rows in (NEW_X[columns], new_pool):
            np.testing.assert_array_equal(
                model.predict_margin(rows), expected.predict_margin(NEW_X[columns])
            )
    assert not pool.is_quantized()


def test_a_pool_is_matched_by_name_or_else_by_position():
    model = wrapped().fit(X, Y)
    reordered = Pool(NEW_X.iloc[:, ::-1], cat_features=CATEGORICAL)
    np.testing.assert_array_equal(model.predict_margin(reordered), model.predict_margin(NEW_X))
    unnamed = wrapped().fit(Pool(X.to_numpy(), Y, cat_features=[1, 3]))
    margins = unnamed.predict_margin(Pool(NEW_X.to_numpy(), cat_features=[1, 3]))
    np.testing.assert_array_equal(margins, model.predict_margin(NEW_X))


def told(model, rows):
    with held_warnings() as messages:
        return model.predict_margin(rows).tolist(), messages


@pytest.mark.parametrize(
    ("change", "n_warnings"),
    [
        ({"age": np.where(X.index == 5, np.nan, X["age"])}, 1),
        ({"size": np.where(X.index % 10, X["size"], "huge")}, 1),
        ({"age": np.inf}, 0),
        ({"zip": np.where(X.index == 0, "501", np.where(Y, "00501", "10001"))}, 0),
    ],
    ids=["missing", "unseen", "infinite", "code"],
)
def test_a_pool_is_scored_and_warned_of_as_its_frame(change, n_warnings):
    coded, listed = X.assign(zip=np.where(Y, "00501", "10001")), [*CATEGORICAL, "zip"]
    coded.loc[::2, "zip"] = "10001"
    model, rows = wrapped().fit(coded, Y, cat_features=listed), coded.assign(**change)
    margins, messages = told(model, Pool(rows, cat_features=listed))
    assert (pytest.approx(margins), messages) == told(model, rows)
    assert len(messages) == n_warnings


def test_an_ordinary_pool_is_not_read(monkeypatch):
    model, rows = wrapped().fit(X, Y), NEW_X[1:]
    monkeypatch.delattr("ternplug_catboost.exchange.containers.read_columns")
    pool = Pool(rows, cat_features=CATEGORICAL, baseline=np.full(len(rows), 3.0))
    np.testing.assert_allclose(model.predict_margin(pool), model.predict_margin(rows) + 3)


def test_a_number_that_means_missing_is_found_when_a_pool_is_scored():
    coded = X.fillna({"debt": 1.5})
    model = wrapped().set_params(missing_values=[1.5]).fit(coded, Y)
    pool = Pool(coded, Y, CATEGORICAL)
    np.testing.assert_array_equal(model.predict_margin(pool), model.predict_margin(X))
    with pytest.raises(ternplug.UnsupportedConfigError, match="missing_values"):
        model.fit(pool)


def test_a_pools_baseline_counts_in_training_and_scoring():
    baseline = X["age"].to_numpy(np.float32)
    pool = Pool(X, Y, CATEGORICAL, baseline=baseline)
    expected = wrapped().fit(X, Y, baseline=baseline).predict_margin(X) + baseline
    np.testing.assert_allclose(wrapped().fit(pool).predict_margin(pool), expected)


def test_a_file_with_a_column_description(tmp_path):
    X.assign(y=2.5 * Y).to_csv(
        tmp_path / "rows.tsv", sep="\t", header=False, index=False, na_rep="nan"
    )
    (tmp_path / "columns.cd").write_text("1\tCateg\n3\tCateg\n5\tLabel\n")
    model = ternplug.wrap(CatBoostRegressor(5, **QUIET))
    expected = model.fit(X, 2.5 * Y).predict(X)
    model.fit(tmp_path / "rows.tsv", column_description=str(tmp_path / "columns.cd"))
    np.testing.assert_allclose(model.predict(X.to_numpy()), expected)


def test_what_cannot_be_read_is_refused():
    quantized, pool = Pool(X, Y, CATEGORICAL), Pool(X, Y, CATEGORICAL)
    quantized.quantize()
    for rows, arguments, message in [
        (quantized, {}, "quantized"),
        (Pool(X, Y, ["size"], text_features=["shop"]), {}, "text_features"),
        (Pool(X, Y, CATEGORICAL, pairs=[[0, 1]]), {}, "pairs of a Pool"),
        (pool, {"y": Y}, "y must be in the Pool"),
        (pool, {"cat_features": ["visits"]}, "'visits'"),
        (pool, {"eval_set": [X, Y]}, "eval_set must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            wrapped().fit(rows, **arguments)
