"""The back end for rows in this process."""

from dataclasses import replace

from ternplug.backends.memory.store import MemoryStore
from ternplug.boosting.rows import TrainingSet
from ternplug.compute.workers import Workers
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.reading.problems import read_problem
from ternplug.reading.request import Request


class MemoryBackend:
    """A `Backend` that reads all the rows into memory, and can train any plan."""

    def __init__(self, request: Request) -> None:
        call = request.read_call()
        as_host = request.options.mode == "reference"
        problem = read_problem(request.host, call, request.options.missing_values, as_host=as_host)
        if as_host and call.train.groups is None:  # The hosts' statistics read within a query.
            problem = replace(problem, train=replace(problem.train, groups=None))
        self.problem = replace(problem, needs_parity=as_host)

    def check(self, plan: TrainingPlan) -> None:
        pass

    def store(
        self, plan: TrainingPlan, train: TrainingSet, monitor: Monitor, workers: Workers
    ) -> MemoryStore:
        store = MemoryStore.of(plan, train, self.problem.evals, workers)
        follows_time = self.problem.call.is_in_time_order or train.rows.time is not None
        has_statistics = bool(plan.encoding.statistic_columns)
        return store.splitting_anew(plan, workers) if follows_time and has_statistics else store
