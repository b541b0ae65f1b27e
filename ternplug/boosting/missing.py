"""Numbers that training cannot teach the trees to miss, which are read as the column's median.

The hosts send them to one end of the column's range, where they get its most extreme score.
"""

import math
from dataclasses import replace

import numpy as np

from ternplug.arrays import Floats, Ints, Numbers
from ternplug.boosting.rows import TrainingSet
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Table
from ternplug.encoding.features import ColumnFeature, NumericFeature
from ternplug.model.ensemble import Ensemble
from ternplug.model.missing_levels import Fill, add_missing_levels
from ternplug.plan import TrainingPlan
from ternplug.support.caching import cached_property

# Missing values are too few to learn from below both of these, unless their targets stand out.
HANDFUL, HANDFUL_SHARE = 50, 0.05
STANDS_OUT, FEWEST_TO_STAND_OUT = 4.0, 10  # standard errors, and rows
_MEDIAN_ROWS = 20_000


def with_fills(plan: TrainingPlan, train: TrainingSet) -> TrainingPlan:
    """Return the plan with a `fill` for each number that is never missing, or hardly ever."""
    survey = _Survey(plan, train)

    def filled(feature: ColumnFeature) -> ColumnFeature:
        if not isinstance(feature, NumericFeature):
            return feature
        feature = survey.away_from_infinity(feature)
        if feature.fill is not None or survey.teaches_missing(feature):
            return feature
        return feature.filled(survey.median(feature.column), plan.encoding.routes_missing_by_split)

    features = tuple(map(filled, plan.encoding.features))
    return replace(plan, encoding=replace(plan.encoding, features=features))


def follow_fills(ensemble: Ensemble, plan: TrainingPlan, table: Table) -> Ensemble:
    """Return a model that comes near its fills, where its splits could not follow them."""
    fills = {
        feature.column: Fill(feature.fill, is_high=feature.missing == "high")
        for feature in plan.encoding.features
        if isinstance(feature, NumericFeature) and feature.fill is not None
    }
    if plan.encoding.routes_missing_by_split or not fills:
        return ensemble
    first_tree = 0 if plan.start is None else len(plan.start.trees)
    return add_missing_levels(ensemble, fills, table, plan.tree.monotone.keys(), first_tree)


class _Survey:
    def __init__(self, plan: TrainingPlan, train: TrainingSet) -> None:
        self._plan, self._train, self._table = plan, train, train.rows.table
        self._rows = self._table.sampled_rows(_MEDIAN_ROWS)

    def away_from_infinity(self, feature: NumericFeature) -> NumericFeature:
        """Return it with missing values high, if they could not be told from its -inf otherwise."""
        had_missing = self._table.schema.columns[feature.column].had_missing
        is_free = self._plan.start is None and not had_missing
        if is_free and feature.missing == "low" and -np.inf in self._values(feature.column):
            return replace(feature, missing="high")
        return feature

    def teaches_missing(self, feature: NumericFeature) -> bool:
        """Whether the trees should learn for themselves where a missing value goes."""
        plan, table, column = self._plan, self._table, feature.column
        stored = table.columns[column]
        if isinstance(stored, SparseNumbers) and math.isnan(stored.absent):
            return True
        values = self._values(column)
        # A model with one direction reads a missing value as an infinity, and cannot part the two.
        infinity = np.inf if feature.missing == "high" else -np.inf
        if not plan.encoding.routes_missing_by_split and infinity in values:
            return True
        if not table.schema.columns[column].had_missing:
            return False
        earlier = () if plan.start is None else plan.start.schema.columns
        if column < len(earlier) and earlier[column].had_missing:
            return True  # The trees to continue may have learned from missing values of their own.
        gaps = np.flatnonzero(np.isnan(values))
        gaps = stored.rows[gaps].astype(np.int64) if isinstance(stored, SparseNumbers) else gaps
        n_missing = len(gaps) * self._train.n_rows / table.n_rows  # The table may be a sample.
        are_few = n_missing < min(HANDFUL, HANDFUL_SHARE * self._train.n_rows)
        return not are_few or (len(gaps) >= FEWEST_TO_STAND_OUT and self._stand_out(gaps))

    def median(self, column: int) -> float:
        stored = self._table.columns[column]
        if isinstance(stored, SparseNumbers) and 2 * len(stored.rows) < self._table.n_rows:
            return stored.absent
        values = self._table.numbers(column)[self._rows]
        values = values[~np.isnan(values)]
        middle = (len(values) - 1) // 2
        return float(np.partition(values, middle)[middle]) if len(values) else 0.0

    def _values(self, column: int) -> Numbers:
        """Return the numbers that the column stores."""
        stored = self._table.columns[column]
        return stored.values if isinstance(stored, SparseNumbers) else self._table.numbers(column)

    def _stand_out(self, rows: Ints) -> bool:
        weights = self._train.targets.weights[rows]
        errors = np.sqrt((weights**2).sum()) * self._descents.std(axis=1)
        return bool((np.abs(self._descents[:, rows] @ weights) > STANDS_OUT * errors).any())

    @cached_property
    def _descents(self) -> Floats:
        """`(outputs, rows)`: what the loss asks of each row, less what it asks of all."""
        plan, targets = self._plan, self._train.targets
        if plan.objective.is_pure:
            descents = -plan.objective.unweighted_derivatives(plan.whole_bias, targets).gradient
        else:
            descents = np.nan_to_num(np.atleast_2d(targets.values.T), posinf=0.0)
        return descents - descents.mean(axis=1, keepdims=True)
