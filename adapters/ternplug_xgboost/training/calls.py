"""The arguments of an estimator's `fit`, sorted into data and a config."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from xgboost.callback import EarlyStopping, TrainingCallback

from ternplug.data.columns import some_of
from ternplug.data.targets import TargetKind, count_columns
from ternplug.errors import warn
from ternplug.host import FitCall, RawRows
from ternplug.model.ensemble import Task
from ternplug_xgboost.config.estimators import (
    listed_metrics,
    max_threads_of,
    missing_values_of,
    parameters_of,
    seed_of,
    task_of,
)
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.exchange.containers import unwrap, with_bounds, with_coded_columns
from ternplug_xgboost.exchange.naming import joined_names, named_for
from ternplug_xgboost.exchange.queries import with_queries
from ternplug_xgboost.losses.built_in import AFT_OBJECTIVE
from ternplug_xgboost.losses.hooks import (
    Hook,
    from_estimator_metric,
    from_estimator_objective,
    from_ranker_metric,
)
from ternplug_xgboost.training.continuing import read_xgb_model, with_inherited

_QUERY_ARGUMENTS = ("qid", "group", "eval_qid", "eval_group")


def read_fit_call(
    estimator: xgboost.XGBModel,
    X: Any,
    y: Any,
    *positional: Any,
    sample_weight: Any = None,
    cat_features: Any = None,
    base_margin: Any = None,
    eval_set: Any = None,
    sample_weight_eval_set: Any = None,
    base_margin_eval_set: Any = None,
    xgb_model: Any = None,
    feature_weights: Any = None,
    start: Any = None,
    **others: Any,
) -> FitCall:
    """Sort the arguments of XGBoost's `fit` into rows and a config.

    `start` is the core's name for `xgb_model`, the model to continue.
    """
    task, parameters = task_of(estimator), parameters_of(estimator)
    if positional:
        raise TypeError("after X and y, name the arguments of XGBoost's fit, as in sample_weight=w")
    verbose = others.pop("verbose", task != "ranking")
    queries = {name: others.pop(name, None) for name in _QUERY_ARGUMENTS if task == "ranking"}
    if others:
        raise TypeError(
            f"XGBoost's fit takes no {', '.join(others)}; its parameters, such as "
            "early_stopping_rounds and eval_metric, go to the estimator's constructor"
        )
    if feature_weights is not None:
        parameters["feature_weights"] = feature_weights
    start = read_xgb_model(xgb_model if start is None else start)
    pairs = _eval_pairs(eval_set)
    eval_weights = _per_eval_set("sample_weight_eval_set", sample_weight_eval_set, pairs)
    eval_margins = _per_eval_set("base_margin_eval_set", base_margin_eval_set, pairs)
    inherited = with_inherited(parameters, start, estimator.objective)
    has_bounds = inherited.get("objective") == AFT_OBJECTIVE
    given = zip(
        [(X, y), *pairs], [sample_weight, *eval_weights], [base_margin, *eval_margins], strict=True
    )
    sets = [
        _rows(X=table, y=labels, weight=weight, baseline=margin, has_bounds=has_bounds)
        for (table, labels), weight, margin in given
    ]
    if task == "ranking":
        ids = [queries["qid"], *_per_eval_set("eval_qid", queries["eval_qid"], pairs)]
        sizes = [queries["group"], *_per_eval_set("eval_group", queries["eval_group"], pairs)]
        sets = list(map(with_queries, sets, ids, sizes))
    train, *evals = (named_for(start, rows) for rows in sets)
    # EarlyStopping remembers its last fit, and the host estimator must stay as it was.
    callbacks = [
        copy.deepcopy(callback) if isinstance(callback, EarlyStopping) else callback
        for callback in parameters.get("callbacks", ())
    ]
    objective = parameters.get("objective")
    config = CallConfig(
        given=parameters,
        parameters=inherited,
        of_estimator=True,
        n_rounds=estimator.get_num_boosting_rounds(),
        objective=from_estimator_objective(objective) if callable(objective) else None,
        metric=custom_metric(parameters.get("eval_metric"), task),
        callbacks=callbacks,
        print_period=int(verbose or 0),
        patience=parameters.get("early_stopping_rounds"),
        is_stopped_by_cv=False,
        maximize=None,
        eval_names=[eval_name(index) for index in range(len(pairs))],
        matrices=[
            rows if isinstance(rows, xgboost.DMatrix) else None for rows, _ in [(X, y), *pairs]
        ],
        column_names=joined_names(X),
    )
    train = _with_categorical(train, cat_features, parameters)
    return FitCall(
        task=task,
        train=train,
        evals=tuple(evals),
        config=config,
        start=start,
        target_kind=target_kind(task, train.y, has_bounds),
        missing_values=missing_values_of(parameters),
        seed=seed_of(config["parameters"]),
        max_threads=max_threads_of(config["parameters"]),
    )


def target_kind(task: Task, y: Any, has_bounds: bool) -> TargetKind:
    """Return what `y` holds: one target, several targets, several labels, or bounds."""
    if has_bounds:
        return "bounds"
    if count_columns(y) == 1 or task == "ranking":
        return "single"
    return "labels" if task == "classification" else "several"


def eval_name(index: int) -> str:
    """Return the name that XGBoost's estimators give the eval set at this position."""
    return f"validation_{index}"


