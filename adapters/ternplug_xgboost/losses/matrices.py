"""Rows' targets in a DMatrix without features, for XGBoost's own objectives and metrics."""

from typing import Any

import numpy as np
import xgboost
from scipy import sparse

from ternplug.data.table import Targets

BOUNDS = ("label_lower_bound", "label_upper_bound")

# What an objective or a metric reads of some rows, as arguments of `DMatrix`.
RowFacts = dict[str, Any]


def row_facts(
    targets: Targets, is_weighted: bool, source: xgboost.DMatrix | None, has_bounds: bool = False
) -> RowFacts:
    """`source` is the user's own matrix, if the rows came in one. Hooks may read more of it."""
    facts = {"label": targets.values, "weight": targets.weights if is_weighted else ()}
    if source is not None:
        facts |= {field: source.get_float_info(field) for field in BOUNDS}
    if has_bounds:
        labels = () if source is None else source.get_label()
        facts |= dict(zip(BOUNDS, targets.values.T, strict=True))
        facts["label"] = labels if len(labels) else targets.values[:, 0]
    if targets.queries is not None:
        if not targets.weighs_queries:
            raise ValueError("XGBoost weighs queries, so sample_weight must not change within one")
        facts["group"] = np.diff(targets.query_starts)
        facts["weight"] = targets.weights[targets.query_starts[:-1]] if is_weighted else ()
    return {field: values for field, values in facts.items() if len(values)}


def dummy_matrix(facts: RowFacts) -> xgboost.DMatrix:
    """A matrix with the rows' targets and none of their features."""
    nothing = sparse.csr_matrix((len(facts["label"]), 1), dtype=np.float32)
    return xgboost.DMatrix(nothing, nthread=1, **facts)
