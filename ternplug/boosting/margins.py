"""The margins that boosting moves: one for each permutation, and one for each eval set."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset, Targets
from ternplug.encoding.binned import BinnedRows
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.objectives.base import Derivatives, Objective
from ternplug.plan import TrainingPlan
from ternplug.tree.grower import Grower
from ternplug.tree.leaf_problem import LeafProblem, add_leaves
from ternplug.tree.structure import Structure


class Margins(Protocol):
    """Some rows under the trees so far, in memory or on a cluster."""

    @property
    def margin(self) -> Floats:
        """`(outputs, rows)`, of the rows whose targets the monitor has."""

    def route(self, structure: Structure) -> None:
        """Send the rows down the next tree."""

    def add(self, outputs: slice, values: Floats) -> None:
        """Add that tree's leaves."""

    def shrink(self, factor: float) -> None:
        """Scale what the trees have added since the first call."""


class TrainingMargins(Margins, Protocol):
    """The training rows under one permutation. All the trees of a stage share their derivatives."""

    def sampled_margin(self) -> Floats:
        """Return `margin`, even if no metric reads it and it has to be fetched."""

    def derive(self) -> None: ...

    def grow(self, grower: Grower, first: int, outputs: slice, *scales: float) -> Structure:
        """See `Grower.grow`."""

    def leaf_problem(self, outputs: slice) -> Any:
        """The `LeafSums` of the routed tree, with as much more as the plan's leaves need."""


class FitRows(NamedTuple):
    grower: Grower
    permutations: Sequence[TrainingMargins]
    evals: Sequence[Margins]


class PredictionCache:
    def __init__(self, bins: BinnedRows, margin: Floats, workers: Workers) -> None:
        self.bins, self.margin, self._workers = bins, margin, workers
        self._leaf_of_row = self._own_leaves = np.empty(bins.n_rows, np.uint32)
        self._routed: Structure | None = None
        self._start: Floats | None = None

    def route(self, structure: Structure) -> None:
        if structure is not self._routed:
            self._routed, self._leaf_of_row = structure, (leaves := self._own_leaves)
            self._workers.over_rows(lambda r: structure.route(self.bins, r, leaves), len(leaves))

    def add(self, outputs: slice, values: Floats) -> None:
        add_leaves(self.margin[outputs], self._leaf_of_row, values, self._workers)

    def shrink(self, factor: float) -> None:
        if self._start is None:
            self._start = self.margin.copy()
        self.margin -= self._start
        self.margin *= factor
        self.margin += self._start


class TrainingCache(PredictionCache):
    def __init__(
        self,
        bins: BinnedRows,
        margin: Floats,
        derivatives: Derivatives,
        loss: tuple[Objective, Targets],
        blocks: Blocks,
        workers: Workers,
    ) -> None:
        super().__init__(bins, margin, workers)
        self._derivatives, self._loss, self._blocks = derivatives, loss, blocks

    def sampled_margin(self) -> Floats:
        return self.margin

    def derive(self) -> None:
        objective, targets = self._loss
        objective.derive(self.margin, targets, self._derivatives, self._workers)

    def grow(self, grower: Grower, first: int, outputs: slice, *scales: Any) -> Structure:
        self._routed = grower.grow(self.bins, first, outputs, *scales)
        self._leaf_of_row = grower.leaf_of_row
        return self._routed

    def leaf_problem(self, outputs: slice) -> LeafProblem:
        assert self._routed is not None
        tree = outputs, self._leaf_of_row, self._routed
        rows = *self._loss, self.margin, self._derivatives
        return LeafProblem(*rows, *tree, self._blocks, self._workers)


def training_caches(
    views: Sequence[BinnedRows],
    start: Floats,
    loss: tuple[Objective, Targets],
    blocks: Blocks,
    workers: Workers,
) -> tuple[list[TrainingCache], Derivatives]:
    """One for each permutation, and the derivatives of them all in turn."""
    n_outputs, n_rows = start.shape
    derivatives = Derivatives(*np.empty((2, len(views) * n_outputs, n_rows)))
    parts = (
        derivatives.part(slice(at * n_outputs, (at + 1) * n_outputs)) for at in range(len(views))
    )
    caches = [
        TrainingCache(bins, start.copy(), own, loss, blocks, workers)
        for bins, own in zip(views, parts, strict=True)
    ]
    return caches, derivatives


def start_margin(plan: TrainingPlan, rows: Dataset) -> Floats:
    return margin_before(plan.bias, plan.start, rows, plan.n_threads)


def margin_before(bias: Floats, start: Ensemble | None, rows: Dataset, n_threads: int) -> Floats:
    """Before the first new tree. `start` is a model to continue."""
    margin = np.repeat(np.asarray(bias, np.float64)[:, None], rows.table.n_rows, axis=1)
    if start is not None:
        margin += Predictor(start).margins(rows.table, n_threads).T
    if rows.baseline is not None:
        margin += rows.baseline
    return margin
