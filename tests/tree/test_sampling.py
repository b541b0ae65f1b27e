import numpy as np
import pytest
from scipy.optimize import brentq

from ternplug.tree.sampling import BayesianSampler, BernoulliSampler, GradientSampler
from ternplug.tree.steps import SAMPLE
from tests.learner import dataset, grower_for


def draws(sampler, gradient, count):
    """Each row's factor in so many trees."""
    data, factors = dataset({"x": np.zeros(gradient.shape[1])}), []
    grow, _ = grower_for(data, gradient, np.ones_like(gradient), sampler=sampler, tree={"depth": 0})

    def note(space, step):
        if step == SAMPLE:
            factors.append(space.sample.factors.copy())

    for _ in range(count):
        grow(after_step=note)
    return np.array(factors)


@pytest.mark.parametrize("share", [0.2, 0.8])
@pytest.mark.parametrize("n_outputs", [1, 3])
def test_gradient_sampling_keeps_each_row_with_its_chance_and_is_unbiased(share, n_outputs):
    gradient = np.random.default_rng(1).standard_t(3, (n_outputs, 200))
    sizes = np.sqrt((gradient**2).sum(axis=0) + 0.25)
    threshold = brentq(lambda t: np.minimum(1, sizes / t).mean() - share, 1e-9, 1e9)
    chances = np.minimum(1, sizes / threshold)
    weights = draws(GradientSampler(share, 0.25), gradient, 2000)
    np.testing.assert_allclose((weights > 0).mean(axis=0), chances, atol=0.045)
    np.testing.assert_allclose(weights.max(axis=0), 1 / chances, rtol=1e-5)


def test_gradient_sampling_draws_rows_independently():
    kept = draws(GradientSampler(0.5), np.ones((1, 64)), 3000) > 0
    assert np.abs(np.corrcoef(kept.T) - np.eye(64)).max() < 0.09


def test_gradient_sampling_of_a_perfect_fit_is_finite():
    assert np.isfinite(draws(GradientSampler(0.8), np.zeros((1, 50)), 1)).all()


def test_bernoulli_sampling_keeps_its_share():
    weights = draws(BernoulliSampler(0.3), np.zeros((1, 20_000)), 1)
    assert set(weights.flat) == {0, 1}
    assert weights.mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(("temperature", "mean"), [(0, 1), (1, 1), (2, 2)])
def test_bayesian_weights_are_powers_of_exponentials(temperature, mean):
    weights = draws(BayesianSampler(temperature), np.zeros((1, 50_000)), 1)
    assert weights.mean() == pytest.approx(mean, rel=0.03)
