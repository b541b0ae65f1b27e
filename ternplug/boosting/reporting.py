"""Showing a finished model to the config's metrics, log and callbacks, stage by stage."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from ternplug.arrays import Floats
from ternplug.boosting.rows import start_margin
from ternplug.compute.workers import Workers
from ternplug.data.table import Dataset
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan
from ternplug.support.deadline import Deadline


def report_stages(
    plan: TrainingPlan,
    ensemble: Ensemble,
    row_sets: Sequence[Dataset],
    monitor: Monitor,
    deadline: Deadline,
) -> int:
    """Show each stage to the monitor, and return how many are kept: all, unless it stops the fit.

    `ensemble` holds only the new trees, and `row_sets` are the training rows and the eval sets. If
    nothing but the training rows is watched, or once the deadline has passed, only the last stage
    is measured.
    """
    n_stages = ensemble.n_stages
    if not monitor.evals:
        monitor.silence()
    predictor = Predictor(replace(ensemble, bias=np.zeros_like(ensemble.bias)))

    def margins(rows: Dataset, is_staged: bool) -> Iterator[Floats]:
        start = start_margin(plan, rows)
        if rows is row_sets[0] and not monitor.train.metrics:
            yield from repeat(start)
        elif is_staged:
            yield from (start + m.T for m in predictor.staged_margins(rows.table, plan.n_threads))
        else:
            yield start + predictor.margins(rows.table, plan.n_threads).T

    with Workers(plan.n_threads) as workers:
        if monitor.needs_staged_metrics:
            staged = [margins(rows, is_staged=True) for rows in row_sets]
            for stage in range(n_stages - 1):
                if not deadline.allows():
                    break
                if monitor.after_stage(
                    stage, n_stages, list(map(next, staged)), workers, is_done=lambda: False
                ):
                    monitor.after_training()
                    return monitor.stages_to_keep(stage + 1)
        last = [next(margins(rows, is_staged=False)) for rows in row_sets]
        monitor.after_stage(n_stages - 1, n_stages, last, workers, is_done=lambda: True)
    monitor.after_training()
    return monitor.stages_to_keep(n_stages)
