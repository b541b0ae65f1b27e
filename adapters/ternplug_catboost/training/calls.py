"""The arguments of CatBoost's `fit`, sorted into rows and parameters."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from inspect import signature
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from catboost import Pool

from ternplug.adapter_kit import read_start
from ternplug.arrays import Floats
from ternplug.data.frames import read_training_table
from ternplug.data.labels import label_of
from ternplug.data.schema import Schema
from ternplug.data.sources import column_names
from ternplug.data.targets import QUERY_COLUMN, TargetKind, count_columns, read_weights
from ternplug.encoding.features import NumericFeature
from ternplug.errors import UnsupportedConfigError
from ternplug.host import FitCall, RawRows, load_host
from ternplug.model.ensemble import Ensemble, Task
from ternplug_catboost.config.estimators import HOST_NAME, KEY_FUNCTION, task_of
from ternplug_catboost.config.given import GivenParameters, max_threads
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.exchange.containers import (
    Thresholds,
    hides_numbers,
    pool_borders,
    read_pool,
    thresholds_of,
)
from ternplug_catboost.exchange.row_order import group_weights, time_ranks, times_of
from ternplug_catboost.exchange.scoring import table_pool
from ternplug_catboost.losses.built_in import default_loss, target_kind

_ROW_ARGUMENTS = ("sample_weight", "baseline", "group_id", "group_weight", "pairs", "pairs_weight")
_DATA_ARGUMENTS = (*_ROW_ARGUMENTS, "eval_set", "init_model")


def read_fit_call(estimator: Any, X: Any, y: Any, *positional: Any, **arguments: Any) -> FitCall:
    """Return the rows and the config of a call of CatBoost's `fit`. See `Host.read_fit_call`."""
    task = task_of(estimator)
    arguments = _by_name(estimator, positional, arguments)
    start = arguments.pop("start", arguments.get("init_model"))
    start = None if start is None else read_start(load_host(HOST_NAME), start)
    given = {name: value for name, value in arguments.items() if name not in _DATA_ARGUMENTS}
    config = GivenParameters(estimator.get_params(deep=False)).overridden(given)
    X, *eval_sets = (_opened(rows, config) for rows in (X, *_listed(arguments.get("eval_set"))))
    borders, thresholds = _borders_for_pools(X, eval_sets, start, config)
    train = _training_rows(X, y, arguments, config, thresholds)
    evals = [_eval_rows(rows, thresholds) for rows in eval_sets]
    ignored = config.get("ignored_features", ())
    if task == "ranking" and train.queries is None and _has_query_column(train):
        train, *evals = map(_with_query_column, (train, *evals))
        ignored = (*ignored, QUERY_COLUMN)
    if task == "ranking" or train.queries is not None:
        train = _with_unweighted_queries(train)
    soft_labels = config.get("loss_function") == "CrossEntropy"
    kind = _target_kind(task, config, train.y)
    # `target_border` does not cut such targets.
    if soft_labels or kind != "single" or task == "ranking":
        train, *evals = (replace(rows, y=_as_numbers(rows.y)) for rows in (train, *evals))
    elif "target_border" in config:
        train, *evals = (_binarised(rows, config.get("target_border")) for rows in (train, *evals))
    time = ranks = None
    if config.get("has_time") and isinstance(X, Pool) and X.has_label():
        ranks = time_ranks(X)
        time = times_of(X, ranks)
    has_classes = task == "classification" and kind == "single"
    return FitCall(
        task,
        train,
        tuple(evals),
        config={"parameters": config, "borders": borders, "eval_sets": eval_sets},
        start=start,
        classes=_classes(config, train.y, has_start=start is not None) if has_classes else None,
        classes_for_parity=_weighted_classes(config, train.y) if has_classes else None,
        target_kind=kind,
        soft_labels=soft_labels,
        ignored=ignored,
        time=time,
        time_ranks=ranks,
        seed=config.get("random_seed", 0),
        max_threads=max_threads(config),
        is_in_time_order=bool(config.get("has_time")),
        holdout=float(config.get("eval_fraction", 0)),
    )


