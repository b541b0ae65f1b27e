"""ternplug's estimators with the host's own methods."""

from typing import Any

import ternplug
from ternplug.arrays import Floats
from ternplug.host import Task
from ternplug_xgboost.methods import HostMethods, IterationRange


class TernaryClassifier(ternplug.TernaryClassifier, HostMethods):
    """What `ternplug.wrap` makes of an `XGBClassifier`, whose methods and attributes it has."""

    _follows_host = True

    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
    ) -> Floats:
        """`(rows, classes)`, in the order of `classes_`. The arguments are those of `predict`."""
        return self._probabilities(self._scores(X, validate_features, base_margin, iteration_range))

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)


class TernaryRegressor(ternplug.TernaryRegressor, HostMethods):
    """What `ternplug.wrap` makes of an `XGBRegressor`, whose methods and attributes it has."""

    _follows_host = True


def wrapper_class(task: Task) -> type:
    return TernaryClassifier if task == "classification" else TernaryRegressor
