"""One job's tasks on a Dask cluster, none of which outlives it."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, Self
from uuid import uuid4

import dask
import psutil
from dask.utils import funcname
from distributed import Client, Future
from distributed.comm import get_address_host

from ternplug.backends.tuning import MERGE_FAN_IN
from ternplug.data import computing

# Dask need not warn of large graphs, since what we put in one is bounded. If it were scattered
# instead, it could not be recovered after the loss of a worker.
_ANY_SIZE = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


class LostRowsError(RuntimeError):
    """The loss of rows that Dask could not compute again as they were."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"a worker was lost, and its rows could not be computed again: {cause}")


class Cluster:
    """A context that owns one job's futures, and releases all of them when it ends.

    Releasing a future early is safe. Dask keeps the recipe of a released task while others depend
    on it, and so can compute it again.
    """

    def __init__(self, client: Client) -> None:
        self.client = client
        # Futures are held by identity, since the user's may share a key.
        self._held: dict[int, Future] = {}
        self._actors: list[Future] = []

    def __enter__(self) -> Self:
        # Through the scheduler, each call of an actor is a new connection and a second hop.
        self._was_direct = self.client.direct_to_workers
        if self._was_direct is None and self._is_on_this_machine():
            self.client.direct_to_workers = True
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.keep_only([])
        self.end_actors()
        self.client.direct_to_workers = self._was_direct
        if isinstance(error, CancelledError):
            raise LostRowsError(
                "Dask has no recipe for them, as after client.scatter, or they were cancelled; "
                "make the table from files, or from another source that can be read twice"
            ) from error

    def compute(self, collections: Sequence[Any]) -> list[list[Future]]:
        """Start computing each collection, and return its partitions with all their columns."""
        listed = computing.partitions_of(collections)
        futures = self.client.compute([part for parts in listed for part in parts])
        self._held |= {id(future): future for future in futures}
        in_turn = iter(futures)
        return [[next(in_turn) for _ in parts] for parts in listed]

    def submit(self, function: Callable[..., Any], *inputs: Any, **options: Any) -> Future:
        """Submit a task whose `inputs` are futures or lists of futures.

        Bind any other argument with `partial`.
        """
        key = f"ternplug-{re.sub(r'[^A-Za-z]+', '_', funcname(function)).strip('_')}-{uuid4().hex}"
        with dask.config.set(_ANY_SIZE):
            future = self.client.submit(function, *inputs, key=key, **options)
        if options.get("actor"):
            self._actors.append(future)
        else:
            self._held[id(future)] = future
        return future

    def constant(self, value: Any) -> Future:
        """Return a future of the value, which is sent once however many tasks read it."""
        return self.submit(partial(_constant, value))

    def reduce(self, merge: Callable[[list[Any]], Any], futures: list[Future]) -> Future:
        """Merge the futures into one, a few at a time, and release them.

        `merge` must give the same bits however its inputs are grouped.
        """
        while True:
            starts = range(0, len(futures), MERGE_FAN_IN)
            merged = [self.submit(merge, futures[at : at + MERGE_FAN_IN]) for at in starts]
            self.release(futures)
            if len(merged) == 1:
                return merged[0]
            futures = merged

    def gather(self, futures: Iterable[Future]) -> list[Any]:
        return computing.gather(self.client, list(futures))

    def result(self, future: Future) -> Any:
        return self.gather([future])[0]

    def threads(self) -> dict[str, int]:
        """Return the number of threads at each worker's address, once there is a worker."""
        while not (threads := self.client.nthreads()):
            probe = self.constant(None)  # A task makes an adaptive cluster grow.
            self.result(probe)
            self.release([probe])
        return threads

    def release(self, futures: Iterable[Future]) -> None:
        """Let the workers drop these results, once no task waits for them."""
        for future in futures:
            self._held.pop(id(future), future).release()

    def keep_only(self, futures: Iterable[Future]) -> None:
        """Release all the results but these. Actors are not affected."""
        kept = set(map(id, futures))
        self.release([future for number, future in self._held.items() if number not in kept])

    def end_actors(self) -> None:
        """Cancel the actors. Releasing them would not do, since each handle holds on to one too."""
        ended, self._actors = self._actors, []
        if ended and self.client.status == "running":
            self.client.cancel(ended)

    def _is_on_this_machine(self) -> bool:
        hosts = {get_address_host(address) for address in self.client.nthreads()}
        local = {each.address for card in psutil.net_if_addrs().values() for each in card}
        return bool(hosts) and hosts <= local


def _constant(value: Any) -> Any:
    return value
