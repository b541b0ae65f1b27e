"""Awkward data, from `fit` to the export, on both hosts."""

import copy
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from ternplug import TernplugWarning, wrap
from tests.estimators.cases import config, loans, on_both_hosts

pytestmark = [on_both_hosts, pytest.mark.filterwarnings("error::ternplug.TernplugWarning")]

X, Y = loans()


def fit(host, X, y=Y, *, arity="auto", missing_values=None, **arguments):
    model = wrap(config(host, "regression"), arity=arity, missing_values=missing_values)
    return model.fit(X, y, **arguments)


def assert_export_agrees(model, X):
    exported = model.to_host().predict(model.to_host_input(X))
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-5, equal_nan=False)


def test_every_container_trains_the_same_model(host):
    expected = fit(host, X).predict(X)
    for same in (pl.from_pandas(X), pa.table(X), X.to_numpy(), X.convert_dtypes()):
        np.testing.assert_array_equal(fit(host, same).predict(same), expected)


def test_markers_are_missing_values_in_the_model_and_its_export(host):
    marked = X.astype(object).fillna({"debt": "?", "town": "unknown"})
    model = fit(host, marked, missing_values=["?", "unknown"])
    np.testing.assert_array_equal(model.predict(marked), fit(host, X).predict(X))
    with pytest.warns(UserWarning, match="no text in a numeric column.* in 'debt'"):
        assert_export_agrees(model, marked)


def test_in_reference_mode_absent_sparse_entries_mean_what_they_mean_to_the_host(host):
    dense = X[["age", "debt"]].to_numpy()
    matrix = sparse.csr_matrix(np.nan_to_num(dense))
    meant = dense if host == "xgboost" else matrix.toarray()
    model, twin = (wrap(config(host, "regression"), mode="reference") for _ in range(2))
    model.fit(matrix, Y), twin.fit(meant, Y)
    for rows in (matrix, matrix.toarray()):
        np.testing.assert_array_equal(model.predict(rows), twin.predict(rows))
        np.testing.assert_allclose(model.to_host().predict(rows), model.predict(rows), atol=1e-5)


CODES = np.resize(["00042", "01234", "60601", "94110"], 400)
BY_CODE = np.resize([3.0, -3.0, 0.0, 1.0], 400)


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        (CODES, CODES.astype(int)),
        (CODES, CODES.astype(float)),
        (CODES, CODES.astype(int).astype(str)),
        (CODES.astype(int), CODES),
    ],
    ids=["integers", "floats", "text", "zeros regained"],
)
def test_codes_are_found_with_or_without_their_zeros(host, trained, scored):
    trained, scored = pd.DataFrame({"zip": trained}), pd.DataFrame({"zip": scored})
    model, twin = (
        fit(host, trained, BY_CODE, cat_features=["zip"], eval_set=[(rows, BY_CODE)])
        for rows in (scored, trained)
    )
    assert model.evals_result_ == twin.evals_result_
    np.testing.assert_allclose(model.predict(scored), BY_CODE, atol=0.3)
    np.testing.assert_array_equal(model.predict(scored[1:2]), model.predict(trained[1:2]))
    assert_export_agrees(model, scored)


def test_reference_mode_only_names_codes_without_their_zeros(host):
    model = wrap(config(host, "regression"), mode="reference")
    model.fit(pd.DataFrame({"zip": CODES}), BY_CODE, cat_features=["zip"])
    with pytest.warns(TernplugWarning, match=r"'zip' \('42' may be '00042'\)"):
        assert model.predict([[42]]) == model.predict([["new"]])


def test_a_fit_names_its_unfit_columns_once(host):
    rows = X.assign(ticket=[f"T-{row}" for row in X.index], opened=20231100 + X.index % 30)
    with pytest.warns(TernplugWarning, match="row ids.*'ticket'.*float32.*'opened'") as caught:
        fit(host, rows, eval_set=[(rows, Y)])
    assert len(caught) == 1


@pytest.mark.parametrize(("trained", "scored"), [(int, float), (float, int), (int, str)])
def test_2_and_2_point_0_are_one_category(host, trained, scored):
    ids = pd.DataFrame({"id": np.arange(400) % 10})
    y = ids.id % 2
    model = fit(host, ids.astype(trained), y, cat_features=["id"])
    np.testing.assert_allclose(model.predict(ids.astype(scored)), y, atol=0.25)
    assert_export_agrees(model, ids.astype(scored))


def test_the_export_reads_raw_integer_and_boolean_categories(host):
    raw = pd.DataFrame({"id": np.arange(400) % 10, "flag": Y > 0, "age": X.age})
    raw = raw.astype({"id": "category"})
    listed = {"cat_features": ["id", "flag"]} if host == "catboost" else {}
    model = fit(host, raw, Y + raw.id.astype(int) % 3, **listed)
    np.testing.assert_allclose(model.to_host().predict(raw), model.predict(raw), atol=1e-5)


