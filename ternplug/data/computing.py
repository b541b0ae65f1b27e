"""Having Dask compute a call's collections, so that their rows stay together."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.base import collections_to_expr, get_scheduler
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from ternplug.data.lazy import is_dask_array
from ternplug.data.tuning import (
    NO_WORKER_WARNING_SECONDS,
    STARTING_WORKER_WARNING_SECONDS,
    WORKER_POLLS_PER_WARNING,
)
from ternplug.errors import warn


def partitions_of(collections: Sequence[Any]) -> list[list[Delayed]]:
    """Return the partitions of each collection, with all their columns.

    Frames are optimized together. Apart, each would get its own run of a shuffle or a merge that
    they share, and so its own order of rows.
    """
    frames = [each for each in collections if not is_dask_array(each)]
    in_turn = iter(_partitions_of_frames(frames) if frames else ())
    return [_whole_rows(each) if is_dask_array(each) else next(in_turn) for each in collections]


def compute(collections: Sequence[Any]) -> list[Any]:
    """Return the rows of each collection, in memory."""
    return list(map(join, collections, run(partitions_of(collections))))


def run(tasks: Sequence[Sequence[Delayed]]) -> list[list[Any]]:
    """Return the results of lists of tasks, from one run on Dask's current scheduler."""
    listed = [task for own in tasks for task in own]
    client: Any = getattr(get_scheduler(), "__self__", None)
    is_on_cluster = hasattr(client, "nthreads")
    results = iter(
        gather(client, client.compute(listed)) if is_on_cluster else dask.compute(*listed)
    )
    return [[next(results) for _ in own] for own in tasks]


def join(collection: Any, partitions: Sequence[Any]) -> Any:
    """Join the computed partitions of a collection, one below another."""
    if is_dask_array(collection):
        from dask.array.core import concatenate_lookup

        return concatenate_lookup.dispatch(type(partitions[0]))(partitions, axis=0)
    finalize, arguments = collection.__dask_postcompute__()
    return finalize(partitions, *arguments)


def by_rows(collection: Any) -> Any:
    """Return the collection with all the columns of each row in one chunk."""
    is_table = is_dask_array(collection) and collection.ndim == 2
    return collection.rechunk({1: -1}) if is_table else collection


def gather(client: Any, futures: Sequence[Any]) -> list[Any]:
    """Return the results of the futures, with a warning if the cluster has no worker."""
    wait(client, futures)
    return client.gather(list(futures))


def wait(client: Any, futures: Sequence[Any]) -> None:
    """Wait until all the futures have finished or one has failed. Warn if there is no worker.

    There is no time limit, since a batch queue may take hours. Nor can the workers be counted
    before there are tasks, without which an adaptive cluster starts none.
    """
    last_seen = time.monotonic()
    has_warned = False
    for future in futures:
        while not _has_ended(future):
            # A cluster's plan lists the workers that its manager has asked for.
            is_starting = getattr(client.cluster, "plan", None)
            delay = STARTING_WORKER_WARNING_SECONDS if is_starting else NO_WORKER_WARNING_SECONDS
            if client.nthreads():
                last_seen = time.monotonic()
            elif not has_warned and time.monotonic() - last_seen >= delay:
                has_warned = True
                warn(
                    f"the Dask cluster at {client.scheduler.address} has no worker, so ternplug "
                    "waits for one; start a worker or scale the cluster, or stop with Ctrl-C"
                )
        if future.status != "finished":
            return


def _has_ended(future: Any) -> bool:
    """Return whether the future has ended, after a short wait if need be."""
    if not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=NO_WORKER_WARNING_SECONDS / WORKER_POLLS_PER_WARNING)
    return future.done()


def _partitions_of_frames(frames: Sequence[Any]) -> list[list[Delayed]]:
    """Return the partitions of several frames, as `to_delayed` makes them for one."""
    plan = collections_to_expr(frames).optimize()
    layer = f"partitions-{uuid4().hex}"
    graph = HighLevelGraph.from_collections(layer, plan.__dask_graph__())
    return [[Delayed(key, graph, layer=layer) for key in keys] for keys in plan.__dask_keys__()]


def _whole_rows(array: Any) -> list[Delayed]:
    return list(np.ravel(by_rows(array).to_delayed()))
