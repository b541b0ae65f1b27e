"""Clusters on the loopback address, and tables to put on them."""

import time
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from distributed import LocalCluster
from xgboost import XGBClassifier, XGBRegressor

from tests.catboost.training import QUIET

SMALL_SAMPLE = 4000
SHORT = {"n_estimators": 12, "learning_rate": 0.3}


def local_cluster(n_workers, **options):
    options = {"threads_per_worker": 1, "silence_logs": 50, "host": "127.0.0.1"} | options
    any_port = {"dashboard_address": "127.0.0.1:0"}  # the scheduler takes one in any case
    return LocalCluster(
        n_workers=n_workers, dashboard_address=None, scheduler_kwargs=any_port, **options
    )


def classifier(host, **given):
    return CatBoostClassifier(**QUIET | given) if host == "catboost" else XGBClassifier(**given)


def regressor(host, **given):
    return CatBoostRegressor(**QUIET | given) if host == "catboost" else XGBRegressor(**given)


def table(n_rows=9000, seed=0):
    """Numbers with gaps and categories that interact, and a target that follows from them."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(size=(3, 600))
    age, income = rng.normal(size=(2, n_rows))
    shop, region, product = rng.integers(600, size=n_rows), *rng.integers(12, size=(2, n_rows))
    signal = np.sin(2 * age) + 0.5 * income + effects[0, shop] + effects[1, 12 * region + product]
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, age),
            "income": income,
            "shop": pd.Series(shop).map("s{}".format),
            "region": pd.Series(region).map("r{}".format).mask(region == 3),
            "product": pd.Categorical.from_codes(product, list("lkjihgfedcba")),
        }
    )
    return X, pd.Series(signal + rng.normal(size=n_rows), name="amount")


def cut(rows, *starts):
    """A Dask frame or series whose partitions begin at row 0 and at these."""
    parts = (rows.iloc[a:b] for a, b in pairwise([0, *starts, len(rows)]))
    return dd.from_delayed([*map(dask.delayed, parts)], meta=rows.iloc[:0], verify_meta=False)


def wait_until_empty(client, but=frozenset()):
    """Whether the workers come to hold no other result or actor, and no task of ours is left."""

    def held(dask_worker):
        return {*dask_worker.data, *dask_worker.state.actors} - but

    for _ in range(200):
        has_tasks = any("ternplug" in str(key) for key in list(client.cluster.scheduler.tasks))
        if not has_tasks and not any(client.run(held).values()):
            return True
        time.sleep(0.05)
    return False
