"""A fit on a local Dask cluster, against `xgboost.dask` there and our own fit in memory.

    python examples/benchmarks/on_dask.py [--rows 5000000] [--repeats 3] [--only speed memory]

The cluster has two workers of one thread, and the fit in memory two threads. The rows are on the
workers before the clock starts, and a small fit has compiled the kernels. Use an idle machine.
"""

import argparse
import pickle
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from functools import partial
from statistics import median
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster, wait
from sklearn.metrics import log_loss
from xgboost.dask import DaskXGBClassifier

import generated
from speed import make
from ternplug.backends.dask.shards import Shards

N_TREES, PARTITION_ROWS = 200, 250_000


def partition(seed: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Columns beyond the generated ones are noise."""
    X, y = generated.numeric(PARTITION_ROWS, seed=seed)
    noise = np.random.default_rng([seed, 1]).random((len(X), n_columns - X.shape[1]), np.float32)
    return np.hstack([X, noise]), y.astype(np.int64)


def on_workers(n_rows: int, n_columns: int = 28) -> tuple[da.Array, da.Array]:
    seeds = range(2, 2 + n_rows // PARTITION_ROWS)
    parts = [dask.delayed(partition)(seed, n_columns) for seed in seeds]
    X = da.concatenate([da.from_delayed(p[0], (PARTITION_ROWS, n_columns), "f4") for p in parts])
    y = da.concatenate([da.from_delayed(p[1], (PARTITION_ROWS,), "i8") for p in parts])
    wait(both := dask.persist(X, y))
    return both


def speed(n_rows: int, repeats: int) -> None:
    lazy, (new, new_y) = on_workers(n_rows), generated.numeric(200_000, seed=1)
    whole = dask.compute(*lazy)

    def xgboost_dask(n_trees):
        return DaskXGBClassifier(**make("xgboost", 1, n_trees).get_params())

    cases = {"xgboost.dask": (xgboost_dask, lazy)}
    for host in ("catboost", "xgboost"):
        for place, rows in {"on Dask": lazy, "in memory": whole}.items():
            cases[f"{host} {place}"] = lambda n, host=host: make(f"ours-{host}", n_trees=n), rows
    seconds, losses = defaultdict(list), {}
    for turn in range(repeats):
        for name, (learner, (X, y)) in cases.items():
            if turn == 0:
                learner(2).fit(X[: 2 * PARTITION_ROWS], y[: 2 * PARTITION_ROWS])
            started = time.perf_counter()
            model = learner(N_TREES).fit(X, y)
            seconds[name].append(time.perf_counter() - started)
            rows = da.from_array(new) if name == "xgboost.dask" else new
            losses[name] = log_loss(new_y, np.asarray(model.predict_proba(rows)))
            print(f"{name}: {seconds[name][-1]:.1f} s, log loss {losses[name]:.5f}", flush=True)
    for host in ("catboost", "xgboost"):
        own, local = f"{host} on Dask", f"{host} in memory"
        print(
            f"{own}: {median(seconds['xgboost.dask']) / median(seconds[own]):.2f} times as fast as "
            f"xgboost.dask; {median(seconds[own]) / median(seconds[local]):.2f} times the time in "
            f"memory, and {losses[own] / losses[local] - 1:+.2%} in loss"
        )


def categories() -> None:
    """Statistics from the workers' tallies, against those of a fit in memory."""
    (X, y), (new, new_y) = generated.categorical(1_000_000), generated.categorical(200_000, seed=1)
    lazy = dask.persist(*(dd.from_pandas(each, npartitions=8) for each in (X, pd.Series(y))))
    for host in ("catboost", "xgboost"):
        seconds, losses = [], []
        for rows in (lazy, (X, y)):
            started = time.perf_counter()
            model = make(f"ours-{host}", n_trees=N_TREES).fit(*rows)
            seconds.append(time.perf_counter() - started)
            losses.append(log_loss(new_y, model.predict_proba(new)))
        print(
            f"{host}, ten categorical columns: {seconds[0] / seconds[1]:.2f} times the time in "
            f"memory, and {losses[0] / losses[1] - 1:+.2%} in loss"
        )


def traffic(n_rows: int) -> None:
    """What passes between the client and each worker, as pickled, without Dask's own headers."""
    (X, y), ask = on_workers(n_rows), Shards.ask
    for host in ("catboost", "xgboost"):
        counted, received = Counter(), Counter()

        def counting(shards, method, *arguments, counted=counted, received=received):
            n_sent, answers = len(shards._sent), ask(shards, method, *arguments)
            counted["bytes sent"] += sum(len(command) for command, _ in shards._sent[n_sent:])
            counted["round trips"] += 1
            received[method] += len(pickle.dumps(answers)) / len(answers)
            return answers

        with patch.object(Shards, "ask", counting):
            make(f"ours-{host}", n_trees=N_TREES).fit(X, y)
        figures = counted | Counter({f"bytes from {name}": n for name, n in received.items()})
        shown = ", ".join(f"{n / N_TREES:,.1f} {name}" for name, n in figures.items())
        print(f"{host}, for a tree and a worker: {shown}")


@contextmanager
def peak_growth():
    """Prints how far this process's resident memory rose. The scheduler is in it too."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch():
        while not done.wait(0.005):
            seen.append(process.memory_info().rss)

    (watcher := threading.Thread(target=watch)).start()
    yield
    done.set()
    watcher.join()
    print(f"the client grew by {(max(seen) - seen[0]) / 1e6:,.0f} MB")


def memory() -> None:
    """First of all, so that the growth includes loading the kernels."""
    X, y = on_workers(6_000_000, 40)
    for host in ("catboost", "xgboost"):
        print(f"{host}, {X.nbytes / 1e6:,.0f} MB of rows:", end=" ")
        with peak_growth():
            make(f"ours-{host}", n_trees=20).fit(X, y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=["memory", "speed", "traffic", "categories"])
    given = parser.parse_args()
    parts = {
        "memory": memory,
        "categories": categories,
        "speed": partial(speed, given.rows, given.repeats),
        "traffic": partial(traffic, given.rows),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        for name in given.only:
            parts[name]()


if __name__ == "__main__":
    main()
