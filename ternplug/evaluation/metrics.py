"""The standard metrics that are measured on test rows.

Predictions are `(rows, classes)` probabilities, or else have a column for each target. A metric
that some rows leave undefined, such as the AUC of one class, is NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.metrics import auc, roc_curve

from ternplug.arrays import Floats, Mask
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.model.ensemble import Link
from ternplug.model.links import apply_link, class_probabilities, middle_output
from ternplug.objectives import base


class ModelOutput(NamedTuple):
    """A model's predictions for some rows, and its margins with the rows' offsets added."""

    predictions: Floats
    margins: Floats  # (rows, outputs)

    def take(self, rows: Mask) -> "ModelOutput":
        return ModelOutput(self.predictions[rows], self.margins[rows])


@dataclass(frozen=True)
class ReportedMetric:
    """A metric as a comparison reports it.

    `key` names it in frames and in JSON, and `title` in print and in the report, where it appears
    only if `is_shown`. `measure` takes predictions, or margins if `reads_margins`. A metric has an
    `ideal` value if neither more nor less is better, and then it gets no verdict.
    """

    key: str
    title: str
    measure: Callable[[Floats, Targets], float]
    higher_is_better: bool = False
    ideal: float | None = None
    reads_margins: bool = False
    is_shown: bool = True

    def __call__(self, predictions: Floats, targets: Targets) -> float:
        return self.measure(predictions, targets) if targets.total_weight > 0 else np.nan

    def of(self, output: ModelOutput, targets: Targets) -> float:
        """Evaluate the metric on whichever part of a model's output it reads."""
        return self(output.margins if self.reads_margins else output.predictions, targets)


def mean(values: Floats | Mask, targets: Targets) -> float:
    """Return the mean of the values under the targets' weights."""
    return float(np.average(values, weights=targets.weights))


def _of_true_class(probabilities: Floats, targets: Targets) -> Floats:
    return probabilities[np.arange(len(probabilities)), targets.values.astype(np.intp)]


def _log_loss(probabilities: Floats, targets: Targets) -> float:
    floor = np.finfo(np.float64).eps
    return mean(-np.log(_of_true_class(probabilities, targets).clip(floor)), targets)


def _brier(probabilities: Floats, targets: Targets) -> float:
    """Return the Brier score summed over the classes or, of two, that of the second alone."""
    squares = (probabilities**2).sum(axis=1) - 2 * _of_true_class(probabilities, targets) + 1
    return mean(squares, targets) / (2 if probabilities.shape[1] == 2 else 1)


def _over_roc_curves(
    statistic: Callable[[Floats, Floats], float], probabilities: Floats, targets: Targets
) -> float:
    """Return the mean over the classes, each against the rest, of a statistic of the ROC curve.

    `statistic` takes the false positive rates and the true positive rates.
    """
    present = np.unique(targets.values[targets.weights > 0]).astype(np.intp)
    if len(present) < 2:
        return np.nan
    curves = (
        roc_curve(targets.values == c, probabilities[:, c], sample_weight=targets.weights)[:2]
        for c in (present[1:] if probabilities.shape[1] == 2 else present)
    )
    return float(np.mean([statistic(fpr, tpr) for fpr, tpr in curves]))


def _auc(probabilities: Floats, targets: Targets) -> float:
    return _over_roc_curves(auc, probabilities, targets)


def _ks(probabilities: Floats, targets: Targets) -> float:
    return _over_roc_curves(lambda fpr, tpr: np.abs(tpr - fpr).max(), probabilities, targets)


def _rmse(values: Floats, targets: Targets) -> float:
    return mean((values[:, 0] - targets.values) ** 2, targets) ** 0.5


def _mae(values: Floats, targets: Targets) -> float:
    return mean(np.abs(values[:, 0] - targets.values), targets)


def variance(targets: Targets) -> float:
    """Return the weighted variance of the targets."""
    return mean((targets.values - mean(targets.values, targets)) ** 2, targets)


def _r2(values: Floats, targets: Targets) -> float:
    return 1 - _rmse(values, targets) ** 2 / (variance(targets) or np.nan)


# The first metric of each task is its loss. The second is printed beside it.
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


def on_margins(key: str, metric: base.Metric) -> ReportedMetric:
    """Wrap a training metric, which reads margins, for the report."""

    def measure(margins: Floats, targets: Targets) -> float:
        return float(metric.evaluate(np.ascontiguousarray(margins.T), targets, Workers()))

    return ReportedMetric(
        key=key,
        title=metric.name,
        measure=measure,
        higher_is_better=metric.higher_is_better,
        ideal=metric.ideal,
        reads_margins=True,
    )


def averaged(metric: ReportedMetric, are_labels: bool) -> ReportedMetric:
    """Return the metric as a mean over those of several targets for which it is defined."""

    def measure(predictions: Floats, targets: Targets) -> float:
        columns = (np.column_stack([1 - p, p]) if are_labels else p[:, None] for p in predictions.T)
        figures = np.array([metric(own, targets.of_output(k)) for k, own in enumerate(columns)])
        return float(np.nanmean(figures)) if np.isfinite(figures).any() else np.nan

    return replace(metric, measure=measure)


def model_output(
    link: Link, margins: Floats, targets: Targets, quantiles: Sequence[float], *, has_classes: bool
) -> ModelOutput:
    """Return the predictions that the standard metrics read: of several quantiles, the middle."""
    if has_classes:
        # One-against-all probabilities need not sum to 1, but log loss needs them to.
        probabilities = class_probabilities(link, margins)
        return ModelOutput(probabilities / probabilities.sum(axis=1, keepdims=True), margins)
    middle = middle_output(quantiles)
    central = slice(None) if targets.values.ndim > 1 else slice(middle, middle + 1)
    return ModelOutput(apply_link(link, margins)[:, central], margins)
