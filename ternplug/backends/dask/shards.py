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
from ternplug.backends.tuning import WORKER_POLL_SECONDS
from ternplug.compute.blocks import Blocks, total
from ternplug.data.computing import wait
from ternplug.objectives.base import Objective


class Shards:
    """The client's handle on a `Shard` at each worker.

    Each worker gets a run of whole blocks, in proportion to its threads. When a worker is lost,
    Dask makes its shard again elsewhere. The new shard is then sent the commands that last (the
    trees so far) and those of the current stage. The other shards notice nothing.
    """

    def __init__(self, rows: Partitions, objective: Objective) -> None:
        cluster = rows.cluster
        self.n_rows, self._client = rows.n_rows, cluster.client
        threads = cluster.threads()
        blocks = Blocks.of(rows.n_rows)
        shared_objective = cluster.constant(objective)
        shares = np.cumsum([0, *threads.values()]) / sum(threads.values())
        block_ends = np.round(shares * len(blocks.slices)).astype(int)
        runs = pairwise((block_ends * blocks.size).clip(max=rows.n_rows))
        self.most_threads = max(threads.values())
        self.futures: list[Future] = []
        for (address, n_threads), (start, stop) in zip(threads.items(), runs, strict=True):
            if start < stop:
                parts, cuts = rows.between(start, stop)
                place = rows.place(number=0, start=start, stop=stop)
                future = cluster.submit(
                    partial(Shard, place, rows.n_rows, n_threads, cuts),
                    shared_objective,
                    parts,
                    actor=True,
                    workers=[address],
                    allow_other_workers=True,
                )
                self.futures.append(future)
        self._actors = list(map(_actor_of, self.futures))
        self._n_calls = 0
        # These commands of earlier stages must be replayed to a new shard.
        self._lasting: list[bytes] = []
        # The commands that were sent in this stage, and those not yet sent, each say if they last.
        self._sent: list[tuple[bytes, bool]] = []
        self._waiting: list[tuple[bytes, bool]] = []

    def tell(
        self, method: str, *arguments: Any, view: int | None = None, lasts: bool = False
    ) -> None:
        """Queue a call of a method of `Shard`, or of one of its views, for the next `ask`.

        A command `lasts` if its effect outlives the stage, so that a new shard needs it too.
        """
        self._waiting.append((cloudpickle.dumps(((method, view), arguments)), lasts))

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every shard in one round trip, and return the answers in row order."""
        self.tell(method, *arguments)
        self._n_calls += 1
        commands = [command for command, _ in self._waiting]
        calls = [self._call(at, commands) for at in range(len(self._actors))]
        try:
            answers = self._client.sync(_all_of, calls, callback_timeout=WORKER_POLL_SECONDS)
        except (OSError, BehindError):  # A timeout is an `OSError` too.
            answers = [self._answer(at, call, commands) for at, call in enumerate(calls)]
        self._sent += self._waiting
        self._waiting = []
        return answers

    def total(self, method: str, *arguments: Any) -> Floats:
        """Call a method that returns partial sums, and return their total over all the shards."""
        return total([*chain(*self.ask(method, *arguments))])

    def begin_stage(self) -> None:
        """Forget the commands that were sent, except for those that last."""
        self._lasting += [command for command, lasts in self._sent if lasts]
        self._sent = []

    def _call(self, at: int, commands: list[bytes], earlier: list[bytes] | None = None) -> Any:
        """Start a call of one shard, or return None if its actor is known to be lost."""
        with suppress(RuntimeError):
            return self._actors[at].run(pickle.dumps((self._n_calls, commands, earlier)))
        return None

    def _answer(self, at: int, call: Any, commands: list[bytes]) -> Any:
        """Wait for one shard's answer. If the shard was lost, bring its replacement up to date."""
        while True:
            with suppress(OSError, BehindError):
                while call is not None:
                    try:
                        return call.result(WORKER_POLL_SECONDS)
                    except TimeoutError:  # A call to a worker that is gone may never return.
                        call = call if self.futures[at].status == "finished" else None
            try:
                self._actors[at] = _actor_of(self.futures[at])
            except (CancelledError, LostRowsError):
                raise
            except Exception as error:
                raise LostRowsError(f"{type(error).__name__}: {error}") from error
            call = self._call(at, commands, self._lasting + [each for each, _ in self._sent])


async def _all_of(calls: list[Any]) -> list[Any]:
    """Wait for all the calls in one visit to the client's event loop."""
    if None in calls:
        raise ConnectionError
    return [await call for call in calls]


def _actor_of(future: Future) -> Any:
    """Return the future's current actor.

    Dask counts a lost actor as failed, and makes it again when it is asked to.
    """
    try:
        wait(future.client, [future])
        return future.result()
    except (RuntimeError, ValueError):  # The type depends on Dask's version.
        future.retry()
    wait(future.client, [future])
    return future.result()
