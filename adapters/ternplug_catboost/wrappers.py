"""ternplug's estimators with CatBoost's own methods."""

import ternplug
from ternplug.host import Task
from ternplug_catboost.editing import Editing, EditingThreshold
from ternplug_catboost.inspecting import Inspecting
from ternplug_catboost.predicting import PredictingProbabilities
from ternplug_catboost.searching import Searching


class TernaryClassifier(
    PredictingProbabilities, Inspecting, EditingThreshold, Searching, ternplug.TernaryClassifier
):
    """A `CatBoostClassifier`'s config, trained with three-way splits. See `ternplug.wrap`."""

    _follows_host = True


class TernaryRegressor(Inspecting, Editing, Searching, ternplug.TernaryRegressor):
    """A `CatBoostRegressor`'s config, trained with three-way splits. See `ternplug.wrap`."""

    _follows_host = True


def wrapper_class(task: Task) -> type:
    return TernaryClassifier if task == "classification" else TernaryRegressor
