"""A config as CatBoost itself resolves it: checked, and with every hidden default filled in.

CatBoost grows one tree on a few dummy rows, with the same columns and classes as the table. The
only default that depends on more is the learning rate, for which it is told the number of rows.
"""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, Pool

from ternplug.arrays import Floats
from ternplug.data.columns import some_of
from ternplug.data.schema import Schema
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug_catboost.config.estimators import new_estimator
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.config.parameters import RULE_OF
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.internals import (
    DataMetaInfo,
    TargetStats,
    compute_training_options,
    warn_of_unchecked_version,
)
from ternplug_catboost.losses.built_in import Loss
from ternplug_catboost.losses.metrics import check_metrics, has_row_weights, query_weights
from ternplug_catboost.tuning import MIN_DUMMY_SUBSAMPLE

_DUMMY_ROWS = 100  # From this many rows on, CatBoost's default bootstrap stays the same.
# CatBoost fits its learning rate to the data only if the config has none of these.
_FIXES_LEARNING_RATE = (
    "learning_rate",
    "l2_leaf_reg",
    "leaf_estimation_method",
    "leaf_estimation_iterations",
)
_NEED_POSITIVE_TARGETS = ("Cox", "SurvivalAft", "RMSPE")
# These parameters may be altered for the dummy rows, and are restored afterwards.
_ALTERED = ("score_function", "subsample")
QUIET = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}


@cache
def one_at_a_time() -> Lock:
    """Return the lock to hold around a quiet fit of CatBoost's.

    CatBoost's logging level is global, so of two fits at once the first to end unmutes the other.
    """
    return Lock()


# A child process needs a new lock, since the thread that holds the old one is not in the child.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=one_at_a_time.cache_clear)


@dataclass(frozen=True)
class ResolvedOptions:
    """CatBoost's options for a config. Indexing it, or `get`, reads `parameters`."""

    parameters: Mapping[str, Any]  # They go by their main names, and columns by their positions.
    statistics: Mapping[str, Any]  # CatBoost has parsed these options for categorical columns.
    quantization: Mapping[int, Mapping[str, Any]]  # Only columns with their own options are here.
    metric_names: Mapping[str, list[str]]  # CatBoost records these for "learn" and "validation".
    options: Mapping[str, Any]  # All the options are here, nested as a model holds them.
    output_options: Mapping[str, Any]
    monotone: Mapping[int, int]  # Each constrained column has its sign.

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.parameters.get(name, default)


def resolve(config: GivenParameters, problem: Problem, loss: Loss) -> ResolvedOptions:
    """Return the config's options as CatBoost resolves them, or raise `UnsupportedConfigError`."""
    warn_of_unchecked_version()
    custom = config.get("custom_metric", [])
    asked = [config.get("eval_metric"), *([custom] if isinstance(custom, str) else custom)]
    check_metrics(asked, loss)
    numeric = _numeric_columns(problem, config)
    dummy = _dummy_pool(problem, loss, numeric, has_metrics=any(asked))
    given = _parameters_to_resolve(config, problem, loss) | QUIET
    if problem.evals and _is_constant(problem.evals[-1].targets):
        # CatBoost would choose this too, had it seen that eval set.
        given.setdefault("use_best_model", False)
    if given.get("boost_from_average") and _finds_own_start(problem, loss):
        del given["boost_from_average"]
    if starts_from_margins(problem) and given.setdefault("boost_from_average", False):
        raise UnsupportedConfigError(
            "boost_from_average cannot go with a baseline or an init_model"
        )
    try:
        model = _fit_dummy(given, problem, dummy)
    except UnsupportedConfigError as error:
        raise UnsupportedConfigError(
            f"{error}{_name_causes(config, given, problem, dummy)}"
        ) from error
    with host_refusals(), one_at_a_time():
        parameters = model.get_all_params()
        if not loss.is_hook and not any(name in config for name in _FIXES_LEARNING_RATE):
            parameters["learning_rate"] = _learning_rate(parameters, problem)
    options = json.loads(model.get_metadata()["params"])
    own = options["data_processing_options"]["per_float_feature_quantization"]
    # CatBoost numbers the constrained columns among the numeric ones alone.
    signs = parameters.get("monotone_constraints", {})
    # CatBoost leaves `has_time` out if it sees no categorical column, as when all are ordered.
    parameters.setdefault("has_time", options["data_processing_options"]["has_time"])
    return ResolvedOptions(
        parameters=parameters | {name: config.get(name) for name in _ALTERED if name in config},
        statistics=options["cat_feature_params"],
        quantization={int(column): settings for column, settings in own.items()},
        metric_names={rows: sorted(metrics) for rows, metrics in model.get_evals_result().items()},
        options=options,
        output_options=json.loads(model.get_metadata()["output_options"]),
        monotone={numeric[int(index)]: sign for index, sign in signs.items() if sign},
    )