def check_loop(n_rounds: Any, patience: Any, callbacks: Sequence[Any]) -> None:
    """Check the settings of the training loop, which XGBoost's library never gets to check."""
    if not isinstance(n_rounds, Integral) or n_rounds < 0:
        raise ValueError(f"the number of rounds (n_estimators) must be 0 or more, not {n_rounds!r}")
    if not isinstance(patience, Real | None):
        raise ValueError(f"early_stopping_rounds must be a number, not {patience!r}")
    if others := [each for each in callbacks if not isinstance(each, TrainingCallback)]:
        raise ValueError(f"callbacks: {others[0]!r} is not a TrainingCallback")


def custom_metric(eval_metric: Any, task: Task) -> Hook | None:
    """Return one hook that calls all the functions in `eval_metric`, or None if it has none."""
    as_hook = from_ranker_metric if task == "ranking" else from_estimator_metric
    hooks = [as_hook(m) for m in listed_metrics(eval_metric) if callable(m)]
    if not hooks:
        return None
    return lambda predictions, matrix: [hook(predictions, matrix) for hook in hooks]


def _eval_pairs(eval_set: Any) -> list[tuple[Any, Any]]:
    """Return the eval sets as a list of `(X, y)`.

    XGBoost wants such a list. A single pair and DMatrix objects are accepted here too.
    """

    def is_one_set(value: Any) -> bool:
        is_pair = isinstance(value, tuple | list) and len(value) == 2
        return isinstance(value, xgboost.DMatrix) or (is_pair and not _holds_sets(value))

    if eval_set is None:
        return []
    sets = [eval_set] if is_one_set(eval_set) else eval_set
    if not isinstance(sets, tuple | list) or not all(map(is_one_set, sets)):
        raise ValueError("eval_set must be a list of (X, y) pairs")
    return [(one, None) if isinstance(one, xgboost.DMatrix) else tuple(one) for one in sets]


def _holds_sets(pair: Sequence[Any]) -> bool:
    """Return whether the second of two items is a set of rows, and not the first one's targets."""
    last = pair[1]
    if isinstance(last, tuple | list):
        return len(last) == 2 and not np.isscalar(last[0])
    return isinstance(last, xgboost.DMatrix)


def _per_eval_set(name: str, given: Any, pairs: Sequence[Any]) -> Sequence[Any]:
    """Return the argument `name` with one entry for each eval set."""
    if given is not None and len(given) != len(pairs):
        raise ValueError(f"{name} has {len(given)} entries for {len(pairs)} eval sets")
    return [None] * len(pairs) if given is None else given


def _rows(X: Any, y: Any, weight: Any, baseline: Any, has_bounds: bool) -> RawRows:
    """Return one set of rows. An argument beside a DMatrix replaces what the DMatrix holds."""
    given = {"y": y, "weight": weight, "baseline": baseline}
    rows = with_bounds(unwrap(X), X) if has_bounds else unwrap(X)
    return replace(rows, **{name: value for name, value in given.items() if value is not None})


def _with_categorical(rows: RawRows, cat_features: Any, parameters: Mapping[str, Any]) -> RawRows:
    """Return the rows with the categorical columns that `cat_features` and `feature_types` name."""
    listed = [] if cat_features is None else cat_features
    listed = [listed] if isinstance(listed, str) else list(listed)
    types = list(parameters.get("feature_types", ()))
    if "c" in types and isinstance(rows.X, np.ndarray) and rows.X.dtype.kind in "iuf":
        cells = np.where(np.isin(rows.X, missing_values_of(parameters)), np.nan, rows.X)
        rows = replace(rows, X=with_coded_columns(cells, types))
    if isinstance(rows.X, pd.DataFrame):
        _warn_of_numeric_categories(rows.X, types)
    listed += [position for position, kind in enumerate(types) if kind == "c"]
    return replace(rows, categorical=listed)


def _warn_of_numeric_categories(frame: pd.DataFrame, feature_types: Sequence[str]) -> None:
    """Warn of each category column that `feature_types` calls numeric.

    XGBoost would split such a column by its codes, which may differ in the next frame.
    """
    typed = zip(frame.dtypes.items(), feature_types, strict=False)
    names = [name for (name, dtype), kind in typed if dtype == "category" and kind != "c"]
    if names:
        warn(
            f"feature_types calls {some_of(names)} numeric, but a category column stays "
            "categorical; pass its .cat.codes to split it as a number"
        )
