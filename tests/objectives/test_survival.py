"""The survival losses against their definitions, and their derivatives against differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.cox import Cox
from ternplug.objectives.criteria import concordance
from ternplug.objectives.failure_time import FailureTime
from tests.losses import rows_for
from tests.objectives.differences import derive, differences

NOISES = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def sample(target, seed=0, n_rows=40):
    rng = np.random.default_rng(seed)
    y = rows_for(target, n_rows, seed).y
    return rng.normal(2, 0.5, (1, n_rows)), Targets(y, rng.uniform(0.5, 2, n_rows))


@pytest.mark.parametrize("pools_ties", [True, False])
def test_cox_is_the_partial_likelihood(pools_ties):
    margin, targets = sample("signed times")
    times, w = np.abs(targets.values), targets.weights
    assert len(set(times)) < len(times)
    times = times if pools_ties else times + np.arange(len(times)) / 1000

    def total(m):
        at_risk = (times[:, None] <= times) @ (w * np.exp(m[0]))
        return w * (targets.values > 0) @ (np.log(at_risk) - m[0])

    cox = Cox(pools_ties)
    assert cox.loss(margin, targets, Workers()) == pytest.approx(total(margin) / w.sum())
    assert_allclose(derive(cox, margin, targets), differences(total, margin), atol=1e-4)


def test_cox_is_the_same_at_any_level_of_the_margins():
    margin, targets = sample("signed times")
    assert_allclose(derive(Cox(), margin + 900, targets), derive(Cox(), margin, targets), atol=1e-9)


@pytest.mark.parametrize("target", ["bounds", "bounds with -1"])
@pytest.mark.parametrize("distribution", NOISES)
def test_failure_time_is_the_likelihood_of_the_bounds(distribution, target):
    margin, targets = sample(target)
    with np.errstate(divide="ignore"):
        lower, upper = np.log(sample("bounds")[1].values.T)
    noise, objective = NOISES[distribution], FailureTime(distribution, 1.5)

    def total(m):
        low, high = (lower - m[0]) / 1.5, (upper - m[0]) / 1.5
        chances = np.where(
            low == high, noise.pdf(high.clip(max=50)), noise.cdf(high) - noise.cdf(low)
        )
        return -targets.weights @ np.log(chances)

    loss = objective.loss(margin, targets, Workers())
    assert loss == pytest.approx(total(margin) / targets.total_weight)
    assert_allclose(derive(objective, margin, targets), differences(total, margin), atol=1e-4)


@pytest.mark.parametrize("distribution", NOISES)
@pytest.mark.parametrize("level", [-2000, -40, -7, 12, 60, 2000])
def test_a_margin_far_from_the_bounds_is_drawn_to_them(distribution, level):
    targets = Targets(np.array([[5.0, 5], [5, 9], [5, np.inf], [0, 5]]), np.ones(4))
    gradient, hessian = derive(
        FailureTime(distribution, 1.0), np.full((1, 4), float(level)), targets
    )
    is_outside = np.array([True, True, level < 0, level > 0])
    assert (gradient[0, is_outside] * np.sign(level) > 0.9).all()
    assert (abs(gradient[0, ~is_outside]) < 0.01).all()
    assert (hessian > 0).all()


def test_failure_time_starts_among_the_closed_ends():
    targets = Targets(np.array([[2.0, 2], [16, np.inf], [-1, 1]]), np.ones(3))
    assert np.exp(FailureTime("normal", 1.0).start(targets)) == pytest.approx([64**0.25])


@given(st.integers(0, 2**16), st.sampled_from(["signed times", "bounds"]))
def test_concordance_counts_the_pairs_of_known_order(seed, target):
    margin, targets = sample(target, seed)
    margin, y = margin.round(1), targets.values
    if target == "bounds":
        (lower, upper), lives = y.T, margin[0]
    else:
        lower, upper, lives = abs(y), np.where(y > 0, y, np.inf), -margin[0]
    is_before = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower < upper))
    credit = (np.sign(lives - lives[:, None]) + 1) / 2
    expected = np.average(credit, weights=is_before * np.outer(targets.weights, targets.weights))
    assert concordance(margin, targets, Workers()) == pytest.approx(expected)
