import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from ternplug.data.frames import read_table
from ternplug.errors import TernplugWarning
from ternplug.model.conditions import Exceeds, IsIn, Lookup, LookupExceeds, Projection
from ternplug.model.predictor import Predictor
from tests.model.ensembles import (
    Builder,
    ensemble_of,
    ensembles,
    naive_leaves,
    naive_margins,
    new_table,
    random_ensemble,
    table_of,
)


def assert_scores_as_defined(ensemble, table):
    """In a batch and on a few rows, which take another path through the trees."""
    predictor, expected = Predictor(ensemble), naive_margins(ensemble, table)
    assert_array_equal(predictor.margins(table), expected, strict=True)
    for rows in (np.arange(0), np.arange(1), np.arange(5, 20)):
        assert_array_equal(predictor.margins(table.take(rows)), expected[rows], strict=True)


@settings(max_examples=50)
@given(ensembles())
def test_margins_have_the_bits_of_the_definition(case):
    ensemble, _, new_rows = case
    assert_scores_as_defined(ensemble, new_rows)


@settings(max_examples=10)
@given(ensembles())
def test_staged_margins_are_those_of_the_truncated_model(case):
    ensemble, _, table = case
    staged = list(Predictor(ensemble).staged_margins(table))
    assert len(staged) == ensemble.n_stages
    for n_stages, margins in enumerate(staged, start=1):
        assert_array_equal(margins, naive_margins(ensemble.truncated(n_stages), table))


@settings(max_examples=20)
@given(ensembles(growth="oblivious"), st.booleans())
def test_an_oblivious_tree_is_the_same_node_by_node(case, has_twin_leaves):
    ensemble, _, table = case
    for tree in ensemble.trees:
        if has_twin_leaves:
            tree.values[:] = tree.values > 1
        nodes = tree.by_node()
        found, expected = (each.values[naive_leaves(each, table)] for each in (nodes, tree))
        assert_array_equal(found, expected)
        assert nodes.outputs == tree.outputs
        assert nodes.covers.sum() == pytest.approx(tree.covers.sum())
        assert nodes.gains.sum() <= tree.gains.sum() + 1e-9
        for split, children in zip(nodes.splits, nodes.children, strict=True):
            if (own := children[: split.n_branches]).max() < 0:
                assert np.ptp(nodes.values[~own], axis=0).any()


@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_many_blocks_at_any_thread_count(n_threads):
    ensemble, _, _ = random_ensemble(1, growth="mixed", n_outputs=3)
    table = new_table(np.random.default_rng(0), ensemble.schema, n_rows=6340)
    predictor, expected = Predictor(ensemble), naive_margins(ensemble, table)
    assert_array_equal(predictor.margins(table, n_threads), expected)
    assert_array_equal(list(predictor.staged_margins(table, n_threads))[-1], expected)


@pytest.mark.parametrize(
    ("is_oblivious", "n_splits", "n_branches"),
    [
        (True, 8, 2),
        (True, 9, 2),
        (True, 8, 3),
        (True, 11, 3),
        (False, 255, 2),
        (False, 128, 3),
        (False, 400, 3),
    ],
)
def test_trees_whose_leaves_just_fit_in_a_byte_or_do_not(is_oblivious, n_splits, n_branches):
    ensemble, table, new_rows = random_ensemble(2, n_stages=0)
    builder = Builder(np.random.default_rng(0), table)
    candidates = iter(builder.split, None)
    splits = tuple(
        next(split for split in candidates if split.n_branches == n_branches)
        for _ in range(n_splits)
    )
    tree = builder.tree(is_oblivious, splits=splits)
    assert_scores_as_defined(replace(ensemble, trees=(tree,)), new_rows)


def test_more_thresholds_than_a_byte_can_rank():
    table = table_of(x=np.append(np.arange(600.0), np.nan), word=[f"w{i}" for i in range(601)])
    projection = Projection((1,))
    keys, bins = np.unique(projection.keys(table)), np.arange(601, dtype=np.uint16)
    lookup = Lookup(projection, keys[1:], bins[1:], 300, "count", np.arange(600.0))
    conditions = [Exceeds(0, float(t), missing) for t in range(600) for missing in (False, True)]
    conditions += [LookupExceeds(lookup, t) for t in range(600)]
    assert_scores_as_defined(ensemble_of(conditions, table), table)


def test_more_sets_and_lookups_than_one_table_holds():
    rng = np.random.default_rng(0)
    table = table_of(word=[f"w{i}" for i in range(300)])
    keys, projection = table.categories(0).keys, Projection((0,))
    sets = [np.unique(rng.choice(keys, size)) for size in rng.integers(200, size=600)]
    conditions = [IsIn(0, tuple(members.tolist())) for members in sets]
    for _ in range(70):
        known = np.unique(rng.choice(projection.keys(table), 100))
        bins = rng.integers(2, size=len(known), dtype=np.uint16)
        conditions.append(LookupExceeds(Lookup(projection, known, bins, 1, "", np.ones(1)), 0))
    assert_scores_as_defined(ensemble_of(conditions, table), table)


def test_empty_lookups_and_extreme_keys():
    table = table_of(word=["a", "b", "c"] * 7)
    projection, limits = Projection((0,)), np.iinfo(np.int64)
    extremes = np.array([limits.min, projection.keys(table)[0], limits.max])
    lookups = [
        Lookup(projection, keys, np.zeros(len(keys), np.uint16), 1, "", np.ones(1))
        for keys in (extremes, extremes[:0])
    ]
    for condition in (*(LookupExceeds(lookup, 0) for lookup in lookups), IsIn(0, ())):
        assert_scores_as_defined(ensemble_of([condition], table), table)


def test_memory_beyond_the_result_does_not_grow_with_the_rows():
    ensemble, _, warm_up = random_ensemble(3, n_stages=7)
    table = new_table(np.random.default_rng(0), ensemble.schema, n_rows=100_000)
    predictor = Predictor(ensemble)
    predictor.margins(warm_up)
    tracemalloc.start()
    margins = predictor.margins(table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - margins.nbytes < 400_000


@pytest.mark.parametrize("n_threads", [1, 3])
def test_an_array_that_is_read_whole_scores_as_its_columns_do(n_threads):
    cells = np.random.default_rng(0).normal(size=(50_000, 4))
    cells[-1, 3] = np.nan
    trained = table_of(**{name: cells[:9, at] for at, name in enumerate("abcd")})
    conditions = [Exceeds(3, 0.25, if_missing=True), Exceeds(1, -0.5), Exceeds(3, 1.0)]
    ensemble = ensemble_of(conditions, trained)
    with pytest.warns(TernplugWarning, match=r"'d' \(1 row\)"):
        table = read_table(cells, trained.schema, warns=True, n_threads=n_threads)
    expected = naive_margins(ensemble, table_of(**dict(zip("abcd", cells.T, strict=True))))
    assert_array_equal(Predictor(ensemble).margins(table, n_threads), expected)
