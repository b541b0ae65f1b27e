from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import isotonic_regression

from ternplug.model.predictor import Predictor
from ternplug.tree.monotone import project_onto_order
from ternplug.tree.settings import Penalty
from tests.learner import boost, dataset, grow_one, leaves_of, plan_for
from tests.tree import naive

seeds = st.integers(0, 2**32 - 1)
GROWTHS = ["oblivious", "depthwise", "lossguide"]


def random_problem(seed, n_rows=150):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 6, n_rows).astype(float) for name in "abcd"}
    columns["b"][rng.random(n_rows) < 0.2] = np.nan
    return columns, dataset(columns), rng.normal(size=n_rows), rng.uniform(0.1, 1, n_rows)


def best_split(columns, g, h, rows, arity):
    """Its gain for each leaf added, and the rows of its branches."""
    options = []
    for values in columns.values():
        ternary = list(naive.number_splits(values[rows], arity))
        options += ternary or naive.number_splits(values[rows], 2)
    scores = [naive.score(branches, g[rows], h[rows], 1.0) for branches in options]
    if not options:
        return 0.0, []
    branches = options[np.argmax(scores)]
    rise = max(scores) - g[rows].sum() ** 2 / (h[rows].sum() + 1.0)
    if rise <= 1e-9 and arity == 3:
        return best_split(columns, g, h, rows, 2)
    return rise / branches.max(), [rows[branches == branch] for branch in set(branches)]


def grow_one_node_at_a_time(columns, g, h, arity, depth, max_leaves):
    leaves, queue = np.zeros(len(g), int), [(0, np.arange(len(g)))]
    while queue:
        most_branches = min(arity, max(max_leaves - len(set(leaves)) + 1, 2))
        splits = [best_split(columns, g, h, rows, most_branches) for _, rows in queue]
        index = np.argmax([rise for rise, _ in splits])
        (rise, parts), (level, _) = splits[index], queue.pop(index)
        if rise > 1e-9 and len(set(leaves)) + len(parts) - 1 <= max_leaves:
            for rows in parts:
                leaves[rows] = leaves.max() + 1
                queue += [(level + 1, rows)] * (level + 1 < depth)
    return leaves


@given(seeds, st.sampled_from([2, 3]), st.sampled_from([None, 3, 6, 9]))
def test_best_first_growth_matches_a_grower_that_takes_one_node_at_a_time(seed, arity, max_leaves):
    columns, data, g, h = random_problem(seed, n_rows=80)
    settings = {"growth": "lossguide", "arity": arity, "max_leaves": max_leaves, "min_gain": 1e-9}
    _, tree = grow_one(data, g, h, tree=settings)
    expected = grow_one_node_at_a_time(columns, g, h, arity, 3, max_leaves or 99)
    leaves = leaves_of(tree, data.table)
    assert len(set(leaves)) == len(set(expected)) == tree.n_leaves
    assert naive.score(leaves, g, h, 1.0) == pytest.approx(naive.score(expected, g, h, 1.0))


@given(seeds, st.sampled_from(GROWTHS), st.sampled_from([2, 3, "auto"]))
def test_leaves_hold_the_newton_step_and_the_weight_of_their_rows(seed, growth, arity):
    _, data, g, h = random_problem(seed)
    limit = None if growth == "oblivious" else 7
    _, tree = grow_one(data, g, h, tree={"growth": growth, "arity": arity, "max_leaves": limit})
    leaves, n_leaves = leaves_of(tree, data.table), tree.n_leaves
    expected = -np.bincount(leaves, g, n_leaves) / (np.bincount(leaves, h, n_leaves) + 1)
    np.testing.assert_allclose(tree.values[:, 0], expected)
    np.testing.assert_array_equal(tree.covers, np.bincount(leaves, minlength=n_leaves))


def test_depthwise_growth_fills_a_level_before_the_next():
    _, data, g, h = random_problem(0, n_rows=600)
    _, tree = grow_one(data, g, h, tree={"growth": "depthwise", "max_leaves": 5, "depth": None})
    assert tree.children[:2, :2].tolist() == [[1, 2], [3, ~0]]


def test_a_small_node_is_not_split():
    _, data, g, h = random_problem(1)
    _, tree = grow_one(data, g, h, tree={"growth": "depthwise", "depth": None, "min_node_rows": 40})
    rows = {~leaf: cover for leaf, cover in enumerate(tree.covers)}
    for split in reversed(range(len(tree.splits))):
        rows[split] = sum(rows[child] for child in tree.children[split, :2])
    assert 40 <= min(rows[split] for split in range(len(tree.splits))) < 80


def test_an_oblivious_tree_ends_at_a_level_that_divides_nothing():
    x = np.repeat([0.0, 1], 10)
    _, tree = grow_one(dataset({"x": x}), x - 0.5, np.ones(20), tree={"depth": 4})
    assert len(tree.splits) == 1


def test_a_level_that_turns_out_redundant_leaves_its_gain_to_the_later_ones():
    a, b = np.random.default_rng(0).integers(2, size=(2, 400))
    y = 5.0 * (a & b) + a + b
    data = dataset({"both": a & b, "a": a, "b": b})
    _, tree = grow_one(data, y.mean() - y, np.ones(400), l2=0.0, tree={"depth": 3})
    assert {split.columns for split in tree.splits} == {(1,), (2,)}
    assert tree.gains.sum() == pytest.approx(0.5 * 400 * y.var())


