"""The training rows and the eval sets of a fit, as XGBoost's objectives and metrics see them."""

from collections.abc import Iterable
from typing import NamedTuple

import xgboost

from ternplug.data.table import Dataset
from ternplug.data.targets import check_bounds
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.losses.matrices import BOUNDS, MetaInfo, meta_info
from ternplug_xgboost.training.calls import eval_name

_QUERY_METRICS = ("auc", "aucpr", "pre", "ndcg", "map")
_BOUNDS_METRICS = ("aft-nloglik", "interval-regression-accuracy")
_SINGLE_TARGET_METRICS = ("ams", "cox-nloglik")


class RowSet(NamedTuple):
    """A named set of rows. `matrix` is the user's own DMatrix, if one holds just these rows."""

    name: str
    rows: Dataset
    info: MetaInfo
    matrix: xgboost.DMatrix | None


def row_sets(problem: Problem, config: CallConfig) -> list[RowSet]:
    """Return the training rows, then each eval set. Rows that the core held out come last."""
    names, matrices = ["train", *config["eval_names"]], list(config["matrices"])
    given = [problem.call.train, *problem.call.evals]
    if problem.call.holdout:
        _check_divisible(problem, matrices[0])
        names.append(eval_name(len(problem.call.evals)))
        matrices = [None, *matrices[1:], None]
        given.append(problem.call.train)
    datasets = (problem.train, *problem.evals)
    has_bounds = problem.call.target_kind == "bounds"
    if has_bounds:
        for rows in datasets:
            check_bounds(rows.targets.values)
    sets = []
    for name, rows, raw, matrix in zip(names, datasets, given, matrices, strict=True):
        info = meta_info(
            rows.targets, is_weighted=raw.weight is not None, source=matrix, has_bounds=has_bounds
        )
        sets.append(RowSet(name, rows, info, matrix))
    return sets


def check_metrics(names: Iterable[str], rows: RowSet) -> None:
    """Refuse a metric that would read what these rows lack.

    XGBoost does not check that. It reads past its arrays, and may end the process.
    """
    info = rows.info
    has_only_bounds = BOUNDS[0] in info and not (rows.matrix and len(rows.matrix.get_label()))
    for name in names:
        kind = name.partition("@")[0].removesuffix("-")
        if "group" in info and "weight" in info and kind not in _QUERY_METRICS:
            cause = "it weighs rows, and the weights are those of queries"
        elif has_only_bounds and kind not in _BOUNDS_METRICS:
            cause = "it needs labels, and there are only bounds"
        elif info["label"].ndim > 1 and kind in _SINGLE_TARGET_METRICS:
            cause = "it takes one target"
        else:
            continue
        raise UnsupportedConfigError(
            f"XGBoost cannot measure eval_metric={name!r} on {rows.name}: {cause}"
        )


def _check_divisible(problem: Problem, matrix: xgboost.DMatrix | None) -> None:
    """Refuse to hold out rows of a DMatrix with label bounds, unless the bounds are the target.

    The core knows of the bounds, and can divide them, only in that case.
    """
    has_bounds = matrix is not None and len(matrix.get_float_info(BOUNDS[0]))
    if has_bounds and problem.call.target_kind != "bounds":
        raise UnsupportedConfigError(
            "holdout cannot divide the label bounds of a DMatrix; give an eval_set instead"
        )
