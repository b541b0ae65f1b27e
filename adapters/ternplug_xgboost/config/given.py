"""What the user gave XGBoost, whether to an estimator or to `train`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import xgboost
from xgboost.callback import TrainingCallback

from ternplug_xgboost.losses.hooks import Hook


class CallConfig(TypedDict):
    """What `fit` and `train` have in common, once their conventions are set aside."""

    given: Mapping[str, Any]  # the user's parameters
    parameters: Mapping[str, Any]  # and with them, those of a model to continue
    # If so, the estimators' own parameters count, and stages after the best are dropped.
    of_estimator: bool
    n_rounds: int
    objective: Hook | None
    metric: Hook | None
    callbacks: Sequence[TrainingCallback]
    print_period: int
    patience: int | None
    is_stopped_by_cv: bool  # by the mean of the folds, which no fit of one sees
    maximize: bool | None
    eval_names: Sequence[str]
    # For the training rows and each eval set: the user's matrix, if they came in one.
    matrices: Sequence[xgboost.DMatrix | None]
    column_names: Mapping[str, str]  # XGBoost's own, where they differ from ours
