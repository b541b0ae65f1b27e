"""All that boosting knows of the rows. Each back end in `ternplug.backends` has a `RowStore`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset, Targets
from ternplug.encoding.encoder import Encoding
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.tree.grower import Grower
from ternplug.tree.state import Records
from ternplug.tree.structure import Structure


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The training rows that are in this process: all of them, or a sample of a larger table."""

    rows: Dataset
    # The targets are the rows' own, after the plan's `prepare`.
    targets: Targets
    # The count is of the whole table.
    n_rows: int

    @classmethod
    def of(cls, plan: TrainingPlan, rows: Dataset, n_rows: int | None = None) -> Self:
        """Return the rows with their targets prepared. They may be a sample of `n_rows`."""
        return cls(rows, plan.prepare(rows.targets), n_rows or rows.table.n_rows)

    def take(self, positions: Ints, n_rows: int | None = None) -> Self:
        """Return the rows at these positions, which may be a sample of `n_rows`."""
        rows, targets = self.rows.take(positions), self.targets.take(positions)
        return type(self)(rows, targets, n_rows or len(positions))


class Margins(Protocol):
    """A set of rows, with the margins that the trees so far give them."""

    @property
    def margin(self) -> Floats:
        """The margins `(outputs, rows)` of the rows that are in this process."""

    def route(self, structure: Structure) -> None:
        """Send the rows down the next tree."""

    def add(self, outputs: slice, values: Floats) -> None:
        """Add the values `(leaves, outputs)` of the tree that was routed last."""

    def shrink(self, factor: float) -> None:
        """Multiply what this fit's trees have added by `factor`, but not the starting margin."""

    def measure(self, metric: Metric, targets: Targets) -> float:
        """Return a metric that has a `power`, on all the rows. `targets` are those of `margin`."""

    def margin_getter(self, monitor: Monitor, number: int) -> Callable[[], Floats]:
        """Return a function that gives the margin which the monitor needs after each stage.

        `number` is 0 for the training rows, and counts the eval sets from 1.
        """


class TrainingMargins(Margins, Protocol):
    """The training rows under one permutation.

    A permutation is one choice of the other rows from which each row's target statistics are taken.
    Each has its own bins and margins. The fast mode has only one.
    """

    def derive(self) -> None:
        """Take the derivatives at the present margins. All the trees of a stage share them."""

    def leaf_problem(self, outputs: slice) -> Any:
        """Return the routed tree's leaves as `tree.leaf_problem.LeafSums`.

        A leaf method that is no `SummedLeaves` reads single rows, and needs a whole `LeafProblem`.
        A back end that cannot give one must refuse such a plan.
        """


class FitRows(NamedTuple):
    """The state that one fit keeps for its rows."""

    grower: Grower
    # The grower's structures refer to this table of features.
    features: Records
    permutations: Sequence[TrainingMargins]
    evals: Sequence[Margins]
    # These threads may call the margins' methods in parallel.
    workers: Workers


class RowStore(Protocol):
    """The training rows and the eval sets as bins, wherever they are kept."""

    @property
    def train(self) -> TrainingSet: ...

    @property
    def encoding(self) -> Encoding: ...

    @property
    def can_omit_rows(self) -> bool:
        """Whether `split` may be given positions that leave some rows on neither side."""

    def split(self, trained: Ints, held_out: Ints) -> Self:
        """Return a store of some training rows, with others of them as its only eval set.

        The positions are those in `train`. Rows beyond a sample are divided in the same shares.
        The new store need not hold their columns, so it cannot serve a model to continue.
        """

    def begin(self, plan: TrainingPlan, rng: np.random.Generator, workers: Workers) -> FitRows:
        """Return the state of a new fit, before its first tree."""


def generators(plan: TrainingPlan) -> list[np.random.Generator]:
    """Return one generator for the encoding, and one for the trees."""
    return np.random.default_rng(plan.seed % 2**64).spawn(2)


def start_margin(plan: TrainingPlan, rows: Dataset) -> Floats:
    """Return the margins `(outputs, rows)` before the plan's first tree."""
    return margin_of(rows, plan.bias, plan.start, plan.n_threads)


def margin_of(rows: Dataset, bias: Floats, model: Ensemble | None, n_threads: int) -> Floats:
    """Return `(outputs, rows)`: the bias, plus the model's margins, plus the rows' offsets."""
    margin = np.repeat(np.asarray(bias, np.float64)[:, None], rows.table.n_rows, axis=1)
    if model is not None:
        margin += Predictor(model).margins(rows.table, n_threads).T
    if rows.baseline is not None:
        margin += rows.baseline
    return margin
