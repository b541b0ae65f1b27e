"""Ranking losses against their definitions, and metrics against CatBoost's."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from catboost.utils import eval_metric
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from ternplug.compute.workers import Workers
from ternplug.data.table import Pairs, Targets
from ternplug.objectives import pairs
from ternplug.objectives.pairs import PairLogistic
from ternplug.objectives.queries import QuerySoftmax, QuerySquaredError
from ternplug.objectives.ranking_metrics import MeanAveragePrecision, Ndcg
from ternplug.objectives.swaps import LambdaRank, Noise, PairWeight, YetiRank
from ternplug_catboost.losses.built_in import built_in_loss
from ternplug_catboost.losses.metrics import host_metrics
from tests.objectives.differences import derive, differences

seeds = st.integers(0, 2**16)


def sample(seed=0, sizes=(5, 1, 9, 3, 12), n_grades=3):
    """With a query of one row, and one with nothing relevant."""
    rng = np.random.default_rng(seed)
    queries = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
    y = rng.integers(n_grades, size=len(queries)) * (queries != 3)
    weights = rng.uniform(0.5, 2, len(sizes))[queries]
    return rng.normal(size=(1, len(y))), Targets(y.astype(float), weights, queries)


def beats(targets):
    y, queries = targets.values, targets.queries
    return (y[:, None] > y) & (queries[:, None] == queries)


def pair_loss(weights):
    return lambda m: (weights * np.logaddexp(0, m - m.T)).sum()


def test_query_squared_error():
    margin, targets = sample()
    targets = replace(targets, weights=np.linspace(0.5, 2, margin.size))
    w, same = targets.weights, targets.queries[:, None] == targets.queries

    def total(m):
        errors = m[0] - targets.values
        return w @ (errors - same @ (w * errors) / (same @ w)) ** 2 / 2

    ours, expected = derive(QuerySquaredError(), margin, targets), differences(total, margin)
    assert_allclose(ours.gradient, expected.gradient, atol=1e-6)
    assert (ours.hessian > expected.hessian).all()
    loss = QuerySquaredError().loss(margin, targets, Workers())
    assert loss == pytest.approx(total(margin) / w.sum())


def test_query_softmax():
    margin, targets = sample()
    w, y, same = targets.weights, targets.values, targets.queries[:, None] == targets.queries

    def total(m):
        odds = w * np.exp(0.7 * m[0])
        return -(w * y) @ np.log(odds / (same @ odds))

    objective = QuerySoftmax(beta=0.7, ridge=0)
    assert_allclose(derive(objective, margin, targets), differences(total, margin), atol=1e-4)
    assert objective.loss(margin, targets, Workers()) == pytest.approx(total(margin) / (w @ y))


def test_pair_logistic():
    margin, targets = sample()
    weights = beats(targets) * targets.weights
    expected = differences(pair_loss(weights), margin)
    assert_allclose(derive(PairLogistic(), margin, targets), expected, atol=1e-4)
    loss = PairLogistic().loss(margin, targets, Workers())
    assert loss == pytest.approx(pair_loss(weights)(margin) / weights.sum())
    assert_allclose(PairLogistic().masses(targets), (weights + weights.T).sum(axis=0))


@given(seeds, st.sampled_from([None, 1, 4]))
def test_drawn_pairs_are_distinct_real_and_as_many_as_allowed(seed, most):
    _, targets = sample(seed)
    winners, losers, _ = PairLogistic(most, seed).pairs(targets)
    assert beats(targets)[winners, losers].all()
    assert len(set(zip(winners, losers, strict=True))) == len(winners)
    possible = np.bincount(targets.queries, beats(targets).sum(axis=1))
    assert_array_equal(np.bincount(targets.queries[winners], minlength=5), possible.clip(max=most))


def test_too_many_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(pairs, "MAX_PAIRS", 20)
    with pytest.raises(ValueError, match="the limit is 20; draw fewer with max_pairs"):
        PairLogistic().pairs(sample()[1])


def test_given_pairs_follow_their_rows():
    _, targets = sample()
    given = Pairs.sorting(np.array([7, 0, 20]), np.array([6, 4, 21]), np.array([1.0, 2, 3]))
    taken = replace(targets, pairs=given).take(np.r_[18:30, 0:5])
    assert np.column_stack(taken.pairs).tolist() == [[2, 3, 3], [12, 16, 2]]


@pytest.mark.parametrize("change", [PairWeight.NDCG, PairWeight.AVERAGE_PRECISION])
@pytest.mark.parametrize("kind", ["lambda", "yeti"])
def test_a_pair_weighs_what_swapping_it_changes(kind, change):
    is_binary = change == PairWeight.AVERAGE_PRECISION
    margin, targets = sample(sizes=[9], n_grades=2 if is_binary else 4)
    targets = replace(targets, weights=np.ones(9))
    metric = MeanAveragePrecision() if is_binary else Ndcg(is_exponential=True)
    weights = np.zeros((9, 9))
    for winner, loser in np.argwhere(beats(targets)):
        swapped = margin.copy()
        swapped[0, [winner, loser]] = margin[0, [loser, winner]]
        moved = metric(swapped, targets, None) - metric(margin, targets, None)
        weights[winner, loser] = abs(moved)
    gains = Ndcg(is_exponential=True)
    objective = YetiRank(change, gains, n_neighbours=9, noise=Noise.NONE)
    if kind == "lambda":
        objective = LambdaRank(change, gains, divides_by_gap=False, damps_queries=False)
    ours, expected = derive(objective, margin, targets), differences(pair_loss(weights), margin)
    assert_allclose(ours.gradient, expected.gradient, atol=1e-6)
    assert_allclose(ours.hessian, expected.hessian * (2 if kind == "lambda" else 1), atol=1e-5)


@pytest.mark.parametrize("noise", [Noise.LOGISTIC, Noise.NORMAL])
def test_yeti_rank_pairs_neighbours_as_often_as_the_noise_makes_them_so(noise):
    margin, y = np.array([[0.3, -0.5, 1.0, 0.0]]), np.array([2.0, 0, 1, 0])
    rng = np.random.default_rng(0)
    draws = (rng.logistic if noise == Noise.LOGISTIC else rng.normal)(size=(200_000, 4))
    orders, weights = np.argsort(-margin - draws), np.zeros((4, 4))
    for order in permutations(range(4)):
        share = (orders == order).all(axis=1).mean()
        for place in range(3):
            loser, winner = sorted(order[place : place + 2], key=y.__getitem__)
            weights[winner, loser] += share * 0.15 * 0.85**place * (y[winner] - y[loser])
    slopes = weights * expit(margin - margin.T)
    objective = YetiRank(PairWeight.GAP, Ndcg(), n_orders=200_000, noise=noise)
    gradient = derive(objective, margin, Targets(y, np.ones(4))).gradient[0]
    assert_allclose(gradient, slopes.sum(axis=0) - slopes.sum(axis=1), atol=1e-3)


@pytest.mark.parametrize(
    "objective",
    [PairLogistic(), LambdaRank(PairWeight.NDCG, Ndcg(8)), YetiRank(PairWeight.GAP, Ndcg())],
)
def test_threads_change_no_bit(objective):
    margin, targets = sample(sizes=[300, *[17] * 700])
    with Workers(2) as workers:
        assert_array_equal(
            derive(objective, margin, targets, workers), derive(objective, margin, targets)
        )


@pytest.mark.parametrize(
    "name",
    [
        *("NDCG", "NDCG:top=3;type=Exp", "NDCG:denominator=Position", "NDCG:use_weights=false"),
        *("MAP", "MAP:top=2", "MAP:border=0.2", "PFound", "PFound:top=3;decay=0.5"),
    ],
)
@given(seeds)
def test_metrics_are_catboosts(name, seed):
    margin, targets = sample(seed, sizes=(5, 1, 9, 3, 300))
    margin, targets = margin.round(), replace(targets, values=targets.values / 2)
    rows = {"group_id": targets.queries, "group_weight": targets.weights}
    (expected,) = eval_metric(targets.values, margin[0], name, **rows, thread_count=1)
    (metric,) = host_metrics([name], [name], built_in_loss("QueryRMSE"))
    assert metric.evaluate(margin, targets, Workers()) == pytest.approx(expected, rel=1e-6)
