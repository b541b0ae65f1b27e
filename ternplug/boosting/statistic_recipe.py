"""The target statistics that the fast mode computes, given the loss."""

from functools import partial

import numpy as np

from ternplug.arrays import Floats, Mask
from ternplug.boosting.tuning import (
    LINEAR_CORRELATION,
    MAX_SHARED_STATISTICS,
    REDUNDANT_CORRELATION,
    STATISTIC_BORDERS,
)
from ternplug.data.table import Targets
from ternplug.encoding.keyed_rows import standardise
from ternplug.encoding.statistics import Count, SmoothedMean, Statistic
from ternplug.objectives.base import Objective
from ternplug.plan import TrainingPlan


def choose_statistics(plan: TrainingPlan, targets: Targets) -> tuple[Statistic, ...]:
    """Return the smoothed means that suit the plan's loss, and then a count."""
    n_outputs = len(plan.bias)
    if plan.objective.is_ranking:
        means = [SmoothedMean(_leads(targets), STATISTIC_BORDERS, "mean lead within a query")]
    elif n_outputs > 1 and targets.values.ndim == 1 and plan.link in ("softmax", "logistic"):
        means = _class_rates(plan, targets)
    else:
        means = _output_means(plan, targets)
    return *means, Count(STATISTIC_BORDERS)


def _leads(targets: Targets) -> Floats:
    """Return each row's target less its query's mean or, given pairs, its wins less its losses."""
    n_rows = len(targets.values)
    if (pairs := targets.pairs) is not None:
        won, lost = (np.bincount(rows, pairs.weights, n_rows) for rows in pairs[:2])
        return np.subtract(won, lost, dtype=np.float64)
    starts, sizes = targets.query_starts[:-1], np.diff(targets.query_starts)
    return targets.values - np.repeat(np.add.reduceat(targets.values, starts) / sizes, sizes)


def _output_means(plan: TrainingPlan, targets: Targets) -> list[SmoothedMean]:
    """Return a mean of each output's negative gradient, and perhaps a mean of the target's rank.

    For most losses the gradient is linear in the target, which is then averaged in its place. Ranks
    are added where they differ from it: a bounded gradient gives only the side of a value, and a
    long tail drowns out the bulk of the values.
    """
    objective, n_outputs = plan.objective, len(plan.bias)
    residuals = None
    if objective.is_pure:
        residuals = -objective.unweighted_derivatives(plan.whole_bias, targets).gradient
    are_many = n_outputs > (1 if plan.tree_per_output else MAX_SHARED_STATISTICS)
    means = []
    for output in range(n_outputs):
        values = targets.of_output(output).values
        residual = values if residuals is None else residuals[output]
        is_linear = (
            objective.has_plain_targets
            and _correlation(residual, values, targets.weights) > LINEAR_CORRELATION
        )
        name = "mean target" if is_linear else "mean negative gradient"
        name += f" of output {output}" if n_outputs > 1 else ""
        if is_linear:
            target, target_of = values, partial(_target_value, output)
        else:
            target = residual
            target_of = partial(_negative_gradient, objective, plan.whole_bias, output)
        means.append(
            SmoothedMean(
                target=target,
                n_borders=STATISTIC_BORDERS,
                name=name,
                output=output if are_many else None,
                target_of=target_of,
            )
        )
    if targets.values.ndim > 1 or not objective.has_plain_targets:
        return means
    distinct = np.unique(targets.values)
    if len(distinct) <= 2 and n_outputs == 1:  # The ranks of two values say what the values do.
        return means
    codes = np.unique(targets.values, return_inverse=True)[1]
    masses = np.bincount(codes, targets.weights)
    # A value's rank is the weight below it, plus half of its own, as a share of all the weight.
    ranks = (masses.cumsum() - masses / 2) / masses.sum()
    row_ranks, weights = ranks[codes], targets.weights
    if n_outputs == 1 and _correlation(row_ranks, means[0].target, weights) > REDUNDANT_CORRELATION:
        return means
    rank_of = partial(_interpolated, distinct, ranks)
    return [*means, SmoothedMean(row_ranks, STATISTIC_BORDERS, "mean rank", target_of=rank_of)]


def _target_value(output: int, targets: Targets) -> Floats:
    return targets.of_output(output).values


def _negative_gradient(objective: Objective, bias: Floats, output: int, targets: Targets) -> Floats:
    return -objective.unweighted_derivatives(bias, targets).gradient[output]


def _interpolated(known: Floats, results: Floats, targets: Targets) -> Floats:
    return np.interp(targets.values, known, results)


def _is_among(is_listed: Mask, targets: Targets) -> Mask:
    return is_listed[targets.values.astype(np.int64)]


def _correlation(first: Floats, second: Floats | Mask, weights: Floats) -> float:
    a, b = standardise(first, weights), standardise(second, weights)
    spread = np.sqrt(a.variance * b.variance) * weights.sum()
    return float(np.einsum("i,i,i", weights, a.centred, b.centred) / spread) if spread else 0.0


def _class_rates(plan: TrainingPlan, targets: Targets) -> list[SmoothedMean]:
    """Return the rate of each class, the commonest first.

    With many classes, each of those serves only some trees. The rates of random halves of the
    classes then come before them, and serve every tree.
    """
    labels = targets.values.astype(np.int64)
    masses = np.bincount(labels, targets.weights)
    present = np.argsort(-masses, kind="stable")[: np.count_nonzero(masses)].tolist()
    are_many = len(present) > MAX_SHARED_STATISTICS

    def rate(is_listed: Mask, name: str, output: int | None = None) -> SmoothedMean:
        return SmoothedMean(
            target=is_listed[labels],
            n_borders=STATISTIC_BORDERS,
            name=name,
            output=output,
            target_of=partial(_is_among, is_listed),
        )

    classes = np.arange(len(plan.bias))
    rates = [rate(classes == k, f"rate of class {k}", k if are_many else None) for k in present]
    if not are_many:
        return rates
    rng = np.random.default_rng(plan.seed % 2**64)
    shared = [
        rate(rng.permutation(len(classes)) % 2 == 0, f"rate of half {number} of the classes")
        for number in range(1, MAX_SHARED_STATISTICS + 1)
    ]
    return shared + rates
