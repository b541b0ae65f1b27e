"""The classifier and the regressor."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from ternplug.arrays import Floats
from ternplug.estimators.base import TernaryEstimator, squeezed
from ternplug.model.links import apply_link, class_probabilities, likeliest_classes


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
        """`(rows, classes)`, in the order of `classes_`."""
        return self._probabilities(self._margins(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """`predict_proba` after each stage."""
        return map(self._probabilities, self._staged_margins(X))

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels of the classes."""
        classes = self.ensemble_.classes
        assert classes is not None
        return classes

    def _predictions(self, margins: Floats) -> NDArray[Any]:
        return self.classes_[likeliest_classes(margins, self.ensemble_.class_threshold)]

    def _probabilities(self, margins: Floats) -> Floats:
        return class_probabilities(self.ensemble_.link, margins)


class TernaryRegressor(RegressorMixin, TernaryEstimator):
    """Boosted trees with three-way splits, trained as a host's regressor is configured.

    The parameters are those of `ternplug.wrap`. Without a host, CatBoost's defaults apply.
    """

    _task = "regression"
    _follows_host = True

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R². The host's own container may hold `y`."""
        return super().score(X, self._target(X, y), sample_weight)

    def _predictions(self, margins: Floats) -> Floats:
        return squeezed(apply_link(self.ensemble_.link, margins))
