"""Turning each partition's rows into bins, on the worker that holds the partition."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from dask.sizeof import sizeof

from ternplug.arrays import Floats, Ints
from ternplug.backends.dask import survey
from ternplug.backends.dask.partitions import Partitions, Place
from ternplug.backends.dask.statistics import Statistics, TrainingBins, tally_statistics
from ternplug.backends.dask.tasks import LostRowsError
from ternplug.boosting.rows import generators, margin_of
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset, Targets
from ternplug.encoding.binned import BinnedRows
from ternplug.encoding.encoder import (
    BinnedFeature,
    Encoding,
    EncodingDesign,
    choose_design,
    fit_statistics,
    with_unseen_rows,
    without_unseen_bin,
)
from ternplug.encoding.features import Feature
from ternplug.model.ensemble import Ensemble
from ternplug.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class BinnedPart:
    """All that boosting needs of some rows. Their bins are dense."""

    # The rows have one view of their bins for each permutation.
    views: list[BinnedRows]
    targets: Targets
    # The margins `(outputs, rows)` are those before the first tree.
    margin: Floats

    def take(self, rows: Ints | slice) -> Self:
        return self.joined([self], [rows])

    @classmethod
    def joined(cls, parts: Sequence[Self], cuts: Sequence[Ints | slice]) -> Self:
        """Return the rows that `cuts` selects from each part, one part after another."""

        def join(arrays: list[np.ndarray], axis: int) -> np.ndarray:
            pairs = zip(arrays, cuts, strict=True)
            pieces = [array[:, rows] if axis else array[rows] for array, rows in pairs]
            return np.ascontiguousarray(np.concatenate(pieces, axis))

        narrow = join([part.views[0].narrow for part in parts], axis=1)
        wide = join([part.views[0].wide for part in parts], axis=1)
        row_starts = np.zeros(1, np.int64)
        views = [
            replace(view, narrow=narrow, wide=wide, row_starts=row_starts)
            for view in parts[0].views
        ]
        values = join([part.targets.values for part in parts], axis=0)
        weights = join([part.targets.weights for part in parts], axis=0)
        return cls(views, Targets(values, weights), join([part.margin for part in parts], axis=1))


def bin_training_rows(
    plan: TrainingPlan, sample: Dataset, rows: Partitions, workers: Workers
) -> tuple[Encoding, Partitions]:
    """Return the fitted encoding, and the training rows as partitions of `BinnedPart`.

    The encoding has every permutation's layout, but no rows.
    """
    cluster, checksums = rows.cluster, _checksums(rows)
    rng, _ = generators(plan)
    design = choose_design(plan.encoding, sample, rng, workers)
    if design.guards is None or rows.is_sample_whole:
        statistics, n_views = (
            _statistics_from_sample(plan, design, sample, rows, workers),
            design.n_views,
        )
    else:
        statistics, n_views = tally_statistics(plan, design, design.guards, sample, rows), 1
    columns = [each.feature for each in design.columns]
    binner = _Binner(
        features=columns,
        n_views=n_views,
        prepare=plan.prepare,
        bias=plan.bias,
        start=plan.start,
        checksums=checksums,
    )
    binned = rows.mapped(_bin, cluster.constant(binner), statistics.bins)
    layout = cluster.result(cluster.submit(_without_rows, binned.futures[0]))
    columns = [without_unseen_bin(each, statistics.columns_read_as_new) for each in columns]
    groups = None if design.guards is None else design.guards.finest_groups
    return Encoding((*columns, *statistics.features), layout, groups), binned


def bin_eval_rows(
    plan: TrainingPlan, encoding: Encoding, prepare: Callable[[Targets], Targets], rows: Partitions
) -> Partitions:
    """Return an eval set as partitions of `BinnedPart`, with `prepare` applied to its targets."""
    binner = _Binner(
        features=encoding.features,
        n_views=1,
        prepare=prepare,
        bias=plan.bias,
        start=plan.start,
        checksums=_checksums(rows),
    )
    no_training_bins = TrainingBins(reads_as_new={}, statistics=[])
    return rows.mapped(_bin, rows.cluster.constant(binner), rows.cluster.constant(no_training_bins))


def _statistics_from_sample(
    plan: TrainingPlan, design: EncodingDesign, sample: Dataset, rows: Partitions, workers: Workers
) -> Statistics:
    """Compute the statistics on the client, as a fit in memory does.

    This is for a sample that is the whole table, or for an encoding that has no statistics.
    """
    fitted = fit_statistics(design, plan.encoding, sample.table, workers)
    bins = [
        TrainingBins(
            {column: is_new[place.in_sample] for column, is_new in design.unseen_rows.items()},
            [[view[place.in_sample] for view in each.bins] for each in fitted],
        )
        for place in rows.places()
    ]
    features = [each.feature for each in fitted]
    return Statistics(features, list(design.unseen_rows), list(map(rows.cluster.constant, bins)))


@dataclass(frozen=True, eq=False)
class _Binner:
    """What a worker needs in order to bin a partition."""

    # A row's own values decide its bins in these features.
    features: Sequence[Feature]
    n_views: int
    prepare: Callable[[Targets], Targets]
    bias: Floats
    start: Ensemble | None
    # Each partition must match its checksum, in case Dask has computed it again.
    checksums: list[int]


def _checksums(rows: Partitions) -> list[int]:
    return rows.cluster.gather(rows.map(survey.checksum))


def _bin(place: Place, rows: Dataset, binner: _Binner, given: TrainingBins) -> BinnedPart:
    if survey.checksum(place, rows) != binner.checksums[place.number]:
        raise LostRowsError(
            f"the rows from {place.first_row:,} on have come back with other values or in another "
            "order, as after a shuffle or a random draw without a seed"
        )
    binned = (BinnedFeature(feature, [feature.bins(rows.table)]) for feature in binner.features)
    bins = [with_unseen_rows(each, given.reads_as_new).bins for each in binned]
    bins += [list(by_permutation) for by_permutation in given.statistics]
    views = BinnedRows.gather(bins, place.n_rows, binner.n_views, Workers())
    margin = margin_of(rows, binner.bias, binner.start, n_threads=1)
    return BinnedPart(views, binner.prepare(rows.targets), margin)


def _without_rows(part: BinnedPart) -> list[BinnedRows]:
    return part.take(slice(0)).views


@sizeof.register(BinnedPart)
def _size_of_binned_part(part: BinnedPart) -> int:
    bins, targets = part.views[0], part.targets
    return sizeof([bins.narrow, bins.wide, targets.values, targets.weights, part.margin])
