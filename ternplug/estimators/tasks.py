"""The classifier, the regressor and the ranker."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags

from ternplug.arrays import Floats
from ternplug.compute.workers import Workers
from ternplug.data.sources import column_names
from ternplug.data.table import Targets
from ternplug.data.targets import (
    QUERY_COLUMN,
    Target,
    count_columns,
    read_target_columns,
    read_weights,
)
from ternplug.estimators.base import TernaryEstimator
from ternplug.estimators.partitioned import by_partition, predict_beside
from ternplug.estimators.subclasses import follows_host
from ternplug.host import DEFAULT_HOST
from ternplug.model.links import middle_output
from ternplug.objectives.criteria import concordance


@follows_host(DEFAULT_HOST)
class TernaryClassifier(ClassifierMixin, TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's classifier is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply.
    """

    _task = "classification"

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return the accuracy. The host's own container may hold `y`."""
        of_rows = {"y": self._model.target(X, y), "sample_weight": sample_weight}
        predictions, y, sample_weight = predict_beside(self, X, of_rows, offset=offset)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    @by_partition
    def predict_proba(self, X: Any, *, offset: Any = None, lazy: bool = False) -> Floats:
        """Return the probabilities `(rows, classes)`, in the order of `classes_`.

        Where a row may have several labels, there is a column for each label.
        """
        return self._model.probabilities(self._model.margins(X, offset=offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Floats]:
        """Yield the result of `predict_proba` after each stage."""
        return map(self._model.probabilities, self._model.staged_margins(X, offset=offset))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes or, where a row has several labels, their positions."""
        ensemble = self.ensemble_
        return np.arange(ensemble.n_outputs) if ensemble.classes is None else ensemble.classes


@follows_host(DEFAULT_HOST)
class TernaryRegressor(RegressorMixin, TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's regressor is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply.
    """

    _task = "regression"

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """Return R², or the concordance for a survival model.

        R² is that of the predicted mean or of the middle quantile. For several targets it is
        averaged, and each counts the rows that have it. The host's own container may hold `y`.
        """
        of_rows = {"y": self._model.target(X, y), "sample_weight": sample_weight}
        predictions, y, sample_weight = predict_beside(self, X, of_rows, offset=offset)
        if self._model.adapter.is_of_survival(self.ensemble_):
            return _concordance(predictions, y, sample_weight)
        quantiles = self._model.adapter.quantiles_of(self.ensemble_)
        if len(quantiles) > 1 or self.ensemble_.link == "normal":
            predictions = predictions[:, middle_output(quantiles)]
        if predictions.ndim == 1 or np.shape(y) != predictions.shape:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        targets = read_target_columns(y, len(predictions), "several with gaps")
        weights = read_weights(sample_weight, len(predictions))
        scores = []
        for target, predicted in zip(targets.T, predictions.T, strict=True):
            rows = ~np.isnan(target) & (weights > 0)
            if rows.sum() > 1:
                scores.append(r2_score(target[rows], predicted[rows], sample_weight=weights[rows]))
        return float(np.mean(scores or np.nan))


@follows_host(DEFAULT_HOST)
class TernaryRanker(TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's ranker is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply. `fit`
    takes each row's query as the host's does, or as `groups`. `score` is the host's.
    """

    _task = "ranking"
    # A Pipeline routes `sample_weight` to `score` even if it is None, and raises if it is unknown.
    __metadata_request__score = {"groups": True, "sample_weight": None}  # noqa: RUF012

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "ranker", True
        return tags


def _concordance(predictions: Floats, y: Any, sample_weight: Any) -> float:
    """Return the concordance, which reads only the predictions' order, whatever their link."""
    n_rows = len(predictions)
    if count_columns(y) == 1:
        times = Target(y, n_rows).numbers()
    else:
        times = read_target_columns(y, n_rows, "bounds")
    targets = Targets(times, read_weights(sample_weight, n_rows))
    return float(concordance(predictions[None], targets, Workers()))


def queries_to_score(X: Any, given: Any, groups: Any) -> Any:
    """Return each row's query: the given one, or that in X's column, or its group, or None.

    Groups come last, since they may hold several queries each.
    """
    if given is not None:
        return given
    return X[QUERY_COLUMN] if QUERY_COLUMN in column_names(X) else groups


def no_queries_error(argument: str) -> ValueError:
    """Return the error for a ranker's `score` that got no queries as `argument`."""
    return ValueError(
        f"score needs each row's query, or it would rank all rows as one: give {argument}=, or X a "
        f"column {QUERY_COLUMN!r}. In cross-validation, scikit-learn hands {argument} on to score "
        "only after sklearn.set_config(enable_metadata_routing=True)"
    )
