"""Screening, a quick estimate of each feature's best cut, so that only the best are searched.

The estimate is the search's own binary score, in float32 and in one pass over quantised sums. For a
search among sets, and under a monotone constraint, it is an upper bound. Noise on scores may pick
another cut here than in the search, but from the same distribution.

`Scan.screen_sums` holds the quantised sum on one side of each cut. `Scan.screen_terms` holds
each cut's score in its first row, and its squared length in its second.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Ints, Mask, Numbers
from ternplug.compute.kernels import inlined, subroutine
from ternplug.compute.vectors import prefix_sums
from ternplug.encoding.features import Kind
from ternplug.tree.gain import NO_SCORE, cosine, third_branch_min_gain
from ternplug.tree.gradients import LOW_HALF
from ternplug.tree.params import TreeParams
from ternplug.tree.search import SearchNodes, ranked_score
from ternplug.tree.state import Record, Records, Sample, Scan
from ternplug.tree.tuning import (
    MIN_FIRST_CUT_GAIN_SHARE,
    SCREEN_CHANCE_GAIN,
    SCREEN_NOISE_SHIFT,
    SCREEN_SHARE_OF_BEST_GAIN,
    SCREEN_VECTOR_CUTS,
)

_ORDERED, _ONE_HOT, _SETS, _GROUPED = (int(kind) for kind in Kind)
_ROUNDING = 1e-5  # A score loses less than this share to float32.


@inlined
def scale_for_screening(sample: Sample, tree: Record, params: TreeParams) -> None:
    """Fill `sample.scales`, once the tree's units and its noise are known."""
    for output in range(params.n_outputs):
        own = sample.scales[output]
        per_gradient, per_hessian = 1 / sample.units[2 * output], 1 / sample.units[2 * output + 1]
        own.score = min(per_hessian / per_gradient**2 / (tree.gain_noise + 1e-300), 1e9)
        own.l1, own.l2 = params.l1 * per_gradient, params.l2 * per_hessian + 1e-9
        least = np.ceil(min(max(params.min_hessian * per_hessian, 1), 2e9))
        own.min_hessian = 0 if params.is_oblivious else int(least)


@subroutine
def estimate_best_cut(
    searched: SearchNodes, feature: Record, noise: Floats, tree: Record, params: TreeParams,
    scan: Scan, result: Record,
) -> None:  # fmt: skip
    """Fill the ESTIMATE `result` for one feature, using `scan` as scratch.

    Its score is that of the cut which is best once `noise (cuts,)` is added, or `-inf` if no cut
    scores above 0. Its gain is the most that any one cut gains:

        (max over cuts of Σ (S_below + S_above) - Σ S_whole) / 2,   S = G² / (H + l2)

    The sums are over the nodes and the outputs. To stay within float32, `G` and `H` are left in
    their quantised units, and scores are computed in units of `tree.gain_noise`.
    """
    histograms, slots = searched.histograms, searched.slots
    below, scores, lengths = scan.screen_sums, scan.screen_terms[0], scan.screen_terms[1]
    whole, best, n_cuts, carry = 0.0, np.float32(0), 0, np.float32(0)
    # Empty bins can be left out only if no other sums have to line up with the same cuts.
    may_skip = params.n_outputs == 1 and not params.is_oblivious
    for output in range(params.n_outputs):
        own = searched.scales[output]
        scale, l1, l2, min_hessian = own.score, own.l1, own.l2, own.min_hessian
        for slot in slots:
            entries = histograms[slot, output, feature.offset : feature.offset + feature.n_bins]
            n_cuts, total = _sum_below_cuts(feature, entries, may_skip, below)
            whole += np.float64(scale * _score(total, l1, l2))
            if may_skip and total & LOW_HALF < 2 * min_hessian:  # No cut leaves two leaves.
                break
            # No two sets score more than all the categories do apart.
            if feature.kind == _SETS:
                best += scale * _score_apart(entries, l2 / np.float32(len(entries)))
            elif params.is_cosine:
                best = _add_terms(
                    scan, n_cuts, total, l1, l2, min_hessian, scale, carry, scores, lengths
                )
            else:
                best = _add_terms(
                    scan, n_cuts, total, l1, l2, min_hessian, scale, carry, scores, None
                )
            carry = np.float32(1)
    result.score, result.gain = best * tree.gain_noise, 0.5 * (best - whole) * tree.gain_noise
    if best > 0 and n_cuts and (params.is_cosine or tree.score_noise):
        unit = np.sqrt(tree.gain_noise) if params.is_cosine else tree.gain_noise
        for cut in range(n_cuts if params.is_cosine else 0):
            scores[cut] = cosine(scores[cut], lengths[cut])
        strength = 0.0 if feature.kind == _ONE_HOT else tree.score_noise / (unit + 1e-300)
        result.score = unit * _score_of_noisy_best(scores[:n_cuts], noise, strength)
    if not best > 0:
        result.score = -np.inf
    elif feature.kind == _SETS and params.is_cosine:  # The bound is of no use for a cosine.
        result.score = np.inf