def _fit_dummy(given: Mapping[str, Any], problem: Problem, dummy: Pool) -> CatBoost:
    model = new_estimator(problem.call.task, given)
    with host_refusals(), one_at_a_time():
        return model.fit(
            dummy, eval_set=dummy if problem.evals else None, callbacks=[_StopAtOnce()]
        )


def _name_causes(
    config: GivenParameters, given: Mapping[str, Any], problem: Problem, dummy: Pool
) -> str:
    """Name, as the user gave them, the parameters without each of which CatBoost would train.

    CatBoost's own message often has neither the name nor the value.
    """
    causes = []
    for name in (name for name in given if name in config and name != "loss_function"):
        with suppress(UnsupportedConfigError):
            _fit_dummy({k: v for k, v in given.items() if k != name}, problem, dummy)
            causes.append(f"{config.spelling[name]}={config.given[config.spelling[name]]!r}")
    return f" (given {', '.join(causes)})" if causes else ""


def starts_from_margins(problem: Problem) -> bool:
    """Return whether the rows start from a baseline, or from a model to continue."""
    return problem.train.baseline is not None or problem.start is not None


def _finds_own_start(problem: Problem, loss: Loss) -> bool:
    """Return whether we start at the best constant anyway, where CatBoost may refuse to."""
    if problem.needs_parity or problem.start is not None or loss.is_hook:
        return False
    return problem.call.task == "regression" or problem.train.baseline is not None


def _is_constant(targets: Targets) -> bool:
    return targets.pairs is None and bool((targets.values == targets.values[0]).all())


def _numeric_columns(problem: Problem, config: GivenParameters) -> list[int]:
    """Return the positions of the columns that are numeric in the dummy rows.

    They include the constrained categorical columns, since CatBoost constrains only numbers.
    """
    columns = problem.train.table.schema.columns
    constrained = constrained_categories(config, problem.train.table.schema)
    if names := [columns[at].name for at in constrained if not problem.can_constrain(at)]:
        raise UnsupportedConfigError(
            f"monotone_constraints cannot hold on {some_of(names)}: categories have no order, "
            "unless their dtype has one and the mode is not 'reference'"
        )
    return [at for at, c in enumerate(columns) if at in constrained or not c.is_categorical]


def cv_defaults(config: GivenParameters) -> dict[str, Any]:
    """Return the defaults that CatBoost keeps in `cv`, but would adjust to the data in a fit."""
    defaults: dict[str, Any] = {"learning_rate": 0.03, "boost_from_average": False}
    if isinstance(config.get("loss_function"), str):
        names = ("loss_function", "leaf_estimation_method")
        given = {name: config.get(name) for name in names if name in config}
        with host_refusals():
            options = compute_training_options(given, _table_info(n_rows=1000, n_columns=100))
        steps = options["tree_learner_options"]["leaf_estimation_iterations"]
        defaults["leaf_estimation_iterations"] = steps
    return defaults


def constrained_categories(config: GivenParameters, schema: Schema) -> list[int]:
    """Return the positions of the categorical columns that have a monotone constraint.

    A position past the last column is refused here, since CatBoost would drop it, or give a wrong
    cause.
    """
    given = config.get("monotone_constraints", [])
    if isinstance(given, str):  # The text is like "(1,0,-1)" or like "0:1,2:-1".
        items = "".join(given.split()).strip("()").split(",")
        given = dict(item.rpartition(":")[::2] for item in items) if ":" in given else items
    if isinstance(given, list):
        given = dict(enumerate(given))
    if not isinstance(given, Mapping):
        return []  # CatBoost will refuse the value.
    names = [column.name for column in schema.columns]
    constrained = set()
    for column in (column for column, sign in given.items() if sign not in (0, "0", "")):
        is_position = str(column).isdecimal() and column not in names
        if is_position and int(column) >= len(names):
            raise UnsupportedConfigError(
                f"monotone_constraints refers to column {column}, which is not among the "
                f"{len(names)} of X"
            )
        constrained.add(names[int(column)] if is_position else column)
    return [at for at, c in enumerate(schema.columns) if c.is_categorical and c.name in constrained]


def _parameters_to_resolve(config: GivenParameters, problem: Problem, loss: Loss) -> dict[str, Any]:
    """Return the parameters for the fit on dummy rows."""
    parameters = {name: v for name, v in config.values.items() if RULE_OF[name].is_resolved}
    # Users' objects stay out, since CatBoost would spend seconds on compiling them.
    parameters["loss_function"] = _flat_hook(loss) if loss.is_hook else loss.description
    if not isinstance(parameters.get("eval_metric", ""), str):
        parameters["eval_metric"] = loss.description
    if loss.link == "multilabel" and "class_names" in config:  # They name the labels.
        parameters["class_names"] = config.get("class_names")
    if "class_weights" in config:
        parameters["class_weights"] = config.class_weights(problem.classes)
    if parameters.get("score_function") in ("NewtonL2", "NewtonCosine"):
        # ternplug has these scores, but CatBoost has them only on a GPU.
        del parameters["score_function"]
    if config.get("task_type") == "GPU" and config.get("bootstrap_type", "Bayesian") != "Bayesian":
        # Beside another bootstrap, CatBoost refuses a temperature on a CPU but not on a GPU.
        parameters.pop("bagging_temperature", None)
    share = parameters.get("subsample")
    if isinstance(share, float) and 0 < share < MIN_DUMMY_SUBSAMPLE:
        parameters["subsample"] = MIN_DUMMY_SUBSAMPLE
    return parameters


