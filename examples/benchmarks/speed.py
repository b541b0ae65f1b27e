"""Speed as ratios to peers in the same run, two threads each.

    python examples/benchmarks/speed.py DATA_FOLDER... [--only numeric scoring ...] [--repeats 3]

A fit is timed whole, with encoding and borders, after a small fit that compiles. Large fits each
run in a process of their own, which gives their peak memory. Run it on an idle machine.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context
from operator import truediv
from pathlib import Path
from statistics import geometric_mean, median
from typing import NamedTuple

from sklearn.metrics import log_loss

import generated
import protocol
import ternplug
from learners import CATBOOST_STOPPED, XGBOOST_STOPPED, fit_and_score, fit_host

MILLION = 1_000_000
SMALL_FIT = """
import numpy, ternplug
from catboost import CatBoostClassifier
X = numpy.random.default_rng(0).random((500, 5))
ternplug.wrap(CatBoostClassifier(iterations=20, verbose=False)).fit(X, X[:, 0] > 0.5)
"""


class Run(NamedTuple):
    seconds: float
    loss: float
    megabytes: float


def make(learner: str, threads: int = protocol.THREADS, n_trees: int = 200, config=(), **options):
    """Depth 6, learning rate 0.1. "ours-" before a host's name wraps that host's config."""
    if learner.startswith("ours-"):
        host = make(learner.removeprefix("ours-"), threads, n_trees, config)
        return ternplug.wrap(host, **options)
    shared = {"n_estimators": n_trees, "max_depth": 6, "learning_rate": 0.1} | dict(config)
    if learner == "catboost":
        from catboost import CatBoostClassifier

        quiet = {"verbose": False, "allow_writing_files": False}
        return CatBoostClassifier(
            **shared, **quiet, leaf_estimation_iterations=1, thread_count=threads
        )
    if learner == "xgboost":
        from xgboost import XGBClassifier

        return XGBClassifier(**shared, tree_method="hist", n_jobs=threads)
    from lightgbm import LGBMClassifier

    return LGBMClassifier(**shared, num_leaves=64, n_jobs=threads, verbose=-1)


def fit(model, X, y):
    listed = {"cat_features": list(X.columns)} if hasattr(X, "columns") else {}
    return model.fit(X, y, **listed)


def fit_large(table, n_rows: int, settings: dict) -> Run:
    fit(make(**settings | {"n_trees": 2}), *table(5000))
    X, y = table(n_rows)
    started = time.perf_counter()
    model = fit(make(**settings), X, y)
    seconds = time.perf_counter() - started
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    X, y = table(min(n_rows, 200_000), seed=1)
    return Run(seconds, log_loss(y, model.predict_proba(X)), megabytes)


def measure(table, cases: dict[str, dict], repeats: int, n_rows: int = MILLION) -> dict[str, Run]:
    """Medians for `make`'s settings. The cases take turns, so a slow minute falls on them all."""
    runs = {name: [] for name in cases}
    # A spawned process would report the peak of this one as its own.
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        for _ in range(repeats):
            for name, settings in cases.items():
                runs[name].append(pool.submit(fit_large, table, n_rows, settings).result())
    medians = {name: Run(*map(median, zip(*each, strict=True))) for name, each in runs.items()}
    for name, run in medians.items():
        times = ", ".join(f"{each.seconds:.1f}" for each in runs[name])
        print(f"  {name}, {n_rows:,} rows: {run.seconds:.1f} s ({times}),", end=" ")
        print(f"log loss {run.loss:.5f}, {run.megabytes:,.0f} MB", flush=True)
    return medians


