"""Keeping a benchmark's results so that it can resume, and printing them."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from protocol import FOLDS
from ternplug.comparison.intervals import corrected_resampled_t


class Results:
    """A file with a line of JSON for each measurement."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._records = [json.loads(line) for line in lines]

    def ensure(self, key: dict, measure: Callable[[], dict]) -> None:
        if any(key.items() <= record.items() for record in self._records):
            return
        record = key | measure()
        self._records.append(record)
        with self._path.open("a") as file:
            print(json.dumps(record), file=file)
        print(record, file=sys.stderr)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._records)


def paired_percent(figures: pd.DataFrame, pairs: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """For each table and pair of columns, the ratio in percent, with its 95% interval."""
    cells, means = {}, {}
    for title, (one, other) in pairs.items():
        ratios = np.log(figures[one] / figures[other]).dropna()
        cells[title] = {table: _percent(folds) for table, folds in ratios.groupby("table")}
        by_table = ratios.groupby("table").mean()
        means[title] = {
            "geometric mean": f"{100 * np.expm1(by_table.mean()):+.2f}",
            "median": f"{100 * np.expm1(by_table.median()):+.2f}",
            "tables below zero": f"{(by_table < 0).sum()} of {len(by_table)}",
        }
    return pd.concat([pd.DataFrame(cells), pd.DataFrame(means)]).fillna("")


def _percent(log_ratios: pd.Series) -> str:
    if len(log_ratios) == 1:
        return f"{100 * np.expm1(log_ratios.iloc[0]):+.1f}"
    interval = 100 * np.expm1(corrected_resampled_t(log_ratios, 1 / (FOLDS - 1)))
    return "{:+.1f} ({:+.1f}, {:+.1f})".format(*interval)


def markdown(frame: pd.DataFrame) -> str:
    rows = [["", *frame.columns], ["---"] * (frame.shape[1] + 1), *frame.itertuples()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)
