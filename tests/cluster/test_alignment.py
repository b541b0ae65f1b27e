"""Each row meets its own values. The truth is the same call in memory, on rows put in order."""

from functools import cache

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRanker
from numpy.testing import assert_array_equal
from xgboost import XGBRanker

from ternplug import compare, wrap
from tests.catboost.training import QUIET
from tests.cluster.clusters import SHORT, classifier, cut, regressor, table, wait_until_empty

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*is collected")]

X, Y = table(600)
X = X.drop(columns="product")
WEIGHTS, OFFSETS = Y.abs(), X["income"] / 2
PLAIN = regressor("xgboost", **SHORT)


def shuffled(rows, seed=0):
    return rows.sample(frac=1, random_state=seed)


def sorted_by_dask(rows):
    return dd.from_pandas(shuffled(rows), npartitions=3)


def scattered(rows, seed=1):
    return cut(shuffled(rows, seed), 100, 100, 450)


@cache
def fitted():
    return wrap(PLAIN).fit(X, Y)


@pytest.mark.parametrize("host", ["catboost", "xgboost"])
@pytest.mark.parametrize("mode", ["fast", "reference"])  # on the workers, and collected
def test_every_value_of_a_fit_finds_its_row(client, host, mode):
    def fit(table, values):
        given = {"sample_weight": values(WEIGHTS, 2), "eval_set": [(table(X), values(Y, 3))]}
        if host == "xgboost":  # CatBoost's eval sets have these only in a Pool
            given |= {"base_margin": values(OFFSETS, 4), "verbose": False}
            given |= {"base_margin_eval_set": [values(OFFSETS, 5)]}
            given |= {"sample_weight_eval_set": [values(WEIGHTS, 6)]}
        return wrap(regressor(host, **SHORT), mode=mode).fit(table(X), values(Y, 7), **given)

    expected = fit(lambda rows: rows, lambda values, _: values)
    for values in (shuffled, scattered):
        model = fit(sorted_by_dask, values)
        assert_array_equal(model.predict(X), expected.predict(X))
        assert model.evals_result_ == expected.evals_result_
    assert wait_until_empty(client)


def test_a_frame_in_memory_meets_a_dask_target(client):
    rows = shuffled(X)
    expected = wrap(PLAIN).fit(rows, shuffled(Y))
    assert_array_equal(wrap(PLAIN).fit(rows, sorted_by_dask(Y)).predict(X), expected.predict(X))
    assert fitted().score(rows, sorted_by_dask(Y)) == pytest.approx(fitted().score(X, Y))


def test_a_target_that_the_config_converts_keeps_its_rows(client):
    model = wrap(classifier("catboost", **SHORT, target_border=0.5))
    found = model.fit(sorted_by_dask(X), shuffled(Y)).predict_margin(X)
    assert_array_equal(found, model.fit(X, Y).predict_margin(X))


