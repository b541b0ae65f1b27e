"""The scores of leaves, and of the splits that make them.

A leaf with gradient sum `G` and mass `M` has the value `v = -G / (M + l2)` and two *terms*: its
score `G² / (M + l2)`, which is twice the fall in the objective, and its squared length `v² M`. The
mass is the sum of hessians for a Newton score, and else of weights. A split's L2 score is the sum
of its leaves' scores. Its cosine score is that over the root of the sum of their squared lengths.
"""

from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import inlined, subroutine
from ternplug.tree.params import EMPTY, TreeParams
from ternplug.tree.state import Record

# The rows of `Scan.terms`, which has a column for each cut. A branch has two, one for each term.
BELOW, ABOVE, MIDDLE, SCORES, ROWS_BELOW, HESSIAN_BELOW, N_TERMS = 0, 2, 4, 6, 7, 8, 9
NO_SCORE = -1e300
TIE = 1e-12  # scores within this share of each other are equal


class Constraint(NamedTuple):
    """On the values of a split's branches, along a line of segments."""

    sign: int  # +1 if they must rise, -1 if they must fall, or 0
    free_segment: int  # a branch that is just this segment may have any value; or NONE


@inlined
def beats(score: float, best: float) -> bool:
    """Scores within rounding of each other tie, and then the earlier candidate stays."""
    return score > best + TIE * abs(best)


@inlined
def leaf_value(gradient: float, mass: float, params: TreeParams) -> float:
    shrunk = gradient - min(max(gradient, -params.l1), params.l1)
    value = -shrunk / (mass + params.l2) if mass > params.min_leaf_mass else 0.0
    return min(max(value, -params.max_step), params.max_step)


@inlined
def leaf_terms(gradient: float, mass: float, params: TreeParams) -> tuple[float, float]:
    value = leaf_value(gradient, mass, params)
    score = -value * (2.0 * gradient + (mass + params.l2) * value)
    return score - 2.0 * params.scored_l1 * abs(value), value * value * mass


@inlined
def ridge_terms(gradient: float, mass: float, params: TreeParams) -> tuple[float, float]:
    """`leaf_terms` in a third of the steps, where `l2` is the only penalty."""
    value = (gradient if mass > params.min_leaf_mass else 0.0) / (mass + (params.l2 + EMPTY))
    return value * gradient, value * value * mass


@inlined
def split_score(score: float, squared_length: float, params: TreeParams) -> float:
    return cosine(score, squared_length) if params.is_cosine else score


@inlined
def cosine(score: float, squared_length: float) -> float:
    return score / np.sqrt(squared_length + EMPTY)


@inlined
def penalised(score: float, penalty: float, params: TreeParams) -> float:
    """A split's score if its leaves scored so much less. A cosine is about the root of theirs."""
    return np.sqrt(max(score * score - penalty, 0.0)) if params.is_cosine else score - penalty


@inlined
def third_branch_min_gain(
    n_nodes: int, n_rows: int, is_best_feature: bool, tree: Record, params: TreeParams
) -> float:
    """What a ternary split must gain over the best binary one, in units of the loss.

    `is_best_feature` says that both are on the same feature. `n_rows` are those of all the nodes.
    """
    allowance = params.third_branch_per_split + n_nodes * params.third_branch_per_node
    allowance += params.third_branch_in_small_nodes * np.sqrt(n_nodes / max(n_rows, 1))
    allowance += 0.0 if is_best_feature else params.third_branch_per_search
    return 0.5 * allowance * tree.gain_noise


@inlined
def scale_noise(n_nodes: int, tree: Record, params: TreeParams) -> None:
    """Set the noise on scores for splits that so many nodes share, unless it is the host's."""
    if params.relative_noise:
        spread = tree.score_spread * np.sqrt(n_nodes)
        tree.score_noise = tree.random_strength * params.relative_noise * spread


@inlined
def mass_statistic(output: int, is_newton: bool, params: TreeParams) -> int:
    return 2 * output + 1 if is_newton else 2 * params.n_outputs


@inlined
def rows_statistic(params: TreeParams) -> int:
    return 2 * params.n_outputs + 1 if params.has_counts else 1


@subroutine
def split_terms(
    sums: Floats,
    cuts: tuple[int, int, int],
    is_newton: bool,
    monotone: Constraint,
    params: TreeParams,
) -> tuple[float, float]:
    """`leaf_terms`, summed over the three branches that end at `cuts`. Equal cuts leave one empty.

    `sums` is `Scan.sums` for the nodes that share the split. Where a node's branches go against
    the constraint, those that it binds count as one.
    """
    score = length = 0.0
    for output in range(params.n_outputs):
        statistic = mass_statistic(output, is_newton, params)
        for node in range(len(sums)):
            gradient = mass = bound_gradient = bound_mass = bound_score = bound_length = 0.0
            previous, is_monotone, first = -np.inf, True, 0
            for cut in cuts:
                part = sums[node, 2 * output, cut] - gradient, sums[node, statistic, cut] - mass
                gradient, mass = sums[node, 2 * output, cut], sums[node, statistic, cut]
                branch = leaf_terms(*part, params)
                if first == cut == monotone.free_segment:
                    score, length = score + branch[0], length + branch[1]
                elif part[1] > 0:
                    value = monotone.sign * leaf_value(*part, params) if monotone.sign else 0.0
                    previous, is_monotone = value, is_monotone and value >= previous
                    bound_gradient, bound_mass = bound_gradient + part[0], bound_mass + part[1]
                    bound_score, bound_length = bound_score + branch[0], bound_length + branch[1]
                first = cut + 1
            if not is_monotone:
                bound_score, bound_length = leaf_terms(bound_gradient, bound_mass, params)
            score, length = score + bound_score, length + bound_length
    return score, length
