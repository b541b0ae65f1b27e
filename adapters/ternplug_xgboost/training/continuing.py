"""The model that training goes on from, and the parameters that it hands down."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xgboost

from ternplug.adapter_kit import read_start
from ternplug.errors import warn
from ternplug.host import load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.file import is_model_file
from ternplug_xgboost.config.estimators import HOST_NAME, booster_of, metric_names, overridden
from ternplug_xgboost.exchange.records import objective_of, training_parameters
from ternplug_xgboost.exchange.saving import load_native
from ternplug_xgboost.internals import Configuration, objective_parameters

_PLAIN_BOOSTING = {"booster": "gbtree", "num_parallel_tree": "1"}


def read_xgb_model(xgb_model: Any) -> Ensemble | None:
    """XGBoost goes on from all of a model's trees, those after its best iteration too."""
    if xgb_model is None:
        return None
    if isinstance(xgb_model, str | os.PathLike):
        path = Path(xgb_model).expanduser()
        xgb_model = path if is_model_file(path) else load_native(path)
    elif isinstance(xgb_model, bytearray):
        xgb_model = load_native(xgb_model)
    is_native = isinstance(xgb_model, xgboost.XGBModel | xgboost.Booster)
    start = booster_of(xgb_model) if is_native else xgb_model
    ensemble = read_start(load_host(HOST_NAME), start)
    for name, value in Configuration.of(start).of_ensemble.items() if is_native else ():
        if value != _PLAIN_BOOSTING[name]:
            warn(f"xgb_model has {name}={value}, but the new rounds are plain boosting")
    return ensemble


def with_inherited(
    given: Mapping[str, Any], ensemble: Ensemble | None, objective: Any
) -> dict[str, Any]:
    """The user's parameters, over those that XGBoost would take from the model to continue.

    `objective` is the one that is asked for, if any. An estimator asks for its default too.
    """
    if ensemble is None:
        return dict(given)
    if int(n_classes := given.get("num_class", 0)) not in (0, ensemble.n_outputs):
        raise ValueError(
            f"xgb_model has {ensemble.n_outputs} outputs, and num_class is {n_classes}"
        )
    inherited = training_parameters(ensemble)
    of_objective = objective_parameters(ensemble.host_settings["objective"])
    if objective in (None, objective_of(ensemble)):
        inherited["objective"] = objective_of(ensemble)
        if "num_class" in of_objective:
            inherited["num_class"] = ensemble.n_outputs
    else:
        inherited = {name: value for name, value in inherited.items() if name not in of_objective}
    # Metrics add up, where all else is replaced.
    earlier, parameters = inherited.pop("eval_metric"), overridden(inherited, given)
    added = [name for name in metric_names(given.get("eval_metric")) if name not in earlier]
    return parameters | {"eval_metric": [*earlier, *added]} if earlier else parameters
