"""A native model's margins, predictions, leaves and SHAP values, as XGBoost gives them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug_xgboost.config.estimators import booster_of, kept_rounds
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.exchange.codebook import native_input
from ternplug_xgboost.exchange.importing import trained_task
from ternplug_xgboost.internals import Configuration
from ternplug_xgboost.losses.built_in import PREDICTING_CLASSES, link_of


def native_margins(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats:
    """Return the raw scores `(rows, outputs)` of the rounds that the model's `predict` uses."""
    return next(native_staged_margins(native, table, [kept_rounds(native)]))


def native_staged_margins(
    native: xgboost.XGBModel | xgboost.Booster, table: Table, stages: Sequence[int]
) -> Iterator[Floats]:
    """Yield the raw scores `(rows, outputs)` after each of these numbers of rounds."""
    rows = native_input(table)
    return (_predict(booster_of(native), rows, n_stages, "margin") for n_stages in stages)


def native_predictions(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats | None:
    """Return the values or probabilities `(rows, outputs)` that XGBoost predicts.

    Return None if it gives neither, but a class or a classifier's margin.
    """
    booster = booster_of(native)
    objective = Configuration.of(booster).objective["name"]
    gives_margins = trained_task(native) == "classification" and link_of(objective) == "identity"
    if gives_margins or objective in PREDICTING_CLASSES:
        return None
    return _predict(booster, native_input(table), kept_rounds(native), "value")


def _predict(booster: xgboost.Booster, rows: Any, n_stages: int, kind: str) -> Floats:
    with plain_errors():
        predictions = booster.inplace_predict(
            rows,
            iteration_range=(0, n_stages),
            predict_type=kind,
            validate_features=False,
            strict_shape=True,
        )
    return predictions.astype(np.float64)


def native_shap_values(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats:
    """Return the SHAP values `(rows, outputs, columns + 1)`, with the expected margin last."""
    with plain_errors():
        values = booster_of(native).predict(
            xgboost.DMatrix(native_input(table), enable_categorical=True),
            pred_contribs=True,
            iteration_range=(0, kept_rounds(native)),
            validate_features=False,
            strict_shape=True,
        )
    return values.astype(np.float64)


def native_leaves(native: xgboost.XGBModel, table: Table, n_stages: int) -> NDArray[np.float32]:
    """Return each row's leaf in each tree of the first `n_stages`, as the number of its node."""
    with plain_errors():
        return booster_of(native).predict(
            xgboost.DMatrix(native_input(table), enable_categorical=True),
            pred_leaf=True,
            iteration_range=(0, n_stages),
            validate_features=False,
        )
