import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.model.trees import ObliviousTree
from ternplug.tree.path_leaves import PathLeaves
from tests.learner import dataset, grow_one, leaves_of


def by_recursion(tree, table, gradient, hessian, l2):
    """Each row's value: every split that it meets moves it by its branch's penalised step."""
    values = np.zeros(table.n_rows)

    def descend(split, rows, value):
        for branch in range(tree.splits[split].n_branches):
            own = rows & (tree.splits[split].branches(table) == branch)
            values[own] = moved = value - (gradient + hessian * value)[own].sum() / (
                hessian[own].sum() + l2
            )
            child = split + 1 if isinstance(tree, ObliviousTree) else tree.children[split][branch]
            if 0 < child < len(tree.splits):
                descend(child, own, moved)

    descend(0, np.ones(table.n_rows, bool), 0.0)
    return values


@given(st.integers(0, 999), st.sampled_from(["oblivious", "depthwise"]), st.sampled_from([2, 3]))
def test_each_node_steps_from_its_parent(seed, growth, arity):
    rng = np.random.default_rng(seed)
    data = dataset({name: rng.integers(8, size=80).astype(float) for name in "abc"})
    gradient, hessian = rng.normal(size=80), rng.uniform(0.1, 2, 80)
    shape = {"growth": growth, "arity": arity}
    _, tree = grow_one(data, gradient, hessian, tree=shape, leaves=PathLeaves(3.0))
    expected = by_recursion(tree, data.table, gradient, hessian, 3.0)
    np.testing.assert_allclose(tree.values[leaves_of(tree, data.table), 0], expected, atol=1e-12)


def test_a_tree_without_splits_takes_one_step():
    data, ones = dataset({"a": np.zeros(9)}), np.ones(9)
    _, tree = grow_one(data, 2 * ones, ones, leaves=PathLeaves(3.0))
    assert tree.values.item() == pytest.approx(-18 / 12)
