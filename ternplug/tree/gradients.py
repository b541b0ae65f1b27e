"""The numbers that each sampled row adds to a histogram.

Statistic `2k` is the gradient of output `k`, and `2k + 1` is its hessian. If they are needed, the
weight and a count of 1 follow as a last pair. All but the count are multiplied by the row's factor
in the sample.

A *pack* is what one addition carries. It is one statistic as a float64 or, if quantised, a pair of
them as the halves of an int64. With both units at 0.25, a gradient of -0.75 and a hessian of 0.5
are packed as

    (-3 << 32) + 2

Integer sums are exact, so they do not depend on their order, and subtraction leaves no residue.
"""

import math

import numpy as np

from ternplug.arrays import Floats, Numbers
from ternplug.compute.blocks import block_of
from ternplug.compute.kernels import inlined, merged, subroutine, summing
from ternplug.compute.vectors import end_flags, select
from ternplug.tree.params import TreeParams
from ternplug.tree.state import Record, Rows, Sample, Scan

# Each half holds 31 bits. Sums are scaled to 30 at most, which leaves room for rounding up.
_SUM_BITS = 30
MAX_ROWS = 1 << _SUM_BITS
LOW_HALF = 0x7FFFFFFF

# The last axis of `Sample.totals` holds these sums for a pair of arrays `a` and `b`, where `f` is a
# row's factor. The first four are over the sample, and the last two over all rows:
#
#     Σ |a| f,   Σ |b| f,   Σ (a f)²,   Σ [f > 0],   Σ |b|,   Σ a²
_ABS_A, _ABS_B, _SQUARED_A, N_SAMPLED, _ALL_ABS_B, _ALL_SQUARED_A = range(6)


