"""Intervals for a paired difference between two learners."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from ternplug.comparison.tuning import INTERVAL_CONFIDENCE

Verdict = Literal["better", "worse", "no measurable difference"]


class Interval(NamedTuple):
    """A mean difference and its 95% interval. The ends are NaN where none can be given."""

    mean: float
    low: float
    high: float

    def verdict(self, higher_is_better: bool = False) -> Verdict:
        """Return "better" or "worse" only if the interval leaves out zero."""
        if self.low > 0 or self.high < 0:
            return "better" if (self.mean > 0) == higher_is_better else "worse"
        return "no measurable difference"


def corrected_resampled_t(differences: ArrayLike, test_to_train: float) -> Interval:
    """Return the interval of Nadeau and Bengio (2003), from one difference per fold.

    Folds share training rows, so their differences are not independent. The variance of the mean
    is taken as `(1 / folds + test_to_train) * variance`, where `test_to_train` is the ratio of
    test rows to training rows: 1/4 for five folds, however often they are repeated.
    """
    values = np.asarray(differences, np.float64)
    if len(values) < 2:
        return Interval(float(values.mean()) if len(values) else np.nan, np.nan, np.nan)
    variance = (1 / len(values) + test_to_train) * values.var(ddof=1)
    return _t_interval(values.mean(), variance, len(values) - 1)


def single_split_interval(
    difference: float, jackknifed: ArrayLike, seed_variance: float, n_seed_pairs: int
) -> Interval:
    """Return the interval on one test set, where both its rows and the seed are sources of noise.

    `jackknifed` is the difference again with each block of test rows left out in turn.
    `seed_variance` is what seeds add to `difference`, as estimated from `n_seed_pairs` refits.
    """
    values = np.asarray(jackknifed, np.float64)
    if len(values) < 2:
        return Interval(difference, np.nan, np.nan)
    row_variance = (len(values) - 1) * values.var()
    variance = row_variance + seed_variance
    if variance == 0:
        return Interval(difference, difference, difference)
    # Welch and Satterthwaite give the degrees of freedom for a sum of two estimated variances.
    spread = row_variance**2 / (len(values) - 1) + seed_variance**2 / n_seed_pairs
    return _t_interval(difference, variance, variance**2 / spread)


def _t_interval(mean: float, variance: float, degrees_of_freedom: float) -> Interval:
    margin = stats.t.ppf((1 + INTERVAL_CONFIDENCE) / 2, degrees_of_freedom) * np.sqrt(variance)
    return Interval(float(mean), float(mean - margin), float(mean + margin))
