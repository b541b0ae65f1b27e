"""The common metrics, which are fast enough to be measured at every stage.

Each is a `Metric.evaluate`, which computes a weighted figure from margins `(outputs, rows)`. A
single output is a regression or the log-odds of class 1. Several outputs are a score for each
class.
"""

import numpy as np

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.pointwise import logistic, squared_error
from ternplug.objectives.quantile import absolute_error
from ternplug.objectives.softmax import Softmax


def log_loss(margin: Floats, targets: Targets, workers: Workers) -> float:
    return (logistic() if len(margin) == 1 else Softmax()).loss(margin, targets, workers)


def root_mean_squared_error(margin: Floats, targets: Targets, workers: Workers) -> float:
    return (2.0 * squared_error().loss(margin, targets, workers)) ** 0.5


def mean_absolute_error(margin: Floats, targets: Targets, workers: Workers) -> float:
    return absolute_error().loss(margin, targets, workers)


def accuracy(margin: Floats, targets: Targets, workers: Workers) -> float:
    """Return the weighted share of the rows whose class is predicted correctly.

    A tie goes to the lower class, and so does a target of one half.
    """
    if targets.values.ndim > 1:  # All of a row's labels must be right.
        is_right = ((margin.T > 0) == (targets.values > 0.5)).all(axis=1)
    elif len(margin) == 1:
        is_right = (margin[0] > 0) == (targets.values > 0.5)
    else:
        is_right = margin.argmax(axis=0) == targets.values
    return float((targets.weights * is_right).sum()) / targets.total_weight


def area_under_curve(margin: Floats, targets: Targets, workers: Workers) -> float:
    """Return the ROC AUC of one output, or NaN if there is only one class.

    A target between 0 and 1 belongs partly to each class.
    """
    return _area_under_curve(margin[0].argsort(), margin[0], targets.values, targets.weights)


@kernel
def _area_under_curve(order: Ints, score: Floats, y: Floats, w: Floats) -> float:
    """Return the weighted share of (positive, negative) pairs whose positive scores higher.

    A row weighs `w y` as a positive and `w (1 - y)` as a negative. A pair with equal scores counts
    half. All arrays are `(rows,)`, and `order` sorts `score` in ascending order.
    """
    area = positives = negatives = tied_positives = tied_negatives = 0.0
    for position in range(len(order)):
        row = order[position]
        tied_positives += w[row] * y[row]
        tied_negatives += w[row] * (1.0 - y[row])
        if position + 1 == len(order) or score[order[position + 1]] != score[row]:
            area += tied_positives * (negatives + 0.5 * tied_negatives)
            positives += tied_positives
            negatives += tied_negatives
            tied_positives = tied_negatives = 0.0
    return area / (positives * negatives) if positives * negatives > 0 else np.nan
