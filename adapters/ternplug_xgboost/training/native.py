"""XGBoost's own fit of a config, which is the host's arm of a comparison."""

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
from ternplug_xgboost.internals import Document, set_booster
from ternplug_xgboost.losses.built_in import AFT_OBJECTIVE, base_score_of
from ternplug_xgboost.losses.matrices import meta_info
from ternplug_xgboost.training.calls import custom_metric


def fit_native(
    estimator: xgboost.XGBModel,
    train: Dataset,
    stop: Dataset | None,
    *,
    classes: NDArray[Any] | None,
    on_stage: Callable[[], object],
) -> xgboost.XGBModel:
    """Let XGBoost train a copy of the estimator, with `stop` as the eval set for early stopping.

    XGBoost has no parameter that names a class, so `classes` goes unused.
    """
    given = parameters_of(estimator)
    # The table is typed already, and its missing values are NaN.
    given = {name: given[name] for name in given if name not in ("feature_types", "missing")}
    given |= constraints.by_position(given, train.table.schema, names={}) | {
        "enable_categorical": True
    }
    # Ctrl-C is put off while XGBoost builds its matrices, until `_Progress` closes this stack.
    preparing = ExitStack()
    callbacks = [_Progress(preparing.close, on_stage), *copy.deepcopy(given.get("callbacks", []))]
    if rounds := given.get("early_stopping_rounds"):
        callbacks.append(EarlyStopping(rounds=rounds, save_best=True))
    if stop is None:
        callbacks = [callback for callback in callbacks if not isinstance(callback, EarlyStopping)]
    native = new_estimator(task_of(estimator), given | {"callbacks": callbacks})
    native.early_stopping_rounds = None

    objective = native.objective if isinstance(native.objective, str) else ""
    if train.baseline is not None:
        # A base margin takes the place of the intercept, so the intercept is set to 0.
        native.base_score = base_score_of(objective, np.zeros(1))[0]
    sets = [train] if stop is None else [train, stop]
    with plain_errors(), preparing:
        preparing.enter_context(interrupts_held())
        if train.targets.queries is None and objective != AFT_OBJECTIVE:
            _fit_estimator(native, sets)
        else:
            _fit_booster(native, sets)
    native.callbacks, native.early_stopping_rounds = given.get("callbacks"), rounds
    return native


def native_facts(native: xgboost.XGBModel) -> NativeFacts:
    """Return what a comparison reports of a model that XGBoost trained."""
    model = model_of(learner_of(native.get_booster()))
    n_stages = kept_rounds(native)
    shapes = [_shape(tree) for tree in model["trees"][: model["iteration_indptr"][n_stages]]]
    parameters = resolved_parameters(native)
    depth = parameters["max_depth"] or max((depth for _, depth in shapes), default=0)
    return NativeFacts([leaves for leaves, _ in shapes], n_stages, depth, parameters)


def _shape(tree: Document) -> tuple[int, int]:
    """Return a tree's number of leaves and its depth."""
    left, right = tree["left_children"], tree["right_children"]
    level = np.zeros(1, np.int32)
    n_leaves, depth = 1, 0
    while len(level := level[left[level] >= 0]):
        n_leaves += len(level)
        depth += 1
        level = np.concatenate([left[level], right[level]])
    return n_leaves, depth


def _fit_estimator(native: xgboost.XGBModel, sets: Sequence[Dataset]) -> None:
    """Train through the estimator's `fit`, on the first set, with any others as eval sets."""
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
    """Train through `xgboost.train`: no estimator takes bounds, and only a ranker takes queries."""

    def matrix(rows: Dataset) -> xgboost.DMatrix:
        is_weighted = bool((rows.targets.weights != 1).any())
        return xgboost.DMatrix(
            native_input(rows.table, declares_unseen=True),
            base_margin=None if rows.baseline is None else rows.baseline.T,
            enable_categorical=True,
            nthread=native.n_jobs,
            **meta_info(
                rows.targets, is_weighted=is_weighted, has_bounds=native.objective == AFT_OBJECTIVE
            ),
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
    set_booster(native, booster)


class _Progress(TrainingCallback):
    """A callback that reports the start of training and the end of each round."""

    def __init__(self, on_start: Callable[[], object], on_stage: Callable[[], object]) -> None:
        super().__init__()
        self._on_start, self._on_stage = on_start, on_stage

    def before_training(self, model: Any) -> Any:
        self._on_start()
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        self._on_stage()
        return False
