"""The best binary and the best ternary split of each feature.

Nodes are searched in groups that must share a split: a level of an oblivious tree, or one node. A
score is built of sums over leaves, so a pair of cuts costs only its middle branch: the outer two
are known from the scan for binary splits.

`sums[channel, node, j]` is a sum over segments `0..j`, and node `n_nodes` is the group's total.
"""

import numpy as np

from ternplug.arrays import Floats, Ints, Mask
from ternplug.kernels import inlined, lean_kernel, merged, subroutine
from ternplug.tree.layouts import (
    BINARY,
    DIRECTION,
    FIRST_CUT_FIXED,
    TERNARY,
    Nodes,
    count_layouts,
    cumulate,
    lay_out,
)
from ternplug.tree.rules import (
    Rules,
    leaf_terms,
    leaf_value,
    mass_channel,
    score_of,
    third_branch_price,
)

# The fields of a candidate. A binary split has the same first and last cut.
SCORE, LAYOUT, FIRST_CUT, LAST_CUT = range(4)
NO_SCORE = -1e300

# The rows of the scratch `terms (7, segments)`. Each branch has two, for `leaf_terms`.
_BELOW, _ABOVE, _MIDDLE, _SCORES = 0, 2, 4, 6

_MAX_ALTERNATIONS = 4


@inlined
def beats(score: float, best: float) -> bool:
    """Scores within rounding of each other tie, and then the earlier candidate stays."""
    return score > best + 1e-12 * abs(best)


