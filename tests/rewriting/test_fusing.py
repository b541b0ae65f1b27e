from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.model.conditions import Exceeds, IsIn, LookupExceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.rewriting.encoded_table import EncodedTable
from ternplug.rewriting.fusing import fuse
from ternplug.rewriting.nesting import nest
from ternplug.rewriting.report import Size
from tests.model.ensembles import (
    Builder,
    ensembles,
    naive_leaves,
    new_table,
    random_table,
    tree_of_either_kind,
)

TABLE = random_table(np.random.default_rng(0))


class Repetitive(Builder):
    """Draws binary splits on few features, so that many can fuse."""

    def split(self):
        if not self.lookups:
            self.lookup(), self.lookup()
        on_lookup = self.lookup_exceeds(self.pick(self.lookups))
        return Split.ladder(self.pick([self.exceeds(0), self.exceeds(0), self.is_in(1), on_lookup]))


def model_of(*trees):
    return Ensemble(TABLE.schema, trees, np.zeros(trees[0].values.shape[1]), "identity", "catboost")


def tree_of(*conditions, children=None, values=None):
    n_leaves = 2 ** len(conditions) if children is None else len(conditions) + 1
    values = np.arange(n_leaves) + 1.0 if values is None else np.array(values, float)
    children = None if children is None else np.array(children, np.int32)
    splits = tuple(map(Split.ladder, conditions))
    return tree_of_either_kind(
        splits, children, values[:, None], np.ones(n_leaves), np.ones(len(splits))
    )


@given(st.integers(0, 2**32), st.booleans(), st.sampled_from([1, 3]))
def test_fusing_keeps_every_prediction_cover_and_gain(seed, is_oblivious, width):
    rng = np.random.default_rng(seed)
    builder, new = Repetitive(rng, TABLE), new_table(rng, TABLE.schema)
    model = model_of(*(builder.tree(is_oblivious, width) for _ in range(20)))
    fused = fuse(model)
    assert Size.of(fused).ternary_splits == Size.of(model).splits - Size.of(fused).splits
    for before, after in zip(model.trees, fused.trees, strict=True):
        for table in (TABLE, new):
            expected = before.values[naive_leaves(before, table)]
            np.testing.assert_array_equal(after.values[naive_leaves(after, table)], expected)
        rows = np.bincount(naive_leaves(after, TABLE), minlength=after.n_leaves)
        np.testing.assert_array_equal(after.covers, rows)
        assert after.gains.sum() == pytest.approx(before.gains.sum())


@given(st.integers(0, 2**32))
def test_nesting_sends_each_row_where_the_two_splits_did(seed):
    rng = np.random.default_rng(seed)
    builder, table = Repetitive(rng, TABLE), new_table(rng, TABLE.schema)
    conditions = [builder.split().conditions[0] for _ in range(6)]
    for outer, side, inner in product(conditions, (False, True), conditions):
        split, uncut, if_false, if_true = nest(outer, side, inner)
        cut = np.where(inner.holds(table), if_true, if_false)
        expected = np.where(outer.holds(table) == side, cut, uncut)
        np.testing.assert_array_equal(split.branches(table), expected)
        assert {uncut, if_false, if_true} == {0, 1, 2}


@given(ensembles())
def test_a_reading_finds_the_leaves_that_the_splits_define(case):
    ensemble, _, table = case
    for tree in ensemble.trees:
        np.testing.assert_array_equal(EncodedTable(table).leaves(tree), naive_leaves(tree, table))


def test_levels_far_apart_become_an_interval_split():
    low, other, high = Exceeds(0, -1.0), Exceeds(2, 0.0), Exceeds(0, 1.0)
    model = model_of(tree_of(high, other, low))
    (tree,) = fuse(model).trees
    assert tree.splits == (Split.ladder(low, high), Split.ladder(other))
    assert tree.values.ravel().tolist() == [1, 5, 6, 3, 7, 8]
    assert (Size.of(model), Size.of(fuse(model))) == (Size(3, 0, 3.0, 8), Size(2, 1, 2.0, 6))


def test_two_one_hot_levels_become_three_sets():
    first, second = IsIn(1, (5,)), IsIn(1, (7,))
    (tree,) = fuse(model_of(tree_of(first, second))).trees
    assert tree.splits == (Split((first, second), (0, 1, 2, 1)),)
    assert tree.values.ravel().tolist() == [1, 2, 3]


def test_levels_with_four_outcomes_stay_unless_two_have_the_same_values():
    builder = Builder(np.random.default_rng(0), TABLE)
    projection = builder.projection()
    rare, cut = (LookupExceeds(builder.lookup(projection), 3) for _ in range(2))
    assert Size.of(fuse(model_of(tree_of(rare, cut)))).ternary_splits == 0
    (tree,) = fuse(model_of(tree_of(rare, cut, values=[9, 1, 9, 2]))).trees
    assert tree.splits == (Split((rare, cut), (2, 0, 2, 1)),)
    assert (tree.values.ravel().tolist(), tree.covers.tolist()) == ([1, 2, 9], [1, 1, 2])


def test_missing_values_that_leave_no_outcome_impossible_keep_levels_apart():
    model = model_of(tree_of(Exceeds(0, -1.0, False), Exceeds(0, 1.0, True)))
    assert Size.of(fuse(model)) == Size.of(model)


def test_a_node_absorbs_its_taller_child():
    root, left, right, other = Exceeds(0, 0.0), Exceeds(0, -1.0), Exceeds(0, 1.0), Exceeds(2, 0.0)
    children = [(1, 2, 0), (~0, ~1, 0), (~2, 3, 0), (~3, ~4, 0)]
    model = model_of(tree_of(root, left, replace(right, if_missing=True), other, children=children))
    (tree,) = fuse(model).trees
    assert tree.splits == (Split.ladder(root, right), Split.ladder(left), Split.ladder(other))
    assert tree.children.tolist() == [[1, ~2, 2], [~0, ~1, 0], [~3, ~4, 0]]
    assert (Size.of(model), Size.of(fuse(model))) == (Size(4, 0, 3.0, 5), Size(3, 1, 2.0, 5))
