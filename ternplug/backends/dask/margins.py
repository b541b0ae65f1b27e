"""The margins of rows on the workers, as the stage loop sees them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ternplug.arrays import Floats
from ternplug.backends.dask.shards import Shards
from ternplug.encoding.binned import BinnedRows
from ternplug.objectives.base import Metric, Objective
from ternplug.objectives.pooling import pooled
from ternplug.tree.grower import Grower
from ternplug.tree.leaf_problem import LeafSums, Summand
from ternplug.tree.structure import Structure


def measure(shards: Shards, metric: Metric) -> float:
    return pooled(metric, shards.total("sum_metric", metric))


@dataclass(eq=False)
class ClusterMargins:
    """See `ternplug.boosting.margins`."""

    shards: Shards
    objective: Objective
    view: int
    layout: BinnedRows
    unread: Floats | None  # stands in for the sample's margin, if no metric reads that

    @property
    def margin(self) -> Floats:
        return self.sampled_margin() if self.unread is None else self.unread

    def sampled_margin(self) -> Floats:
        return np.hstack(self.shards.ask("sampled_margin"))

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

    def grow(self, grower: Grower, first: int, outputs: slice, *scales: Any) -> Structure:
        return grower.grow(self.layout, first, outputs, *scales)

    def leaf_problem(self, outputs: slice) -> LeafSums:
        return _ShardLeafSums(self.objective, self._structure, self.shards.n_rows, self, outputs)


@dataclass(eq=False)
class _ShardLeafSums(LeafSums):
    objective: Objective
    structure: Structure
    n_rows: int
    rows: ClusterMargins
    outputs: slice
    moved: Floats | None = None

    def total(self, summand: Summand) -> Floats:
        question = self.rows.view, self.outputs, self.moved, summand
        return self.rows.shards.total("sum_leaves", *question)

    def moved_by(self, values: Floats) -> Self:
        return replace(self, moved=values if self.moved is None else self.moved + values)
