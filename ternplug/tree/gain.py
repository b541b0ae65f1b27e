"""The scores of leaves, and of the splits that make them.

A leaf with the gradient sum `G` and the mass `M` has the value `v = -G / (M + l2)` and two *terms*:

    score           G² / (M + l2), which is twice the fall in the objective
    squared length  v² M

The mass is the sum of hessians for a Newton score, and otherwise the sum of weights. A split's L2
score is `Σ score` over its leaves, and its cosine score is `Σ score / sqrt(Σ squared length)`.
"""

from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import inlined, subroutine
from ternplug.tree.params import TINY, TreeParams
from ternplug.tree.state import Record

# `Scan.terms` has a column for each cut, and these rows. A branch has two rows, its score and then
# its squared length, each summed over the nodes and the outputs.
#
# - BELOW and ABOVE are the branches on the two sides of the cut.
# - MIDDLE is the branch between the cut and a second one. The pair's score then replaces its own.
# - SCORES is the score of the binary split at the cut.
# - ROWS_BELOW and HESSIAN_BELOW measure the size of the branch below the cut.
BELOW, ABOVE, MIDDLE, SCORES, ROWS_BELOW, HESSIAN_BELOW, N_TERMS = 0, 2, 4, 6, 7, 8, 9
NO_SCORE = -1e300
TIE = 1e-12  # Scores within this share of each other count as equal.


class Constraint(NamedTuple):
    """A monotone constraint on the values of a split's branches, along a line of segments."""

    sign: int  # It is +1 if the values must rise, -1 if they must fall, and 0 if they are free.
    free_segment: int  # A branch of this segment alone may have any value. It may be NONE.


@inlined
def beats(score: float, best: float) -> bool:
    """Return whether `score` exceeds `best` by more than rounding, so that a tie keeps `best`."""
    return score > best + TIE * abs(best)


@inlined
def leaf_value(gradient: float, mass: float, params: TreeParams) -> float:
    """Return `-soft_threshold(G, l1) / (M + l2)`, clipped to `max_step`.

    A leaf whose mass is not above `min_leaf_mass` has the value 0.
    """
    shrunk = gradient - min(max(gradient, -params.l1), params.l1)
    value = -shrunk / (mass + params.l2) if mass > params.min_leaf_mass else 0.0
    return min(max(value, -params.max_step), params.max_step)


@inlined
def leaf_terms(gradient: float, mass: float, params: TreeParams) -> tuple[float, float]:
    """Return a leaf's score and squared length, under any penalty.

    With `v` its `leaf_value`, they are `-(2 G v + (M + l2) v² + 2 scored_l1 |v|)` and `v² M`.
    """
    value = leaf_value(gradient, mass, params)
    score = -value * (2.0 * gradient + (mass + params.l2) * value)
    return score - 2.0 * params.scored_l1 * abs(value), value * value * mass


@inlined
def ridge_terms(gradient: float, mass: float, params: TreeParams) -> tuple[float, float]:
    """Return `G² / (M + l2)` and `v² M`, or zeros if the mass is not above `min_leaf_mass`.

    Where `l2` is the only penalty, this is `leaf_terms` in a third of the operations.
    """
    value = (gradient if mass > params.min_leaf_mass else 0.0) / (mass + (params.l2 + TINY))
    return value * gradient, value * value * mass


@inlined
def split_score(score: float, squared_length: float, params: TreeParams) -> float:
    """Return a split's L2 or cosine score, from the sums of its leaves' two terms."""
    return cosine(score, squared_length) if params.is_cosine else score


@inlined
def cosine(score: float, squared_length: float) -> float:
    """Return `score / sqrt(squared_length)`, with a guard against a length of 0."""
    return score / np.sqrt(squared_length + TINY)


@inlined
def penalised(score: float, penalty: float, params: TreeParams) -> float:
    """Return what a split would score if the sum of its leaves' scores were `penalty` less.

    A cosine score is about the root of that sum, so it becomes `sqrt(max(score² - penalty, 0))`.
    """
    return np.sqrt(max(score * score - penalty, 0.0)) if params.is_cosine else score - penalty


