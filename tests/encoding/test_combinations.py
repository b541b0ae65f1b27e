from dataclasses import replace

import numpy as np
import pandas as pd

from ternplug.compute.workers import Workers
from ternplug.encoding.combinations import choose_combinations
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.sharing import plan_sharing
from ternplug.encoding.statistics import SmoothedMean
from tests.learner import dataset


def pool_for(codes, target, **given):
    columns = {f"c{i}": pd.Categorical(column) for i, column in enumerate(codes)}
    train, rng = replace(dataset(columns, target), **given), np.random.default_rng(0)
    statistics = (SmoothedMean(target, 15),)
    settings = EncodingSettings((), tuple(range(len(codes))), statistics, statistics, 3)
    settings = replace(settings, is_guarded=True, scheme="time" if "time" in given else "ordered")
    sharing = plan_sharing(settings, train, rng)
    return choose_combinations(settings, train.table, sharing, rng, Workers())


def test_the_interacting_pair_comes_first_and_grows_into_the_interacting_triple():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 6, (6, 5000))
    pair, triple = rng.normal(size=(6, 6)), rng.normal(size=(6, 6, 6))
    target = pair[codes[1], codes[4]] + triple[codes[1], codes[3], codes[4]] + codes[0]
    pool = pool_for(codes, target)
    assert pool[0] == (1, 4)
    assert next(each for each in pool if len(each) == 3) == (1, 3, 4)


def test_columns_that_do_not_interact_are_seldom_combined():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 10, (8, 5000))
    pool = pool_for(codes, rng.normal(size=10)[codes].sum(axis=0) + rng.normal(0, 2, 5000))
    assert sum(len(each) == 2 for each in pool) <= 3


def test_a_column_is_not_combined_with_one_that_it_determines():
    rng = np.random.default_rng(0)
    town, product = rng.integers(0, 20, (2, 5000))
    pool = pool_for([town, town // 5, product], rng.normal(size=(20, 20))[town, product])
    assert (0, 2) in pool
    assert not {(0, 1), (0, 1, 2)} & set(pool)


def test_two_hundred_columns_give_a_bounded_pool_of_the_most_telling():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 5, (200, 1500))
    pool = pool_for(codes, 1.0 * codes[17] * codes[160] + rng.normal(size=1500))
    assert pool[0] == (17, 160)
    assert len(pool) <= 24 + 16


def test_copies_and_groups_are_no_evidence_for_a_combination():
    rng = np.random.default_rng(0)
    who = np.arange(1000, dtype=np.uint32).repeat(5)
    codes, target = rng.integers(0, 30, (5, 1000))[:, who], rng.normal(size=1000)[who]
    assert len(pool_for(codes, target)) <= 2
    target += rng.normal(0, 0.1, len(who))
    assert len(pool_for(codes, target)) > 10
    assert len(pool_for(codes, target, groups=who)) <= 2


def test_under_time_a_combination_is_judged_by_what_earlier_rows_tell():
    """The pair matters, but all the rows of one of its keys come at the same time."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 20, (2, 5000))
    target = rng.normal(size=(20, 20))[*codes] + rng.normal(size=5000)
    assert pool_for(codes, target, time=np.arange(5000)) == [(0, 1)]
    assert pool_for(codes, target, time=rng.random((20, 20))[*codes]) == []
