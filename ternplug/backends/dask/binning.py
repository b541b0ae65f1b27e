"""Each partition's rows as bins, made where the partition is."""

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
    with_newcomers,
    without_unseen_bin,
)
from ternplug.encoding.features import Feature
from ternplug.model.ensemble import Ensemble
from ternplug.plan import TrainingPlan


@dataclass(frozen=True, eq=False)
class BinnedPart:
    """All that boosting needs of some rows. Their bins are dense."""

    views: list[BinnedRows]  # under each permutation
    targets: Targets
    margin: Floats  # before the first tree

    def take(self, rows: Ints | slice) -> Self:
        return self.joined([self], [rows])

    @classmethod
    def joined(cls, parts: Sequence[Self], cuts: Sequence[Ints | slice]) -> Self:
        """Some rows of each, one after another."""

        def join(array_of: Callable[[Self], np.ndarray], axis: int) -> np.ndarray:
            pairs = zip(map(array_of, parts), cuts, strict=True)
            pieces = [array[:, rows] if axis else array[rows] for array, rows in pairs]
            return np.ascontiguousarray(np.concatenate(pieces, axis))

        narrow, wide = join(lambda p: p.views[0].narrow, 1), join(lambda p: p.views[0].wide, 1)
        dense = {"narrow": narrow, "wide": wide, "row_starts": np.zeros(1, np.int64)}
        targets = Targets(join(lambda p: p.targets.values, 0), join(lambda p: p.targets.weights, 0))
        views = [replace(view, **dense) for view in parts[0].views]
        return cls(views, targets, join(lambda p: p.margin, 1))


def bin_training_rows(
    plan: TrainingPlan, sample: Dataset, rows: Partitions, workers: Workers
) -> tuple[Encoding, Partitions]:
    """The encoding has every permutation's layout, but no rows."""
    cluster, checksums = rows.cluster, _checksums(rows)
    design = choose_design(plan.encoding, sample, generators(plan)[0], workers)
    if design.guards is None or rows.is_sample_whole:
        statistics, n_views = _from_sample(plan, design, sample, rows, workers), design.n_views
    else:
        statistics, n_views = tally_statistics(plan, design, design.guards, sample, rows), 1
    columns = [each.feature for each in design.columns]
    binner = cluster.constant(
        _Binner(columns, n_views, plan.prepare, plan.bias, plan.start, checksums)
    )
    binned = rows.mapped(_bin, binner, statistics.bins)
    layout = cluster.result(cluster.submit(_without_rows, binned.futures[0]))
    columns = [without_unseen_bin(each, statistics.newcomer_columns) for each in columns]
    groups = None if design.guards is None else design.guards.finest_groups
    return Encoding((*columns, *statistics.features), layout, groups), binned


def bin_eval_rows(
    plan: TrainingPlan, encoding: Encoding, prepare: Callable[[Targets], Targets], rows: Partitions
) -> Partitions:
    binner = _Binner(encoding.features, 1, prepare, plan.bias, plan.start, _checksums(rows))
    return rows.mapped(_bin, *map(rows.cluster.constant, (binner, TrainingBins({}, []))))


def _from_sample(
    plan: TrainingPlan, design: EncodingDesign, sample: Dataset, rows: Partitions, workers: Workers
) -> Statistics:
    """If the sample is the whole table, its statistics are the very ones of a fit in memory."""
    fitted = fit_statistics(design, plan.encoding, sample.table, workers)
    bins = [
        TrainingBins(
            {column: is_new[place.in_sample] for column, is_new in design.newcomers.items()},
            [[view[place.in_sample] for view in each.bins] for each in fitted],
        )
        for place in rows.places()
    ]
    features = [each.feature for each in fitted]
    return Statistics(features, list(design.newcomers), list(map(rows.cluster.constant, bins)))


@dataclass(frozen=True, eq=False)
class _Binner:
    features: Sequence[Feature]  # those that the rows' own values decide
    n_views: int
    prepare: Callable[[Targets], Targets]
    bias: Floats
    start: Ensemble | None
    checksums: list[int]  # of each partition


def _checksums(rows: Partitions) -> list[int]:
    return rows.cluster.gather(rows.map(survey.checksum))


def _bin(place: Place, rows: Dataset, binner: _Binner, given: TrainingBins) -> BinnedPart:
    if survey.checksum(place, rows) != binner.checksums[place.number]:
        raise LostRowsError(
            f"the rows from {place.first_row:,} on have come back with other values or in another "
            "order, as after a shuffle or a random draw without a seed"
        )
    own = (BinnedFeature(feature, [feature.bins(rows.table)]) for feature in binner.features)
    bins = [with_newcomers(each, given.newcomers).bins for each in own]
    views = BinnedRows.gather([*bins, *map(list, given.statistics)], place.n_rows, binner.n_views)
    margin = margin_of(rows, binner.bias, binner.start, n_threads=1)
    return BinnedPart(views, binner.prepare(rows.targets), margin)


def _without_rows(part: BinnedPart) -> list[BinnedRows]:
    return part.take(slice(0)).views


@sizeof.register(BinnedPart)
def _size_of_binned_part(part: BinnedPart) -> int:
    bins, targets = part.views[0], part.targets
    return sizeof([bins.narrow, bins.wide, targets.values, targets.weights, part.margin])
