"""Choosing among the features' candidates, and between two branches and three.

The host's score ranks candidates of one arity. The Newton gain, less the price of the leaves that
a split adds, decides between the two winners.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Ints
from ternplug.kernels import inlined, lean_kernel, merged
from ternplug.tree.layouts import DIRECTION, Nodes, assign_branches, cumulate, lay_out
from ternplug.tree.rules import Rules, score_less, score_of, third_branch_price
from ternplug.tree.search import FIRST_CUT, LAST_CUT, LAYOUT, NO_SCORE, SCORE, beats, split_terms

NO_FEATURE = -1
CHOICE = np.dtype(
    [
        ("feature", np.int64),
        ("n_branches", np.int64),
        ("score", np.float64),
        ("score_rise", np.float64),  # over the nodes left whole
        ("gain", np.float64),  # the fall in the objective
        ("net_gain", np.float64),  # less gamma for each non-empty leaf added
    ]
)
# The finalists: the best binary split, the best of a feature with no ternary one, the best ternary.
_BINARY, _ONLY_BINARY, _TERNARY, N_FINALISTS = range(4)


@lean_kernel
def choose_splits(
    candidates: Floats,
    handicaps: Floats,
    discounts: Floats,
    noise: Floats,
    shapes: Ints,
    nodes: Nodes,
    rules: Rules,
    finalists: NDArray[Any],
    branch_of_bin: Bytes,
    winners: Ints,
) -> None:
    """Fill `finalists (groups, 3)` and `branch_of_bin (groups, 3, bins)`, and name the `winners`.

    A candidate competes with its score, less `handicaps` standard deviations, plus `noise`, times
    `discounts`. Those three are `(features,)`.
    """
    standing = handicaps, discounts, noise
    spread = rules.score_spread * np.sqrt(nodes.groups.shape[1])
    for group in range(len(winners)):
        for kind in range(N_FINALISTS):
            feature = _best_feature(candidates[group], kind, *standing, spread, rules)
            finalist = finalists[group, kind]
            finalist.feature, finalist.net_gain = feature, -np.inf
            if feature != NO_FEATURE:
                candidate = candidates[group, feature, int(kind == _TERNARY)]
                table = branch_of_bin[group, kind]
                _measure(candidate, shapes[feature], nodes, group, rules, finalist, table)
        winners[group] = _decide(finalists[group], handicaps, nodes.groups.shape[1], rules)


@inlined
def _best_feature(
    candidates: Floats, kind: int, handicaps: Floats, discounts: Floats, noise: Floats,
    spread: float, rules: Rules,
) -> int:  # fmt: skip
    best_feature, best = NO_FEATURE, NO_SCORE
    for feature in range(len(candidates)):
        score = candidates[feature, int(kind == _TERNARY), SCORE]
        has_ternary = candidates[feature, 1, SCORE] > NO_SCORE
        if score <= NO_SCORE or (
            kind == _ONLY_BINARY and (has_ternary or not rules.prefers_ternary)
        ):
            continue
        if handicaps[feature]:
            score = score_less(score, handicaps[feature] * spread, rules)
        score = (score + rules.score_noise * noise[feature]) * discounts[feature]
        if beats(score, best):
            best_feature, best = feature, score
    return best_feature


@inlined
def _decide(finalists: NDArray[Any], handicaps: Floats, n_nodes: int, rules: Rules) -> int:
    ternary = finalists[_TERNARY].net_gain
    if ternary == -np.inf or finalists[_TERNARY].score_rise <= rules.min_rise:
        return _BINARY
    if rules.prefers_ternary and (ternary > 0 or rules.gamma == 0):
        return _ONLY_BINARY if finalists[_ONLY_BINARY].net_gain > ternary else _TERNARY
    handicap = handicaps[finalists[_TERNARY].feature] - handicaps[finalists[_BINARY].feature]
    price = third_branch_price(n_nodes, rules)
    price += 0.5 * handicap * rules.gain_spread * np.sqrt(n_nodes)
    return _TERNARY if ternary - price > finalists[_BINARY].net_gain else _BINARY


@merged
def _measure(
    candidate: Floats,
    shape: Ints,
    nodes: Nodes,
    group: int,
    rules: Rules,
    choice: Any,
    branch_of_bin: Bytes,
) -> None:
    """Work out a candidate's gains and the branch of each of its feature's bins."""
    layout, sums = int(candidate[LAYOUT]), nodes.sums
    n_segments, _ = lay_out(shape, layout, nodes, group, rules)
    cumulate(shape, n_segments, nodes, group, rules)
    end = n_segments - 1
    cuts, whole = (int(candidate[FIRST_CUT]), int(candidate[LAST_CUT]), end), (end, end, end)
    assign_branches(shape, layout, nodes.line, cuts[0], cuts[1], branch_of_bin)

    direction, newton = -shape[DIRECTION] if layout else shape[DIRECTION], np.bool_(True)
    unsplit_score = score_of(*split_terms(sums, whole, rules.is_newton, direction, rules), rules)
    unsplit_fall = split_terms(sums, whole, newton, direction, rules)[0]
    choice.n_branches = 2 + (cuts[1] > cuts[0])
    choice.score = candidate[SCORE]
    choice.score_rise = candidate[SCORE] - unsplit_score
    choice.gain = 0.5 * (split_terms(sums, cuts, newton, direction, rules)[0] - unsplit_fall)
    choice.net_gain = choice.gain - rules.gamma * _count_added_leaves(
        sums, cuts, nodes.scales, rules
    )


@inlined
def _count_added_leaves(
    sums: Floats, cuts: tuple[int, int, int], scales: Floats, rules: Rules
) -> int:
    half_a_row = 0.5 * scales[rules.rows_channel]
    added = 0
    for node in range(sums.shape[1] - 1):
        rows_below, n_filled = 0.0, 0
        for cut in cuts:
            n_filled += sums[rules.rows_channel, node, cut] - rows_below > half_a_row
            rows_below = sums[rules.rows_channel, node, cut]
        added += max(n_filled - 1, 0)
    return added
