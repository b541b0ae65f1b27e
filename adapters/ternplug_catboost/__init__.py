"""CatBoost as a ternplug host."""

from ternplug.host import Host
from ternplug_catboost import host
from ternplug_catboost.losses.hooks import objective_hook
from ternplug_catboost.training.functions import cv, train

__all__ = ["HOST", "cv", "objective_hook", "train"]

HOST: Host = host