def _with_unweighted_queries(rows: RawRows) -> RawRows:
    """Return the rows with a weight of 1 for each query, if their weights are by row.

    A `sample_weight` for each row weighs no query, even if it is equal within each.
    """
    shape = np.shape(rows.weight)
    is_by_row = rows.query_weight is None and shape and shape[:1] == np.shape(rows.y)[:1]
    return replace(rows, query_weight=np.ones(shape[0])) if is_by_row else rows


def _has_query_column(rows: RawRows) -> bool:
    return QUERY_COLUMN in column_names(rows.X)


def _with_query_column(rows: RawRows) -> RawRows:
    takes_column = rows.queries is None and _has_query_column(rows)
    return replace(rows, queries=rows.X[QUERY_COLUMN]) if takes_column else rows


def _target_kind(task: Task, config: GivenParameters, y: Any) -> TargetKind:
    """Return what `y` may hold under the config's loss, or raise if `y` or the config clashes."""
    n_targets = count_columns(y)
    loss = config.get("loss_function", default_loss(task, n_targets))
    if (kind := target_kind(loss)) == "single" and n_targets > 1:
        raise ValueError(
            f"the target y has shape {np.shape(y)}, but loss_function {loss!r} takes one value per "
            "row; for several targets use 'MultiRMSE' or 'MultiLogloss'"
        )
    if kind != "single" and "target_border" in config:
        raise UnsupportedConfigError(f"target_border cannot cut the targets of {loss!r}")
    return kind


