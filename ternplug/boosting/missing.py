"""Reading a missing number as its column's median, where training had too few to learn from.

The hosts send such values to one end of the column's range, where they get its most extreme score.
"""

import math
from dataclasses import replace

import numpy as np

from ternplug.arrays import Floats, Ints, Numbers
from ternplug.boosting.rows import TrainingSet
from ternplug.boosting.tuning import (
    FEW_MISSING_ROWS,
    FEW_MISSING_SHARE,
    INFORMATIVE_MISSING_ERRORS,
    MEDIAN_SAMPLE_ROWS,
    MIN_INFORMATIVE_MISSING_ROWS,
)
from ternplug.data.sparse import SparseNumbers
from ternplug.data.table import Table
from ternplug.encoding.features import ColumnFeature, NumericFeature
from ternplug.model.ensemble import Ensemble
from ternplug.model.missing_levels import Fill, add_missing_levels
from ternplug.plan import TrainingPlan
from ternplug.support.caching import cached_property


def with_fills(plan: TrainingPlan, train: TrainingSet) -> TrainingPlan:
    """Return the plan with a `fill` for each numeric column that is seldom or never missing."""
    analysis = _MissingValueAnalysis(plan, train)

    def filled(feature: ColumnFeature) -> ColumnFeature:
        if not isinstance(feature, NumericFeature):
            return feature
        feature = analysis.away_from_infinity(feature)
        if feature.fill is not None or analysis.can_learn_missing(feature):
            return feature
        return feature.filled(
            analysis.median(feature.column), plan.encoding.routes_missing_by_split
        )

    features = tuple(map(filled, plan.encoding.features))
    return replace(plan, encoding=replace(plan.encoding, features=features))


def correct_for_fills(ensemble: Ensemble, plan: TrainingPlan, table: Table) -> Ensemble:
    """Return a model that scores missing values nearly as their fills.

    Where the host's splits cannot each send a missing value the fill's way, some trees get a
    further level that makes up the difference.
    """
    fills = {
        feature.column: Fill(feature.fill, is_high=feature.missing == "high")
        for feature in plan.encoding.features
        if isinstance(feature, NumericFeature) and feature.fill is not None
    }
    if plan.encoding.routes_missing_by_split or not fills:
        return ensemble
    first_tree = 0 if plan.start is None else len(plan.start.trees)
    return add_missing_levels(ensemble, fills, table, plan.tree.monotone.keys(), first_tree)


class _MissingValueAnalysis:
    """What the training rows tell of each numeric column's missing values."""

    def __init__(self, plan: TrainingPlan, train: TrainingSet) -> None:
        self._plan, self._train, self._table = plan, train, train.rows.table
        self._rows = self._table.sampled_rows(MEDIAN_SAMPLE_ROWS)

    def away_from_infinity(self, feature: NumericFeature) -> NumericFeature:
        """Return the feature with missing values at the high end, if -inf holds the low end."""
        had_missing = self._table.schema.columns[feature.column].had_missing
        is_free = self._plan.start is None and not had_missing
        if is_free and feature.missing == "low" and self._holds(feature.column, -np.inf):
            return replace(feature, missing="high")
        return feature

    def can_learn_missing(self, feature: NumericFeature) -> bool:
        """Return whether the trees should learn for themselves where a missing value goes."""
        plan, table, column = self._plan, self._table, feature.column
        stored = table.columns[column]
        if isinstance(stored, SparseNumbers) and math.isnan(stored.absent):
            return True
        # A model with one direction reads a missing value as an infinity, and cannot part the two.
        infinity = np.inf if feature.missing == "high" else -np.inf
        if not plan.encoding.routes_missing_by_split and self._holds(column, infinity):
            return True
        if not table.schema.columns[column].had_missing:
            return False
        earlier = () if plan.start is None else plan.start.schema.columns
        if column < len(earlier) and earlier[column].had_missing:
            return True  # The trees to continue may have learned from missing values of their own.
        missing_rows = np.flatnonzero(np.isnan(self._values(column)))
        if isinstance(stored, SparseNumbers):
            missing_rows = stored.rows[missing_rows].astype(np.int64)
        # The table may be a sample.
        n_missing = len(missing_rows) * self._train.n_rows / table.n_rows
        if n_missing >= min(FEW_MISSING_ROWS, FEW_MISSING_SHARE * self._train.n_rows):
            return True
        can_tell = len(missing_rows) >= MIN_INFORMATIVE_MISSING_ROWS
        return can_tell and self._are_informative(missing_rows)

    def median(self, column: int) -> float:
        """Return the lower median of a sample of the column, or 0 if all of that is missing."""
        stored = self._table.columns[column]
        if isinstance(stored, SparseNumbers) and 2 * len(stored.rows) < self._table.n_rows:
            return stored.absent
        values = self._table.sampled_numbers(column, self._rows)
        values = values[~np.isnan(values)]
        middle = (len(values) - 1) // 2
        return float(np.partition(values, middle)[middle]) if len(values) else 0.0

    def _holds(self, column: int, infinity: float) -> bool:
        low, high, _ = self._table.extremes(column)
        return infinity == (low if infinity < 0 else high)

    def _values(self, column: int) -> Numbers:
        """Return the numbers that the column stores."""
        stored = self._table.columns[column]
        return stored.values if isinstance(stored, SparseNumbers) else self._table.numbers(column)

    def _are_informative(self, rows: Ints) -> bool:
        """Return whether these rows' mean residual differs clearly from 0, for any output."""
        weights = self._train.targets.weights[rows]
        errors = np.sqrt((weights**2).sum()) * self._residuals.std(axis=1)
        sums = self._residuals[:, rows] @ weights
        return bool((np.abs(sums) > INFORMATIVE_MISSING_ERRORS * errors).any())

    @cached_property
    def _residuals(self) -> Floats:
        """The centred negative gradients `(outputs, rows)`, or for a hook the centred targets."""
        plan, targets = self._plan, self._train.targets
        if plan.objective.is_pure:
            residuals = -plan.objective.unweighted_derivatives(plan.whole_bias, targets).gradient
        else:
            residuals = np.nan_to_num(np.atleast_2d(targets.values.T), posinf=0.0)
        return residuals - residuals.mean(axis=1, keepdims=True)
