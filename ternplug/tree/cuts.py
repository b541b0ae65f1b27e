"""The best cut, and the best pair of cuts, in a line of segments.

`sums[node, statistic, j]` is a sum over the segments `0..j`, and cut `j` falls after segment `j`. A
pair of cuts makes three branches:

    segment    0   1   2  |  3   4   |  5   6
    terms      BELOW[2]   |  MIDDLE  |  ABOVE[4]

A split's score is built of sums over its leaves. The outer two branches are known from the scan for
single cuts, so a pair costs only its middle one. One cut, the *anchor*, is held still while all its
*partners* are scored in a loop that vectorises.
"""

from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.compute.kernels import inlined, subroutine
from ternplug.tree.gain import (
    ABOVE,
    BELOW,
    HESSIAN_BELOW,
    MIDDLE,
    NO_SCORE,
    ROWS_BELOW,
    SCORES,
    TIE,
    Constraint,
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
from ternplug.tree.tuning import MAX_CUTS_FOR_ALL_PAIRS, MAX_PAIR_MOVES, PAIR_GRID_CUTS


@subroutine
def score_cuts(
    sums: Floats, n_segments: int, monotone: Constraint, one_row: float, params: TreeParams,
    terms: Floats,
) -> None:  # fmt: skip
    """Fill `terms (N_TERMS, cuts)` for each single cut, from `sums (nodes, statistics, segments)`.

    `terms[SCORES, j]` is the score of the binary split at cut `j`, or `-inf` if a branch is too
    small. The last cut, `n_segments - 1`, has everything below it, so its column describes the
    nodes left whole. The MIDDLE rows are cleared.
    """
    for row in range(len(terms)):
        for cut in range(n_segments):
            terms[row, cut] = 0.0
    rows, hessian = terms[ROWS_BELOW], terms[HESSIAN_BELOW]
    for node in range(len(sums)):
        node_rows, node_hessian = sums[node, rows_statistic(params)], sums[node, 1]
        for cut in range(n_segments):
            rows[cut] += node_rows[cut]
            hessian[cut] += node_hessian[cut]
    if params.n_outputs > 1 and params.min_hessian > 0:
        _average_hessians(sums, n_segments, params, hessian)
    _add_terms(sums, NONE, 0, n_segments, params, terms[BELOW : BELOW + 2])
    _add_terms(sums, n_segments - 1, 0, n_segments, params, terms[ABOVE : ABOVE + 2])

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
    for cut in range(n_segments - 1 if monotone.sign else 0):
        _rescore_monotone(sums, (cut, cut, n_segments - 1), monotone, params, terms[SCORES, cut:])


@subroutine
def _add_terms(
    sums: Floats, anchor: int, start: int, stop: int, params: TreeParams, terms: Floats
) -> None:
    """Add to `terms (2, cuts)` those of the branch between `anchor` and each cut in `start:stop`.

    In each node and output, the branch's sums are `sums[cut] - sums[anchor]`. An anchor of NONE is
    the start of the line. Below the anchor both differences change sign. The terms do not depend on
    the sign of the gradient, so only the mass needs `abs`.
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
    """Divide `scores (cuts,)` in place by `sqrt(lengths + more_lengths + fixed_length)`."""
    for cut in range(len(scores)):
        scores[cut] = cosine(scores[cut], lengths[cut] + more_lengths[cut] + fixed_length)


@subroutine
def best_cut(scores: Floats, noise: Floats, strength: float) -> int:
    """Return the first cut whose `score + strength * noise` is within rounding of the highest.

    `scores` is `(cuts,)`, and `noise` is at least as long. Return NONE if no cut has a score.
    """
    highest = _sortable_bits(np.float64(NO_SCORE).view(np.int64))
    for cut in range(len(scores)):
        score = np.float64(scores[cut] + strength * noise[cut])
        highest = max(highest, _sortable_bits(score.view(np.int64)))
    best = np.int64(_sortable_bits(highest)).view(np.float64)
    for cut in range(len(scores) if best > NO_SCORE else 0):
        if scores[cut] + strength * noise[cut] >= best - TIE * abs(best):
            return cut
    return NONE


@inlined
def _sortable_bits(bits: np.int64) -> np.int64:
    """Turn a float's bits into an integer that sorts as the float does, or turn it back.

    A loop for the maximum of integers vectorises, and one for the maximum of floats does not.
    """
    return bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)


class Line(NamedTuple):
    """A line of segments, with `terms` as `score_cuts` left them."""

    sums: Floats
    n_segments: int
    monotone: Constraint
    min_rows: float  # Each branch of a ternary split needs this much of the `rows_statistic`.
    terms: Floats


# A pair is a score, an anchor and its partner. Either of the two cuts may be the lower one.
Pair = tuple[float, int, int]


@subroutine
def best_pair_from(line: Line, n_first_cuts: int, params: TreeParams) -> Pair:
    """Return the best of all the pairs whose lower cut is one of the first `n_first_cuts`."""
    best = NO_SCORE, 0, 0
    for cut in range(n_first_cuts):
        best = _better(best, _best_partner(line, cut, cut + 1, params))
    return best


@subroutine
def quick_pair(line: Line, params: TreeParams) -> Pair:
    """Return the best pair or nearly so, in time that is linear in the number of cuts.

    In a short line all pairs are tried. In a longer one, the search climbs from two starts: the
    best single cut, and the best pair that has one cut on an even grid.
    """
    n_cuts = line.n_segments - 1
    if n_cuts <= MAX_CUTS_FOR_ALL_PAIRS:
        return best_pair_from(line, n_cuts - 1, params)
    on_grid = NO_SCORE, 0, 0
    for point in range(PAIR_GRID_CUTS):
        cut = point * (n_cuts - 1) // (PAIR_GRID_CUTS - 1)
        on_grid = _better(on_grid, _best_partner(line, cut, 0, params))
    single = NO_SCORE, 0, _best_proper_cut(line)
    return _better(_climb(line, single, params), _climb(line, on_grid, params))


@subroutine
def _climb(line: Line, pair: Pair, params: TreeParams) -> Pair:
    """Return `pair` after moving each of its cuts in turn to its best place, while that helps."""
    for _ in range(MAX_PAIR_MOVES):
        moved = _best_partner(line, pair[2], 0, params)
        if not beats(moved[0], pair[0]):
            break
        pair = moved
    return pair


@inlined
def _better(earlier: Pair, later: Pair) -> Pair:
    """Return the pair with the higher score, or the earlier one in a tie."""
    return later if beats(later[0], earlier[0]) else earlier


@subroutine
def _best_partner(line: Line, anchor: int, start: int, params: TreeParams) -> Pair:
    """Return the best pair that `anchor` makes with a cut from `start` on.

    Its score is `NO_SCORE` if no pair is allowed. This overwrites the MIDDLE rows of `line.terms`.
    """
    sums, n_segments, monotone, min_rows, terms = line
    _score_partners(sums, n_segments, anchor, start, min_rows, params, terms)
    for cut in range(start, n_segments - 1 if monotone.sign else 0):
        cuts = min(cut, anchor), max(cut, anchor), n_segments - 1
        _rescore_monotone(sums, cuts, monotone, params, terms[MIDDLE, cut:])
    # The noise is multiplied by 0, so any finite numbers will do.
    scores, no_noise = terms[MIDDLE, start : n_segments - 1], terms[ROWS_BELOW]
    partner = start + best_cut(scores, no_noise, 0.0)
    return terms[MIDDLE, partner] if partner >= start else NO_SCORE, anchor, max(partner, 0)


@inlined
def _best_proper_cut(line: Line) -> int:
    """Return the best single cut that leaves over `line.min_rows` on each side, or else 0."""
    _, n_segments, _, min_rows, terms = line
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
    """Fill `terms[MIDDLE, start:n_segments]` with the score of each cut together with `anchor`.

    With `low` and `high` the two cuts in order, each term of the split is

        terms[BELOW, low] + the middle branch's + terms[ABOVE, high]

    A pair scores `-inf` if a branch has under `min_rows`, or under the least hessian.
    """
    start = max(start, 0)  # This tells the compiler that no index is negative.
    for cut in range(start, n_segments):
        terms[MIDDLE, cut] = terms[MIDDLE + 1, cut] = 0.0
    _add_terms(sums, anchor, start, n_segments, params, terms[MIDDLE : MIDDLE + 2])

    rows, hessian = terms[ROWS_BELOW], terms[HESSIAN_BELOW]
    row_marks = rows[anchor], rows[n_segments - 1]
    marks, min_hessian = (hessian[anchor], hessian[n_segments - 1]), params.min_hessian
    # The partner bounds the outer branch on this side, and the anchor bounds the other.
    for side in (BELOW, ABOVE):
        other = BELOW + ABOVE - side
        first, stop = (start, anchor) if side == BELOW else (anchor, n_segments)
        scores, other_score = terms[MIDDLE, first:stop], terms[other, anchor]
        outer = terms[side, first:]
        rows_below, hessian_below = rows[first:], hessian[first:]
        for cut in range(len(scores)):
            score = outer[cut] + scores[cut] + other_score
            has_rows = _parts_hold(rows_below[cut], row_marks[0], row_marks[1], min_rows)
            has_hessian = _parts_hold(hessian_below[cut], marks[0], marks[1], min_hessian)
            scores[cut] = score if has_rows & has_hessian else -np.inf
        if params.is_cosine:
            lengths, middle_lengths = terms[side + 1, first:], terms[MIDDLE + 1, first:]
            _to_cosines(scores, lengths, middle_lengths, terms[other + 1, anchor])


@inlined
def _parts_hold(one_cut: float, other_cut: float, total: float, least: float) -> bool:
    """Return whether two running sums divide `total` into three parts of at least `least` each.

    The cuts may come in either order. `min` would stop the caller's loop from vectorising.
    """
    has_first = (one_cut >= least) & (other_cut >= least)
    has_last = (total - one_cut >= least) & (total - other_cut >= least)
    return has_first & (abs(one_cut - other_cut) >= least) & has_last


@inlined
def _rescore_monotone(
    sums: Floats, cuts: tuple[int, int, int], monotone: Constraint, params: TreeParams,
    score: Floats,
) -> None:  # fmt: skip
    """Replace `score[0]` with the split's score under the constraint, unless it has no score."""
    if score[0] > NO_SCORE:
        score[0] = split_score(*split_terms(sums, cuts, params.is_newton, monotone, params), params)


@subroutine
def _average_hessians(sums: Floats, n_segments: int, params: TreeParams, hessian: Floats) -> None:
    """Turn `hessian (segments,)` from the first output's sums into the mean of all the outputs'."""
    for cut in range(n_segments):
        for node in range(len(sums)):
            for output in range(1, params.n_outputs):
                hessian[cut] += sums[node, 2 * output + 1, cut]
        hessian[cut] /= params.n_outputs
