"""Which metrics a comparison reports, and which of them its headline rests on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.arrays import Floats
from ternplug.comparison.metrics import CLASSIFICATION, REGRESSION, ReportedMetric
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.host import Problem
from ternplug.objectives import base
from ternplug.objectives.criteria import Criteria

_OF_AN_ORDER = {"ndcg", "concordance"}


@dataclass(frozen=True)
class Measures:
    metrics: tuple[ReportedMetric, ...]  # "loss" first
    headline: ReportedMetric
    predicts_targets: bool  # and not only their order, so that RMSE and calibration mean something

    @classmethod
    def of(cls, problem: Problem, criteria: Criteria) -> Self:
        classifies = problem.call.task == "classification"
        plain: tuple[ReportedMetric, ...] = CLASSIFICATION if classifies else REGRESSION
        if problem.call.target_kind == "bounds":
            plain = tuple(replace(metric, measure=lambda *_: np.nan) for metric in plain)
        elif problem.train.targets.values.ndim > 1:
            plain = tuple(_averaged(metric, classifies) for metric in plain)
        own = [_on_margins(key, metric) for key, metric in criteria.items()]
        predicts_targets = not _OF_AN_ORDER & criteria.keys()

        # A config's metric is often one of the others, which is then not shown again.
        titles, shown = set(), set()
        for metric in (*own, *(plain if predicts_targets else ())):
            if (title := metric.title.casefold().replace(" ", "")) not in titles:
                titles.add(title)
                shown.add(metric.key)
        metrics = tuple(replace(each, is_shown=each.key in shown) for each in (*plain, *own))
        return cls(metrics, metrics[len(plain) if own else 0], predicts_targets)


def _on_margins(key: str, metric: base.Metric) -> ReportedMetric:
    def measure(margins: Floats, targets: Targets) -> float:
        return float(metric.evaluate(np.ascontiguousarray(margins.T), targets, Workers()))

    return ReportedMetric(key, metric.name, measure, metric.higher_is_better, metric.ideal, True)


def _averaged(metric: ReportedMetric, are_labels: bool) -> ReportedMetric:
    """Over the targets for which it is defined."""

    def measure(predictions: Floats, targets: Targets) -> float:
        columns = (np.column_stack([1 - p, p]) if are_labels else p[:, None] for p in predictions.T)
        figures = np.array([metric(own, targets.of_output(k)) for k, own in enumerate(columns)])
        return float(np.nanmean(figures)) if np.isfinite(figures).any() else np.nan

    return replace(metric, measure=measure)
