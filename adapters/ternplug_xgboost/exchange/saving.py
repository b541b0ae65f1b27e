"""Reading and writing XGBoost's model files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xgboost

from ternplug.model.ensemble import Task
from ternplug_xgboost.config.estimators import booster_of, new_estimator, task_of_class
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.exchange.importing import ESTIMATOR_TYPES, trained_task
from ternplug_xgboost.internals import ESTIMATOR_ATTRIBUTE

MODEL_SUFFIXES = (".ubj", ".json")


def save_native(native: xgboost.XGBModel | xgboost.Booster, path: Path) -> None:
    if path.suffix not in MODEL_SUFFIXES:
        raise ValueError(
            f"an XGBoost model is saved as {' or '.join(MODEL_SUFFIXES)}, not {path.suffix!r}"
        )
    path.write_bytes(saved_bytes(native, path.suffix))


def saved_bytes(native: xgboost.XGBModel | xgboost.Booster, suffix: str) -> bytearray:
    """Return the bytes that `save_model` would write.

    The caller writes them, because XGBoost itself ignores a failure of its last write.
    """
    booster = booster_of(native)
    raw_format = "json" if suffix.lower() == ".json" else "ubj"
    with plain_errors():
        if booster is native:
            return booster.save_raw(raw_format)
        kind = {"_estimator_type": ESTIMATOR_TYPES[task_of_class(native)]}
        booster.set_attr(**{ESTIMATOR_ATTRIBUTE: json.dumps(kind)})
        try:
            return booster.save_raw(raw_format)
        finally:
            booster.set_attr(**{ESTIMATOR_ATTRIBUTE: None})


def load_native(path: Path | bytearray) -> xgboost.XGBModel:
    """Return the estimator that a model file holds, or the one that suits the Booster in it."""
    booster = _read_booster(path)
    task = trained_task(booster)
    booster.set_attr(**{ESTIMATOR_ATTRIBUTE: None})
    return _as_estimator(booster, task, parameters={})


def load_as(task: Task, path: Path | bytearray, parameters: Mapping[str, Any]) -> xgboost.XGBModel:
    """Return the model in a file as an estimator for the task.

    XGBoost raises a TypeError if an estimator for another task saved the file.
    """
    return _as_estimator(_read_booster(path), task, parameters)


def _read_booster(source: Path | bytearray) -> xgboost.Booster:
    is_file = isinstance(source, Path)
    content = bytearray(source.read_bytes()) if isinstance(source, Path) else source
    name = source if is_file else "the buffer"
    if not content:
        raise ValueError(f"{name} is not an XGBoost model: it is empty")
    try:
        booster = xgboost.Booster(model_file=content)
        booster.save_config()  # Some damage shows only when XGBoost configures the model.
    except ValueError as error:
        # This catches XGBoost's own error, and the failure to decode one that quotes the file.
        raise ValueError(f"{name} is not an XGBoost model, or is damaged") from error
    return booster


def _as_estimator(
    booster: xgboost.Booster, task: Task, parameters: Mapping[str, Any]
) -> xgboost.XGBModel:
    estimator = new_estimator(task, parameters)
    estimator.load_model(booster.save_raw())
    return estimator
