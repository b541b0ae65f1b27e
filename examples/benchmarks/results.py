"""Keeping a benchmark's results so that it can resume, and printing them."""

import argparse
import json
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from protocol import FOLDS, PROTOCOLS
from ternplug.comparison.intervals import corrected_resampled_t


class Results:
    """A file with a line of JSON for each measurement."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self._records = [json.loads(line) for line in lines]

    def find(self, key: dict) -> dict:
        return next((record for record in self._records if key.items() <= record.items()), {})

    def ensure(self, key: dict, measure: Callable[[], dict]) -> None:
        if self.find(key):
            return
        record = key | measure()
        self._records.append(record)
        with self._path.open("a") as file:
            print(json.dumps(record), file=file)
        print(record, file=sys.stderr)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._records)


def protocol_parser(
    doc: str, results: str, protocols: Collection[str], seeds: int
) -> argparse.ArgumentParser:
    """The arguments of a benchmark that runs protocols on tables, with these defaults."""
    parser = argparse.ArgumentParser(description=doc.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--results", type=Path, default=Path(results))
    parser.add_argument("--tables", nargs="+")
    if protocols:
        parser.add_argument("--protocols", nargs="*", choices=PROTOCOLS, default=list(protocols))
    parser.add_argument("--seeds", type=int, default=seeds, help="each has its own folds")
    parser.add_argument("--folds", type=int, default=2, help="run the first so many of five")
    return parser


def log_ratios(records: pd.DataFrame, figure: str, learner: str, other: str) -> pd.DataFrame:
    """Tables by protocols: the mean over the folds that both learners have run."""
    fits = records.pivot(
        index=["table", "protocol", "seed", "fold"], columns="learner", values=figure
    )
    fits = fits.reindex(columns=[learner, other]).dropna()
    ratios = np.log(fits[learner] / fits[other]).rename("ratio").reset_index()
    by_protocol = ratios.pivot_table("ratio", "table", "protocol")
    return by_protocol[[name for name in PROTOCOLS if name in by_protocol]]


def percent(log_ratio: float, digits: int = 1) -> str:
    return f"{100 * np.expm1(log_ratio):+.{digits}f}"


def summarise(ratios: pd.DataFrame) -> pd.DataFrame:
    """A row for each column of log ratios by table."""
    rows = {
        name: {
            "median": percent(own.median(), 2),
            "geometric mean": percent(own.mean(), 2),
            "better on": f"{(own < 0).sum()} of {own.count()}",
            "worst": f"{percent(own.max())} ({own.idxmax()})",
        }
        for name, own in ratios.items()
        if own.count()
    }
    return pd.DataFrame(rows).T


def paired_percent(figures: pd.DataFrame, pairs: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    """For each table and pair of columns, the ratio in percent, with its 95% interval."""
    cells, means = {}, {}
    for title, (one, other) in pairs.items():
        ratios = np.log(figures[one] / figures[other]).dropna()
        cells[title] = {table: _with_interval(folds) for table, folds in ratios.groupby("table")}
        by_table = ratios.groupby("table").mean()
        means[title] = {
            "geometric mean": percent(by_table.mean(), 2),
            "median": percent(by_table.median(), 2),
            "tables below zero": f"{(by_table < 0).sum()} of {len(by_table)}",
        }
    return pd.concat([pd.DataFrame(cells), pd.DataFrame(means)]).fillna("")


def _with_interval(log_ratios: pd.Series) -> str:
    if len(log_ratios) == 1:
        return percent(log_ratios.iloc[0])
    interval = corrected_resampled_t(log_ratios, 1 / (FOLDS - 1))
    return "{} ({}, {})".format(*map(percent, interval))


def markdown(frame: pd.DataFrame) -> str:
    rows = [["", *frame.columns], ["---"] * (frame.shape[1] + 1), *frame.itertuples()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)
