"""XGBoost's scikit-learn estimators, and the parameters that they hold."""

import json
import math
from collections.abc import Mapping, Set
from typing import Any

import xgboost
from sklearn.base import is_classifier

from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import Task
from ternplug_xgboost.config.parameters import MAIN_NAME, spellings
from ternplug_xgboost.internals import Configuration, objective_parameters

HOST_NAME = "xgboost"
KEY_FUNCTION = "city64"

_CLASSES = {
    "classification": xgboost.XGBClassifier,
    "regression": xgboost.XGBRegressor,
    "ranking": xgboost.XGBRanker,
}
# A comparison reports these parameters even if they have their defaults.
_MAIN_PARAMETERS = (
    "learning_rate",
    "max_depth",
    "max_bin",
    "min_child_weight",
    "reg_lambda",
    "reg_alpha",
    "gamma",
)
# These have no default, so an objective or a metric that reads one cannot do without it.
_ALPHAS = ("quantile_alpha", "expectile_alpha")


def new_estimator(task: Task, parameters: Mapping[str, Any]) -> xgboost.XGBModel:
    parameters = dict(parameters)
    if isinstance(parameters.get("monotone_constraints"), list):  # JSON turns a tuple into a list.
        parameters["monotone_constraints"] = tuple(parameters["monotone_constraints"])
    return _CLASSES[task](**parameters)


def task_of(estimator: Any) -> Task:
    """Return the estimator's task, or raise if ternplug cannot wrap the estimator."""
    if isinstance(estimator, xgboost.XGBRFClassifier | xgboost.XGBRFRegressor):
        raise UnsupportedConfigError(
            f"{type(estimator).__name__} is a random forest, and ternplug only boosts; "
            "use XGBClassifier or XGBRegressor"
        )
    if not isinstance(estimator, xgboost.XGBModel):
        raise UnsupportedConfigError(
            f"{type(estimator).__name__} cannot be wrapped; wrap an XGBClassifier, an XGBRegressor "
            "or an XGBRanker, or pass a DMatrix to ternplug_xgboost.train"
        )
    return task_of_class(estimator)


def task_of_class(estimator: xgboost.XGBModel) -> Task:
    if isinstance(estimator, xgboost.XGBRanker):
        return "ranking"
    return "classification" if is_classifier(estimator) else "regression"


def task_of_loss(parameters: Mapping[str, Any]) -> Task | None:
    """Return the task of the objective in `parameters`, unless a classifier could train it."""
    objective = str(parameters.get("objective"))
    if objective.startswith(("reg:", "count:", "survival:")) and objective != "reg:logistic":
        return "regression"
    return "ranking" if objective.startswith("rank:") else None


def parameters_of(native: xgboost.XGBModel | xgboost.Booster) -> dict[str, Any]:
    """Return the parameters that differ from the defaults.

    A Booster, or an estimator that was loaded from a file, has them only in its trained config.
    """
    if isinstance(native, xgboost.Booster):
        return _changed_parameters(native)
    defaults = _CLASSES[task_of_class(native)]().get_params()
    given = {
        name: value
        for name, value in native.get_params(deep=False).items()
        if value is not None and repr(value) != repr(defaults.get(name))
    }
    # `load_model` leaves `base_score` as a list.
    is_loaded = native.__sklearn_is_fitted__() and isinstance(native.base_score, list)
    return overridden(_changed_parameters(native.get_booster()), given) if is_loaded else given


