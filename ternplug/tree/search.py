"""Finding splits from histograms. Nothing here reads a row.

Each feature has a best binary and a best ternary candidate. The host's score ranks the candidates
of one arity, and the Newton gain then decides between the best of the two arities.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Bytes, Floats, Indices, Ints, Mask
from ternplug.compute.kernels import inlined, subroutine
from ternplug.tree.cuts import Line, Pair, best_cut, best_pair_from, quick_pair, score_cuts
from ternplug.tree.gain import (
    ABOVE,
    BELOW,
    NO_SCORE,
    SCORES,
    Constraint,
    beats,
    penalised,
    rows_statistic,
    split_score,
    split_terms,
    third_branch_min_gain,
)
from ternplug.tree.layouts import (
    BINARY,
    FIRST_CUT_FIXED,
    TERNARY,
    assign_branches,
    count_layouts,
    cumulate,
    is_repeat,
    lay_out,
)
from ternplug.tree.params import TreeParams
from ternplug.tree.state import NONE, Record, Records, Scan
from ternplug.tree.tuning import MIN_FIRST_CUT_GAIN_SHARE, MIN_QUICK_PAIR_GAIN_SHARE


class SearchNodes(NamedTuple):
    """The nodes of one search, which must share a split.

    Their histograms are `histograms[slots]`, and together they hold `n_rows` sampled rows. `noise`
    holds standard normal numbers: its first half is for cuts, and its second for features.
    """

    histograms: NDArray[Any]  # (slots, packs, bins of all features)
    slots: Ints  # (nodes,)
    units: Floats  # (statistics,)
    scales: Records  # (outputs,) of SCALE
    noise: Floats
    n_rows: int


@subroutine
def find_candidates(
    searched: SearchNodes, feature: Record, noise: Floats, tree: Record, params: TreeParams,
    scan: Scan, best: Records,
) -> None:  # fmt: skip
    """Fill `best (2,)` with a feature's best binary and best ternary CANDIDATE, over its layouts.

    A candidate that does not exist has `NO_SCORE`. `noise (cuts,)` sways the choice of a single cut
    within a layout, but the score that is kept has no noise in it.

    The fast search with a Newton score looks for pairs of cuts only once a single cut has gained a
    share of what a third branch must gain.
    """
    histograms, slots, units = searched.histograms, searched.slots, searched.units
    sums, terms, kept = scan.sums[: len(slots)], scan.terms, scan.line[2]
    best[0].score = best[1].score = NO_SCORE
    allows_ternary = tree.n_ternary < params.max_ternary
    min_gain_if_best = third_branch_min_gain(len(slots), searched.n_rows, True, tree, params)
    min_gain = third_branch_min_gain(len(slots), searched.n_rows, False, tree, params)
    is_promising = min_gain_if_best == 0 or params.is_exhaustive or not params.is_newton
    for layout in range(count_layouts(feature, allows_ternary)):
        if layout >= count_layouts(feature, False) and not is_promising:
            break
        if is_repeat(feature, layout, histograms, slots):
            continue
        n_segments, uses = lay_out(feature, layout, histograms, slots, units, params, scan)
        n_segments = cumulate(feature, n_segments, histograms, slots, units, params, scan)
        is_fixed = uses & FIRST_CUT_FIXED > 0
        # A layout that sets a group apart is of no use if that group is empty.
        if n_segments < 2 or (is_fixed and kept[0] > 0):
            continue
        monotone = _constraint(feature, layout, kept[:n_segments])
        score_cuts(sums, n_segments, monotone, tree.one_row, params, terms)
        cut = best_cut(terms[SCORES, : n_segments - 1], noise, tree.score_noise)
        if uses & BINARY and cut >= 0:
            _keep_if_better(best[0], terms[SCORES, cut], layout, kept[cut], kept[cut])
            added = terms[BELOW, cut] + terms[ABOVE, cut] - terms[BELOW, n_segments - 1]
            is_promising |= 0.5 * added > MIN_FIRST_CUT_GAIN_SHARE * min_gain_if_best
        if allows_ternary and is_promising and uses & TERNARY and n_segments > 2:
            min_rows = (params.min_branch_rows - 0.5) * tree.one_row
            line = Line(sums, n_segments, monotone, min_rows, terms)
            score, one, other = _find_pair(line, is_fixed, cut, min_gain, params)
            _keep_if_better(best[1], score, layout, kept[min(one, other)], kept[max(one, other)])


@inlined
def _constraint(feature: Record, layout: int, kept: Indices) -> Constraint:
    """Return a feature's constraint along the `kept (segments,)` of a layout.

    Layout 1 descends, which reverses the sign. A missing bin at either end is the free segment. If
    it is the last, `kept[-2]` is moved up to it, so that empty bins between go with the numbers.
    """
    free = 0 if kept[0] == feature.missing_bin else NONE
    if kept[-1] == feature.missing_bin:
        free, kept[-2] = len(kept) - 1, feature.missing_bin - 1
    return Constraint(-feature.monotone if layout else feature.monotone, free)


@inlined
def _find_pair(
    line: Line, is_fixed: bool, single: int, min_gain: float, params: TreeParams
) -> Pair:
    """Return the pair of cuts for a line's ternary candidate.

    If the first cut `is_fixed`, all its partners are tried. Otherwise the fast search takes the
    `quick_pair`. The exhaustive search tries every pair, unless what the quick one gains over the
    best `single` cut falls far short of `min_gain`.
    """
    if not (is_fixed or (params.is_exhaustive and min_gain == 0)):
        pair, last = quick_pair(line, params), line.n_segments - 1
        if not params.is_exhaustive:
            return pair
        three = min(pair[1], pair[2]), max(pair[1], pair[2]), last
        gain = split_terms(line.sums, three, True, line.monotone, params)[0]
        gain -= split_terms(line.sums, (single, last, last), True, line.monotone, params)[0]
        if single >= 0 and 0.5 * gain < MIN_QUICK_PAIR_GAIN_SHARE * min_gain:
            return pair
    return best_pair_from(line, 1 if is_fixed else line.n_segments - 2, params)


@inlined
def _keep_if_better(
    candidate: Record, score: float, layout: int, first_cut: int, last_cut: int
) -> None:
    """Overwrite `candidate` with these cuts if their score beats its own."""
    if beats(score, candidate.score):
        candidate.score, candidate.layout = score, layout
        candidate.first_cut, candidate.last_cut = first_cut, last_cut


@subroutine
def select_split(
    searched: SearchNodes, features: Records, candidates: Records, is_allowed: Mask, tree: Record,
    params: TreeParams, scan: Scan, splits: Records, branches: Bytes,
) -> None:  # fmt: skip
    """Choose a search's split from the `candidates (features, 2)` of the features it may use.

    This fills `splits (2,)` and `branches (2, bins)` with the best split, and then with the best
    binary one. The two are the same unless a ternary split wins. If there is no split, its feature
    is NONE.
    """
    ternary, binary = splits[0], splits[1]
    is_ternary = False
    # Turn 0 measures the best binary split, and turn 1 the best ternary one. If that loses, turn 2
    # tries the ternary split of the binary one's feature, of which less gain is asked.
    for turn in range(3):
        place, arity = (1, 2) if turn == 0 else (0, 3)
        if turn < 2:
            index = _best_feature(searched, features, candidates, is_allowed, arity, tree, params)
        elif is_ternary or params.prefers_ternary or binary.feature in (NONE, ternary.feature):
            break
        else:
            index = binary.feature if candidates[binary.feature, 1].score > NO_SCORE else NONE
        split = splits[place]
        split.feature, split.net_gain = index, -np.inf
        if index != NONE:
            candidate = candidates[index, arity - 2]
            _measure(searched, features[index], candidate, params, scan, split, branches[place])
            is_ternary = turn > 0 and _is_ternary_better(
                searched, features, candidates, splits, tree, params
            )
    if not is_ternary:
        splits[0] = splits[1]
        for entry in range(0 if binary.feature == NONE else features[binary.feature].n_bins):
            branches[0, entry] = branches[1, entry]


@inlined
def _is_ternary_better(
    searched: SearchNodes, features: Records, candidates: Records, splits: Records, tree: Record,
    params: TreeParams,
) -> bool:  # fmt: skip
    """Return whether the ternary `splits[0]` is to be taken over the binary `splits[1]`.

    Its net gain must be higher by more than `third_branch_min_gain`, plus the difference between
    the two features' penalties. At an arity of 3, a ternary split that pays gamma is preferred.
    """
    n_nodes, ternary, binary = len(searched.slots), splits[0], splits[1]
    gains = ternary.score_gain > params.min_gain
    if not gains or binary.feature == NONE:
        return gains
    if params.prefers_ternary and (ternary.net_gain > 0 or params.gamma == 0):
        # It loses only to a better binary split on a feature that has no ternary one.
        has_ternary = candidates[binary.feature, 1].score > NO_SCORE
        return has_ternary or binary.net_gain <= ternary.net_gain
    is_best = ternary.feature == binary.feature
    min_gain = third_branch_min_gain(n_nodes, searched.n_rows, is_best, tree, params)
    penalty = features[ternary.feature].penalty - features[binary.feature].penalty
    min_gain += 0.5 * penalty * tree.gain_spread * np.sqrt(n_nodes)
    return ternary.net_gain - min_gain > binary.net_gain


@subroutine
def _best_feature(
    searched: SearchNodes, features: Records, candidates: Records, is_allowed: Mask, arity: int,
    tree: Record, params: TreeParams,
) -> int:  # fmt: skip
    """Return the allowed feature whose candidate of this arity ranks highest, or NONE."""
    chosen, best = NONE, NO_SCORE
    for index in range(len(features)):
        if is_allowed[index]:
            own = candidates[index, arity - 2].score
            score = ranked_score(searched, own, features[index], index, tree, params)
            if beats(score, best):
                chosen, best = index, score
    return chosen


@inlined
def ranked_score(
    searched: SearchNodes,
    score: float,
    feature: Record,
    index: int,
    tree: Record,
    params: TreeParams,
) -> float:
    """Return the score by which feature `index` is ranked, or `-inf` if it has no candidate.

    With `z` the feature's normal number in this search, that is

        (penalised(score, penalty * score_spread * sqrt(nodes)) + score_noise * z) * next_discount
    """
    if not score > NO_SCORE:
        return -np.inf
    if feature.penalty:
        spread = tree.score_spread * np.sqrt(len(searched.slots))
        score = penalised(score, feature.penalty * spread, params)
    noise = searched.noise[len(searched.noise) // 2 + index]
    return (score + tree.score_noise * noise) * feature.next_discount


@subroutine
def _measure(
    searched: SearchNodes, feature: Record, candidate: Record, params: TreeParams, scan: Scan,
    split: Record, branch_of_bin: Bytes,
) -> None:  # fmt: skip
    """Turn a candidate into a split: fill `branch_of_bin (bins,)`, and the scores in `split`.

    This also sets `split.n_branches`, and overwrites `scan`.
    """
    histograms, slots, units = searched.histograms, searched.slots, searched.units
    lay_out(feature, candidate.layout, histograms, slots, units, params, scan)
    assign_branches(feature, candidate, scan.line, branch_of_bin)
    first_cut, last_cut, segments = candidate.first_cut, candidate.last_cut, scan.line[1]
    split.n_branches = 2 + (last_cut > first_cut)
    for position in range(feature.n_bins):  # Each branch becomes one segment.
        segment = segments[position]
        segments[position] = int(segment > first_cut) + (segment > last_cut > first_cut)
    last = cumulate(feature, split.n_branches, histograms, slots, units, params, scan) - 1
    free = last if feature.missing_bin == last_cut + 1 else NONE
    free = 0 if feature.missing_bin == first_cut == 0 else free
    monotone = Constraint(-feature.monotone if candidate.layout else feature.monotone, free)
    split.score = candidate.score
    _measure_gains(scan.sums[: len(slots)], last, monotone, units, params, split)


@subroutine
def _measure_gains(
    sums: Floats, last: int, monotone: Constraint, units: Floats, params: TreeParams, split: Record
) -> None:
    """Fill in a split's gains, from running `sums` whose segments `0..last` are its branches.

    score_gain = its score - the score of the nodes left whole
    gain       = (Σ Newton scores of its leaves - Σ Newton scores of the whole nodes) / 2
    net_gain   = gain - gamma * the number of non-empty leaves that it adds
    """
    cuts, whole = (0, min(1, last), last), (last, last, last)
    numerator, length = split_terms(sums, whole, params.is_newton, monotone, params)
    split.score_gain = split.score - split_score(numerator, length, params)
    before = split_terms(sums, whole, True, monotone, params)[0]
    split.gain = 0.5 * (split_terms(sums, cuts, True, monotone, params)[0] - before)

    statistic, n_added = rows_statistic(params), 0
    for node in range(len(sums)):
        rows_below, n_filled = 0.0, 0
        for cut in cuts:
            n_filled += sums[node, statistic, cut] - rows_below > 0.5 * units[statistic]
            rows_below = sums[node, statistic, cut]
        n_added += max(n_filled - 1, 0)
    split.net_gain = split.gain - params.gamma * n_added
