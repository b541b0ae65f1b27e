"""The ways in which queries reach a ranker's `score`."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostRanker
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from xgboost import DMatrix, XGBRanker

from ternplug import wrap
from tests.catboost.training import QUIET

RNG = np.random.default_rng(0)
QUERIES = np.arange(400) // 8
X = pd.DataFrame(RNG.normal(size=(400, 2)), columns=["fit", "noise"])
Y = np.digitize(X["fit"] + RNG.normal(size=400), [0, 1])
RANKERS = {"group_id": CatBoostRanker(**QUIET, iterations=3), "qid": XGBRanker(n_estimators=3)}
both_hosts = pytest.mark.parametrize("argument", RANKERS)


def mean_over_queries(model, rows):
    own = (rows[QUERIES[rows] == query] for query in np.unique(QUERIES[rows]))
    return np.mean([model.score(X.iloc[each], Y[each], QUERIES[each]) for each in own])


@both_hosts
def test_queries_come_as_an_argument_a_column_or_groups(argument):
    model = wrap(RANKERS[argument]).fit(X, Y, groups=QUERIES)
    expected = pytest.approx(mean_over_queries(model, np.arange(400)))
    assert model.score(X, Y, **{argument: QUERIES}) == expected
    assert model.score(X, Y, groups=QUERIES) == expected
    assert model.score(X.assign(qid=QUERIES), Y, groups=QUERIES // 5) == expected
    with pytest.raises(ValueError, match=f"each row's query.*give {argument}="):
        model.score(X, Y)


@both_hosts
def test_queries_are_routed_to_each_fold(argument):
    model, cv = wrap(RANKERS[argument]), GroupKFold(2)
    expected = [
        mean_over_queries(model.fit(X.iloc[train], Y[train], groups=QUERIES[train]), test)
        for train, test in cv.split(X, Y, QUERIES)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(make_pipeline(model), {}, cv=cv).fit(X, Y, groups=QUERIES)
        assert search.best_score_ == pytest.approx(np.mean(expected))
        model.set_fit_request(**{argument: True})
        found = cross_val_score(model, X, Y, cv=cv.split(X, Y, QUERIES), params={argument: QUERIES})
        assert found == pytest.approx(expected)


def test_a_dmatrix_brings_its_queries():
    model = wrap(RANKERS["qid"]).fit(X, Y, qid=QUERIES)
    assert model.score(DMatrix(X, Y, qid=QUERIES)) == model.score(X, Y, QUERIES)


def test_reference_mode_scores_one_query_as_xgboost_does():
    host = XGBRanker(n_estimators=3, max_depth=2)
    ours = wrap(host, arity=2, mode="reference").fit(X, Y, qid=QUERIES)
    assert ours.score(X, Y) == pytest.approx(host.fit(X, Y, qid=QUERIES).score(X, Y))


def test_catboost_takes_the_queries_of_fit_from_a_column_too():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=200), "qid": np.arange(200) // 10})
    host = CatBoostRanker(iterations=5, verbose=0, allow_writing_files=False)
    model = wrap(host).fit(rows, rows.x > 0, eval_set=(rows, rows.x > 0))
    assert model.feature_importances_.tolist() == [1, 0]
    assert model.score(rows, rows.x > 0) > 0.95
