"""Cox's proportional hazards. A target is a time, which is negative if the row was censored."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Ints, Mask
from ternplug.compute.kernels import kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.elementary import exp, log

# This guards against an empty risk set, and its square is still within float64.
_LEAST_RISK = 1e-150


class _RiskSets(NamedTuple):
    """The rows in order of time, cut into runs whose rows have the same risk set.

    `starts` holds the first place of each run, and then the end of the last. Like `order`,
    `is_event` and `weights` are indexed by place, and not by row.
    """

    order: Ints
    starts: Ints
    is_event: Mask
    weights: Floats


@dataclass(frozen=True)
class Cox(Objective):
    """The negative log partial likelihood. A margin is the logarithm of a relative hazard.

    Let `r = w e^m` be a row's weighted hazard, and `R` the sum of `r` over its risk set: the rows
    whose time is not earlier. Let `d` be `w` for an event, and 0 for a censored row. Then

        loss = Σ d (log R - m) / Σ w
        g = r A - d
        h = r A - r² B

    where `A = Σ d / R` and `B = Σ d / R²` run over the rows whose risk sets hold this row.
    """

    # Rows with equal times share a risk set, as in Breslow's method. Otherwise the row that is
    # given first counts as the earlier one.
    pools_ties: bool = True
    is_pure = True
    has_plain_targets = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        order, starts, is_event, weights = targets.derived(self._risk_sets)
        _derive(margin[0], order, starts, is_event, weights, out.gradient[0], out.hessian[0])

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        order, starts, is_event, weights = targets.derived(self._risk_sets)
        return _loss(margin[0], order, starts, is_event, weights) / targets.total_weight

    def _risk_sets(self, targets: Targets) -> _RiskSets:
        times = np.abs(targets.values)
        order = np.argsort(times, kind="stable")
        starts_run = (np.diff(times[order], prepend=-1) > 0) | (not self.pools_ties)
        starts = np.append(np.flatnonzero(starts_run), len(order))
        return _RiskSets(order, starts, targets.values[order] > 0, targets.weights[order])


@kernel
def _at_risk(m: Floats, order: Ints, starts: Ints, w: Floats) -> tuple[Floats, Floats, float]:
    """Return the hazards `r (places,)`, each run's `R (runs,)`, and the highest margin `top`.

    `r = w e^(m - top)` is relative to the highest margin, so that it cannot overflow. `R` is the
    sum of `r` from the run's first place on. `m` is `(rows,)`, and the other arrays are those of
    `_RiskSets`.
    """
    hazards, at_risk, top = np.empty(len(order)), np.empty(len(starts) - 1), -np.inf
    for place in range(len(order)):
        hazards[place] = m[order[place]]
        top = max(top, hazards[place])
    for place in range(len(order)):
        hazards[place] = w[place] * exp(hazards[place] - top)
    total = _LEAST_RISK
    for run in range(len(at_risk) - 1, -1, -1):
        for place in range(starts[run], starts[run + 1]):
            total += hazards[place]
        at_risk[run] = total
    return hazards, at_risk, top


@kernel
def _derive(
    m: Floats, order: Ints, starts: Ints, is_event: Mask, w: Floats, g: Floats, h: Floats
) -> None:
    """Write `g = r A - d` and `h = max(r A - r² B, 0)`, in the notation of `Cox`.

    `m`, `g` and `h` are `(rows,)`, and the other arrays are those of `_RiskSets`.
    """
    hazards, at_risk, _ = _at_risk(m, order, starts, w)
    # These sums over the events so far are `A` and `B`.
    first = second = 0.0
    for run in range(len(at_risk)):
        events = 0.0
        for place in range(starts[run], starts[run + 1]):
            events += w[place] * is_event[place]
        first += events / at_risk[run]
        second += events / at_risk[run] ** 2
        for place in range(starts[run], starts[run + 1]):
            expected = hazards[place] * first
            g[order[place]] = expected - w[place] * is_event[place]
            h[order[place]] = max(expected - hazards[place] ** 2 * second, 0.0)


@kernel
def _loss(m: Floats, order: Ints, starts: Ints, is_event: Mask, w: Floats) -> float:
    """Return `Σ w (log R - m)` over the events. The arrays are those of `_derive`."""
    _, at_risk, top = _at_risk(m, order, starts, w)
    total = 0.0
    for run in range(len(at_risk)):
        for place in range(starts[run], starts[run + 1]):
            if is_event[place]:
                total += w[place] * (log(at_risk[run]) + top - m[order[place]])
    return total
