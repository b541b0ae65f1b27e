"""The methods in which CatBoost's ranker differs from its other estimators."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from catboost import Pool

from ternplug.adapter_kit import (
    Workers,
    fitted_model,
    no_queries_error,
    predict_beside,
    queries_to_score,
)
from ternplug.arrays import Floats
from ternplug.data.lazy import with_polars_collected
from ternplug.data.table import Targets
from ternplug.data.targets import Target, read_queries, read_weights
from ternplug_catboost.estimator.predicting import Predicting
from ternplug_catboost.losses.ranking import ndcg


class Ranking(Predicting):
    """The ranker's `predict` and `staged_predict`, which take no type, and its `score`."""

    # `fit` takes the host's arguments as `**`, where scikit-learn cannot find them for routing.
    __metadata_request__fit = dict.fromkeys(("group_id", "group_weight"))
    __metadata_request__score = {"group_id": True}  # noqa: RUF012

    def predict(  # type: ignore[override]
        self, X: Any, *trees: Any, **named: Any
    ) -> Floats:
        """Return each row's score. CatBoost's arguments follow `X`, from `ntree_start` on."""
        return super().predict(X, None, *trees, **named)

    def staged_predict(  # type: ignore[override]
        self, X: Any, *trees: Any, **named: Any
    ) -> Iterator[Floats]:
        """Yield the result of `predict` after every `eval_period` trees, and after the last."""
        return super().staged_predict(X, None, *trees, **named)

    def score(
        self,
        X: Any,
        y: Any = None,
        group_id: Any = None,
        top: int | None = None,
        type: str | None = None,
        denominator: str | None = None,
        group_weight: Any = None,
        thread_count: int = -1,
        *,
        groups: Any = None,
    ) -> float:
        """Return the NDCG, with CatBoost's arguments. A `Pool` holds `y` and `group_id`.

        Without `group_id`, the queries are in a column `qid` of X, or else they are `groups`.
        """
        X, y, group_id, group_weight, groups = with_polars_collected(
            (X, y, group_id, group_weight, groups)
        )
        if group_id is None and isinstance(X, Pool):
            group_id = X.get_group_id_hash()
        group_id = queries_to_score(X, group_id, groups)
        if group_id is None:
            raise no_queries_error("group_id")
        is_known_type = type in (None, "Base", "Exp")
        if not is_known_type or denominator not in (None, "LogPosition", "Position"):
            raise ValueError(f"NDCG has no type={type!r} with denominator={denominator!r}")
        of_rows = {
            "y": fitted_model(self).target(X, y),
            "group_id": group_id,
            "group_weight": group_weight,
        }
        scores, y, group_id, group_weight = predict_beside(
            self, X, of_rows, thread_count=thread_count
        )
        margin = np.atleast_2d(scores)
        n_rows = margin.shape[1]
        targets = Targets(
            Target(y, n_rows).numbers(),
            read_weights(group_weight, n_rows, "group_weight"),
            read_queries(group_id, n_rows),
        )
        metric = ndcg(-1 if top is None else top, type or "Base", denominator or "LogPosition")
        return metric(margin, targets, Workers())
