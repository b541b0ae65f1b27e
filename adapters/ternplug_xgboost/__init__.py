"""ternplug's adapter for XGBoost."""

from importlib.util import find_spec

if find_spec("xgboost") is None:
    raise ModuleNotFoundError("xgboost is not installed; run: pip install xgboost", name="xgboost")

from ternplug_xgboost.adapter import HOST
from ternplug_xgboost.cross_validation import cv
from ternplug_xgboost.hooks import objective_hook
from ternplug_xgboost.training import train

__all__ = ["HOST", "cv", "objective_hook", "train"]
