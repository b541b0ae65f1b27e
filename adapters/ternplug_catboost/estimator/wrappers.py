"""The classifier, the regressor and the ranker that `ternplug.wrap` makes of CatBoost's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ternplug
from ternplug.adapter_kit import follows_host
from ternplug.model.ensemble import Task
from ternplug_catboost.config.estimators import HOST_NAME
from ternplug_catboost.estimator.editing import Editing, EditingThreshold
from ternplug_catboost.estimator.inspecting import Inspecting
from ternplug_catboost.estimator.predicting import PredictingProbabilities
from ternplug_catboost.estimator.ranking import Ranking
from ternplug_catboost.estimator.searching import Searching


@follows_host(HOST_NAME)
class TernaryClassifier(
    PredictingProbabilities, Inspecting, EditingThreshold, Searching, ternplug.TernaryClassifier
):
    """A `CatBoostClassifier`'s config, trained with three-way splits. See `ternplug.wrap`."""

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes or, where a row has several labels, their `class_names`."""
        names = self.ensemble_.host_settings.get("parameters", {}).get("class_names")
        return np.array(names) if names and self.ensemble_.classes is None else super().classes_


@follows_host(HOST_NAME)
class TernaryRegressor(Inspecting, Editing, Searching, ternplug.TernaryRegressor):
    """A `CatBoostRegressor`'s config, trained with three-way splits. See `ternplug.wrap`."""


@follows_host(HOST_NAME)
class TernaryRanker(Ranking, Inspecting, Editing, Searching, ternplug.TernaryRanker):
    """A `CatBoostRanker`'s config, trained with three-way splits. See `ternplug.wrap`."""


_WRAPPERS: Mapping[Task, type] = {
    "classification": TernaryClassifier,
    "regression": TernaryRegressor,
    "ranking": TernaryRanker,
}


def wrapper_class(task: Task) -> type:
    """Return the estimator class for a task, which has CatBoost's methods beside ternplug's."""
    return _WRAPPERS[task]
