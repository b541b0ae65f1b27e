"""XGBoost training a config by itself, as the host's arm of a comparison."""

import copy
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.callback import EarlyStopping, TrainingCallback

from ternplug.data.table import Dataset
from ternplug.host import NativeFacts
from ternplug_xgboost.config import constraints
from ternplug_xgboost.config.estimators import (
    kept_rounds,
    metric_names,
    new_estimator,
    parameters_of,
    resolved_parameters,
    task_of,
)
from ternplug_xgboost.errors import interrupts_held, plain_errors
from ternplug_xgboost.exchange.codebook import native_input
from ternplug_xgboost.exchange.documents import learner_of, model_of
from ternplug_xgboost.internals import Document, give_booster
from ternplug_xgboost.losses.built_in import OF_BOUNDS, base_score_of
from ternplug_xgboost.losses.matrices import row_facts
from ternplug_xgboost.training.calls import custom_metric


def fit_native(
    estimator: xgboost.XGBModel,
    train: Dataset,
    stop: Dataset | None,
    *,
    classes: NDArray[Any] | None,
    on_stage: Callable[[], object],
) -> xgboost.XGBModel:
    """XGBoost has no parameter that names a class, so `classes` goes unused."""
    given = parameters_of(estimator)
    # The table is typed already, and its missing values are NaN.
    given = {name: given[name] for name in given if name not in ("feature_types", "missing")}
    given |= constraints.by_position(given, train.table.schema, {}) | {"enable_categorical": True}
    preparing = ExitStack()
    callbacks = [_Progress(preparing.close, on_stage), *copy.deepcopy(given.get("callbacks", []))]
    if rounds := given.get("early_stopping_rounds"):
        callbacks.append(EarlyStopping(rounds=rounds, save_best=True))
    if stop is None:
        callbacks = [callback for callback in callbacks if not isinstance(callback, EarlyStopping)]
    native = new_estimator(task_of(estimator), given | {"callbacks": callbacks})
    native.early_stopping_rounds = None

    objective = native.objective if isinstance(native.objective, str) else ""
    if train.baseline is not None:  # which takes the place of the intercept, so that is set to 0
        native.base_score = base_score_of(objective, np.zeros(1))[0]
    sets = [train] if stop is None else [train, stop]
    with plain_errors(), preparing:
        preparing.enter_context(interrupts_held())
        is_plain = train.targets.queries is None and objective != OF_BOUNDS
        (_fit_estimator if is_plain else _fit_booster)(native, sets)
    native.callbacks, native.early_stopping_rounds = given.get("callbacks"), rounds
    return native


def native_facts(native: xgboost.XGBModel) -> NativeFacts:
    model, n_stages = model_of(learner_of(native.get_booster())), kept_rounds(native)
    shapes = [_shape(tree) for tree in model["trees"][: model["iteration_indptr"][n_stages]]]
    parameters = resolved_parameters(native)
    depth = parameters["max_depth"] or max((depth for _, depth in shapes), default=0)
    return NativeFacts([leaves for leaves, _ in shapes], n_stages, depth, parameters)


def _shape(tree: Document) -> tuple[int, int]:
    """A tree's leaves and depth."""
    left, right = tree["left_children"], tree["right_children"]
    level, n_leaves, depth = np.zeros(1, np.int32), 1, 0
    while len(level := level[left[level] >= 0]):
        n_leaves, depth = n_leaves + len(level), depth + 1
        level = np.concatenate([left[level], right[level]])
    return n_leaves, depth


def _fit_estimator(native: xgboost.XGBModel, sets: Sequence[Dataset]) -> None:
    X = [native_input(rows.table, declares_unseen=True) for rows in sets]
    y = [rows.targets.values for rows in sets]
    weights = [None if (r.targets.weights == 1).all() else r.targets.weights for r in sets]
    margins = [None if rows.baseline is None else rows.baseline.T for rows in sets]
    native.fit(
        X[0],
        y[0],
        sample_weight=weights[0],
        base_margin=margins[0],
        eval_set=list(zip(X[1:], y[1:], strict=True)),
        sample_weight_eval_set=weights[1:],
        base_margin_eval_set=margins[1:],
        verbose=False,
    )


def _fit_booster(native: xgboost.XGBModel, sets: Sequence[Dataset]) -> None:
    """No estimator takes bounds, and only a ranker takes queries."""

    def matrix(rows: Dataset) -> xgboost.DMatrix:
        is_weighted = bool((rows.targets.weights != 1).any())
        return xgboost.DMatrix(
            native_input(rows.table, declares_unseen=True),
            base_margin=None if rows.baseline is None else rows.baseline.T,
            enable_categorical=True,
            nthread=native.n_jobs,
            **row_facts(rows.targets, is_weighted, None, native.objective == OF_BOUNDS),
        )

    booster = xgboost.train(
        native.get_xgb_params() | {"eval_metric": metric_names(native.eval_metric)},
        matrix(sets[0]),
        native.get_num_boosting_rounds(),
        evals=[(matrix(rows), "stop") for rows in sets[1:]],
        custom_metric=custom_metric(native.eval_metric, task_of(native)),
        callbacks=native.callbacks,
        verbose_eval=False,
    )
    give_booster(native, booster)


class _Progress(TrainingCallback):
    def __init__(self, on_start: Callable[[], object], on_stage: Callable[[], object]) -> None:
        super().__init__()
        self._on_start, self._on_stage = on_start, on_stage

    def before_training(self, model: Any) -> Any:
        self._on_start()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._on_stage()
        return False
