"""The stage loop: derivatives, trees, leaves, margins, metrics."""

import math
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.backends.memory.store import BinnedData, generators
from ternplug.boosting.convergence import check_stopping_curves, find_failure
from ternplug.boosting.margins import TrainingMargins, margin_before
from ternplug.compute.workers import Workers
from ternplug.data.unseen import with_expectations
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import Tree
from ternplug.objectives.base import DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline
from ternplug.tree.leaf_problem import LeafSums
from ternplug.tree.monotone import constrain_outputs, orders_of
from ternplug.tree.structure import Structure
from ternplug.tree.unseen import UnseenRouter

_MIN_ROWS_FOR_THREADS = 20_000
_SECONDS_TO_KEEP_A_SPLIT = 5e-6  # about what `Booster.trees` takes


class Leaves(NamedTuple):
    values: Floats  # (leaves, outputs of the tree), with the learning rate applied
    covers: Floats  # (leaves,)
    mean_size: float  # of the values


class Booster:
    """The state of a fit in progress: its margins and its trees."""

    def __init__(self, plan: TrainingPlan, data: BinnedData, workers: Workers) -> None:
        self._plan, self._data, self._workers = plan, data, workers
        self._features, self._rng = data.encoding.features, generators(plan)[1]
        # Permutations go side by side, unless their threads would mostly wait for Python's lock.
        is_large = data.n_rows >= _MIN_ROWS_FOR_THREADS
        self._threads = workers if plan.objective.is_pure and is_large else Workers()
        self._grower, self._permutations, self._evals = data.begin(plan, self._rng, workers)
        n_outputs, width = len(plan.bias), plan.outputs_per_tree
        self._outputs = [slice(output, output + width) for output in range(0, n_outputs, width)]
        self._router = UnseenRouter(self._grower.features, n_outputs)
        self.total_rate = 0.0  # of the stages so far
        self._n_splits = 0
        self._shrunk_by: list[float] = []  # the factor that each stage put on those before it
        self.grown: list[tuple[Structure, Leaves, slice]] = []

    @property
    def n_stages(self) -> int:
        return len(self.grown) // len(self._outputs)

    @property
    def margins(self) -> list[Floats]:
        """Of the training rows, then of each eval set."""
        return [rows.margin for rows in (self._permutations[-1], *self._evals)]

    def run(self, deadline: Deadline | None = None) -> None:
        """Add stages until the plan has no more, or its monitor or the deadline stops the fit."""
        plan, deadline, started = self._plan, deadline or Deadline(), perf_counter()

        def is_out_of_time(stage: int, _history: object) -> bool:
            pace = (perf_counter() - started) / (stage + 1)
            closing = _SECONDS_TO_KEEP_A_SPLIT * self._n_splits
            return stage + 1 < plan.n_stages and not deadline.allows(pace + closing)

        plan.monitor.callbacks = (*plan.monitor.callbacks, is_out_of_time)
        plan.monitor.before_training(plan.learning_rate)
        for stage in range(plan.n_stages):
            try:
                self.add_stage()
            except DerivativesError as error:
                raise ValueError(f"at stage {stage}, {error}") from None
            if plan.monitor.after_stage(stage, plan.n_stages, self.margins, self._workers):
                break

    def add_stage(self) -> None:
        """Take the derivatives. Then grow each tree, fit its leaves and move the margins."""
        plan, threads = self._plan, self._threads
        self._shrunk_by.append(factor := math.exp(-plan.decay * plan.next_rate))
        for rows in (*self._permutations, *self._evals) if plan.decay else ():
            rows.shrink(factor)
        threads.map(lambda rows: rows.derive(), self._permutations)
        # Of several permutations the last, which gives the model its leaves, chooses no splits.
        chooser = int(self._rng.random() * (len(self._permutations) - 1))
        noise = plan.tree.score_noise(self._data.n_rows, self.total_rate)
        for outputs in self._outputs:
            first = chooser * len(plan.bias) + outputs.start
            leaf_size = self.grown[-1][1].mean_size if self.grown else math.nan
            rows = self._permutations[chooser]
            structure = rows.grow(self._grower, first, outputs, noise, leaf_size)
            fit = partial(self._fit_leaves, structure, outputs)
            *_, leaves = threads.map(fit, self._permutations)
            self._router.route(structure, leaves.values, leaves.covers, outputs)
            for watched in self._evals:
                watched.route(structure)
                watched.add(outputs, leaves.values)
            self.grown.append((structure, leaves, outputs))
            self._n_splits += len(structure.splits)
        self.total_rate += plan.next_rate

    def _fit_leaves(self, structure: Structure, outputs: slice, rows: TrainingMargins) -> Leaves:
        """Fit a structure's leaves on one permutation, and move that permutation's margin."""
        plan = self._plan
        rows.route(structure)
        problem = rows.leaf_problem(outputs)
        values = plan.next_rate * plan.leaves.values(problem)
        if not math.isfinite(mean_size := float(np.abs(values).sum()) / values.size):
            raise DerivativesError
        if plan.tree.monotone:
            masses = problem.sums[1] + plan.tree.penalty.l2
            orders = orders_of(structure.splits, structure.branches, self._grower.features)
            values = constrain_outputs(values, masses, orders, structure.make_monotone)
        covers = problem.sums[1 if plan.cover == "hessian" else 2, :, 0].copy()
        rows.add(outputs, values)
        return Leaves(values, covers, mean_size)

    def check_outcome(self) -> None:
        """Raise if the stages that the monitor keeps make a useless model."""
        plan, train = self._plan, self._data.train
        check_stopping_curves(plan.monitor.stopping_curves())
        if not self.grown:
            return
        rows = self._permutations[-1]

        def last_tree() -> tuple[LeafSums, Floats]:
            _, leaves, outputs = self.grown[-1]
            return rows.leaf_problem(outputs), leaves.values

        failure = find_failure(plan, train, rows.sampled_margin(), self.total_rate, last_tree)
        if failure and (n_kept := plan.monitor.stages_to_keep(self.n_stages)) < self.n_stages:
            # The trouble may have begun after the best stage.
            margin = margin_before(
                np.zeros_like(plan.bias), self.ensemble(None), train, plan.n_threads
            )
            failure = find_failure(
                plan, train, margin, self.total_rate * n_kept / self.n_stages, last_tree
            )
        if failure:
            raise ValueError(failure)

    def ensemble(self, classes: NDArray[Any] | None) -> Ensemble:
        """The stages that the monitor keeps."""
        trees = self.trees(self._plan.monitor.stages_to_keep(self.n_stages))
        return ensemble_of(self._plan, self._data, trees, classes)

    def trees(self, n_stages: int) -> tuple[Tree, ...]:
        """The first stages, as the model holds them."""
        n_entries = [max(f.info.n_bins, f.info.unseen_bin + 1) for f in self._features]

        @cache
        def split_of(feature: int, branch_of_bin: bytes) -> Split:
            return self._features[feature].split(np.frombuffer(branch_of_bin, np.uint8))

        def tree_of(structure: Structure, leaves: Leaves, outputs: slice, scale: float) -> Tree:
            splits, branches = structure.splits, structure.branches.tobytes()
            places = zip(splits["feature"].tolist(), splits["start"].tolist(), strict=True)
            return structure.as_tree(
                tuple(split_of(f, branches[at : at + n_entries[f]]) for f, at in places),
                np.ascontiguousarray(scale * leaves.values),
                leaves.covers,
                splits["gain"].copy(),
                outputs.start,
            )

        scales = np.cumprod([1.0, *self._shrunk_by[1:n_stages][::-1]])[::-1][:n_stages]
        pairs = zip(self.grown, scales.repeat(len(self._outputs)).tolist(), strict=False)
        return tuple(tree_of(*each, scale) for each, scale in pairs)


def ensemble_of(
    plan: TrainingPlan, data: BinnedData, trees: tuple[Tree, ...], classes: NDArray[Any] | None
) -> Ensemble:
    """A model of these trees, after those of the model to continue."""
    earlier = None if plan.start is None else plan.start.schema
    own = Ensemble(
        schema=with_expectations(replace(data.train, groups=data.encoding.groups), earlier),
        trees=trees,
        bias=plan.bias,
        link=plan.link,
        host=plan.host,
        host_settings=plan.describe(plan),
        classes=classes,
        trees_per_stage=len(plan.bias) if plan.tree_per_output else 1,
        quantiles=plan.quantiles if plan.sorts_quantiles else (),
        has_offset=data.train.baseline is not None,
    )
    if (start := plan.start) is None:
        # A host may let an offset replace the bias, so beside one the start goes into the trees.
        return own.with_bias_in_trees() if own.has_offset else own
    if start.trees_per_stage != own.trees_per_stage:
        start, own = start.by_output(), own.by_output()
    return replace(own, trees=start.trees + own.trees, bias=start.bias + own.bias)
