"""Where a fit runs: on the cluster if its rows are there and it can, and otherwise in memory."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ternplug.boosting.options import Options
from ternplug.data.collecting import collected
from ternplug.data.lazy import find_lazy, warn_of_collecting
from ternplug.fitting import api
from ternplug.host import FitCall, Host
from ternplug.model.ensemble import Ensemble, Task
from ternplug.plan import TrainingPlan


class ObstacleError(Exception):
    """Why a fit cannot run across workers."""


@dataclass(frozen=True, eq=False)
class Request:
    """A fit whose arguments have not been read, since they may be Dask collections."""

    host: Host
    task: Task
    arguments: Mapping[str, Any]  # a dict with "X" and "y", and perhaps "time" and "groups"
    read_call: Callable[[Mapping[str, Any]], FitCall]
    options: Options
    missing_values: Any = None
    on_stage: api.OnStage | None = None


def fit(request: Request) -> tuple[Ensemble, TrainingPlan]:
    arguments = request.arguments
    if find_lazy(arguments):
        cause = "there is no Dask client; start a distributed.Client to train on its workers"
        if (client := _current_client()) is not None:
            from ternplug.backends.dask.training import fit_on_cluster

            try:
                return fit_on_cluster(client, request)
            except ObstacleError as obstacle:
                cause = str(obstacle)
        warn_of_collecting(cause)
        arguments = collected(arguments)
    return api.fit(
        request.host,
        request.read_call(arguments),
        request.options,
        request.missing_values,
        time=arguments.get("time"),
        groups=arguments.get("groups"),
        on_stage=request.on_stage,
    )


def _current_client() -> Any:
    try:
        return sys.modules["distributed"].Client.current()
    except (KeyError, ValueError):
        return None
