"""An 80% prediction interval whose ends never cross."""

import numpy as np
from catboost import CatBoostRegressor

import ternplug

rng = np.random.default_rng(0)
X = rng.uniform(0, 10, (4000, 3))
y = X[:, 0] + np.sin(X[:, 1]) + rng.normal(0, 0.1 + X[:, 0] / 5)  # the noise grows with the mean

host = CatBoostRegressor(loss_function="MultiQuantile:alpha=0.1,0.5,0.9", iterations=200, verbose=0)
model = ternplug.wrap(host).fit(X[:3000], y[:3000])

low, median, high = model.predict(X[3000:]).T
assert ((low <= median) & (median <= high)).all()
print(f"{np.mean((low <= y[3000:]) & (y[3000:] <= high)):.0%} of new rows fall inside the interval")
print(f"It is from {(high - low).min():.1f} to {(high - low).max():.1f} wide")
