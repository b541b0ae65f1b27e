"""Which metrics a comparison reports, and which of them its headline rests on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ternplug.evaluation.metrics import (
    CLASSIFICATION,
    REGRESSION,
    ReportedMetric,
    averaged,
    on_margins,
)
from ternplug.host import Problem
from ternplug.objectives.criteria import Criteria

_METRICS_OF_ORDER = {"ndcg", "concordance"}


@dataclass(frozen=True)
class MetricSet:
    """The metrics of one comparison, with "loss" first.

    `predicts_targets` is False if the model predicts only the order of the targets. RMSE and
    calibration then mean nothing.
    """

    metrics: tuple[ReportedMetric, ...]
    headline: ReportedMetric
    predicts_targets: bool

    @classmethod
    def of(cls, problem: Problem, criteria: Criteria) -> Self:
        """Choose the task's standard metrics, followed by the `criteria` of the config."""
        classifies = problem.call.task == "classification"
        standard: tuple[ReportedMetric, ...] = CLASSIFICATION if classifies else REGRESSION
        if problem.call.target_kind == "bounds":
            standard = tuple(replace(metric, measure=lambda *_: np.nan) for metric in standard)
        elif problem.train.targets.values.ndim > 1:
            standard = tuple(averaged(metric, classifies) for metric in standard)
        own = [on_margins(key, metric) for key, metric in criteria.items()]
        predicts_targets = not _METRICS_OF_ORDER & criteria.keys()

        # A config's metric is often one of the others, which is then not shown again.
        titles, shown = set(), set()
        meaningful = [*own, *standard] if predicts_targets else own
        for metric in meaningful:
            if (title := metric.title.casefold().replace(" ", "")) not in titles:
                titles.add(title)
                shown.add(metric.key)
        metrics = tuple(replace(each, is_shown=each.key in shown) for each in (*standard, *own))
        return cls(metrics, metrics[len(standard) if own else 0], predicts_targets)
