"""Support for MLflow, so that its flavour for a host stores a model that it can load again."""

import inspect
from collections.abc import Callable
from typing import Any

_set_class = vars(object)["__class__"].__set__


def class_for_mlflow(module: str, choose: Callable[[Any], type]) -> Any:
    """Return a `__class__` property that shows `choose(estimator)` to MLflow's `module`.

    MLflow calls `save_model`, and then notes `__class__` as the class to load that file with. It
    has no hook for naming another. All other callers get the true class.
    """

    def get_class(estimator: Any) -> type:
        frame = inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__") if frame and frame.f_back else None
        return choose(estimator) if caller == module else type(estimator)

    return property(get_class, _set_class)
