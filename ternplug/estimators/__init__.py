"""The scikit-learn estimators, and the ways to get one."""

from ternplug.estimators.api import load, wrap
from ternplug.estimators.tasks import TernaryClassifier, TernaryRanker, TernaryRegressor

__all__ = [
    "TernaryClassifier",
    "TernaryRanker",
    "TernaryRegressor",
    "load",
    "wrap",
]
