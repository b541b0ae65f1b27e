"""A DMatrix that holds targets but no features, for XGBoost's own objectives and metrics."""

from typing import Any

import numpy as np
import xgboost
from scipy import sparse

from ternplug.data.table import Targets

BOUNDS = ("label_lower_bound", "label_upper_bound")

# XGBoost calls labels, weights, bounds and query sizes "meta info". The keys are the names of
# those arguments of `DMatrix`.
MetaInfo = dict[str, Any]


def meta_info(
    targets: Targets,
    *,
    is_weighted: bool,
    source: xgboost.DMatrix | None = None,
    has_bounds: bool = False,
) -> MetaInfo:
    """Return all that an objective or a metric reads of some rows.

    `source` is the user's own matrix, if the rows came in one. Its label bounds are passed on,
    since a hook may read them. With `has_bounds`, the two columns of the targets are the bounds.
    """
    info = {"label": targets.values, "weight": targets.weights if is_weighted else ()}
    if source is not None:
        info |= {field: source.get_float_info(field) for field in BOUNDS}
    if has_bounds:
        labels = () if source is None else source.get_label()
        info |= dict(zip(BOUNDS, targets.values.T, strict=True))
        info["label"] = labels if len(labels) else targets.values[:, 0]
    if targets.queries is not None:
        if not targets.weighs_queries:
            raise ValueError("XGBoost weighs queries, so sample_weight must not change within one")
        info["group"] = np.diff(targets.query_starts)
        info["weight"] = targets.weights[targets.query_starts[:-1]] if is_weighted else ()
    return {field: values for field, values in info.items() if len(values)}


def dummy_matrix(info: MetaInfo) -> xgboost.DMatrix:
    """Return a matrix with the rows' targets and none of their features."""
    no_features = sparse.csr_matrix((len(info["label"]), 1), dtype=np.float32)
    return xgboost.DMatrix(no_features, nthread=1, **info)
