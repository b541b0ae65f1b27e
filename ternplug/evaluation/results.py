"""A model's results on labelled rows, as plain JSON data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ternplug.arrays import Floats
from ternplug.data.table import Table, Targets
from ternplug.evaluation.calibration import calibration
from ternplug.evaluation.drift import drifted_columns
from ternplug.evaluation.metrics import (
    CLASSIFICATION,
    REGRESSION,
    ModelOutput,
    ReportedMetric,
    averaged,
    mean,
    model_output,
    on_margins,
    variance,
)
from ternplug.evaluation.tuning import MAX_CONFUSION_CLASSES
from ternplug.model.calibration import weighted_quantile
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import likeliest_classes, uncrossed
from ternplug.objectives.criteria import Criteria

Results = dict[str, Any]


class LabelledRows(NamedTuple):
    """Rows with their targets and a model's margins. Classes are numbered as the model's are."""

    table: Table
    targets: Targets
    margins: Floats  # (rows, outputs), with any offsets.
    offsets: Floats | None = None


def evaluate(
    ensemble: Ensemble, rows: LabelledRows, criteria: Criteria, levels: Sequence[float]
) -> Results:
    """Return the task's metrics beside a constant's, and the tables that suit the model.

    `criteria` are the metrics of the model's own loss, and `levels` its quantiles if it has any.
    """
    targets, margins = rows.targets, uncrossed(ensemble.quantiles, rows.margins)
    ours = _output(ensemble, margins, targets, levels)
    constant = _output(ensemble, _constant_margins(ensemble, rows, levels), targets, levels)
    predicts_targets = not {"ndcg", "concordance"} & criteria.keys()
    metrics = [on_margins(key, metric) for key, metric in criteria.items()]
    metrics += _standard_metrics(ensemble, targets) if predicts_targets else ()
    results: Results = {
        "rows": rows.table.n_rows,
        "metrics": [
            {
                "name": metric.title,
                "model": _finite(metric.of(ours, targets)),
                "constant": _finite(metric.of(constant, targets)),
            }
            for metric in metrics
        ],
        "drift": [each._asdict() for each in drifted_columns(ensemble, rows.table)],
        "knows_training_rows": bool(ensemble.profiles),
    }
    if levels:
        shares = np.average(targets.values[:, None] <= margins, axis=0, weights=targets.weights)
        results["calibration"] = {"predicted": list(levels), "observed": shares.tolist()}
    elif predicts_targets:
        bins = calibration(ours.predictions, targets)
        results["calibration"] = {name: bins[name] for name in ("predicted", "observed")}
    if ensemble.classes is not None and len(ensemble.classes) <= MAX_CONFUSION_CLASSES:
        counts = np.zeros((len(ensemble.classes),) * 2, np.int64)
        chosen = likeliest_classes(margins, ensemble.class_threshold)
        np.add.at(counts, (targets.values.astype(np.intp), chosen), 1)
        results["confusion"] = {"classes": ensemble.classes.tolist(), "counts": counts.tolist()}
    return results


def _standard_metrics(ensemble: Ensemble, targets: Targets) -> Sequence[ReportedMetric]:
    def accuracy(margins: Floats, targets: Targets) -> float:
        return mean(likeliest_classes(margins, ensemble.class_threshold) == targets.values, targets)

    classifies = ensemble.task == "classification"
    if targets.values.ndim > 1:
        return [
            averaged(each, classifies) for each in (CLASSIFICATION if classifies else REGRESSION)
        ]
    if not classifies:
        return REGRESSION
    return *CLASSIFICATION, ReportedMetric("accuracy", "accuracy", accuracy, reads_margins=True)


def _output(
    ensemble: Ensemble, margins: Floats, targets: Targets, levels: Sequence[float]
) -> ModelOutput:
    return model_output(
        ensemble.link, margins, targets, levels, has_classes=ensemble.classes is not None
    )


def _constant_margins(ensemble: Ensemble, rows: LabelledRows, levels: Sequence[float]) -> Floats:
    """Return the margins of the best constant for these rows. Counts keep their exposure."""
    targets, link, margins = rows.targets, ensemble.link, np.zeros_like(rows.margins)
    offsets = margins if rows.offsets is None else rows.offsets
    if levels:
        left, weights = targets.values[:, None] - offsets, targets.weights
        pairs = zip(left.T, levels, strict=True)
        return offsets + [weighted_quantile(own, level, weights) for own, level in pairs]
    if link == "normal":
        return margins + np.array(
            [mean(targets.values, targets), np.log(variance(targets) or 1.0) / 2]
        )
    outputs = [targets.of_output(output) for output in range(ensemble.n_outputs)]
    if ensemble.classes is not None and ensemble.n_outputs > 1:
        outputs = [
            replace(targets, values=1.0 * (targets.values == k)) for k in range(len(outputs))
        ]
    with np.errstate(all="ignore"):
        means = np.array([own.weights @ own.values / own.total_weight for own in outputs])
        match link:
            case "exp":
                best = offsets + np.log(means / np.average(np.exp(offsets), 0, targets.weights))
            case "identity" if ensemble.classes is None:
                best = offsets + means - np.average(offsets, 0, targets.weights)
            case "ranking":
                best = margins
            case _:
                best = margins + (np.log(means) if link == "softmax" else logit(means)).clip(
                    -40, 40
                )
    return np.nan_to_num(best, posinf=700, neginf=-700)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
