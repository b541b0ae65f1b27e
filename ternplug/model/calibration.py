"""Scaling and shifting a model's margins, so that on new rows it is as sure as it should be."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax, ndtri

from ternplug.arrays import Floats
from ternplug.model.ensemble import Ensemble, Link
from ternplug.model.links import uncrossed
from ternplug.model.trees import scaled_trees
from ternplug.model.tuning import (
    CALIBRATED_COVERAGE,
    CALIBRATION_MIN_ROWS,
    CALIBRATION_PRIOR_PRECISION,
    CALIBRATION_ROWS_PER_TAIL,
    CALIBRATION_SORTED_ROUNDS,
)


class Calibration(NamedTuple):
    """A margin becomes `scale * margin + shift`. An offset is left as it is."""

    scale: float
    shift: Floats  # (outputs,)

    def applied_to(self, ensemble: Ensemble) -> Ensemble:
        """Return the model with the shift in its leaves, where no host's offset can replace it."""
        trees = scaled_trees(ensemble.trees, self.scale)
        shifted = replace(ensemble, trees=trees, bias=self.shift).with_bias_in_trees()
        return replace(shifted, bias=shifted.bias + self.scale * ensemble.bias)


def calibrate_quantiles(
    levels: Sequence[float], margins: Floats, y: Floats, weights: Floats, *, are_sorted: bool
) -> Calibration:
    """Return the shifts under which each output has its level's share of the rows below it.

    This is split conformal prediction: each level moves away from the median by one row's worth,
    which allows for the new row that is not among these.
    """
    alphas = np.array(levels)
    tails = np.minimum(alphas, 1 - alphas)
    n_rows = _require_rows(weights, CALIBRATION_ROWS_PER_TAIL / tails.min())
    alphas = alphas + np.sign(alphas - 0.5) * (1 - tails) / n_rows
    shift = np.zeros(len(alphas))
    # A shift changes which rows cross, and so what the sort gives each output.
    for _ in range(CALIBRATION_SORTED_ROUNDS if are_sorted else 1):
        residuals = y[:, None] - uncrossed(levels if are_sorted else (), margins + shift)
        shift += [
            weighted_quantile(each, a, weights) for each, a in zip(residuals.T, alphas, strict=True)
        ]
    return Calibration(scale=1.0, shift=shift)


def calibrate_variance(margins: Floats, y: Floats, weights: Floats) -> Calibration:
    """Return the shift of a normal model's log deviation that makes its central interval cover.

    The likeliest variance would follow a few outliers, and cover too much.
    """
    _require_rows(weights, CALIBRATION_MIN_ROWS)
    errors = np.abs(y - margins[:, 0]) / np.exp(margins[:, 1])
    ratio = weighted_quantile(errors, CALIBRATED_COVERAGE, weights) / ndtri(
        (1 + CALIBRATED_COVERAGE) / 2
    )
    if not ratio > 0:
        raise ValueError(
            "the model's mean is exact in most of these rows, so they show no variance"
        )
    return Calibration(scale=1.0, shift=np.array([0.0, np.log(ratio)]))


def calibrate_classes(
    link: Link, margins: Floats, offset: Floats, truth: Floats, weights: Floats
) -> Calibration:
    """Return the scale and the shifts with the least log loss.

    `truth (rows, outputs)` holds 1 where a row has an output's class, and else 0. A weak pull
    towards no change keeps the result finite where a class is absent or never mistaken.
    """
    from scipy.optimize import minimize  # This module is slow to import, and seldom needed.

    n_rows = _require_rows(weights, CALIBRATION_MIN_ROWS)
    if not np.ptp(truth[weights > 0], axis=0).any():
        raise ValueError("calibrate needs rows of at least two classes")
    weights = (weights * n_rows / weights.sum())[:, None]

    def loss_and_gradient(change: Floats) -> tuple[float, Floats]:
        scaled = np.exp(change[0]) * margins
        moved = scaled + change[1:] + offset
        if link == "softmax":
            logarithms = log_softmax(moved, axis=1)
            losses, predicted = -truth * logarithms, np.exp(logarithms)
        else:
            losses, predicted = np.logaddexp(0, moved) - truth * moved, expit(moved)
        errors = weights * (predicted - truth)
        gradient = np.append((errors * scaled).sum(), errors.sum(axis=0))
        pull = CALIBRATION_PRIOR_PRECISION * change
        return (weights * losses).sum() + pull @ change / 2, gradient + pull

    best = minimize(loss_and_gradient, np.zeros(1 + margins.shape[1]), jac=True, method="L-BFGS-B")
    return Calibration(scale=float(np.exp(best.x[0])), shift=best.x[1:])


def _require_rows(weights: Floats, n_needed: float) -> float:
    """Return how many equal rows the weights are worth, or raise if those are too few."""
    shares = weights / weights.max()
    n_rows = float(shares.sum() ** 2 / np.square(shares).sum())
    if round(n_rows) < (n_needed := round(max(n_needed, CALIBRATION_MIN_ROWS))):
        worth = "has" if n_rows == len(weights) else "has, by its weights, the worth of"
        raise ValueError(f"calibrate needs {n_needed:,} rows or more, and X {worth} {n_rows:,.0f}")
    return n_rows


def weighted_quantile(values: Floats, level: float, weights: Floats) -> float:
    order = np.argsort(values)
    below = weights[order].cumsum()
    return float(values[order[below.searchsorted(level * below[-1])]])