@inlined
def _add_terms(
    scan: Scan, n_cuts: int, total: int, l1: np.float32, l2: np.float32,
    min_hessian: np.int32, scale: np.float32, carry: np.float32, scores: Numbers,
    lengths: Numbers | None,
) -> np.float32:  # fmt: skip
    """Add one node's terms at each cut to `scores` and `lengths`, and return the highest score.

    `scan` holds the quantised sum `below` each of `n_cuts` cuts, and `total` is that of all. So

        scores[cut] = carry * scores[cut] + scale * (S(below[cut]) + S(total - below[cut]))

    where `S` is the score of `gain.leaf_terms`, and `lengths` gets the other term, unless it is
    None. A `carry` of 0 starts a new sum. A cut adds nothing if a side has under `min_hessian`.
    """
    # Positive floats sort as their bits do, and a maximum of integers vectorises.
    best = np.int32(0)
    all_gradient, all_hessian = np.int32(total >> 32), np.int32(total & LOW_HALF)
    below, gradients, hessians = scan.screen_sums, scan.screen_halves[0], scan.screen_halves[1]
    n_padded = (n_cuts + SCREEN_VECTOR_CUTS - 1) & -SCREEN_VECTOR_CUTS
    # Once the halves are apart, a vector holds twice as many cuts.
    for cut in range(n_padded):
        gradients[cut], hessians[cut] = below[cut] >> 32, below[cut] & LOW_HALF
    for cut in range(n_padded):
        low, high = hessians[cut], np.int32(all_hessian - hessians[cut])
        g_low, h_low = _shrunk(gradients[cut], l1), np.float32(low)
        g_high, h_high = _shrunk(np.int32(all_gradient - gradients[cut]), l1), np.float32(high)
        # One division serves both sides.
        inverse = np.float32(1) / ((h_low + l2) * (h_high + l2))
        v_low, v_high = g_low * (h_high + l2) * inverse, g_high * (h_low + l2) * inverse
        counts = (low >= min_hessian) & (high >= min_hessian) & (np.int32(cut) < np.int32(n_cuts))
        added = scale * (v_low * g_low + v_high * g_high)
        scores[cut] = score = carry * scores[cut] + (added if counts else np.float32(0))
        best = max(best, np.float32(score).view(np.int32))
        if lengths is not None:
            length = scale * (v_low * v_low * h_low + v_high * v_high * h_high)
            lengths[cut] = carry * lengths[cut] + (length if counts else np.float32(0))
    return np.int32(best).view(np.float32)


@inlined
def _score_of_noisy_best(scores: Numbers, noise: Floats, strength: float) -> np.float32:
    """Return the plain score of the cut whose `score + strength * noise` is highest.

    Only positive `scores (cuts,)` count, and without one the result is 0. Each noisy score is the
    high half of an integer whose low half is the plain score, so that one vectorised maximum finds
    both.
    """
    best = np.int64(0)
    for cut in range(len(scores)):
        shifted = np.float32(noise[cut]) + np.float32(SCREEN_NOISE_SHIFT)
        noisy = np.float32(scores[cut] + np.float32(strength) * shifted).view(np.int32)
        own = np.float32(scores[cut]).view(np.uint32)
        best = max(best, np.int64(noisy) << 32 | np.int64(own) if scores[cut] > 0 else np.int64(0))
    return np.uint32(best).view(np.float32)


@inlined
def _shrunk(gradient: np.int32, l1: np.float32) -> np.float32:
    """Return `max(|G| - l1, 0)` for a quantised gradient."""
    size = abs(np.float32(gradient)) - l1
    return size if size > 0 else np.float32(0)


