"""What histograms sum for each row.

Channel `2k` is the gradient of output `k` and `2k + 1` its hessian. Where the score or a row
minimum needs them, the weight and a count follow. A *lane* is what one histogram pass adds: one
channel as a float64 or, quantised, two channels as the halves of an int64. Integer sums are exact,
so the largest child's histogram comes from subtraction with no residue.
"""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats, Indices, Ints, Numbers
from ternplug.kernels import lean_kernel, summing
from ternplug.objectives.base import Derivatives, DerivativesError
from ternplug.tree.settings import TreeSettings
from ternplug.workers import ROWS_PER_BLOCK, Workers

# Each half holds 31 bits. Sums are scaled to 30 at most, which leaves room for rounding up.
_SUM_BITS = 30
MAX_ROWS = 1 << _SUM_BITS


@dataclass(frozen=True, eq=False)
class Channels:
    """The sample of one tree: its rows, in order, and what each adds."""

    rows: Indices  # (sampled rows,)
    block_starts: Ints  # (blocks + 1,): where each block of all the rows begins in the sample
    lanes: NDArray[Any]  # (lanes, sampled rows or more)
    scales: Floats  # (channels,): what a unit of each stands for
    n_outputs: int
    n_rows: int  # sampled or not
    # By output: summed as the sample weighs the rows, and then over all of them.
    sampled_hessian: list[float]
    sampled_squared_gradient: list[float]
    hessian: list[float]
    squared_gradient: list[float]

    @property
    def has_counts(self) -> bool:
        return len(self.scales) > 2 * self.n_outputs

    @property
    def gain_noise(self) -> float:
        """What a useless cut adds to one node's `G² / H`, on average. Sampling adds to it."""
        sums = zip(self.sampled_squared_gradient, self.sampled_hessian, strict=True)
        return sum(squares / max(hessian, 1e-100 * squares + 1e-300) for squares, hessian in sums)

    def sampled_from(self, block: slice) -> slice:
        """The part of the sample that was drawn from a block of rows."""
        index = block.start // ROWS_PER_BLOCK
        return slice(self.block_starts[index], self.block_starts[index + 1])


def count_lanes(settings: TreeSettings, n_outputs: int) -> int:
    needs_counts = (
        not settings.quantised  # a float sum cannot say whether a branch is empty
        or not settings.is_newton
        or settings.min_branch_rows > 1
    )
    return (n_outputs + needs_counts) * (1 if settings.quantised else 2)


def fill_channels(
    lanes: NDArray[Any],
    derivatives: Derivatives,
    weights: Floats,
    factors: Numbers,
    workers: Workers,
) -> Channels:
    """Write the channels of each row with a factor above 0, times that factor, into `lanes`."""
    n_outputs, n_rows = derivatives.gradient.shape
    is_quantised = lanes.dtype == np.int64
    pairs = list(zip(*derivatives, strict=True))
    if len(lanes) > n_outputs * (1 if is_quantised else 2):
        ones = np.divide(1.0, factors, out=np.zeros(n_rows), where=factors > 0, dtype=np.float64)
        pairs.append((weights, ones))

    def sum_block(rows: slice) -> list[tuple[float, ...]]:
        return [_totals(a[rows], b[rows], factors[rows]) for a, b in pairs]

    by_block = np.array(workers.over_rows(sum_block, n_rows))
    totals = by_block.sum(axis=0)
    if not math.isfinite(totals.sum()):
        raise DerivativesError
    scales = np.ones(2 * len(pairs))
    if is_quantised:  # powers of two keep counts and unit weights exact
        scales[:] = [2.0 ** (math.frexp(x)[1] - _SUM_BITS) for x in totals[:, :2].flat]
    starts = np.array([0, *accumulate(by_block[:, 0, -1].tolist())], np.int64)
    sample = np.empty(starts[-1], np.uint32)
    by_output = totals[:n_outputs, 1:-1].T.tolist()
    channels = Channels(sample, starts, lanes, scales, n_outputs, n_rows, *by_output)

    def fill_block(block: slice) -> None:
        part = channels.sampled_from(block)
        rows = sample[part]
        kept = np.empty(len(rows), np.float32)
        _list_sample(factors, weights, block.start, rows, kept)
        for pair, (a, b) in enumerate(pairs):
            if is_quantised:
                _pack(a, b, rows, kept, scales[2 * pair], scales[2 * pair + 1], lanes[pair, part])
            else:
                np.multiply(a[rows], kept, out=lanes[2 * pair, part])
                np.multiply(b[rows], kept, out=lanes[2 * pair + 1, part])

    workers.over_rows(fill_block, n_rows)
    return channels


@summing
def _totals(a: Floats, b: Floats, factors: Numbers) -> tuple[float, ...]:
    """Over `(rows,)` arrays: `Σ |a| f`, `Σ |b| f`, `Σ (a f)²`, `Σ |b|`, `Σ a²`, and the `f > 0`."""
    sampled_a = sampled_b = squared_a = all_b = sampled_squared_a = count = 0.0
    for row in range(len(a)):
        sampled_a += abs(a[row]) * factors[row]
        sampled_b += abs(b[row]) * factors[row]
        squared_a += a[row] * a[row]
        all_b += abs(b[row])
        sampled_squared_a += (a[row] * factors[row]) ** 2
        count += 1.0 if factors[row] > 0 else 0.0
    return sampled_a, sampled_b, sampled_squared_a, all_b, squared_a, count


@lean_kernel
def _list_sample(
    factors: Numbers, weights: Floats, first_row: int, rows: Indices, kept: Numbers
) -> None:
    """Fill `rows` with those from `first_row` on whose factor is above 0, and `kept` with it.

    A row without weight keeps its node from being empty, as in the hosts, but adds to no channel.
    """
    row, count = np.uint64(first_row), np.uint64(0)
    while count < np.uint64(len(rows)):
        rows[count] = row  # written always and kept sometimes, as a branch would be mispredicted
        kept[count] = factors[row] * (weights[row] > 0)
        count += np.uint64(factors[row] > 0)
        row += np.uint64(1)


@lean_kernel
def _pack(
    a: Floats, b: Floats, rows: Indices, factors: Numbers, unit_a: float, unit_b: float, lane: Ints
) -> None:
    """Round `a[rows] * factors` into the high half of `lane`, and `b`'s like into the low half.

    The low half is at least 1, so its sum is positive exactly where there are rows with weight.
    """
    per_a, per_b = 1.0 / unit_a, 1.0 / unit_b
    for index in range(len(rows)):
        row, factor = rows[index], factors[index]
        high = np.int32(np.rint(a[row] * factor * per_a))
        low = np.int32(np.rint(max(b[row] * factor * per_b, 1.0 if factor > 0 else 0.0)))
        lane[index] = (np.int64(high) << 32) + np.int64(low)
