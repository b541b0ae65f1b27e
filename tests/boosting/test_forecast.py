"""What the latest rows choose, and intervals that cover with nothing set."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error

import ternplug
from tests.hosts import both_hosts, regressor

pytestmark = both_hosts
UNSET = {"learning_rate": None, "max_depth": None, "n_estimators": 150}


def dated(level_of_day, n_rows=4000):
    rng = np.random.default_rng(0)
    day, x = np.sort(rng.integers(len(level_of_day), size=n_rows)), rng.normal(size=n_rows)
    X = pd.DataFrame({"when": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"), "x": x})
    return X, level_of_day[day] + x / 4 + rng.normal(0, 0.5, n_rows)


@pytest.mark.parametrize("given", [{"n_estimators": 100}, UNSET])
def test_the_last_days_accidents_are_not_carried_forward(host, given):
    shocks = np.random.default_rng(1).normal(size=500)
    shocks[390:400] = 2.5
    X, y = dated(shocks)
    past = X.when < X.when[0] + pd.Timedelta(days=400)
    model = ternplug.wrap(regressor(host, **given)).fit(X[past], y[past], time="when")
    error = root_mean_squared_error(y[~past], model.predict(X[~past]))
    assert error < 1.06 * root_mean_squared_error(y[~past], np.full(sum(~past), y[past].mean()))


def test_a_trend_is_followed(host):
    X, y = dated(np.linspace(0, 8, 500))
    model = ternplug.wrap(regressor(host)).fit(X[:3800], y[:3800], time="when")
    assert root_mean_squared_error(y[3800:], model.predict(X[3800:])) < 0.8
    assert any(text.startswith("when < 2024-") for text in model.splits().left)


def test_a_marker_of_missing_values_does_not_blank_a_part_of_a_date(host):
    X, y = dated(np.linspace(0, 8, 100), n_rows=400)
    plain, marked = (
        ternplug.wrap(regressor(host), missing_values=markers).fit(X, y)
        for markers in (None, [0, 99])
    )
    np.testing.assert_array_equal(marked.predict(X), plain.predict(X))
    exported = marked.to_host().predict(marked.to_host_input(X))
    np.testing.assert_allclose(exported, plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("mode", ["fast", "best"])
def test_an_interval_covers_new_rows(host, mode):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(22_000, 6))
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + rng.normal(0, 0.3, len(X))
    if host == "catboost":
        config = regressor(host, "MultiQuantile:alpha=0.1,0.9", **UNSET)
    else:
        config = regressor(host, "reg:quantileerror", quantile_alpha=np.array([0.1, 0.9]), **UNSET)
    model = ternplug.wrap(config, mode=mode).fit(X[:2000], y[:2000])
    (low, high), y = model.predict(X[2000:]).T, y[2000:]
    assert 0.77 < np.mean((low <= y) & (y <= high)) < 0.83
    shift = model.settings_.set_index("name").value["shift"]
    assert mean_pinball_loss(y, low, alpha=0.1) < mean_pinball_loss(y, low - shift[0], alpha=0.1)