def test_times_and_groups_find_their_rows_in_fit_and_compare():
    time, host = pd.Series(np.arange(600) // 7), regressor("catboost", **SHORT | {"depth": 2})
    model = wrap(host).fit(
        sorted_by_dask(X), shuffled(Y), time=scattered(time), groups=shuffled(time)
    )
    assert_array_equal(model.predict(X), wrap(host).fit(X, Y, time=time, groups=time).predict(X))
    found = compare(host, sorted_by_dask(X), scattered(Y), test=(sorted_by_dask(X), shuffled(Y)))
    expected = compare(host, X, Y, test=(X, Y))
    assert found.to_frame()["loss"].equals(expected.to_frame()["loss"])


@pytest.mark.parametrize("ranker", [CatBoostRanker(**QUIET, **SHORT), XGBRanker(**SHORT)])
def test_a_rankers_queries_find_their_rows(ranker):
    queries, grades = pd.Series(np.arange(600) // 10), (Y > 1).astype(int)
    named = {"qid" if isinstance(ranker, XGBRanker) else "group_id": shuffled(queries)}
    model = wrap(ranker).fit(sorted_by_dask(X), scattered(grades), **named)
    expected = wrap(ranker).fit(X, grades, groups=queries).score(X, grades, queries)
    assert model.score(sorted_by_dask(X), shuffled(grades), scattered(queries)) == expected
    assert model.score(sorted_by_dask(X.assign(qid=queries)), shuffled(grades)) == expected


@pytest.mark.parametrize("values", [shuffled, scattered])
def test_scores_and_offsets_find_their_rows(client, values):
    model, rows = fitted(), sorted_by_dask(X)
    assert model.score(rows, values(Y), values(WEIGHTS, 2)) == model.score(X, Y, WEIGHTS)
    expected = model.predict(X, base_margin=OFFSETS)
    assert_array_equal(model.predict(rows, base_margin=values(OFFSETS)), expected)
    found = model.predict(shuffled(X), base_margin=sorted_by_dask(OFFSETS))
    assert_array_equal(found, shuffled(pd.Series(expected)))


def test_offsets_find_their_rows_within_partitions():
    rows = sorted_by_dask(X)
    offsets = sorted_by_dask(OFFSETS).map_partitions(shuffled)
    expected = fitted().predict(X, base_margin=OFFSETS)
    for lazy in (False, True):
        assert_array_equal(fitted().predict(rows, base_margin=offsets, lazy=lazy), expected)


def repeating(rows):
    return rows.set_axis(np.arange(len(rows)) % 50 + 1)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda: (sorted_by_dask(X), shuffled(Y).to_numpy()), "from_pandas has sorted X"),
        (lambda: (sorted_by_dask(X), shuffled(Y).tolist()), "from_pandas has sorted X"),
        (lambda: (sorted_by_dask(X), da.from_array(Y.to_numpy())), "from_pandas has sorted X"),
        (lambda: (sorted_by_dask(X[9:]), Y[9:].reset_index(drop=True)), "has sorted X"),
        (lambda: (dd.from_pandas(repeating(X), 3), repeating(Y)), "labels repeat"),
        (lambda: (cut(X[1:-1], 200), cut(Y[2:], 200)), "different labels"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(client, rows, message):
    for call in (wrap(PLAIN).fit, wrap(PLAIN, mode="reference").fit, fitted().score):
        with pytest.raises(ValueError, match=message):
            call(*rows())


def test_positions_serve_where_they_are_sure(client):
    rows = sorted_by_dask(X.assign(y=Y))
    is_kept, kept = X["income"] > 0, cut(X, 200)[lambda frame: frame["income"] > 0]
    expected = wrap(PLAIN).fit(X[is_kept], Y[is_kept]).predict(X)
    for y in (Y[is_kept], Y[is_kept].to_numpy(), Y[is_kept].reset_index(drop=True)):
        assert_array_equal(wrap(PLAIN).fit(kept, y).predict(X), expected)
    model = wrap(PLAIN).fit(rows[list(X)], rows["y"].to_dask_array())
    assert_array_equal(model.predict(X), fitted().predict(X))


def test_a_merge_runs_once_for_x_and_y():
    """Each run gives another order, which an index that only counts rows does not show."""
    rows = dd.from_pandas(X.assign(y=Y, key=np.arange(600) % 7), npartitions=12)
    keys = dd.from_pandas(pd.DataFrame({"key": range(7)}), npartitions=3)
    merged = rows.merge(keys, on="key", broadcast=False, shuffle_method="disk")
    features, y, expected = merged[list(X)], merged["y"], fitted().score(X, Y)
    assert fitted().score(features, y) == pytest.approx(expected)
    assert wrap(PLAIN).fit(features, y).score(X, Y) > expected - 0.1


KEYED = X.assign(y=Y, key=np.arange(600) % 7, id=np.random.default_rng(0).permutation(600) * 3 + 5)
KEYS = pd.DataFrame({"key": range(7)})
MOVES = {
    "merge": lambda rows: rows.merge(dd.from_pandas(KEYS, 3), on="key", how="left"),
    "sort_values": lambda rows: rows.sort_values("id").reset_index(drop=True),
    "set_index": lambda rows: rows.set_index("id"),
    "shuffle": lambda rows: rows.shuffle("key").reset_index(drop=True),
    "drop_duplicates": lambda rows: rows.drop_duplicates("id").reset_index(drop=True),
    "groupby": lambda rows: (
        rows.groupby("key")[list(KEYED)]
        .apply(lambda part: part, meta=KEYED[:0])
        .reset_index(drop=True)
    ),
    "sample": lambda rows: rows.sample(frac=1.0, random_state=0).reset_index(drop=True),
}


@pytest.mark.parametrize("step", MOVES)
def test_a_target_from_before_the_rows_were_moved_is_refused(client, step):
    before = dd.from_pandas(KEYED, npartitions=4)
    after = MOVES[step](before)
    for call in (wrap(PLAIN).fit, fitted().score):
        for y in (before["y"], Y.to_numpy()):
            with pytest.raises(ValueError, match=f"Dask's {step} moves the rows of X"):
                call(after[list(X)], y)
    with pytest.raises(ValueError, match="after persist"):
        fitted().score(after[list(X)].persist(), before["y"])
    assert fitted().score(after[list(X)], after["y"]) == pytest.approx(fitted().score(X, Y))


def test_looking_values_up_moves_no_row():
    rows = dd.from_pandas(KEYED, npartitions=4)
    means = rows.groupby("key")["y"].mean().to_frame("mean").reset_index().sort_values("mean")
    for lookup in (KEYS, means.repartition(npartitions=1)):
        merged = rows.merge(lookup, on="key", how="left")
        for y in (rows["y"], Y.to_numpy()):
            assert fitted().score(merged[list(X)], y) == pytest.approx(fitted().score(X, Y))
    times = dd.from_pandas(KEYED.assign(time=np.arange(600)), npartitions=4)
    merged = dd.merge_asof(times, pd.DataFrame({"time": [0, 300], "rate": [1, 2]}), on="time")
    assert fitted().score(merged[list(X)], merged["y"]) == pytest.approx(fitted().score(X, Y))
