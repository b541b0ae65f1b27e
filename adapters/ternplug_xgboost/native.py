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
from ternplug_xgboost.calls import custom_metric
from ternplug_xgboost.codebook import native_input
from ternplug_xgboost.containers import row_facts
from ternplug_xgboost.documents import Document, learner_of, model_of, plain_errors
from ternplug_xgboost.estimators import (
    booster_of,
    kept_rounds,
    metric_names,
    new_estimator,
    parameters_of,
    resolved_parameters,
    task_of,
)
from ternplug_xgboost.importing import trained_task
from ternplug_xgboost.internals import Configuration, give_booster
from ternplug_xgboost.interrupts import interrupts_held
from ternplug_xgboost.losses import OF_BOUNDS, PREDICTING_CLASSES, base_score_of, link_of


def native_margins(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats:
    return next(native_staged_margins(native, table, [kept_rounds(native)]))


def native_staged_margins(
    native: xgboost.XGBModel | xgboost.Booster, table: Table, stages: Sequence[int]
) -> Iterator[Floats]:
    rows = native_input(table)
    return (_predict(booster_of(native), rows, n_stages, "margin") for n_stages in stages)


def native_predictions(native: xgboost.XGBModel | xgboost.Booster, table: Table) -> Floats | None:
    booster = booster_of(native)
    objective = Configuration.of(booster).objective["name"]
    gives_margins = trained_task(native) == "classification" and link_of(objective) == "identity"
    if gives_margins or objective in PREDICTING_CLASSES:
        return None
    return _predict(booster, native_input(table), kept_rounds(native), "value")


def _predict(booster: xgboost.Booster, rows: Any, n_stages: int, kind: str) -> Floats:
    with plain_errors():
        predictions = booster.inplace_predict(
            rows,
            iteration_range=(0, n_stages),
            predict_type=kind,
            validate_features=False,
            strict_shape=True,
        )
    return predictions.astype(np.float64)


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
