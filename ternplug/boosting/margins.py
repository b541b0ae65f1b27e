"""The margins that boosting moves: one for each permutation, and one for each eval set."""

import math
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Indices
from ternplug.data.table import Dataset
from ternplug.encoding.binned import BinnedRows
from ternplug.model.predictor import Predictor
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.tree.leaves import LeafProblem, add_leaves
from ternplug.tree.monotone import Orders, constrain_outputs
from ternplug.tree.state import NONE, Record, Records
from ternplug.tree.structure import Structure
from ternplug.workers import Workers


class PredictionCache:
    """Some binned rows, and their margin `(outputs, rows)` under the trees so far."""

    def __init__(self, bins: BinnedRows, margin: Floats) -> None:
        self.bins, self.margin = bins, margin
        self._leaf_of_row = np.empty(bins.n_rows, np.uint32)
        self._start: Floats | None = None

    def shrink(self, factor: float) -> None:
        """Scale what the trees have added to the margin since the first call."""
        if self._start is None:
            self._start = self.margin.copy()
        self.margin -= self._start
        self.margin *= factor
        self.margin += self._start

    def route(self, structure: Structure, workers: Workers) -> Indices:
        """Each row's leaf. The array is written again for the next tree."""
        leaves = self._leaf_of_row
        workers.over_rows(lambda rows: structure.route(self.bins, rows, leaves), len(leaves))
        return leaves


class TrainingCache(PredictionCache):
    """The training rows under one permutation. All the trees of a stage share their derivatives."""

    def __init__(self, bins: BinnedRows, margin: Floats, derivatives: Derivatives) -> None:
        super().__init__(bins, margin)
        self.derivatives = derivatives

    def derive(self, plan: TrainingPlan, workers: Workers) -> None:
        plan.objective.derive(self.margin, plan.targets, self.derivatives, workers)


class Leaves(NamedTuple):
    values: Floats  # (leaves, outputs of the tree), with the learning rate applied
    covers: Floats  # (leaves,)
    mean_size: float  # of the values


def start_margin(plan: TrainingPlan, rows: Dataset) -> Floats:
    margin = np.repeat(np.asarray(plan.bias, np.float64)[:, None], rows.table.n_rows, axis=1)
    if plan.start is not None:
        margin += Predictor(plan.start).margins(rows.table, plan.n_threads).T
    if rows.baseline is not None:
        margin += rows.baseline
    return margin


def fit_leaves(
    structure: Structure,
    features: Records,
    outputs: slice,
    plan: TrainingPlan,
    workers: Workers,
    cache: TrainingCache,
    leaf_of_row: Indices,
) -> Leaves:
    """Fit a structure's leaves on one permutation, and move that permutation's margin."""
    rows = plan.objective, plan.targets, cache.margin, cache.derivatives
    problem = LeafProblem(*rows, outputs, leaf_of_row, structure, workers)
    values = plan.next_rate * plan.leaves.values(problem)
    if not math.isfinite(mean_size := float(np.abs(values).sum()) / values.size):
        raise DerivativesError
    if plan.tree.monotone:
        masses = problem.sums[1] + plan.tree.penalty.l2
        values = constrain_outputs(
            values, masses, _orders(structure, features), structure.make_monotone
        )
    add_leaves(cache.margin[outputs], leaf_of_row, values, workers)
    return Leaves(values, problem.sums[1 if plan.cover == "hessian" else 2, :, 0].copy(), mean_size)


def _orders(structure: Structure, features: Records) -> Orders:
    """A grown split's branches ascend with the number. That of a free missing bin is left out."""

    def order(split: Record) -> list[int]:
        feature, branches = features[split["feature"]], list(range(split["n_branches"]))
        if feature["missing_bin"] != NONE:
            of_bin = structure.branches[split["start"] :][: feature["n_bins"]]
            branches = np.unique(np.delete(of_bin, feature["missing_bin"])).tolist()
        return branches[:: feature["monotone"]] if feature["monotone"] else []

    return list(map(order, structure.splits))
