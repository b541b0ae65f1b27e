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
    # A shard holds one view of its rows for each permutation, and this is the view's number.
    view: int
    sample_shape: tuple[int, int]  # (outputs, rows in the client's sample)

    @property
    def margin(self) -> Floats:
        return np.hstack(self.shards.ask("sampled_margin"))

    def measure(self, metric: Metric, targets: Targets | None = None) -> float:
        return pooled(metric, self.shards.total("sum_metric", metric))

    def margin_getter(self, monitor: Monitor, number: int) -> Callable[[], Floats]:
        """Have the workers measure the metrics that they can. If that is all, fetch no margin."""
        others = monitor.measure_elsewhere(number, self.measure)
        if not others:
            unread = np.zeros(self.sample_shape)
            return lambda: unread
        _, n_sampled = self.sample_shape
        if n_sampled < self.shards.n_rows:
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
        return _ShardLeafSums(
            objective=self.objective,
            structure=self._structure,
            n_rows=self.shards.n_rows,
            rows=self,
            outputs=outputs,
        )


@dataclass(eq=False)
class _ShardLeafSums(LeafSums):
    """The `LeafSums` of the routed tree, each of which takes one round trip to the shards."""

    objective: Objective
    structure: Structure
    n_rows: int
    rows: DaskMargins
    outputs: slice
    moved: Floats | None = None

    def total(self, summand: Summand) -> Floats:
        rows = self.rows
        return rows.shards.total("sum_leaves", rows.view, self.outputs, self.moved, summand)

    def moved_by(self, values: Floats) -> Self:
        return replace(self, moved=values if self.moved is None else self.moved + values)
