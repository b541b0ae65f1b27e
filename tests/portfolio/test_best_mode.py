"""`mode="best"` as its users see it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from xgboost import XGBClassifier, XGBRegressor

import ternplug
import ternplug_xgboost
from ternplug import UnsupportedConfigError, wrap
from ternplug.model.conditions import Exceeds
from ternplug.model.trees import ObliviousTree
from ternplug.portfolio import training
from tests.catboost.training import QUIET
from tests.losses import CASES, VECTOR, rows_for

SHORT = {"n_estimators": 20}


def classifier(host, **parameters):
    if host == "catboost":
        return CatBoostClassifier(**QUIET | parameters)
    return XGBClassifier(**{"n_jobs": 1, "enable_categorical": True} | parameters)


def best(config, **options):
    return wrap(config, mode="best", **options)


both_hosts = pytest.mark.parametrize("host", ["catboost", "xgboost"])


@pytest.fixture(scope="module", params=["catboost", "xgboost"])
def fitted(request):
    X, y, *_ = rows_for("clicks", 900)
    return best(classifier(request.param)).fit(X, y), X, y


def test_it_is_one_model_that_saves_explains_and_exports(fitted, tmp_path):
    model, X, _ = fitted
    expected = model.predict_proba(X)
    assert_allclose(model.to_host().predict_proba(model.to_host_input(X)), expected, atol=1e-5)
    assert_allclose(model.shap_values(X[:9]).sum(axis=1), model.predict_margin(X[:9]), atol=1e-4)
    assert model.feature_importances_.argmax() == 0
    model.save(tmp_path / "model")
    loaded = ternplug.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), expected)
    pd.testing.assert_frame_equal(loaded.members_, model.members_)
    assert not hasattr(loaded, "oof_predictions_")
    assert_array_equal(pickle.loads(pickle.dumps(model)).oof_predictions_, model.oof_predictions_)


def test_members_say_what_was_tried_and_earned(fitted):
    model, _, y = fitted
    members = model.members_
    assert {"auto", "binary", "ternary"} <= set(members["shape"])
    assert members["depth"].nunique() > 2
    assert members["weight"].sum() == pytest.approx(1)
    assert (members["folds"][members["weight"] > 0] == 5).all()
    assert members["folds"].min() == 1
    assert (members["seconds"] > 0).all()
    assert model.ensemble_.n_stages <= members["stages"].sum()
    whole = members["portfolio_loss"][members["folds"] == 5]
    assert whole.iloc[0] == pytest.approx(log_loss(y, model.oof_predictions_), rel=0.02)
    others = set() if model.ensemble_.host == "catboost" else {"depthwise"}
    assert set(members["growth"]) == {"oblivious", *others}
    is_oblivious = {isinstance(tree, ObliviousTree) for tree in model.ensemble_.trees}
    assert is_oblivious == set(members["growth"][members["weight"] > 0] == "oblivious")


def test_out_of_fold_loss_is_that_of_new_rows_and_the_host_is_beaten(fitted):
    model, X, y = fitted
    new = rows_for("clicks", 20_000, seed=1)
    loss = log_loss(new.y, model.predict_proba(new.X))
    assert log_loss(y, model.oof_predictions_) == pytest.approx(loss, abs=0.04)
    listed = {"cat_features": ["shop"]} if model.ensemble_.host == "catboost" else {}
    host = classifier(model.ensemble_.host, **listed).fit(X, y)
    assert loss < log_loss(new.y, host.predict_proba(new.X))


def test_other_modes_have_no_members():
    model = wrap(classifier("catboost", iterations=2)).fit(*rows_for("clicks")[:2])
    assert not hasattr(model, "members_")
    assert not hasattr(model, "oof_predictions_")


@pytest.mark.parametrize("trap", ["ids", "oversampled", "groups"])
@both_hosts
def test_noise_shows_no_gain_out_of_fold(host, trap):
    rng = np.random.default_rng(0)
    unit = np.arange(1200) if trap == "ids" else rng.integers(300, size=1200)
    X = pd.DataFrame(rng.normal(size=(1200, 3))[unit], columns=list("abc"))
    X["id"], y = pd.Categorical(unit.astype(str)), rng.integers(2, size=1200)[unit]
    if trap == "groups":
        X["a"] += rng.normal(0, 0.01, 1200)
    model = best(classifier(host)).fit(X, y, groups=unit if trap == "groups" else None)
    n_units, constant = len(set(unit)), log_loss(y, np.full(1200, y.mean()))
    # Chance gives so much. A leak would halve the loss.
    assert log_loss(y, model.oof_predictions_) > (1 - 4 / n_units) * constant
    assert roc_auc_score(y, model.oof_predictions_[:, 1]) < 0.5 + 1.5 / n_units**0.5


def test_no_row_is_predicted_from_later_ones():
    X, y, *_ = rows_for("number", 600)
    time = np.random.default_rng(0).permutation(600) // 4
    model = best(CatBoostRegressor(**QUIET, **SHORT)).fit(X, y + 100 * (time >= 125), time=time)
    found = model.oof_predictions_
    assert_array_equal(np.isnan(found), time < 25)
    assert np.nanmax(found) < 20  # the start, which is the mean of all rows, is 17


@both_hosts
def test_threads_change_no_bit(host):
    X, y, *_ = rows_for("classes")
    name = "thread_count" if host == "catboost" else "n_jobs"
    one, two = (best(classifier(host, **SHORT, **{name: n})).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict_margin(X), two.predict_margin(X))
    assert_array_equal(one.oof_predictions_, two.oof_predictions_)


@both_hosts
def test_what_the_user_set_binds_every_member(host):
    X, y, *_ = rows_for("clicks")
    own = {"n_estimators": 25, "learning_rate": 0.25, "max_depth": 2, "reg_lambda": 2}
    own |= {"max_bin": 64, "colsample_bylevel": 0.9, "monotone_constraints": {"age": 1}}
    model = best(classifier(host, **own), arity=2).fit(X, y)
    members = model.members_
    same = members[["shape", "depth", "l2_factor", "column_share", "borders"]].drop_duplicates()
    assert same.to_numpy().tolist() == [["binary", 2, 1, pytest.approx(0.9), "host's"]]
    assert set(members["leaves"]) == {"as in fast"}
    assert members["stages"].max() <= 25
    assert set(members["learning_rate"].dropna()) == {0.25}
    assert (model.ternary_share_, max(tree.as_grown().depth for tree in model.ensemble_.trees)) == (
        0,
        2,
    )
    conditions = {c for split in model.ensemble_.splits() for c in split.conditions}
    assert sum(isinstance(c, Exceeds) and c.column == 0 for c in conditions) <= 64
    margins = [model.predict_margin(X.assign(age=age)) for age in np.linspace(-3, 3, 25)]
    assert np.diff(margins, axis=0).min() >= -1e-12


@pytest.mark.parametrize(
    ("host", "own"),
    [
        ("catboost", {"grow_policy": "Depthwise"}),
        ("xgboost", {"grow_policy": "depthwise"}),
        ("xgboost", {"min_child_weight": 1}),
        ("xgboost", {"gamma": 0.5}),
        ("xgboost", {"max_leaves": 12}),
        ("xgboost", {"max_depth": 12}),
        ("xgboost", {"colsample_bynode": 0.5}),
        ("xgboost", {"interaction_constraints": [["age"]]}),
    ],
)
def test_trees_grow_node_by_node_if_the_config_asks_anything_of_nodes(host, own):
    model = best(classifier(host, n_estimators=3, **own)).fit(*rows_for("clicks", 200)[:2])
    assert set(model.members_["growth"]) == {"depthwise"}


def test_every_candidate_searches_under_the_least_hessian_of_its_leaves(monkeypatch):
    made, make = [], training.make_candidates
    monkeypatch.setattr(training, "make_candidates", lambda *a: made.extend(make(*a)) or made)
    best(classifier("xgboost", n_estimators=1)).fit(*rows_for("clicks", 200)[:2])
    penalties = [each.plan.tree.penalty for each in made]
    assert {max(each.min_hessian, each.min_output_hessian) for each in penalties} == {1}


def test_deep_ternary_trees_stay_node_by_node():
    model = best(classifier("xgboost", n_estimators=1, max_depth=12), arity=3)
    assert set(model.fit(*rows_for("clicks", 200)[:2]).members_["growth"]) == {"depthwise"}


def test_a_least_hessian_that_no_vector_leaf_reaches_leaves_a_constant():
    X, y, *_ = rows_for("several", 200, categorical=False)
    config = XGBRegressor(**VECTOR, n_estimators=3, min_child_weight=1000, base_score=0.0)
    assert_array_equal(best(config).fit(X, y + 5).predict(X), 0)


def test_earlier_trees_shrink_unless_the_config_says_not():
    X, y, *_ = rows_for("clicks")
    configs = (classifier("catboost", **SHORT, **own) for own in ({}, {"model_shrink_rate": 0}))
    assert [best(each).fit(X, y).members_["decay"].any() for each in configs] == [True, False]


@both_hosts
def test_an_eval_set_is_reported_and_decides_nothing(host):
    (X, y, *_), new = rows_for("clicks"), rows_for("clicks", seed=1)
    common = SHORT | {"learning_rate": 0.3}  # CatBoost's default hangs on whether there is one
    config, misleading = classifier(host, **common, early_stopping_rounds=2), (new.X, 1 - new.y)
    model = best(config).fit(X, y, eval_set=[misleading], verbose=False)
    alone = best(classifier(host, **common)).fit(X, y)
    assert_array_equal(model.predict_margin(X), alone.predict_margin(X))
    *_, (history,) = (metrics.values() for metrics in model.evals_result_.values())
    staged = [log_loss(misleading[1], each) for each in model.staged_predict_proba(new.X)]
    assert_allclose(history, staged, rtol=1e-4)
    assert_allclose(
        model.to_host().predict_proba(model.to_host_input(X)), alone.predict_proba(X), atol=1e-5
    )
    assert model.settings_["note"].str.contains("eval sets are only reported").any()
    if host == "xgboost":
        assert (model.best_iteration, model.best_score) == (
            len(staged) - 1,
            pytest.approx(history[-1]),
        )


def test_held_out_rows_and_offsets_keep_their_places_out_of_fold():
    X, y, *_ = rows_for("number")
    offset = 100.0 * np.arange(len(y))
    config = XGBRegressor(**SHORT, enable_categorical=True)
    model = best(config, holdout=0.25).fit(X, y + offset, base_margin=offset, verbose=False)
    assert mean_squared_error(y + offset, model.oof_predictions_) < y.var()


@pytest.mark.parametrize("name", CASES)
def test_every_loss(name):
    case = CASES[name]
    X, y, _, queries = rows_for(case.target, 240)
    model = best(case.config(n_estimators=4)).fit(X, y, groups=queries if case.ranks else None)
    soft = getattr(model, "predict_proba", model.predict)(X)
    assert model.oof_predictions_.shape == soft.shape
    assert np.isfinite(model.oof_predictions_).all()
    assert np.isfinite(model.members_["oof_loss"]).all()
    model.to_host()  # which checks itself


def test_a_ranking_loss_that_only_the_host_computes_is_judged_by_ndcg():
    X, y, _, queries = rows_for("grades", 120)
    config = CASES["ndcg"].config(n_estimators=2, lambdarank_pair_method="mean")
    assert best(config).fit(X, y, qid=queries).members_["oof_loss"].between(0, 0.5).all()


def test_a_hook_that_holds_data_for_each_row_trains_as_the_loss_does():
    X, y, *_ = rows_for("number", categorical=False)
    common = {**SHORT, "base_score": 0.0}
    hook = XGBRegressor(objective=lambda _, margin: (margin - y, np.ones(len(y))), **common)
    hooked, plain = (best(config).fit(X, y) for config in (hook, XGBRegressor(**common)))
    assert_allclose(hooked.predict(X), plain.predict(X), atol=1e-3)


def test_a_model_is_continued():
    X, y, *_ = rows_for("number", categorical=False)
    first = XGBRegressor(n_estimators=2).fit(X, y)
    model = best(XGBRegressor(**SHORT)).fit(X, y, xgb_model=first)
    assert_allclose(model.predict(X, iteration_range=(0, 2)), first.predict(X), atol=1e-5)
    assert model.score(X, y) > first.score(X, y)


def test_a_wide_table_gets_no_larger_histograms():
    X = np.random.default_rng(0).normal(size=(400, 410))
    members = best(CatBoostRegressor(**QUIET, iterations=1)).fit(X, X[:, 0]).members_
    assert members["depth"].max() == 6
    assert set(members["borders"]) == {"host's", "coarse"}


def test_sparse_rows_give_the_model_of_dense_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 6)).astype(np.float32) * (rng.random((500, 6)) < 0.2)
    y, config = X[:, 0] - X[:, 3] ** 2, CatBoostRegressor(**QUIET, **SHORT)
    stored, dense = (best(config).fit(each, y) for each in (sparse.csr_matrix(X), X))
    assert_allclose(stored.predict(X), dense.predict(X), atol=1e-6)


@pytest.mark.parametrize("y", [[0, 1], [0, 0, 1], [0] * 30 + [1, 2]])
@both_hosts
def test_the_smallest_tables_and_classes(host, y):
    X = np.arange(len(y), dtype=float)[:, None]
    model = best(classifier(host, n_estimators=5)).fit(X, y)
    assert_allclose(model.oof_predictions_.sum(axis=1), 1)


def test_what_cannot_be_done_is_refused_by_name():
    X, y, *_ = rows_for("clicks", categorical=False)
    with pytest.raises(ValueError, match="only one group"):
        best(classifier("catboost")).fit(X, y, groups=np.zeros(len(y)))
    schedule = xgboost.callback.LearningRateScheduler(lambda _: 0.1)
    with pytest.raises(UnsupportedConfigError, match="LearningRateScheduler"):
        best(classifier("xgboost", callbacks=[schedule])).fit(X, y)
    with pytest.raises(UnsupportedConfigError, match="cross_val_score"):
        ternplug_xgboost.cv({}, xgboost.DMatrix(X, y), mode="best")


def test_compare_sets_a_binary_portfolio_beside_the_mixed_one():
    X, y, *_ = rows_for("clicks", 300)
    frame = ternplug.compare(
        classifier("catboost", iterations=8), X, y, cv=2, mode="best"
    ).to_frame()
    means = frame.groupby("arm")[["ternary_share", "trees"]].mean()
    assert means["ternary_share"]["binary"] == 0 < means["ternary_share"]["ternary"]
    assert means["trees"]["binary"] > 8 >= means["trees"]["host"]
