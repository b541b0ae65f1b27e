"""The arguments of CatBoost's `fit`, sorted into rows and parameters."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool

from ternplug.data.frames import read_training_table
from ternplug.data.labels import label_of
from ternplug.data.table import Schema
from ternplug.encoding.features import NumericFeature
from ternplug.errors import UnsupportedConfigError
from ternplug.fitting import read_start
from ternplug.host import FitCall, RawRows, Task, load_host
from ternplug.model.ensemble import Ensemble
from ternplug_catboost.config import Config
from ternplug_catboost.containers import (
    Thresholds,
    hides_numbers,
    pool_borders,
    read_pool,
    thresholds_of,
)
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.losses import is_classification_loss
from ternplug_catboost.native import table_pool
from ternplug_catboost.parameters import RULE_OF
from ternplug_catboost.row_order import time_ranks

_DATA_ARGUMENTS = ("sample_weight", "baseline", "eval_set", "init_model")


def task_of(estimator: Any) -> Task:
    if isinstance(estimator, CatBoostRanker):
        raise UnsupportedConfigError(
            "CatBoostRanker is not supported, nor any ranking loss_function; wrap a "
            "CatBoostClassifier or a CatBoostRegressor"
        )
    if isinstance(estimator, CatBoostClassifier | CatBoostRegressor):
        classifies = isinstance(estimator, CatBoostClassifier)
    else:
        parameters = estimator.get_params(deep=False)
        loss = parameters.get("objective", parameters.get("loss_function"))
        classifies = is_classification_loss(str(loss))
    return "classification" if classifies else "regression"


def read_fit_call(estimator: Any, X: Any, y: Any, *positional: Any, **arguments: Any) -> FitCall:
    task, arguments = task_of(estimator), _by_name(estimator, positional, arguments)
    start = arguments.pop("start", arguments.get("init_model"))
    start = None if start is None else read_start(load_host("catboost"), start)
    given = {name: value for name, value in arguments.items() if name not in _DATA_ARGUMENTS}
    config = Config(estimator.get_params(deep=False)).overridden(given)
    X, *eval_sets = (_opened(rows, config) for rows in (X, *_listed(arguments.get("eval_set"))))
    borders, thresholds = _borders_for_pools(X, eval_sets, start, config)
    train = _training_rows(X, y, arguments, config, thresholds)
    evals = [_eval_rows(rows, thresholds) for rows in eval_sets]
    soft_labels = config.get("loss_function") == "CrossEntropy"
    if soft_labels:  # which no border cuts
        train, *evals = (replace(rows, y=_as_numbers(rows.y)) for rows in (train, *evals))
    elif "target_border" in config:
        train, *evals = (_binarised(rows, config.get("target_border")) for rows in (train, *evals))
    time = None
    if config.get("has_time") and isinstance(X, Pool) and X.has_label():
        time = time_ranks(X, np.asarray(X.get_label()).dtype.kind not in "fiub")
    return FitCall(
        task,
        train,
        tuple(evals),
        config={"parameters": config, "borders": borders},
        start=start,
        classes=_classes(config, train.y, start is not None) if task == "classification" else None,
        soft_labels=soft_labels,
        ignored=config.get("ignored_features", ()),
        time=time,
        seed=config.get("random_seed", 0),
        is_in_time_order=bool(config.get("has_time")),
        holdout=float(config.get("eval_fraction", 0)),
    )


def _by_name(estimator: Any, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    names = list(signature(estimator.fit).parameters)[2:] if positional else []
    if len(positional) > len(names):
        raise TypeError(f"fit takes at most {len(names) + 2} positional arguments")
    if twice := named.keys() & names[: len(positional)]:
        raise TypeError(f"fit got {twice.pop()} both by position and by name")
    return dict(zip(names, positional, strict=False)) | named


def _listed(eval_set: Any) -> list[Any]:
    return [] if eval_set is None else eval_set if isinstance(eval_set, list) else [eval_set]


def _opened(rows: Any, config: Config) -> Any:
    """A path is that of a file in CatBoost's own format."""
    if not isinstance(rows, str | PathLike):
        return rows
    with host_refusals():
        return Pool(rows, column_description=config.get("column_description"))


