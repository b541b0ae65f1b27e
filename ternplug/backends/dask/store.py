"""The rows of a fit as bins on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.backends.dask.binning import bin_eval_rows, bin_training_rows
from ternplug.backends.dask.growing import ClusterGrower
from ternplug.backends.dask.margins import ClusterMargins, measure
from ternplug.backends.dask.partitions import Partitions
from ternplug.backends.dask.shards import Shards
from ternplug.backends.memory.store import BinnedData
from ternplug.boosting.margins import FitRows, Margins, PredictionCache, start_margin
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.errors import warn
from ternplug.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class ClusterData(BinnedData):
    """`train` and `evals` are the client's samples. The encoding has no rows."""

    rows: Partitions
    eval_rows: Sequence[Partitions | None]  # None where the sample is the whole set
    seed: int
    searchers: Workers  # the client's threads, which only the search may use while a fit runs
    is_last_use: bool = True  # so the partitions can go, once the shards have their rows

    @classmethod
    def on_workers(
        cls,
        plan: TrainingPlan,
        samples: Sequence[Dataset],
        rows: Partitions,
        eval_rows: Sequence[Partitions | None],
        workers: Workers,
    ) -> Self:
        encoding, binned = bin_training_rows(plan, samples[0], rows, workers)
        evals = [(sample, encoding.bin(sample.table, workers)) for sample in samples[1:]]
        large = [
            None
            if own is None or own.is_sample_whole
            else bin_eval_rows(plan, encoding, watched.prepare, own)
            for own, watched in zip(eval_rows, plan.monitor.evals, strict=True)
        ]
        rows.cluster.keep_only(chain(*(each.futures for each in (binned, *large) if each)))
        return cls(samples[0], encoding, evals, binned, large, plan.seed, workers)

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def split(self, trained: Ints, held_out: Ints) -> Self:
        share = len(held_out) / self.train.table.n_rows
        rows, watched = self.rows.split(held_out, share, self.seed)
        evals = [(self.train.take(held_out), self.encoding.permutations[-1])]
        train = self.train.take(trained)
        return replace(
            self, train=train, evals=evals, rows=rows, eval_rows=[watched], is_last_use=False
        )

    def begin(self, plan: TrainingPlan, rng: np.random.Generator, workers: Workers) -> FitRows:
        cluster, views = self.rows.cluster, self.encoding.permutations
        cluster.end_actors()  # those of a pilot
        shards = Shards(self.rows, plan.objective)
        unread = _move_metrics(plan, 0, shards, self.train)
        permutations = [
            ClusterMargins(shards, plan.objective, view, layout, unread)
            for view, layout in enumerate(views)
        ]
        evals: list[Margins] = []
        for number, ((sample, bins), rows) in enumerate(
            zip(self.evals, self.eval_rows, strict=True), 1
        ):
            if rows is None:
                evals.append(PredictionCache(bins, start_margin(plan, sample), workers))
            else:
                own = Shards(rows, plan.objective)
                unread = _move_metrics(plan, number, own, sample)
                evals.append(ClusterMargins(own, plan.objective, -1, bins, unread))
        if self.is_last_use:
            cluster.keep_only([])
        grower = ClusterGrower(plan, self.encoding.features, views, shards, rng, self.searchers)
        return FitRows(grower, permutations, evals)


def _move_metrics(
    plan: TrainingPlan, number: int, shards: Shards, sample: Dataset
) -> Floats | None:
    """Have the workers measure what they can. If that is all, return a stand-in for the margin."""
    n_sampled = sample.table.n_rows
    if not (others := plan.monitor.measure_elsewhere(number, partial(measure, shards))):
        return np.zeros((len(plan.bias), n_sampled))
    if n_sampled < shards.n_rows:
        rows = f"eval_set {number - 1}" if number else "the training rows"
        warn(
            f"{', '.join(others)} cannot be summed across workers, so for {rows} it is measured "
            f"on a sample of {n_sampled:,} of the {shards.n_rows:,}"
        )
    return None
