"""The best cut, and the best pair of cuts, in a line of segments.

`sums[node, statistic, j]` is a sum over segments `0..j`, and cut `j` falls after segment `j`. A
split's score is built of sums over its leaves, so a pair of cuts costs only its middle branch: the
outer two are known from the scan for single cuts. Every loop over cuts vectorises.
"""

import numpy as np

from ternplug.arrays import Floats
from ternplug.kernels import inlined, subroutine
from ternplug.tree.gain import (
    ABOVE,
    BELOW,
    HESSIAN_BELOW,
    MIDDLE,
    NO_SCORE,
    ROWS_BELOW,
    SCORES,
    TIE,
    beats,
    cosine,
    leaf_terms,
    mass_statistic,
    ridge_terms,
    rows_statistic,
    split_score,
    split_terms,
)
from ternplug.tree.params import TreeParams
from ternplug.tree.state import NONE

_MAX_ALTERNATIONS = 4


@subroutine
def score_cuts(
    sums: Floats, n_segments: int, monotone: int, one_row: float, params: TreeParams, terms: Floats
) -> None:
    """Fill `terms` for each single cut. If it leaves a branch too small, it scores `-inf`."""
    for row in range(len(terms)):
        for cut in range(n_segments):
            terms[row, cut] = 0.0
    rows, hessian = terms[ROWS_BELOW], terms[HESSIAN_BELOW]
    for node in range(len(sums)):
        node_rows, node_hessian = sums[node, rows_statistic(params)], sums[node, 1]
        for cut in range(n_segments):
            rows[cut] += node_rows[cut]
            hessian[cut] += node_hessian[cut]
    before_all, first = int(np.int64(NONE)), int(np.int64(0))  # a literal would compile a copy
    _add_terms(sums, before_all, first, n_segments, params, terms[BELOW : BELOW + 2])
    _add_terms(sums, n_segments - 1, first, n_segments, params, terms[ABOVE : ABOVE + 2])

    # An oblivious level may divide nothing. If that scores best, the tree ends.
    min_rows = -np.inf if params.is_oblivious else 0.5 * one_row
    all_rows, all_hessian = rows[n_segments - 1], hessian[n_segments - 1]
    scores = terms[SCORES, :n_segments]
    for cut in range(len(scores)):
        has_rows = min(rows[cut], all_rows - rows[cut]) > min_rows
        has_hessian = min(hessian[cut], all_hessian - hessian[cut]) >= params.min_hessian
        scores[cut] = terms[BELOW, cut] + terms[ABOVE, cut] if has_rows & has_hessian else -np.inf
    if params.is_cosine:
        _to_cosines(scores, terms[BELOW + 1], terms[ABOVE + 1], 0.0)
    for cut in range(n_segments - 1 if monotone else 0):
        _rescore_monotone(sums, (cut, cut, n_segments - 1), monotone, params, terms[SCORES, cut:])


@subroutine
def _add_terms(
    sums: Floats, anchor: int, start: int, stop: int, params: TreeParams, terms: Floats
) -> None:
    """To `terms (2, cuts)` add those of each node's branch between `anchor` and each cut.

    Below the anchor both differences change sign, which only the mass minds.
    """
    scores, lengths = terms[0, start:stop], terms[1, start:stop]
    for node in range(len(sums)):
        for output in range(params.n_outputs):
            gradients = sums[node, 2 * output]
            masses = sums[node, mass_statistic(output, params.is_newton, params)]
            gradient, mass = (0.0, 0.0) if anchor == NONE else (gradients[anchor], masses[anchor])
            gradients, masses = gradients[start:], masses[start:]
            if params.is_ridge:
                for cut in range(len(scores)):
                    added = ridge_terms(gradients[cut] - gradient, abs(masses[cut] - mass), params)
                    scores[cut], lengths[cut] = scores[cut] + added[0], lengths[cut] + added[1]
            else:
                for cut in range(len(scores)):
                    added = leaf_terms(gradients[cut] - gradient, abs(masses[cut] - mass), params)
                    scores[cut], lengths[cut] = scores[cut] + added[0], lengths[cut] + added[1]


@inlined
def _to_cosines(scores: Floats, lengths: Floats, more_lengths: Floats, fixed_length: float) -> None:
    for cut in range(len(scores)):
        scores[cut] = cosine(scores[cut], lengths[cut] + more_lengths[cut] + fixed_length)


@subroutine
def best_cut(scores: Floats, noise: Floats, strength: float) -> int:
    """The first cut whose `score + strength * noise` is within rounding of the best, or NONE."""
    highest = _in_order(np.float64(NO_SCORE).view(np.int64))
    for cut in range(len(scores)):
        score = np.float64(scores[cut] + strength * noise[cut])
        highest = max(highest, _in_order(score.view(np.int64)))
    best = np.int64(_in_order(highest)).view(np.float64)
    for cut in range(len(scores) if best > NO_SCORE else 0):
        if scores[cut] + strength * noise[cut] >= best - TIE * abs(best):
            return cut
    return NONE


