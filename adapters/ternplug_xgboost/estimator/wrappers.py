"""ternplug's estimators with the host's own methods."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import ternplug
from ternplug.arrays import Floats
from ternplug.data.lazy import with_polars_collected
from ternplug.data.table import Table, Targets
from ternplug.data.targets import Target, read_queries
from ternplug.estimators.partitioned import by_partition, predict_beside
from ternplug.estimators.tasks import no_queries_error, queries_to_score
from ternplug.model.ensemble import Task
from ternplug_xgboost.config.parameters import booster_parameters
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.estimator.methods import HostMethods, IterationRange
from ternplug_xgboost.exchange.containers import unwrap
from ternplug_xgboost.exchange.queries import split_off_ids
from ternplug_xgboost.exchange.records import objective_of, training_parameters
from ternplug_xgboost.internals import scores_in
from ternplug_xgboost.losses.matrices import dummy_matrix, row_facts
from ternplug_xgboost.losses.metrics import new_judge
from ternplug_xgboost.training.calls import custom_metric


class TernaryClassifier(ternplug.TernaryClassifier, HostMethods):
    """What `ternplug.wrap` makes of an `XGBClassifier`, whose methods and attributes it has."""

    _follows_host = True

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
        """`(rows, classes)`, in the order of `classes_`. The arguments are those of `predict`."""
        margins = self._scores(X, validate_features, base_margin, iteration_range, offset)
        return self._probabilities(margins)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes: 0 and 1 where a row has several labels."""
        return np.arange(2) if self.ensemble_.classes is None else self.ensemble_.classes

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)


class TernaryRegressor(ternplug.TernaryRegressor, HostMethods):
    """What `ternplug.wrap` makes of an `XGBRegressor`, whose methods and attributes it has."""

    _follows_host = True


class TernaryRanker(ternplug.TernaryRanker, HostMethods):
    """What `ternplug.wrap` makes of an `XGBRanker`, whose methods and attributes it has."""

    _follows_host = True
    __metadata_request__fit = dict.fromkeys(("qid", "group", "eval_qid", "eval_group"))
    __metadata_request__score = {"qid": True}  # noqa: RUF012

    def score(self, X: Any, y: Any = None, qid: Any = None, *, groups: Any = None) -> float:
        """The last `eval_metric`, or the objective's own, as a mean over the queries.

        They are `qid`, or else in a column `qid` of X or in its DMatrix, or else `groups`.
        """
        X, y, qid, groups = with_polars_collected((X, y, qid, groups))
        ids = queries_to_score(X, unwrap(X).queries if qid is None else qid, groups)
        if ids is None and self.mode != "reference":
            raise no_queries_error("qid")
        margins, y, ids = predict_beside(self, X, {"y": self._target(X, y), "qid": ids})
        n_rows = len(margins)
        targets = Targets(Target(y, n_rows).numbers(), np.ones(n_rows), read_queries(ids, n_rows))
        matrix = dummy_matrix(row_facts(targets, False, None))
        matrix.set_base_margin(margins)
        parameters = booster_parameters(training_parameters(self.ensemble_))
        judge = new_judge(parameters | {"objective": objective_of(self.ensemble_), "nthread": 1}, 1)
        with plain_errors():
            line = judge.eval_set(
                [(matrix, "")], 0, custom_metric(self._config.eval_metric, "ranking")
            )
        return scores_in(line)[-1][1]

    def _read(self, X: Any) -> tuple[Table, Floats | None]:
        return super()._read(split_off_ids(X)[0])

    def _by_position(self, X: Any) -> Any:
        return super()._by_position(split_off_ids(X)[0])


def wrapper_class(task: Task) -> type:
    return {kind._task: kind for kind in (TernaryClassifier, TernaryRegressor, TernaryRanker)}[task]
