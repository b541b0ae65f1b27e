"""Losses with several outputs: values against a formula, derivatives against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives import pointwise, quantile
from ternplug.objectives.normal import BalancedNormal, Normal
from ternplug.objectives.several import PerOutput
from ternplug_catboost.losses.uncommon import RelativeSquaredError, squared_ratio
from tests.losses import rows_for
from tests.objectives.differences import derive, differences

ALPHAS = np.array([0.9, 0.1, 0.5])


def sample(target, n_outputs):
    rows = rows_for(target, 32)
    return np.random.default_rng(1).normal(0, 0.5, (n_outputs, 32)), Targets(rows.y, rows.weights)


@pytest.mark.parametrize(
    ("target", "loss", "formula"),
    [
        ("several", pointwise.squared_error(), lambda m, y: (m - y) ** 2 / 2),
        ("gaps", pointwise.squared_error(), lambda m, y: np.nan_to_num(m - y) ** 2 / 2),
        ("shares", pointwise.logistic(), lambda m, y: np.logaddexp(0, m) - y * m),
    ],
)
def test_each_output_meets_its_own_target(target, loss, formula):
    margin, targets = sample(target, 3)
    objective, y, w = PerOutput((loss,) * 3), targets.values.T, targets.weights
    expected = differences(lambda m: (formula(m, y) @ w).sum(), margin)
    assert_allclose(derive(objective, margin, targets), expected, atol=1e-4)
    means = formula(margin, y) @ w / (~np.isnan(y) @ w)
    assert objective.loss(margin, targets, Workers()) == pytest.approx(means.mean())


def test_several_quantiles_meet_the_one_target():
    margin, targets = sample("number", 3)

    def total(m):
        errors = (targets.values - m).T
        return (targets.weights @ np.maximum(ALPHAS * errors, (ALPHAS - 1) * errors)).sum()

    objective = PerOutput(tuple(map(quantile.pinball, ALPHAS)))
    expected = differences(total, margin, 1e-6).gradient
    assert_allclose(derive(objective, margin, targets).gradient, expected, atol=1e-6)


def test_the_normal_likelihood_has_natural_derivatives_for_the_mean():
    margin, targets = sample("number", 2)

    def total(m):
        return -targets.weights @ stats.norm.logpdf(targets.values, m[0], np.exp(m[1]))

    loss = Normal().loss(margin, targets, Workers())
    assert loss == pytest.approx(total(margin) / targets.total_weight)
    expected = np.array(differences(total, margin))
    expected[:, 0] *= np.exp(2 * margin[1])
    assert_allclose(derive(Normal(), margin, targets), expected, atol=1e-3)


def test_the_balanced_gradient_is_the_likelihoods_with_other_weights():
    margin, targets = sample("number", 2)
    true = differences(lambda m: Normal().loss(m, targets, Workers()), margin).gradient
    ratios = derive(BalancedNormal(3.0), margin, targets).gradient / true
    ratios[0] /= np.exp(margin[1])
    assert ratios.min() > 0
    assert_allclose(ratios / ratios[:, :1], 1, rtol=1e-4)


@pytest.mark.parametrize("objective", [RelativeSquaredError(), squared_ratio()])
def test_relative_errors(objective):
    margin, targets = sample("positive", 1)
    total = targets.total_weight
    expected = differences(lambda m: total * objective.loss(m, targets, Workers()), margin)
    assert_allclose(derive(objective, margin, targets), expected, atol=1e-4, rtol=1e-5)
