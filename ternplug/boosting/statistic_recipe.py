"""Which target statistics the fast mode computes, given the loss."""

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.encoding.statistics import Count, SmoothedMean, Statistic, standardise
from ternplug.plan import TrainingPlan

N_BORDERS = 15  # of a statistic
MAX_SHARED_RATES = 8  # with more classes, a class's rate is offered to some trees only
_LINEAR = 1 - 1e-6  # the correlation from which one target is another on a different scale
_ALIKE = 0.9  # and that from which a second statistic would add little


def choose_statistics(plan: TrainingPlan) -> tuple[Statistic, ...]:
    means = _of_one_output(plan) if len(plan.bias) == 1 else _of_classes(plan)
    return *means, Count(N_BORDERS)


def _of_one_output(plan: TrainingPlan) -> list[SmoothedMean]:
    """What the loss asks of a row is its gradient, which for most losses is linear in the target.

    Ranks stand beside it where they differ: a bounded gradient gives only the side of a value,
    and a long tail drowns the bulk of them.
    """
    values, weights = plan.targets.values, plan.targets.weights
    descent = -plan.start_derivatives().gradient[0] if plan.objective.is_pure else values
    if _correlation(descent, values, weights) > _LINEAR:
        first = SmoothedMean(values, N_BORDERS, "mean target")
    else:
        first = SmoothedMean(descent, N_BORDERS, "mean negative gradient")
    ranks = _ranks(values, weights)
    if _correlation(ranks, first.target, weights) > _ALIKE:
        return [first]
    return [first, SmoothedMean(ranks, N_BORDERS, "mean rank")]


def _ranks(values: Floats, weights: Floats) -> Floats:
    """The share of the weight below each value, with half of its own."""
    codes = np.unique(values, return_inverse=True)[1]
    masses = np.bincount(codes, weights)
    return ((masses.cumsum() - masses / 2) / masses.sum())[codes]


def _correlation(first: Floats, second: Floats | Mask, weights: Floats) -> float:
    a, b = (standardise(each, weights)[0] for each in (first, second))
    spread = np.sqrt((weights * a * a).sum() * (weights * b * b).sum())
    return float((weights * a * b).sum() / spread) if spread else 0.0


def _of_classes(plan: TrainingPlan) -> list[SmoothedMean]:
    """Each class's rate, the commonest first. Of many, those of random halves serve every tree."""
    labels = plan.targets.values.astype(np.int64)
    masses = np.bincount(labels, plan.targets.weights)
    present = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)].tolist()
    are_many = len(present) > MAX_SHARED_RATES
    rates = [
        SmoothedMean(labels == k, N_BORDERS, f"rate of class {k}", k if are_many else None)
        for k in present
    ]
    if not are_many:
        return rates
    rng = np.random.default_rng(plan.seed % 2**64)
    halves = [rng.permutation(len(plan.bias)) % 2 == 0 for _ in range(MAX_SHARED_RATES)]
    shared = [
        SmoothedMean(half[labels], N_BORDERS, f"rate of half {number} of the classes")
        for number, half in enumerate(halves, start=1)
    ]
    return shared + rates
