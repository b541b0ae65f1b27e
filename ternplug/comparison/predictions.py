"""Figures of the predictions themselves: their calibration, and how far they move between arms."""

import numpy as np

from ternplug.arrays import Floats
from ternplug.comparison.tuning import N_CALIBRATION_BINS
from ternplug.data.table import Targets


def calibration(predictions: Floats, targets: Targets) -> dict[str, list[float] | float]:
    """Return the predicted and the observed means in bins of about equal size, and their gap.

    With two classes the prediction is the second class's probability, and with more it is that of
    the likeliest class. Several targets are pooled.
    """
    if targets.values.ndim > 1:
        predictions, targets = _pool_targets(predictions, targets)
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


def _pool_targets(predictions: Floats, targets: Targets) -> tuple[Floats, Targets]:
    """Return each known value of each target as a row of its own."""
    values = targets.values.reshape(len(predictions), -1)
    is_known = ~np.isnan(values)
    weights = np.broadcast_to(targets.weights[:, None], values.shape)
    return predictions[is_known][:, None], Targets(values[is_known], weights[is_known])


def changes(before: Floats, after: Floats, large: float, has_classes: bool) -> dict[str, float]:
    """Return the mean change in the predictions, and the shares of rows that change much.

    Rows are counted without their weights, since each is someone or something that a change
    affects.
    """
    moves = np.abs(after - before).max(axis=1)
    figures = {"mean_change": moves.mean(), "large_share": np.mean(moves > large)}
    if has_classes:
        figures["class_share"] = np.mean(before.argmax(axis=1) != after.argmax(axis=1))
    return figures
