"""Row sampling, which weighs rows for the split search. Leaves are fitted on all rows.

Every draw is a hash of the tree's seed and a number, so it is the same in any thread and order.
"""

import math
from dataclasses import dataclass

import numpy as np

from ternplug.arrays import Floats, Ints, Numbers
from ternplug.compute.kernels import inlined, lean_kernel, subroutine, summing
from ternplug.compute.random_bits import hashed, uniform
from ternplug.tree.params import SamplerParams
from ternplug.tree.state import Record
from ternplug.tree.tuning import PROBE_ROWS

_BERNOULLI, _BAYESIAN, _GRADIENT = range(3)


@dataclass(frozen=True)
class BernoulliSampler:
    """A sample that keeps each row with the chance `share`."""

    share: float

    @property
    def params(self) -> SamplerParams:
        return SamplerParams(_BERNOULLI, float(self.share))


@dataclass(frozen=True)
class BayesianSampler:
    """A weighting in which each row counts for an exponential draw to the power `temperature`."""

    temperature: float

    @property
    def params(self) -> SamplerParams:
        return SamplerParams(_BAYESIAN, temperature=float(self.temperature))


@dataclass(frozen=True)
class GradientSampler:
    """Minimal variance sampling (Ibragimov and Gusev, 2019).

    A row's chance is `min(1, sqrt(g² + regulariser) / threshold)`, and a kept row counts for the
    inverse of its chance. By default the regulariser is the square of the last tree's mean absolute
    leaf, or at first of the mean `|g|`, as in CatBoost.
    """

    share: float
    regulariser: float | None = None

    @property
    def params(self) -> SamplerParams:
        given = math.nan if self.regulariser is None else float(self.regulariser)
        return SamplerParams(_GRADIENT, float(self.share), regulariser=given)


RowSampler = BernoulliSampler | BayesianSampler | GradientSampler


@lean_kernel
def list_probed_rows(seed: int, n_rows: int, rows: Ints) -> None:
    """Fill `rows (min(n_rows, PROBE_ROWS),)` with the rows that `choose_threshold` reads."""
    for index in range(len(rows)):
        rows[index] = _probed_row(seed, index, n_rows)


@inlined
def _probed_row(seed: int, index: int, n_rows: int) -> int:
    """Return the probe's row `index`, which is drawn at random unless all the rows are probed."""
    return index if n_rows <= PROBE_ROWS else hashed(seed + 1, index) * n_rows >> 32


@summing
def choose_threshold(
    sampler: SamplerParams, gradients: Floats, tree: Record, probe: Floats
) -> None:
    """Set `tree.regulariser` and `tree.threshold`, if the sample is drawn by gradient.

    A row's size is `sqrt(Σ g² + regulariser)`, with the sum over `gradients (outputs, rows)`. The
    threshold solves `mean(min(1, size / threshold)) = share` on the probed rows, whose sizes are
    left in `probe (PROBE_ROWS,)`.
    """
    if sampler.kind != _GRADIENT:
        return
    n_rows = gradients.shape[1]
    sizes, mean_size = probe[: min(n_rows, PROBE_ROWS)], 0.0
    for index in range(len(sizes)):
        row = _probed_row(tree.seed, index, n_rows)
        sizes[index] = 0.0
        for output in range(len(gradients)):
            sizes[index] += gradients[output, row] ** 2
            mean_size += abs(gradients[output, row])
    mean_size /= len(sizes) * len(gradients)
    default = mean_size if np.isnan(tree.last_leaf_size) else tree.last_leaf_size
    regulariser = default**2 if np.isnan(sampler.regulariser) else sampler.regulariser
    for index in range(len(sizes)):
        sizes[index] = np.sqrt(sizes[index] + regulariser)

    # The threshold falls from infinity. In each round, the rows that are certain to be drawn leave
    # the rest of the share to the others.
    wanted, threshold, n_certain = sampler.share * len(sizes), np.inf, -1
    while True:
        count, others = 0, 0.0
        for index in range(len(sizes)):
            count += sizes[index] >= threshold
            others += 0.0 if sizes[index] >= threshold else sizes[index]
        if count <= n_certain or not others > 0.0 or count >= wanted:
            break
        threshold, n_certain = others / (wanted - count), count
    tree.regulariser, tree.threshold = regulariser, threshold if count else others / wanted


@subroutine
def draw_rows(
    sampler: SamplerParams, gradients: Floats, tree: Record, start: int, first_row: int,
    factors: Numbers,
) -> None:  # fmt: skip
    """Fill `factors (rows of a block,)` with what each row counts for, or 0 if it is left out.

    The block begins at `start` in `gradients (outputs, rows)`, and at `first_row` in the whole
    table. The latter picks each row's uniform number `u`, and the factor is then

        Bayesian    (-log(1 - u)) ** temperature
        gradient    1 / p if u < p, where p = min(1, sqrt(Σ g² + regulariser) / threshold)
        Bernoulli   1 if u < share
    """
    seed, zero, one = tree.seed, np.float32(0), np.float32(1)
    if sampler.kind == _BAYESIAN:
        for index in range(len(factors)):
            exponential = -np.log(one - uniform(seed, first_row + index))
            factors[index] = exponential ** np.float32(sampler.temperature)
    elif sampler.kind == _GRADIENT:
        # Sizes are relative to the threshold, so that float32 holds them at any scale of the
        # target.
        scale = 1 / tree.threshold**2
        floor = np.float32(tree.regulariser * scale)
        for output in range(len(gradients)):
            own = gradients[output, start:]
            for index in range(len(factors)):
                square = np.float32(own[index] * own[index] * scale)
                factors[index] = square + (factors[index] if output else floor)
        for index in range(len(factors)):
            chance = np.sqrt(factors[index])
            inverse = one / chance if chance < 1 else one
            factors[index] = inverse if uniform(seed, first_row + index) * inverse < 1 else zero
    else:
        for index in range(len(factors)):
            is_drawn = uniform(seed, first_row + index) < np.float32(sampler.share)
            factors[index] = one if is_drawn else zero
