"""ternplug's estimators with the host's own methods."""

import ternplug
from ternplug.host import Task


class TernaryClassifier(ternplug.TernaryClassifier):
    _follows_host = True


class TernaryRegressor(ternplug.TernaryRegressor):
    _follows_host = True


def wrapper_class(task: Task) -> type:
    return TernaryClassifier if task == "classification" else TernaryRegressor
