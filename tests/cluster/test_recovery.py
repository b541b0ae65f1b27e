"""A worker process of the tests' own cluster is killed."""

import os
import signal
import time

import dask
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import futures_of
from numpy.testing import assert_array_equal

from ternplug import wrap
from ternplug.backends.dask import statistics
from ternplug.backends.dask.shards import Shards
from tests.cluster.clusters import SHORT, cut, regressor, table, wait_until_empty

pytestmark = pytest.mark.slow

X, Y = table()
NEW, NEW_Y = table(9000, seed=1)


def kill_a_worker(client):
    """The one that holds most. Its nanny starts another."""
    held = client.has_what()
    address = max(held, key=lambda each: len(held[each]))
    os.kill(client.run(os.getpid, workers=[address])[address], signal.SIGKILL)
    return address


class AtStage:
    def __init__(self, stage, action):
        self.stage, self.action = stage, action

    def after_iteration(self, info):
        if info.iteration == self.stage:
            self.action()
        return True


def before_call(monkeypatch, owner, name, action, when=lambda *_: True):
    """Have `action` happen once, before the first call of which `when` holds."""
    original, done = getattr(owner, name), []

    def patched(*arguments):
        if not done and when(*arguments):
            done.append(action())
        return original(*arguments)

    monkeypatch.setattr(owner, name, patched)
    return done


@pytest.mark.parametrize("moment", ["encoding", "a level"])
def test_a_lost_worker_changes_nothing(client, small_sample, monkeypatch, moment):
    def fit():
        watched = [(cut(NEW, 5000), cut(NEW_Y))]
        return wrap(regressor("catboost", **SHORT)).fit(
            cut(X, 2000, 6000), cut(Y), eval_set=watched
        )

    expected = fit()
    if moment == "encoding":
        where, when = (statistics.CellRecipe, "of"), lambda *_: True
    else:
        where = Shards, "ask"

        def when(shards, method, *_):
            return method == "sums.divide" and shards._n_calls > 70

    killed = before_call(monkeypatch, *where, lambda: kill_a_worker(client), when)
    model = fit()
    assert killed[0] not in client.nthreads()
    assert_array_equal(model.predict_margin(NEW), expected.predict_margin(NEW))
    assert model.evals_result_ == expected.evals_result_
    assert wait_until_empty(client)


def test_rows_that_cannot_be_had_again_give_a_clear_error(client):
    parts = client.scatter([X[:4500], X[4500:]], hash=False)
    fatal = AtStage(
        3, lambda: [os.kill(pid, signal.SIGKILL) for pid in client.run(os.getpid).values()]
    )
    with pytest.raises(
        RuntimeError, match=r"worker was lost.*could not be computed again.*scatter"
    ):
        wrap(regressor("catboost", **SHORT)).fit(
            dd.from_delayed(parts, X[:0]), Y, callbacks=[fatal]
        )


def test_rows_that_come_back_different_give_a_clear_error(client):
    def noisy(rows):
        return rows.assign(income=np.random.default_rng().normal(size=len(rows)))

    parts = [dask.delayed(noisy)(rows) for rows in (X[:4500], X[4500:])]
    fatal = AtStage(3, lambda: kill_a_worker(client))
    with pytest.raises(RuntimeError, match="come back with other values"):
        wrap(regressor("catboost", **SHORT)).fit(
            dd.from_delayed(parts, X[:0]), Y, callbacks=[fatal]
        )
    assert wait_until_empty(client)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_nothing_is_left_after_an_error_and_the_users_rows_stay(client, error):
    def fail():
        raise error

    model, rows = wrap(regressor("catboost", **SHORT)), cut(X, 3000).persist()
    with pytest.raises(error) as kept_traceback:
        model.fit(rows, Y, callbacks=[AtStage(3, fail)])
    assert len(rows.compute()) == len(X)
    assert not hasattr(model, "n_trees_")
    theirs = {future.key for future in futures_of(rows)}
    assert wait_until_empty(client, but=theirs), kept_traceback


def test_workers_hold_only_their_shards_while_boosting(client):
    held = []

    def note():
        time.sleep(0.3)
        held.extend(client.has_what().values())

    wrap(regressor("catboost", **SHORT)).fit(cut(X, 3000), cut(Y), callbacks=[AtStage(3, note)])
    assert [[key.split("-")[1] for key in keys] for keys in held] == [["Shard"], ["Shard"]]
    assert wait_until_empty(client)
