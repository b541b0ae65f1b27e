"""Folds, weights, merged trees and the loss of a hook."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ternplug.boosting.folds import make_folds
from ternplug.compute.workers import Workers
from ternplug.data.holdout import Holdout
from ternplug.data.table import Targets
from ternplug.model.conditions import Exceeds, Split
from ternplug.model.ensemble import Ensemble
from ternplug.model.merging import weighted_sum
from ternplug.model.predictor import Predictor
from ternplug.model.trees import ObliviousTree
from ternplug.objectives.base import Objective
from ternplug.objectives.softmax import Softmax
from ternplug.objectives.subsets import on_rows
from ternplug.portfolio.blending import Blender
from ternplug.portfolio.trials import CandidateTrials, Trial
from tests.learner import dataset

seeds = st.integers(0, 2**16)


@given(seeds, st.booleans(), st.booleans())
def test_folds_respect_classes_groups_and_time(seed, has_groups, has_time):
    rng = np.random.default_rng(seed)
    labels, groups, time = rng.random(200) < 0.1, np.sort(rng.integers(40, size=200)), None
    if has_time:
        time = groups // 2 + rng.integers(2, size=200)
    rows = dataset({"x": rng.random(200)}, labels)
    rows = replace(rows, groups=groups.astype(np.uint32) if has_groups else None, time=time)
    folds = make_folds(rows, Holdout(0.2, seed, stratifies=True))
    held_out = np.concatenate([fold.held_out for fold in folds])
    assert len(set(held_out)) == len(held_out) >= (130 if has_time else 200)
    for trained, held in folds:
        assert not set(groups[trained] if has_groups else trained) & set(
            groups[held] if has_groups else held
        )
        if has_time:
            assert time[trained].max() < time[held].min()
    if not (has_groups or has_time):
        assert np.ptp([labels[fold.held_out].sum() for fold in folds]) <= 1


def test_one_row_that_recurs_is_in_every_fold():
    x = np.append(np.zeros(100), np.arange(1.0, 201))
    folds = make_folds(dataset({"x": x}, x), Holdout(0.2))
    assert min((fold.held_out < 100).sum() for fold in folds) > 5


def test_a_panel_is_held_out_by_group_and_by_time():
    rows = dataset({"x": np.arange(210.0)}, np.arange(210.0))
    rows = replace(rows, groups=np.arange(210, dtype=np.uint32) % 7, time=np.arange(210) // 7)
    folds = make_folds(rows, Holdout(0.2))
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(140, 210))
    for trained, held_out in folds:
        assert trained.max() < held_out.min()
        assert not set(trained % 7) & set(held_out % 7)


def race_of(errors):
    """Entrants whose margins, `(entrants, folds, rows)`, should be 0."""
    blender = Blender([lambda m: float(np.mean(m**2))] * errors.shape[1], [1.0] * errors.shape[1])
    trials = [[Trial([], 1, fold[None], 0, 0, True) for fold in own] for own in errors]
    return blender, [CandidateTrials(None, own) for own in trials]


def test_a_weaker_member_that_errs_differently_outlasts_a_twin():
    first, other = np.random.default_rng(0).normal(size=(2, 5, 500))
    blender, members = race_of(np.array([first, 1.01 * first, 1.2 * other]))
    assert blender.eliminate(members, 2) == [members[0], members[2]]


def test_weights_lean_to_the_better_but_only_halfway_and_the_useless_go():
    errors = np.random.default_rng(0).normal(size=(3, 5, 500)) * np.reshape([1, 1.5, 9], (3, 1, 1))
    blender, members = race_of(errors)
    assert blender.select_weights(members, range(5)) == {members[0]: 3, members[1]: 1}
    assert blender.select_weights(members, []) == dict.fromkeys(members, 1)


@given(seeds)
def test_a_merged_model_is_the_weighted_sum_with_each_structure_once(seed):
    rng = np.random.default_rng(seed)
    table = dataset(dict(zip("abc", rng.normal(size=(3, 200)), strict=True)), np.zeros(200)).table
    splits = [Split.ladder(Exceeds(0, 0.0)), Split.ladder(Exceeds(1, -0.5), Exceeds(1, 0.5))]
    splits.append(Split.ladder(Exceeds(2, 0.0)))
    shapes = [*permutations(splits), *permutations(splits[:2])]

    def tree(own, size=1.0):
        n = int(np.prod([split.n_branches for split in own]))
        return ObliviousTree(own, size * rng.normal(size=(n, 2)), np.ones(n), np.ones(len(own)))

    def margins(stages):
        trees = tuple(tree for (tree,) in stages)
        return Predictor(Ensemble(table.schema, trees, np.zeros(2), "identity", "")).margins(table)

    first, second = ([(tree(shapes[at]),) for at in rng.permutation(8)[:n]] for n in (8, 3))
    second.append((tree(tuple(splits[:1]), 0.0),))
    merged = weighted_sum([(first, 0.75), (second, 0.25)])
    assert len(merged) == 2
    assert_allclose(margins(merged), 0.75 * margins(first) + 0.25 * margins(second), atol=1e-12)


def test_a_hooks_loss_is_the_integral_of_its_gradient():
    class Hook(Objective):
        derive = staticmethod(Softmax().derive)

    rng, bias, rows = np.random.default_rng(0), np.array([0.5, 0, -1]), np.arange(0, 100, 3)
    targets = Targets(rng.integers(3, size=100).astype(float), rng.uniform(0.5, 2, 100))
    hook, own = on_rows(Hook(), targets, rows, bias), targets.take(rows)
    margin, start = rng.normal(0, 2, (3, len(rows))), bias[:, None].repeat(len(rows), axis=1)
    fall = Softmax().loss(margin, own, Workers()) - Softmax().loss(start, own, Workers())
    assert hook.loss(margin, own, Workers()) == pytest.approx(fall, abs=1e-3)
