"""From margins to what a model predicts."""

import numpy as np
from scipy.special import expit, logit, softmax

from ternplug.arrays import Floats, Ints
from ternplug.model.ensemble import Link


def apply_link(link: Link, margins: Floats) -> Floats:
    """A regressor's predictions, `(rows, outputs)` like the margins."""
    match link:
        case "identity":
            return margins
        case "exp":
            return np.exp(margins)
        case "logistic":
            return expit(margins)
        case "softmax":
            return softmax(margins, axis=1)


def class_probabilities(link: Link, margins: Floats) -> Floats:
    """`(rows, classes)`. One against all, each class has its own and they need not sum to 1."""
    if margins.shape[1] == 1:
        return expit(margins * (-1.0, 1.0))
    return apply_link("logistic" if link == "logistic" else "softmax", margins)


def likeliest_classes(margins: Floats, threshold: float = 0.5) -> Ints:
    """Each row's class number. Of two classes, the second needs a probability above `threshold`."""
    if margins.shape[1] == 1:
        return (margins[:, 0] > logit(threshold)).astype(np.int64)
    return margins.argmax(axis=1)