def race(chosen, recipe: protocol.Protocol, n_folds: int, mode: str = "fast") -> None:
    """The host and ternplug in turn on each table's first folds."""
    host_fit, our_fit = partial(fit_host, recipe), partial(fit_host, recipe, mode=mode)
    ratios = []
    for data in chosen:
        turns = [
            [fit_and_score(each, data, fold)["seconds"] for each in (host_fit, our_fit)]
            for fold in islice(protocol.folds(data, seed=0), n_folds)
        ]
        host, ours = map(median, zip(*turns, strict=True))
        ratios.append(host / ours)
        print(
            f"{data.name}: host {host:.2f} s, ternplug {ours:.2f} s, {ratios[-1]:.2f} times faster"
        )
    print(f"times faster: geometric mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def tables(arguments) -> None:
    chosen = protocol.tables(arguments.folders, ("adult", "bank", "amazon"))
    race(chosen, CATBOOST_STOPPED, arguments.repeats)


def small(arguments) -> None:
    """Under 20,000 rows, with no categorical column."""
    every = protocol.tables(arguments.folders)
    chosen = (d for d in every if len(d.y) < 20_000 and not d.categorical)
    race(chosen, CATBOOST_STOPPED, arguments.repeats)


def xgboost(arguments) -> None:
    race(protocol.tables(arguments.folders), XGBOOST_STOPPED, arguments.repeats)


def xgboost_default(arguments) -> None:
    race(
        protocol.tables(arguments.folders), protocol.PROTOCOLS["XGBoost default"], arguments.repeats
    )


def reference(arguments) -> None:
    chosen = protocol.tables(arguments.folders, ("adult", "hmeq", "abalone"))
    race(chosen, CATBOOST_STOPPED, 1, mode="reference")


def numeric(arguments) -> None:
    default = {"learner": "ours-catboost"}
    cases = {
        "ours": default,
        **{name: {"learner": name} for name in ("catboost", "lightgbm", "xgboost", "ours-xgboost")},
        "one thread": default | {"threads": 1},
        "all rows": default | {"config": {"bootstrap_type": "No"}},
    }
    runs = measure(generated.numeric, cases, arguments.repeats)
    for one, other in [
        ("catboost", "ours"),
        ("lightgbm", "ours"),
        ("xgboost", "ours"),
        ("xgboost", "ours-xgboost"),
        ("one thread", "ours"),
        ("xgboost", "all rows"),
    ]:
        print_ratios(runs, one, other)


def arities(arguments) -> None:
    cases = {f"arity {arity}": {"learner": "ours-catboost", "arity": arity} for arity in (2, 3)}
    print_ratios(measure(generated.numeric, cases, arguments.repeats), "arity 3", "arity 2")


def ten_million(arguments) -> None:
    measure(generated.numeric, {"ours": {"learner": "ours-catboost"}}, 1, 10 * MILLION)


def sparse(arguments) -> None:
    """10,000 columns, 0.3% filled."""
    cases = {name: {"learner": name} for name in ("xgboost", "ours-xgboost")}
    print_ratios(measure(generated.sparse_words, cases, arguments.repeats, 5000), *cases)


def categorical(arguments) -> None:
    runs = measure(generated.categorical, {"ours": {"learner": "ours-catboost"}}, arguments.repeats)
    runs |= measure(generated.categorical, {"catboost": {"learner": "catboost"}}, 1)  # minutes
    print_ratios(runs, "catboost", "ours")


def print_ratios(runs: dict[str, Run], one: str, other: str) -> None:
    seconds, loss, memory = map(truediv, runs[one], runs[other])
    print(f"{one} over {other}: time {seconds:.2f}, log loss {loss:.4f}, peak memory {memory:.2f}")


def scoring(arguments) -> None:
    from catboost import Pool

    def seconds(model, X, number: int) -> float:
        # CatBoost scores on every core unless it is told otherwise.
        call = partial(model.predict_proba, X, thread_count=protocol.THREADS)
        return timeit.timeit(call, number=number) / number

    for table in (generated.numeric, generated.categorical):
        models = [fit(make(learner), *table(50_000)) for learner in ("ours-catboost", "catboost")]
        X, _ = table(200_000, seed=1)
        cases = {f"200,000 {table.__name__} rows": (X, 1)}
        if table is generated.numeric:
            cases["one numpy row"] = X[:1], 300
        listed = list(X.columns) if hasattr(X, "columns") else None
        cases[f"those {table.__name__} rows in a Pool"] = Pool(X, cat_features=listed), 1
        for case, (rows, number) in cases.items():
            turns = [[seconds(model, rows, number) for model in models] for _ in range(15)]
            ours, host = map(median, zip(*turns, strict=True))
            print(f"{case}: {1000 * ours:.3f} ms, {ours / host:.2f} of CatBoost's time")


def threads(arguments) -> None:
    """On 50,000 rows: two threads against one, and two processes side by side against in turn."""
    cases = {count: {"learner": "ours-catboost", "threads": count} for count in (1, 2)}
    print_ratios(measure(generated.numeric, cases, arguments.repeats, 50_000), *cases)
    with ProcessPoolExecutor(2, get_context("forkserver")) as pool:

        def seconds(n_at_once: int) -> float:
            started = time.perf_counter()
            for _ in range(2 // n_at_once):
                list(pool.map(fit_some, [50_000] * n_at_once))
            return time.perf_counter() - started

        seconds(2)
        turns = [seconds(2) / seconds(1) for _ in range(arguments.repeats)]
    print(f"two fits side by side over one after the other: time {median(turns):.2f}")


def fit_some(n_rows: int) -> None:
    fit(make("ours-catboost"), *generated.numeric(n_rows))


def start_up(arguments) -> None:
    with tempfile.TemporaryDirectory() as cache:

        def seconds(*command: str, checkout: Path | None = None) -> float:
            started = time.perf_counter()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
            if checkout is not None:
                environment["PYTHONPATH"] = f"{checkout}{os.pathsep}{checkout / 'adapters'}"
            subprocess.run(
                [sys.executable, *command], env=environment, check=True, capture_output=True
            )
            return time.perf_counter() - started

        print(f"first ever fit: {(first := seconds('-c', SMALL_FIT)):.1f} s")
        if arguments.earlier is not None:
            earlier = seconds("-P", "-c", SMALL_FIT, checkout=arguments.earlier.resolve())
            print(f"the earlier release: {earlier:.1f} s, {earlier / first:.2f} times as long")
        print(f"in a later process: {median(seconds('-c', SMALL_FIT) for _ in range(3)):.1f} s")
        print(f"--help: {median(seconds('-m', 'ternplug.cli', '--help') for _ in range(3)):.2f} s")


def main() -> None:
    in_order = (
        tables,
        small,
        xgboost,
        xgboost_default,
        reference,
        numeric,
        arities,
        ten_million,
        categorical,
    )
    in_order += sparse, threads, scoring, start_up
    parts = {part.__name__: part for part in in_order}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--earlier", type=Path, help="a checkout whose first fit is timed too")
    arguments = parser.parse_args()
    for name in arguments.only:
        print(f"\n== {name}", flush=True)
        parts[name](arguments)


if __name__ == "__main__":
    main()
