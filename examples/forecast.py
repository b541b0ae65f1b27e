"""A forecast of each shop's daily orders: dates, exposure, intervals, retraining and a new shop."""

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor

import ternplug

rng = np.random.default_rng(0)
days = pd.date_range("2024-01-01", "2025-06-30")
shops = pd.DataFrame({"shop": [f"shop {n}" for n in range(12)], "area": rng.uniform(50, 400, 12)})
rows = pd.DataFrame({"day": days}).merge(shops, how="cross")
rows = rows[(rows.shop != "shop 11") | (rows.day >= "2025-05-10")]  # This shop opens in May.
hours = rng.choice([6, 10, 12], len(rows))
rate = rows.area / 60 * (1 + (rows.day.dt.day_of_week >= 5) / 2) * (1 + rows.day.dt.month / 40)
orders = pd.Series(rng.poisson(hours * rate), rows.index)
rows["log_hours"] = np.log(hours)

counts = CatBoostRegressor(loss_function="Poisson", iterations=100, verbose=0)
bounds = CatBoostRegressor(loss_function="MultiQuantile:alpha=0.1,0.9", iterations=100, verbose=0)

for month in pd.period_range("2025-04", "2025-06", freq="M"):
    months = rows.day.dt.to_period("M")
    past, earlier, latest, now = (
        months < month,
        months < month - 1,
        months == month - 1,
        months == month,
    )

    # Orders grow with the hours that a shop is open, so their logarithm is an offset.
    mean = ternplug.wrap(counts).fit(rows[past], orders[past], time="day", offset="log_hours")
    errors = (mean.predict(rows[now]) - orders[now]).abs()

    # The latest month, which this fit does not see, says how wide the interval must be.
    interval = ternplug.wrap(bounds).fit(rows[earlier], orders[earlier], time="day")
    low, high = interval.calibrate(rows[latest], orders[latest]).predict(rows[now]).T
    covered = orders[now].between(low, high).mean()

    print(f"{month}: off by {errors.mean():.1f} orders; the 80% interval covers {covered:.0%}")
    if (is_new := rows.shop[now] == "shop 11").any():
        n_days = (rows.shop[past] == "shop 11").sum()
        print(f"  the new shop, after {n_days} days: off by {errors[is_new].mean():.1f}")
