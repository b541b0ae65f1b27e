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

_LEAST_RISK = 1e-150  # its square is within float64


class _Timeline(NamedTuple):
    """The rows in order of time, in runs that share the rows at risk."""

    order: Ints
    starts: Ints  # of each run, and then the end
    is_event: Mask
    weights: Floats


@dataclass(frozen=True)
class Cox(Objective):
    """The negative log partial likelihood. A margin is the logarithm of a relative hazard."""

    pools_ties: bool = True  # as Breslow does; if not, the earlier of two rows counts as earlier
    is_pure = True
    has_plain_targets = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        _derive(margin[0], *targets.derived(self._timeline), out.gradient[0], out.hessian[0])

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return _loss(margin[0], *targets.derived(self._timeline)) / targets.total_weight

    def _timeline(self, targets: Targets) -> _Timeline:
        times = np.abs(targets.values)
        order = np.argsort(times, kind="stable")
        starts_run = (np.diff(times[order], prepend=-1) > 0) | (not self.pools_ties)
        starts = np.append(np.flatnonzero(starts_run), len(order))
        return _Timeline(order, starts, targets.values[order] > 0, targets.weights[order])


@kernel
def _at_risk(m: Floats, order: Ints, starts: Ints, w: Floats) -> tuple[Floats, Floats, float]:
    """Each row's weighted hazard, their sum from each run on, and the margin whose hazard is 1."""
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
    hazards, at_risk, _ = _at_risk(m, order, starts, w)
    first = second = 0.0  # sums over the events so far, of 1 / at_risk and of its square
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
    _, at_risk, top = _at_risk(m, order, starts, w)
    total = 0.0
    for run in range(len(at_risk)):
        for place in range(starts[run], starts[run + 1]):
            if is_event[place]:
                total += w[place] * (log(at_risk[run]) + top - m[order[place]])
    return total
