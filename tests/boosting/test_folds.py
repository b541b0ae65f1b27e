from dataclasses import replace

import numpy as np

from ternplug.boosting.folds import make_folds
from ternplug.data.holdout import Holdout
from tests.learner import dataset


def test_a_panel_of_two_times_is_tested_on_the_second():
    rows = dataset({"x": np.arange(100.0)}, np.arange(100.0))
    rows = replace(rows, groups=np.arange(100, dtype=np.uint32) % 50, time=np.arange(100) // 50)
    folds = make_folds(rows, Holdout(0.2))
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(50, 100))
    assert all(fold.trained.max() < 50 for fold in folds)
