"""The loss where a number is missing only at scoring, against filling in its median.

    python examples/benchmarks/gaps.py DATA_FOLDER...

The folders are as for `accuracy.py`. In the test rows of the first fold, each of a table's three
most important numbers that training never missed is blanked in turn, and then all three.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import protocol
import ternplug
from learners import fit_host
from results import markdown, percent

PROTOCOLS = ("CatBoost 200 trees", "CatBoost stopped", "XGBoost default")
MAX_ROWS = 6000


def costs(model, data: protocol.Dataset, fold: protocol.Fold) -> list[tuple[str, float]]:
    """The log ratio of the two losses, for each set of blanked columns."""
    trained = data.X.iloc[np.union1d(fold.train, fold.stop)]
    medians = trained.select_dtypes("number").dropna(axis=1).median()
    importances = pd.Series(model.feature_importances_, data.X.columns)
    top = list(importances[medians.index].nlargest(3).index)
    predict = model.predict if data.is_regression else model.predict_proba

    def loss(values: pd.Series) -> float:
        rows = data.X.iloc[fold.test].assign(**values)
        return protocol.loss_of(predict(rows), data.y[fold.test], data)

    blanked = [("one column", [name]) for name in top] + [("three", top)] * (len(top) == 3)
    return [
        (kind, np.log(loss(medians[own] * np.nan) / loss(medians[own]))) for kind, own in blanked
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    warnings.simplefilter("ignore", ternplug.TernplugWarning)  # of the missing values
    records = []
    for data in protocol.tables(parser.parse_args().folders, max_rows=MAX_ROWS):
        fold = next(protocol.folds(data, seed=0))
        for name in PROTOCOLS:
            model = fit_host(protocol.PROTOCOLS[name], data, fold, mode="fast")
            records += [
                (f"{name}, {kind}", data.name, cost) for kind, cost in costs(model, data, fold)
            ]
    rows = {
        title: {
            "cases": len(own),
            "median": percent(own.cost.median()),
            "over 15%": int((own.cost > np.log(1.15)).sum()),
            "worst": f"{percent(own.cost.max())} ({own.table[own.cost.idxmax()]})",
        }
        for title, own in pd.DataFrame(records, columns=["title", "table", "cost"]).groupby("title")
    }
    print(markdown(pd.DataFrame(rows).T))


if __name__ == "__main__":
    main()
