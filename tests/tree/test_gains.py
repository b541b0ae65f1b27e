"""The method's properties: what a split gains, and when a third branch pays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.learner import dataset, grow_one, leaves_of
from tests.tree import naive

seeds = st.integers(0, 2**32 - 1)
GROWTHS = ["oblivious", "depthwise"]


def three_blocks(gradients, sizes=(30, 30, 30)):
    x = np.repeat([0.0, 1, 2], sizes)
    return x, dataset({"x": x}), np.repeat(gradients, sizes).astype(float), np.ones(len(x))


def objective(leaves, g, h, l2, gamma):
    """The second-order loss of the rows at the best leaf values, plus the penalties."""
    values = -np.bincount(leaves, g) / (np.bincount(leaves, h) + l2)
    rows = g * values[leaves] + 0.5 * h * values[leaves] ** 2
    return rows.sum() + 0.5 * l2 * (values**2).sum() + gamma * len(set(leaves))


@given(seeds, st.sampled_from([2, 3]), st.sampled_from(GROWTHS), st.sampled_from(["Cosine", "L2"]))
def test_gains_add_up_to_the_fall_in_the_objective(seed, arity, growth, score):
    rng = np.random.default_rng(seed)
    data = dataset({name: rng.integers(0, 6, 60) for name in "abc"})
    g, h = rng.normal(size=60), rng.uniform(0.1, 1, 60)
    settings = {"arity": arity, "growth": growth, "gamma": 0.05, "score": score}
    structure, tree = grow_one(data, g, h, l2=2.0, tree=settings)
    before = objective(np.zeros(60, int), g, h, 2.0, 0.05)
    after = objective(leaves_of(tree, data.table), g, h, 2.0, 0.05)
    assert sum(choice.net_gain for choice in structure.splits) == pytest.approx(before - after)


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize(("factor", "n_branches"), [(0.99, 3), (1.01, 2)])
def test_a_third_branch_pays_when_it_adds_more_than_twice_gamma(growth, factor, n_branches):
    x, data, g, h = three_blocks([-3, 1, 2])
    added = naive.score(x, g, h, 1.0) - naive.score(x > 0, g, h, 1.0)
    settings = {"growth": growth, "depth": 1, "arity": "auto", "gamma": factor * added / 2}
    _, tree = grow_one(data, g, h, tree=settings)
    assert tree.splits[0].n_branches == n_branches


def test_with_a_penalty_the_best_split_may_be_binary_though_a_ternary_one_exists():
    x, data, g, h = three_blocks([-2, 1, 1])
    assert naive.score(x, g, h, 5.0) < naive.score(x > 0, g, h, 5.0)
    _, free = grow_one(data, g, h, l2=5.0, tree={"depth": 1, "arity": "auto"})
    _, forced = grow_one(data, g, h, l2=5.0, tree={"depth": 1, "arity": 3})
    assert (free.splits[0].n_branches, forced.splits[0].n_branches) == (2, 3)


@given(st.lists(st.floats(-5, 5), min_size=3, max_size=3), st.floats(0, 10))
def test_a_score_is_the_pooled_term_plus_a_weighted_variance(gradients, l2):
    x, data, g, h = three_blocks(gradients, sizes=(10, 25, 45))
    structure, _ = grow_one(data, g, h, l2=l2, tree={"depth": 1, "arity": 3})
    sums, p = np.bincount(x.astype(int), g), np.bincount(x.astype(int), h) + l2
    variance = np.cov(sums / p, aweights=p, ddof=0)
    expected = sums.sum() ** 2 / p.sum() + p.sum() * variance
    assert structure.splits[0].score == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("share", "shift", "hessian"), [(0.02, 1.5, 0.25), (0.3, 0.4, 1.0)])
def test_isolating_a_group_gains_its_between_variance(share, shift, hessian):
    n_rows = 10_000
    is_inside = np.arange(n_rows) < share * n_rows
    data, h = dataset({"x": is_inside}), np.full(n_rows, hessian)
    g = h * shift * (is_inside - share)
    expected = hessian * share * (1 - share) * n_rows * shift**2
    _, cheap = grow_one(data, g, h, l2=0.1, tree={"depth": 1, "gamma": 0.49 * expected})
    _, dear = grow_one(data, g, h, l2=0.1, tree={"depth": 1, "gamma": 0.51 * expected})
    assert 2 * cheap.gains[0] == pytest.approx(expected, rel=0.01)
    assert not dear.splits


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize(("factor", "n_branches"), [(0.99, 3), (1.01, 2)])
def test_a_third_branch_must_add_more_in_a_small_node(growth, factor, n_branches):
    x, data, g, h = three_blocks([-3, 1, 2])
    added = naive.score(x, g, h, 1.0) - naive.score(x > 0, g, h, 1.0)
    allowance = factor * added / (g @ g / h.sum()) * np.sqrt(len(x))
    settings = {"growth": growth, "depth": 1, "arity": "auto", "third_branch_per_search": 1e6}
    _, tree = grow_one(data, g, h, tree=settings | {"third_branch_in_small_nodes": allowance})
    assert tree.splits[0].n_branches == n_branches


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize(("per_search", "column"), [(0.0, 1), (1e6, 0)])
def test_a_band_elsewhere_pays_for_the_search_or_yields_to_the_best_feature(
    growth, per_search, column
):
    slope, band = np.divmod(np.arange(90) % 9, 3)
    g = (slope - 1) + 2.0 * (band == 1) - 2 / 3
    settings = {
        "growth": growth,
        "depth": 1,
        "arity": "auto",
        "third_branch_per_search": per_search,
    }
    _, tree = grow_one(dataset({"slope": slope, "band": band}), g, np.ones(90), tree=settings)
    assert (tree.splits[0].columns, tree.splits[0].n_branches) == ((column,), 3)
