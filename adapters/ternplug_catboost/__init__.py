"""The adapter that lets ternplug train CatBoost's configs, and read and write its models.

Each folder imports only those after it: `estimator`, `training`, `exchange`, `config` and `losses`.
`host` gathers the functions that the core calls.
"""

from ternplug.host import Host
from ternplug_catboost import host
from ternplug_catboost.losses.hooks import objective_hook
from ternplug_catboost.training.functions import cv, train

__all__ = ["HOST", "cv", "objective_hook", "train"]

HOST: Host = host
