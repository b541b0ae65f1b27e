"""One suite for every smooth loss: values against a formula, derivatives against differences."""

import numpy as np
import pytest
from scipy import special

from ternplug.compute.kernels import kernel
from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives import pointwise
from ternplug.objectives.base import Derivatives
from ternplug.objectives.elementary import exp, log
from ternplug.objectives.softmax import Softmax


def softmax_loss(m, y):
    return -special.log_softmax(m, axis=0)[y.astype(int), np.arange(len(y))]


def one_against_all(m, y):
    return np.logaddexp(0, m) - (y == np.arange(len(m))[:, None]) * m


# The objective, its outputs, and the loss of margins `m` against targets `y`.
LOSSES = {
    "squared": (pointwise.squared_error(), 1, lambda m, y: (m - y) ** 2 / 2),
    "logistic": (pointwise.logistic(), 1, lambda m, y: np.logaddexp(0, m) - y * m),
    "poisson": (pointwise.poisson(), 1, lambda m, y: np.exp(m) - y * m),
    "gamma": (pointwise.gamma(), 1, lambda m, y: y * np.exp(-m) + m),
    "tweedie": (
        pointwise.tweedie(1.4),
        1,
        lambda m, y: np.exp(0.6 * m) / 0.6 + y * np.exp(-0.4 * m) / 0.4,
    ),
    "huber": (pointwise.huber(0.7), 1, lambda m, y: special.huber(0.7, m - y)),
    "pseudo-huber": (pointwise.pseudo_huber(0.7), 1, lambda m, y: special.pseudo_huber(0.7, m - y)),
    "one against all": (pointwise.logistic(), 3, one_against_all),
    "softmax": (Softmax(), 3, softmax_loss),
}


def sample(n_outputs, n_rows=50):
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) if n_outputs == 1 else rng.integers(0, n_outputs, n_rows).astype(float)
    return rng.normal(0, 2, (n_outputs, n_rows)), Targets(y, rng.uniform(0.5, 2, n_rows))


def derive(objective, margin, targets):
    out = Derivatives.like(margin)
    objective.derive(margin, targets, out, Workers())
    return out


@pytest.mark.parametrize("name", LOSSES)
def test_the_loss_is_the_weighted_mean_of_its_formula(name):
    objective, n_outputs, formula = LOSSES[name]
    margin, targets = sample(n_outputs)
    by_row = np.atleast_2d(formula(margin, targets.values)).mean(axis=0)
    expected = np.average(by_row, weights=targets.weights)
    assert objective.loss(margin, targets, Workers()) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("name", LOSSES)
def test_derivatives_match_finite_differences(name):
    objective, n_outputs, formula = LOSSES[name]
    margin, targets = sample(n_outputs)
    gradient, hessian = derive(objective, margin, targets)
    for output, step in enumerate(1e-4 * np.eye(n_outputs)[:, :, None]):
        below, at, above = (
            np.atleast_2d(formula(margin + k * step, targets.values)).sum(axis=0) * targets.weights
            for k in (-1, 0, 1)
        )
        np.testing.assert_allclose(gradient[output], (above - below) / 2e-4, rtol=1e-6, atol=1e-8)
        np.testing.assert_allclose(hessian[output], (above - 2 * at + below) / 1e-8, atol=1e-4)


def test_leaf_hessians_are_the_differences_of_the_summed_gradients():
    margin, targets = sample(3)
    leaves = np.arange(50, dtype=np.uint32) % 4
    hessians = Softmax().leaf_hessians(margin, targets, leaves, 5)
    for output, step in enumerate(1e-6 * np.eye(3)[:, :, None]):
        above, below = (derive(Softmax(), margin + k * step, targets).gradient for k in (1, -1))
        expected = [np.bincount(leaves, change, 5) for change in (above - below) / 2e-6]
        np.testing.assert_allclose(hessians[:, output].T, expected, atol=1e-7)


@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_extreme_margins_stay_finite(name):
    objective, n_outputs, _ = LOSSES[name]
    margin, targets = sample(n_outputs)
    assert np.isfinite(derive(objective, margin * 1e4, targets)).all()
    assert np.isfinite(objective.loss(margin * 1e4, targets, Workers()))


@kernel
def _exp_and_log(x, out):
    for index in range(len(x)):
        out[0, index], out[1, index] = exp(x[index]), log(np.exp(x[index]))


def test_exp_and_log_agree_with_numpy():
    x = np.concatenate([np.linspace(-700, 700, 5001), np.linspace(-1, 1, 5001)])
    out = np.empty((2, len(x)))
    _exp_and_log(x, out)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-14)
    np.testing.assert_allclose(out[1], x, rtol=1e-14, atol=1e-15)
