"""The margins of rows in memory. `ternplug.boosting.rows` says what each method does."""

from collections.abc import Callable, Sequence

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.encoding.binned import BinnedRows
from ternplug.objectives.base import Derivatives, Metric, Objective
from ternplug.objectives.monitor import Monitor
from ternplug.tree.leaf_problem import LeafProblem, add_leaves
from ternplug.tree.structure import Structure


class MemoryMargins:
    """The `Margins` of an eval set."""

    def __init__(self, bins: BinnedRows, margin: Floats, workers: Workers) -> None:
        self.bins, self.margin, self._workers = bins, margin, workers
        self._leaf_of_row = np.empty(bins.n_rows, np.uint32)
        self._routed: Structure | None = None
        self._start: Floats | None = None

    def route(self, structure: Structure) -> None:
        structure.route(self.bins, self._leaf_of_row, self._workers)
        self._routed = structure

    def add(self, outputs: slice, values: Floats) -> None:
        add_leaves(self.margin[outputs], self._leaf_of_row, values, self._workers)

    def shrink(self, factor: float) -> None:
        if self._start is None:
            self._start = self.margin.copy()
        self.margin -= self._start
        self.margin *= factor
        self.margin += self._start

    def measure(self, metric: Metric, targets: Targets) -> float:
        return metric.evaluate(self.margin, targets, self._workers)

    def margin_getter(self, monitor: Monitor, number: int) -> Callable[[], Floats]:
        return lambda: self.margin


class MemoryTrainingMargins(MemoryMargins):
    """The `TrainingMargins` of one permutation."""

    def __init__(
        self,
        bins: BinnedRows,
        margin: Floats,
        *,
        derivatives: Derivatives,
        objective: Objective,
        targets: Targets,
        blocks: Blocks,
        workers: Workers,
    ) -> None:
        super().__init__(bins, margin, workers)
        self._derivatives, self._blocks = derivatives, blocks
        self._objective, self._targets = objective, targets

    def derive(self) -> None:
        self._objective.derive(self.margin, self._targets, self._derivatives, self._workers)

    def leaf_problem(self, outputs: slice) -> LeafProblem:
        assert self._routed is not None
        return LeafProblem(
            objective=self._objective,
            targets=self._targets,
            margin=self.margin,
            given=self._derivatives,
            outputs=outputs,
            leaf_of_row=self._leaf_of_row,
            structure=self._routed,
            blocks=self._blocks,
            workers=self._workers,
        )


def training_margins(
    *,
    permutations: Sequence[BinnedRows],
    start: Floats,
    objective: Objective,
    targets: Targets,
    blocks: Blocks,
    workers: Workers,
) -> tuple[list[MemoryTrainingMargins], Derivatives]:
    """Return the margins of each permutation, and one array with all their derivatives in turn."""
    n_outputs, n_rows = start.shape
    derivatives = Derivatives(*np.empty((2, len(permutations) * n_outputs, n_rows)))
    margins = [
        MemoryTrainingMargins(
            bins,
            start.copy(),
            derivatives=derivatives.part(slice(number * n_outputs, (number + 1) * n_outputs)),
            objective=objective,
            targets=targets,
            blocks=blocks,
            workers=workers,
        )
        for number, bins in enumerate(permutations)
    ]
    return margins, derivatives
