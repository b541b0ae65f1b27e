"""A survival model's `score`, and targets from which such models could learn nothing."""

import numpy as np
import pytest
from xgboost import XGBRanker

import ternplug
from tests.hosts import regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 2))
TIME, END = np.exp(X[:, 0] + RNG.normal(0, 0.5, 200)), RNG.uniform(0.5, 5, 200)
SEEN, IS_EVENT = np.minimum(TIME, END), TIME < END


@pytest.mark.parametrize(
    ("host", "loss"),
    [
        ("catboost", "Cox"),
        ("catboost", "SurvivalAft"),
        ("xgboost", "survival:cox"),
        ("xgboost", "survival:aft"),
    ],
)
def test_the_score_is_the_share_of_known_pairs_that_are_in_order(host, loss):
    is_cox = "cox" in loss.lower()
    bounds = np.column_stack([SEEN, np.where(IS_EVENT, SEEN, np.inf)])
    y = np.where(IS_EVENT, SEEN, -SEEN) if is_cox else bounds
    model = ternplug.wrap(regressor(host, loss, n_estimators=10)).fit(X, y)
    lifetimes = model.predict(X) * (-1 if is_cox else 1)
    first, second = np.nonzero(IS_EVENT[:, None] & (SEEN[:, None] < SEEN))
    expected = np.mean((1 + np.sign(lifetimes[second] - lifetimes[first])) / 2)
    assert model.score(X, y) == pytest.approx(expected)
    assert expected > 0.75


def test_xgboost_is_not_trained_without_an_event_or_a_pair_to_rank():
    with pytest.raises(ValueError, match="no event"):
        ternplug.wrap(regressor("xgboost", "survival:cox")).fit(X, -SEEN)
    with pytest.raises(ValueError, match="none can be ranked"):
        ternplug.wrap(XGBRanker(n_jobs=1)).fit(X, np.ones(200), qid=np.arange(200) // 5)
