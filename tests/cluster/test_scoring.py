import threading
from functools import cache

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ternplug import TernplugWarning, wrap
from tests.cluster.clusters import SHORT, classifier, cut, regressor, table

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*is collected")]
both_hosts = pytest.mark.parametrize("host", ["catboost", "xgboost"])

X, Y = table(600)
X.index = 3 * X.index + 7
CELLS = X[["age", "income"]].to_numpy()


@cache
def fitted(host):
    return wrap(classifier(host, **SHORT)).fit(
        X, np.where(Y > 1, "high", np.where(Y > -1, "mid", "low"))
    )


@both_hosts
@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_margin"])
def test_a_frame_is_scored_on_the_workers(client, host, method):
    score, rows = getattr(fitted(host), method), dd.from_pandas(X, npartitions=3)
    assert_array_equal(score(cut(X, 0, 1, 400)), score(X), strict=True)
    lazy = score(rows, lazy=True)
    assert lazy.divisions == rows.divisions
    found = lazy.compute()
    assert found.index.equals(X.index)
    assert_array_equal(found, score(X))


def test_a_lazy_result_joins_its_frame_and_needs_no_client():
    model, rows = fitted("xgboost"), cut(X, 100, 100)
    scored = rows.assign(guess=model.predict(rows, lazy=True)).compute()
    assert scored["guess"].tolist() == model.predict(X).tolist()


@both_hosts
def test_an_array_of_unknown_chunks_gives_an_array(client, host):
    model, is_kept = wrap(classifier(host, **SHORT)).fit(CELLS, Y > 0), CELLS[:, 1] > 0
    rows = da.from_array(CELLS, (250, 1))[da.from_array(is_kept, 250)]
    for score in (model.predict, model.predict_proba):
        lazy = score(rows, lazy=True)
        assert lazy.numblocks[0] == 3
        assert_array_equal(lazy.compute(), score(CELLS[is_kept]))
        assert_array_equal(score(rows), score(CELLS[is_kept]))


def test_the_hosts_arguments_reach_each_partition(client):
    cat, rows = fitted("catboost"), cut(X, 100)
    assert_array_equal(
        cat.predict(rows, "RawFormulaVal", 0, 3), cat.predict(X, "RawFormulaVal", 0, 3)
    )
    assert_array_equal(cat.predict_log_proba(rows, lazy=True).compute(), cat.predict_log_proba(X))
    model, offset = wrap(regressor("xgboost", **SHORT)).fit(CELLS, Y), Y.to_numpy()
    expected = model.predict(CELLS, base_margin=offset, iteration_range=(0, 3))
    given = {"base_margin": da.from_array(offset, 250), "iteration_range": (0, 3)}
    for lazy in (False, True):
        assert_array_equal(model.predict(da.from_array(CELLS, 250), **given, lazy=lazy), expected)
    with pytest.raises(ValueError, match="chunks or divisions of X"):
        model.predict(da.from_array(CELLS, 100), **given, lazy=True)


def test_the_model_is_in_the_graph_once_and_without_its_config(client):
    model = wrap(regressor("catboost", **SHORT)).fit(X, Y)
    model.host.lock = threading.Lock()  # which cannot be pickled, as many callbacks cannot
    lazy = model.predict(cut(X, 100, 200, 300), lazy=True)
    assert sum("ternplug-model" in str(key) for key in lazy.optimize().dask) == 1
    assert_array_equal(lazy.compute(), model.predict(X))


def test_a_workers_warning_reaches_the_user_once(client):
    with pytest.warns(TernplugWarning, match="missing values .* 'income'") as caught:
        fitted("catboost").predict(cut(X.assign(income=np.nan), 100, 200))
    assert len(caught) == 1


def test_other_uses_are_named():
    model = fitted("xgboost")
    with pytest.raises(ValueError, match="lazy=True is for a Dask frame or array, not a DataFrame"):
        model.predict(X, lazy=True)
    with pytest.raises(ValueError, match="income"):
        model.predict(cut(X.drop(columns="income")), lazy=True)
    with pytest.warns(TernplugWarning, match="collected"):
        assert_array_equal(model.shap_values(cut(X[list(X)[::-1]], 5)), model.shap_values(X))


def test_score_takes_targets_of_unknown_length():
    model, rows = fitted("xgboost"), cut(X, 100)
    classes = da.from_array(model.predict(X), 250)[da.ones(len(X), dtype=bool, chunks=250)]
    assert model.score(rows, classes) == 1
    targets = Y.to_frame().assign(twice=2 * Y)
    model = wrap(regressor("xgboost", **SHORT)).fit(X, targets)
    assert model.score(rows, cut(targets), cut(Y.abs())) == model.score(X, targets, Y.abs())
