"""Figures of the predictions themselves: their calibration, and how far they move between arms."""

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Targets

N_CALIBRATION_BINS = 10
LARGE_PROBABILITY_CHANGE = 0.05
LARGE_VALUE_CHANGE = 0.1  # in standard deviations of the target


def calibration(predictions: Floats, targets: Targets) -> dict[str, list[float] | float]:
    """Predicted against observed means, in bins of about equal size.

    For two classes that is the second class's probability; for more, the likeliest class's.
    Several targets are pooled.
    """
    if targets.values.ndim > 1:
        predictions, targets = cells(predictions, targets)
    if predictions.shape[1] > 2:
        predicted, observed = predictions.max(axis=1), predictions.argmax(axis=1) == targets.values
    else:
        predicted, observed = predictions[:, -1], targets.values
    edges = np.quantile(predicted, np.linspace(0, 1, N_CALIBRATION_BINS + 1)[1:-1])
    bins = np.searchsorted(edges, predicted)
    weights = np.bincount(bins, targets.weights)
    used = weights > 0
    mean_predicted, mean_observed = (
        np.bincount(bins, targets.weights * values)[used] / weights[used]
        for values in (predicted, observed)
    )
    return {
        "predicted": mean_predicted.tolist(),
        "observed": mean_observed.tolist(),
        "error": np.average(np.abs(mean_predicted - mean_observed), weights=weights[used]),
    }


def cells(predictions: Floats, targets: Targets) -> tuple[Floats, Targets]:
    """Each known value of each target as a row of its own."""
    values = targets.values.reshape(len(predictions), -1)
    is_known = ~np.isnan(values)
    weights = np.broadcast_to(targets.weights[:, None], values.shape)
    return predictions[is_known][:, None], Targets(values[is_known], weights[is_known])


def changes(before: Floats, after: Floats, large: float, has_classes: bool) -> dict[str, float]:
    """Counted by rows, not by weight: each row is someone or something that a change affects."""
    moves = np.abs(after - before).max(axis=1)
    figures = {"mean_change": moves.mean(), "large_share": np.mean(moves > large)}
    if has_classes:
        figures["class_share"] = np.mean(before.argmax(axis=1) != after.argmax(axis=1))
    return figures
