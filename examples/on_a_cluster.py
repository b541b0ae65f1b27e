"""Training on a Dask cluster from Parquet files, and writing predictions from there."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dask.dataframe as dd
import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from distributed import Client, LocalCluster

import ternplug


def sales_of(day: int) -> pd.DataFrame:
    rng = np.random.default_rng(day)
    shop, price = rng.integers(200, size=3000), rng.uniform(1, 9, 3000)
    sold = shop % 7 + 4 * (np.abs(price - 4) < 1) + rng.normal(size=3000)
    return pd.DataFrame({"shop": [f"shop {each}" for each in shop], "price": price, "sold": sold})


def main(folder: Path) -> None:
    dd.from_map(sales_of, range(6)).to_parquet(folder / "sales", write_index=False)
    sales = dd.read_parquet(folder / "sales")
    host = CatBoostRegressor(iterations=30, learning_rate=0.3, depth=3, verbose=False)

    def train(rows: dd.DataFrame):
        return ternplug.wrap(host).fit(rows[["shop", "price"]], rows["sold"])

    model, other = train(sales), train(sales.repartition(npartitions=2))
    sales.assign(forecast=model.predict(sales, lazy=True)).to_parquet(folder / "forecasts")
    print(pd.read_parquet(folder / "forecasts").head())
    is_same = np.array_equal(model.predict(sales), other.predict(sales))
    print(f"Six partitions and two give the same bits: {is_same}")


if __name__ == "__main__":
    # For a real cluster: Client("tcp://SCHEDULER:8786", direct_to_workers=True).
    local = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with local, Client(local), TemporaryDirectory() as scratch:
        main(Path(scratch))
