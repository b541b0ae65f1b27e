"""Ordered categories, and the missing branch under a monotone constraint."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ternplug
from tests.estimators.cases import START, config, on_both_hosts

GRADES = pd.CategoricalDtype(list("gfedcba"), ordered=True)
SHAPES = [
    ("catboost", {}),
    ("catboost", {"nan_mode": "Max"}),
    ("xgboost", {"grow_policy": "lossguide", "max_leaves": 6}),
    ("xgboost", {}),
]


def grades(codes):
    return pd.Categorical.from_codes(codes, dtype=GRADES)


def assert_export_agrees(model, X):
    exported = model.to_host().predict(model.to_host_input(X))
    np.testing.assert_allclose(exported, model.predict(X), atol=1e-4)


@pytest.mark.parametrize(("host", "shape"), SHAPES)
@pytest.mark.parametrize("arity", [2, 3, "auto"])
@pytest.mark.parametrize("risk", [-3.0, 0.2, 3.0])
def test_missing_values_get_their_own_risk_and_numbers_stay_in_order(host, shape, arity, risk):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(-1, 1, 2000), "other": rng.normal(size=2000)})
    X.loc[:300, "debt"] = np.nan
    y = (X.debt + np.sin(8 * X.debt) / 2).fillna(risk) + X.other + rng.normal(0, 0.2, 2000)
    constrained = config(host, "regression", 40, monotone_constraints={"debt": 1}, **shape)
    model = ternplug.wrap(constrained, arity=arity).fit(X, y)
    assert abs((model.predict(X) - y)[:300].mean()) < 0.03
    for other in (-1.0, 0.0, 1.5):
        grid = pd.DataFrame({"debt": np.linspace(-2, 2, 500), "other": other})
        assert np.diff(model.predict(grid)).min() >= 0
    assert_export_agrees(model, X)


@on_both_hosts
@settings(max_examples=12)
@given(seed=st.integers(0, 2**16), sign=st.sampled_from([1, -1]), arity=st.sampled_from([2, 3]))
def test_an_ordered_category_takes_a_constraint(host, seed, sign, arity):
    rng = np.random.default_rng(seed)
    codes = rng.choice(rng.choice(np.arange(-1, 7), 5, replace=False), 600)
    X = pd.DataFrame({"town": rng.choice(list("pqrstu"), 600), "grade": grades(codes)})
    X["town"] = pd.Categorical(X["town"], ordered=bool(seed % 2))
    y = (sign * np.arange(8) + rng.normal(0, 2, 8))[codes] * (1 + X.town.isin(["p", "q"]))
    constrained = config(host, "regression", 15, monotone_constraints={"grade": sign})
    model = ternplug.wrap(constrained, arity=arity).fit(X, y)
    for town in "pu":
        grid = pd.DataFrame({"town": town, "grade": grades(range(7))})
        assert (sign * np.diff(model.predict(grid))).min() >= 0
    assert_export_agrees(model, pd.concat([X, grid.assign(grade="never seen")]))


@on_both_hosts
def test_an_absent_level_scores_as_its_nearest_neighbour(host):
    rng = np.random.default_rng(0)
    codes = rng.choice([1, 2, 5], 900)
    X = pd.DataFrame({"grade": grades(codes)})
    model = ternplug.wrap(config(host, "regression", 30)).fit(
        X, np.array([0, 9, 1, 0, 0, 4])[codes]
    )
    expected = [9, 9, 1, 1, 4, 4, 4]
    as_text = pd.DataFrame({"grade": list(GRADES.categories)})
    np.testing.assert_allclose(model.predict(as_text), expected, atol=0.01)
    assert_export_agrees(model, as_text)

    longer = ternplug.wrap(config(host, "regression", 30))
    longer.fit(X, np.array([0, 2, 6, 0, 0, 0])[codes], **{START[host]: model})
    np.testing.assert_allclose(longer.predict(as_text), [2, 2, 6, 6, 0, 0, 0], atol=0.01)


@on_both_hosts
def test_many_ordered_ids_keep_their_statistics(host):
    rng = np.random.default_rng(0)
    codes = rng.integers(400, size=4000)
    X, y = pd.DataFrame({"id": pd.Categorical(codes, ordered=True)}), rng.normal(size=400)[codes]
    assert ternplug.wrap(config(host, "regression")).fit(X, y).score(X, y) > 0.9


def test_reference_mode_reads_an_ordered_category_as_the_hosts_do():
    X = pd.DataFrame({"grade": grades(np.arange(70) % 7)})
    constraint, y = {"monotone_constraints": {"grade": 1}}, np.arange(70)
    with pytest.warns(ternplug.TernplugWarning, match="without effect on 'grade'"):
        ternplug.wrap(config("xgboost", "regression", **constraint), mode="reference").fit(X, y)
    with pytest.raises(ternplug.UnsupportedConfigError, match="onotone"):
        ternplug.wrap(config("catboost", "regression", **constraint), mode="reference").fit(X, y)


@pytest.mark.parametrize(("host", "shape"), SHAPES)
@pytest.mark.parametrize("dtype", [GRADES, str])
def test_refining_keeps_a_constraint_on_a_category(host, shape, dtype):
    rng = np.random.default_rng(0)
    codes, towns = rng.integers(7, size=1500), rng.integers(20, size=1500)
    X = pd.DataFrame({"town": pd.Categorical(towns, ordered=True), "grade": grades(codes)})
    X["shop"], X["age"] = rng.choice(list("pqrstu"), 1500), rng.normal(size=1500)
    y = codes / 2 + 3 * X.age + (X.shop == "p") + towns / 10
    constrained = config(host, "regression", 12, monotone_constraints={"grade": 1}, **shape)
    native = ternplug.wrap(constrained).fit(X, y).to_host()
    with pytest.warns(ternplug.TernplugWarning, match="split on 'grade' are not refined"):
        model = ternplug.rewrite(native, X.astype({"grade": dtype}), y + 3 * (codes == 1) + X.age)
    assert model.rewrite_report_.is_refined
    scores = [model.predict(X.assign(grade=grade)) for grade in GRADES.categories]
    assert np.diff(scores, axis=0).min() >= -1e-6


def test_compare_says_that_catboost_cannot_constrain_a_category():
    X, y = pd.DataFrame({"grade": grades(np.arange(140) % 7)}), np.arange(140) % 7
    constrained = config("catboost", "regression", monotone_constraints={"grade": 1})
    with pytest.raises(ternplug.UnsupportedConfigError, match=r"host's arm .*'grade'.*cat\.codes"):
        ternplug.compare(constrained, X, y, cv=2)


@pytest.mark.parametrize("signs", [{"grade": 0, "age": 1}, [0, 1], "1:1"])
def test_a_category_without_a_sign_is_free(signs):
    X = pd.DataFrame({"grade": grades(np.arange(70) % 7), "age": np.arange(70)})
    y = X.age - 20 * (np.arange(70) % 7 == 3)
    model = ternplug.wrap(config("catboost", "regression", 30, monotone_constraints=signs))
    assert model.fit(X, y).score(X, y) > 0.95
