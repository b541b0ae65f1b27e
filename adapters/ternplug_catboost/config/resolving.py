"""A config as CatBoost itself resolves it: checked, and with every hidden default filled in.

CatBoost grows one tree on a small stand-in for the table, with the same columns and classes. The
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
from ternplug.data.table import Schema, Targets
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

_DUMMY_ROWS = 100  # from here on, the default bootstrap is the same
_LEAST_SUBSAMPLE = 0.5  # a small one could leave none of those rows, which is an error
_FIXES_LEARNING_RATE = (
    "learning_rate",
    "l2_leaf_reg",
    "leaf_estimation_method",
    "leaf_estimation_iterations",
)
_NEED_POSITIVE_TARGETS = ("Cox", "SurvivalAft", "RMSPE")
_ALTERED = ("score_function", "subsample")  # for the dummy data, and restored afterwards
QUIET = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}


@cache
def one_at_a_time() -> Lock:
    """CatBoost's logging level is global, so of two fits at once the first unmutes the other."""
    return Lock()


if hasattr(os, "register_at_fork"):  # the thread that holds the lock is not in the child
    os.register_at_fork(after_in_child=one_at_a_time.cache_clear)


@dataclass(frozen=True)
class ResolvedOptions:
    parameters: Mapping[str, Any]  # by main name, with columns as numbers
    statistics: Mapping[str, Any]  # the options for categorical columns, parsed
    quantization: Mapping[int, Mapping[str, Any]]  # of the columns that have their own
    metric_names: Mapping[str, list[str]]  # as recorded, for "learn" and "validation"
    options: Mapping[str, Any]  # all of them, nested as a model holds them
    output_options: Mapping[str, Any]
    monotone: Mapping[int, int]  # by column

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.parameters.get(name, default)


