"""CatBoost's overfitting detectors that test a p-value. Each is a callback that says "stop"."""

from dataclasses import dataclass, field

import numpy as np

from ternplug.arrays import Floats
from ternplug.objectives.base import Metric
from ternplug.objectives.monitor import History

_DECAY = 0.99
_MEMORY = 2000  # stages
_TINY = 1e-10


@dataclass(eq=False)
class Detector:
    rows: str
    metric: Metric
    threshold: float
    wait: int  # stages after the best

    def __call__(self, stage: int, history: History) -> bool:
        sign = 1 if self.metric.higher_is_better else -1
        scores = sign * np.array(history[self.rows][self.metric.name])
        best = int(scores.argmax())
        self.follow(scores)
        return stage - best >= self.wait and self.p_value(scores[best:]) < self.threshold

    def follow(self, scores: Floats) -> None:
        """Take note of the latest stage."""

    def p_value(self, from_best: Floats) -> float:
        raise NotImplementedError


@dataclass(eq=False)
class IncToDec(Detector):
    """Weighs the fall from the best score against the recent rises."""

    _expected_rise: float = field(default=0.0, init=False)

    def follow(self, scores: Floats) -> None:
        recent = scores[: -_MEMORY - 1 : -1]
        rises = (recent[0] - recent) * _DECAY ** np.arange(len(recent))
        self._expected_rise = max(self._expected_rise * _DECAY, rises.max())

    def p_value(self, from_best: Floats) -> float:
        ratio = self._expected_rise / max(from_best[0] - from_best[-1], _TINY)
        return float(np.exp(-0.5 / max(ratio, _TINY)))


class Wilcoxon(Detector):
    """Tests whether the steps since the best score lean one way."""

    def p_value(self, from_best: Floats) -> float:
        from scipy.stats import wilcoxon  # slow to import, and seldom needed

        steps = np.diff(from_best)
        return float(wilcoxon(steps, method="approx").pvalue) if steps.any() else 1.0


DETECTORS = {"IncToDec": IncToDec, "Wilcoxon": Wilcoxon}
