"""Which target statistics the fast mode computes, given the loss."""

from functools import partial

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.data.table import Targets
from ternplug.encoding.statistics import Count, SmoothedMean, Statistic, standardise
from ternplug.objectives.base import Objective
from ternplug.plan import TrainingPlan

N_BORDERS = 15  # of a statistic
MAX_SHARED_RATES = 8  # with more classes, a class's rate is offered to some trees only
_LINEAR = 1 - 1e-6  # the correlation from which one target is another on a different scale
_ALIKE = 0.9  # and that from which a second statistic would add little


def choose_statistics(plan: TrainingPlan, targets: Targets) -> tuple[Statistic, ...]:
    n_outputs = len(plan.bias)
    if plan.objective.is_ranking:
        means = [SmoothedMean(_leads(targets), N_BORDERS, "mean lead within a query")]
    elif n_outputs > 1 and targets.values.ndim == 1 and plan.link in ("softmax", "logistic"):
        means = _of_classes(plan, targets)
    else:
        means = _of_outputs(plan, targets)
    return *means, Count(N_BORDERS)


def _leads(targets: Targets) -> Floats:
    """Each row's target less its query's mean or, given pairs, its wins less its losses."""
    n_rows = len(targets.values)
    if (pairs := targets.pairs) is not None:
        won, lost = (np.bincount(rows, pairs.weights, n_rows) for rows in pairs[:2])
        return np.subtract(won, lost, dtype=np.float64)
    starts, sizes = targets.query_starts[:-1], np.diff(targets.query_starts)
    return targets.values - np.repeat(np.add.reduceat(targets.values, starts) / sizes, sizes)


def _of_outputs(plan: TrainingPlan, targets: Targets) -> list[SmoothedMean]:
    """What the loss asks of a row is its gradient, which for most losses is linear in the target.

    Ranks stand beside it where they differ: a bounded gradient gives only the side of a value,
    and a long tail drowns the bulk of them.
    """
    objective, n_outputs = plan.objective, len(plan.bias)
    descents = None
    if objective.is_pure:
        descents = -objective.unweighted_derivatives(plan.whole_bias, targets).gradient
    are_many = n_outputs > (1 if plan.tree_per_output else MAX_SHARED_RATES)
    means = []
    for output in range(n_outputs):
        values = targets.of_output(output).values
        descent = values if descents is None else descents[output]
        is_linear = (
            objective.has_plain_targets and _correlation(descent, values, targets.weights) > _LINEAR
        )
        name = "mean target" if is_linear else "mean negative gradient"
        name += f" of output {output}" if n_outputs > 1 else ""
        target_of = (
            partial(_value, output)
            if is_linear
            else partial(_descent, objective, plan.whole_bias, output)
        )
        own = output if are_many else None
        means.append(
            SmoothedMean(values if is_linear else descent, N_BORDERS, name, own, target_of)
        )
    if targets.values.ndim > 1 or not objective.has_plain_targets:
        return means
    distinct, codes = np.unique(targets.values, return_inverse=True)
    masses = np.bincount(codes, targets.weights)
    ranks = (masses.cumsum() - masses / 2) / masses.sum()  # the weight below, and half of its own
    if n_outputs == 1 and _correlation(ranks[codes], means[0].target, targets.weights) > _ALIKE:
        return means
    rank_of = partial(_interpolated, distinct, ranks)
    return [*means, SmoothedMean(ranks[codes], N_BORDERS, "mean rank", None, rank_of)]


def _value(output: int, targets: Targets) -> Floats:
    return targets.of_output(output).values


def _descent(objective: Objective, bias: Floats, output: int, targets: Targets) -> Floats:
    return -objective.unweighted_derivatives(bias, targets).gradient[output]


def _interpolated(known: Floats, results: Floats, targets: Targets) -> Floats:
    return np.interp(targets.values, known, results)


def _is_among(is_listed: Mask, targets: Targets) -> Mask:
    return is_listed[targets.values.astype(np.int64)]


def _correlation(first: Floats, second: Floats | Mask, weights: Floats) -> float:
    a, b = (standardise(each, weights)[0] for each in (first, second))
    spread = np.sqrt((weights * a * a).sum() * (weights * b * b).sum())
    return float((weights * a * b).sum() / spread) if spread else 0.0


def _of_classes(plan: TrainingPlan, targets: Targets) -> list[SmoothedMean]:
    """Each class's rate, the commonest first. Of many, those of random halves serve every tree."""
    labels = targets.values.astype(np.int64)
    masses = np.bincount(labels, targets.weights)
    present = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)].tolist()
    are_many = len(present) > MAX_SHARED_RATES

    def rate(is_listed: Mask, name: str, output: int | None = None) -> SmoothedMean:
        return SmoothedMean(
            is_listed[labels], N_BORDERS, name, output, partial(_is_among, is_listed)
        )

    classes = np.arange(len(plan.bias))
    rates = [rate(classes == k, f"rate of class {k}", k if are_many else None) for k in present]
    if not are_many:
        return rates
    rng = np.random.default_rng(plan.seed % 2**64)
    shared = [
        rate(rng.permutation(len(classes)) % 2 == 0, f"rate of half {number} of the classes")
        for number in range(1, MAX_SHARED_RATES + 1)
    ]
    return shared + rates