def resolve(config: GivenParameters, problem: Problem, loss: Loss) -> ResolvedOptions:
    warn_of_unchecked_version()
    custom = config.get("custom_metric", [])
    asked = [config.get("eval_metric"), *([custom] if isinstance(custom, str) else custom)]
    check_metrics(asked, loss)
    numeric = _numeric_columns(problem, config)
    dummy = _dummy_pool(problem, loss, numeric, has_metrics=any(asked))
    given = _parameters_to_resolve(config, problem, loss) | QUIET
    if problem.evals and _is_constant(problem.evals[-1].targets):
        given.setdefault("use_best_model", False)  # as CatBoost would, had it seen those rows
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
    signs = parameters.get("monotone_constraints", {})  # numeric columns count among themselves
    # Left out where no column is categorical to CatBoost, as when all such are ordered.
    parameters.setdefault("has_time", options["data_processing_options"]["has_time"])
    return ResolvedOptions(
        parameters | {name: config.get(name) for name in _ALTERED if name in config},
        options["cat_feature_params"],
        {int(column): settings for column, settings in own.items()},
        {rows: sorted(metrics) for rows, metrics in model.get_evals_result().items()},
        options,
        json.loads(model.get_metadata()["output_options"]),
        {numeric[int(index)]: sign for index, sign in signs.items() if sign},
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

    Its own message often has neither the name nor the value.
    """
    causes = []
    for name in (name for name in given if name in config and name != "loss_function"):
        with suppress(UnsupportedConfigError):
            _fit_dummy({k: v for k, v in given.items() if k != name}, problem, dummy)
            causes.append(f"{config.spelling[name]}={config.given[config.spelling[name]]!r}")
    return f" (given {', '.join(causes)})" if causes else ""


def starts_from_margins(problem: Problem) -> bool:
    return problem.train.baseline is not None or problem.start is not None


def _finds_own_start(problem: Problem, loss: Loss) -> bool:
    """Whether we start at the best constant anyway, where CatBoost may refuse to."""
    if problem.needs_parity or problem.start is not None or loss.is_hook:
        return False
    return problem.call.task == "regression" or problem.train.baseline is not None


def _is_constant(targets: Targets) -> bool:
    return targets.pairs is None and bool((targets.values == targets.values[0]).all())


def _numeric_columns(problem: Problem, config: GivenParameters) -> list[int]:
    """With the constrained categories, since CatBoost constrains only numbers."""
    columns = problem.train.table.schema.columns
    constrained = constrained_categories(config, problem.train.table.schema)
    if names := [columns[at].name for at in constrained if not problem.can_constrain(at)]:
        raise UnsupportedConfigError(
            f"monotone_constraints cannot hold on {some_of(names)}: categories have no order, "
            "unless their dtype has one and the mode is not 'reference'"
        )
    return [at for at, c in enumerate(columns) if at in constrained or not c.is_categorical]


def cv_defaults(config: GivenParameters) -> dict[str, Any]:
    """In `cv`, CatBoost keeps the defaults that a fit would adjust to the data."""
    defaults: dict[str, Any] = {"learning_rate": 0.03, "boost_from_average": False}
    if isinstance(config.get("loss_function"), str):
        names = ("loss_function", "leaf_estimation_method")
        given = {name: config.get(name) for name in names if name in config}
        with host_refusals():
            options = compute_training_options(
                given, DataMetaInfo(1000, 100, 0, TargetStats(0, 1), False)
            )
        steps = options["tree_learner_options"]["leaf_estimation_iterations"]
        defaults["leaf_estimation_iterations"] = steps
    return defaults


def constrained_categories(config: GivenParameters, schema: Schema) -> list[int]:
    """CatBoost does not check positions: it drops one past the end, or gives a wrong cause."""
    given = config.get("monotone_constraints", [])
    if isinstance(given, str):  # "(1,0,-1)" or "0:1,2:-1"
        items = "".join(given.split()).strip("()").split(",")
        given = dict(item.rpartition(":")[::2] for item in items) if ":" in given else items
    if isinstance(given, list):
        given = dict(enumerate(given))
    if not isinstance(given, Mapping):
        return []  # CatBoost refuses it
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
    parameters = {name: v for name, v in config.values.items() if RULE_OF[name].is_resolved}
    # Users' objects stay out, since CatBoost would spend seconds on compiling them.
    parameters["loss_function"] = _flat_hook(loss) if loss.is_hook else loss.description
    if not isinstance(parameters.get("eval_metric", ""), str):
        parameters["eval_metric"] = loss.description
    if loss.link == "multilabel" and "class_names" in config:  # they name the labels
        parameters["class_names"] = config.get("class_names")
    if "class_weights" in config:
        parameters["class_weights"] = config.class_weights(problem.classes)
    if parameters.get("score_function") in ("NewtonL2", "NewtonCosine"):
        del parameters["score_function"]  # CatBoost has them on a GPU only; ternplug has them too
    if config.get("task_type") == "GPU" and config.get("bootstrap_type", "Bayesian") != "Bayesian":
        parameters.pop("bagging_temperature", None)  # which only the CPU then refuses
    if isinstance(share := parameters.get("subsample"), float) and 0 < share < _LEAST_SUBSAMPLE:
        parameters["subsample"] = _LEAST_SUBSAMPLE
    return parameters


def _dummy_pool(problem: Problem, loss: Loss, numeric: Sequence[int], has_metrics: bool) -> Pool:
    """Every column is the same, so the tree ends after one split at any depth."""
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
    """Return a few mild labels that share with these what a metric may demand of labels.

    That is whether any is negative, whether any exceeds 1, and whether there are more than two.
    """
    least, most = values.min(), values.max()
    may_be_negative = loss.link != "exp" and loss.name != "QuerySoftMax"  # We refuse those later.
    low = 0.5 if loss.name in _NEED_POSITIVE_TARGETS else 0.0
    low, high = -0.5 if least < 0 and may_be_negative else low, 2.0 if most > 1 else 1.0
    return [low, high, *[0.75] * bool(((values > least) & (values < most)).any())]


def _learning_rate(parameters: Mapping[str, Any], problem: Problem) -> float:
    names = ("loss_function", "iterations", "boost_from_average")
    options = {name: parameters[name] for name in names} | {"max_ctr_complexity": 1}
    rows = DataMetaInfo(
        problem.n_rows, len(problem.train.table.columns), 0, TargetStats(0, 1), False
    )
    # This function takes an eval set to mean `use_best_model`.
    resolved = compute_training_options(
        options, rows, rows if parameters["use_best_model"] else None
    )
    return resolved["boosting_options"]["learning_rate"]


class _StopAtOnce:
    def after_iteration(self, info: Any) -> bool:
        return False


def _flat_hook(loss: Loss) -> Any:
    """A hook with the same method as the user's, whose derivatives are the same everywhere."""
    return _FlatSingleHook() if loss.n_outputs == 1 else _FlatMultiHook()


class _FlatSingleHook:
    no_jit = True

    def calc_ders_range(self, margins: Any, targets: Any, weights: Any) -> Any:
        return [(1.0, -1.0)] * len(targets)


class _FlatMultiHook:
    no_jit = True

    def calc_ders_multi(self, margins: Any, target: Any, weight: Any) -> Any:
        return np.ones(len(margins)), -np.eye(len(margins))
