"""CatBoost as a ternplug host."""

from ternplug_catboost.adapter import HOST
from ternplug_catboost.hooks import objective_hook
from ternplug_catboost.training import cv, train

__all__ = ["HOST", "cv", "objective_hook", "train"]
