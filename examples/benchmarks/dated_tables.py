"""Generated tables with dates: seasons, trends, shocks, and categories that come and go."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

N_ROWS = 10_000


class DatedTable(NamedTuple):
    """Rows in the order of time, which the column `when` holds."""

    name: str
    X: pd.DataFrame
    y: np.ndarray
    is_regression: bool = True


def generated(seed: int = 0) -> list[DatedTable]:
    makers = seasons, trends, daily_shocks, lasting_shocks, random_walk, short_lived_products
    return [DatedTable(make.__name__, *make(np.random.default_rng(seed))) for make in makers]


def _rows(rng, n_days: int, n_places: int):
    day, place = np.sort(rng.integers(n_days, size=N_ROWS)), rng.integers(n_places, size=N_ROWS)
    X = pd.DataFrame(
        {
            "when": pd.Timestamp("2021-03-01") + pd.to_timedelta(day, "D"),
            "place": pd.Categorical([f"place {each}" for each in place]),
            "van": pd.Categorical(rng.choice(list("pqrstuvw"), N_ROWS)),  # This one is noise.
            "x": rng.normal(size=N_ROWS),
        }
    )
    return X, day, place


def seasons(rng):
    """A few places, each with strong seasons of its own."""
    X, day, place = _rows(rng, n_days=1400, n_places=5)
    level, phase = rng.normal(size=5), rng.uniform(0, 2 * np.pi, 5)
    season = 2 * np.sin(2 * np.pi * day / 365.25 + phase[place])
    return X, (level[place] + season + X.x / 2).to_numpy() + rng.normal(size=N_ROWS)


def trends(rng):
    """Many places that each grow at their own rate, and are busier at weekends."""
    X, day, place = _rows(rng, n_days=700, n_places=40)
    level, growth = rng.normal(size=40), rng.normal(1, 1, 40)
    mean = level[place] + growth[place] * day / 365 + (X.when.dt.day_of_week >= 5) + X.x / 2
    return X, mean.to_numpy() + rng.normal(size=N_ROWS)


def daily_shocks(rng):
    """Little to learn, beside a shock on each day that nothing predicts."""
    X, day, _ = _rows(rng, n_days=300, n_places=3)
    return X, (X.x / 4).to_numpy() + rng.normal(size=300)[day] + rng.normal(0, 0.5, N_ROWS)


def lasting_shocks(rng):
    """Over three years, each day's shock fades within the next few."""
    X, day, _ = _rows(rng, n_days=1100, n_places=6)
    shocks = lfilter([0.8], [1, -0.6], rng.normal(size=1100))
    return X, (X.x / 5).to_numpy() + shocks[day] + rng.normal(size=N_ROWS)


def random_walk(rng):
    """The level wanders, so the last days are the best guide."""
    X, day, _ = _rows(rng, n_days=500, n_places=6)
    level = rng.normal(0, 0.15, 500).cumsum()
    return X, (X.x / 2).to_numpy() + level[day] + rng.normal(size=N_ROWS)


def short_lived_products(rng):
    """Each product is sold for 120 days, so a later period has many new ones."""
    X, day, place = _rows(rng, n_days=600, n_places=10)
    product = (day + rng.integers(120, size=N_ROWS)) // 3
    X["product"] = pd.Categorical([f"product {each}" for each in product])
    mean = rng.normal(size=10)[place] + rng.normal(size=240)[product] + X.x
    return X, mean.to_numpy() + rng.normal(size=N_ROWS)
