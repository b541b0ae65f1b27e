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
    """A sign that the shard was made again, and has not been sent the earlier commands."""


class Shard:
    """The rows, margins and derivatives that one worker holds.

    A shard's state follows from its rows and the commands so far, so a new shard can catch up.
    """

    def __init__(
        self,
        place: Place,
        n_rows: int,
        n_threads: int,
        cuts: list[slice],
        objective: Objective,
        parts: list[BinnedPart],
    ) -> None:
        """Join the `cuts` of the `parts` into one run of rows, in a whole table of `n_rows`."""
        rows = BinnedPart.joined(parts, cuts)
        self._place, self._n_rows = place, n_rows
        self._bins, self._targets = rows.views[0], rows.targets
        self._workers = Workers(n_threads)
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
        """Carry out the message's commands, and return the last one's result.

        A message holds its number, its commands, and the earlier commands or None. A message that
        is repeated is answered, but not carried out again.
        """
        # The message is pickled by hand, since Dask is slow to look through lists.
        number, commands, earlier = pickle.loads(message)
        if self._n_calls == 0 and number > 1:
            if earlier is None:
                raise BehindError
            commands = [*earlier, *commands]
        if number > self._n_calls:
            with self._workers:
                for command in commands:
                    (name, view), arguments = pickle.loads(command)
                    self._answer = self._method(name, view)(*arguments)
        self._n_calls = number
        return self._answer

    def prepare_to_grow(self, fit: FitLayout) -> None:
        """Set up `sums`, whose methods the client's grower then calls."""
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
        """Return the shard's part of a sum by leaf, with the leaves' values at `moved_by`."""
        problem = self.views[view].leaf_problem(outputs)
        return (problem if moved_by is None else problem.moved_by(moved_by)).partial_sums(summand)

    def sum_metric(self, metric: Metric) -> list[PartialSum]:
        return sum_metric(metric, self.views[-1].margin, self._targets, self._blocks, self._workers)

    def sampled_margin(self) -> Floats:
        """Return the margins `(outputs, rows)` of the rows that are in the client's sample."""
        return self.views[-1].margin.take(self._place.sampled, axis=1)

    def _method(self, name: str, view: int | None) -> Any:
        return attrgetter(name)(self if view is None else self.views[view])
