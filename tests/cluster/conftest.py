import dask
import pytest
from distributed import Client

from ternplug.backends.dask import sources
from tests.cluster.clusters import SMALL_SAMPLE, local_cluster


@pytest.fixture(scope="package")
def two_processes():
    # Or the cluster gives up a killed worker that is slow to return, and the next test hangs.
    patience = {"distributed.deploy.lost-worker-timeout": "1 hour"}
    with dask.config.set(patience), local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(two_processes):
    with Client(two_processes) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def small_sample(monkeypatch):
    """So that a table of the tests' size is larger than its sample."""
    monkeypatch.setattr(sources, "SAMPLE_ROWS", SMALL_SAMPLE)
