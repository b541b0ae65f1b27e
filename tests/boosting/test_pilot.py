"""The pilot: what it chooses, what it leaves alone, and who is told."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from scipy import sparse
from sklearn.metrics import log_loss, mean_poisson_deviance
from xgboost import XGBClassifier, XGBRegressor

import ternplug
import ternplug_xgboost
from ternplug.data.frames import read_training_table
from ternplug.data.table import Dataset, Targets
from tests.learner import dense_bins, plan_for, store_for

QUIET = {"verbose": False, "allow_writing_files": False, "depth": 4}
HOSTS = {
    "catboost": lambda **given: CatBoostClassifier(**QUIET | given),
    "xgboost": lambda **given: XGBClassifier(max_depth=4, **given),
}
each_host = pytest.mark.parametrize("host", HOSTS.values(), ids=HOSTS)


def table(noise, n_rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 5))
    return X, (X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, noise, n_rows) > 0).astype(int)


def chosen(model):
    """The pilot's choices, under the same names for both hosts."""
    names = {"learning_rate": "learning rate", "iterations": "stages", "n_estimators": "stages"}
    rows = model.settings_.query("treatment == 'chosen'").itertuples()
    return {names[row.name]: row.value for row in rows if row.name in names}


def total_rate(model):
    return chosen(model)["learning rate"] * model.n_trees_


@each_host
def test_a_noisy_table_gets_less_than_a_clean_one_and_beats_the_host(host):
    noisy, clean = (ternplug.wrap(host()).fit(*table(noise)) for noise in (3, 0.05))
    assert 2 * total_rate(noisy) < total_rate(clean)
    assert chosen(noisy)["stages"] == noisy.n_trees_
    X, y = table(3, 5000, seed=1)
    theirs = host().fit(*table(3))
    assert log_loss(y, noisy.predict_proba(X)) < log_loss(y, theirs.predict_proba(X))


@each_host
def test_stating_what_was_chosen_gives_nearly_the_same_model(host):
    X, y = table(1)
    piloted = ternplug.wrap(host()).fit(X, y)
    rate, n_stages = chosen(piloted)["learning rate"], chosen(piloted)["stages"]
    stated = ternplug.wrap(host(learning_rate=rate, n_estimators=n_stages)).fit(X, y)
    assert not chosen(stated)
    assert np.abs(stated.predict_proba(X) - piloted.predict_proba(X)).mean() < 0.03


@each_host
@pytest.mark.parametrize("name", ["learning_rate", "eta"])
def test_a_given_rate_is_kept_with_the_hosts_number_of_stages(host, name):
    model = ternplug.wrap(host(**{name: 0.3}), levels=1).fit(*table(3, 600))
    assert not chosen(model)
    assert model.n_trees_ == (100 if isinstance(model.host, XGBClassifier) else 1000)


@each_host
def test_given_stages_are_kept_and_the_rate_fits_them(host):
    short, long = (ternplug.wrap(host(n_estimators=n)).fit(*table(3)) for n in (100, 200))
    assert (short.n_trees_, long.n_trees_) == (100, 200)
    assert chosen(short).keys() == {"learning rate"}
    assert total_rate(short) == pytest.approx(total_rate(long), rel=0.5)


@each_host
@pytest.mark.parametrize(("n_rows", "n_stages"), [(499, 60), (600, 49)])
def test_a_small_table_or_a_short_fit_gets_the_hosts_values(host, n_rows, n_stages):
    model = ternplug.wrap(host(n_estimators=n_stages)).fit(*table(3, n_rows))
    assert not chosen(model)


@each_host
def test_reference_mode_and_continuing_have_no_pilot(host):
    X, y = table(3, 600)
    first = ternplug.wrap(host(n_estimators=50), mode="reference").fit(X, y)
    assert not chosen(first)
    argument = "xgb_model" if isinstance(first.host, XGBClassifier) else "init_model"
    assert not chosen(ternplug.wrap(host(n_estimators=50)).fit(X, y, **{argument: first}))


def test_a_schedule_or_a_hook_has_no_pilot():
    X, y = table(3, 600)
    schedule = xgboost.callback.LearningRateScheduler(lambda _: 0.1)
    assert not chosen(ternplug.wrap(XGBClassifier(callbacks=[schedule])).fit(X, y))
    calls = []

    def squared(target, margin):
        calls.append(len(target))
        return margin - target, np.ones(len(target))

    assert not chosen(ternplug.wrap(XGBRegressor(objective=squared)).fit(X, y))
    assert calls == [600] * 100


def test_an_eval_set_has_no_say_and_its_history_has_the_hosts_length():
    (X, y), (X_eval, y_eval) = table(3), table(3, seed=1)
    models = [
        ternplug.wrap(XGBClassifier()).fit(X, y, eval_set=[(X_eval, labels)], verbose=False)
        for labels in (y_eval, 1 - y_eval)
    ]
    np.testing.assert_array_equal(*(model.predict_proba(X) for model in models))
    assert len(models[0].evals_result()["validation_0"]["logloss"]) == 100


def test_a_huge_number_of_stages_with_early_stopping_does_not_make_the_rate_tiny():
    host = XGBClassifier(n_estimators=100_000, early_stopping_rounds=20)
    model = ternplug.wrap(host).fit(*table(3), eval_set=[table(3, seed=1)], verbose=False)
    assert chosen(model) == {"learning rate": 0.03}
    assert model.n_trees_ < 1000


