"""Tables for intervals, several targets, survival and ranking: real ones, and some made for it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

import protocol

MADE_FROM = ("california", "employee_salaries", "bike_sharing")
MADE_ROWS, QUERY_ROWS = 6000, 20


@dataclass(frozen=True)
class Table:
    name: str
    kind: str
    X: pd.DataFrame
    y: np.ndarray  # for survival, a time that is negative if it is censored
    queries: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Table":
        queries = None if self.queries is None else self.queries[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], queries=queries)


def real_tables(folder: Path) -> Iterator[Table]:
    """Those whose `task` in `datasets.json` is "ranking", "multilabel" or "survival"."""
    for name, about in json.loads((folder / "datasets.json").read_text()).items():
        X = pd.read_csv(
            folder / about["file"], dtype=dict.fromkeys(about["cat_features"], "category")
        )
        y = X[about["target"]].to_numpy(np.float64)
        features = X.drop(columns=about.get("non_feature_columns", about["target"]))
        if about["task"] == "ranking":
            yield Table(name, "ranking", features, y, pd.factorize(X[about["group"]])[0])
        elif about["task"] == "multilabel":
            yield Table(name, "labels", features, y)
        elif about["task"] == "survival":  # a time of 0 has no logarithm
            yield Table(name, "survival", features, np.where(X[about["event"]], y + 1, -y - 1))


def made_tables(folders: Sequence[Path], names: Sequence[str] = MADE_FROM) -> Iterator[Table]:
    """Each regression table as it is, and turned into the other kinds."""
    for data in protocol.tables(folders, names, MADE_ROWS):
        rng, X, y = np.random.default_rng(0), data.X, data.y.astype(np.float64)
        yield Table(data.name, "intervals", X, y)

        moved = X.select_dtypes("number").dropna(axis=1).nunique().nlargest(2).index
        targets = np.column_stack([y, X[moved]])
        yield Table(data.name, "targets", X.drop(columns=moved), targets / targets.std(axis=0))

        time = np.ceil(100 * y / np.median(y)).clip(min=1)
        end = np.ceil(rng.exponential(300, len(y)))
        yield Table(data.name, "survival", X, np.where(time <= end, time, -end))

        grades = np.digitize(y, np.quantile(y, [0.6, 0.8, 0.9, 0.97])).astype(np.float64)
        shuffled = Table(data.name, "ranking", X, grades).take(rng.permutation(len(y)))
        yield replace(shuffled, queries=np.arange(len(y)) // QUERY_ROWS)
