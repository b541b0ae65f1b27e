"""One set of rows across the workers, as the client commands it."""

import pickle
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from itertools import chain, pairwise
from typing import Any

import cloudpickle
import numpy as np
from distributed import Future

from ternplug.arrays import Floats
from ternplug.backends.dask.partitions import Partitions
from ternplug.backends.dask.shard import BehindError, Shard
from ternplug.backends.dask.tasks import LostRowsError
from ternplug.compute.blocks import Blocks, total
from ternplug.data.computing import wait
from ternplug.objectives.base import Objective

_PATIENCE = 0.5  # seconds between looks at whether a silent worker is gone


class Shards:
    """Each worker gets a run of whole blocks, in proportion to its threads.

    When one is lost, Dask makes its shard again elsewhere. That is then sent the commands that last
    (the trees so far) and those of the current stage. The other shards notice nothing.
    """

    def __init__(self, rows: Partitions, objective: Objective) -> None:
        cluster = rows.cluster
        self.n_rows, self._client = rows.n_rows, cluster.client
        threads = cluster.threads()
        blocks, shared = Blocks.of(rows.n_rows), cluster.constant(objective)
        shares = np.cumsum([0, *threads.values()]) / sum(threads.values())
        ends = (np.round(shares * len(blocks.slices)).astype(int) * blocks.size).clip(
            max=rows.n_rows
        )
        self.most_threads = max(threads.values())
        self.futures: list[Future] = []
        for (address, n_threads), (start, stop) in zip(
            threads.items(), pairwise(ends), strict=True
        ):
            if start < stop:
                parts, cuts = rows.between(start, stop)
                make = partial(Shard, rows.place(0, start, stop), rows.n_rows, n_threads, cuts)
                where = {"workers": [address], "allow_other_workers": True}
                self.futures.append(cluster.submit(make, shared, parts, actor=True, **where))
        self._actors = list(map(_actor_of, self.futures))
        self._n_calls = 0
        self._lasting: list[bytes] = []  # of the stages before this one
        # Each command, and whether it lasts: those of this stage that were sent, and the others.
        self._sent: list[tuple[bytes, bool]] = []
        self._waiting: list[tuple[bytes, bool]] = []

    def tell(
        self, method: str, *arguments: Any, view: int | None = None, lasts: bool = False
    ) -> None:
        """Call a method of `Shard`, or of one of its views, along with the next question."""
        self._waiting.append((cloudpickle.dumps(((method, view), arguments)), lasts))

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Each shard's answer, in the order of the rows, after one round trip."""
        self.tell(method, *arguments)
        self._n_calls += 1
        commands = [command for command, _ in self._waiting]
        calls = [self._call(at, commands) for at in range(len(self._actors))]
        try:
            answers = self._client.sync(_all_of, calls, callback_timeout=_PATIENCE)
        except (OSError, BehindError):  # a timeout too
            answers = [self._answer(at, call, commands) for at, call in enumerate(calls)]
        self._sent += self._waiting
        self._waiting = []
        return answers

    def total(self, method: str, *arguments: Any) -> Floats:
        """Of the partial sums with which each shard answers."""
        return total([*chain(*self.ask(method, *arguments))])

    def begin_stage(self) -> None:
        """From here on, no command that was sent matters unless it lasts."""
        self._lasting += [command for command, lasts in self._sent if lasts]
        self._sent = []

    def _call(self, at: int, commands: list[bytes], earlier: list[bytes] | None = None) -> Any:
        """None if the actor is known to be lost."""
        with suppress(RuntimeError):
            return self._actors[at].run(pickle.dumps((self._n_calls, commands, earlier)))
        return None

    def _answer(self, at: int, call: Any, commands: list[bytes]) -> Any:
        while True:
            with suppress(OSError, BehindError):
                while call is not None:
                    try:
                        return call.result(_PATIENCE)
                    except TimeoutError:  # a call to a worker that is gone may never return
                        call = call if self.futures[at].status == "finished" else None
            try:
                self._actors[at] = _actor_of(self.futures[at])
            except (CancelledError, LostRowsError):
                raise
            except Exception as error:
                raise LostRowsError(f"{type(error).__name__}: {error}") from error
            call = self._call(at, commands, self._lasting + [each for each, _ in self._sent])


async def _all_of(calls: list[Any]) -> list[Any]:
    """In one visit to the client's event loop."""
    if None in calls:
        raise ConnectionError
    return [await call for call in calls]


def _actor_of(future: Future) -> Any:
    """As it now is. Dask counts a lost one as failed, and makes it again when it is asked to."""
    try:
        wait(future.client, [future])
        return future.result()
    except (RuntimeError, ValueError):  # by Dask's version
        future.retry()
    wait(future.client, [future])
    return future.result()
