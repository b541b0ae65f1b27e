"""The back end for Dask collections, whose rows stay on the workers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import psutil
from dask.utils import format_bytes
from distributed import Client
from distributed.system import MEMORY_LIMIT

from ternplug.backends.base import ObstacleError
from ternplug.backends.dask.binning import bin_eval_rows, bin_training_rows
from ternplug.backends.dask.problem import read_sampled_problem
from ternplug.backends.dask.sources import DaskCollection, open_collections
from ternplug.backends.dask.store import DaskEvalSet, DaskStore
from ternplug.backends.dask.tasks import Cluster
from ternplug.backends.tuning import COLLECTED_TABLE_COPIES
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.data.lazy import find_lazy
from ternplug.data.review import warn_of_unfit_columns
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.reading.request import Request
from ternplug.tree.leaves import SummedLeaves


@contextmanager
def open_dask_backend(client: Client, request: Request) -> Iterator["DaskBackend"]:
    """Keep the request's rows on the workers for as long as the block lasts.

    An `ObstacleError` leaves the block only if this process has room for the table.
    """
    with Cluster(client) as cluster:
        collections = open_collections(cluster, find_lazy(request.values))
        try:
            yield DaskBackend(request, collections)
        except ObstacleError as obstacle:
            _check_memory(collections, obstacle)
            raise


class DaskBackend:
    """A `Backend` whose problem holds a sample of each large set of rows."""

    def __init__(self, request: Request, collections: Sequence[DaskCollection]) -> None:
        given = [name for name in ("time", "groups") if request.values[name] is not None]
        _require(request.options.mode == "fast", f"mode={request.options.mode!r}")
        _require(request.call.task != "ranking", "ranking")
        _require(not given, f"a fit with {' and '.join(given)}")
        self.problem, (self._rows, *self._eval_rows) = read_sampled_problem(request, collections)

    def check(self, plan: TrainingPlan) -> None:
        objective, encoding = plan.objective, plan.encoding
        _require(objective.is_pure, "a custom objective, or one that only the host computes,")
        _require(objective.is_by_row, "a loss in which rows depend on each other")
        _require(self.problem.train.targets.queries is None, "a fit with queries")
        has_sums = isinstance(plan.leaves, SummedLeaves)
        _require(has_sums, "a loss with exact leaves, such as a quantile,")
        if encoding.statistic_columns and encoding.statistics:
            _require(not self.problem.call.is_in_time_order, "a fit in the order of time")
            _require(encoding.scheme == "out_of_fold", f"scheme={encoding.scheme!r}")
        # The warning waits until here, since a fit that falls back on memory gives it too.
        warn_of_unfit_columns(self.problem.call.train.X, self.problem.train.table)

    def store(
        self, plan: TrainingPlan, train: TrainingSet, monitor: Monitor, workers: Workers
    ) -> DaskStore:
        assert self._rows is not None
        encoding, binned = bin_training_rows(plan, train.rows, self._rows, workers)
        evals = []
        for sample, rows, watched in zip(
            self.problem.evals, self._eval_rows, monitor.evals, strict=True
        ):
            binned_rows = None
            if rows is not None and not rows.is_sample_whole:
                binned_rows = bin_eval_rows(plan, encoding, watched.prepare, rows)
            evals.append(DaskEvalSet(sample, encoding.bin(sample.table, workers), binned_rows))
        kept = binned, *(each.rows for each in evals if each.rows)
        binned.cluster.keep_only(chain(*(each.futures for each in kept)))
        return DaskStore(train, encoding, binned, evals, plan.seed)


def _require(holds: bool, subject: str) -> None:
    if not holds:
        raise ObstacleError(f"{subject} cannot run across workers yet")


def _check_memory(collections: Sequence[DaskCollection], obstacle: ObstacleError) -> None:
    """Raise if this process has no room to collect the tables."""
    needed = COLLECTED_TABLE_COPIES * sum(source.n_bytes for source in collections)
    free = min(psutil.virtual_memory().available, MEMORY_LIMIT - psutil.Process().memory_info().rss)
    if needed > free:
        raise UnsupportedConfigError(
            f"the Dask table would have to be collected, because {obstacle}. That needs about "
            f"{format_bytes(needed)} of memory, and this process has {format_bytes(max(free, 0))}"
        ) from None
