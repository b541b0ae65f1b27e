"""A config as XGBoost itself resolves it, given the labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xgboost

from ternplug.arrays import Floats
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug_xgboost.config.estimators import metric_names
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.config.parameters import booster_parameters
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.internals import Configuration, Document, objective_parameters
from ternplug_xgboost.losses.built_in import PREDICTING_CLASSES
from ternplug_xgboost.losses.matrices import MetaInfo, dummy_matrix


@dataclass(frozen=True, eq=False)
class ResolvedParameters:
    """The objective, tree parameters, metrics and seed that XGBoost would train with.

    `start_margin` is the margin `(outputs,)` that XGBoost would give every row before the first
    tree.
    """

    objective: Document
    tree_params: Mapping[str, str]
    metrics: list[str]
    seed: int
    start_margin: Floats

    @property
    def name(self) -> str:
        """The name of the objective."""
        return self.objective["name"]

    @property
    def objective_params(self) -> dict[str, str]:
        return objective_parameters(self.objective)

    def number(self, name: str) -> float:
        """Return the tree parameter `name` as a number."""
        return float(self.tree_params[name])


def passed_parameters(problem: Problem, config: CallConfig) -> dict[str, Any]:
    """Return the parameters that an estimator's `fit` would pass on to its booster.

    They ask for one thread, since OpenMP does not survive a fork.
    """
    parameters = booster_parameters(config["parameters"]) | {"nthread": 1}
    parameters["eval_metric"] = metric_names(parameters.get("eval_metric"))
    if callable(parameters.get("objective")):
        del parameters["objective"]
    if problem.classes is not None:
        objective = parameters.setdefault("objective", "binary:logistic")
        if len(problem.classes) > 2 and objective != "multi:softmax":
            parameters["objective"] = "multi:softprob"
        if str(parameters["objective"]).startswith("multi:"):
            parameters["num_class"] = len(problem.classes)
    elif problem.call.task == "classification":  # Each row has several labels.
        parameters.setdefault("objective", "binary:logistic")
    elif problem.call.task == "ranking":
        parameters.setdefault("objective", "rank:ndcg")
    elif config["of_estimator"] and parameters.get("objective") in PREDICTING_CLASSES:
        raise UnsupportedConfigError(
            f"objective={parameters['objective']!r} predicts classes; wrap an XGBClassifier"
        )
    return parameters


def resolve(
    parameters: Mapping[str, Any], info: MetaInfo, *, is_custom: bool
) -> ResolvedParameters:
    """Let XGBoost train one empty round, in which it checks the labels and estimates its start."""
    matrix = dummy_matrix(info)
    # XGBoost does not always say which value it could not read.
    given = ", ".join(f"{name}={v!r}" for name, v in parameters.items() if isinstance(v, str))
    with plain_errors(f" (given {given})" if given else ""):
        booster = xgboost.Booster(dict(parameters), cache=[matrix])
        configured = Configuration.of(booster)
    with plain_errors():
        booster.set_param({"eta": 0, "learning_rate": 0, "validate_parameters": False})
        booster.update(matrix, iteration=0, fobj=_no_derivatives if is_custom else None)
        margin = booster.inplace_predict(np.zeros((1, 1), np.float32), predict_type="margin")
        booster.eval_set([])  # This makes XGBoost settle on its default metric.
    return ResolvedParameters(
        objective=configured.objective,
        tree_params=configured.tree_params,
        metrics=Configuration.of(booster).metric_names,
        seed=configured.seed,
        start_margin=margin.ravel().astype(np.float64),
    )


def _no_derivatives(margin: Floats, _matrix: xgboost.DMatrix) -> tuple[Floats, Floats]:
    """Stand in for a custom objective, since XGBoost estimates no start under any of those."""
    return np.zeros_like(margin), np.zeros_like(margin)