@inlined
def _in_order(bits: np.int64) -> np.int64:
    """A float's bits as an integer that sorts as it does, and back. Their maximum vectorises."""
    return bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)


@subroutine
def best_pair(
    sums: Floats, n_segments: int, is_first_fixed: bool, monotone: int, one_row: float,
    params: TreeParams, terms: Floats,
) -> tuple[float, int, int]:  # fmt: skip
    """The best score of two cuts, and the cuts. `terms` must be as `score_cuts` left it.

    The fast search starts from the best single cut, and moves each cut in turn to its best place.
    """
    min_rows = (params.min_branch_rows - 0.5) * one_row
    tries_all = params.is_exhaustive or is_first_fixed
    anchor = 0 if tries_all else _best_proper_cut(n_segments, min_rows, terms)
    n_tries = 1 if is_first_fixed else n_segments - 2 if tries_all else _MAX_ALTERNATIONS
    best, best_first, best_last = NO_SCORE, 0, 0
    for _ in range(n_tries):
        start = anchor + 1 if tries_all else 0
        _score_partners(sums, n_segments, anchor, start, min_rows, params, terms)
        for cut in range(start, n_segments - 1 if monotone else 0):
            cuts = min(cut, anchor), max(cut, anchor), n_segments - 1
            _rescore_monotone(sums, cuts, monotone, params, terms[SCORES, cut:])
        partner = start + best_cut(terms[SCORES, start : n_segments - 1], terms[BELOW], 0.0)
        if partner >= start and beats(terms[SCORES, partner], best):
            best = terms[SCORES, partner]
            best_first, best_last = min(anchor, partner), max(anchor, partner)
        elif not tries_all:
            break
        anchor = anchor + 1 if tries_all else partner
    return best, best_first, best_last


@inlined
def _best_proper_cut(n_segments: int, min_rows: float, terms: Floats) -> int:
    rows, chosen, best = terms[ROWS_BELOW], 0, NO_SCORE
    for cut in range(n_segments - 1):
        if (
            terms[SCORES, cut] > best
            and min(rows[cut], rows[n_segments - 1] - rows[cut]) > min_rows
        ):
            chosen, best = cut, terms[SCORES, cut]
    return chosen


@inlined
def _score_partners(
    sums: Floats, n_segments: int, anchor: int, start: int, min_rows: float, params: TreeParams,
    terms: Floats,
) -> None:  # fmt: skip
    """Score each cut from `start` on together with `anchor`."""
    start = max(start, 0)  # tells the compiler that no index is negative
    for cut in range(start, n_segments):
        terms[MIDDLE, cut] = terms[MIDDLE + 1, cut] = 0.0
    _add_terms(sums, anchor, start, n_segments, params, terms[MIDDLE : MIDDLE + 2])

    rows, hessian = terms[ROWS_BELOW], terms[HESSIAN_BELOW]
    row_marks = rows[anchor], rows[n_segments - 1]
    hessian_marks = hessian[anchor], hessian[n_segments - 1]
    for side in (BELOW, ABOVE):  # the outer branch that the partner bounds
        other = BELOW + ABOVE - side
        first, stop = (start, anchor) if side == BELOW else (anchor, n_segments)
        scores, other_score = terms[SCORES, first:stop], terms[other, anchor]
        outer, middle = terms[side, first:], terms[MIDDLE, first:]
        rows_below, hessian_below = rows[first:], hessian[first:]
        for cut in range(len(scores)):
            has_rows = _smallest_part(rows_below[cut], *row_marks) > min_rows
            has_hessian = _smallest_part(hessian_below[cut], *hessian_marks) >= params.min_hessian
            scores[cut] = (
                outer[cut] + middle[cut] + other_score if has_rows & has_hessian else -np.inf
            )
        if params.is_cosine:
            lengths = terms[side + 1, first:], terms[MIDDLE + 1, first:]
            _to_cosines(scores, *lengths, terms[other + 1, anchor])


@inlined
def _smallest_part(one_cut: float, other_cut: float, total: float) -> float:
    low, high = min(one_cut, other_cut), max(one_cut, other_cut)
    return min(min(low, high - low), total - high)


@inlined
def _rescore_monotone(
    sums: Floats, cuts: tuple[int, int, int], monotone: int, params: TreeParams, score: Floats
) -> None:
    if score[0] > NO_SCORE:
        score[0] = split_score(*split_terms(sums, cuts, params.is_newton, monotone, params), params)