@subroutine
def sum_block(rows: Rows, sample: Sample, tree: Record, n_outputs: int, block: int) -> None:
    """Fill `sample.totals[block]` with the six sums over that block's rows.

    It has a row for each output and, if histograms have counts, a last one for the weights.
    """
    first = block * rows.per_block
    factors = sample.factors[first : first + rows.per_block]
    for pair in range(len(sample.units) // 2):
        a, b = _pair(rows, tree.first_output, n_outputs, pair, first, len(factors))
        _sum_pair(a, b, factors, sample.totals[block, pair])


@merged
def _pair(
    rows: Rows, first_output: int, n_outputs: int, pair: int, first_row: int, n_rows: int
) -> tuple[Floats, Floats]:
    """Return some of one output's gradients and hessians or, after the last, the weights twice."""
    is_weight, output = pair == n_outputs, first_output + min(pair, n_outputs - 1)
    a = rows.weights if is_weight else rows.gradients[output]
    b = rows.weights if is_weight else rows.hessians[output]
    return block_of(a, first_row, n_rows), block_of(b, first_row, n_rows)


@summing
def _sum_pair(a: Floats, b: Floats, factors: Numbers, totals: Floats) -> None:
    """Fill `totals[:6]` with the six sums of `a`, `b` and `factors`, which are all `(rows,)`."""
    abs_a = abs_b = squared_a = count = all_abs_b = all_squared_a = 0.0
    for row in range(len(a)):
        abs_a += abs(a[row]) * factors[row]
        abs_b += abs(b[row]) * factors[row]
        squared_a += (a[row] * factors[row]) ** 2
        count += 1.0 if factors[row] > 0 else 0.0
        all_abs_b += abs(b[row])
        all_squared_a += a[row] * a[row]
    totals[_ABS_A], totals[_ABS_B], totals[_SQUARED_A] = abs_a, abs_b, squared_a
    totals[N_SAMPLED], totals[_ALL_ABS_B], totals[_ALL_SQUARED_A] = count, all_abs_b, all_squared_a


@subroutine
def choose_units(rows: Rows, sample: Sample, tree: Record, params: TreeParams) -> bool:
    """Add up the blocks' totals, set the tree's scales, and return whether all is finite.

    The table's totals are left in `sample.totals[0]`. From them this writes `sample.starts`,
    `sample.units`, `tree.one_row`, `tree.is_screened` and the measures of noise. With `f` a row's
    factor, and `r` the mean weight over the mean hessian, those are

        gain_noise   = Σ (g f)² / Σ |h| f, summed over the outputs
        gain_spread  = gain_noise * sqrt(2 / outputs)
        score_spread = gain_spread, divided by r unless the score is Newton's
        score_noise  = random_strength * sqrt(Σ g² / rows), times sqrt(r) if the score is Newton's
    """
    totals, n_rows, n_outputs = sample.totals, rows.n_rows, params.n_outputs
    sample.starts[0] = 0
    for block in range(len(totals)):
        sample.starts[block + 1] = sample.starts[block] + int(totals[block, 0, N_SAMPLED])
    noise = hessian = squares = check = 0.0
    for pair in range(len(sample.units) // 2):
        total = totals[0, pair]
        for block in range(1, len(totals)):
            for field in range(len(total)):
                total[field] += totals[block, pair, field]
        check += total[_ALL_ABS_B] + total[_ALL_SQUARED_A] + total[_SQUARED_A]
        second = total[_ABS_B] if pair < n_outputs else total[N_SAMPLED]
        sample.units[2 * pair] = _unit(total[_ABS_A]) if params.is_quantised else 1.0
        sample.units[2 * pair + 1] = _unit(second) if params.is_quantised else 1.0
        if pair < n_outputs:
            # A useless cut adds `Σ g² / Σ h` to `G² / H`, on average. Sampling adds to that.
            noise += total[_SQUARED_A] / max(total[_ABS_B], 1e-100 * total[_SQUARED_A] + 1e-300)
            hessian, squares = hessian + total[_ALL_ABS_B], squares + total[_ALL_SQUARED_A]

    # A score that divides by weights has the noise of one that divides by hessians, rescaled.
    to_hessians = rows.mean_weight / max(hessian / n_outputs / n_rows, 1e-300)
    variance = squares / n_rows * (to_hessians if params.is_newton else 1.0)
    tree.score_noise = tree.random_strength * np.sqrt(variance) if tree.random_strength else 0.0
    tree.gain_noise, tree.gain_spread = noise, noise * np.sqrt(2 / n_outputs)
    tree.score_spread = tree.gain_spread / (1.0 if params.is_newton else to_hessians)
    tree.one_row = 1.0 if params.has_counts else sample.units[1]
    # Screening squares `H + l2` in float32, which fails once the hessians are next to nothing.
    tree.is_screened = params.is_screened
    for output in range(n_outputs):
        tree.is_screened &= params.l2 < 1e14 * sample.units[2 * output + 1]
    return np.isfinite(check)


@inlined
def _unit(total: float) -> float:
    """Return the least power of two in which `total` is under `2 ** _SUM_BITS` units.

    A power of two keeps counts and weights of 1 exact. The floor keeps its inverse finite.
    """
    return math.ldexp(1.0, max(math.frexp(total)[1] - _SUM_BITS, -1000))


@subroutine
def pack_block(
    rows: Rows, sample: Sample, tree: Record, params: TreeParams, block: int, scan: Scan
) -> None:
    """Fill one block's part of `sample.rows` and of `sample.packs`.

    A row's statistic is `value * factor / unit`, rounded if it is quantised. A row without weight
    keeps its node from being empty, as in the hosts, but adds to no statistic.
    """
    start, stop = sample.starts[block], sample.starts[block + 1]
    first_row = block * rows.per_block
    listed, factors = (
        sample.rows[start:stop],
        sample.factors[first_row : first_row + rows.per_block],
    )
    weights = block_of(rows.weights, first_row, len(factors))
    is_drawn, drawn = scan.flags, scan.positions
    for row in range(len(factors)):
        is_drawn[row], drawn[row] = factors[row] > 0, row
    end_flags(is_drawn, len(factors))
    select(drawn, is_drawn, len(factors), 1, drawn, 0)
    for index in range(len(listed)):
        listed[index] = first_row + drawn[index]
    for pair in range(len(sample.units) // 2):
        a, b = _pair(rows, tree.first_output, params.n_outputs, pair, first_row, len(factors))
        per_a, per_b = 1 / sample.units[2 * pair], 1 / sample.units[2 * pair + 1]
        first = sample.packs[pair if params.is_quantised else 2 * pair, start:stop]
        second = sample.packs[pair if params.is_quantised else 2 * pair + 1, start:stop]
        is_count = pair == params.n_outputs
        for index in range(len(listed)):
            at = drawn[index]
            present = 1.0 if weights[at] > 0 else 0.0
            high = a[at] * factors[at] * present * per_a
            low = (1.0 if is_count else b[at] * factors[at]) * present * per_b
            # A row with weight adds at least 1 to the low half, which so shows where rows are.
            if params.is_quantised:
                whole = np.int64(np.rint(high)) << 32
                first[index] = whole + np.int64(np.rint(max(low, present)))
            else:
                first[index], second[index] = high, low


@inlined
def unpack(entry: float) -> tuple[float, float]:
    """Return the high and the low half of a quantised sum, each as a number of its units."""
    packed = np.int64(entry)
    return np.float64(np.int32(packed >> 32)), np.float64(np.int32(packed & LOW_HALF))
