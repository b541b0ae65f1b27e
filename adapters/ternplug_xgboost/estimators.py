"""XGBoost's scikit-learn estimators, and the parameters that they hold."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import xgboost
from sklearn.base import is_classifier

from ternplug.errors import UnsupportedConfigError
from ternplug.host import Task
from ternplug_xgboost.documents import Document
from ternplug_xgboost.parameters import RULES

HOST_NAME = "xgboost"
KEY_FUNCTION = "city64"

_CLASSES = {"classification": xgboost.XGBClassifier, "regression": xgboost.XGBRegressor}
# The defaults that a comparison reports.
_MAIN_PARAMETERS = (
    "learning_rate",
    "max_depth",
    "max_bin",
    "min_child_weight",
    "reg_lambda",
    "reg_alpha",
    "gamma",
)
_ALIASES = {
    "eta": "learning_rate",
    "lambda": "reg_lambda",
    "alpha": "reg_alpha",
    "min_split_loss": "gamma",
}


def new_estimator(task: Task, parameters: Mapping[str, Any]) -> xgboost.XGBModel:
    parameters = dict(parameters)
    if isinstance(parameters.get("monotone_constraints"), list):  # as JSON gives a tuple back
        parameters["monotone_constraints"] = tuple(parameters["monotone_constraints"])
    return _CLASSES[task](**parameters)


def task_of(estimator: Any) -> Task:
    if isinstance(estimator, xgboost.XGBRFClassifier | xgboost.XGBRFRegressor):
        raise UnsupportedConfigError(
            f"{type(estimator).__name__} is a random forest, and ternplug only boosts; "
            "use XGBClassifier or XGBRegressor"
        )
    if not isinstance(estimator, xgboost.XGBModel) or isinstance(estimator, xgboost.XGBRanker):
        raise UnsupportedConfigError(
            f"{type(estimator).__name__} cannot be wrapped; wrap an XGBClassifier or an "
            "XGBRegressor, or pass a DMatrix to ternplug_xgboost.train"
        )
    return "classification" if is_classifier(estimator) else "regression"


def parameters_of(native: xgboost.XGBModel | xgboost.Booster) -> dict[str, Any]:
    """Those that differ from the defaults.

    A Booster, or an estimator that was loaded from a file, has them only in its trained config.
    """
    if isinstance(native, xgboost.Booster):
        return _trained_choices(native)
    kind = xgboost.XGBClassifier if is_classifier(native) else xgboost.XGBRegressor
    defaults = kind().get_params()
    given = {
        name: value
        for name, value in native.get_params(deep=False).items()
        if value is not None and repr(value) != repr(defaults.get(name))
    }
    # `load_model` leaves `base_score` as a list.
    is_loaded = native.__sklearn_is_fitted__() and isinstance(native.base_score, list)
    return _trained_choices(native.get_booster()) | given if is_loaded else given


def spellings(name: str) -> list[str]:
    if not any(name in rule.names.split() for rule in RULES):
        return []
    main = _ALIASES.get(name, name)
    return [main, *(alias for alias in _ALIASES if _ALIASES[alias] == main)]


def common_parameters(
    estimator: xgboost.XGBModel, *, seed: int | None = None, depth: int | None = None
) -> dict[str, Any]:
    parameters = parameters_of(estimator)
    if seed is not None:
        parameters.pop("seed", None)
        parameters["random_state"] = seed
    if depth is not None:
        parameters["max_depth"] = depth
    return parameters


def resolved_parameters(native: xgboost.XGBModel) -> dict[str, Any]:
    """The parameters of a trained estimator, with the main defaults filled in."""
    trained, given = _trained_config(native.get_booster()), parameters_of(native)
    covered = {_ALIASES.get(name, name) for name in given}
    main = ("objective", *_MAIN_PARAMETERS)
    return {name: trained[name] for name in main if name not in covered} | given


def _trained_choices(booster: xgboost.Booster) -> dict[str, Any]:
    """Its objective, and the parameters in which it differs from a new booster with that one."""
    trained = _trained_config(booster)
    required: dict[str, float] = {"num_class": 2} if "num_class" in trained else {}
    required |= {name: 0.5 for name in ("quantile_alpha", "expectile_alpha") if name in trained}
    new = xgboost.Booster({"objective": trained["objective"], "num_feature": 1, **required})
    defaults = _trained_config(new)
    return {
        name: value
        for name, value in trained.items()
        if name == "objective" or name in required or value != defaults.get(name)
    }


def _trained_config(booster: xgboost.Booster) -> dict[str, Any]:
    """The parameters of the objective and of the trees, as values, without aliases."""
    config = json.loads(booster.save_config())["learner"]
    grower = config["gradient_booster"]
    texts = grower.get("gbtree", grower).get("tree_train_param", {})
    texts |= objective_parameters(config["objective"]) | {"objective": config["objective"]["name"]}
    return {name: _value_of(text) for name, text in texts.items() if name not in _ALIASES}


def _value_of(text: str) -> Any:
    try:  # to float32's digits, so that 0.3 comes back as 0.3
        return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.7g}"))
    except ValueError:
        return text


def objective_parameters(objective: Document) -> dict[str, str]:
    """The parameters of an objective, from XGBoost's description of it."""
    groups = (group for group in objective.values() if isinstance(group, dict))
    return {name: value for group in groups for name, value in group.items()}


def missing_values_of(parameters: Mapping[str, Any]) -> tuple[float, ...]:
    try:
        marker = float(given := parameters.get("missing", math.nan))
    except (TypeError, ValueError):
        raise ValueError(
            f"missing must be a number, not {given!r}; text goes in missing_values or --na"
        ) from None
    return () if math.isnan(marker) else (marker,)


def host_settings(objective: Document, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """What an ensemble keeps for its export: the objective, and parameters that JSON can hold."""
    plain = {}
    for name, value in parameters.items():
        with suppress(AttributeError, TypeError, ValueError):  # hooks, callbacks and NaN
            plain[name] = json.loads(
                json.dumps(value, allow_nan=False, default=lambda v: v.tolist())
            )
    return {"objective": objective, "parameters": plain}


def booster_of(native: xgboost.XGBModel | xgboost.Booster) -> xgboost.Booster:
    return native.get_booster() if isinstance(native, xgboost.XGBModel) else native


def kept_rounds(native: xgboost.XGBModel | xgboost.Booster) -> int:
    """The rounds that its `predict` uses: an estimator stops at the best, a Booster does not."""
    booster = booster_of(native)
    best = booster.attr("best_iteration") if booster is not native else None
    return booster.num_boosted_rounds() if best is None else int(best) + 1
