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
# Both hosts limit the derivatives to these values.
_MAX_SLOPE, _MIN_HESSIAN = 15.0, 1e-16
# The standardised noise is clipped to this size, whose exponential is still within float64.
_MAX_NOISE = 500.0


@dataclass(frozen=True)
class FailureTime(Objective):
    """The negative log likelihood of the logarithms of the bounds.

    Let the noise have the density `f` and the distribution function `F`, and let a bound `t` be
    standardised as `u = (log t - m) / scale`. The likelihood `L` is `f(u)` for an observed time,
    and `F(u_upper) - F(u_lower)` for a censored one. With primes for derivatives by a shift of `u`,

        loss = -log L
        g = (log L)' / scale
        h = -(log L)'' / scale²

    As in the hosts, `g` is clipped to ±15, and `h` to between 1e-16 and 15.
    """

    distribution: str
    scale: float
    # The hosts subtract two probabilities near 1, which leaves only rounding error where a time is
    # far beyond its margin. Without an exact tail, the derivatives do the same.
    has_exact_tail: bool = True
    logarithm: Callable[[Floats], Floats] = np.log
    is_pure = is_by_row = True
    has_plain_targets = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self._run(_derive, margin, targets, workers, out.gradient[0], out.hessian[0])

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return sum(self._run(_loss, margin, targets, workers)) / targets.total_weight

    def start(self, targets: Targets) -> Floats:
        """Return the weighted mean logarithm of the closed ends.

        With censoring, the best constant would lie beyond most of the events.
        """
        bounds = targets.derived(self._log_bounds)
        is_closed = np.isfinite(bounds)
        weights = targets.weights * is_closed
        return np.array([(weights * np.where(is_closed, bounds, 0)).sum() / (weights.sum() or 1.0)])

    def _log_bounds(self, targets: Targets) -> Floats:
        """Return the logarithms `(2, rows)` of the bounds, with infinities for the open ends."""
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
        """Call a kernel on each block of rows, with any `results` for it to write into."""
        m, w = margin[0], targets.weights
        lower, upper = targets.derived(self._log_bounds)
        kind = DISTRIBUTIONS.index(self.distribution)
        scale, is_exact = float(self.scale), self.has_exact_tail

        def run_block(rows: slice) -> float:
            out = [each[rows] for each in results]
            return function(m[rows], lower[rows], upper[rows], w[rows], *out, kind, scale, is_exact)

        return workers.over_rows(run_block, margin.shape[1])


def closed_bounds(targets: Targets) -> Floats:
    """Return the lower and upper bounds `(2, rows)`, with 0 and infinity for the open ends."""
    lower, upper = targets.values.T
    return np.array([lower.clip(min=0), np.where(upper < 0, np.inf, upper)])


@inlined
def _log_density(u: float, kind: int) -> tuple[float, float, float]:
    """Return `log f(u)`, and its first and second derivative.

    normal      f(u) = e^(-u² / 2) / sqrt(2π)
    logistic    f(u) = e^u / (1 + e^u)²
    extreme     f(u) = e^(u - e^u)
    """
    u = min(max(u, -_MAX_NOISE), _MAX_NOISE)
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
    """Return `F(u)`. If `is_exact`, a tiny probability keeps its precision."""
    if kind == _NORMAL:
        scaled = u / math.sqrt(2.0)
        return 0.5 * (math.erfc(-scaled) if is_exact else 1.0 + math.erf(scaled))
    odds = math.exp(min(u, _MAX_NOISE))
    if kind == _LOGISTIC:
        return odds / (1.0 + odds)
    return -math.expm1(-odds) if is_exact else 1.0 - math.exp(-odds)


@inlined
def _chance_between(low: float, high: float, kind: int, is_exact: bool) -> float:
    """Return `F(high) - F(low)`. If `is_exact`, the upper tail is measured from above."""
    if is_exact and low > 0:
        if kind != _EXTREME:  # The other distributions are symmetric.
            return _chance_below(-low, kind, True) - _chance_below(-high, kind, True)
        return math.exp(-math.exp(min(low, _MAX_NOISE))) - math.exp(
            -math.exp(min(high, _MAX_NOISE))
        )
    return _chance_below(high, kind, is_exact) - _chance_below(low, kind, is_exact)


@inlined
def _density_and_slope(u: float, kind: int) -> tuple[float, float]:
    """Return `f(u)` and `f'(u)`, which are 0 at an open end."""
    if math.isinf(u):
        return 0.0, 0.0
    logarithm, slope, _ = _log_density(u, kind)
    return math.exp(logarithm), math.exp(logarithm) * slope


@lean_kernel
def _derive(
    m: Floats, lower: Floats, upper: Floats, w: Floats, g: Floats, h: Floats, kind: int,
    scale: float, is_exact: bool,
) -> float:  # fmt: skip
    """Write the weighted and clipped `g` and `h` of `FailureTime`.

    All arrays are `(rows,)`, and `lower` and `upper` are logarithms. For a censored row,

        slope = (log L)' = (f(high) - f(low)) / L
        curvature = (log L)'' = (f'(high) - f'(low)) / L - slope²

    It returns 0 only to have the same type of result as `_loss`.
    """
    for row in range(len(m)):
        low, high = (lower[row] - m[row]) / scale, (upper[row] - m[row]) / scale
        chance = 0.0 if low == high else _chance_between(low, high, kind, is_exact)
        if chance > 0:
            at_low, at_high = _density_and_slope(low, kind), _density_and_slope(high, kind)
            slope = (at_high[0] - at_low[0]) / chance
            curvature = (at_high[1] - at_low[1]) / chance - slope * slope
        else:
            # The time was observed, or the interval is so remote that its nearer end stands for it.
            nearer = low if low > 0 else high
            _, slope, curvature = _log_density(
                nearer * (1 if is_exact or low == high else _MAX_NOISE), kind
            )
        g[row] = w[row] * min(max(slope / scale, -_MAX_SLOPE), _MAX_SLOPE)
        h[row] = w[row] * min(max(-curvature / scale**2, _MIN_HESSIAN), _MAX_SLOPE)
    return 0.0


@lean_kernel
def _loss(
    m: Floats, lower: Floats, upper: Floats, w: Floats, kind: int, scale: float, _is_exact: bool
) -> float:
    """Return `-Σ w log L`, always with the exact tail. The arrays are those of `_derive`.

    If an interval is so remote that `L` rounds to 0, the density at its nearer end is used.
    """
    total = 0.0
    for row in range(len(m)):
        low, high = (lower[row] - m[row]) / scale, (upper[row] - m[row]) / scale
        chance = 0.0 if low == high else _chance_between(low, high, kind, True)
        total -= w[row] * (
            math.log(chance) if chance > 0 else _log_density(low if low > 0 else high, kind)[0]
        )
    return total
