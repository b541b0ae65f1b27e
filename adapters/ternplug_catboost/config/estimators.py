"""CatBoost's estimators, and the parameters that they hold."""

from collections.abc import Mapping
from typing import Any

from catboost import CatBoost, CatBoostClassifier, CatBoostRanker, CatBoostRegressor

from ternplug.model.ensemble import Task
from ternplug_catboost.config.given import rule_of
from ternplug_catboost.config.parameters import MAIN_NAME
from ternplug_catboost.losses import built_in

HOST_NAME = "catboost"
KEY_FUNCTION = "city32"
ESTIMATORS: Mapping[Task, type[CatBoost]] = {
    "classification": CatBoostClassifier,
    "regression": CatBoostRegressor,
    "ranking": CatBoostRanker,
}


def new_estimator(task: Task, parameters: Mapping[str, Any]) -> CatBoost:
    for name in parameters:
        rule_of(name)
    estimator = ESTIMATORS[task](loss_function=None)  # so that the target may decide it
    return estimator.set_params(**parameters)  # which, unlike the constructor, takes every spelling


def task_of(estimator: Any) -> Task:
    for task, kind in ESTIMATORS.items():
        if isinstance(estimator, kind):
            return task
    return built_in.task_of_loss(_loss_in(estimator.get_params(deep=False))) or "regression"


def task_of_loss(parameters: Mapping[str, Any]) -> Task | None:
    task = built_in.task_of_loss(_loss_in(parameters))
    return None if task == "classification" else task


def _loss_in(parameters: Mapping[str, Any]) -> Any:
    return parameters.get("objective", parameters.get("loss_function"))


def parameters_of(estimator: Any) -> dict[str, Any]:
    given = estimator.get_params(deep=False)
    if isinstance(given.get("callbacks"), str):  # A loaded model has only a placeholder.
        del given["callbacks"]
    return given


def common_parameters(
    estimator: Any, *, seed: int | None = None, depth: int | None = None
) -> dict[str, Any]:
    changes = {k: v for k, v in {"random_seed": seed, "depth": depth}.items() if v is not None}
    given = parameters_of(estimator)
    return {k: v for k, v in given.items() if MAIN_NAME.get(k) not in changes} | changes
