"""The best cut of some leaves on one candidate feature, and whether it pays.

Cutting a leaf `R` into `M` and `R'` lowers the objective by `(S_M + S_R' - S_R) / 2 - γ`. A cut
through several leaves adds these up. The best of many cuts gains something even from pure noise,
so a cut must also pass a test of significance.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import inlined, kernel
from ternplug.objectives.base import Derivatives
from ternplug.rewriting.candidates import CandidateFeature
from ternplug.rewriting.tuning import CUT_SIGNIFICANCE_LEVEL
from ternplug.tree.gain import leaf_terms
from ternplug.tree.leaf_problem import sum_by_leaf
from ternplug.tree.params import TreeParams

# The last axis of `running_sums` holds these four sums.
_GRADIENT, _HESSIAN, _SQUARES, _ROWS = range(4)


class Cut(NamedTuple):
    """A cut through some leaves, between `last_bin` and the next bin.

    `gain` is the fall in the objective before `gamma` is charged. `shares` holds the share of each
    leaf's rows that lie above the cut.
    """

    gain: float
    last_bin: int
    shares: Floats


def noise_of(derivatives: Derivatives) -> float:
    """Return `Σg² / Σh`, which is what a useless cut adds to one leaf's `S` on average."""
    hessian = derivatives.hessian.sum()
    return float(np.square(derivatives.gradient).sum() / hessian) if hessian > 0 else np.inf


def running_sums(
    feature: CandidateFeature, leaf_of_row: Indices, n_leaves: int, derivatives: Derivatives
) -> Floats:
    """Sum `g`, `h`, `g²` and the rows up to and including each bin, in each leaf.

    The result has the shape `(outputs, leaves, bins, 4)`.
    """
    n_outputs = len(derivatives.gradient)
    entries = leaf_of_row * np.uint32(feature.n_bins) + feature.bins
    sums = np.zeros((n_outputs, n_leaves * feature.n_bins, 4))
    sums[:, :, _ROWS] = np.bincount(entries, minlength=sums.shape[1])
    for output_sums, gradient, hessian in zip(
        sums, derivatives.gradient, derivatives.hessian, strict=True
    ):
        sum_by_leaf(entries, gradient, hessian, gradient * gradient, output_sums)
    return sums.reshape(n_outputs, n_leaves, feature.n_bins, 4).cumsum(axis=2)


def best_cut(sums: Floats, leaves: Ints, noise: float, params: TreeParams) -> Cut | None:
    """Return the best cut through `leaves`, given the `running_sums`, or None if none pays."""
    terms = _measure_cuts(sums, leaves, params)
    added, by_chance, freedom, new_leaves, rows, hessian = terms
    is_allowed = np.minimum(rows, rows[-1] - rows) >= max(params.min_branch_rows, 1)
    is_allowed &= np.minimum(hessian, hessian[-1] - hessian) >= params.min_hessian
    if not is_allowed.any():
        return None

    # A useless cut gains a chi-squared variable times the noise. That is the noise of all rows or,
    # if it is larger, of the rows that the cut sets apart.
    freedom = freedom.clip(min=1)
    noises = np.maximum(noise, by_chance / freedom)
    net_gain = added - 2 * params.gamma * new_leaves
    best = int(np.where(is_allowed, net_gain - noises * freedom, -np.inf).argmax())
    level = CUT_SIGNIFICANCE_LEVEL / is_allowed.sum()  # Bonferroni's correction covers all cuts.
    if not net_gain[best] > noises[best] * chdtri(freedom[best], level):
        return None

    below, total = sums[0, leaves, best, _ROWS], sums[0, leaves, -1, _ROWS]
    # A leaf without rows is divided as all of them together are.
    shares = np.where(total > 0, below / total.clip(min=1), rows[best] / rows[-1])
    return Cut(gain=float(added[best]) / 2, last_bin=best, shares=1 - shares)


@kernel
def _measure_cuts(sums: Floats, leaves: Ints, params: TreeParams) -> Floats:
    """Return six totals over `leaves` and the outputs for a cut after each bin, as `(6, bins)`.

    `sums (outputs, leaves, bins, 4)` comes from `running_sums`, and `leaves` lists positions on its
    second axis. No argument is changed. A cut parts a leaf into `low` and `high`. With `S` the
    score of `leaf_terms`, and `Q` the sum of `g²`, the totals are:

    - 0: what the cut adds to the score, `S_low + S_high - S`;
    - 1: the mean of that if the gradients were pure noise,
      `Q_low / (H_low + l2) + Q_high / (H_high + l2) - Q / (H + l2)`;
    - 2: its degrees of freedom, which is the same formula with `H` in place of `Q`;
    - 3: the number of leaves that are divided;
    - 4: the number of rows below the cut;
    - 5: the hessian below the cut, `H_low`.

    Totals 0 to 3 leave out a leaf whose rows are all on one side. Totals 3 and 4 count only the
    first output.
    """
    terms, l2 = np.zeros((6, sums.shape[2])), params.l2
    for output in range(len(sums)):
        for leaf in leaves:
            g, h, squares, n = sums[output, leaf, -1]
            whole = _inverse(h + l2)
            for cut in range(sums.shape[2]):
                part = sums[output, leaf, cut]
                terms[4, cut] += part[_ROWS] * (output == 0)
                terms[5, cut] += part[_HESSIAN]
                if 0 < part[_ROWS] < n:
                    g_low, h_low, squares_low = part[_GRADIENT], part[_HESSIAN], part[_SQUARES]
                    low, high = _inverse(h_low + l2), _inverse(h - h_low + l2)
                    terms[0, cut] += (
                        leaf_terms(g_low, h_low, params)[0] - leaf_terms(g, h, params)[0]
                    )
                    terms[0, cut] += leaf_terms(g - g_low, h - h_low, params)[0]
                    terms[1, cut] += squares_low * (low - high) + squares * (high - whole)
                    terms[2, cut] += h_low * (low - high) + h * (high - whole)
                    terms[3, cut] += output == 0
    return terms


@inlined
def _inverse(mass: float) -> float:
    """Return `1 / mass`, or 0 if the mass is not positive."""
    return 1.0 / mass if mass > 0 else 0.0
