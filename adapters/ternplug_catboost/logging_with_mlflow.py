"""Letting `mlflow.catboost` store a model that it can load again."""

import inspect

from ternplug.estimators.base import TernaryEstimator
from ternplug_catboost.config import ESTIMATORS

_set_class = vars(object)["__class__"].__set__


class LoggingWithMlflow(TernaryEstimator):
    """MLflow calls `save_model`, and then notes `__class__.__name__` as the class to load it with.

    It knows only CatBoost's own classes, and the file is indeed one of theirs. It has no hook for
    this, so it alone is told that class. All other callers get the true one.
    """

    @property
    def __class__(self) -> type:
        frame = inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__") if frame and frame.f_back else None
        return ESTIMATORS[self._task] if caller == "mlflow.catboost" else type(self)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        _set_class(self, kind)
