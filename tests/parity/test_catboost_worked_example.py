"""Two trees on fifteen loans, level by level.

The rows and CatBoost's probabilities are from Fedor Tarasov's article on Habr, in which he rebuilds
CatBoost in Python and Excel.
"""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.metrics import log_loss

from ternplug.boosting.booster import Booster
from ternplug.compute.workers import Workers
from ternplug.reading.problems import read_problem
from ternplug_catboost import HOST
from tests.catboost.training import QUIET, assert_same_margins, fit_both
from tests.learner import store_for, with_options

LOANS = pd.DataFrame(
    [
        (0.10, 100000, 1, 0.675124),
        (0.15, 80000, 1, 0.659438),
        (0.05, 60000, 1, 0.657338),
        (0.18, 120000, 1, 0.677169),
        (0.12, 50000, 1, 0.657338),
        (0.08, 150000, 1, 0.675124),
        (0.40, 30000, 0, 0.340116),
        (0.35, 45000, 0, 0.358294),
        (0.50, 80000, 0, 0.340116),
        (0.45, 25000, 0, 0.340116),
        (0.55, 70000, 0, 0.340116),
        (0.25, 90000, 1, 0.677169),
        (0.28, 110000, 1, 0.613931),
        (0.26, 35000, 0, 0.395619),
        (0.29, 40000, 0, 0.358294),
    ],
    columns=["loan_percent_income", "person_income", "loan_status", "probability"],
)
X, Y = LOANS.iloc[:, :2], LOANS["loan_status"]
# Column, index of the border, border and score.
LEVELS = [
    [(0, 6, 0.255, 1.695285187), (1, 8, 85000, 1.896735143), (0, 10, 0.375, 1.9139964)],
    [(0, 8, 0.285, 1.391268638), (1, 3, 42500, 1.557835675), (0, 3, 0.135, 1.582888584)],
]


def config(depth=4):
    return CatBoostClassifier(
        iterations=2,
        depth=depth,
        learning_rate=0.8,
        reg_lambda=3,
        bootstrap_type="No",
        random_strength=0,
        score_function="Cosine",
        leaf_estimation_method="Newton",
        **QUIET,
    )


def test_splits_and_scores():
    problem = read_problem(HOST, HOST.read_fit_call(config(depth=3), X, Y))
    plan = with_options(HOST.plan(problem), problem.train, arity=2, mode="reference")
    booster = Booster(plan, store_for(plan, problem.train), Workers())
    for _ in LEVELS:
        booster.add_stage(plan.learning_rate)

    for tree, (grown, *_), levels in zip(booster.trees(2), booster.grown, LEVELS, strict=True):
        for split, info, level in zip(tree.splits, grown.splits, levels, strict=True):
            (condition,) = split.conditions
            border_index = grown.branches[info.start :].tolist().index(1) - 1
            found = condition.column, border_index, condition.threshold, info.score
            assert found == pytest.approx(level, rel=1e-7)


def test_the_fourth_split_repeats_one_and_goes():
    _, ours = fit_both(config(), X, Y)
    for tree, levels in zip(ours.ensemble_.trees, LEVELS, strict=True):
        thresholds = sorted(split.conditions[0].threshold for split in tree.splits)
        assert thresholds == pytest.approx(sorted(border for _, _, border, _ in levels))


def test_losses_and_probabilities():
    host, ours = fit_both(config(), X, Y)
    np.testing.assert_allclose(ours.predict_proba(X)[:, 1], LOANS["probability"], atol=1e-6)
    assert_same_margins(host, ours, X, tolerance=1e-12)

    # CatBoost measures its training loss with a rough logarithm. Ours is that of its predictions.
    losses, printed = (model.evals_result_["learn"]["Logloss"] for model in (ours, host))
    assert losses == pytest.approx(
        [log_loss(Y, p) for p in host.staged_predict_proba(X)], abs=1e-12
    )
    assert printed == pytest.approx([0.5341393, 0.4241715], abs=1e-7)
    assert losses == pytest.approx(printed, abs=1e-4)
