"""Ranking the results of each search, and comparing with CatBoost on whole searches."""

import numpy as np
import pandas as pd
from catboost import CatBoostRanker

import ternplug

rng = np.random.default_rng(0)
search = np.repeat(np.arange(300), 10)  # the rows of a query are adjacent
X = pd.DataFrame({"match": rng.random(3000), "site": rng.choice(list("abcdefghijkl"), 3000)})
relevance = np.digitize(X["match"] + 0.3 * (X["site"] < "d") + rng.normal(0, 0.2, 3000), [0.7, 1.1])

host = CatBoostRanker(iterations=40, learning_rate=0.1, depth=3, verbose=0)
old, new = search < 240, search >= 240
model = ternplug.wrap(host).fit(X[old], relevance[old], group_id=search[old])
print(f"NDCG on new searches: {model.score(X[new], relevance[new], search[new]):.3f}")
print(f"It deploys as a {type(model.to_host()).__name__}\n")

print(ternplug.compare(host, X, relevance, groups=search, cv=3))
