"""The metrics that compare models on new rows, where log loss or RMSE would miss their purpose.

Each `of_*` function returns metrics by their keys in a comparison, with the main one first.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import mean_tweedie_deviance

from ternplug.arrays import Floats, Ints
from ternplug.compute.kernels import kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric
from ternplug.objectives.failure_time import closed_bounds
from ternplug.objectives.normal import Normal
from ternplug.objectives.quantile import pinball
from ternplug.objectives.ranking_metrics import Ndcg
from ternplug.objectives.several import per_output
from ternplug.objectives.tuning import NORMAL_INTERVAL_COVERAGE

Criteria = Mapping[str, Metric]


def of_quantiles(alphas: Sequence[float]) -> Criteria:
    """Return the pinball loss and the coverage of a model of these quantiles.

    Coverage is the share of the rows that lie between the outer quantiles, or up to the only one.
    """
    low, high = int(np.argmin(alphas)), int(np.argmax(alphas))

    def interval(margin: Floats) -> tuple[Floats | float, Floats]:
        return margin[low] if low != high else -np.inf, margin[high]

    return {
        "pinball": Metric("pinball loss", per_output([pinball(alpha) for alpha in alphas]).loss),
        "coverage": _coverage(interval, alphas[high] - (alphas[low] if low != high else 0.0)),
    }


def of_normal() -> Criteria:
    """Return the negative log likelihood, and the coverage of a central interval."""

    def interval(margin: Floats) -> tuple[Floats, Floats]:
        half_width = ndtri((1 + NORMAL_INTERVAL_COVERAGE) / 2) * np.exp(margin[1])
        return margin[0] - half_width, margin[0] + half_width

    return {
        "own_loss": Metric("negative log likelihood", Normal().loss),
        "coverage": _coverage(interval, NORMAL_INTERVAL_COVERAGE),
    }


def of_tweedie(power: float) -> Criteria:
    """Return the deviance. A power of 1 is Poisson's, and 2 is the gamma distribution's."""

    def deviance(margin: Floats, targets: Targets, _: Workers) -> float:
        weights = np.tile(targets.weights, len(margin))
        values = targets.values.T.ravel()
        means = np.exp(margin.ravel().clip(-700, 700))  # The clipping keeps them within float64.
        return float(mean_tweedie_deviance(values, means, sample_weight=weights, power=power))

    name = {1: "Poisson", 2: "gamma"}.get(power, "Tweedie")  # type: ignore[call-overload]
    return {"deviance": Metric(f"{name} deviance", deviance)}


def of_ranking() -> Criteria:
    return {"ndcg": Metric("NDCG", Ndcg(), higher_is_better=True)}


def of_survival() -> Criteria:
    return {"concordance": Metric("concordance", concordance, higher_is_better=True)}


def _coverage(interval: Callable[[Floats], tuple[Floats | float, Floats]], wanted: float) -> Metric:
    """Return the metric of the weighted share of targets that lie within their `interval`."""

    def coverage(margin: Floats, targets: Targets, _: Workers) -> float:
        low, high = interval(margin)
        is_inside = (low <= targets.values) & (targets.values <= high)
        return float(np.average(is_inside, weights=targets.weights))

    return Metric(f"coverage (of {wanted:.4g})", coverage, ideal=wanted)


def concordance(margin: Floats, targets: Targets, _: Workers) -> float:
    """Return Harrell's concordance index.

    Of the pairs of rows whose order in time is known, it is the share that the model orders
    correctly. If the targets are bounds, a higher margin means a longer life. If they are signed
    times, it means a higher hazard.
    """
    if targets.values.ndim == 2:
        lower, upper = closed_bounds(targets)
        lifetimes = margin[0]
    else:
        lower, lifetimes = np.abs(targets.values), -margin[0]
        upper = np.where(targets.values > 0, lower, np.inf)
    # A censored row has outlived its lower bound.
    lower = np.where(lower < upper, np.nextafter(lower, np.inf), lower)
    ranks = np.unique(lifetimes, return_inverse=True)[1]
    return _concordance(
        lower, upper, np.argsort(-lower), np.argsort(-upper), ranks, targets.weights
    )


@kernel
def _concordance(
    lower: Floats, upper: Floats, by_lower: Ints, by_upper: Ints, ranks: Ints, w: Floats
) -> float:
    """Return the weighted share of comparable pairs that `ranks` orders correctly, or NaN if none.

    Row `j` is known to outlive row `i` if `lower[j] > upper[i]`. Such a pair weighs `w[i] w[j]`. It
    is correct if `ranks[j] > ranks[i]`, and half correct in a tie. All arrays are `(rows,)`, and
    `by_lower` and `by_upper` sort the bounds in descending order.

    The loop goes back in time, and a Fenwick tree sums by rank the weight of the rows that lived
    longer.
    """
    tree, tied = np.zeros(len(w) + 1), np.zeros(len(w))
    n_added, later, wrong, known = 0, 0.0, 0.0, 0.0
    for row in by_upper:
        while n_added < len(w) and lower[by_lower[n_added]] > upper[row]:
            other = by_lower[n_added]
            n_added, later, node = n_added + 1, later + w[other], ranks[other] + 1
            tied[ranks[other]] += w[other]
            while node < len(tree):
                tree[node] += w[other]
                node += node & -node
        below, node = 0.5 * tied[ranks[row]], ranks[row]
        while node:
            below += tree[node]
            node -= node & -node
        wrong, known = wrong + w[row] * below, known + w[row] * later
    return 1.0 - wrong / known if known else np.nan