def test_a_last_leaf_is_added_by_a_binary_split():
    _, data, g, h = random_problem(0)
    _, tree = grow_one(data, g, h, tree={"growth": "lossguide", "arity": 3, "max_leaves": 4})
    assert [split.n_branches for split in tree.splits] == [3, 2]


def test_ternary_levels_stay_within_the_budget_of_exported_levels():
    _, data, g, h = random_problem(2, n_rows=2000)
    _, tree = grow_one(data, g, h, tree={"arity": "auto", "depth": 4, "max_exported_levels": 6})
    assert [split.n_branches for split in tree.splits] == [3, 3, 2, 2]


def wavy_problem():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 12, (3, 1500)).astype(float)
    y = x[0] / 4 - x[1] / 4 + np.sin(x[0] * x[2] / 9) + np.cos(x[1]) + rng.normal(size=1500)
    x[0, :100] = np.nan
    return dataset(dict(zip("abc", x, strict=True)), y)


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("arity", [2, 3])
def test_monotone_constraints_hold_everywhere_and_the_trend_is_still_learned(growth, arity):
    data = wavy_problem()
    settings = {"growth": growth, "arity": arity, "monotone": {0: 1, 1: -1}}
    ensemble = boost(plan_for(data, tree=settings, n_stages=30, learning_rate=0.3), data, (), None)
    grid = np.indices((12, 12, 12), np.float32).reshape(3, -1)
    table = replace(data.table, columns=tuple(grid), n_rows=grid.shape[1])
    surface = Predictor(ensemble).margins(table, 1).reshape(12, 12, 12)
    assert np.diff(surface, axis=0).min() >= -1e-12
    assert np.diff(surface, axis=1).max() <= 1e-12
    assert surface[-1].mean() - surface[0].mean() > 1.5
    assert surface[:, 0].mean() - surface[:, -1].mean() > 2.5


@given(seeds)
def test_projection_onto_a_chain_is_isotonic_regression(seed):
    rng = np.random.default_rng(seed)
    values, masses = rng.normal(size=5), rng.uniform(0.5, 2, 5)
    chain = np.column_stack([np.arange(4), np.arange(1, 5)])
    expected = isotonic_regression(values, sample_weight=masses)
    np.testing.assert_allclose(project_onto_order(values, masses, chain), expected, atol=1e-6)


@pytest.mark.parametrize("growth", GROWTHS)
def test_columns_meet_in_a_tree_only_if_they_may_interact(growth):
    data = wavy_problem()
    settings = {"growth": growth, "arity": 3, "interactions": (frozenset({0, 2}),)}
    ensemble = boost(plan_for(data, tree=settings, n_stages=20, learning_rate=0.3), data, (), None)
    used = {frozenset(c for split in tree.splits for c in split.columns) for tree in ensemble.trees}
    assert {frozenset({1}), frozenset({0, 2})} <= used
    assert all(columns == {1} or 1 not in columns for columns in used)


@pytest.mark.parametrize(
    ("share", "most_columns"),
    [("features_per_tree", 1), ("features_per_level", 3), ("features_per_node", 3)],
)
def test_feature_sampling_offers_other_columns_than_the_best(share, most_columns):
    data = wavy_problem()
    plan = plan_for(
        data, tree={"growth": "depthwise", share: 0.34}, n_stages=25, learning_rate=1e-9
    )
    trees = boost(plan, data, (), None).trees
    assert {tree.splits[0].columns for tree in trees} == {(0,), (1,), (2,)}
    assert max(len({split.columns for split in tree.splits}) for tree in trees) == most_columns


def fitted_values(x, y, **settings):
    data = dataset({"x": np.repeat(x, 10)}, np.repeat(y, 10))
    ensemble = boost(plan_for(data, **settings), data, (), None)
    return Predictor(ensemble).margins(data.table, 1)[::10, 0]


@pytest.mark.parametrize(
    ("y", "l2", "monotone", "expected"),
    [([0, 10, 9], 0.0, {0: 1}, [0, 9.5, 9.5]), ([1, 1, 0.2], 10.0, {}, [2 / 3, 2 / 3, 0.1])],
)
def test_a_node_is_split_in_two_if_only_that_gains(y, l2, monotone, expected):
    settings = {"growth": "depthwise", "depth": 1, "arity": 3, "monotone": monotone}
    assert fitted_values([0.0, 1, 2], y, l2=l2, tree=settings) == pytest.approx(expected)


@pytest.mark.parametrize("missing", [-5, 5])
def test_missing_values_may_lie_on_either_side_of_a_monotone_column(missing):
    settings = {"growth": "depthwise", "monotone": {0: 1}}
    values = fitted_values([0, 1, np.nan], [0, 1, missing], l2=0.0, tree=settings)
    assert values == pytest.approx([0, 1, missing])


@pytest.mark.parametrize("growth", GROWTHS)
def test_depth_zero_is_one_leaf(growth):
    values = fitted_values([0.0, 1], [2, 4], l2=0.0, tree={"growth": growth, "depth": 0})
    assert values == pytest.approx([3, 3])


def test_a_leaf_whose_hessians_cancel_takes_no_step():
    data = dataset({"x": np.repeat([0.0, 1], 10)})
    g, h = np.repeat([1.0, -1], 10), np.repeat([1.0, -1.199, 1, 1], 5)
    _, tree = grow_one(data, g, h, penalty=Penalty(1.0, min_hessian=1.0), tree={"quantised": True})
    assert tree.values[:, 0] == pytest.approx([0, 10 / 11])
