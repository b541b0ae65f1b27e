"""Accelerated failure time: the logarithm of a time is the margin plus noise of a known shape.

A target is a lower and an upper bound, which are equal for a time that was observed. An end is
open if it is 0 or below, or infinite.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import inlined, lean_kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective

DISTRIBUTIONS = ("normal", "logistic", "extreme")
_NORMAL, _LOGISTIC, _EXTREME = range(3)
_MAX_SLOPE, _MIN_HESSIAN = 15.0, 1e-16  # both hosts' limits
_FAR = 500.0  # in units of the noise; its exponential is within float64


@dataclass(frozen=True)
class FailureTime(Objective):
    """The negative log likelihood of the logarithms of the bounds."""

    distribution: str
    scale: float
    # The hosts subtract two chances near 1, which leaves noise where a time is far beyond a margin.
    has_exact_tail: bool = True
    logarithm: Callable[[Floats], Floats] = np.log
    is_pure = is_by_row = True
    has_plain_targets = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(_derive, margin, targets, workers, out.gradient[0], out.hessian[0])

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return sum(self._run(_loss, margin, targets, workers)) / targets.total_weight

    def start(self, targets: Targets) -> Floats:
        """The mean of the closed ends. With censoring the best constant is beyond most events."""
        bounds = targets.derived(self._log_bounds)
        is_closed = np.isfinite(bounds)
        weights = targets.weights * is_closed
        return np.array([(weights * np.where(is_closed, bounds, 0)).sum() / (weights.sum() or 1.0)])

    def _log_bounds(self, targets: Targets) -> Floats:
        bounds = closed_bounds(targets)
        is_open = (bounds == 0) | np.isinf(bounds)
        logarithms = self.logarithm(np.where(is_open, 1.0, bounds))
        return np.where(is_open, [[-np.inf], [np.inf]], logarithms).copy()

    def _run(
        self,
        function: Callable[..., float],
        margin: Floats,
        targets: Targets,
        workers: Workers,
        *results: Floats,
    ) -> list[float]:
        arrays = margin[0], *targets.derived(self._log_bounds), targets.weights, *results
        noise = DISTRIBUTIONS.index(self.distribution), float(self.scale), self.has_exact_tail
        return workers.over_rows(
            lambda rows: function(*(each[rows] for each in arrays), *noise), margin.shape[1]
        )


def closed_bounds(targets: Targets) -> Floats:
    """`(2, rows)`, with 0 and infinity for the open ends."""
    lower, upper = targets.values.T
    return np.array([lower.clip(min=0), np.where(upper < 0, np.inf, upper)])


@inlined
def _density(u: float, kind: int) -> tuple[float, float, float]:
    """Its logarithm, and that one's first and second derivative."""
    u = min(max(u, -_FAR), _FAR)
    if kind == _NORMAL:
        return -0.5 * u * u - 0.9189385332046727, -u, -1.0
    if kind == _LOGISTIC:
        above = 1.0 / (1.0 + math.exp(u))
        return (
            -abs(u) - 2.0 * math.log1p(math.exp(-abs(u))),
            2 * above - 1,
            -2 * above * (1 - above),
        )
    return u - math.exp(u), 1.0 - math.exp(u), -math.exp(u)


@inlined
def _chance_below(u: float, kind: int, is_exact: bool) -> float:
    if kind == _NORMAL:
        scaled = u / math.sqrt(2.0)
        return 0.5 * (math.erfc(-scaled) if is_exact else 1.0 + math.erf(scaled))
    odds = math.exp(min(u, _FAR))
    if kind == _LOGISTIC:
        return odds / (1.0 + odds)
    return -math.expm1(-odds) if is_exact else 1.0 - math.exp(-odds)


@inlined
def _chance_between(low: float, high: float, kind: int, is_exact: bool) -> float:
    if is_exact and low > 0:
        if kind != _EXTREME:  # the others are symmetric
            return _chance_below(-low, kind, True) - _chance_below(-high, kind, True)
        return math.exp(-math.exp(min(low, _FAR))) - math.exp(-math.exp(min(high, _FAR)))
    return _chance_below(high, kind, is_exact) - _chance_below(low, kind, is_exact)


@inlined
def _density_and_slope(u: float, kind: int) -> tuple[float, float]:
    if math.isinf(u):
        return 0.0, 0.0
    logarithm, slope, _ = _density(u, kind)
    return math.exp(logarithm), math.exp(logarithm) * slope


@lean_kernel
def _derive(
    m: Floats, lower: Floats, upper: Floats, w: Floats, g: Floats, h: Floats, kind: int,
    scale: float, is_exact: bool,
) -> float:  # fmt: skip
    for row in range(len(m)):
        low, high = (lower[row] - m[row]) / scale, (upper[row] - m[row]) / scale
        chance = 0.0 if low == high else _chance_between(low, high, kind, is_exact)
        if chance > 0:
            at_low, at_high = _density_and_slope(low, kind), _density_and_slope(high, kind)
            slope = (at_high[0] - at_low[0]) / chance
            curvature = (at_high[1] - at_low[1]) / chance - slope * slope
        else:  # so remote an interval is as good as its nearer end
            nearer = low if low > 0 else high
            _, slope, curvature = _density(nearer * (1 if is_exact or low == high else _FAR), kind)
        g[row] = w[row] * min(max(slope / scale, -_MAX_SLOPE), _MAX_SLOPE)
        h[row] = w[row] * min(max(-curvature / scale**2, _MIN_HESSIAN), _MAX_SLOPE)
    return 0.0


@lean_kernel
def _loss(
    m: Floats, lower: Floats, upper: Floats, w: Floats, kind: int, scale: float, _is_exact: bool
) -> float:
    total = 0.0
    for row in range(len(m)):
        low, high = (lower[row] - m[row]) / scale, (upper[row] - m[row]) / scale
        chance = 0.0 if low == high else _chance_between(low, high, kind, True)
        total -= w[row] * (
            math.log(chance) if chance > 0 else _density(low if low > 0 else high, kind)[0]
        )
    return total
