"""The split search against brute force on the rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import RelativeCount, SmoothedMean
from ternplug.tree.settings import Penalty
from tests.learner import column_features, dataset, grow_one, leaves_of
from tests.tree import naive

SCORES = ["L2", "Cosine", "NewtonL2", "NewtonCosine"]
seeds = st.integers(0, 2**32 - 1)


def numbers(seed, n_rows=120, missing=0.0):
    rng = np.random.default_rng(seed)
    columns = {name: rng.integers(0, 7, n_rows).astype(float) for name in "abc"}
    columns["a"][rng.random(n_rows) < missing] = np.nan
    data = dataset(columns, weights=rng.uniform(0.5, 2, n_rows))
    return columns, data, rng.normal(size=n_rows), rng.uniform(0.1, 1, n_rows)


def categories(seed, n_categories, n_rows=150):
    rng = np.random.default_rng(seed)
    codes = np.append(np.arange(n_categories), rng.integers(0, n_categories, n_rows))
    labels = [None if code == 0 and seed % 2 else f"c{code}" for code in codes]
    gradient, hessian = rng.normal(size=len(codes)), rng.uniform(0.1, 1, len(codes))
    return codes, dataset({"c": labels}), gradient, hessian


@given(seeds, st.sampled_from(SCORES), st.sampled_from([2, 3]), st.sampled_from([0.0, 0.2]))
def test_each_level_takes_the_best_of_all_splits(seed, score, arity, missing):
    columns, data, g, h = numbers(seed, missing=missing)
    structure, tree = grow_one(data, g, h, tree={"score": score, "arity": arity, "depth": 2})
    mass = h if score.startswith("Newton") else data.targets.weights
    nodes = np.zeros(len(g), int)
    assert tree.splits
    for choice, split in zip(structure.splits, tree.splits, strict=True):
        best = max(
            naive.score(3 * nodes + branches, g, mass, 1.0, score.endswith("Cosine"))
            for values in columns.values()
            for branches in naive.number_splits(values, arity)
        )
        nodes = 3 * nodes + split.branches(data.table)
        assert split.n_branches == arity
        assert choice.score == pytest.approx(best, rel=1e-10)
        assert naive.score(nodes, g, mass, 1.0, score.endswith("Cosine")) == pytest.approx(best)


@given(seeds, st.sampled_from(SCORES), st.sampled_from([2, 3]))
def test_quantised_sums_give_the_scores_of_float_sums(seed, score, arity):
    _, data, g, h = numbers(seed, missing=0.1)
    settings = {"score": score, "arity": arity}
    exact, _ = grow_one(data, g, h, tree=settings)
    rounded, _ = grow_one(data, g, h, tree=settings | {"quantised": True})
    assert [c.score for c in rounded.splits] == pytest.approx(
        [c.score for c in exact.splits], rel=1e-5
    )


@given(seeds, st.integers(3, 6))
def test_three_sets_are_the_best_of_all_partitions(seed, n_categories):
    codes, data, g, h = categories(seed, n_categories)
    encoding = EncodingSettings(column_features(data.table, max_set_size=64))
    settings = {"growth": "depthwise", "depth": 1, "arity": "auto"}
    _, tree = grow_one(data, g, h, encoding=encoding, l2=0.0, tree=settings)
    best = max(naive.score(branches, g, h, 0.0) for branches in naive.set_splits(codes, 3))
    assert naive.score(leaves_of(tree, data.table), g, h, 0.0) == pytest.approx(best)


@given(seeds, st.integers(2, 7))
def test_two_sets_are_the_best_of_all_partitions(seed, n_categories):
    codes, data, g, h = categories(seed, n_categories)
    encoding = EncodingSettings(column_features(data.table, max_set_size=64))
    settings = {"growth": "depthwise", "depth": 1}
    _, tree = grow_one(data, g, h, encoding=encoding, l2=0.0, tree=settings)
    best = max(naive.score(branches, g, h, 0.0) for branches in naive.set_splits(codes, 2))
    assert naive.score(leaves_of(tree, data.table), g, h, 0.0) == pytest.approx(best)


@given(st.integers(0, 2**31).map(lambda seed: 2 * seed))
def test_one_hot_singles_out_the_best_category(seed):
    codes, data, g, h = categories(seed, 6)
    _, tree = grow_one(data, g, h, tree={"depth": 1})
    best = max(naive.score(codes == code, g, h, 1.0) for code in range(6))
    assert naive.score(leaves_of(tree, data.table), g, h, 1.0) == pytest.approx(best)


@given(seeds)
def test_category_and_rare_splits_are_the_best_of_their_kind(seed):
    rng = np.random.default_rng(seed)
    counts = np.array([40, 31, 25, 18, 12, 7, 4, 3, 1])
    codes = np.repeat(np.arange(len(counts)), counts)
    data = dataset({"c": [None if code == 3 else f"c{code}" for code in codes]})
    g, h = rng.normal(size=len(codes)), rng.uniform(0.1, 1, len(codes))
    encoding = EncodingSettings((), (0,), (RelativeCount(0, 1, 15),), n_own_branches=14)
    _, tree = grow_one(data, g, h, encoding=encoding, tree={"depth": 1, "arity": 3})

    statistic = (15 * counts // 41)[codes]
    candidates = list(naive.number_splits(statistic, 3))
    for apart in [codes == code for code in range(6)] + [counts[codes] < 5]:
        candidates += [np.where(apart, 2, statistic > t) for t in np.unique(statistic[~apart])[:-1]]
    best = max(naive.score(branches, g, h, 1.0) for branches in candidates)
    assert naive.score(leaves_of(tree, data.table), g, h, 1.0) == pytest.approx(best)


@given(seeds, st.booleans())
def test_every_branch_holds_the_minimum_of_rows_and_hessian(seed, quantised):
    columns, data, g, h = numbers(seed)
    settings = {"depth": 1, "arity": 3, "min_branch_rows": 22, "quantised": quantised}
    structure, _ = grow_one(data, g, h, penalty=Penalty(1.0, min_hessian=13.0), tree=settings)
    allowed = [
        branches
        for values in columns.values()
        for branches in naive.number_splits(values, 3)
        if np.bincount(branches).min() >= 22 and np.bincount(branches, h).min() >= 13
    ]
    best = max(naive.score(branches, g, h, 1.0) for branches in allowed)
    assert structure.splits[0].score == pytest.approx(best, rel=1e-5)


def test_a_feature_with_two_values_is_split_in_two_at_any_arity():
    rng = np.random.default_rng(0)
    flag = rng.integers(0, 2, 200)
    data = dataset({"noise": rng.integers(0, 9, 200), "flag": flag})
    _, tree = grow_one(data, flag - 0.5, np.ones(200), tree={"depth": 1, "arity": 3})
    assert [(split.columns, split.n_branches) for split in tree.splits] == [((1,), 2)]


def test_the_fast_search_finds_nearly_all_of_the_exhaustive_gain():
    shares = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.integers(0, 200, (3, 2000))
        curves = np.sin(x * rng.uniform(0.005, 0.06, (3, 1)) + rng.uniform(0, 6, (3, 1)))
        g = curves.sum(axis=0) + rng.normal(size=2000)
        data = dataset(dict(zip("abc", x, strict=True)))
        fast, exhaustive = (
            grow_one(data, g, np.ones(2000), tree={"depth": 1, "arity": 3, "exhaustive": way})[1]
            for way in (False, True)
        )
        shares.append(fast.gains[0] / exhaustive.gains[0])
    assert max(shares) <= 1 + 1e-12
    assert np.mean(shares) > 0.99


@pytest.mark.parametrize("score", ["L2", "NewtonL2", "NewtonCosine"])
@pytest.mark.parametrize("n_values", [3, 12], ids=["common keys", "rare keys"])
def test_a_combination_of_common_keys_must_beat_a_column_by_its_penalty(score, n_values):
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, n_values, (2, 1800))
    data = dataset({"a": pd.Categorical(a), "b": pd.Categorical(b)})
    g, h = rng.normal(size=1800) + (a + b) % 3 + 0.3 * (a % 2), rng.uniform(0.1, 0.3, 1800)

    def best_split(max_size, penalty):
        statistics = (SmoothedMean(g, 15),)
        encoding = EncodingSettings(
            *((), (0, 1), statistics, statistics, max_size),
            combinations_grow_in_tree=False,
            combination_penalty=penalty,
        )
        structure, tree = grow_one(data, g, h, encoding=encoding, tree={"depth": 1, "score": score})
        return structure.splits[0].score ** (1 + ("Cosine" in score)), tree.splits[0].columns

    spread = np.sqrt(2) * (g**2).sum() / (h.sum() if "Newton" in score else len(g))
    lead = (best_split(2, 0)[0] - best_split(1, 0)[0]) / spread
    assert best_split(2, 0.99 * lead)[1] == (0, 1)
    assert (best_split(2, 1.01 * lead)[1] == (0, 1)) == (n_values == 12)


def test_of_equal_splits_the_earliest_wins():
    x = np.repeat([0.0, 1, 2, 3], 5)
    data = dataset({"a": x, "b": x})
    g = np.repeat([1.0, 0, 0, 1], 5) - 0.5
    _, tree = grow_one(data, g, np.ones(20), tree={"depth": 1})
    assert [(c.column, c.threshold) for c in tree.splits[0].conditions] == [(0, 0.0)]


@pytest.mark.parametrize("n_values", [200, 700], ids=["narrow", "wide"])
def test_thresholds_are_found_among_many_bins(n_values):
    x = np.arange(n_values, dtype=float)
    low, high = n_values // 3, n_values - 20
    g = -1.0 * ((x > low) & (x <= high))
    _, tree = grow_one(dataset({"x": x}), g, np.ones(n_values), tree={"depth": 1, "arity": 3})
    assert [condition.threshold for condition in tree.splits[0].conditions] == [low, high]


def test_one_hot_in_three_passes_over_a_category_without_rows():
    data = dataset({"c": pd.Categorical(np.repeat(list("abc"), 10), list("abcd"))})
    g = np.repeat([1.0, 5, 9], 10)
    _, tree = grow_one(data, g, np.ones(30), l2=0.0, tree={"depth": 1, "arity": 3})
    assert sorted(tree.values[:, 0]) == [-9, -5, -1]
