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
from ternplug.encoding.new_categories import are_enough_unseen
from ternplug.encoding.sharing import to_effective_rows
from ternplug.encoding.tuning import STATISTIC_FOLDS
from ternplug.model.conditions import Projection
from ternplug.plan import TrainingPlan

_WHOLE_ROWS = Unit(largest=1.0, size=1.0)


class TrainingBins(NamedTuple):
    """What a partition's training rows have that new rows with the same values would not.

    `reads_as_new` marks, by column, the rows that are read as if their category were new.
    `statistics` holds the rows' bins for each feature, under each permutation.
    """

    reads_as_new: Mapping[int, Mask]
    statistics: list[list[Bins]]


class Statistics(NamedTuple):
    """The fitted statistics, with a future of the `TrainingBins` of each partition."""

    features: list[Feature]
    columns_read_as_new: list[int]
    bins: Sequence[Future]


def tally_statistics(
    plan: TrainingPlan, design: EncodingDesign, guards: Guards, sample: Dataset, rows: Partitions
) -> Statistics:
    """Fit each projection's statistics on all the rows, and bin the rows on the workers."""
    cluster = rows.cluster
    rule = _FoldRule.of(plan, guards, sample, rows.n_rows)
    copies = cluster.constant(None)
    if _has_copies(sample, guards):
        copies = cluster.reduce(Tally.merged, rows.map(_count_copies))
    folds = rows.map(_assign_folds, cluster.constant(rule), copies)
    max_weight = float(rule.weigh(sample.targets.weights).max())
    recipe = cluster.constant(CellRecipe.of(plan.encoding, sample.table, max_weight, rows.n_rows))
    fitted = []
    for projection, credit in design.projections:
        tally = cluster.reduce(Tally.merged, rows.map(partial(_tally, projection), folds, recipe))
        fitted.append(cluster.submit(partial(_fit, projection, credit), recipe, tally))
        cluster.release([tally])
    projections = [projection for projection, _ in design.projections]
    bins = rows.map(partial(_look_up, projections), folds, *fitted)
    found = cluster.gather(cluster.submit(_features, each) for each in fitted)
    features = [feature for of_projection in found for feature in of_projection]
    return Statistics(features, list(rule.chances), bins)


@dataclass(frozen=True, eq=False)
class _FoldRule:
    """What a worker needs in order to give its rows their folds and weights."""

    seed: int
    prepare: Callable[[Targets], Targets]
    weigh: Callable[[Floats], Floats]
    # A row reads as new with a chance that is given by column, and then by key.
    chances: Mapping[int, pd.Series]
    # One column may group the rows, though the user did not say so. See `Guards.own_sharing`.
    grouping: int | None

    @classmethod
    def of(cls, plan: TrainingPlan, guards: Guards, sample: Dataset, n_rows: int) -> Self:
        chances = {}
        for column, chance in guards.chances.items():
            values = sample.table.categories(column)
            if are_enough_unseen((chance.clip(0, 1) * values.counts()).sum(), n_rows):
                chances[column] = pd.Series(chance, values.keys).groupby(level=0).first()
        return cls(
            seed=plan.seed,
            prepare=plan.prepare,
            weigh=to_effective_rows(sample.targets.weights),
            chances=chances,
            grouping=next(iter(guards.own_sharing), None),
        )


class _RowFolds(NamedTuple):
    """A partition's rows, as statistics read them."""

    targets: Targets
    # A row with a weight counts as 1, which it shares with its copies.
    counts: Floats
    weights: Floats
    folds: Bytes
    # The projections that hold the grouping column use these folds instead.
    own_folds: Mapping[int, Bytes]
    reads_as_new: Mapping[int, Mask]

    def parts(self, projection: Projection, rows: Dataset) -> list[Keys]:
        """Return each row's key in each column, and then its fold, as `Tally.parts` has them."""
        folds, is_new = self.folds, np.zeros(len(self.folds), np.bool_)
        for column in projection.categorical:
            folds = self.own_folds.get(column, folds)
            is_new |= self.reads_as_new.get(column, False)
        return [
            *(_keys(rows, at) for at in projection.categorical),
            folds + STATISTIC_FOLDS * is_new,
        ]


def _has_copies(sample: Dataset, guards: Guards) -> bool:
    """Return whether most sampled rows that repeat another are copies, and not alike by chance."""
    if (groups := guards.finest_groups) is None:
        return False
    n_copies, n_alike = (len(each) - len(pd.unique(each)) for each in (groups, _row_hashes(sample)))
    return 2 * n_copies > n_alike


def _row_hashes(rows: Dataset) -> Keys:
    """Return a hash of each row's values and target."""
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
    return Tally.of([_row_hashes(rows)], [(_WHOLE_ROWS, np.sign(rows.targets.weights))])


def _assign_folds(place: Place, rows: Dataset, rule: _FoldRule, copies: Tally | None) -> _RowFolds:
    """Draw each row's fold and whether it reads as new, alike for all the copies of a row."""
    units, counts = place.positions, np.sign(rows.targets.weights)
    if copies is not None:
        units = _row_hashes(rows)
        counts /= copies.sums[0, find_cells(copies.ids, [units])].clip(min=1)

    def folds_of(keys: Keys) -> Bytes:
        return (STATISTIC_FOLDS * draws(keys, rule.seed + 1)).astype(np.uint8)

    folds, own_folds = folds_of(units), {}
    if rule.grouping is not None:
        folds, own_folds = folds_of(_keys(rows, rule.grouping)), {rule.grouping: folds}
    reads_as_new = {
        at: draws(units, rule.seed + 2 + at) < chances.reindex(_keys(rows, at)).to_numpy()
        for at, chances in rule.chances.items()
    }
    weights = counts * rule.weigh(rows.targets.weights)
    targets = rule.prepare(rows.targets)
    return _RowFolds(targets, counts, weights, folds, own_folds, reads_as_new)


def _tally(
    projection: Projection, _: Place, rows: Dataset, folds: _RowFolds, recipe: CellRecipe
) -> Tally:
    return recipe.tally(folds.parts(projection, rows), folds.counts, folds.weights, folds.targets)


def _fit(
    projection: Projection, credit: tuple[float, ...], recipe: CellRecipe, tally: Tally
) -> FittedCells:
    return recipe.fit(projection, credit, tally)


def _features(fitted: FittedCells) -> list[Feature]:
    return fitted.features


def _look_up(
    projections: list[Projection], _: Place, rows: Dataset, folds: _RowFolds, *fitted: FittedCells
) -> TrainingBins:
    """Return a partition's bins of every statistic, which are those of its rows' cells."""
    statistics = []
    for projection, of_cells in zip(projections, fitted, strict=True):
        cells = find_cells(of_cells.ids, folds.parts(projection, rows))
        statistics += [[bins[cells]] for bins in of_cells.bins]
    return TrainingBins(folds.reads_as_new, statistics)
