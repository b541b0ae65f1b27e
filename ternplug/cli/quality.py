"""What `fit` says of how good its model is."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ternplug.comparison.tuning import EARLY_STOPPING_SHARE
from ternplug.data.columns import some_of
from ternplug.data.table import Dataset
from ternplug.errors import held_warnings, warn
from ternplug.estimators.evaluating import results_on
from ternplug.estimators.fitted import FittedModel
from ternplug.evaluation.leaks import leaking_columns
from ternplug.evaluation.results import LabelledRows
from ternplug.evaluation.tables import as_lines, metrics_table
from ternplug.fitting.api import fit
from ternplug.fitting.result import FitResult
from ternplug.model.ensemble import Task
from ternplug.model.predictor import Predictor
from ternplug.reading.request import Request


def quality_text(result: FitResult, request: Request | None) -> str:
    """Return the model's metrics on rows that it did not learn from, beside a constant's.

    If the fit held out none, `request` is run again with some held out.
    """
    rows, which = _held_out_rows(result), "held-out rows"
    if rows is None and request is not None:
        options = replace(request.options, holdout=EARLY_STOPPING_SHARE)
        # The first fit has given all the warnings. A small table may have no rows to spare.
        with suppress(ValueError), held_warnings():
            result = fit(replace(request, options=options, on_stage=lambda *_: False))
            rows = _held_out_rows(result)
        which = "rows that a second fit held out"
    if rows is None:
        return "No rows were held out. To measure the model, give --holdout or run evaluate."
    return as_lines(metrics_table(results_on(FittedModel.of(result), rows), which))


def warn_of_leaks(train: Dataset, task: Task) -> None:
    """Warn of any column that alone predicts the target almost perfectly."""
    if train.targets.values.ndim > 1:
        return
    if names := leaking_columns(train.table, train.targets.values, task == "classification"):
        warn(
            f"{some_of(names)} alone predicts the target almost perfectly. If it is known only "
            "after the outcome, the model will fail on new rows; leave it out with --drop"
        )


def _held_out_rows(result: FitResult) -> LabelledRows | None:
    """Return the eval set with its margins, or else the rows that a portfolio's folds held out."""
    train, *evals = result.row_sets
    if evals:
        rows, margins = evals[-1], Predictor(result.ensemble).margins(evals[-1].table)
        margins += 0.0 if rows.baseline is None else rows.baseline.T
    elif result.portfolio is not None and result.portfolio.margins is not None:
        known = np.flatnonzero(np.isfinite(result.portfolio.margins).all(axis=1))
        rows, margins = train.take(known), result.portfolio.margins[known]
    else:
        return None
    return LabelledRows(
        rows.table, rows.targets, margins, None if rows.baseline is None else rows.baseline.T
    )
