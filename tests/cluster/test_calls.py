"""Which calls stay on the cluster, and what the others are told."""

import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRanker
from numpy.testing import assert_array_equal
from scipy import sparse

from ternplug import TernplugWarning, UnsupportedConfigError, wrap
from ternplug.backends.dask.shards import Shards
from tests import hosts
from tests.catboost.training import QUIET
from tests.cluster.clusters import SHORT, classifier, cut, regressor, table, wait_until_empty

pytestmark = pytest.mark.slow

X, Y = table(600)
PLAIN = regressor("catboost", **SHORT)
QUERIES = pd.Series(np.arange(len(X)) // 10)


def squared_error(y, margin):
    return margin - y, np.ones(len(y))


def test_without_a_client_the_table_is_collected_with_its_names():
    with pytest.warns(TernplugWarning, match="collected .* no Dask client"):
        model = wrap(PLAIN).fit(cut(X, 200), cut(Y, 300))
    assert list(model.feature_names_in_) == list(X)
    assert_array_equal(model.predict(X), wrap(PLAIN).fit(X, Y).predict(X))


@pytest.mark.parametrize(
    ("model", "given", "cause"),
    [
        (wrap(PLAIN, mode="reference"), {}, "mode='reference'"),
        (wrap(PLAIN, scheme="ordered"), {}, "scheme='ordered'"),
        (wrap(PLAIN), {"groups": QUERIES}, "groups"),
        (wrap(PLAIN), {"time": QUERIES}, "time"),
        (wrap(regressor("catboost", **SHORT, has_time=True)), {}, "order of time"),
        (
            wrap(CatBoostRanker(**QUIET, **SHORT, loss_function="QueryRMSE")),
            {"group_id": QUERIES},
            "ranking",
        ),
        (wrap(regressor("catboost", **SHORT, loss_function="MAE")), {}, "exact leaves"),
        (wrap(regressor("catboost", **SHORT, loss_function="Cox")), {}, "depend on each other"),
        (wrap(regressor("xgboost", **SHORT, objective=squared_error)), {}, "custom objective"),
        (wrap(classifier("catboost", **SHORT, target_border=0.5)), {}, "target_border"),
    ],
)
def test_what_cannot_be_done_across_workers_is_collected_by_name(client, model, given, cause):
    lazy = {name: cut(values, 100) for name, values in given.items()}
    with pytest.warns(TernplugWarning, match=f"collected .*{cause}"):
        margins = model.fit(cut(X, 200), cut(Y, 300), **lazy).predict_margin(X)
    assert_array_equal(margins, model.fit(X, Y, **given).predict_margin(X))


def test_sparse_chunks_are_collected(client):
    cells = X[["income"]].clip(lower=0).to_numpy()
    with pytest.warns(TernplugWarning, match="collected .*csr_matrix"):
        model = wrap(PLAIN).fit(da.from_array(cells, 200).map_blocks(sparse.csr_matrix), Y)
    assert_array_equal(model.predict(cells), wrap(PLAIN).fit(cells, Y).predict(cells))


def test_a_table_that_the_client_cannot_hold_is_refused(client, monkeypatch):
    monkeypatch.setattr("ternplug.backends.dask.backend.MEMORY_LIMIT", 1000)
    with pytest.raises(UnsupportedConfigError, match=r"mode='best' cannot .* needs about"):
        wrap(PLAIN, mode="best").fit(cut(X, 200), Y)
    assert wait_until_empty(client)


ORDERED = [X[:300].astype({"shop": "category"}), X[300:].astype({"shop": "category"})]
ORDERED = [rows.assign(shop=rows["shop"].cat.as_ordered()) for rows in ORDERED]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda: (cut(X, 200), cut(Y[:-1], 9)), "target y has 599 values, but X has 600 rows"),
        (lambda: (cut(X, 200), cut(Y.mask(Y.index == 444))), "'amount' is missing .* position 444"),
        (lambda: (cut(X[:0]), cut(Y[:0])), "no rows"),
        (lambda: (cut(X), None), "y is None"),
        (lambda: (cut(X), cut(Y[::-1])), "same index in different orders"),
        (
            lambda: (dd.from_map(lambda at: ORDERED[at], [0, 1], enforce_metadata=False), Y),
            "ordered categories of 'shop'",
        ),
    ],
)
def test_bad_input_is_named(client, rows, message):
    with pytest.raises(ValueError, match=message):
        wrap(PLAIN).fit(*rows())
    assert wait_until_empty(client)


