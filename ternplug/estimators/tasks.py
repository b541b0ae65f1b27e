"""The classifier, the regressor and the ranker."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from ternplug.arrays import Floats
from ternplug.estimators.base import TernaryEstimator, squeezed
from ternplug.model.links import class_probabilities, likeliest_classes, predicted_values


class TernaryClassifier(ClassifierMixin, TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's classifier is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply.
    """

    _task = "classification"
    _follows_host = True

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy. The host's own container may hold `y`."""
        return super().score(X, self._target(X, y), sample_weight)

    def predict_proba(self, X: Any) -> Floats:
        """`(rows, classes)`, in the order of `classes_`, or a column for each of several labels."""
        return self._probabilities(self._margins(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each stage."""
        return map(self._probabilities, self._staged_margins(X))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes or, where a row has several labels, their positions."""
        ensemble = self.ensemble_
        return np.arange(ensemble.n_outputs) if ensemble.classes is None else ensemble.classes

    def _predictions(self, margins: Floats) -> NDArray[Any]:
        if self.ensemble_.classes is None:
            return squeezed((margins > 0).astype(np.int64))
        return self.classes_[likeliest_classes(margins, self.ensemble_.class_threshold)]

    def _probabilities(self, margins: Floats) -> Floats:
        return class_probabilities(self.ensemble_.link, margins)

    _soft_predictions = _probabilities


class TernaryRegressor(RegressorMixin, TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's regressor is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply.
    """

    _task = "regression"
    _follows_host = True

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². The host's own container may hold `y`."""
        predictions = self.predict(X)[:, 0] if self.ensemble_.link == "normal" else self.predict(X)
        return float(r2_score(self._target(X, y), predictions, sample_weight=sample_weight))

    def _predictions(self, margins: Floats) -> Floats:
        return squeezed(predicted_values(self.ensemble_, margins))


class TernaryRanker(TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's ranker is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply. `fit`
    takes each row's query as the host's does, or as `groups`. `score` is the host's.
    """

    _task = "ranking"
    _follows_host = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.target_tags.required = "ranker", True
        return tags

    def _predictions(self, margins: Floats) -> Floats:
        return squeezed(margins)