@pytest.mark.parametrize("n_categories", [70_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_very_many_categories_train_and_export(host, n_categories):
    # Every id once, and a hundred of them often enough to learn from.
    ids = np.append(np.arange(n_categories), np.arange(20_000) % 100)
    y = (ids < 100) * (ids % 2)
    many = pd.DataFrame({"id": pd.Categorical(ids)})
    with warnings.catch_warnings(action="ignore", category=TernplugWarning):  # of row ids
        model = wrap(config(host, "regression", n_stages=2, learning_rate=1.0)).fit(many, y)
    np.testing.assert_allclose(model.predict(many[:200]), y[:200], atol=0.2)
    assert_export_agrees(model, many[::97])


def test_infinite_values_are_the_extremes(host):
    y = np.sign(X.noise)
    extreme = X.assign(noise=np.where(abs(X.noise) > 1, y * np.inf, X.noise))
    model = wrap(config(host, "regression", n_stages=60)).fit(extreme, y)
    is_infinite = np.isinf(extreme.noise)
    finite = extreme.assign(noise=extreme.noise.clip(-1e30, 1e30))
    np.testing.assert_array_equal(model.predict(extreme), model.predict(finite))
    np.testing.assert_allclose(model.predict(extreme)[is_infinite], y[is_infinite], atol=0.1)
    assert_export_agrees(model, extreme)


def test_constant_and_empty_columns_are_unused(host):
    padded = X.assign(one=1, word="same", nothing=np.nan, no_words=pd.array([None] * 400, "string"))
    model = fit(host, padded)
    assert model.score(padded, Y) > 0.85
    assert not model.feature_importances_[4:].any()
    assert_export_agrees(model, padded)


def test_nothing_but_constants_gives_the_mean(host):
    constants = pd.DataFrame({"one": np.ones(400), "word": "same"})
    np.testing.assert_allclose(fit(host, constants).predict(constants), Y.mean(), atol=0.05)


def test_rows_without_weight_teach_nothing(host):
    weights = np.arange(400) % 2
    numeric = X.drop(columns="town")
    wild = fit(host, numeric, np.where(weights, Y, 1000), sample_weight=weights)
    tame = fit(host, numeric, np.where(weights, Y, 0), sample_weight=weights)
    np.testing.assert_allclose(wild.predict(numeric), tame.predict(numeric), atol=1e-3)


def test_columns_are_matched_by_name(host):
    model = fit(host, X)
    shuffled = X[X.columns[::-1]].assign(extra="ignored")
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    assert_export_agrees(model, shuffled)
    with pytest.raises(ValueError, match=r"lacks columns .*'debt'"):
        model.predict(X.drop(columns="debt"))


def test_awkward_names_survive_the_export(host):
    renamed = X.set_axis(["age [years] < 80", 'dépôt "x"', "a,b\tc", 7], axis=1)
    assert_export_agrees(fit(host, renamed), renamed)


@pytest.mark.parametrize("arity", [2, 3])
def test_an_unseen_category_scores_like_the_rare_ones(host, arity):
    common = np.arange(1200) % 6
    labels = [f"common {each}" for each in common] + [f"rare {each}" for each in range(300)]
    y = np.append(np.where(common % 2, 5.0, -5.0), np.ones(300))
    model = fit(host, pd.DataFrame({"x": labels}), y, arity=arity)
    unseen = pd.DataFrame({"x": ["aaa", "rare 5x", "zzz"]})
    assert len(set(model.predict(unseen))) == 1
    assert model.predict(unseen)[0] == pytest.approx(1, abs=1)
    assert_export_agrees(model, unseen)


def test_new_missing_values_warn_once_and_go_where_the_export_sends_them(host):
    model = fit(host, X, arity=3)
    holed = X.assign(age=X.age.mask(X.index < 7))
    with pytest.warns(TernplugWarning, match=r"'age' \(7 rows\)") as caught:
        ours = model.predict(holed)
    assert len(caught) == 1
    with pytest.warns(TernplugWarning):
        rows = model.to_host_input(holed)
    np.testing.assert_allclose(model.to_host().predict(rows), ours, atol=1e-5)


def test_leaves_without_training_rows_hold_nothing_extreme(host):
    rng = np.random.default_rng(0)
    diagonal = rng.normal(size=(400, 1)) + rng.normal(0, 0.05, (400, 3))
    y = np.sin(2 * diagonal).sum(axis=1)
    model = wrap(config(host, "regression", reg_lambda=0), arity=3).fit(diagonal, y)
    for tree in model.ensemble_.as_grown().trees:
        assert np.abs(tree.values).max() <= 0.4 * np.ptp(y)
    assert np.abs(model.predict(rng.normal(0, 2, (2000, 3)))).max() < 2 * np.abs(y).max()


def test_inputs_are_never_changed(host):
    inputs = (X.astype({"town": "category"}), pd.Series(Y), np.ones(400))
    frame, y, weights = copy.deepcopy(inputs)
    model = fit(
        host, frame, y, sample_weight=weights, eval_set=[(frame, y)], missing_values="town 1"
    )
    model.predict(frame), model.to_host_input(frame)
    assert frame.equals(inputs[0])
    assert y.equals(inputs[1])
    assert (weights == 1).all()
