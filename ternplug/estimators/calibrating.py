"""Reading the rows that a user gives to `calibrate`, and calibrating a fitted model on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.collecting import collected
from ternplug.data.lazy import with_polars_collected
from ternplug.data.targets import Target, read_target_columns, read_weights
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.offsets import unused_bias
from ternplug.model.calibration import calibrate_classes, calibrate_quantiles, calibrate_variance
from ternplug.model.ensemble import Ensemble


def calibrated(model: FittedModel, X: Any, y: Any, weight: Any, offset: Any) -> FittedModel:
    """Return a new model, calibrated as its loss allows."""
    ensemble = model.ensemble
    levels = model.adapter.quantiles_of(ensemble)
    if not (levels or ensemble.link == "normal" or ensemble.task == "classification"):
        raise ValueError(
            "calibrate needs a model of quantiles, of a mean and a variance, or of classes"
        )
    given = with_polars_collected({"X": X, "y": y, "sample_weight": weight, "offset": offset})
    X, y, weight, offset = collected(given).values()
    table, added = model.read_with_offset(X, offset, model.n_threads)
    if table.n_rows == 0:
        raise ValueError("X has no rows to calibrate on")
    if added is None and ensemble.has_offset:
        raise ValueError("the model was trained on an offset, so calibrate needs offset= too")
    if model.fingerprints is not None and model.fingerprints.are_in(table):
        raise ValueError(
            "many of these rows were trained on, and a model is too sure of those; calibrate on "
            "rows that the fit did not see"
        )
    y = model.target(X, y)
    weight = model.adapter.unwrap(X, ensemble).weight if weight is None else weight
    weights, margins = read_weights(weight, table.n_rows), model.table_margins(table)
    whole = margins if added is None else margins + added

    if levels:
        values, are_sorted = Target(y, table.n_rows).numbers(), bool(ensemble.quantiles)
        found = calibrate_quantiles(levels, whole, values, weights, are_sorted=are_sorted)
    elif ensemble.link == "normal":
        found = calibrate_variance(whole, Target(y, table.n_rows).numbers(), weights)
    else:
        own = margins if added is None else margins - unused_bias(ensemble)
        truth = _indicators(ensemble, y, table.n_rows)
        found = calibrate_classes(ensemble.link, own, whole - own, truth, weights)
    return replace(model, ensemble=found.applied_to(ensemble))


def _indicators(ensemble: Ensemble, y: Any, n_rows: int) -> Floats:
    """Return `(rows, outputs)`, with 1 where a row has the output's class or label."""
    if ensemble.classes is not None:
        numbers = Target(y, n_rows).class_numbers(ensemble.classes)
        return (
            numbers[:, None] if ensemble.n_outputs == 1 else _one_hot(numbers, ensemble.n_outputs)
        )
    labels = read_target_columns(y, n_rows, "shares")
    if labels.shape[1] != ensemble.n_outputs:
        raise ValueError(f"y has {labels.shape[1]} column(s), and the model {ensemble.n_outputs}")
    return labels


def _one_hot(numbers: Floats, n_classes: int) -> Floats:
    return (numbers[:, None] == np.arange(n_classes)).astype(np.float64)
