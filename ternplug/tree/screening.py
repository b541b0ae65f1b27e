"""Screening: a quick estimate of each feature's best cut, so that only the best are searched.

The estimate is the search's own binary score, in float32 and in one pass over quantised sums. For
a search among sets, and under a monotone constraint, it is an upper bound. Noise on scores may
pick another cut here than there, from the same distribution.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Mask, Numbers
from ternplug.compute.kernels import inlined, subroutine
from ternplug.encoding.features import Kind
from ternplug.tree.gain import NO_SCORE, cosine, third_branch_min_gain
from ternplug.tree.params import TreeParams
from ternplug.tree.search import PROMISING, Searched, ranked_score
from ternplug.tree.state import Record, Records, Scan

_ONE_HOT, _SETS, _GROUPED = int(Kind.ONE_HOT), int(Kind.SETS), int(Kind.GROUPED)
_ROUNDING = 1e-5  # more than float32 loses
# A ternary split must beat the best binary one. One cut of a band that holds a share `p` of the
# rows gains `p / (1 + p)` of what two do. A narrower band than this must gain more to be found.
_SHARE_OF_BEST = 0.1
_MOST_NOISE = 6.0  # standard deviations; added, it keeps noisy scores positive
_LUCKY_GAIN = 4.0  # about what the best cut of a useless feature gains, in units of the noise


@subroutine
def estimate(
    searched: Searched, feature: Record, noise: Floats, tree: Record, params: TreeParams,
    scan: Scan, result: Record,
) -> None:  # fmt: skip
    """Fill `result` with the feature's score, and with the most that one cut gains.

    Sums stay in their units, and scores in units of the noise in a gain, which float32 can hold.
    """
    histograms, slots, units = searched.histograms, searched.slots, searched.units
    below, scores, lengths = scan.running[0], scan.screen_terms[0], scan.screen_terms[1]
    whole, best, n_cuts, carry = 0.0, np.float32(0), 0, np.float32(0)
    for output in range(params.n_outputs):
        per_gradient, per_hessian = 1 / units[2 * output], 1 / units[2 * output + 1]
        scale = np.float32(min(per_hessian / per_gradient**2 / (tree.gain_noise + 1e-300), 1e9))
        l1, l2 = np.float32(params.l1 * per_gradient), np.float32(params.l2 * per_hessian + 1e-9)
        min_hessian = np.int32(np.ceil(min(max(params.min_hessian * per_hessian, 1), 2e9)))
        min_hessian = np.int32(0) if params.is_oblivious else min_hessian
        for slot in slots:
            entries = histograms[slot, output, feature.offset : feature.offset + feature.n_bins]
            n_cuts, total = _sum_below_cuts(feature, entries, below)
            whole += np.float64(scale * _score(total, l1, l2))
            if feature.kind == _SETS:  # no two sets score more than all categories apart
                best += scale * _score_apart(entries, l2 / np.float32(len(entries)))
            elif params.is_cosine:
                best = _add_terms(
                    below[:n_cuts], total, l1, l2, min_hessian, scale, carry, scores, lengths
                )
            else:
                best = _add_terms(
                    below[:n_cuts], total, l1, l2, min_hessian, scale, carry, scores, None
                )
            carry = np.float32(1)
    result.score, result.gain = best * tree.gain_noise, 0.5 * (best - whole) * tree.gain_noise
    if n_cuts and (params.is_cosine or tree.score_noise):
        unit = np.sqrt(tree.gain_noise) if params.is_cosine else tree.gain_noise
        for cut in range(n_cuts if params.is_cosine else 0):
            scores[cut] = cosine(scores[cut], lengths[cut])
        strength = 0.0 if feature.kind == _ONE_HOT else tree.score_noise / (unit + 1e-300)
        result.score = unit * _score_of_luckiest(scores[:n_cuts], noise, strength)
    if not best > 0:
        result.score = -np.inf
    elif feature.kind == _SETS and params.is_cosine:  # the bound is of no use
        result.score = np.inf


@inlined
def _add_terms(
    below: NDArray[Any], total: np.int64, l1: np.float32, l2: np.float32, min_hessian: np.int32,
    scale: np.float32, carry: np.float32, scores: Numbers, lengths: Numbers | None,
) -> np.float32:  # fmt: skip
    """Add one node's `gain.leaf_terms` to `carry` times those so far. Return the highest score."""
    best = np.int32(0)  # positive floats sort as their bits do, and that search vectorises
    for cut in range(len(below)):
        low, high = np.int64(below[cut]), total - np.int64(below[cut])
        (g_low, h_low), (g_high, h_high) = _shrunk(low, l1), _shrunk(high, l1)
        inverse = np.float32(1) / ((h_low + l2) * (h_high + l2))
        v_low, v_high = g_low * (h_high + l2) * inverse, g_high * (h_low + l2) * inverse
        weight = scale if min(np.int32(low), np.int32(high)) >= min_hessian else np.float32(0)
        scores[cut] = score = carry * scores[cut] + weight * (v_low * g_low + v_high * g_high)
        best = max(best, np.float32(score).view(np.int32))
        if lengths is not None:
            length = v_low * v_low * h_low + v_high * v_high * h_high
            lengths[cut] = carry * lengths[cut] + weight * length
    return np.int32(best).view(np.float32)