def overridden(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two sets of parameters. A later one replaces an earlier one under any of its names."""
    replaced = {spelling for name in later for spelling in spellings(name)}
    return {name: value for name, value in earlier.items() if name not in replaced} | dict(later)


def listed_metrics(eval_metric: Any) -> list[Any]:
    """Return `eval_metric` as a list, whether it holds no metric, one or several."""
    if eval_metric is None:
        return []
    return list(eval_metric) if isinstance(eval_metric, list | tuple | Set) else [eval_metric]


def metric_names(eval_metric: Any) -> list[str]:
    """Return the names of XGBoost's own metrics in `eval_metric`, leaving out any functions."""
    return [metric for metric in listed_metrics(eval_metric) if not callable(metric)]


def common_parameters(
    estimator: xgboost.XGBModel,
    *,
    seed: int | None = None,
    depth: int | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """Return the estimator's parameters, with any of these set under XGBoost's name for it."""
    parameters = parameters_of(estimator)
    if seed is not None:
        parameters.pop("seed", None)
        parameters["random_state"] = seed
    if depth is not None:
        parameters["max_depth"] = depth
    if threads is not None:
        parameters.pop("nthread", None)
        parameters["n_jobs"] = threads
    return parameters


def resolved_parameters(native: xgboost.XGBModel) -> dict[str, Any]:
    """Return the parameters of a trained estimator, with the main defaults filled in."""
    trained = _trained_config(native.get_booster())
    given = parameters_of(native)
    covered = {MAIN_NAME.get(name, name) for name in given}
    main = ("objective", *_MAIN_PARAMETERS)
    return {name: trained[name] for name in main if name not in covered} | given


def _changed_parameters(booster: xgboost.Booster) -> dict[str, Any]:
    """Return a booster's objective, and the parameters that differ from its defaults."""
    trained = _trained_config(booster)
    required: dict[str, float] = {"num_class": 2} if "num_class" in trained else {}
    required |= {name: 0.5 for name in _ALPHAS if name in trained}
    new = xgboost.Booster({"objective": trained["objective"], **required})
    new.set_param({"num_feature": 1, "validate_parameters": False})
    defaults = _trained_config(new)
    return {
        name: value
        for name, value in trained.items()
        if name == "objective" or name in required or value != defaults.get(name)
    }


def _trained_config(booster: xgboost.Booster) -> dict[str, Any]:
    """Return the parameters that shape a model, parsed from text and without their aliases."""
    config = Configuration.of(booster)
    metric_items = (
        pair for metric in config.metrics for pair in objective_parameters(metric).items()
    )
    texts = {name: text for name, text in metric_items if name in _ALPHAS} | dict(
        config.tree_params
    )
    texts |= objective_parameters(config.objective) | {"objective": config.objective["name"]}
    names = (name for name in texts if MAIN_NAME.get(name, name) == name)
    values = {name: _value_of(texts[name]) for name in names}
    return values | {
        "random_state": config.seed,
        "disable_default_eval_metric": config.disables_default_metric,
    }


def _value_of(text: str) -> Any:
    try:
        # Numbers are rounded to float32's digits, so that 0.3 comes back as 0.3.
        return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.7g}"))
    except ValueError:
        return text


def missing_values_of(parameters: Mapping[str, Any]) -> tuple[float, ...]:
    """Return the number that `missing` declares as a marker, or no marker if that is NaN."""
    given = parameters.get("missing", math.nan)
    try:
        marker = float(given)
    except (TypeError, ValueError):
        raise ValueError(
            f"missing must be a number, not {given!r}; text goes in missing_values or --na"
        ) from None
    return () if math.isnan(marker) else (marker,)


def seed_of(parameters: Mapping[str, Any]) -> int:
    given = parameters.get("seed", parameters.get("random_state", 0))
    try:
        return int(given)
    except (TypeError, ValueError):
        raise ValueError(f"random_state (seed) must be a whole number, not {given!r}") from None


def max_threads_of(parameters: Mapping[str, Any]) -> int | None:
    """Return the config's limit on threads, or None if it leaves their number to the machine."""
    wanted = parameters.get("nthread", parameters.get("n_jobs", 0))
    if not str(wanted).removeprefix("-").isdigit():
        raise ValueError(f"n_jobs (nthread) must be a whole number, not {wanted!r}")
    return int(wanted) if int(wanted) > 0 else None


def booster_of(native: xgboost.XGBModel | xgboost.Booster) -> xgboost.Booster:
    return native.get_booster() if isinstance(native, xgboost.XGBModel) else native


def kept_rounds(native: xgboost.XGBModel | xgboost.Booster) -> int:
    """Return how many rounds `predict` uses. An estimator stops at the best, a Booster does not."""
    booster = booster_of(native)
    best = booster.attr("best_iteration") if booster is not native else None
    return booster.num_boosted_rounds() if best is None else int(best) + 1
