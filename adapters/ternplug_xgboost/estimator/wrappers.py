"""The classifier, the regressor and the ranker that `ternplug.wrap` makes of XGBoost's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ternplug
from ternplug.adapter_kit import (
    by_partition,
    fitted_model,
    follows_host,
    no_queries_error,
    predict_beside,
    queries_to_score,
)
from ternplug.arrays import Floats
from ternplug.data.lazy import with_polars_collected
from ternplug.data.table import Targets
from ternplug.data.targets import Target, read_queries
from ternplug.model.ensemble import Task
from ternplug_xgboost.config.estimators import HOST_NAME
from ternplug_xgboost.config.parameters import booster_parameters
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.estimator.methods import HostMethods, IterationRange
from ternplug_xgboost.exchange.containers import unwrap
from ternplug_xgboost.exchange.records import objective_of, training_parameters
from ternplug_xgboost.internals import scores_in
from ternplug_xgboost.losses.matrices import dummy_matrix, meta_info
from ternplug_xgboost.losses.metrics import new_evaluator
from ternplug_xgboost.training.calls import custom_metric


@follows_host(HOST_NAME)
class TernaryClassifier(ternplug.TernaryClassifier, HostMethods):
    """A wrapped `XGBClassifier`, with its methods and attributes. `ternplug.wrap` makes one."""

    @by_partition
    def predict_proba(
        self,
        X: Any,
        validate_features: bool = True,
        base_margin: Any = None,
        iteration_range: IterationRange | None = None,
        *,
        offset: Any = None,
        lazy: bool = False,
    ) -> Floats:
        """Return the probabilities `(rows, classes)`, in the order of `classes_`.

        The arguments are those of `predict`.
        """
        margins = self._scores(
            X,
            validate_features=validate_features,
            base_margin=base_margin,
            iteration_range=iteration_range,
            offset=offset,
        )
        return fitted_model(self).probabilities(margins)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes: 0 and 1 where a row has several labels."""
        return np.arange(2) if self.ensemble_.classes is None else self.ensemble_.classes

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)


@follows_host(HOST_NAME)
class TernaryRegressor(ternplug.TernaryRegressor, HostMethods):
    """A wrapped `XGBRegressor`, with its methods and attributes. `ternplug.wrap` makes one."""


@follows_host(HOST_NAME)
class TernaryRanker(ternplug.TernaryRanker, HostMethods):
    """A wrapped `XGBRanker`, with its methods and attributes. `ternplug.wrap` makes one."""

    __metadata_request__fit = dict.fromkeys(("qid", "group", "eval_qid", "eval_group"))
    __metadata_request__score = {"qid": True}  # noqa: RUF012

    def score(self, X: Any, y: Any = None, qid: Any = None, *, groups: Any = None) -> float:
        """Return the last `eval_metric`, or the objective's own, as a mean over the queries.

        The queries come from `qid`, or else from a column `qid` of X or from its DMatrix, or else
        from `groups`.
        """
        X, y, qid, groups = with_polars_collected((X, y, qid, groups))
        ids = queries_to_score(X, unwrap(X).queries if qid is None else qid, groups)
        if ids is None and self.mode != "reference":
            raise no_queries_error("qid")
        margins, y, ids = predict_beside(
            self, X, {"y": fitted_model(self).target(X, y), "qid": ids}
        )
        n_rows = len(margins)
        targets = Targets(Target(y, n_rows).numbers(), np.ones(n_rows), read_queries(ids, n_rows))
        matrix = dummy_matrix(meta_info(targets, is_weighted=False))
        matrix.set_base_margin(margins)
        parameters = booster_parameters(training_parameters(self.ensemble_))
        parameters |= {"objective": objective_of(self.ensemble_), "nthread": 1}
        evaluator = new_evaluator(parameters, n_outputs=1)
        with plain_errors():
            metric = custom_metric(self._config.eval_metric, "ranking")
            line = evaluator.eval_set([(matrix, "")], iteration=0, feval=metric)
        return scores_in(line)[-1][1]


_WRAPPERS: Mapping[Task, type] = {
    "classification": TernaryClassifier,
    "regression": TernaryRegressor,
    "ranking": TernaryRanker,
}


def wrapper_class(task: Task) -> type:
    return _WRAPPERS[task]
