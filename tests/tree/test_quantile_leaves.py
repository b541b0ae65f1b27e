from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.compute.workers import Workers
from ternplug.data.table import Targets
from ternplug.objectives.base import Derivatives
from ternplug.objectives.quantile import pinball
from ternplug.tree.leaf_problem import LeafProblem
from ternplug.tree.quantile_leaves import QuantileLeaves


@given(st.integers(0, 999), st.integers(1, 200), st.floats(0.01, 0.99), st.booleans())
def test_each_leaf_is_numpys_quantile(seed, n_rows, alpha, interpolates):
    rng = np.random.default_rng(seed)
    y, margin = rng.integers(-20, 20, n_rows) / 4, rng.integers(3, size=(1, n_rows)) / 2
    weights, leaves = rng.uniform(0.1, 2, n_rows), rng.integers(5, size=n_rows).astype(np.uint32)
    rest = (
        Derivatives.like(margin),
        slice(0, 1),
        leaves,
        SimpleNamespace(n_leaves=6),
        None,
        Workers(),
    )
    problem = LeafProblem(pinball(alpha), Targets(y, weights), margin, *rest)

    def expected(rows):
        residuals = (y - margin[0])[rows]
        if not rows.any():
            return 0.0
        if interpolates:
            return np.quantile(residuals, alpha, method="weibull")
        order = residuals.argsort()
        reached = weights[rows][order].cumsum() >= alpha * weights[rows].sum()
        return residuals[order][reached.argmax()]

    values = QuantileLeaves(alpha, interpolates).values(problem)
    np.testing.assert_allclose(values[:, 0], [expected(leaves == k) for k in range(6)], atol=1e-6)


@pytest.mark.parametrize(
    ("method", "weights", "expected"),
    [
        (QuantileLeaves(0.0), [1, 1, 1], 1),
        (QuantileLeaves(1.0), [1, 1, 1], 8),
        (QuantileLeaves(0.5), [0, 0, 1], 8),
        (QuantileLeaves(0.5), [0, 0, 0], 0),
        (QuantileLeaves(0.5, relative_to="residual"), [1, 1, 1], 1),
        (QuantileLeaves(0.4, nudge=0.25), [1, 1, 1], 1.75),
        (QuantileLeaves(0.6, nudge=0.25), [1, 1, 1], 2.25),
    ],
)
def test_constant(method, weights, expected):
    assert method.constant(Targets(np.array([1.0, 2.0, 8.0]), np.array(weights, float))) == expected


def test_sorted_and_constant_residuals_are_not_slow_cases():
    ones = np.ones(300_001)
    assert QuantileLeaves(0.5).constant(Targets(ones.cumsum(), ones)) == 150_001
    assert QuantileLeaves(0.5).constant(Targets(ones, ones)) == 1
