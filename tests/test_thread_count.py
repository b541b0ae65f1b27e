"""A config without a number of threads keeps to the limit of its process."""

import joblib
import pytest
import xgboost
from threadpoolctl import threadpool_limits

import ternplug
from ternplug.reading.problems import read_problem
from ternplug_catboost import HOST as CATBOOST
from ternplug_xgboost import HOST as XGBOOST
from tests.catboost.training import generated

pytestmark = pytest.mark.skipif(joblib.cpu_count() < 2, reason="one core has nothing to share")
both_hosts = pytest.mark.parametrize("host", [CATBOOST, XGBOOST])


def threads_of(host, **given):
    call = host.read_fit_call(host.new_estimator("regression", given), *generated(target="number"))
    return host.plan(read_problem(host, call)).n_threads


@both_hosts
def test_only_an_unset_number_follows_the_limit(host):
    name = "thread_count" if host is CATBOOST else "n_jobs"
    with threadpool_limits(1):
        assert (threads_of(host), threads_of(host, **{name: -1})) == (1, 1)
        assert threads_of(host, **{name: 2}) == 2
        assert threads_of(host, **{name: 9999}) == joblib.cpu_count()
    with threadpool_limits(2):
        assert threads_of(host) == 2


def test_xgboosts_own_setting_counts():
    with threadpool_limits(2), xgboost.config_context(nthread=1):
        assert threads_of(XGBOOST) == 1


@pytest.mark.slow
@both_hosts
def test_joblibs_workers_share_the_cores(host):
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)([joblib.delayed(count_in_worker)(host.name)]) == [1]


def count_in_worker(name):
    return threads_of(ternplug.host.load_host(name))


def test_scoring_follows_the_limit_where_it_runs_and_not_that_of_the_fit():
    with threadpool_limits(1):
        model = ternplug.wrap(xgboost.XGBRegressor(n_estimators=2)).fit(*generated(target="number"))
        assert model._model.n_threads == 1
    with threadpool_limits(2):
        assert model._model.n_threads == 2
