"""The margins that boosting moves: one for each permutation, and one for each eval set."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.data.table import Dataset
from ternplug.encoding.binned import BinnedRows
from ternplug.model.scorer import Scorer
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.tree.leaves import LeafProblem, add_leaves
from ternplug.tree.monotone import constrain_outputs
from ternplug.tree.structure import Structure
from ternplug.workers import Workers


@dataclass(eq=False)
class Track:
    """Some binned rows and their margin, `(outputs, rows)`."""

    bins: BinnedRows
    margin: Floats


class TrainingTrack(Track):
    """The training rows under one permutation."""

    def __init__(self, bins: BinnedRows, margin: Floats, plan: TrainingPlan) -> None:
        super().__init__(bins, margin)
        self._plan, self._derivatives, self._is_derived = plan, Derivatives.like(margin), False

    def derivatives(self, workers: Workers) -> Derivatives:
        """At the margin with which the stage began: all the trees of a stage share them."""
        if not self._is_derived:
            self._plan.objective.derive(self.margin, self._plan.targets, self._derivatives, workers)
            self._is_derived = True
        return self._derivatives

    def end_stage(self) -> None:
        self._is_derived = False


class Leaves(NamedTuple):
    values: Floats  # (leaves, outputs of the tree), with the learning rate applied
    covers: Floats  # (leaves,)


def start_margin(plan: TrainingPlan, rows: Dataset) -> Floats:
    margin = np.repeat(np.asarray(plan.bias, np.float64)[:, None], rows.table.n_rows, axis=1)
    if plan.start is not None:
        margin += Scorer(plan.start).margins(rows.table, plan.n_threads).T
    if rows.baseline is not None:
        margin += rows.baseline
    return margin


def add_tree(
    track: TrainingTrack,
    structure: Structure,
    outputs: slice,
    leaf_of_row: Indices,
    plan: TrainingPlan,
    workers: Workers,
) -> Leaves:
    """Fit a structure's leaves on one permutation, and move that permutation's margin."""
    rows = plan.objective, plan.targets, track.margin, track.derivatives(workers)
    problem = LeafProblem(*rows, outputs, leaf_of_row, structure.n_leaves, workers)
    scheduled = plan.monitor.learning_rate
    values = (plan.learning_rate if scheduled is None else scheduled) * plan.leaves.values(problem)
    if not np.isfinite(values).all():
        raise DerivativesError
    if any(structure.directions):
        masses = problem.sums[1] + plan.tree.penalty.l2
        values = constrain_outputs(values, masses, structure.make_monotone)
    add_leaves(track.margin[outputs], leaf_of_row, values, workers)
    _, hessians, weights = problem.sums[:, :, 0]
    return Leaves(values, (hessians if plan.cover == "hessian" else weights).copy())
