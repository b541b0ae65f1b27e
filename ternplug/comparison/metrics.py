"""What is measured on test rows.

Predictions are `(rows, classes)` probabilities, or else have a column for each target. A metric
that some rows leave undefined, such as the AUC of one class, is NaN.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import auc, roc_curve

from ternplug.arrays import Floats, Mask
from ternplug.data.table import Targets


class Scored(NamedTuple):
    """What a model says of some rows."""

    predictions: Floats
    margins: Floats  # (rows, outputs), with the offset

    def take(self, rows: Mask) -> "Scored":
        return Scored(self.predictions[rows], self.margins[rows])


@dataclass(frozen=True)
class ReportedMetric:
    key: str  # in frames and JSON
    title: str
    measure: Callable[[Floats, Targets], float]
    higher_is_better: bool = False
    ideal: float | None = None  # if neither more nor less is better, so that there is no verdict
    reads_margins: bool = False  # in place of predictions
    is_shown: bool = True  # in print and in the report

    def __call__(self, predictions: Floats, targets: Targets) -> float:
        return self.measure(predictions, targets) if targets.total_weight > 0 else np.nan

    def of(self, scored: Scored, targets: Targets) -> float:
        return self(scored.margins if self.reads_margins else scored.predictions, targets)


def mean(values: Floats, targets: Targets) -> float:
    return float(np.average(values, weights=targets.weights))


def _of_true_class(probabilities: Floats, targets: Targets) -> Floats:
    return probabilities[np.arange(len(probabilities)), targets.values.astype(np.intp)]


def _log_loss(probabilities: Floats, targets: Targets) -> float:
    floor = np.finfo(np.float64).eps
    return mean(-np.log(_of_true_class(probabilities, targets).clip(floor)), targets)


def _brier(probabilities: Floats, targets: Targets) -> float:
    """Summed over the classes; for two, that of the second alone, as is the custom."""
    squares = (probabilities**2).sum(axis=1) - 2 * _of_true_class(probabilities, targets) + 1
    return mean(squares, targets) / (2 if probabilities.shape[1] == 2 else 1)


def _over_roc_curves(
    figure: Callable[[Floats, Floats], float], probabilities: Floats, targets: Targets
) -> float:
    """The mean over classes, each against the rest, of a figure of the ROC curve."""
    present = np.unique(targets.values[targets.weights > 0]).astype(np.intp)
    if len(present) < 2:
        return np.nan
    curves = (
        roc_curve(targets.values == c, probabilities[:, c], sample_weight=targets.weights)[:2]
        for c in (present[1:] if probabilities.shape[1] == 2 else present)
    )
    return float(np.mean([figure(*curve) for curve in curves]))


def _auc(probabilities: Floats, targets: Targets) -> float:
    return _over_roc_curves(auc, probabilities, targets)


def _ks(probabilities: Floats, targets: Targets) -> float:
    return _over_roc_curves(lambda fp, tp: np.abs(tp - fp).max(), probabilities, targets)


def _rmse(values: Floats, targets: Targets) -> float:
    return mean((values[:, 0] - targets.values) ** 2, targets) ** 0.5


def _mae(values: Floats, targets: Targets) -> float:
    return mean(np.abs(values[:, 0] - targets.values), targets)


def variance(targets: Targets) -> float:
    return mean((targets.values - mean(targets.values, targets)) ** 2, targets)


def _r2(values: Floats, targets: Targets) -> float:
    return 1 - _rmse(values, targets) ** 2 / (variance(targets) or np.nan)


# The first of each is the loss. The second stands beside it in print.
CLASSIFICATION = (
    ReportedMetric("loss", "log loss", _log_loss),
    ReportedMetric("auc", "AUC", _auc, higher_is_better=True),
    ReportedMetric("ks", "KS", _ks, higher_is_better=True),
    ReportedMetric("brier", "Brier score", _brier),
)
REGRESSION = (
    ReportedMetric("loss", "RMSE", _rmse),
    ReportedMetric("r2", "R²", _r2, higher_is_better=True),
    ReportedMetric("mae", "MAE", _mae),
)
