"""The training rows and the eval sets of a fit, as XGBoost's objectives and metrics see them."""

from collections.abc import Iterable
from typing import NamedTuple

import xgboost

from ternplug.data.table import Dataset
from ternplug.data.targets import check_bounds
from ternplug.errors import UnsupportedConfigError
from ternplug.host import Problem
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.losses.matrices import BOUNDS, RowFacts, row_facts
from ternplug_xgboost.training.calls import eval_name

_OF_QUERIES = ("auc", "aucpr", "pre", "ndcg", "map")
_OF_BOUNDS = ("aft-nloglik", "interval-regression-accuracy")
_OF_ONE_TARGET = ("ams", "cox-nloglik")


class RowSet(NamedTuple):
    name: str
    rows: Dataset
    facts: RowFacts
    matrix: xgboost.DMatrix | None  # the user's, if it holds just these rows


def row_sets(problem: Problem, config: CallConfig) -> list[RowSet]:
    """The training rows, then each eval set. Rows that the core held out come last."""
    names, matrices = ["train", *config["eval_names"]], list(config["matrices"])
    given = [problem.call.train, *problem.call.evals]
    if problem.call.holdout:
        _check_divisible(problem, matrices[0])
        names.append(eval_name(len(problem.call.evals)))
        matrices = [None, *matrices[1:], None]
        given.append(problem.call.train)
    datasets, has_bounds = (problem.train, *problem.evals), problem.call.target_kind == "bounds"
    for rows in datasets if has_bounds else ():
        check_bounds(rows.targets.values)
    return [
        RowSet(
            name, rows, row_facts(rows.targets, raw.weight is not None, matrix, has_bounds), matrix
        )
        for name, rows, raw, matrix in zip(names, datasets, given, matrices, strict=True)
    ]


def check_metrics(names: Iterable[str], rows: RowSet) -> None:
    """Refuse a metric that would read what these rows lack.

    XGBoost does not check that. It reads past its arrays, and may end the process.
    """
    facts = rows.facts
    has_only_bounds = BOUNDS[0] in facts and not (rows.matrix and len(rows.matrix.get_label()))
    for name in names:
        kind = name.partition("@")[0].removesuffix("-")
        if "group" in facts and "weight" in facts and kind not in _OF_QUERIES:
            cause = "it weighs rows, and the weights are those of queries"
        elif has_only_bounds and kind not in _OF_BOUNDS:
            cause = "it needs labels, and there are only bounds"
        elif facts["label"].ndim > 1 and kind in _OF_ONE_TARGET:
            cause = "it takes one target"
        else:
            continue
        raise UnsupportedConfigError(
            f"XGBoost cannot measure eval_metric={name!r} on {rows.name}: {cause}"
        )


def _check_divisible(problem: Problem, matrix: xgboost.DMatrix | None) -> None:
    """The core knows of a DMatrix's bounds only if they are the target."""
    has_bounds = matrix is not None and len(matrix.get_float_info(BOUNDS[0]))
    if has_bounds and problem.call.target_kind != "bounds":
        raise UnsupportedConfigError(
            "holdout cannot divide the label bounds of a DMatrix; give an eval_set instead"
        )
