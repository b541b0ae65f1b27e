"""The model is that of a fit in memory, and does not depend on the cluster."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score

import ternplug
from ternplug import wrap
from tests.cluster.clusters import SHORT, classifier, cut, local_cluster, regressor, table

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*is collected")]
both_hosts = pytest.mark.parametrize("host", ["catboost", "xgboost"])

X, AMOUNT = table()
NEW, NEW_AMOUNT = table(3000, seed=1)
BOUGHT, RANK = (AMOUNT > 0).map({True: "yes", False: "no"}), AMOUNT.rank(pct=True)
WEIGHTS = np.random.default_rng(0).exponential(size=len(X)) * (X.index % 7 > 0)
MONOTONE = {"monotone_constraints": {"income": 1}}

CONFIGS = {
    "catboost": (classifier("catboost", **SHORT), BOUGHT),
    "xgboost": (classifier("xgboost", **SHORT), BOUGHT),
    "a pilot": (regressor("catboost", n_estimators=50, depth=1), AMOUNT),
    "classes": (classifier("catboost", **SHORT, auto_class_weights="Balanced"), RANK * 3 // 1.01),
    "many classes": (classifier("catboost", n_estimators=3), RANK * 11 // 1.01),
    "a tree for each class": (classifier("xgboost", n_estimators=3), RANK * 3 // 1.01),
    "constrained steps": (classifier("catboost", n_estimators=3, **MONOTONE), BOUGHT),
    "constrained nodes": (
        regressor("xgboost", **SHORT, **MONOTONE, interaction_constraints=[["age", "shop"]]),
        AMOUNT,
    ),
    "best first": (
        regressor("xgboost", n_estimators=3, grow_policy="lossguide", max_leaves=9, subsample=0.5),
        AMOUNT,
    ),
    "deep": (regressor("xgboost", n_estimators=2, max_depth=12, subsample=1), AMOUNT),
    "rows in a leaf": (
        regressor("catboost", **SHORT, grow_policy="Depthwise", min_data_in_leaf=40, rsm=0.5),
        AMOUNT,
    ),
    "tweedie": (regressor("xgboost", **SHORT, objective="reg:tweedie"), np.exp(AMOUNT)),
    "huber": (regressor("catboost", **SHORT, loss_function="Huber:delta=1"), AMOUNT),
    "two targets": (regressor("xgboost", **SHORT), AMOUNT.to_frame().assign(rank=RANK)),
    "positives": (classifier("xgboost", **SHORT, scale_pos_weight=3), BOUGHT),
    "set statistics": (classifier("catboost", **SHORT, simple_ctr="Buckets"), BOUGHT),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_a_table_within_the_sample_gives_the_bits_of_a_fit_in_memory(client, name):
    config, y = CONFIGS[name]
    expected = wrap(config).fit(X, y, sample_weight=WEIGHTS)
    model = wrap(config).fit(cut(X, 0, 1, 4000, 4000), cut(y, 7000), sample_weight=WEIGHTS)
    assert_array_equal(model.predict_margin(NEW), expected.predict_margin(NEW))
    assert list(model.feature_names_in_) == list(X)


@pytest.mark.parametrize("name", ["catboost", "a pilot", "classes", "xgboost", "set statistics"])
def test_a_larger_table_gives_the_same_bits_on_any_cluster(client, small_sample, name):
    config, y = CONFIGS[name]

    def margins(*starts):
        loose = cut(X.astype({"product": str}), *starts).astype({"product": "category"})
        model = wrap(config).fit(loose, cut(y, *starts), sample_weight=WEIGHTS)
        return model.predict_margin(NEW)

    expected = margins()
    assert_array_equal(margins(3, 10, 10, 5000), expected)
    with (
        local_cluster(3, processes=False, protocol="tcp://", threads_per_worker=2) as other,
        Client(other),
    ):
        assert_array_equal(margins(*range(800, 9000, 900)), expected)


@both_hosts
@pytest.mark.parametrize("copies", [1, 3])
def test_a_larger_table_is_learned_as_well_as_in_memory(client, monkeypatch, host, copies):
    monkeypatch.setattr("ternplug.backends.dask.sources.SAMPLE_ROWS", 20_000)
    rows, y = (each.iloc[np.arange(60_000) // copies] for each in table(60_000))
    new, new_y = table(50_000, seed=1)
    # The seed alone moves one loss by about 1%, so the mean of several is compared.
    configs = [
        regressor(host, n_estimators=60, learning_rate=0.15, max_depth=4, random_state=seed)
        for seed in range(6)
    ]
    losses = [
        np.mean(
            [mean_squared_error(new_y, wrap(c).fit(*given).predict(new)) ** 0.5 for c in configs]
        )
        for given in [(cut(rows, 25_000), cut(y, 25_000)), (rows, y)]
    ]
    assert losses[0] < 1.005 * losses[1]


def test_arrays_of_unknown_chunks_with_offsets(client):
    cells, offset = X[["age", "income"]].to_numpy(), np.linspace(-1, 1, len(X))
    is_kept = cells[:, 1] > -2
    kept = da.from_array(is_kept, 2000)
    lazy = da.from_array(cells, (2000, 1))[kept], da.from_array(AMOUNT.to_numpy(), 2000)[kept]
    for host, name in (("catboost", "baseline"), ("xgboost", "base_margin")):
        config, rows = regressor(host, **SHORT), (cells[is_kept], AMOUNT[is_kept])
        model = wrap(config).fit(*lazy, **{name: da.from_array(offset[is_kept], 5000)})
        expected = wrap(config).fit(*rows, **{name: offset[is_kept]})
        assert_array_equal(model.predict(cells), expected.predict(cells))


@both_hosts
@pytest.mark.parametrize("is_large", [False, True])
def test_eval_sets_are_measured_on_all_their_rows_and_stop_the_fit(client, request, host, is_large):
    if is_large:
        request.getfixturevalue("small_sample")
    rows, amount = table(9000, seed=2)
    y = (amount > 0.5).map({True: "yes", False: "no"})
    config = classifier(host, n_estimators=200, learning_rate=0.8, early_stopping_rounds=3)
    eval_set = [(NEW, (NEW_AMOUNT > 0).map({True: "yes", False: "no"})), (cut(rows, 50), cut(y))]
    model = wrap(config).fit(cut(X, 4000), BOUGHT, eval_set=eval_set, verbose=False)
    (history,) = model.evals_result_["validation_1"].values()
    staged = [log_loss(y, each) for each in model.staged_predict_proba(rows)]
    assert len(history) == np.argmin(history) + 4 == len(staged) + 3 < 200
    assert_allclose(history[:-3], staged, rtol=1e-6)


def test_the_training_loss_is_that_of_all_rows(client, small_sample):
    numbers = X[["age", "income"]]
    model = wrap(regressor("catboost", **SHORT)).fit(
        cut(numbers, 99), AMOUNT, sample_weight=WEIGHTS
    )
    error = mean_squared_error(AMOUNT, model.predict(numbers), sample_weight=WEIGHTS)
    assert model.evals_result_["learn"]["RMSE"][-1] == pytest.approx(error**0.5)


@both_hosts
def test_a_metric_of_ranks_is_measured_on_the_sample_and_says_so(client, small_sample, host):
    name = "AUC" if host == "catboost" else "auc"
    config, rows = classifier(host, **SHORT, eval_metric=name), (cut(X[["income"]], 99), BOUGHT)
    with pytest.warns(ternplug.TernplugWarning, match=f"{name} cannot be summed .* of the 9,000"):
        model = wrap(config).fit(*rows, eval_set=[rows], verbose=False)
    *_, scores = model.evals_result_.values()
    expected = roc_auc_score(BOUGHT, model.predict_margin(X[["income"]]))
    assert scores[name][-1] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_holdout_stops_the_fit_whatever_the_partitions(client, request, is_large):
    if is_large:
        request.getfixturevalue("small_sample")
    config = regressor("catboost", n_estimators=300, learning_rate=0.7, early_stopping_rounds=3)
    first, second = (wrap(config, holdout=0.5).fit(cut(X, *at), AMOUNT) for at in ((), (1, 6000)))
    assert_array_equal(first.predict(NEW), second.predict(NEW))
    assert first.n_trees_ < 100
    best = min(first.evals_result_["validation"]["RMSE"])
    assert best == pytest.approx(mean_squared_error(NEW_AMOUNT, first.predict(NEW)) ** 0.5, 0.06)


@both_hosts
def test_what_one_partition_alone_has_is_kept_and_exports(client, small_sample, host, tmp_path):
    rows, y = X.copy(), BOUGHT.copy()
    y[8999], rows.loc[8998, "income"], rows.loc[8990:8997, "shop"] = "once", np.nan, "newest"
    model = wrap(classifier(host, n_estimators=4)).fit(cut(rows, 8990), cut(y, 8990))
    income, shop = model.ensemble_.schema.columns[1:3]
    assert (list(model.classes_), income.had_missing) == (["no", "once", "yes"], True)
    assert set(shop.labels) == set(rows["shop"])
    model.save(tmp_path / "model.tp")
    expected = ternplug.load(tmp_path / "model.tp").predict_proba(rows)
    assert_allclose(model.to_host().predict_proba(model.to_host_input(rows)), expected, atol=1e-5)


def test_a_model_is_continued(client):
    config = regressor("catboost", **SHORT)
    start = wrap(config).fit(NEW, NEW_AMOUNT)
    model, expected = (wrap(config).fit(rows, AMOUNT, init_model=start) for rows in (cut(X, 77), X))
    assert_array_equal(model.predict(NEW), expected.predict(NEW))


@both_hosts
def test_dates_give_the_same_parts_on_workers(client, host):
    rows, y = table(3000)
    rows = rows.assign(
        sold_at=pd.date_range("2024-01-01", periods=3000, freq="5h", tz="Asia/Tokyo")
    )
    y = y + 3 * (rows.sold_at.dt.weekday == 2)
    expected = wrap(regressor(host)).fit(rows, y).predict(rows)
    model = wrap(regressor(host)).fit(cut(rows, 700), cut(y, 700))
    np.testing.assert_array_equal(model.predict(cut(rows, 900)), expected)
