"""The rows of a fit as bins on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.backends.dask.margins import DaskMargins
from ternplug.backends.dask.partitions import Partitions
from ternplug.backends.dask.shards import Shards
from ternplug.backends.memory.margins import MemoryMargins
from ternplug.boosting.rows import FitRows, Margins, TrainingSet, start_margin
from ternplug.compute.blocks import PartialSum
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.encoder import Encoding
from ternplug.plan import TrainingPlan
from ternplug.tree.sums import Division, FitLayout, TreeLayout
from ternplug.tree.sums_grower import SumsGrower


class DaskEvalSet(NamedTuple):
    """An eval set's sample on the client, and its partitions unless the sample is the whole set."""

    sample: Dataset
    sample_bins: BinnedRows
    rows: Partitions | None


@dataclass(frozen=True, eq=False)
class DaskStore:
    """A `RowStore` whose `train` is the client's sample, and whose encoding holds no rows."""

    train: TrainingSet
    encoding: Encoding
    rows: Partitions
    evals: Sequence[DaskEvalSet]
    seed: int
    # On a store's last use, `begin` releases the partitions once the shards have their rows.
    is_last_use: bool = True
    can_omit_rows: ClassVar[bool] = False

    def split(self, trained: Ints, held_out: Ints) -> Self:
        sample = self.train.rows
        share = len(held_out) / sample.table.n_rows
        rows, eval_rows = self.rows.split(held_out, share, self.seed)
        return replace(
            self,
            train=self.train.take(trained, rows.n_rows),
            rows=rows,
            evals=[DaskEvalSet(sample.take(held_out), self.encoding.permutations[-1], eval_rows)],
            is_last_use=False,
        )

    def begin(self, plan: TrainingPlan, rng: np.random.Generator, workers: Workers) -> FitRows:
        cluster, n_outputs = self.rows.cluster, len(plan.bias)
        cluster.end_actors()  # A pilot may have left some.
        shards = Shards(self.rows, plan.objective)
        sample_shape = n_outputs, self.train.rows.table.n_rows
        permutations = [
            DaskMargins(shards, plan.objective, view=number, sample_shape=sample_shape)
            for number in range(len(self.encoding.permutations))
        ]

        # The client's threads are for the search alone: commands must be sent in order.
        one_thread = Workers()
        evals: list[Margins] = []
        for sample, bins, rows in self.evals:
            if rows is None:
                evals.append(MemoryMargins(bins, start_margin(plan, sample), one_thread))
            else:
                eval_shards = Shards(rows, plan.objective)
                shape = n_outputs, sample.table.n_rows
                evals.append(DaskMargins(eval_shards, plan.objective, view=0, sample_shape=shape))
        if self.is_last_use:
            cluster.keep_only([])

        grower = SumsGrower(
            sums=DaskSums(shards),
            features=self.encoding.features,
            settings=plan.growth,
            permutations=self.encoding.permutations,
            n_outputs=n_outputs,
            sample_weights=self.train.targets.weights,
            rng=rng,
            workers=workers,
        )
        return FitRows(grower, grower.search.features, permutations, evals, one_thread)


class DaskSums:
    """`RowSums` in which each run of rows is a shard."""

    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self.n_rows, self.most_threads = shards.n_rows, shards.most_threads

    def prepare(self, fit: FitLayout) -> None:
        self._shards.tell("prepare_to_grow", fit, lasts=True)

    def sum_squares(self, outputs: slice) -> list[list[PartialSum]]:
        return self._shards.ask("sums.sum_squares", outputs)

    def probe(self, outputs: slice, positions: Ints) -> list[Floats]:
        return self._shards.ask("sums.probe", outputs, positions)

    def sample(self, layout: TreeLayout) -> list[Floats]:
        return self._shards.ask("sums.sample", layout)

    def build_root(self, units: Floats) -> list[Ints]:
        return self._shards.ask("sums.build_root", units)

    def divide(self, division: Division) -> list[tuple[Ints, Ints]]:
        return self._shards.ask("sums.divide", division)