def test_catboosts_log_and_export_tell_the_chosen_values(capsys):
    model = ternplug.wrap(HOSTS["catboost"](verbose=10_000)).fit(*table(3))
    rate, native = chosen(model)["learning rate"], model.to_host()
    assert capsys.readouterr().out.startswith(f"Learning rate set to {rate:g}\n0:")
    assert model.learning_rate_ == native.learning_rate_ == pytest.approx(rate)
    assert native.get_all_params()["iterations"] == native.tree_count_ == chosen(model)["stages"]
    assert "learning_rate" not in model.host.get_params()


def test_xgboosts_export_tells_the_chosen_rate_and_train_keeps_its_rounds():
    X, y = table(3)
    model = ternplug.wrap(XGBClassifier()).fit(X, y)
    assert model.to_host().learning_rate == chosen(model)["learning rate"]
    assert model.host.learning_rate is None
    booster = ternplug_xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X, y), 70)
    trees = json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    assert booster.num_boosted_rounds() == 70
    assert float(trees["eta"]) < 0.15


def test_copies_cannot_raise_the_total_and_declared_groups_are_held_out_whole():
    X, y = (np.repeat(each, 4, axis=0) for each in table(3, 400))
    assert total_rate(ternplug.wrap(XGBClassifier()).fit(X, y)) <= 30.1
    X += np.random.default_rng(0).normal(0, 1e-3, X.shape)
    groups = np.arange(len(y)) // 4
    assert total_rate(ternplug.wrap(XGBClassifier()).fit(X, y, groups=groups)) < 10


def test_with_time_the_latest_rows_are_held_out():
    X, _ = table(0)
    time = np.random.default_rng(1).permutation(len(X))
    y = X[:, 2] + (time < 0.8 * len(X)) * X[:, 0] * X[:, 1]  # the subtler part dies out
    host = CatBoostRegressor(iterations=200, **QUIET)
    timed, shuffled = (ternplug.wrap(host).fit(X, y, time=each) for each in (time, None))
    assert 1.5 * total_rate(timed) < total_rate(shuffled)


def test_neither_a_shift_in_the_latest_rows_nor_rows_sorted_by_class_stop_the_learning():
    X, y = table(1)
    host = CatBoostRegressor(iterations=60, has_time=True, **QUIET)
    assert total_rate(ternplug.wrap(host).fit(X, y + 10.0 * (np.arange(len(y)) > 1200))) > 2
    host = CatBoostClassifier(iterations=60, has_time=True, random_seed=2**63, **QUIET)
    assert not chosen(ternplug.wrap(host).fit(X[y.argsort()], np.sort(y)))


def test_large_counts_are_fitted_as_well_as_by_the_host():
    def counts(seed):
        X, _ = table(0, seed=seed)
        return X, np.random.default_rng(seed).poisson(100 * np.exp(0.2 * X[:, 0] * X[:, 1]))

    host, (X, y) = XGBRegressor(objective="count:poisson"), counts(1)
    ours, theirs = (model.fit(*counts(0)).predict(X) for model in (ternplug.wrap(host), host))
    assert mean_poisson_deviance(y, ours) < 1.02 * mean_poisson_deviance(y, theirs)


def test_statistics_of_useless_categories_do_not_mislead_the_pilot():
    X, y = table(3, 3000)
    codes = np.random.default_rng(2).integers(0, [20, 60, 200], (len(y), 3))
    plain = pd.DataFrame(X).add_prefix("x")
    padded = plain.join(pd.DataFrame(codes).add_prefix("c").astype("category"))
    host = XGBClassifier(enable_categorical=True)
    without, with_them = (total_rate(ternplug.wrap(host).fit(X, y)) for X in (plain, padded))
    assert with_them < 1.5 * without


def test_cv_that_stops_early_gets_a_rate_that_lets_it():
    rows, given = xgboost.DMatrix(*table(3)), {"objective": "binary:logistic"}
    assert len(ternplug_xgboost.cv(given, rows, 5000, 2, early_stopping_rounds=10)) < 500


@pytest.mark.parametrize("groups", [np.zeros(600), np.arange(600) < 5])
def test_groups_that_cannot_be_split_four_to_one_get_the_hosts_values(groups):
    assert not chosen(ternplug.wrap(XGBClassifier()).fit(*table(3, 600), groups=groups))


def test_the_choice_is_the_same_at_any_number_of_threads():
    X, y = table(1, 6000)
    frame = pd.DataFrame(X).assign(c=pd.Categorical(np.arange(len(y)) % 40)).rename(columns=str)
    hosts = (XGBClassifier(n_estimators=60, enable_categorical=True, n_jobs=n) for n in (1, 2))
    one, two = (ternplug.wrap(host).fit(frame, y) for host in hosts)
    assert chosen(one)
    np.testing.assert_array_equal(one.predict_proba(frame), two.predict_proba(frame))


def test_a_pilots_rows_keep_their_bins_in_every_block():
    rng = np.random.default_rng(0)
    cells = sparse.random_array((400, 11_000), density=0.001, rng=rng).toarray()
    cells[:, 0] = np.arange(400)
    rows = read_training_table(
        sparse.csr_array(cells), categorical=(), key_function="city64", missing_values=()
    )
    train = Dataset(rows, Targets(rng.random(400), np.ones(400)))
    data = store_for(plan_for(train), train)
    parts = np.arange(0, 400, 3), np.arange(1, 400, 7)
    split, whole = data.split(*parts), np.array(dense_bins(data.encoding.permutations[0]))
    assert len(data.encoding.permutations[0].entry_bins)
    for bins, part in zip((split.encoding.permutations[0], split.evals[0][1]), parts, strict=True):
        np.testing.assert_array_equal(dense_bins(bins), whole[:, part])
