"""The arithmetic of one leaf, and the settings that kernels need for it."""

import math
from typing import NamedTuple

import numpy as np

from ternplug.kernels import inlined
from ternplug.tree.channels import Channels
from ternplug.tree.settings import TreeSettings

_EMPTY = 1e-100  # keeps an empty leaf's 0 / 0 at 0
# A second cut seldom adds much more than the first. So the fast search looks for one only where
# the first adds this share of what the gate asks of the second.
_PROMISING = 0.4


class Rules(NamedTuple):
    """`TreeSettings` for one tree, as scalars."""

    n_outputs: int
    is_quantised: bool
    is_newton: bool  # scores weigh a leaf by its hessian, and not by its weight
    is_cosine: bool
    is_exhaustive: bool
    l2: float
    l1: float
    scored_l1: float
    max_step: float
    min_hessian: float
    min_sorted: float  # a category with a smaller hessian sorts as zero
    rows_channel: int
    min_binary_rows: float  # in that channel's units, for each branch
    min_ternary_rows: float
    min_rise: float  # of the score, for a split to be made
    score_noise: float  # a standard deviation
    gain_spread: float  # the standard deviation of what a useless cut adds to one node's terms
    score_spread: float  # the same where the score weighs leaves in its own way
    gamma: float
    price_per_node: float  # of a third branch, in units of the loss
    price_of_search: float  # added to that once, for the luck of the best of many pairs
    promising_share: float
    prefers_ternary: bool


def make_rules(
    settings: TreeSettings, channels: Channels, mean_weight: float, random_strength: float
) -> Rules:
    """`mean_weight` is that of all the rows."""
    penalty = settings.penalty
    min_hessian = penalty.min_hessian * (1 - 1e-9)  # a sum that equals the minimum may round down
    # Without counts, a quantised hessian is at least one unit for each row.
    one_row = 1.0 if channels.has_counts else channels.scales[1]
    is_unscored = np.isfinite(penalty.max_step) and not settings.l1_in_clipped_score
    is_oblivious = settings.growth == "oblivious"
    prunes = settings.gate > 0 and settings.is_newton and not settings.exhaustive
    gain_noise = channels.gain_noise
    # A score that divides by weights has the noise of one that divides by hessians, rescaled.
    mean_hessian = max(sum(channels.hessian) / channels.n_outputs / channels.n_rows, 1e-300)
    to_hessians = mean_weight / mean_hessian
    variance = sum(channels.squared_gradient) / channels.n_rows
    score_noise = float(random_strength) * math.sqrt(
        variance * (to_hessians if settings.is_newton else 1)
    )
    gain_spread = gain_noise * math.sqrt(2 / channels.n_outputs)
    return Rules(
        n_outputs=channels.n_outputs,
        is_quantised=settings.quantised,
        is_newton=settings.is_newton,
        is_cosine=settings.score.endswith("Cosine"),
        is_exhaustive=settings.exhaustive,
        l2=float(penalty.l2),
        l1=float(penalty.l1),
        scored_l1=0.0 if is_unscored else float(penalty.l1),
        max_step=float(penalty.max_step),
        min_hessian=min_hessian if min_hessian else -np.inf,
        min_sorted=min_hessian if settings.light_categories_sort_as_zero else 0.0,
        rows_channel=2 * channels.n_outputs + 1 if channels.has_counts else 1,
        # An oblivious level may divide nothing. If that scores best, the tree ends.
        min_binary_rows=-np.inf if is_oblivious else float(0.5 * one_row),
        min_ternary_rows=float((settings.min_branch_rows - 0.5) * one_row),
        min_rise=-np.inf if is_oblivious else float(settings.min_gain),
        score_noise=score_noise,
        gain_spread=gain_spread,
        score_spread=gain_spread if settings.is_newton else gain_spread / to_hessians,
        gamma=float(settings.gamma),
        price_per_node=0.5 * settings.gate * gain_noise,
        price_of_search=0.5 * settings.search_allowance * gain_noise,
        promising_share=_PROMISING if prunes else 0.0,
        prefers_ternary=settings.arity == 3,
    )


@inlined
def leaf_value(gradient: float, mass: float, rules: Rules) -> float:
    shrunk = gradient - min(max(gradient, -rules.l1), rules.l1)
    value = -shrunk / (mass + rules.l2) if mass > _EMPTY else 0.0
    return min(max(value, -rules.max_step), rules.max_step)


@inlined
def leaf_terms(gradient: float, mass: float, rules: Rules) -> tuple[float, float]:
    """Twice the fall in the objective that a leaf brings, and the squared length of its step.

    With no `l1` or clipping the first is `G² / (mass + l2)`. Scores are made of their sums.
    """
    value = leaf_value(gradient, mass, rules)
    fall = -value * (2.0 * gradient + (mass + rules.l2) * value)
    return fall - 2.0 * rules.scored_l1 * abs(value), value * value * mass


@inlined
def score_of(fall: float, squared_length: float, rules: Rules) -> float:
    return fall / np.sqrt(squared_length + _EMPTY) if rules.is_cosine else fall


@inlined
def score_less(score: float, fall: float, rules: Rules) -> float:
    """The score if the leaves brought so much less. A cosine is about the root of their fall."""
    return np.sqrt(max(score * score - fall, 0.0)) if rules.is_cosine else score - fall


@inlined
def third_branch_price(n_nodes: int, rules: Rules) -> float:
    return rules.price_of_search + n_nodes * rules.price_per_node


@inlined
def mass_channel(output: int, is_newton: bool | np.bool_, rules: Rules) -> int:
    return 2 * output + 1 if is_newton else 2 * rules.n_outputs