@inlined
def _score(entry: int, l1: np.float32, l2: np.float32) -> np.float32:
    """Return the score `max(|G| - l1, 0)² / (H + l2)` of a leaf with this quantised sum."""
    gradient, hessian = _shrunk(np.int32(entry >> 32), l1), np.float32(entry & LOW_HALF)
    return gradient * gradient / (hessian + l2)


@inlined
def _score_apart(entries: NDArray[Any], l2: np.float32) -> np.float32:
    """Return `Σ G² / (H + l2)` over `entries (bins,)`, as if each bin were a leaf."""
    score = np.float32(0)
    for entry in range(len(entries)):
        score += _score(int(entries[entry]), np.float32(0), l2)
    return score


@inlined
def _sum_below_cuts(
    feature: Record, entries: NDArray[Any], may_skip: bool, below: Ints
) -> tuple[int, int]:
    """Fill `below` with the quantised sum on one side of each binary split of `entries (bins,)`.

    Return the number of those splits, and the sum of all the entries. With `m` a missing bin, which
    may take either side, and `u` the bin of unknown keys, the sides are:

        kind       entries            below
        ORDERED    a  b  c  m         a  a+b  a+b+c  a+m  a+b+m  a+b+c+m
        ONE_HOT    a  b  u  m         a  b  a+m  b+m
        GROUPED    a  b  c | x  y  z  a+x  a+x+b+y
        SETS       any                none

    If it `may_skip`, an ORDERED feature has no cut after an empty bin, which would change nothing.
    """
    total = 0
    if feature.kind == _GROUPED:
        for statistic in range(feature.width):
            for entry in range(statistic, len(entries), feature.width):
                total += int(entries[np.uint64(entry)])
            below[statistic] = total
        return feature.width - 1, total
    total, n_sums = prefix_sums(entries, may_skip and feature.kind == _ORDERED, below)
    n_cuts = max(n_sums - 1, 0)
    if feature.kind == _ONE_HOT:
        n_cuts -= feature.has_missing_bin
        for entry in range(n_cuts):
            below[entry] = entries[entry]
    if feature.kind == _SETS:
        return 0, total
    # Missing values may take the other side too.
    if feature.has_missing_bin and (entries[-1] != 0 or not may_skip):
        moved, missing = below[n_cuts:], entries[-1]
        for cut in range(n_cuts):
            moved[cut] = below[cut] + missing
        n_cuts *= 2
    return n_cuts, total


@subroutine
def shortlist_features(
    searched: SearchNodes, features: Records, estimates: Records, tree: Record, params: TreeParams,
    is_allowed: Mask,
) -> None:  # fmt: skip
    """Clear `is_allowed (features,)` for each feature that is not worth a full search.

    A feature stays if it may have the best binary split, which means that its ranked score reaches
    the highest of those that are not mere bounds. While the tree allows a ternary split, it also
    stays if one cut gains enough to promise one, which is more than

        max(MIN_FIRST_CUT_GAIN_SHARE * third_branch_min_gain, SCREEN_CHANCE_GAIN * gain_noise)
            + SCREEN_SHARE_OF_BEST_GAIN * the gain of the feature with that highest score

    The scores in `estimates (features,)` are replaced by ranked scores, and the gains are reduced
    by the features' penalties.
    """
    n_nodes, floor, best_gain = len(searched.slots), NO_SCORE, 0.0
    for index in range(len(features)):
        if is_allowed[index]:
            feature, own = features[index], estimates[index]
            own.score = ranked_score(searched, own.score, feature, index, tree, params)
            own.gain -= 0.5 * feature.penalty * tree.gain_spread * np.sqrt(n_nodes)
            if feature.kind != _SETS and not feature.monotone and own.score > floor:
                floor, best_gain = own.score, own.gain
    least_gain = MIN_FIRST_CUT_GAIN_SHARE * third_branch_min_gain(
        n_nodes, searched.n_rows, False, tree, params
    )
    least_gain = max(least_gain, SCREEN_CHANCE_GAIN * tree.gain_noise)
    least_gain += (
        SCREEN_SHARE_OF_BEST_GAIN * best_gain if tree.n_ternary < params.max_ternary else np.inf
    )
    for index in range(len(features)):
        own = estimates[index]
        is_allowed[index] &= own.score >= floor - _ROUNDING * abs(floor) or own.gain > least_gain
