"""All that the adapter uses of XGBoost beyond its documented interface and model format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import xgboost
from xgboost.callback import CallbackContainer
from xgboost.core import XGBoostError as XGBoostError

from ternplug.errors import warn
from ternplug.objectives.monitor import History

Document = dict[str, Any]

HOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
_CHECKED_VERSIONS = ((3, 2), (3, 3), (3, 4))
SORTS_QUANTILES = HOST_VERSION >= (3, 4)  # in each row of its predictions

# The booster attribute in which an estimator's `save_model` notes the estimator's kind.
ESTIMATOR_ATTRIBUTE = "scikit_learn"

_RISING_PREFIXES = ("auc", "map", "ndcg", "pre")


def warn_of_unchecked_version() -> None:
    if HOST_VERSION not in _CHECKED_VERSIONS:
        first, *_, last = (f"{major}.{minor}" for major, minor in _CHECKED_VERSIONS)
        warn(
            f"ternplug was checked against XGBoost {first} to {last}, not {xgboost.__version__}, "
            "whose defaults and rules may differ; look for a newer ternplug"
        )


@dataclass(frozen=True, eq=False)
class Configuration:
    """A booster's parameters as XGBoost has resolved them. Their values are text."""

    objective: dict[str, Any]  # as in a model file
    metrics: Sequence[dict[str, Any]]  # each with its name, and its parameters in groups
    of_trees: Mapping[str, str]
    of_ensemble: Mapping[str, str]  # `booster` and `num_parallel_tree`
    disables_default_metric: bool
    seed: int
    n_outputs: int

    @classmethod
    def of(cls, booster: xgboost.Booster) -> Self:
        learner = json.loads(booster.save_config())["learner"]
        grower, sizes = learner["gradient_booster"], learner["learner_model_param"]
        plain = grower.get("gbtree", grower)  # dart holds one, and gblinear has none of these
        n_parallel = plain.get("gbtree_model_param", {}).get("num_parallel_tree", "1")
        return cls(
            learner["objective"],
            learner["metrics"],
            plain.get("tree_train_param", {}),
            {"booster": grower["name"], "num_parallel_tree": n_parallel},
            learner["learner_train_param"]["disable_default_eval_metric"] == "1",
            int(learner["generic_param"]["seed"]),
            max(int(sizes["num_class"]), int(sizes["num_target"])),
        )

    @property
    def metric_names(self) -> list[str]:
        return [metric["name"] for metric in self.metrics]


def objective_parameters(objective: Document) -> dict[str, str]:
    """The parameters of an objective or a metric, from XGBoost's description of it."""
    groups = (group for group in objective.values() if isinstance(group, dict))
    return {name: value for group in groups for name, value in group.items()}


def saved_estimator_type(booster: xgboost.Booster) -> str | None:
    """The kind of estimator, such as "classifier", that saved the model, if one did."""
    return json.loads(booster.attr(ESTIMATOR_ATTRIBUTE) or "{}").get("_estimator_type")


def give_history(estimator: xgboost.XGBModel, history: History) -> None:
    """Have `evals_result()` return it."""
    estimator.evals_result_ = history


def give_booster(estimator: xgboost.XGBModel, booster: xgboost.Booster) -> None:
    """As if it had trained it. `load_model` would lose the training parameters."""
    estimator._Booster = booster


def is_rising(metric: str) -> bool:
    """Whether early stopping takes more for better. It goes by the name, of custom metrics too."""
    return metric != "mape" and metric.startswith(_RISING_PREFIXES)


def scores_in(line: str) -> list[tuple[str, float]]:
    """Each metric and its value, from what `Booster.eval_set` says of one unnamed matrix."""
    fields = (field.removeprefix("-").split(":") for field in line.split()[1:])
    return [(name, float(value)) for name, value in fields]


def fold_summary(container: CallbackContainer) -> list[tuple[str, float, float]]:
    """The name, mean and deviation of each metric in the last round of a cross-validation."""
    return container.aggregated_cv


class PackedFolds:
    """The model that callbacks get in a cross-validation: it stands for all the folds' boosters."""

    def __init__(self, folds: Sequence[Any]) -> None:
        """Each fold has a booster `bst`, and as `scores` its last line from `Booster.eval_set`."""
        self.cvfolds = list(folds)

    def eval(self, *_: Any) -> list[str]:
        return [fold.scores for fold in self.cvfolds]

    def num_boosted_rounds(self) -> int:
        return self.cvfolds[0].bst.num_boosted_rounds()

    def attr(self, key: str) -> str | None:
        return self.cvfolds[0].bst.attr(key)

    def set_attr(self, **attributes: Any) -> None:
        for fold in self.cvfolds:
            fold.bst.set_attr(**attributes)

    def set_param(self, params: Any, value: Any = None) -> None:
        for fold in self.cvfolds:
            fold.bst.set_param(params, value)

    @property
    def best_iteration(self) -> int:
        return self.cvfolds[0].bst.best_iteration

    @best_iteration.setter
    def best_iteration(self, iteration: int) -> None:
        self.set_attr(best_iteration=iteration)

    @property
    def best_score(self) -> float:
        return self.cvfolds[0].bst.best_score

    @best_score.setter
    def best_score(self, score: float) -> None:
        self.set_attr(best_score=score)
