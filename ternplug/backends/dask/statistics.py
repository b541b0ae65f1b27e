"""The training rows' statistics, in a table that is larger than its sample.

The sample has shown which combinations to use and which guards are needed. Here every row gets its
fold, by its position or its group, and the statistics come from exact sums over all of them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from distributed import Future

from ternplug.arrays import Bins, Bytes, Floats, Keys, Mask
from ternplug.backends.dask.cells import CellRecipe, FittedCells, Tally, find_cells
from ternplug.backends.dask.partitions import Partitions, Place, Unit, draws
from ternplug.data.table import Categories, Dataset, Targets
from ternplug.encoding.encoder import EncodingDesign
from ternplug.encoding.features import Feature
from ternplug.encoding.guards import Guards
from ternplug.encoding.newcomers import are_enough
from ternplug.encoding.schemes import N_FOLDS
from ternplug.encoding.sharing import to_effective_rows
from ternplug.model.conditions import Projection
from ternplug.plan import TrainingPlan

_ONE = Unit(1.0, 1.0)


class TrainingBins(NamedTuple):
    """What a partition's training rows have, that new rows with their values would not."""

    newcomers: Mapping[int, Mask]
    statistics: list[list[Bins]]  # for each feature, under each permutation


class Statistics(NamedTuple):
    features: list[Feature]
    newcomer_columns: list[int]
    bins: Sequence[Future]  # the `TrainingBins` of each partition


def tally_statistics(
    plan: TrainingPlan, design: EncodingDesign, guards: Guards, sample: Dataset, rows: Partitions
) -> Statistics:
    cluster, rule = rows.cluster, _FoldRule.of(plan, guards, sample, rows.n_rows)
    copies = cluster.constant(None)
    if _has_copies(sample, guards):
        copies = cluster.reduce(Tally.merged, rows.map(_count_copies))
    dealt = rows.map(_deal, cluster.constant(rule), copies)
    most_weight = float(rule.weigh(sample.targets.weights).max())
    recipe = cluster.constant(CellRecipe.of(plan.encoding, sample.table, most_weight, rows.n_rows))
    fitted = []
    for projection, credit in design.projections:
        tally = cluster.reduce(Tally.merged, rows.map(partial(_tally, projection), dealt, recipe))
        fitted.append(cluster.submit(partial(_fit, projection, credit), recipe, tally))
        cluster.release([tally])
    projections = [projection for projection, _ in design.projections]
    bins = rows.map(partial(_look_up, projections), dealt, *fitted)
    found = cluster.gather(cluster.submit(_features, each) for each in fitted)
    return Statistics([feature for own in found for feature in own], list(rule.chances), bins)


@dataclass(frozen=True, eq=False)
class _FoldRule:
    seed: int
    prepare: Callable[[Targets], Targets]
    weigh: Callable[[Floats], Floats]
    chances: Mapping[int, pd.Series]  # by column and key, to read as new
    grouping: int | None  # see `Guards.own_sharing`

    @classmethod
    def of(cls, plan: TrainingPlan, guards: Guards, sample: Dataset, n_rows: int) -> Self:
        chances = {}
        for column, chance in guards.chances.items():
            values = sample.table.categories(column)
            if are_enough((chance.clip(0, 1) * values.counts()).sum(), n_rows):
                chances[column] = pd.Series(chance, values.keys).groupby(level=0).first()
        weigh, grouping = to_effective_rows(sample.targets.weights), [*guards.own_sharing, None][0]
        return cls(plan.seed, plan.prepare, weigh, chances, grouping)


class _RowFolds(NamedTuple):
    """A partition's rows, as statistics read them."""

    targets: Targets
    counts: Floats  # 1 for a row with a weight, shared among its copies
    weights: Floats
    folds: Bytes
    own_folds: Mapping[int, Bytes]  # for the projections that hold the grouping column
    newcomers: Mapping[int, Mask]

    def parts(self, projection: Projection, rows: Dataset) -> list[Keys]:
        """See `Tally.parts`."""
        folds, is_new = self.folds, np.zeros(len(self.folds), np.bool_)
        for column in projection.categorical:
            folds = self.own_folds.get(column, folds)
            is_new |= self.newcomers.get(column, False)
        return [*(_keys(rows, at) for at in projection.categorical), folds + N_FOLDS * is_new]


def _has_copies(sample: Dataset, guards: Guards) -> bool:
    """Whether most of the sample's rows that repeat another are copies, and not alike by chance."""
    if (groups := guards.finest_groups) is None:
        return False
    n_copies, n_alike = (len(each) - len(pd.unique(each)) for each in (groups, _contents(sample)))
    return 2 * n_copies > n_alike


def _contents(rows: Dataset) -> Keys:
    """A hash of each row's values and target."""
    table = rows.table
    columns = [
        _keys(rows, at) if isinstance(values, Categories) else table.numbers(at)
        for at, values in enumerate(table.columns)
    ]
    frame = pd.DataFrame(dict(enumerate([*columns, *np.atleast_2d(rows.targets.values.T)])))
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)


def _keys(rows: Dataset, column: int) -> Keys:
    values = rows.table.categories(column)
    return values.keys[values.codes]


def _count_copies(_: Place, rows: Dataset) -> Tally:
    return Tally.of([_contents(rows)], [(_ONE, np.sign(rows.targets.weights))])


def _deal(place: Place, rows: Dataset, rule: _FoldRule, copies: Tally | None) -> _RowFolds:
    units, counts = place.positions, np.sign(rows.targets.weights)
    if copies is not None:
        units = _contents(rows)
        counts /= copies.sums[0, find_cells(copies.ids, [units])].clip(min=1)

    def folds_of(keys: Keys) -> Bytes:
        return (N_FOLDS * draws(keys, rule.seed + 1)).astype(np.uint8)

    folds, own_folds = folds_of(units), {}
    if rule.grouping is not None:
        folds, own_folds = folds_of(_keys(rows, rule.grouping)), {rule.grouping: folds}
    newcomers = {
        at: draws(units, rule.seed + 2 + at) < chances.reindex(_keys(rows, at)).to_numpy()
        for at, chances in rule.chances.items()
    }
    weights = counts * rule.weigh(rows.targets.weights)
    return _RowFolds(rule.prepare(rows.targets), counts, weights, folds, own_folds, newcomers)


def _tally(
    projection: Projection, _: Place, rows: Dataset, dealt: _RowFolds, recipe: CellRecipe
) -> Tally:
    return recipe.tally(dealt.parts(projection, rows), dealt.counts, dealt.weights, dealt.targets)


def _fit(
    projection: Projection, credit: tuple[float, ...], recipe: CellRecipe, tally: Tally
) -> FittedCells:
    return recipe.fit(projection, credit, tally)


def _features(fitted: FittedCells) -> list[Feature]:
    return fitted.features


def _look_up(
    projections: list[Projection], _: Place, rows: Dataset, dealt: _RowFolds, *fitted: FittedCells
) -> TrainingBins:
    statistics = []
    for projection, own in zip(projections, fitted, strict=True):
        cells = find_cells(own.ids, dealt.parts(projection, rows))
        statistics += [[bins[cells]] for bins in own.bins]
    return TrainingBins(dealt.newcomers, statistics)
