from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.objectives.base import Derivatives
from ternplug.rewriting.candidates import CandidateFeature
from ternplug.rewriting.cuts import best_cut, noise_of, running_sums
from ternplug.tree.params import TreeParams
from ternplug.tree.settings import Penalty, TreeSettings

SETTINGS = TreeSettings("oblivious", 6, Penalty(l2=2.0), "NewtonL2")
N_ROWS, N_BINS, N_LEAVES = 400, 12, 5
LEAVES = np.array([0, 2, 4])  # the last has no rows


def draw(seed, step, n_outputs=1):
    """Gradients that jump by `step` after bin 7."""
    rng = np.random.default_rng(seed)
    bins = rng.integers(N_BINS, size=N_ROWS, dtype=np.uint8)
    leaf_of_row = rng.integers(N_LEAVES - 1, size=N_ROWS, dtype=np.uint32)
    hessian = rng.uniform(0.5, 1.5, (n_outputs, N_ROWS))
    gradient = rng.normal(size=hessian.shape) * np.sqrt(hessian) + step * (bins > 7)
    return bins, leaf_of_row, Derivatives(gradient, hessian)


def cut_of(bins, leaf_of_row, derivatives, settings=SETTINGS):
    sums = running_sums(CandidateFeature(bins, N_BINS, None), leaf_of_row, N_LEAVES, derivatives)
    return best_cut(sums, LEAVES, noise_of(derivatives), TreeParams.of(settings, 1))


def objective(group_of_row, derivatives):
    """From the rows, with the best value in each group."""
    total = 0.0
    for group in np.unique(group_of_row):
        for g, h in zip(*(part[:, group_of_row == group] for part in derivatives), strict=True):
            value = -g.sum() / (h.sum() + SETTINGS.penalty.l2)
            total += (g * value + h * value**2 / 2).sum() + SETTINGS.penalty.l2 * value**2 / 2
    return total


@given(st.integers(0, 2**32), st.sampled_from([1, 3]))
def test_the_gain_is_the_fall_in_the_objective(seed, n_outputs):
    bins, leaf_of_row, derivatives = draw(seed, 4.0, n_outputs)
    cut = cut_of(bins, leaf_of_row, derivatives)
    is_above = np.isin(leaf_of_row, LEAVES) & (bins > 7)
    after = objective(leaf_of_row + N_LEAVES * is_above, derivatives)
    assert cut.last_bin == 7
    assert cut.gain == pytest.approx(objective(leaf_of_row, derivatives) - after)
    groups = [leaf_of_row == 0, leaf_of_row == 2, np.isin(leaf_of_row, LEAVES)]
    np.testing.assert_allclose(cut.shares, [is_above[group].mean() for group in groups])


def test_l1_shrinks_the_gradients_of_both_parts():
    bins, leaf_of_row, derivatives = case = draw(0, 4.0)

    def score(rows):
        g, h = (part[0, rows].sum() for part in derivatives)
        return max(abs(g) - 9.0, 0) ** 2 / (h + 2.0)

    leaves = [leaf_of_row == leaf for leaf in (0, 2)]
    gain = (
        sum(score(own & (bins > 7)) + score(own & (bins <= 7)) - score(own) for own in leaves) / 2
    )
    assert cut_of(*case, replace(SETTINGS, penalty=Penalty(2.0, 9.0))).gain == pytest.approx(gain)


def test_a_cut_pays_gamma_for_each_leaf_that_it_divides():
    case = draw(0, 4.0)
    fair_price = cut_of(*case).gain / 2
    assert cut_of(*case, replace(SETTINGS, gamma=0.8 * fair_price)).last_bin == 7
    assert cut_of(*case, replace(SETTINGS, gamma=fair_price)) is None


@pytest.mark.parametrize(
    "limit", [{"min_branch_rows": 85}, {"penalty": Penalty(l2=2.0, min_hessian=85.0)}]
)
def test_both_parts_hold_the_least_that_the_host_asks(limit):
    bins, leaf_of_row, derivatives = draw(0, 4.0)
    in_leaves = bins[np.isin(leaf_of_row, LEAVES)]
    assert (in_leaves > 7).sum() < 85 <= (in_leaves > 6).sum()
    assert cut_of(bins, leaf_of_row, derivatives, replace(SETTINGS, **limit)).last_bin == 6


def test_noise_seldom_passes_even_with_outliers():
    passes = 0
    for seed in range(200):
        bins, leaf_of_row, derivatives = draw(seed, 0.0)
        derivatives.gradient[:, bins == 0] *= 10
        passes += cut_of(bins, leaf_of_row, derivatives) is not None
    assert passes <= 10
