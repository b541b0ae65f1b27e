"""The margins of rows on the workers, as the stage loop sees them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Floats
from ternplug.backends.dask.shards import Shards
from ternplug.data.table import Targets
from ternplug.errors import warn
from ternplug.objectives.base import Metric, Objective
from ternplug.objectives.monitor import Monitor
from ternplug.objectives.pooling import pooled
from ternplug.tree.leaf_problem import LeafSums, Summand
from ternplug.tree.structure import Structure


@dataclass(eq=False)
class DaskMargins:
    """The `TrainingMargins` of one permutation, or the `Margins` of an eval set."""

    shards: Shards
    objective: Objective
    view: int  # This is the number of the permutation.
    sample_shape: tuple[int, int]  # (outputs, rows in the client's sample)

    @property
    def margin(self) -> Floats:
        return np.hstack(self.shards.ask("sampled_margin"))

    def measure(self, metric: Metric, targets: Targets | None = None) -> float:
        return pooled(metric, self.shards.total("sum_metric", metric))

    def show_to(self, monitor: Monitor, number: int) -> Callable[[], Floats]:
        """Have the workers measure what they can. If that is all, no margin is ever fetched."""
        if not (others := monitor.measure_elsewhere(number, self.measure)):
            unread = np.zeros(self.sample_shape)
            return lambda: unread
        if (n_sampled := self.sample_shape[1]) < self.shards.n_rows:
            rows = f"eval_set {number - 1}" if number else "the training rows"
            warn(
                f"{', '.join(others)} cannot be summed across workers, so for {rows} it is "
                f"measured on a sample of {n_sampled:,} of the {self.shards.n_rows:,}"
            )
        return lambda: self.margin

    def route(self, structure: Structure) -> None:
        self._structure = structure
        self.shards.tell("route", structure, view=self.view, lasts=True)

    def add(self, outputs: slice, values: Floats) -> None:
        self.shards.tell("add", outputs, values, view=self.view, lasts=True)

    def shrink(self, factor: float) -> None:
        self.shards.tell("shrink", factor, view=self.view, lasts=True)

    def derive(self) -> None:
        self.shards.begin_stage()
        self.shards.tell("derive", view=self.view)

    def leaf_problem(self, outputs: slice) -> LeafSums:
        return _ShardLeafSums(self.objective, self._structure, self.shards.n_rows, self, outputs)


@dataclass(eq=False)
class _ShardLeafSums(LeafSums):
    objective: Objective
    structure: Structure
    n_rows: int
    rows: DaskMargins
    outputs: slice
    moved: Floats | None = None

    def total(self, summand: Summand) -> Floats:
        question = self.rows.view, self.outputs, self.moved, summand
        return self.rows.shards.total("sum_leaves", *question)

    def moved_by(self, values: Floats) -> Self:
        return replace(self, moved=values if self.moved is None else self.moved + values)
