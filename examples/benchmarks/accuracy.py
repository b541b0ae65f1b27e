"""Test loss against CatBoost under the standard protocol, on every table in a folder.

    python examples/benchmarks/accuracy.py DATA_FOLDER --results accuracy.jsonl

The folder holds CSV files and a `datasets.json` that gives, for each table's name, its `file`,
`target`, `task` and `cat_features`. Each fit is appended to the results file, and a second run
goes on where the first stopped. The peers need the `benchmark` extra.
"""

import argparse
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import protocol
from learners import LEARNERS, fit_and_score
from results import Results, markdown, paired_percent

SMALL_TABLE_ROWS = 10_000
ARITIES = ["binary", "ternary", "auto"]


def run(arguments: argparse.Namespace, results: Results) -> None:
    for name in arguments.tables or protocol.table_names(arguments.folder):
        data = protocol.load(arguments.folder, name)
        for seed in range(arguments.repeats if len(data.y) < SMALL_TABLE_ROWS else 1):
            for fold in islice(protocol.folds(data, seed), arguments.folds):
                for learner in arguments.learners:
                    key = {"table": name, "learner": learner, "seed": seed, "fold": fold.index}
                    results.ensure(key, partial(fit_and_score, LEARNERS[learner], data, fold))


def report(records: pd.DataFrame) -> None:
    losses = records.pivot(index=["table", "seed", "fold"], columns="learner", values="loss")
    others = [name for name in LEARNERS if name in losses and name != "catboost"]
    if "catboost" in losses:
        print("Loss against CatBoost, in percent\n")
        print(markdown(paired_percent(losses, {name: (name, "catboost") for name in others})))
    pairs = [("ternary", "binary"), ("auto", "binary"), ("xgboost-auto", "xgboost")]
    pairs = {f"{a} against {b}": (a, b) for a, b in pairs if a in losses and b in losses}
    if pairs:
        print("\nOther pairs, in percent\n")
        print(markdown(paired_percent(losses, pairs)))
    if all(arity in losses for arity in ARITIES):
        logs = np.log(losses[ARITIES]).dropna().groupby("table").mean()
        regret = 100 * (logs["auto"] - logs[["binary", "ternary"]].min(axis=1)).mean()
        print(f"\nauto against the better of binary and ternary on each table: {regret:+.2f}%")
    if "leaves" in records:
        sizes = records.pivot_table(["trees", "leaves"], "table", "learner").round().astype("Int64")
        sizes.columns = [f"{learner}: {figure}" for figure, learner in sizes.columns]
        print("\nTrees kept, and leaves in each\n")
        print(markdown(sizes))
    seconds = records.pivot(index=["table", "seed", "fold"], columns="learner", values="seconds")
    if "catboost" in seconds:
        ratios = seconds[others].rdiv(seconds["catboost"], axis=0).groupby("table").median()
        ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
        print("\nTimes faster than CatBoost\n")
        print(markdown(ratios.dropna(axis=1, how="all").map("{:.1f}".format)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path("accuracy.jsonl"))
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--learners", nargs="*", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--repeats", type=int, default=2, help="seeds for each small table")
    parser.add_argument("--folds", type=int, default=protocol.FOLDS, help="run the first so many")
    arguments = parser.parse_args()
    results = Results(arguments.results)
    run(arguments, results)
    report(results.frame())


if __name__ == "__main__":
    main()