@inlined
def third_branch_min_gain(
    n_nodes: int, n_rows: int, is_best_feature: bool, tree: Record, params: TreeParams
) -> float:
    """Return what a ternary split must gain over the best binary one, in units of the loss.

    For a split that `n_nodes` nodes share, with `n_rows` sampled rows between them, that is

        gain_noise / 2 * (per_split + per_node * n_nodes + in_small_nodes * sqrt(n_nodes / n_rows)
                          + per_search)

    The last term is left out if `is_best_feature`, which says that both splits use one feature.
    """
    allowance = params.third_branch_per_split + n_nodes * params.third_branch_per_node
    allowance += params.third_branch_in_small_nodes * np.sqrt(n_nodes / max(n_rows, 1))
    allowance += 0.0 if is_best_feature else params.third_branch_per_search
    return 0.5 * allowance * tree.gain_noise


@inlined
def scale_noise(n_nodes: int, tree: Record, params: TreeParams) -> None:
    """Set `tree.score_noise` for splits that `n_nodes` nodes share, unless the host's rule holds.

    It becomes `random_strength * relative_noise * score_spread * sqrt(n_nodes)`.
    """
    if params.relative_noise:
        spread = tree.score_spread * np.sqrt(n_nodes)
        tree.score_noise = tree.random_strength * params.relative_noise * spread


@inlined
def mass_statistic(output: int, is_newton: bool, params: TreeParams) -> int:
    """Return the index of the statistic that is an output's mass: its hessian, or the weight."""
    return 2 * output + 1 if is_newton else 2 * params.n_outputs


@inlined
def rows_statistic(params: TreeParams) -> int:
    """Return the index of the statistic that shows rows: the count, or else the first hessian."""
    return 2 * params.n_outputs + 1 if params.has_counts else 1


@subroutine
def split_terms(
    sums: Floats,
    cuts: tuple[int, int, int],
    is_newton: bool,
    monotone: Constraint,
    params: TreeParams,
) -> tuple[float, float]:
    """Return the two `leaf_terms`, summed over a split's branches, nodes and outputs.

    `sums (nodes, statistics, segments)` holds running sums, and `cuts` holds the last segment of
    each of three branches. Equal cuts leave a branch empty. So in a line of ten segments,
    `(2, 6, 9)` is a ternary split, `(2, 9, 9)` is a binary one, and `(9, 9, 9)` is no split.

    Where a node's branches go against the constraint, those that it binds count as one leaf.
    """
    score = length = 0.0
    for output in range(params.n_outputs):
        statistic = mass_statistic(output, is_newton, params)
        for node in range(len(sums)):
            gradient = mass = bound_gradient = bound_mass = bound_score = bound_length = 0.0
            previous, is_monotone, first = -np.inf, True, 0
            for cut in cuts:
                own_gradient = sums[node, 2 * output, cut] - gradient
                own_mass = sums[node, statistic, cut] - mass
                gradient, mass = sums[node, 2 * output, cut], sums[node, statistic, cut]
                branch = leaf_terms(own_gradient, own_mass, params)
                if first == cut == monotone.free_segment:
                    score, length = score + branch[0], length + branch[1]
                elif own_mass > 0:
                    value = (
                        monotone.sign * leaf_value(own_gradient, own_mass, params)
                        if monotone.sign
                        else 0.0
                    )
                    previous, is_monotone = value, is_monotone and value >= previous
                    bound_gradient, bound_mass = (
                        bound_gradient + own_gradient,
                        bound_mass + own_mass,
                    )
                    bound_score, bound_length = bound_score + branch[0], bound_length + branch[1]
                first = cut + 1
            if not is_monotone:
                bound_score, bound_length = leaf_terms(bound_gradient, bound_mass, params)
            score, length = score + bound_score, length + bound_length
    return score, length
