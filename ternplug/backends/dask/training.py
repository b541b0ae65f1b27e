"""One fit on a cluster, from end to end."""

from collections.abc import Sequence

import psutil
from dask.utils import format_bytes
from distributed import Client
from distributed.system import MEMORY_LIMIT

from ternplug.backends.dask.entry import ObstacleError, Request
from ternplug.backends.dask.problem import read_problem
from ternplug.backends.dask.sources import DaskCollection, open_collections
from ternplug.backends.dask.store import ClusterData
from ternplug.backends.dask.tasks import Cluster
from ternplug.compute.workers import Workers
from ternplug.data.lazy import find_lazy
from ternplug.data.review import warn_of_unfit_columns
from ternplug.errors import UnsupportedConfigError
from ternplug.fitting import api
from ternplug.model.ensemble import Ensemble
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.leaves import SummedLeaves

_COPIES_IN_MEMORY = 3  # the partitions, the table that they make, and what a fit reads from it


def fit_on_cluster(client: Client, request: Request) -> tuple[Ensemble, TrainingPlan]:
    """Raises `ObstacleError` if the table must be collected, and this process can hold it."""
    deadline = Deadline(request.options.time_limit)
    with Cluster(client) as cluster:
        opened = open_collections(cluster, find_lazy(request.arguments))
        try:
            _check_request(request)
            problem, (rows, *eval_rows) = read_problem(request, opened)
            plan = api.plan_fit(request.host, problem, request.options, request.on_stage)
            _check_plan(plan)
        except ObstacleError as obstacle:
            _check_memory(opened, obstacle)
            raise
        assert rows is not None
        warn_of_unfit_columns(problem.call.train.X, problem.train.table)
        with Workers(plan.n_threads) as workers:
            samples = problem.train, *problem.evals
            data = ClusterData.on_workers(plan, samples, rows, eval_rows, workers)
            ensemble, plan = api.boost(plan, problem, data, Workers(), deadline)
    api.warn_of_outcome(plan, ensemble, request.options, deadline)
    return ensemble, plan


def _check_request(request: Request) -> None:
    given = [name for name in ("time", "groups") if request.arguments.get(name) is not None]
    _require(request.options.mode == "fast", f"mode={request.options.mode!r}")
    _require(request.task != "ranking", "ranking")
    _require(not given, f"a fit with {' and '.join(given)}")


def _check_plan(plan: TrainingPlan) -> None:
    encoding = plan.encoding
    _require(plan.objective.is_pure, "a custom objective, or one that only the host computes,")
    _require(plan.objective.is_by_row, "a loss in which rows depend on each other")
    _require(plan.targets.queries is None, "a fit with queries")
    _require(isinstance(plan.leaves, SummedLeaves), "a loss with exact leaves, such as a quantile,")
    has_statistics = encoding.statistic_columns and encoding.statistics
    _require(not has_statistics or encoding.scheme == "out_of_fold", f"scheme={encoding.scheme!r}")


def _require(holds: bool, subject: str) -> None:
    if not holds:
        raise ObstacleError(f"{subject} cannot run across workers yet")


def _check_memory(opened: Sequence[DaskCollection], obstacle: ObstacleError) -> None:
    needed = _COPIES_IN_MEMORY * sum(source.n_bytes for source in opened)
    free = min(psutil.virtual_memory().available, MEMORY_LIMIT - psutil.Process().memory_info().rss)
    if needed > free:
        raise UnsupportedConfigError(
            f"the Dask table would have to be collected, because {obstacle}. That needs about "
            f"{format_bytes(needed)} of memory, and this process has {format_bytes(max(free, 0))}"
        ) from None
