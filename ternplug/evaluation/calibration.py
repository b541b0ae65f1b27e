"""Whether rows come out as they were predicted, from the lowest predictions to the highest."""

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.evaluation.tuning import N_CALIBRATION_BINS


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
