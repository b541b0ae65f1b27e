"""The default mode on generated tables: it finds what was planted, and nothing where nothing is."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance, roc_auc_score
from xgboost import XGBRegressor

import ternplug
from ternplug.data.frames import read_table
from ternplug.model.conditions import Exceeds

N_ROWS = 3000


def band(rng):
    x = rng.integers(0, 90, N_ROWS)
    return x, 1.0 * ((x > 25) & (x <= 61))


def with_missing(chance_of_missing):
    """Missing rows lie between the low and the high ones, where neither neighbour can hold them."""

    def plant(rng):
        x = rng.integers(0, 90, N_ROWS).astype(float)
        other = np.random.default_rng(1).normal(size=N_ROWS)
        is_missing = rng.random(N_ROWS) < chance_of_missing(x, other)
        return np.where(is_missing, np.nan, x), np.where(is_missing, 1.0, 2.0 * (x > 50))

    return plant


def rare_group(rng):
    common = rng.integers(0, 30, N_ROWS)
    is_rare = rng.random(N_ROWS) < 0.25
    labels = [f"v{v}" for v in np.where(is_rare, rng.integers(100, 10**9, N_ROWS), common)]
    return labels, np.where(is_rare, 1.0, 2.0 * (common % 2))


PLANTED = {
    "band": band,
    "missing completely at random": with_missing(lambda x, other: 0.3),
    "missing at random": with_missing(lambda x, other: 0.6 * (other > 0)),
    "missing not at random": with_missing(lambda x, other: x / 150),
    "rare group": rare_group,
}


def planted_table(name, seed, spread=0.2):
    rng = np.random.default_rng(seed)
    x, signal = PLANTED[name](rng)
    noise = {f"noise{i}": np.random.default_rng(i + 1).normal(size=N_ROWS) for i in range(3)}
    return pd.DataFrame({"x": x} | noise), signal + rng.normal(0, spread, N_ROWS)


@pytest.mark.parametrize("name", PLANTED)
def test_auto_finds_a_planted_third_branch_and_with_few_trees_beats_binary(name):
    host = CatBoostRegressor(
        iterations=3, depth=1, learning_rate=0.6, random_strength=0, verbose=False
    )
    auto, binary = (ternplug.wrap(host, arity=a).fit(*planted_table(name, 10)) for a in ("auto", 2))
    (split,) = auto.ensemble_.trees[0].as_grown().splits
    assert (split.columns, split.n_branches) == ((0,), 3)
    if name == "band":
        assert split.conditions == (Exceeds(0, 25.5), Exceeds(0, 61.5))
    elif name == "rare group":
        table = read_table(planted_table(name, 11)[0], auto.ensemble_.schema)
        is_rare = table.categories(0).counts()[table.categories(0).codes] < 5
        assert len({*zip(is_rare, split.branches(table), strict=True)}) == 3
    else:
        assert split.conditions == (Exceeds(0, np.finfo(np.float32).min), Exceeds(0, 50.5))
    X, y = planted_table(name, 11, spread=0)
    assert np.std(y - auto.predict(X)) < 0.85 * np.std(y - binary.predict(X))


def categorical_table(seed, n_columns=3, n_rows=N_ROWS):
    codes = np.random.default_rng(seed).integers(0, 12, (n_rows, n_columns))
    return codes, pd.DataFrame(codes).add_prefix("c").astype("category")


@pytest.mark.parametrize("scheme", ["ordered", "time", "out_of_fold"])
def test_unique_ids_and_a_shuffled_target_give_no_gain(scheme):
    _, X = categorical_table(0, n_rows=2 * N_ROWS)
    X["id"] = [f"id{row}" for row in range(len(X))]
    X["pairs"] = [f"p{row % N_ROWS // 2}" for row in range(len(X))]
    y = np.random.default_rng(1).permutation(len(X)) % 2
    host = CatBoostClassifier(iterations=30, depth=3, learning_rate=0.1, verbose=False)
    model = ternplug.wrap(host, scheme=scheme).fit(X[:N_ROWS], y[:N_ROWS])
    # A statistic that saw its own row's label would drive the training loss towards zero.
    assert model.evals_result_["learn"]["Logloss"][-1] > np.log(2) - 0.03
    new = model.predict_proba(X[N_ROWS:])[:, 1]
    assert roc_auc_score(y[N_ROWS:], new) == pytest.approx(0.5, abs=0.035)
    assert log_loss(y[N_ROWS:], new) == pytest.approx(np.log(2), abs=0.015)


def test_a_pair_that_matters_only_together_is_found():
    def table(seed):
        codes, X = categorical_table(seed, n_columns=8)
        return X, (codes[:, 2] + codes[:, 5]) % 2

    host = CatBoostClassifier(iterations=20, depth=3, learning_rate=0.5, verbose=False)
    assert ternplug.wrap(host).fit(*table(0)).score(*table(1)) > 0.99
    host.set_params(max_ctr_complexity=1)
    assert ternplug.wrap(host).fit(*table(0)).score(*table(1)) < 0.9


def test_the_mean_target_tells_apart_categories_on_one_side_of_the_median():
    codes = np.arange(N_ROWS) % 50  # equal counts, so that only the target tells them apart
    X, y = pd.DataFrame({"c": pd.Categorical(codes)}), codes.astype(float)
    host = CatBoostRegressor(iterations=60, learning_rate=0.3, verbose=False)
    ours, theirs = (ternplug.wrap(host, mode=mode).fit(X, y) for mode in ("fast", "reference"))
    assert np.std(y - ours.predict(X)) < 0.5 * np.std(y - theirs.predict(X))


@pytest.mark.parametrize(
    ("host", "defaults"),
    [
        (XGBRegressor(n_estimators=3), {"gamma": 0, "min_child_weight": 1}),
        (CatBoostRegressor(iterations=3, verbose=0), {"min_data_in_leaf": 1, "has_time": False}),
    ],
)
def test_writing_out_a_default_changes_nothing(host, defaults):
    X, y = planted_table("rare group", 0)
    stated = {f"host__{name}": value for name, value in defaults.items()}
    plain, written = (ternplug.wrap(host).set_params(**s).fit(X, y) for s in ({}, stated))
    np.testing.assert_array_equal(written.predict(X), plain.predict(X))


@pytest.mark.parametrize(
    "host",
    [
        XGBRegressor(n_estimators=40, learning_rate=0.5),
        CatBoostRegressor(iterations=40, learning_rate=0.5, verbose=0),
    ],
)
def test_the_noise_on_splits_follows_the_seed_and_not_the_scale_of_the_target(host):
    X, y = planted_table("band", 0)
    X, y = X[:1000], y[:1000]  # too few for a row sample
    plain, scaled = (ternplug.wrap(host).fit(X, scale * y).predict(X) for scale in (1, 1024))
    np.testing.assert_allclose(scaled, 1024 * plain, rtol=1e-4, atol=0.1)
    reseeded = ternplug.wrap(host).set_params(random_state=1).fit(X, y)
    assert np.std(reseeded.predict(X) - plain) > 0.01


def test_constrained_columns_take_their_share_off_the_noise():
    def noise(signs):
        host = CatBoostRegressor(iterations=8, learning_rate=0.5, monotone_constraints=signs)
        model = ternplug.wrap(host).fit(*planted_table("band", 0), verbose=0)
        return "".join(model.settings_["note"].str.extract(r"noise of (\S+)")[0].dropna())

    assert [noise(signs) for signs in ([0] * 4, [0, 1, 0, 0], [1] * 4)] == ["1", "0.75", ""]


def test_leaves_keep_up_with_ten_steps_on_a_clean_table_and_take_one_on_a_noisy_one():
    def training_loss(noise, **steps):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(2000, 4))
        y = X[:, 0] * X[:, 1] + rng.normal(0, noise, len(X)) > 0
        host = CatBoostClassifier(iterations=200, depth=3, learning_rate=0.1, verbose=0, **steps)
        return ternplug.wrap(host).fit(X, y).evals_result_["learn"]["Logloss"][-1]

    assert training_loss(5) == training_loss(5, leaf_estimation_iterations=1)
    one, ten = (training_loss(0, leaf_estimation_iterations=n) for n in (1, 10))
    assert abs(training_loss(0) - ten) < 0.5 * (one - ten)


def test_rare_large_claims_raise_l2_unless_it_is_given():
    def claims(seed):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5000, 5))
        return X, rng.poisson(0.1 * np.exp(0.3 * X[:, 0])) * rng.exponential(2000, len(X))

    host = XGBRegressor(objective="reg:tweedie", n_estimators=60, learning_rate=0.1)
    ours, given = (
        ternplug.wrap(host).set_params(**p).fit(*claims(0)) for p in ({}, {"reg_lambda": 1})
    )
    assert [m.settings_.set_index("name")["treatment"]["reg_lambda"] for m in (ours, given)] == [
        "chosen",
        "honoured",
    ]
    X, y = claims(1)
    raised, kept = (mean_tweedie_deviance(y, m.predict(X), power=1.5) for m in (ours, given))
    assert raised < 0.9 * kept


def test_a_monotone_constraint_keeps_the_hosts_leaf_steps():
    X, y = planted_table("band", 0)
    host = CatBoostClassifier(iterations=200, depth=1, learning_rate=0.1, verbose=0)
    free, bound = (
        ternplug.wrap(host).set_params(monotone_constraints=signs).fit(X, y > 0.5)
        for signs in (None, {"x": 1})
    )
    assert "leaf_estimation_iterations" in set(free.settings_["name"]) - set(
        bound.settings_["name"]
    )
