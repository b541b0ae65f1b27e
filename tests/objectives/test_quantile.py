import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, mean_pinball_loss

from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives import quantile
from ternplug.objectives.base import Derivatives

RNG = np.random.default_rng(0)
MARGIN, Y, W = RNG.normal(size=(1, 20)), 2 * RNG.normal(size=20), RNG.uniform(0.1, 2, 20)


def gradient_of(objective, margin):
    derivatives = Derivatives.like(margin)
    objective.derive(margin, Targets(Y, W), derivatives, Workers())
    np.testing.assert_array_equal(derivatives.hessian[0], W)
    return derivatives.gradient[0]


@pytest.mark.parametrize(
    ("objective", "loss"),
    [
        (quantile.pinball(0.3), lambda m: mean_pinball_loss(Y, m, sample_weight=W, alpha=0.3)),
        (quantile.absolute_error(), lambda m: mean_absolute_error(Y, m, sample_weight=W)),
        (quantile.relative_error(), lambda m: np.average(abs(m - Y) / abs(Y).clip(1), weights=W)),
    ],
)
def test_loss_and_its_gradient(objective, loss):
    assert objective.loss(MARGIN, Targets(Y, W), Workers()) == pytest.approx(loss(MARGIN[0]))
    rises = [loss(MARGIN[0] + step) - loss(MARGIN[0] - step) for step in 1e-6 * np.eye(len(Y))]
    np.testing.assert_allclose(
        gradient_of(objective, MARGIN), np.array(rises) / 2e-6 * W.sum(), 1e-6
    )


def test_gradient_at_the_target():
    np.testing.assert_array_equal(gradient_of(quantile.pinball(0.25), Y[None]), 0.75 * W)
    assert not gradient_of(quantile.absolute_error(), Y[None]).any()
    assert not gradient_of(quantile.pinball(0.25, tolerance=0.1), Y[None] + 0.09).any()
