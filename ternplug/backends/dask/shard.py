"""A run of rows on one worker, for as long as a fit lasts. It is a Dask actor."""

import pickle
from operator import attrgetter
from typing import Any

from ternplug.arrays import Floats
from ternplug.backends.dask.binning import BinnedPart
from ternplug.backends.dask.partitions import Place
from ternplug.backends.memory.margins import training_margins
from ternplug.compute.blocks import Blocks, PartialSum
from ternplug.compute.workers import Workers
from ternplug.objectives.base import Metric, Objective
from ternplug.objectives.pooling import sum_metric
from ternplug.tree.leaf_problem import Summand
from ternplug.tree.run_sums import RunSums
from ternplug.tree.sums import FitLayout


class BehindError(Exception):
    """The shard was made again, and has not been told what went before."""


class Shard:
    """Its state follows from its rows and the commands so far, so a new one can catch up."""

    def __init__(
        self,
        place: Place,
        n_rows: int,
        n_threads: int,
        cuts: list[slice],
        objective: Objective,
        parts: list[BinnedPart],
    ) -> None:
        """`n_rows` are those of the whole table."""
        rows, self._place, self._n_rows = BinnedPart.joined(parts, cuts), place, n_rows
        self._bins, self._targets, self._workers = rows.views[0], rows.targets, Workers(n_threads)
        self._blocks = Blocks.of(n_rows, place.first_row, place.first_row + place.n_rows)
        self.views, self._derivatives = training_margins(
            permutations=rows.views,
            start=rows.margin,
            objective=objective,
            targets=rows.targets,
            blocks=self._blocks,
            workers=self._workers,
        )
        self._n_calls, self._answer = 0, None

    def run(self, message: bytes) -> Any:
        """What the last command returns. A call that is repeated is not carried out again."""
        number, commands, earlier = pickle.loads(message)  # Dask is slow to look through lists
        if self._n_calls == 0 and number > 1:
            if earlier is None:
                raise BehindError
            commands = [*earlier, *commands]
        with self._workers:
            for command in commands if number > self._n_calls else ():
                path, arguments = pickle.loads(command)
                self._answer = self._method(*path)(*arguments)
        self._n_calls = number
        return self._answer

    def prepare_to_grow(self, fit: FitLayout) -> None:
        self.sums = RunSums(
            fit,
            bins=self._bins,
            derivatives=self._derivatives,
            weights=self._targets.weights,
            first_row=self._place.first_row,
            n_table_rows=self._n_rows,
            workers=self._workers,
        )

    def sum_leaves(
        self, view: int, outputs: slice, moved_by: Floats | None, summand: Summand
    ) -> list[PartialSum]:
        problem = self.views[view].leaf_problem(outputs)
        return (problem if moved_by is None else problem.moved_by(moved_by)).partial_sums(summand)

    def sum_metric(self, metric: Metric) -> list[PartialSum]:
        return sum_metric(metric, self.views[-1].margin, self._targets, self._blocks, self._workers)

    def sampled_margin(self) -> Floats:
        return self.views[-1].margin.take(self._place.sampled, axis=1)

    def _method(self, name: str, view: int | None = None) -> Any:
        return attrgetter(name)(self if view is None else self.views[view])
