"""XGBoost's own models: trained, scored and explained by XGBoost."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.callback import EarlyStopping, TrainingCallback

from ternplug.arrays import Floats
from ternplug.data.table import Dataset, Table
from ternplug.host import NativeFacts
from ternplug_xgboost import constraints
from ternplug_xgboost.codebook import native_input
from ternplug_xgboost.documents import Document, learner_of, model_of, plain_errors
from ternplug_xgboost.estimators import (
    booster_of,
    kept_rounds,
    new_estimator,
    parameters_of,
    resolved_parameters,
    task_of,
)
from ternplug_xgboost.interrupts import interrupts_held


def native_margins(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats:
    return next(native_staged_margins(native, table, [kept_rounds(native)]))


def native_staged_margins(
    native: xgboost.XGBModel | xgboost.Booster, table: Table, stages: Sequence[int]
) -> Iterator[Floats]:
    booster, rows = booster_of(native), native_input(table)
    for n_stages in stages:
        with plain_errors():
            margins = booster.inplace_predict(
                rows,
                iteration_range=(0, n_stages),
                predict_type="margin",
                validate_features=False,
                strict_shape=True,
            )
        yield margins.astype(np.float64)


def native_shap_values(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats:
    with plain_errors():
        values = booster_of(native).predict(
            xgboost.DMatrix(native_input(table), enable_categorical=True),
            pred_contribs=True,
            iteration_range=(0, kept_rounds(native)),
            validate_features=False,
            strict_shape=True,
        )
    return values.astype(np.float64)


def native_leaves(native: xgboost.XGBModel, table: Table, n_stages: int) -> NDArray[np.float32]:
    """Each row's leaf in each tree of the first stages, as the number of its node."""
    with plain_errors():
        return booster_of(native).predict(
            xgboost.DMatrix(native_input(table), enable_categorical=True),
            pred_leaf=True,
            iteration_range=(0, n_stages),
            validate_features=False,
        )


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

    X, y, weight, margin = _fit_arguments(train)
    evals = [] if stop is None else [_fit_arguments(stop)]
    with plain_errors(), preparing:
        preparing.enter_context(interrupts_held())
        native.fit(
            X,
            y,
            sample_weight=weight,
            base_margin=margin,
            eval_set=[rows[:2] for rows in evals],
            sample_weight_eval_set=[rows[2] for rows in evals],
            base_margin_eval_set=[rows[3] for rows in evals],
            verbose=False,
        )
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


def _fit_arguments(rows: Dataset) -> tuple[Any, Floats, Floats | None, Floats | None]:
    weights = rows.targets.weights
    return (
        native_input(rows.table, declares_unseen=True),
        rows.targets.values,
        None if (weights == 1).all() else weights,
        None if rows.baseline is None else rows.baseline.T,
    )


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
