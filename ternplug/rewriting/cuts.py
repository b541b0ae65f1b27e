"""The best cut of some leaves on one scale, and whether it pays.

Cutting a leaf `R` into `M` and `R'` lowers the objective by `(S_M + S_R' - S_R) / 2 - γ`. A cut
through several leaves adds these up. The best of many cuts gains something even from pure noise,
so a cut must also stand out from that.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ternplug.arrays import Floats, Indices, Ints
from ternplug.compute.kernels import inlined, kernel
from ternplug.objectives.base import Derivatives
from ternplug.rewriting.scales import Scale
from ternplug.tree.gain import leaf_terms
from ternplug.tree.leaf_problem import sum_by_leaf
from ternplug.tree.params import TreeParams

# The chance that noise alone passes for a third branch, among all the cuts of one scale.
_FALSE_ALARMS = 0.05

_GRADIENT, _HESSIAN, _SQUARES, _ROWS = range(4)


class Cut(NamedTuple):
    gain: float  # before gamma
    last_bin: int  # below the cut
    shares: Floats  # of each leaf's rows, those above it


def noise_of(derivatives: Derivatives) -> float:
    """What a useless cut adds to one leaf's `S`, on average."""
    hessian = derivatives.hessian.sum()
    return float(np.square(derivatives.gradient).sum() / hessian) if hessian > 0 else np.inf


def running_sums(
    scale: Scale, leaf_of_row: Indices, n_leaves: int, derivatives: Derivatives
) -> Floats:
    """`g`, `h`, `g²` and rows up to each bin: `(outputs, leaves, bins, 4)`."""
    shape = len(derivatives.gradient), n_leaves, scale.n_bins
    entries = leaf_of_row * np.uint32(scale.n_bins) + scale.bins
    sums = np.zeros((shape[0], n_leaves * scale.n_bins, 4))
    sums[:, :, _ROWS] = np.bincount(entries, minlength=sums.shape[1])
    for output_sums, gradient, hessian in zip(sums, *derivatives, strict=True):
        sum_by_leaf(entries, gradient, hessian, gradient * gradient, output_sums)
    return sums.reshape(*shape, 4).cumsum(axis=2)


def best_cut(sums: Floats, leaves: Ints, noise: float, params: TreeParams) -> Cut | None:
    """The best cut through `leaves`, given their `running_sums`, or None if it does not pay."""
    terms = _measure_cuts(sums, leaves, params)
    added, by_chance, freedom, new_leaves, rows, hessian = terms
    is_proper = np.minimum(rows, rows[-1] - rows) >= max(params.min_branch_rows, 1)
    is_proper &= np.minimum(hessian, hessian[-1] - hessian) >= params.min_hessian
    if not is_proper.any():
        return None

    # By chance the gain is a chi-squared variable times the noise: that of all rows or, if it is
    # larger, that of the rows which the cut sets apart.
    freedom = freedom.clip(min=1)
    noises = np.maximum(noise, by_chance / freedom)
    surplus = added - 2 * params.gamma * new_leaves
    best = int(np.where(is_proper, surplus - noises * freedom, -np.inf).argmax())
    if not surplus[best] > noises[best] * chdtri(freedom[best], _FALSE_ALARMS / is_proper.sum()):
        return None

    below, total = sums[0, leaves, best, _ROWS], sums[0, leaves, -1, _ROWS]
    # A leaf without rows is divided as all of them together are.
    shares = np.where(total > 0, below / total.clip(min=1), rows[best] / rows[-1])
    return Cut(float(added[best]) / 2, best, 1 - shares)


@kernel
def _measure_cuts(sums: Floats, leaves: Ints, params: TreeParams) -> Floats:
    """`(6, bins)`: for a cut after each bin, totals over `leaves` of `sums` from `running_sums`.

    They are what it adds to `S`, the mean of that if gradients were pure noise, its degrees of
    freedom, the leaves that are really divided, and the rows and the hessian below the cut.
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
    return 1.0 / mass if mass > 0 else 0.0
