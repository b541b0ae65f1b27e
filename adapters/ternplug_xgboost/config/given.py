"""What the user gave XGBoost, whether to an estimator or to `train`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import xgboost
from xgboost.callback import TrainingCallback

from ternplug_xgboost.losses.hooks import Hook


class CallConfig(TypedDict):
    """The settings of a call, in one form for an estimator's `fit`, for `train` and for `cv`."""

    # `given` holds the user's parameters, and `parameters` adds those of a model to continue.
    given: Mapping[str, Any]
    parameters: Mapping[str, Any]
    # For an estimator, its own parameters count too, and the stages after the best are dropped.
    of_estimator: bool
    n_rounds: int
    objective: Hook | None
    metric: Hook | None
    callbacks: Sequence[TrainingCallback]
    print_period: int
    patience: int | None
    # `cv` stops early by the mean of its folds, which the fit of a single fold cannot see.
    is_stopped_by_cv: bool
    maximize: bool | None
    eval_names: Sequence[str]
    # The training rows and each eval set have the user's matrix here, if they came in one.
    matrices: Sequence[xgboost.DMatrix | None]
    # Our name for a column maps to XGBoost's, where the two differ.
    column_names: Mapping[str, str]
