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

# A document is a part of XGBoost's model or configuration, as parsed from JSON or UBJSON.
Document = dict[str, Any]

HOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
_CHECKED_VERSIONS = ((3, 2), (3, 3), (3, 4))
# From 3.4 on, XGBoost sorts the quantiles in each row of its predictions.
SORTS_QUANTILES = HOST_VERSION >= (3, 4)

# An estimator's `save_model` notes the estimator's kind in this attribute of the booster.
ESTIMATOR_ATTRIBUTE = "scikit_learn"

_MAXIMIZED_PREFIXES = ("auc", "map", "ndcg", "pre")


def warn_of_unchecked_version() -> None:
    if HOST_VERSION not in _CHECKED_VERSIONS:
        first, *_, last = (f"{major}.{minor}" for major, minor in _CHECKED_VERSIONS)
        warn(
            f"ternplug was checked against XGBoost {first} to {last}, not {xgboost.__version__}, "
            "whose defaults and rules may differ; look for a newer ternplug"
        )


@dataclass(frozen=True, eq=False)
class Configuration:
    """A booster's parameters as XGBoost has resolved them, with their values as text.

    `objective` has the form that it has in a model file: a name, and parameters in groups. So has
    each of `metrics`. `tree_params` holds the parameters for growing a tree, and `ensemble_params`
    holds `booster` and `num_parallel_tree`.
    """

    objective: Document
    metrics: Sequence[Document]
    tree_params: Mapping[str, str]
    ensemble_params: Mapping[str, str]
    disables_default_metric: bool
    seed: int
    n_outputs: int

    @classmethod
    def of(cls, booster: xgboost.Booster) -> Self:
        learner = json.loads(booster.save_config())["learner"]
        ensemble, sizes = learner["gradient_booster"], learner["learner_model_param"]
        # A dart booster holds a gbtree. A gblinear one has none of the parameters of trees.
        gbtree = ensemble.get("gbtree", ensemble)
        n_parallel = gbtree.get("gbtree_model_param", {}).get("num_parallel_tree", "1")
        general = learner["learner_train_param"]
        return cls(
            objective=learner["objective"],
            metrics=learner["metrics"],
            tree_params=gbtree.get("tree_train_param", {}),
            ensemble_params={"booster": ensemble["name"], "num_parallel_tree": n_parallel},
            disables_default_metric=general["disable_default_eval_metric"] == "1",
            seed=int(learner["generic_param"]["seed"]),
            n_outputs=max(int(sizes["num_class"]), int(sizes["num_target"])),
        )

    @property
    def metric_names(self) -> list[str]:
        return [metric["name"] for metric in self.metrics]


def objective_parameters(objective: Document) -> dict[str, str]:
    """Return the parameters of an objective or a metric, from XGBoost's description of it."""
    groups = (group for group in objective.values() if isinstance(group, dict))
    return {name: value for group in groups for name, value in group.items()}


def saved_estimator_type(booster: xgboost.Booster) -> str | None:
    """Return the kind of estimator, such as "classifier", that saved the model, if one did."""
    return json.loads(booster.attr(ESTIMATOR_ATTRIBUTE) or "{}").get("_estimator_type")


def set_evals_result(estimator: xgboost.XGBModel, history: History) -> None:
    """Make the estimator's `evals_result()` return this history."""
    estimator.evals_result_ = history


def set_booster(estimator: xgboost.XGBModel, booster: xgboost.Booster) -> None:
    """Make the estimator hold the booster as if it had trained it.

    `load_model` would lose the training parameters.
    """
    estimator._Booster = booster


def is_maximized(metric: str) -> bool:
    """Return whether early stopping maximizes a metric. The name decides, of custom ones too."""
    return metric != "mape" and metric.startswith(_MAXIMIZED_PREFIXES)


def scores_in(line: str) -> list[tuple[str, float]]:
    """Return each metric's name and value, from `Booster.eval_set`'s line for an unnamed matrix."""
    fields = (field.removeprefix("-").split(":") for field in line.split()[1:])
    return [(name, float(value)) for name, value in fields]


def fold_summary(container: CallbackContainer) -> list[tuple[str, float, float]]:
    """Return each metric's name, mean and deviation in the last round of a cross-validation."""
    return container.aggregated_cv


class PackedFolds:
    """The model that callbacks get in a cross-validation, which stands for every fold's booster.

    Each fold must have its booster as `bst`, and its last line from `Booster.eval_set` as `scores`.
    """

    def __init__(self, folds: Sequence[Any]) -> None:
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
