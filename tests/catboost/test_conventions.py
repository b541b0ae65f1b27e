"""Less used corners of CatBoost's interface, against CatBoost itself."""

import io

import numpy as np
import pytest
from catboost import CatBoostRanker, CatBoostRegressor, Pool
from numpy.testing import assert_allclose

import ternplug
from ternplug import TernplugWarning, UnsupportedConfigError
from tests.catboost.training import CATEGORICAL, DETERMINISTIC, fit_both, generated
from tests.losses import rows_for

SHORT = DETERMINISTIC | {"iterations": 24, "learning_rate": 0.3, "depth": 3}
X, GRADES, GROUP_WEIGHTS, QUERIES = rows_for("grades", categorical=False)
NUMBERS = rows_for("number", categorical=False).y


def search(model, grid, **given):
    model = model.set_params(**SHORT | {"depth": 6, "learning_rate": 0.5})
    return model.grid_search(grid, X, NUMBERS, verbose=False, log_cout=io.StringIO(), **given)


@pytest.mark.parametrize("by_split", [False, True])
def test_a_search_judges_all_the_trees_that_its_refit_keeps(by_split):
    grid, given = {"iterations": [150, 6]}, {"search_by_train_test_split": by_split}
    assert search(ternplug.wrap(CatBoostRegressor()), grid, **given)["params"] == {"iterations": 6}


def test_a_search_passes_over_settings_that_clash_and_says_so():
    grid = {"bootstrap_type": ["Bayesian", "Bernoulli"], "subsample": [0.8]}
    with pytest.warns(TernplugWarning, match="1 setting.*Bayesian"):
        found = search(ternplug.wrap(CatBoostRegressor()), grid)
    assert found["params"] == {"bootstrap_type": "Bernoulli", "subsample": 0.8}
    with pytest.raises(UnsupportedConfigError, match="no setting can be trained"):
        search(ternplug.wrap(CatBoostRegressor()), grid | {"bootstrap_type": ["Bayesian"]})


@pytest.mark.parametrize("method", ["calc_leaf_indexes", "virtual_ensembles_predict"])
def test_one_row_as_a_list_or_a_series(method):
    rows, y = generated(target="number")
    host, ours = fit_both(CatBoostRegressor(**SHORT, cat_features=CATEGORICAL), rows, y)
    for row in (rows.iloc[0], rows.iloc[0].tolist()):
        assert_allclose(getattr(ours, method)(row), getattr(host, method)(row), atol=1e-5)


def pool(**given):
    return Pool(X, GRADES / 3, group_id=QUERIES, **given)


def test_eval_metrics_keeps_group_weights_beside_markers():
    host = CatBoostRanker(loss_function="QueryRMSE", **SHORT)
    ours = ternplug.wrap(host, arity=2, mode="reference", missing_values=[-999]).fit(pool())
    judged = Pool(X, GRADES, group_id=QUERIES, group_weight=GROUP_WEIGHTS)
    metrics = ["QueryRMSE", "NDCG"]
    found, expected = (model.eval_metrics(judged, metrics) for model in (ours, host.fit(pool())))
    assert_allclose([*found.values()], [*expected.values()], atol=1e-5)


@pytest.mark.parametrize("weight", [2.0, GROUP_WEIGHTS])
def test_row_weights_count_alike_however_the_queries_come(weight):
    model = ternplug.wrap(CatBoostRanker(**SHORT, eval_metric="NDCG"), holdout=0.3)
    by_id = model.fit(X, GRADES, group_id=QUERIES, sample_weight=weight).evals_result_
    assert model.fit(X, GRADES, groups=QUERIES, sample_weight=weight).evals_result_ == by_id


def test_subgroups_never_decide_when_to_stop():
    stop = pool(subgroup_id=np.arange(len(X)) % 2)
    with pytest.raises(UnsupportedConfigError, match="subgroup_id"):
        ternplug.wrap(CatBoostRanker(**SHORT, eval_metric="PFound")).fit(pool(), eval_set=stop)
    host = CatBoostRanker(**SHORT, eval_metric="NDCG", custom_metric="PFound")
    with pytest.warns(TernplugWarning, match="subgroup_id"):
        ternplug.wrap(host).fit(pool(), eval_set=stop)
