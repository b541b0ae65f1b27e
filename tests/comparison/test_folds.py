import runpy
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from ternplug.comparison.folds import design_folds
from ternplug.comparison.sample import ComparedRows, read_sample
from ternplug.data.schema import Schema
from ternplug.data.table import Targets
from ternplug.host import RawRows, host_of
from ternplug.reading.roles import Roles
from tests.hosts import regressor

N_ROWS = 200
Y = (np.random.default_rng(0).random(N_ROWS) < 0.3).astype(float)


def sample(y=Y, classes=("no", "yes"), **more):
    X, targets = pd.DataFrame({"x": np.zeros(len(y))}), Targets(y, np.ones(len(y)))
    return ComparedRows(
        X, Schema((), "city64", True), targets, classes and np.array(classes), **more
    )


@pytest.mark.parametrize("classes", [None, ("no", "yes")])
def test_default_folds_are_those_of_the_benchmarks(classes):
    protocol = runpy.run_path(Path(__file__).parents[2] / "examples/benchmarks/protocol.py")
    rows = sample(classes=classes)
    data = protocol["Dataset"]("", rows.X, Y.astype(int), [], is_regression=classes is None)
    expected = [*protocol["folds"](data, 0), *protocol["folds"](data, 1)]
    design = design_folds(rows, cv=5, repeats=2, seed=0)
    for ours, theirs in zip(design.folds, expected, strict=True):
        for part in ("train", "stop", "test"):
            np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))
    assert design.test_to_train == pytest.approx(1 / 4)


@pytest.mark.parametrize("classes", [None, ("no", "yes")])
def test_a_group_stays_on_one_side(classes):
    groups = np.arange(N_ROWS) % 31
    for fold in design_folds(sample(classes=classes, groups=groups), 4, 1, 0).folds:
        sides = [set(groups[rows]) for rows in (fold.train, fold.stop, fold.test)]
        assert all(sides)
        assert sum(map(len, sides)) == 31


@given(n_times=st.integers(6, 60), cv=st.integers(2, 4), seed=st.integers(0, 99))
def test_out_of_time_folds_train_then_stop_then_test(n_times, cv, seed):
    time = np.random.default_rng(seed).permutation(N_ROWS) % n_times
    folds = design_folds(sample(classes=None, time=time), cv, 1, 0).folds
    assert len(folds) == cv
    for fold in folds:
        assert (np.diff(time[fold.train]) >= 0).all()
        assert time[fold.train].max() < time[fold.stop].min()
        assert time[fold.stop].max() < time[fold.test].min()
        assert len(fold.train) + len(fold.stop) == np.sum(time < time[fold.test].min())
    assert time[folds[-1].test].max() == n_times - 1


def test_a_splitters_folds_are_kept_in_every_repeat():
    design = design_folds(sample(time=np.arange(N_ROWS)), TimeSeriesSplit(3), 2, 0)
    expected = [test.tolist() for _, test in TimeSeriesSplit(3).split(Y)]
    assert [fold.test.tolist() for fold in design.folds] == expected * 2
    assert not design.reshuffles
    assert design.folds[0].seed is None
    assert design.folds[3].seed is not None


@pytest.mark.parametrize("cv", [2, 5, ShuffleSplit(1, random_state=0)])
def test_there_are_always_three_seed_checks(cv):
    design = design_folds(sample(), cv, 1, 0)
    assert len({seed for fold in design.folds for seed in fold.check_seeds}) == 3
    assert (design.blocks is not None) == (design.n_folds == 1)


@pytest.mark.parametrize(
    ("rows", "cv", "message"),
    [
        (sample(), 1, "cv must be a whole number, 2 or more, not 1"),
        (sample(), "five", "cv must be a whole number"),
        (sample(), [], "no folds"),
        (sample(), [(range(150), range(100, 200))], "fold 0 tests rows that it trains on"),
        (sample(), [(range(150), [999])], "positions of rows"),
        (sample(), [(np.flatnonzero(Y), np.flatnonzero(1 - Y))], "class 'no' has too few rows"),
        (sample(np.append(Y, 2), ("no", "yes", "maybe")), 5, "class 'maybe' has too few rows"),
        (sample(Y[:8], None), 2, "4 training rows in a fold are too few"),
        (sample(groups=np.arange(N_ROWS) % 3), 5, "3 groups are too few for 5 folds"),
        (sample(time=np.arange(N_ROWS) % 3), 5, "time has 3 distinct values"),
        (sample(time=np.arange(N_ROWS)), KFold(2), "later than its test rows"),
        (sample(time=np.arange(N_ROWS), groups=Y), 5, "2 groups are too few for 5 folds in time"),
        (sample(n_fixed_test=50), 3, "either cv or a fixed test set"),
    ],
)
def test_folds_that_cannot_be_trusted_are_refused(rows, cv, message):
    with pytest.raises(ValueError, match=message):
        design_folds(rows, cv, 1, 0)


@pytest.mark.parametrize("is_panel", [True, False])
def test_groups_and_time_together_test_later_rows_of_other_groups(is_panel):
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(60, size=900))
    groups = rng.integers(30, size=900) if is_panel else 2 * time + rng.integers(6, size=900)
    host, data = regressor("xgboost"), RawRows(rng.normal(size=(900, 2)), rng.normal(size=900))
    sample = read_sample(host_of(host), host, data, None, None, Roles(time=time, groups=groups))
    for fold in design_folds(sample, cv=3, repeats=1, seed=0).folds:
        for earlier, later in combinations((fold.train, fold.stop, fold.test), 2):
            assert time[earlier].max() < time[later].min()
            assert not set(groups[earlier]) & set(groups[later])
