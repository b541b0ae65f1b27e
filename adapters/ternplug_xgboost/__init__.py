"""ternplug's adapter for XGBoost.

`host` gathers what the core calls. Each of the folders `estimator`, `training`, `exchange`,
`config` and `losses` imports only those after it in this list.
"""

from importlib.util import find_spec

if find_spec("xgboost") is None:
    raise ModuleNotFoundError("xgboost is not installed; run: pip install xgboost", name="xgboost")

from ternplug.host import Host
from ternplug_xgboost import host
from ternplug_xgboost.losses.hooks import objective_hook
from ternplug_xgboost.training.cross_validation import cv
from ternplug_xgboost.training.functions import train

__all__ = ["HOST", "cv", "objective_hook", "train"]

HOST: Host = host
