"""CatBoost's overfitting detectors that test a p-value.

Each is a callback that returns True when training should stop.
"""

from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Floats
from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import History

# CatBoost's `IncToDec` discounts a rise by `_DECAY` at each stage, and looks `_MEMORY` stages back.
_DECAY = 0.99
_MEMORY = 2000
_TINY = 1e-10  # It guards against a division by zero.


@dataclass(eq=False)
class Detector:
    """A rule that stops once the p-value is below `threshold`, `wait` or more stages past the best.

    It follows `metric` on the eval set that is named `rows`.
    """

    rows: str
    metric: Metric
    threshold: float
    wait: int

    def __call__(self, stage: int, history: History) -> bool:
        sign = 1 if self.metric.higher_is_better else -1
        scores = sign * np.array(history[self.rows][self.metric.name])
        best = int(scores.argmax())
        self.follow(scores)
        return stage - best >= self.wait and self.p_value(scores[best:]) < self.threshold

    def follow(self, scores: Floats) -> None:
        """Take note of the latest stage. `scores` has every stage, and higher is better."""

    def p_value(self, from_best: Floats) -> float:
        """Return the p-value of the scores from the best stage on. A low one means overfitting."""
        raise NotImplementedError


@dataclass(eq=False)
class IncToDec(Detector):
    """A detector that weighs the fall from the best score against the recent rises."""

    _expected_rise: float = field(default=0.0, init=False)

    def follow(self, scores: Floats) -> None:
        recent = scores[: -_MEMORY - 1 : -1]
        rises = (recent[0] - recent) * _DECAY ** np.arange(len(recent))
        self._expected_rise = max(self._expected_rise * _DECAY, rises.max())

    def p_value(self, from_best: Floats) -> float:
        ratio = self._expected_rise / max(from_best[0] - from_best[-1], _TINY)
        return float(np.exp(-0.5 / max(ratio, _TINY)))


class Wilcoxon(Detector):
    """A detector that tests whether the steps since the best score lean one way."""

    def p_value(self, from_best: Floats) -> float:
        # This module is slow to import, and seldom needed.
        from scipy.stats import wilcoxon

        steps = np.diff(from_best)
        return float(wilcoxon(steps, method="approx").pvalue) if steps.any() else 1.0


DETECTORS = {"IncToDec": IncToDec, "Wilcoxon": Wilcoxon}
