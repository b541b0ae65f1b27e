"""Turning margins into what a model predicts."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit, softmax

from ternplug.arrays import Floats, Ints
from ternplug.model.ensemble import Ensemble, Link

_LARGEST_EXPONENT = 709.0  # The exponential of 710 overflows.


def apply_link(link: Link, margins: Floats) -> Floats:
    """Return a regressor's predictions, which are `(rows, outputs)` like the margins."""
    match link:
        case "identity" | "ranking":
            return margins
        case "exp":
            return np.exp(margins)
        case "logistic" | "multilabel":
            return expit(margins)
        case "softmax":
            return softmax(margins, axis=1)
        case "normal":
            return np.column_stack([margins[:, 0], np.exp(2 * margins[:, 1])])


def uncrossed(quantiles: Sequence[float], margins: Floats) -> Floats:
    """Sort each row's margins into the order of their quantiles. This never raises pinball loss."""
    if not quantiles:
        return margins
    return np.sort(margins, axis=1)[:, np.argsort(np.argsort(quantiles, kind="stable"))]


def middle_output(quantiles: Sequence[float]) -> int:
    """Return the output that stands for a target with several: the mean or the middle quantile."""
    return int(np.argmin(np.abs(np.array(quantiles or [0.5]) - 0.5)))


def predicted_values(ensemble: Ensemble, margins: Floats) -> Floats:
    """Return what a model without classes predicts from its margins."""
    return apply_link(ensemble.link, uncrossed(ensemble.quantiles, margins))


def class_probabilities(link: Link, margins: Floats) -> Floats:
    """Return the probabilities as `(rows, classes)`.

    With one class against all, each class has its own probability, and they need not sum to 1.
    """
    if link == "multilabel":
        return expit(margins)
    if margins.shape[1] == 1:
        # This is `expit` of the margin and of its negative, but numpy's `exp` is vectorised.
        odds_against = np.concatenate((margins, -margins), axis=1)
        np.exp(np.minimum(odds_against, _LARGEST_EXPONENT, out=odds_against), out=odds_against)
        return np.reciprocal(np.add(odds_against, 1, out=odds_against), out=odds_against)
    return apply_link("logistic" if link == "logistic" else "softmax", margins)


def likeliest_classes(margins: Floats, threshold: float = 0.5) -> Ints:
    """Return each row's class number.

    Of two classes, the second needs a probability above `threshold`.
    """
    if margins.shape[1] == 1:
        return (margins[:, 0] > logit(threshold)).astype(np.int64)
    return margins.argmax(axis=1)


def output_names(ensemble: Ensemble) -> tuple[list[str], list[str]]:
    """Return the names of a table's columns of predictions, and of those of probabilities."""

    def numbered(name: str) -> list[str]:
        return (
            [f"{name}_{k}" for k in range(ensemble.n_outputs)] if ensemble.n_outputs > 1 else [name]
        )

    if ensemble.classes is not None:
        return ["prediction"], [f"probability_{label}" for label in ensemble.classes]
    return numbered("prediction"), numbered("probability") if ensemble.link == "multilabel" else []