@inlined
def _score_of_luckiest(scores: Numbers, noise: Floats, strength: float) -> np.float32:
    """The score of the cut that is best with noise. One maximum of both, as bits, vectorises."""
    best = np.int64(0)
    for cut in range(len(scores)):
        noisy = np.float32(scores[cut] + strength * (noise[cut] + _MOST_NOISE)).view(np.int32)
        own = np.float32(scores[cut]).view(np.uint32)
        best = max(best, np.int64(noisy) << 32 | np.int64(own) if scores[cut] > 0 else np.int64(0))
    return np.uint32(best).view(np.float32)


@inlined
def _shrunk(entry: np.int64, l1: np.float32) -> tuple[np.float32, np.float32]:
    """The size of a quantised sum's gradient, less `l1`, and its hessian."""
    size = abs(np.float32(np.int32(entry >> 32))) - l1
    return size if size > 0 else np.float32(0), np.float32(np.int32(entry))


@inlined
def _score(entry: np.int64, l1: np.float32, l2: np.float32) -> np.float32:
    gradient, hessian = _shrunk(entry, l1)
    return gradient * gradient / (hessian + l2)


@inlined
def _score_apart(entries: NDArray[Any], l2: np.float32) -> np.float32:
    score = np.float32(0)
    for entry in range(len(entries)):
        score += _score(np.int64(entries[entry]), np.float32(0), l2)
    return score


@inlined
def _sum_below_cuts(
    feature: Record, entries: NDArray[Any], below: NDArray[Any]
) -> tuple[int, np.int64]:
    """Fill `below` with one side of each binary split. Return their number, and both sides."""
    total, n_cuts = np.int64(0), len(entries) - 1
    if feature.kind == _GROUPED:
        for statistic in range(feature.width):
            for entry in range(statistic, len(entries), feature.width):
                total += np.int64(entries[np.uint64(entry)])
            below[statistic] = total
        return feature.width - 1, total
    for entry in range(len(entries)):
        total += np.int64(entries[entry])
        below[entry] = total
    if feature.kind == _ONE_HOT:
        n_cuts -= feature.has_missing_bin
        for entry in range(n_cuts):
            below[entry] = entries[entry]
    if feature.kind == _SETS:
        return 0, total
    if feature.has_missing_bin:  # missing values may take the other side too
        moved, missing = below[n_cuts:], entries[-1]
        for cut in range(n_cuts):
            moved[cut] = below[cut] + missing
        n_cuts *= 2
    return n_cuts, total


@subroutine
def shortlist(
    searched: Searched, features: Records, estimates: Records, tree: Record, params: TreeParams,
    is_offered: Mask,
) -> None:  # fmt: skip
    """Withdraw each feature that can neither give the best binary split nor promise a ternary.

    `estimates` are left as features compete with them: with penalties, noise and discounts.
    """
    n_nodes, floor, best_gain = len(searched.slots), NO_SCORE, 0.0
    for index in range(len(features)):
        if is_offered[index]:
            feature, own = features[index], estimates[index]
            own.score = ranked_score(searched, own.score, feature, index, tree, params)
            own.gain -= 0.5 * feature.penalty * tree.gain_spread * np.sqrt(n_nodes)
            if feature.kind != _SETS and not feature.monotone and own.score > floor:
                floor, best_gain = own.score, own.gain
    least_gain = PROMISING * third_branch_min_gain(n_nodes, searched.n_rows, False, tree, params)
    least_gain = max(least_gain, _LUCKY_GAIN * tree.gain_noise)
    least_gain += _SHARE_OF_BEST * best_gain if tree.n_ternary < params.max_ternary else np.inf
    for index in range(len(features)):
        own = estimates[index]
        is_offered[index] &= own.score >= floor - _ROUNDING * abs(floor) or own.gain > least_gain
