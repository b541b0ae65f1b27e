"""CatBoost's departures from its losses as they are written, which reference mode follows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ternplug.adapter_kit import LeafMethod, LeafProblem, QuantileLeaves, Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives, Objective


def unweighted(targets: Targets) -> Targets:
    """Return the targets with a weight of 1 for every row, and no weights of queries."""
    return targets.derived(_unweighted)


def _unweighted(targets: Targets) -> Targets:
    return replace(targets, weights=np.ones(len(targets.values)), query_weights=None)


@dataclass(frozen=True)
class UnweightedLeaves(LeafMethod):
    """A leaf method that ignores the rows' weights, as CatBoost's exact leaves of one output do."""

    method: LeafMethod

    def values(self, problem: LeafProblem) -> Floats:
        return self.method.values(replace(problem, targets=unweighted(problem.targets)))


@dataclass(frozen=True)
class UnweightedLoss(Objective):
    """An objective that ignores the rows' weights, as CatBoost's survival losses do."""

    objective: Objective
    is_pure = True
    has_plain_targets = False

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self.objective.derive(margin, unweighted(targets), out, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self.objective.loss(margin, unweighted(targets), workers)


class RelativeMeanLeaves(LeafMethod):
    """RMSPE's exact leaves: the mean of the residuals `r`, weighted by `w / max(1, |r|)²`."""

    def values(self, problem: LeafProblem) -> Floats:
        residuals = problem.targets.values - problem.margin[0]
        weights = problem.targets.weights / np.maximum(1.0, np.abs(residuals)) ** 2
        sums, masses = (
            np.bincount(problem.leaf_of_row, each, problem.n_leaves)
            for each in (weights * residuals, weights)
        )
        return np.divide(sums, masses, out=np.zeros(len(sums)), where=masses > 0)[:, None]


# CatBoost's exact leaves for these losses weigh a row by its residual, although the losses weigh it
# by its target.
RELATIVE_LEAVES: Mapping[str, LeafMethod] = {
    "RMSPE": RelativeMeanLeaves(),
    "MAPE": QuantileLeaves(alpha=0.5, relative_to="residual"),
}


def rough_logarithm(values: Floats) -> Floats:
    """Return Mineiro's approximation of the natural logarithm, which CatBoost computes in float32.

    It is good to about four digits.
    """
    single = np.float32
    bits = values.astype(single).view(np.uint32)
    mantissa = (bits & 0x007FFFFF | 0x3F000000).view(single)
    power = bits.astype(single) * single(2.0**-23) - single(124.22551499)
    power = (
        power
        - single(1.498030302) * mantissa
        - single(1.72587999) / (single(0.3520887068) + mantissa)
    )
    return (single(0.69314718) * power).astype(np.float64)
