"""The one way into a fit. This is also the only place that chooses a back end."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ternplug.backends.base import ObstacleError
from ternplug.backends.memory.backend import MemoryBackend
from ternplug.data.collecting import collected
from ternplug.data.lazy import find_lazy, warn_of_collecting
from ternplug.fitting.result import FitResult
from ternplug.fitting.running import RunningFit
from ternplug.reading.request import Request
from ternplug.support.deadline import Deadline


def fit(request: Request) -> FitResult:
    """Train a model from start to end."""
    with start(request) as running:
        while running.step():
            pass
        return running.finish()


@contextmanager
def start(request: Request) -> Iterator[RunningFit]:
    """Read the rows and plan the fit, which the caller then advances and finishes in the block."""
    with ExitStack() as resources:
        running, has_collections = None, bool(find_lazy(request.values))
        if has_collections:
            try:
                running = _start_on_dask(request, resources)
            except ObstacleError as obstacle:
                warn_of_collecting(str(obstacle))
        if running is None:
            if has_collections:
                request = request.with_values(collected(request.values))
            deadline = Deadline(request.options.time_limit)
            running = RunningFit(request, MemoryBackend(request), deadline)
        with running.workers:
            yield running


def _start_on_dask(request: Request, resources: ExitStack) -> RunningFit:
    """Start the fit on the current client's workers, whose rows then last as `resources` do."""
    try:
        client = sys.modules["distributed"].Client.current()
    except (KeyError, ValueError):
        raise ObstacleError(
            "there is no Dask client; start a distributed.Client to train on its workers"
        ) from None
    from ternplug.backends.dask.backend import open_dask_backend  # Dask is optional.

    deadline = Deadline(request.options.time_limit)
    with ExitStack() as attempt:
        backend = attempt.enter_context(open_dask_backend(client, request))
        running = RunningFit(request, backend, deadline)
        resources.push(attempt.pop_all())
    return running
