"""CatBoost's own fit of a config, which is the host's arm of a comparison."""

from collections.abc import Callable
from typing import Any

import numpy as np
from catboost import CatBoost, Pool
from numpy.typing import NDArray

from ternplug.adapter_kit import count_threads
from ternplug.data.columns import some_of
from ternplug.data.table import Dataset
from ternplug.errors import UnsupportedConfigError
from ternplug.host import NativeFacts
from ternplug_catboost.config.estimators import new_estimator, task_of
from ternplug_catboost.config.given import GivenParameters, max_threads
from ternplug_catboost.config.parameters import GPU_SETTINGS, MAIN_NAME
from ternplug_catboost.config.resolving import constrained_categories
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.exchange.scoring import table_pool
from ternplug_catboost.losses.built_in import default_loss
from ternplug_catboost.losses.metrics import pool_arguments

# CatBoost's fit does not get these parameters.
_LEFT_OUT = {
    # The rows arrive read, split and with their classes numbered.
    *("cat_features", "class_names", "classes_count", "target_border", "eval_fraction"),
    # Nothing is printed or written.
    *("verbose", "metric_period", "output_borders", "train_dir"),
    *("save_snapshot", "snapshot_file", "snapshot_interval"),
    # CatBoost trains on the CPU, as we do.
    *("task_type", *GPU_SETTINGS.split()),
}
# A comparison reports these parameters as CatBoost resolved them.
_MAIN_DEFAULTS = (
    *("loss_function", "iterations", "learning_rate", "depth", "l2_leaf_reg", "border_count"),
    *("boosting_type", "bootstrap_type", "leaf_estimation_iterations"),
    *("max_ctr_complexity", "one_hot_max_size"),
)


def fit_native(
    estimator: Any,
    train: Dataset,
    stop: Dataset | None,
    *,
    classes: NDArray[Any] | None,
    on_stage: Callable[[], object],
) -> CatBoost:
    """Let CatBoost train a copy of the config, quietly. See `Host.fit_native`."""
    config, schema = GivenParameters(estimator.get_params(deep=False)), train.table.schema
    if names := [schema.columns[at].name for at in constrained_categories(config, schema)]:
        raise UnsupportedConfigError(
            f"the host's arm cannot take monotone_constraints on {some_of(names)}, since CatBoost "
            "constrains only numbers; give such a column as its .cat.codes, or drop its constraint"
        )
    parameters = {name: value for name, value in config.values.items() if name not in _LEFT_OUT}
    parameters |= {
        "logging_level": "Silent",
        "allow_writing_files": False,
        "thread_count": count_threads(max_threads(config)),
    }
    if "class_weights" in config:
        parameters["class_weights"] = config.class_weights(classes)
    if "score_function" in config:
        parameters["score_function"] = config.get("score_function").removeprefix("Newton")
    # The classes are named, since the rows may lack some of them.
    if classes is not None and len(classes) > 2:
        parameters["class_names"] = list(range(len(classes)))
    if stop is None:
        parameters["use_best_model"] = False
    if train.time is not None:
        parameters["has_time"] = True
    task = task_of(estimator)
    if classes is None:
        parameters.setdefault("loss_function", default_loss(task, train.targets.n_columns))
    native = new_estimator(task, parameters)
    with host_refusals():
        return native.fit(
            _pool(train, classes),
            eval_set=None if stop is None else _pool(stop, classes),
            callbacks=[_StageCallback(on_stage)],
        )


def native_facts(native: CatBoost) -> NativeFacts:
    """Return what a comparison reports of a model that CatBoost trained."""
    resolved = native.get_all_params()
    given = {k: v for k, v in native.get_params().items() if MAIN_NAME[k] not in _LEFT_OUT}
    defaults = {name: resolved[name] for name in _MAIN_DEFAULTS if name in resolved}
    leaves = native.get_tree_leaf_counts().tolist()
    return NativeFacts(
        leaves, n_stages=native.tree_count_, depth=resolved["depth"], parameters=defaults | given
    )


def _pool(rows: Dataset, classes: NDArray[Any] | None) -> Pool:
    values = rows.targets.values
    are_labels = classes is not None and not (values % 1).any()
    return table_pool(
        rows.table,
        label=values.astype(np.int64) if are_labels else values,
        baseline=None if rows.baseline is None else np.ascontiguousarray(rows.baseline.T),
        **pool_arguments(rows.targets),
    )


class _StageCallback:
    """A callback for CatBoost that calls `on_stage` after each tree."""

    def __init__(self, on_stage: Callable[[], object]) -> None:
        self._on_stage = on_stage

    def after_iteration(self, info: Any) -> bool:
        self._on_stage()
        return True