def _by_name(estimator: Any, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """Return all the arguments of `fit` after `X` and `y` by name."""
    names = list(signature(estimator.fit).parameters)[2:] if positional else []
    if len(positional) > len(names):
        raise TypeError(f"fit takes at most {len(names) + 2} positional arguments")
    if twice := named.keys() & names[: len(positional)]:
        raise TypeError(f"fit got {twice.pop()} both by position and by name")
    return dict(zip(names, positional, strict=False)) | named


def _listed(eval_set: Any) -> list[Any]:
    if eval_set is None:
        return []
    return eval_set if isinstance(eval_set, list) else [eval_set]


def _opened(rows: Any, config: GivenParameters) -> Any:
    """Return a path to a file in CatBoost's own format as a `Pool`, and other rows as they are."""
    if not isinstance(rows, str | PathLike):
        return rows
    with host_refusals():
        return Pool(rows, column_description=config.get("column_description"))


def _borders_for_pools(
    X: Any, eval_sets: Sequence[Any], start: Ensemble | None, config: GivenParameters
) -> tuple[dict[int, NumericFeature] | None, Thresholds]:
    """Return the training borders, and the thresholds by which to read the Pools' numbers.

    If a Pool hides its numbers, the borders must be fixed before it can be read. If none does,
    there are no borders yet and no thresholds.
    """
    if not any(map(hides_numbers, (X, *eval_sets))):
        return None, {}
    if not isinstance(X, Pool):
        listed, ignored = config.get("cat_features", ()), config.get("ignored_features", ())
        X = table_pool(
            read_training_table(X, categorical=listed, ignored=ignored, key_function=KEY_FUNCTION)
        )
    borders, names = pool_borders(X, config), X.get_feature_names()
    by_position = {position: feature.borders for position, feature in borders.items()}
    # The splits of a model to continue must tell the rows apart too.
    if start is not None:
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
    """Return the borders by position in a continued model, whose own columns precede new ones."""
    if not (schema.is_named and all(names)):
        return dict(borders)
    order = list(dict.fromkeys([*(column.name for column in schema.columns), *names]))
    moved = (replace(f, column=order.index(names[position])) for position, f in borders.items())
    return {feature.column: feature for feature in moved}


def _training_rows(
    X: Any, y: Any, arguments: Mapping[str, Any], config: GivenParameters, thresholds: Thresholds
) -> RawRows:
    given = {name: arguments.get(name) for name in _ROW_ARGUMENTS}
    weight, baseline, queries, query_weight, pairs, pair_weights = given.values()
    listed = config.get("cat_features", ())
    if not isinstance(X, Pool):
        if query_weight is not None:
            weight = query_weight = _query_weights(query_weight, queries, weight)
        return RawRows(
            X,
            y,
            weight=weight,
            baseline=baseline,
            categorical=listed,
            queries=queries,
            pairs=pairs,
            pair_weights=pair_weights,
            query_weight=query_weight,
        )
    for name, value in ({"y": y} | given).items():
        if value is not None and not name.startswith("pairs"):
            raise ValueError(f"{name} must be in the Pool, not beside it")
    positions, names = X.get_cat_feature_indices(), X.get_feature_names()
    if unlisted := set(listed) - {*positions, *(names[position] for position in positions)}:
        raise ValueError(f"cat_features lists {unlisted.pop()!r}, but the Pool does not")
    return replace(_pool_rows(X, thresholds), pairs=pairs, pair_weights=pair_weights)


def _query_weights(given: Any, queries: Any, row_weights: Any) -> Floats:
    """Return `group_weight` as an array, after checking that it is constant within each group."""
    if queries is None or row_weights is not None:
        raise ValueError("group_weight needs group_id, and no sample_weight beside it")
    weights, ids = read_weights(given, len(queries), "group_weight"), np.asarray(queries).ravel()
    if len(changes := np.flatnonzero((ids[1:] == ids[:-1]) & (np.diff(weights) != 0))):
        raise ValueError(f"group_weight changes within a group, first at position {changes[0] + 1}")
    return weights


def _pool_rows(pool: Pool, thresholds: Thresholds) -> RawRows:
    if pool.num_pairs():
        raise UnsupportedConfigError(
            "CatBoost does not hand out the pairs of a Pool; give them to fit as pairs=, or leave "
            "them to be made from the labels"
        )
    rows, queries = read_pool(pool, thresholds), pool.get_group_id_hash()
    if queries is None or not pool.has_label():
        return rows
    of_groups = group_weights(pool)
    return replace(rows, queries=queries, weight=rows.weight * of_groups, query_weight=of_groups)


def _eval_rows(rows: Any, thresholds: Thresholds) -> RawRows:
    if isinstance(rows, Pool):
        return _pool_rows(rows, thresholds)
    if isinstance(rows, tuple) and len(rows) == 2:
        X, y = rows
        return RawRows(X, y)
    raise ValueError("eval_set must be a tuple (X, y), a Pool, a path, or a list of those")


def _as_numbers(y: Any) -> Any:
    """Return labels that are numerals as numbers, since a Pool from a file holds them as text.

    Other text is left as it is, to be named in an error.
    """
    with suppress(ValueError, TypeError):
        if np.asarray(y).dtype.kind in "OSU" and y is not None:
            return np.asarray(y, np.float64)
    return y


def _binarised(rows: RawRows, border: float) -> RawRows:
    y = np.asarray(rows.y, np.float32)
    if np.isnan(y).any():
        raise ValueError("the target has missing values")
    return replace(rows, y=(y > np.float32(border)).astype(np.int64))


def _classes(config: GivenParameters, y: Any, has_start: bool) -> Sequence[Any] | None:
    """Return the classes in the order that the config gives them, or that CatBoost sorts them in.

    None leaves the order to ternplug, or to a model to continue.
    """
    if "class_names" in config:
        return _as_in_target(config.get("class_names"), y)
    if weighted := _weighted_classes(config, y):
        return (
            None
            if has_start
            else _numerals_in_order(weighted) or sorted(weighted, key=_numbers_before_text)
        )
    if config.get("classes_count"):
        return range(config.get("classes_count"))
    return None if has_start else _numerals_in_order(y)


def _weighted_classes(config: GivenParameters, y: Any) -> Sequence[Any] | None:
    """Return the keys of a dict of `class_weights`, which CatBoost takes for the classes' order."""
    weights = config.get("class_weights")
    gives_order = isinstance(weights, Mapping) and "class_names" not in config
    return _as_in_target(weights, y) if gives_order else None


def _as_in_target(names: Iterable[Any], y: Any) -> list[Any]:
    """Return the names as `y` spells them, since keys that came through JSON are always text."""
    in_target = {label_of(value): value for value in pd.unique(np.ravel(y))}
    return [in_target.get(label_of(name), name) for name in names]


def _numbers_before_text(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def _numerals_in_order(y: Any) -> Sequence[str] | None:
    """Return the labels in numeric order, as CatBoost does, if all are numerals in text."""
    distinct = pd.unique(np.asarray(y).ravel()).tolist()
    with suppress(ValueError):
        if all(isinstance(label, str) for label in distinct):
            return sorted(sorted(distinct), key=float)
    return None
