"""Each arm's metrics on each fold, and the paired differences between arms."""

from collections.abc import Sequence

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.comparison.folds import FoldDesign
from ternplug.comparison.intervals import Interval, corrected_resampled_t, single_split_interval
from ternplug.comparison.running import FoldResult
from ternplug.comparison.sample import ComparedRows
from ternplug.evaluation.metrics import ModelOutput, ReportedMetric


class Scores:
    """One metric, on all test rows or on a subgroup of them. Arrays are `(repeats * folds,)`."""

    def __init__(
        self,
        sample: ComparedRows,
        design: FoldDesign,
        results: Sequence[FoldResult],
        metric: ReportedMetric,
        subgroup: str | None = None,
    ) -> None:
        self.metric = metric
        self._sample, self._design, self._results = sample, design, results
        self._rows = [
            np.ones(len(fold.test), np.bool_) if subgroup is None else result.subgroups[subgroup]
            for fold, result in zip(design.folds, results, strict=True)
        ]
        self.by_arm = {arm: self._of_arm(arm) for arm in results[0].by_arm}

    def mean(self, arm: str) -> float:
        """Return the arm's mean over the folds on which the metric is defined."""
        return _mean(self.by_arm[arm])

    def seed_changes(self, arm: str) -> Floats:
        """Return the metric's change in each refit of "host" or "binary" with another seed."""
        changes = np.array(
            [
                self._measure(index, output, self._rows[index]) - self.by_arm[arm][index]
                for index, result in enumerate(self._results)
                for output in result.reseeded.get(arm, ())
            ]
        )
        return changes[np.isfinite(changes)]

    def seed_spread(self, arm: str) -> float:
        """Return the root mean square gap between two fits that differ only in their seed."""
        return _mean(self.seed_changes(arm) ** 2) ** 0.5

    def difference(self, arm: str, baseline: str) -> Interval:
        """Return the arm's metric less the baseline's, with its interval."""
        design = self._design
        differences = self.by_arm[arm] - self.by_arm[baseline]
        if design.blocks is not None:
            return self._on_one_test_set(arm, baseline, _mean(differences))
        if not design.reshuffles:
            # Repeats on the same test rows are no new evidence about other rows.
            differences = differences.reshape(design.n_repeats, -1).mean(axis=0)
        return corrected_resampled_t(differences[np.isfinite(differences)], design.test_to_train)

    def _on_one_test_set(self, arm: str, baseline: str, difference: float) -> Interval:
        """Return the interval from a jackknife over blocks of test rows, and from the seeds."""
        blocks = self._design.blocks
        assert blocks is not None
        kept = [blocks != block for block in np.unique(blocks)]
        jackknifed = [_mean(self._of_arm(arm, k) - self._of_arm(baseline, k)) for k in kept]
        # Each arm is taken to be as noisy as the refitted arm of its own learner.
        learners = ["host" if name.startswith("host") else "binary" for name in (arm, baseline)]
        variance = np.mean([self.seed_spread(learner) ** 2 for learner in learners])
        n_pairs = max(len(self.seed_changes(baseline)), 1)
        return single_split_interval(
            difference, jackknifed, variance / self._design.n_repeats, n_pairs
        )

    def _of_arm(self, arm: str, among: Mask | bool = True) -> Floats:
        """Return the arm's metric on each fold, on only the test rows that `among` selects."""
        return np.array(
            [
                self._measure(index, result.by_arm[arm].output, self._rows[index] & among)
                for index, result in enumerate(self._results)
            ]
        )

    def _measure(self, index: int, output: ModelOutput, rows: Mask) -> float:
        targets = self._sample.targets_at(self._design.folds[index].test[rows])
        try:
            return self.metric.of(output.take(rows), targets)
        except ValueError:  # A host may refuse its metric on a subset, such as one of one class.
            if rows.all():
                raise
            return np.nan


def _mean(values: Floats) -> float:
    """Return the mean of the finite values, or NaN if there are none."""
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else np.nan
