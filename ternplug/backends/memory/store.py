"""The rows of a fit as bins."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Ints
from ternplug.boosting.margins import FitRows, PredictionCache, start_margin, training_caches
from ternplug.compute.blocks import Blocks
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.encoder import Encoding, encode
from ternplug.plan import TrainingPlan
from ternplug.tree.grower import Grower


def generators(plan: TrainingPlan) -> list[np.random.Generator]:
    """One for the encoding, and one for the trees."""
    return np.random.default_rng(plan.seed % 2**64).spawn(2)


@dataclass(frozen=True, eq=False)
class BinnedData:
    """Nothing changes it, so any number of fits may share it."""

    train: Dataset
    encoding: Encoding
    evals: list[tuple[Dataset, BinnedRows]]

    @classmethod
    def of(
        cls, plan: TrainingPlan, train: Dataset, evals: Sequence[Dataset], workers: Workers
    ) -> "BinnedData":
        encoding = encode(plan.encoding, train, generators(plan)[0], workers)
        return cls(train, encoding, [(rows, encoding.bin(rows.table, workers)) for rows in evals])

    @property
    def n_rows(self) -> int:
        """To train on, of which `train` may be a sample."""
        return self.train.table.n_rows

    def split(self, trained: Ints, held_out: Ints) -> Self:
        """Some of the training rows, with others of them as the only eval set."""
        views = self.encoding.permutations
        bins = views[0].take(trained)  # the permutations differ only in `location`
        taken = [replace(bins, location=view.location) for view in views]
        watched = self.train.take(held_out), views[-1].take(held_out)
        encoding = replace(self.encoding, permutations=taken, groups=None)
        return replace(self, train=self.train.take(trained), encoding=encoding, evals=[watched])

    def begin(self, plan: TrainingPlan, rng: np.random.Generator, workers: Workers) -> FitRows:
        """What one fit changes, before its first tree."""
        views, loss = self.encoding.permutations, (plan.objective, plan.targets)
        margin, blocks = start_margin(plan, self.train), Blocks.of(self.n_rows)
        permutations, derivatives = training_caches(views, margin, loss, blocks, workers)
        rows = self.encoding.features, views[0], derivatives, plan.objective.masses(plan.targets)
        settings = plan.outputs_per_tree, plan.tree, plan.sampler, plan.encoding
        grower = Grower(*rows, *settings, rng, workers)
        evals = [
            PredictionCache(bins, start_margin(plan, rows), workers) for rows, bins in self.evals
        ]
        return FitRows(grower, permutations, evals)