@lean_kernel
def search_features(
    features: Ints,
    shapes: Ints,
    nodes: Nodes,
    is_offered: Mask,
    allows_ternary: bool,
    rules: Rules,
    noise: Floats,
    candidates: Floats,
) -> None:
    """Fill `candidates[group, feature, branches - 2]` for some of the features.

    `is_offered` is `(groups, all features)`. `noise` holds standard normal numbers.
    """
    for feature in features:
        shape, own_noise = shapes[feature], noise[feature * 61 % (len(noise) // 2) :]
        for group in range(len(nodes.groups)):
            if is_offered[group, feature]:
                best = candidates[group, feature]
                _search_feature(shape, nodes, group, allows_ternary, rules, own_noise, best)


@merged
def _search_feature(
    shape: Ints,
    nodes: Nodes,
    group: int,
    allows_ternary: bool,
    rules: Rules,
    noise: Floats,
    best: Floats,
) -> None:
    sums, terms = nodes.sums, nodes.terms
    least_gain = rules.promising_share * third_branch_price(nodes.groups.shape[1], rules)
    is_promising, n_for_both = least_gain == 0, count_layouts(shape, np.bool_(False))
    for layout in range(count_layouts(shape, allows_ternary)):
        if layout >= n_for_both and not is_promising:
            return
        n_segments, uses = lay_out(shape, layout, nodes, group, rules)
        if n_segments < 2:
            continue
        cumulate(shape, n_segments, nodes, group, rules)
        direction = -shape[DIRECTION] if layout else shape[DIRECTION]
        _sum_outer_terms(sums, n_segments, rules, terms)
        _score_cuts(sums, n_segments, direction, rules, terms)
        if uses & BINARY:
            cut = _best_noisy_cut(terms[_SCORES, : n_segments - 1], rules, noise)
            _keep(best[0], terms[_SCORES, cut], layout, cut, cut)
            rise = terms[_BELOW, cut] + terms[_ABOVE, cut] - terms[_BELOW, n_segments - 1]
            is_promising |= 0.5 * rise > least_gain
        if allows_ternary and is_promising and uses & TERNARY and n_segments > 2:
            is_fixed = bool(uses & FIRST_CUT_FIXED)
            score, first, last = _best_pair(sums, n_segments, is_fixed, direction, rules, terms)
            _keep(best[1], score, layout, first, last)


@inlined
def _keep(candidate: Floats, score: float, layout: int, first_cut: int, last_cut: int) -> None:
    if beats(score, candidate[SCORE]):
        candidate[SCORE], candidate[LAYOUT] = score, layout
        candidate[FIRST_CUT], candidate[LAST_CUT] = first_cut, last_cut


@inlined
def _best_noisy_cut(scores: Floats, rules: Rules, noise: Floats) -> int:
    best_cut, best = 0, NO_SCORE
    for cut in range(len(scores)):
        score = scores[cut] + rules.score_noise * noise[cut]
        if beats(score, best):
            best_cut, best = cut, score
    return best_cut


@subroutine
def _sum_outer_terms(sums: Floats, n_segments: int, rules: Rules, terms: Floats) -> None:
    """For each cut, the terms of the branch below it and of the branch above, over all nodes."""
    for row in range(_MIDDLE):
        for cut in range(n_segments):
            terms[row, cut] = 0.0
    for output in range(rules.n_outputs):
        channel = mass_channel(output, rules.is_newton, rules)
        for node in range(sums.shape[1] - 1):
            all_gradient = sums[2 * output, node, n_segments - 1]
            all_mass = sums[channel, node, n_segments - 1]
            for cut in range(n_segments):
                gradient, mass = sums[2 * output, node, cut], sums[channel, node, cut]
                below = leaf_terms(gradient, mass, rules)
                above = leaf_terms(all_gradient - gradient, all_mass - mass, rules)
                terms[_BELOW, cut] += below[0]
                terms[_BELOW + 1, cut] += below[1]
                terms[_ABOVE, cut] += above[0]
                terms[_ABOVE + 1, cut] += above[1]


@subroutine
def _score_cuts(sums: Floats, n_segments: int, direction: int, rules: Rules, terms: Floats) -> None:
    """Score each binary split, or give it minus infinity if a branch is too small."""
    rows, hessian = sums[rules.rows_channel, -1], sums[1, -1]
    all_rows, all_hessian = rows[n_segments - 1], hessian[n_segments - 1]
    for cut in range(n_segments):
        fall = terms[_BELOW, cut] + terms[_ABOVE, cut]
        score = score_of(fall, terms[_BELOW + 1, cut] + terms[_ABOVE + 1, cut], rules)
        has_rows = min(rows[cut], all_rows - rows[cut]) > rules.min_binary_rows
        has_hessian = min(hessian[cut], all_hessian - hessian[cut]) >= rules.min_hessian
        terms[_SCORES, cut] = score if has_rows & has_hessian else -np.inf
    if direction:
        for cut in range(n_segments - 1):
            _rescore_monotone(sums, n_segments, cut, cut, direction, rules, terms[_SCORES, cut:])


@merged
def _best_pair(
    sums: Floats, n_segments: int, is_first_fixed: bool, direction: int, rules: Rules, terms: Floats
) -> tuple[float, int, int]:
    """The best score of two cuts, and the cuts. `terms` must hold the scores of single cuts.

    The fast search starts from the best single cut, and moves each cut in turn to its best place.
    """
    tries_all = rules.is_exhaustive or is_first_fixed
    anchor = 0 if tries_all else _best_proper_cut(sums, n_segments, rules, terms)
    n_tries = 1 if is_first_fixed else n_segments - 2 if tries_all else _MAX_ALTERNATIONS
    best, best_first, best_last = NO_SCORE, 0, 0
    for _ in range(n_tries):
        start = anchor + 1 if tries_all else 0
        _score_partners(sums, n_segments, anchor, start, direction, rules, terms)
        partner = -1
        for cut in range(start, n_segments - 1):
            if beats(terms[_SCORES, cut], best):
                partner, best = cut, terms[_SCORES, cut]
        if partner >= 0:
            best_first, best_last = min(anchor, partner), max(anchor, partner)
        elif not tries_all:
            break
        anchor = anchor + 1 if tries_all else partner
    return best, best_first, best_last


@inlined
def _best_proper_cut(sums: Floats, n_segments: int, rules: Rules, terms: Floats) -> int:
    rows = sums[rules.rows_channel, -1]
    best_cut, best = 0, NO_SCORE
    for cut in range(n_segments - 1):
        fewest = min(rows[cut], rows[n_segments - 1] - rows[cut])
        if terms[_SCORES, cut] > best and fewest > rules.min_ternary_rows:
            best_cut, best = cut, terms[_SCORES, cut]
    return best_cut


@subroutine
def _score_partners(
    sums: Floats, n_segments: int, anchor: int, start: int, direction: int, rules: Rules,
    terms: Floats,
) -> None:  # fmt: skip
    """Score each cut from `start` on together with `anchor`."""
    start = max(start, 0)  # tells the compiler that no index is negative
    for cut in range(start, n_segments):
        terms[_MIDDLE, cut] = terms[_MIDDLE + 1, cut] = 0.0
    for output in range(rules.n_outputs):
        channel = mass_channel(output, rules.is_newton, rules)
        for node in range(sums.shape[1] - 1):
            anchor_gradient, anchor_mass = (
                sums[2 * output, node, anchor],
                sums[channel, node, anchor],
            )
            for cut in range(start, n_segments):
                # Below the anchor both differences change sign, which only the mass minds.
                gradient = sums[2 * output, node, cut] - anchor_gradient
                middle = leaf_terms(gradient, abs(sums[channel, node, cut] - anchor_mass), rules)
                terms[_MIDDLE, cut] += middle[0]
                terms[_MIDDLE + 1, cut] += middle[1]

    rows, hessian = sums[rules.rows_channel, -1], sums[1, -1]
    row_marks = rows[anchor], rows[n_segments - 1]
    hessian_marks = hessian[anchor], hessian[n_segments - 1]
    for side in (_BELOW, _ABOVE):  # the outer branch that the partner bounds
        other = _BELOW + _ABOVE - side
        other_fall, other_length = terms[other, anchor], terms[other + 1, anchor]
        first, stop = (start, anchor) if side == _BELOW else (anchor, n_segments)
        for cut in range(max(first, 0), stop):
            fall = terms[side, cut] + terms[_MIDDLE, cut] + other_fall
            length = terms[side + 1, cut] + terms[_MIDDLE + 1, cut] + other_length
            has_rows = _smallest_part(rows[cut], *row_marks) > rules.min_ternary_rows
            has_hessian = _smallest_part(hessian[cut], *hessian_marks) >= rules.min_hessian
            score = score_of(fall, length, rules)
            terms[_SCORES, cut] = score if has_rows & has_hessian else -np.inf
    if direction:
        for cut in range(start, n_segments - 1):
            low, high = min(cut, anchor), max(cut, anchor)
            _rescore_monotone(sums, n_segments, low, high, direction, rules, terms[_SCORES, cut:])


@inlined
def _smallest_part(one_cut: float, other_cut: float, total: float) -> float:
    low, high = min(one_cut, other_cut), max(one_cut, other_cut)
    return min(min(low, high - low), total - high)


@inlined
def _rescore_monotone(
    sums: Floats, n_segments: int, first_cut: int, last_cut: int, direction: int, rules: Rules,
    score: Floats,
) -> None:  # fmt: skip
    if score[0] > NO_SCORE:
        cuts = first_cut, last_cut, n_segments - 1
        score[0] = score_of(*split_terms(sums, cuts, rules.is_newton, direction, rules), rules)


@subroutine
def split_terms(
    sums: Floats,
    cuts: tuple[int, int, int],
    is_newton: bool | np.bool_,
    direction: int,
    rules: Rules,
) -> tuple[float, float]:
    """`leaf_terms`, summed over the three branches that end at `cuts`. Equal cuts leave one empty.

    A node whose branches go against a monotone `direction` counts as not split.
    """
    fall = length = 0.0
    for output in range(rules.n_outputs):
        channel = mass_channel(output, is_newton, rules)
        for node in range(sums.shape[1] - 1):
            gradient = mass = node_fall = node_length = 0.0
            previous, is_monotone = -np.inf, True
            for cut in cuts:
                part = sums[2 * output, node, cut] - gradient, sums[channel, node, cut] - mass
                gradient, mass = sums[2 * output, node, cut], sums[channel, node, cut]
                if part[1] > 0:
                    value = direction * leaf_value(*part, rules)
                    previous, is_monotone = value, is_monotone and value >= previous
                    branch = leaf_terms(*part, rules)
                    node_fall, node_length = node_fall + branch[0], node_length + branch[1]
            if not is_monotone:
                node_fall, node_length = leaf_terms(gradient, mass, rules)
            fall, length = fall + node_fall, length + node_length
    return fall, length
