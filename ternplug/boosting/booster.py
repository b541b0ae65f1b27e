"""The work of each stage: taking derivatives, growing trees, fitting leaves and moving margins."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.boosting.convergence import find_failure
from ternplug.boosting.rows import RowStore, TrainingMargins, generators, margin_of
from ternplug.boosting.tuning import MIN_ROWS_FOR_PARALLEL_PERMUTATIONS, SECONDS_TO_CONVERT_A_SPLIT
from ternplug.compute.workers import Workers
from ternplug.data.unseen import with_unseen_shares
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import Tree
from ternplug.objectives.base import DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.grower import NextTree
from ternplug.tree.leaf_problem import LeafSums
from ternplug.tree.monotone import constrain_outputs, orders_of
from ternplug.tree.structure import Structure
from ternplug.tree.unseen import UnseenRouter


class Leaves(NamedTuple):
    """The leaves of one tree, with the learning rate applied to their values.

    `mean_size` is the mean absolute value, before any monotone constraint.
    """

    values: Floats  # (leaves, outputs of the tree)
    covers: Floats  # (leaves,)
    mean_size: float


class GrownTree(NamedTuple):
    """A tree as training holds it, and the outputs of the model that it adds to."""

    structure: Structure
    leaves: Leaves
    outputs: slice


class Booster:
    """The trees and margins of a fit in progress. Its caller decides the rates and when to stop."""

    def __init__(self, plan: TrainingPlan, store: RowStore, workers: Workers) -> None:
        self.plan, self._store = plan, store
        _, self._rng = generators(plan)
        self.rows = store.begin(plan, self._rng, workers)
        # Permutations run in parallel, unless their threads would mostly wait for Python's lock.
        is_large = store.train.n_rows >= MIN_ROWS_FOR_PARALLEL_PERMUTATIONS
        self._threads = self.rows.workers if plan.objective.is_pure and is_large else Workers()
        n_outputs, width = len(plan.bias), plan.outputs_per_tree
        self._outputs = [slice(output, output + width) for output in range(0, n_outputs, width)]
        self._router = UnseenRouter(self.rows.features, n_outputs)
        self.grown: list[GrownTree] = []
        # The total rate is the sum of the stages' learning rates.
        self.total_rate = 0.0
        # Each stage multiplies the stages before it by a factor.
        self._shrunk_by: list[float] = []
        self._n_splits = 0
        self._started = perf_counter()

    @property
    def n_stages(self) -> int:
        return len(self.grown) // len(self._outputs)

    @property
    def seconds_per_stage(self) -> float:
        return (perf_counter() - self._started) / self.n_stages

    def add_planned_stage(self, rate: float) -> None:
        """Add a stage, whose number goes into any error about its derivatives."""
        try:
            self.add_stage(rate)
        except DerivativesError as error:
            raise ValueError(f"at stage {self.n_stages}, {error}") from None

    def is_done(self, deadline: Deadline) -> bool:
        """Return whether the plan has no further stage, or there is no time for another."""
        needed = self.seconds_per_stage + SECONDS_TO_CONVERT_A_SPLIT * self._n_splits
        return self.n_stages >= self.plan.n_stages or not deadline.allows(needed)

    def add_stage(self, rate: float) -> None:
        """Take the derivatives. Then grow each tree, fit its leaves and move the margins."""
        plan, permutations, evals = self.plan, self.rows.permutations, self.rows.evals
        factor = math.exp(-plan.decay * rate)
        self._shrunk_by.append(factor)
        if plan.decay:
            for rows in (*permutations, *evals):
                rows.shrink(factor)
        self._threads.map(lambda rows: rows.derive(), permutations)
        # Of several permutations the last, which gives the model its leaves, chooses no splits.
        searched = int(self._rng.random() * (len(permutations) - 1))
        noise = plan.tree.score_noise(self._store.train.n_rows, self.total_rate)
        for outputs in self._outputs:
            leaf_size = self.grown[-1].leaves.mean_size if self.grown else math.nan
            structure = self.rows.grower.grow(NextTree(searched, outputs, noise, leaf_size))
            fit_leaves = partial(self._fit_leaves, structure, outputs, rate)
            *_, leaves = self._threads.map(fit_leaves, permutations)
            self._router.route(structure, leaves.values, leaves.covers, outputs)
            for eval_set in evals:
                eval_set.route(structure)
                eval_set.add(outputs, leaves.values)
            self.grown.append(GrownTree(structure, leaves, outputs))
            self._n_splits += len(structure.splits)
        self.total_rate += rate

    def _fit_leaves(
        self, structure: Structure, outputs: slice, rate: float, rows: TrainingMargins
    ) -> Leaves:
        """Fit a structure's leaves on one permutation, and move that permutation's margin."""
        plan = self.plan
        rows.route(structure)
        problem = rows.leaf_problem(outputs)
        values = rate * plan.leaves.values(problem)
        mean_size = float(np.abs(values).sum()) / values.size
        if not math.isfinite(mean_size):
            raise DerivativesError
        if plan.tree.monotone:
            masses = problem.sums[1] + plan.tree.penalty.l2
            orders = orders_of(structure.splits, structure.branches, self.rows.features)
            values = constrain_outputs(values, masses, orders, structure.make_monotone)
        covers = problem.sums[1 if plan.cover == "hessian" else 2, :, 0].copy()
        rows.add(outputs, values)
        return Leaves(values, covers, mean_size)

    def check_outcome(self, n_kept: int) -> None:
        """Raise if the first `n_kept` stages make a useless model."""
        if not self.grown:
            return
        plan, train, rows = self.plan, self._store.train, self.rows.permutations[-1]

        def last_tree() -> tuple[LeafSums, Floats]:
            return rows.leaf_problem(self.grown[-1].outputs), self.grown[-1].leaves.values

        failure = find_failure(
            plan, train, rows.margin, self.total_rate, last_tree, self.rows.workers
        )
        if failure and n_kept < self.n_stages:  # The trouble may have begun after the best stage.
            kept = ensemble_of(plan, self._store, self.trees(n_kept), classes=None, attributes={})
            margin = margin_of(train.rows, np.zeros_like(plan.bias), kept, plan.n_threads)
            total_rate = self.total_rate * n_kept / self.n_stages
            failure = find_failure(plan, train, margin, total_rate, last_tree, self.rows.workers)
        if failure:
            raise ValueError(failure)

    def trees(self, n_stages: int) -> tuple[Tree, ...]:
        """Return the trees of the first `n_stages` stages, as a model holds them."""
        features = self._store.encoding.features
        n_entries = np.maximum(self.rows.features["n_bins"], self.rows.features["unseen_bin"] + 1)

        @cache
        def split_of(feature: int, branch_of_bin: bytes) -> Split:
            return features[feature].split(np.frombuffer(branch_of_bin, np.uint8))

        def tree_of(grown: GrownTree, scale: float) -> Tree:
            structure, leaves, outputs = grown
            splits, branches = structure.splits, structure.branches.tobytes()
            used, starts = splits["feature"], splits["start"]
            # A model has many thousands of splits, so no line of Python runs for one that is known.
            spans = map(slice, starts.tolist(), (starts + n_entries[used]).tolist())
            return structure.as_tree(
                tuple(map(split_of, used.tolist(), map(branches.__getitem__, spans))),
                np.ascontiguousarray(scale * leaves.values),
                leaves.covers,
                outputs.start,
            )

        # A stage's scale is the product of the factors of all the later stages that are kept.
        scales = np.cumprod([1.0, *self._shrunk_by[1:n_stages][::-1]])[::-1][:n_stages]
        pairs = zip(self.grown, scales.repeat(len(self._outputs)).tolist(), strict=False)
        return tuple(tree_of(grown, scale) for grown, scale in pairs)


def ensemble_of(
    plan: TrainingPlan,
    store: RowStore,
    trees: tuple[Tree, ...],
    classes: NDArray[Any] | None,
    attributes: Mapping[str, str],
) -> Ensemble:
    """Return a model of these trees, after those of the model to continue."""
    earlier = None if plan.start is None else plan.start.schema
    model = Ensemble(
        schema=with_unseen_shares(replace(store.train.rows, groups=store.encoding.groups), earlier),
        trees=trees,
        bias=plan.bias,
        link=plan.link,
        host=plan.host,
        host_settings=plan.describe(plan, attributes),
        classes=classes,
        trees_per_stage=len(plan.bias) if plan.tree_per_output else 1,
        quantiles=plan.quantiles if plan.sorts_quantiles else (),
        has_offset=store.train.rows.baseline is not None,
    )
    if (start := plan.start) is None:
        # A host may let an offset replace the bias, so beside one the start goes into the trees.
        return model.with_bias_in_trees() if model.has_offset else model
    if start.trees_per_stage != model.trees_per_stage:
        start, model = start.by_output(), model.by_output()
    return replace(model, trees=start.trees + model.trees, bias=start.bias + model.bias)
