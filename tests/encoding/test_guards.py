import numpy as np
import pandas as pd
import pytest

from ternplug.compute.workers import Workers
from ternplug.encoding.guards import plan_guards
from ternplug.encoding.settings import EncodingSettings
from ternplug.encoding.statistics import SmoothedMean
from tests.learner import column_features, dataset

N_ROWS = 4000


def guards_for(codes, x, y):
    train = dataset({"c": pd.Categorical(codes), "x": x.round(1)}, y)
    settings = EncodingSettings(
        (), (0,), (SmoothedMean(y, 15),), scheme="out_of_fold", is_guarded=True
    )
    plain = [column_features(train.table)[1].bins(train.table)]
    return plan_guards(settings, train, plain, np.random.default_rng(0), Workers())


def test_a_customer_who_stands_in_for_other_columns_is_often_read_as_new_and_groups_the_rows():
    rng = np.random.default_rng(0)
    who = rng.permutation(N_ROWS) // 5
    x = rng.normal(size=N_ROWS)[who]
    guards = guards_for(who, x, rng.normal(x + rng.normal(size=N_ROWS)[who], 0.1))
    assert 0.2 < guards.unseen_rows[0].mean() < 0.4
    assert len({*zip(who, guards.sharing.permutations[0].fold_of_row, strict=True)}) == N_ROWS // 5
    assert guards.for_columns([0])[0].groups is None


@pytest.mark.parametrize("effect", [0.0, 3.0])
def test_a_shop_that_takes_no_work_from_other_columns_is_always_known(effect):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(100, size=N_ROWS), rng.normal(size=N_ROWS)
    guards = guards_for(shop, x, x + effect * rng.normal(size=100)[shop])
    assert not guards.unseen_rows
    assert guards.sharing.groups is None


def test_months_that_keep_arriving_are_often_read_as_new():
    rng = np.random.default_rng(0)
    month, noise = np.arange(N_ROWS) * 6 // N_ROWS, rng.normal(size=N_ROWS)
    x = noise + month / 3
    assert not guards_for(month, noise, x).unseen_rows
    assert guards_for(month, x, x).unseen_rows[0].mean() == pytest.approx(0.3, abs=0.03)
    shuffled = rng.permutation(N_ROWS)
    assert not guards_for(month[shuffled], x[shuffled], x[shuffled]).unseen_rows
