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
    """Return an unfitted estimator of CatBoost's, after refusing any unknown parameter."""
    for name in parameters:
        rule_of(name)
    # Without a loss, the estimator lets the target decide it.
    estimator = ESTIMATORS[task](loss_function=None)
    # Unlike the constructor, `set_params` takes every spelling of a parameter.
    return estimator.set_params(**parameters)


def task_of(estimator: Any) -> Task:
    """Return the task of the estimator's class or, for a bare `CatBoost`, that of its loss."""
    for task, kind in ESTIMATORS.items():
        if isinstance(estimator, kind):
            return task
    return built_in.task_of_loss(_loss_in(estimator.get_params(deep=False))) or "regression"


def task_of_loss(parameters: Mapping[str, Any]) -> Task | None:
    """Return the task of the loss that the parameters name, unless a classifier could train it."""
    task = built_in.task_of_loss(_loss_in(parameters))
    return None if task == "classification" else task


def _loss_in(parameters: Mapping[str, Any]) -> Any:
    return parameters.get("objective", parameters.get("loss_function"))


def parameters_of(estimator: Any) -> dict[str, Any]:
    """Return the parameters that the user gave the estimator, as `new_estimator` takes them."""
    given = estimator.get_params(deep=False)
    if isinstance(given.get("callbacks"), str):  # A loaded model has only a placeholder.
        del given["callbacks"]
    return given


def common_parameters(
    estimator: Any, *, seed: int | None = None, depth: int | None = None, threads: int | None = None
) -> dict[str, Any]:
    """Return `parameters_of`, with any of these set under CatBoost's main name for it."""
    named = {"random_seed": seed, "depth": depth, "thread_count": threads}
    changes = {name: value for name, value in named.items() if value is not None}
    given = parameters_of(estimator)
    return {k: v for k, v in given.items() if MAIN_NAME.get(k) not in changes} | changes
