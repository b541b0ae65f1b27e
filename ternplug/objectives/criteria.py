"""What a model is judged by on new rows, where log loss or RMSE would miss what it was trained for.

Each function gives metrics by their keys in a comparison, the main one first.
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

Criteria = Mapping[str, Metric]

_NORMAL_COVERAGE = 0.9


def of_quantiles(alphas: Sequence[float]) -> Criteria:
    """Coverage is the share of rows between the outer quantiles, or up to the only one."""
    low, high = int(np.argmin(alphas)), int(np.argmax(alphas))

    def interval(margin: Floats) -> tuple[Floats | float, Floats]:
        return margin[low] if low != high else -np.inf, margin[high]

    return {
        "pinball": Metric("pinball loss", per_output([pinball(alpha) for alpha in alphas]).loss),
        "coverage": _coverage(interval, alphas[high] - (alphas[low] if low != high else 0.0)),
    }


def of_normal() -> Criteria:
    def interval(margin: Floats) -> tuple[Floats, Floats]:
        reach = ndtri((1 + _NORMAL_COVERAGE) / 2) * np.exp(margin[1])
        return margin[0] - reach, margin[0] + reach

    return {
        "own_loss": Metric("negative log likelihood", Normal().loss),
        "coverage": _coverage(interval, _NORMAL_COVERAGE),
    }


def of_tweedie(power: float) -> Criteria:
    """A power of 1 is Poisson's, and 2 the gamma distribution's."""

    def deviance(margin: Floats, targets: Targets, _: Workers) -> float:
        weights = np.tile(targets.weights, len(margin))
        pairs = targets.values.T.ravel(), np.exp(margin.ravel().clip(-700, 700))
        return float(mean_tweedie_deviance(*pairs, sample_weight=weights, power=power))

    name = {1: "Poisson", 2: "gamma"}.get(power, "Tweedie")  # type: ignore[call-overload]
    return {"deviance": Metric(f"{name} deviance", deviance)}


def of_ranking() -> Criteria:
    return {"ndcg": Metric("NDCG", Ndcg(), higher_is_better=True)}


def of_survival() -> Criteria:
    return {"concordance": Metric("concordance", concordance, higher_is_better=True)}


def _coverage(interval: Callable[[Floats], tuple[Floats | float, Floats]], wanted: float) -> Metric:
    def coverage(margin: Floats, targets: Targets, _: Workers) -> float:
        low, high = interval(margin)
        is_inside = (low <= targets.values) & (targets.values <= high)
        return float(np.average(is_inside, weights=targets.weights))

    return Metric(f"coverage (of {wanted:.4g})", coverage, ideal=wanted)


def concordance(margin: Floats, targets: Targets, _: Workers) -> float:
    """Harrell's: of the pairs of rows whose order in time is known, the share that the model has.

    With bounds for targets a margin is a time, and with signed times a hazard.
    """
    if targets.values.ndim == 2:
        (lower, upper), lifetimes = closed_bounds(targets), margin[0]
    else:
        lower, lifetimes = np.abs(targets.values), -margin[0]
        upper = np.where(targets.values > 0, lower, np.inf)
    lower = np.where(lower < upper, np.nextafter(lower, np.inf), lower)  # it outlived that bound
    ranks = np.unique(lifetimes, return_inverse=True)[1]
    return _concordance(
        lower, upper, np.argsort(-lower), np.argsort(-upper), ranks, targets.weights
    )


@kernel
def _concordance(
    lower: Floats, upper: Floats, by_lower: Ints, by_upper: Ints, ranks: Ints, w: Floats
) -> float:
    """Going back in time, a Fenwick tree sums by rank the weight of the rows that lived longer."""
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