def _dummy_pool(problem: Problem, loss: Loss, numeric: Sequence[int], has_metrics: bool) -> Pool:
    """Return a few rows with the problem's columns, classes and kinds of weights.

    Every column is the same, so the tree ends after one split at any depth.
    """
    targets, columns = problem.train.targets, problem.train.table.schema.columns
    has_queries = targets.queries is not None
    n_classes = 2 if problem.classes is None else len(problem.classes)
    rows = np.arange(max(min(len(targets.weights), _DUMMY_ROWS), n_classes))
    labels = rows % n_classes + (loss.name in _NEED_POSITIVE_TARGETS)
    if problem.classes is None and targets.values.ndim == 1 and (has_metrics or has_queries):
        labels = np.resize(_like_targets(targets.values, loss), len(rows))
    if targets.values.ndim > 1:
        labels = np.tile(labels[:, None], targets.n_columns)
        if has_metrics and np.isnan(targets.values).any():  # Some metrics refuse gaps.
            labels = np.where(rows[:, None] == np.arange(targets.n_columns), np.nan, labels)
    # CatBoost takes a baseline of several outputs only for classes.
    has_baseline = starts_from_margins(problem) and (
        loss.n_outputs == 1 or problem.classes is not None
    )
    pool = Pool(
        pd.DataFrame(np.tile(rows[:, None] % 2, len(columns)), columns=[c.name for c in columns]),
        labels,
        cat_features=sorted(set(range(len(columns))).difference(numeric)),
        group_id=rows // 2 if has_queries else None,
        weight=1.0 + rows % 2 if has_row_weights(targets) else None,
        baseline=np.zeros((len(rows), loss.n_outputs)) if has_baseline else None,
        thread_count=1,
    )
    weighs_queries = (query_weights(targets) != 1).any()
    return pool.set_group_weight(1.0 + rows // 2 % 2) if weighs_queries else pool


def _like_targets(values: Floats, loss: Loss) -> list[float]:
    """Return a few mild labels that share with `values` all that a metric may demand of labels.

    That is whether any is negative, whether any exceeds 1, and whether there are more than two.
    """
    least, most = values.min(), values.max()
    may_be_negative = loss.link != "exp" and loss.name != "QuerySoftMax"  # We refuse those later.
    low = 0.5 if loss.name in _NEED_POSITIVE_TARGETS else 0.0
    if least < 0 and may_be_negative:
        low = -0.5
    high = 2.0 if most > 1 else 1.0
    has_more_than_two = ((values > least) & (values < most)).any()
    return [low, high, 0.75] if has_more_than_two else [low, high]


def _learning_rate(parameters: Mapping[str, Any], problem: Problem) -> float:
    """Return the learning rate that CatBoost would choose for the real number of rows."""
    names = ("loss_function", "iterations", "boost_from_average")
    options = {name: parameters[name] for name in names} | {"max_ctr_complexity": 1}
    rows = _table_info(problem.n_rows, len(problem.train.table.columns))
    # CatBoost's function takes an eval set to mean `use_best_model`.
    resolved = compute_training_options(
        options, rows, rows if parameters["use_best_model"] else None
    )
    return resolved["boosting_options"]["learning_rate"]


def _table_info(n_rows: int, n_columns: int) -> DataMetaInfo:
    """Describe to CatBoost a table of this size, with targets from 0 to 1."""
    max_categories, has_pairs = 0, False
    return DataMetaInfo(n_rows, n_columns, max_categories, TargetStats(0, 1), has_pairs)


class _StopAtOnce:
    """A callback that ends CatBoost's fit after its first tree."""

    def after_iteration(self, info: Any) -> bool:
        return False


def _flat_hook(loss: Loss) -> Any:
    """Return a hook with the same method as the user's, whose derivatives are constant."""
    return _FlatSingleHook() if loss.n_outputs == 1 else _FlatMultiHook()


class _FlatSingleHook:
    no_jit = True

    def calc_ders_range(self, margins: Any, targets: Any, weights: Any) -> Any:
        return [(1.0, -1.0)] * len(targets)


class _FlatMultiHook:
    no_jit = True

    def calc_ders_multi(self, margins: Any, target: Any, weight: Any) -> Any:
        return np.ones(len(margins)), -np.eye(len(margins))
