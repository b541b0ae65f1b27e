"""A cluster that has no worker yet."""

import warnings

import dask
import pytest
from distributed import Client

from ternplug import TernplugWarning, compare, wrap
from ternplug.cli import main
from ternplug.data import computing
from tests.cluster.clusters import SHORT, cut, local_cluster, regressor, table

pytestmark = pytest.mark.slow

X, Y = table(300)
PLAIN = regressor("xgboost", **SHORT)


@pytest.fixture
def empty(monkeypatch):
    monkeypatch.setattr(computing, "NO_WORKER_WARNING_SECONDS", 0.1)
    with local_cluster(0, processes=False, protocol="tcp://") as cluster, Client(cluster):
        yield cluster


@pytest.mark.filterwarnings("error:.*has no worker", "ignore:.*is collected")
def test_no_call_waits_in_silence(empty):
    model, rows = wrap(PLAIN).fit(X, Y), cut(X, 100)
    for call in (
        lambda: model.fit(rows, Y),
        lambda: model.predict(rows),
        lambda: model.score(rows, Y),
        lambda: model.score(X, cut(Y)),
        lambda: compare(PLAIN, rows, Y),
    ):
        with pytest.raises(TernplugWarning, match=f"{empty.scheduler_address} has no worker"):
            call()


def test_the_fit_goes_on_when_a_worker_comes(empty, monkeypatch):
    monkeypatch.setattr(computing, "warn", lambda _: empty.scale(1))
    assert wrap(PLAIN).fit(cut(X, 100), Y).score(X, Y) == wrap(PLAIN).fit(X, Y).score(X, Y)


def test_an_adaptive_cluster_grows_without_a_warning(empty, monkeypatch):
    monkeypatch.setattr(computing, "NO_WORKER_WARNING_SECONDS", 2.0)
    empty.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
    with warnings.catch_warnings(action="error", category=TernplugWarning):
        assert wrap(PLAIN).fit(cut(X, 100), Y).n_trees_ == SHORT["n_estimators"]


@pytest.mark.parametrize(
    "command", ["fit rows.parquet --target y -o new.tp", "predict m.tp rows.parquet"]
)
def test_the_command_line_tells_and_ends_with_the_schedulers_patience(
    command, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(computing, "NO_WORKER_WARNING_SECONDS", 0.1)
    X.assign(y=Y).to_parquet("rows.parquet")
    wrap(PLAIN).fit(X, Y).save("m.tp")
    limit = {"distributed.scheduler.no-workers-timeout": "1s"}
    with dask.config.set(limit), local_cluster(0, protocol="tcp://") as cluster:
        assert main([*command.split(), "--scheduler", cluster.scheduler_address]) == 2
    warning, error = capsys.readouterr().err.splitlines()[-2:]
    assert warning.startswith("warning: the Dask cluster")
    assert error.startswith("error:")