def _borders_for_pools(
    X: Any, eval_sets: Sequence[Any], start: Ensemble | None, config: Config
) -> tuple[dict[int, NumericFeature] | None, Thresholds]:
    """If a Pool hides its numbers, the borders are fixed now, so that it can be read by them."""
    if not any(map(hides_numbers, (X, *eval_sets))):
        return None, {}
    if not isinstance(X, Pool):
        listed, ignored = config.get("cat_features", ()), config.get("ignored_features", ())
        X = table_pool(
            read_training_table(X, categorical=listed, ignored=ignored, key_function="city32")
        )
    borders, names = pool_borders(X, config), X.get_feature_names()
    by_position = {position: feature.borders for position, feature in borders.items()}
    if start is not None:  # whose splits must tell the rows apart too
        earlier = thresholds_of(start)
        for position, name in enumerate(names):
            own = earlier.get(name if name and start.schema.is_named else position)
            if own is not None:
                by_position[position] = np.union1d(by_position.get(position, own), own)
        borders = _in_model_order(borders, names, start.schema)
    return borders, {**by_position, **{names[p]: own for p, own in by_position.items() if names[p]}}


def _in_model_order(
    borders: Mapping[int, NumericFeature], names: Sequence[str], schema: Schema
) -> dict[int, NumericFeature]:
    """A continued model has its own columns first, and then the new ones."""
    if not (schema.is_named and all(names)):
        return dict(borders)
    order = list(dict.fromkeys([*(column.name for column in schema.columns), *names]))
    moved = (replace(f, column=order.index(names[position])) for position, f in borders.items())
    return {feature.column: feature for feature in moved}


def _training_rows(
    X: Any, y: Any, arguments: Mapping[str, Any], config: Config, thresholds: Thresholds
) -> RawRows:
    weight, baseline = arguments.get("sample_weight"), arguments.get("baseline")
    listed = config.get("cat_features", ())
    if not isinstance(X, Pool):
        return RawRows(X, y, weight, baseline, listed)
    for name, value in {"y": y, "sample_weight": weight, "baseline": baseline}.items():
        if value is not None:
            raise ValueError(f"{name} must be in the Pool, not beside it")
    positions, names = X.get_cat_feature_indices(), X.get_feature_names()
    if strays := set(listed) - {*positions, *(names[position] for position in positions)}:
        raise ValueError(f"cat_features lists {strays.pop()!r}, but the Pool does not")
    if X.num_pairs() or X.get_group_id_hash() is not None:
        raise UnsupportedConfigError(
            f"a Pool with group_id or pairs is not supported: {RULE_OF['group_id'].note}"
        )
    return read_pool(X, thresholds)


def _eval_rows(rows: Any, thresholds: Thresholds) -> RawRows:
    if isinstance(rows, Pool):
        return read_pool(rows, thresholds)
    if isinstance(rows, tuple) and len(rows) == 2:
        return RawRows(*rows)
    raise ValueError("eval_set must be a tuple (X, y), a Pool, a path, or a list of those")


def _as_numbers(y: Any) -> Any:
    """A Pool from a file holds its labels as text. Other text is left to be named in an error."""
    with suppress(ValueError, TypeError):
        if np.asarray(y).dtype.kind in "OSU" and y is not None:
            return np.asarray(y, np.float64)
    return y


def _binarised(rows: RawRows, border: float) -> RawRows:
    y = np.asarray(rows.y, np.float32)
    if np.isnan(y).any():
        raise ValueError("the target has missing values")
    return replace(rows, y=(y > np.float32(border)).astype(np.int64))


def _classes(config: Config, y: Any, has_start: bool) -> Sequence[Any] | None:
    """The classes in CatBoost's order, if the config has one. A dict of weights does."""
    weights, names = config.get("class_weights"), config.get("class_names")
    if names is None and isinstance(weights, Mapping):
        names = list(weights)
    if names is None and config.get("classes_count"):
        return range(config.get("classes_count"))
    if names is None:
        return None if has_start else _numerals_in_order(y)
    # Keys that came through JSON are text, whatever the labels are.
    in_target = {label_of(value): value for value in pd.unique(np.ravel(y))}
    return [in_target.get(label_of(name), name) for name in names]


def _numerals_in_order(y: Any) -> Sequence[str] | None:
    """If every label is text that spells a number, CatBoost sorts them as numbers."""
    distinct = pd.unique(np.asarray(y).ravel()).tolist()
    with suppress(ValueError):
        if all(isinstance(label, str) for label in distinct):
            return sorted(sorted(distinct), key=float)
    return None