def test_a_bad_row_outside_the_sample_is_found(client, small_sample):
    rows, y = table(40_000)
    with pytest.raises(
        ValueError, match="rows 30,000 to 39,999: sample_weight is negative in 1 of"
    ):
        wrap(PLAIN).fit(cut(rows, 30_000), y, sample_weight=np.where(y.index == 31_111, -1, 1))
    with pytest.raises(ValueError, match="holds -1, and Poisson needs 0 or more"):
        wrap(regressor("catboost", loss_function="Poisson")).fit(
            cut(rows), 1 - 2 * (y.index == 777)
        )


@pytest.mark.parametrize("host", ["catboost", "xgboost"])
def test_a_level_takes_one_round_trip(client, monkeypatch, host):
    asked, ask = [], Shards.ask
    monkeypatch.setattr(Shards, "ask", lambda *given: asked.append(given[1]) or ask(*given))

    def count(depth):
        asked.clear()
        model = wrap(regressor(host, **SHORT, max_depth=depth), arity=2).fit(
            cut(X[["income", "age"]], 9), Y
        )
        return len(asked) / model.n_trees_

    assert 0 < count(5) - count(2) <= 3 + 1e-9


def test_an_index_that_starts_again_in_each_partition_is_not_a_shuffle(client):
    def numbered(rows, *starts):
        return cut(rows, *starts).reset_index(drop=True)

    model = wrap(PLAIN).fit(numbered(X, 100, 300, 500), numbered(Y, 200, 400))
    assert_array_equal(model.predict(X), wrap(PLAIN).fit(X, Y).predict(X))


def test_an_eval_set_that_does_not_line_up_is_named(client):
    with pytest.raises(ValueError, match="in eval_set 0: the target y has 599 values"):
        wrap(PLAIN).fit(cut(X), Y, eval_set=[(cut(X), cut(Y[1:]))])


@pytest.mark.parametrize(("host", "loss"), [("catboost", "Poisson"), ("xgboost", "count:poisson")])
def test_large_counts_beside_a_named_offset_are_learned_on_the_workers(client, host, loss):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000), "years": rng.uniform(-2, 0, 3000)})
    y = pd.Series(rng.poisson(1e4 * np.exp(0.5 * rows.x + rows.years)))
    config = hosts.regressor(host, loss, n_estimators=25, learning_rate=0.4)
    with warnings.catch_warnings(
        action="error", category=TernplugWarning
    ):  # as if it were collected
        model = wrap(config).fit(cut(rows), cut(y), offset="years")
    assert model.score(cut(rows), cut(y), offset="years") > 0.9
    expected = wrap(config).fit(rows, y, offset="years").predict(rows, offset=rows.years)
    for offset in ("years", cut(rows.years)):
        np.testing.assert_array_equal(model.predict(cut(rows), offset=offset), expected)


def test_a_fit_that_diverges_on_the_workers_is_refused(client):
    config = hosts.regressor("xgboost", n_estimators=8, learning_rate=3)
    with pytest.raises(ValueError, match="diverged"):
        wrap(config).fit(cut(X[["income", "age"]]), Y)


def test_a_sorted_frame_is_refused_beside_labels_that_were_numbered_afresh(client):
    shuffled = X[["income", "age"]].assign(y=Y).sample(frac=1, random_state=0)
    rows = dd.from_pandas(shuffled.drop(columns="y"), npartitions=3)
    with pytest.raises(ValueError, match="from_pandas has sorted X"):
        wrap(hosts.regressor("xgboost")).fit(rows, shuffled.y.reset_index(drop=True))
