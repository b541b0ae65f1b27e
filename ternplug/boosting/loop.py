"""The stage loop: derivatives, trees, leaves, margins, metrics."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints
from ternplug.boosting.margins import (
    Leaves,
    PredictionCache,
    TrainingCache,
    fit_leaves,
    start_margin,
)
from ternplug.data.table import Dataset
from ternplug.data.unseen import with_expectations
from ternplug.deadline import Deadline
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.encoder import Encoding, encode
from ternplug.model.conditions import Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.trees import Tree
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.plan import TrainingPlan
from ternplug.tree.grower import Grower
from ternplug.tree.leaves import add_leaves
from ternplug.tree.structure import Structure
from ternplug.tree.unseen import UnseenRouter
from ternplug.workers import Workers

_MIN_ROWS_FOR_THREADS = 20_000
_SECONDS_TO_KEEP_A_SPLIT = 5e-6  # about what `Booster.trees` takes


def _generators(plan: TrainingPlan) -> list[np.random.Generator]:
    """One for the encoding, and one for the trees."""
    return np.random.default_rng(plan.seed % 2**64).spawn(2)


class BinnedData(NamedTuple):
    """Rows as bins. Nothing changes it, so any number of fits may share it."""

    train: Dataset
    encoding: Encoding
    evals: list[tuple[Dataset, BinnedRows]]

    @classmethod
    def of(
        cls, plan: TrainingPlan, train: Dataset, evals: Sequence[Dataset], workers: Workers
    ) -> Self:
        encoding = encode(plan.encoding, train, _generators(plan)[0], workers)
        return cls(train, encoding, [(rows, encoding.bin(rows.table, workers)) for rows in evals])

    def split(self, trained: Ints, held_out: Ints) -> Self:
        """Some of the training rows, with others of them as the only eval set."""
        views = self.encoding.permutations
        bins = views[0].take(trained)  # the permutations differ only in `location`
        taken = [replace(bins, location=view.location) for view in views]
        watched = self.train.take(held_out), views[-1].take(held_out)
        encoding = replace(self.encoding, permutations=taken, groups=None)
        return type(self)(self.train.take(trained), encoding, [watched])


class Booster:
    """The state of a fit in progress: its margins and its trees."""

    def __init__(self, plan: TrainingPlan, data: BinnedData, workers: Workers) -> None:
        self._plan, self._data, self._workers, encoding = plan, data, workers, data.encoding
        self._features, self._rng = encoding.features, _generators(plan)[1]
        # Permutations go side by side, unless their threads would mostly wait for Python's lock.
        is_large = data.train.table.n_rows >= _MIN_ROWS_FOR_THREADS
        self._threads = workers if plan.objective.is_pure and is_large else Workers()

        margin = start_margin(plan, data.train)
        n_outputs, n_rows = margin.shape
        derivatives = Derivatives(*np.empty((2, len(encoding.permutations) * n_outputs, n_rows)))
        self._permutations = [
            TrainingCache(bins, margin.copy(), derivatives.part(slice(first, first + n_outputs)))
            for first, bins in zip(count(0, n_outputs), encoding.permutations)
        ]
        self._evals = [PredictionCache(bins, start_margin(plan, rows)) for rows, bins in data.evals]
        width = 1 if plan.tree_per_output else n_outputs
        self._outputs = [slice(output, output + width) for output in range(0, n_outputs, width)]
        masses = plan.objective.masses(plan.targets)
        self._grower = Grower(
            *(self._features, encoding.permutations[0], derivatives, masses, width),
            *(plan.tree, plan.sampler, plan.encoding, self._rng, workers),
        )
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
        plan, workers, threads = self._plan, self._workers, self._threads
        self._shrunk_by.append(factor := math.exp(-plan.decay * plan.next_rate))
        for rows in (*self._permutations, *self._evals) if plan.decay else ():
            rows.shrink(factor)
        threads.map(lambda rows: rows.derive(plan, workers), self._permutations)
        # Of several permutations the last, which gives the model its leaves, chooses no splits.
        chooser = int(self._rng.random() * (len(self._permutations) - 1))
        noise = plan.tree.score_noise(len(plan.targets.weights), self.total_rate)
        for outputs in self._outputs:
            bins, first = self._permutations[chooser].bins, chooser * len(plan.bias) + outputs.start
            leaf_size = self.grown[-1][1].mean_size if self.grown else math.nan
            structure = self._grower.grow(bins, first, outputs, noise, leaf_size)
            fit = partial(self._fit_leaves, structure, outputs, bins)
            *_, leaves = threads.map(fit, self._permutations)
            self._router.route(structure, leaves.values, leaves.covers, outputs)
            for rows in self._evals:
                leaf_of_row = rows.route(structure, workers)
                add_leaves(rows.margin[outputs], leaf_of_row, leaves.values, workers)
            self.grown.append((structure, leaves, outputs))
            self._n_splits += len(structure.splits)
        self.total_rate += plan.next_rate

    def _fit_leaves(
        self, structure: Structure, outputs: slice, grown_on: BinnedRows, rows: TrainingCache
    ) -> Leaves:
        is_routed = rows.bins is grown_on
        leaf_of_row = (
            self._grower.leaf_of_row if is_routed else rows.route(structure, self._workers)
        )
        return fit_leaves(
            structure, self._grower.features, outputs, self._plan, self._workers, rows, leaf_of_row
        )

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
        host_settings=plan.describe(plan.learning_rate, plan.n_stages),
        classes=classes,
        trees_per_stage=len(plan.bias) if plan.tree_per_output else 1,
        quantiles=plan.quantiles if plan.sorts_quantiles else (),
    )
    if (start := plan.start) is None:
        return own
    if start.trees_per_stage != own.trees_per_stage:
        start, own = start.by_output(), own.by_output()
    return replace(own, trees=start.trees + own.trees, bias=start.bias + own.bias)
