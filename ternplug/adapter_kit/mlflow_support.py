"""Letting MLflow's flavour for a host store a model that it can load again."""

import inspect

_set_class = vars(object)["__class__"].__set__


class LoadableByMlflow:
    """MLflow calls `save_model`, and then notes `__class__` as the class to load that file with.

    It has no hook for naming another, so the module that asks is told one that it can use. All
    other callers get the true class.
    """

    _mlflow_module: str

    def _class_for_mlflow(self) -> type:
        raise NotImplementedError

    @property
    def __class__(self) -> type:
        frame = inspect.currentframe()
        caller = frame.f_back.f_globals.get("__name__") if frame and frame.f_back else None
        return self._class_for_mlflow() if caller == self._mlflow_module else type(self)

    @__class__.setter
    def __class__(self, kind: type) -> None:
        _set_class(self, kind)
