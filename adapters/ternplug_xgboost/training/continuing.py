"""The model from which training continues, and the parameters that the new fit inherits from it."""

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
    """Return the model that `xgb_model` gives as an ensemble, or None if there is no such model.

    XGBoost continues from all of a model's trees, including those after its best iteration.
    """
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
    if is_native:
        for name, value in Configuration.of(start).ensemble_params.items():
            if value != _PLAIN_BOOSTING[name]:
                warn(f"xgb_model has {name}={value}, but the new rounds are plain boosting")
    return ensemble


def with_inherited(
    given: Mapping[str, Any], ensemble: Ensemble | None, objective: Any
) -> dict[str, Any]:
    """Return the user's parameters, over those that XGBoost would take from the model to continue.

    `objective` is the objective that the call asks for, if any. An estimator always asks for one,
    if only for its default.
    """
    if ensemble is None:
        return dict(given)
    n_classes = given.get("num_class", 0)
    if int(n_classes) not in (0, ensemble.n_outputs):
        raise ValueError(
            f"xgb_model has {ensemble.n_outputs} outputs, and num_class is {n_classes}"
        )
    inherited = training_parameters(ensemble)
    objective_params = objective_parameters(ensemble.host_settings["objective"])
    if objective in (None, objective_of(ensemble)):
        inherited["objective"] = objective_of(ensemble)
        if "num_class" in objective_params:
            inherited["num_class"] = ensemble.n_outputs
    else:
        inherited = {
            name: value for name, value in inherited.items() if name not in objective_params
        }
    # The user's metrics are added to the model's, whereas other parameters replace the model's.
    earlier = inherited.pop("eval_metric")
    parameters = overridden(inherited, given)
    added = [name for name in metric_names(given.get("eval_metric")) if name not in earlier]
    return parameters | {"eval_metric": [*earlier, *added]} if earlier else parameters
