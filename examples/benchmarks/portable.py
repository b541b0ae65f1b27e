"""The size and scoring time of ONNX graphs and SQL queries, beside CatBoost on the same model.

    python examples/benchmarks/portable.py DATA_FOLDER --tables adult amazon

Each model is a wrapped default CatBoost config with 1,000 trees. All score on one thread, from
input that was prepared beforehand: for CatBoost a list or a `Pool`. This needs the `benchmark`
extra.
"""

import argparse
import sqlite3
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from catboost import CatBoostClassifier, Pool

import protocol
import ternplug
from results import markdown

N_ROWS = 10_000


def seconds(*works, repeats: int) -> np.ndarray:
    """The median time of each. They take turns, since a machine's speed varies."""
    times = np.empty((repeats, len(works)))
    for repeat, number in np.ndindex(times.shape):
        started = time.perf_counter()
        works[number]()
        times[repeat, number] = time.perf_counter() - started
    return np.median(times, axis=0)


def measure(data: protocol.Dataset) -> dict:
    config = CatBoostClassifier(iterations=1000, verbose=False, allow_writing_files=False)
    model = ternplug.wrap(config).fit(data.X[N_ROWS:], data.y[N_ROWS:])
    rows, graph = data.X[:N_ROWS], model.to_onnx().SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    run = partial(onnxruntime.InferenceSession(graph, options).run, ["probabilities"])
    by_host = partial(model.to_host().predict_proba, thread_count=1)
    for_host = model.to_host_input(rows)
    inputs = {
        "one row": (model.to_onnx_input(rows[:1]), for_host.iloc[0].tolist(), 2000),
        "a batch": (model.to_onnx_input(rows), Pool(for_host, cat_features=data.categorical), 15),
    }
    figures = {"ONNX, MB": len(graph) / 1e6}
    for name, (feeds, host_rows, repeats) in inputs.items():
        ours, theirs = seconds(partial(run, feeds), partial(by_host, host_rows), repeats=repeats)
        figures |= {f"{name}, ms": 1000 * ours, f"{name}, over CatBoost's time": ours / theirs}

    query, database = model.to_sql("t", dialect="sqlite"), sqlite3.connect(":memory:")
    rows.astype(dict.fromkeys(data.categorical, object)).to_sql("t", database)
    (in_sqlite,) = seconds(lambda: database.execute(query).fetchall(), repeats=1)
    return figures | {"SQL, MB": len(query) / 1e6, "a batch in SQLite, seconds": in_sqlite}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "amazon"])
    arguments = parser.parse_args()
    figures = {
        data.name: measure(data) for data in protocol.tables([arguments.folder], arguments.tables)
    }
    print(markdown(pd.DataFrame(figures).map("{:.3g}".format)))


if __name__ == "__main__":
    main()
