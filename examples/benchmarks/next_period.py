"""Loss on the next period: train on the rows before a date, and score those that follow.

    python examples/benchmarks/next_period.py DATED_FOLDER --results next_period.jsonl

Each table is cut at 70, 80 and 90% of its rows, and scored up to the next cut. ternplug gets the
raw date, and a host gets its days, month, day, weekday and hour. The folder is as in `accuracy.py`,
and its tables have their dates in a column `when`. Generated tables are added to them.
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from xgboost import XGBClassifier, XGBRegressor

import ternplug
from dated_tables import DatedTable, generated
from results import Results, markdown, percent

CUTS = 0.7, 0.8, 0.9
TREES = {"n_estimators": 200, "learning_rate": 0.1}
LEARNERS = "host", "with time", "without time", "nothing set", "constant"
RATIOS = [("with time", "host"), ("with time", "without time"), ("nothing set", "constant")]


def read_tables(folder: Path) -> Iterator[DatedTable]:
    for name, about in json.loads((folder / "datasets.json").read_text()).items():
        text = dict.fromkeys(about["cat_features"], str)
        X = pd.read_csv(folder / about["file"], dtype=text, parse_dates=["when"])
        X = X.fillna(dict.fromkeys(text, "missing")).astype(dict.fromkeys(text, "category"))
        X = X.sort_values("when", kind="stable")
        y = X.pop(about["target"]).to_numpy()
        yield DatedTable(name, X, y, is_regression=about["task"] == "regression")


def by_hand(X: pd.DataFrame) -> pd.DataFrame:
    parts = {
        f"when_{part}": getattr(X.when.dt, part) for part in ("month", "day", "day_of_week", "hour")
    }
    return X.assign(when=(X.when - pd.Timestamp(0)).dt.days, **parts)


def config(host: str, table: DatedTable, **settings):
    if host == "xgboost":
        kind = XGBRegressor if table.is_regression else XGBClassifier
        return kind(**settings, enable_categorical=True)
    kind = CatBoostRegressor if table.is_regression else CatBoostClassifier
    listed = list(table.X.select_dtypes("category"))
    return kind(**settings, cat_features=listed, verbose=False, allow_writing_files=False)


def measure(learner: str, host: str, table: DatedTable, seed: int, start: int, stop: int) -> dict:
    X, roles = table.X, {"time": "when"} if learner in ("with time", "nothing set") else {}
    model = config(host, table, random_state=seed, **({} if learner == "nothing set" else TREES))
    if learner == "host":
        X = by_hand(X)
    elif learner == "constant":
        model = DummyRegressor() if table.is_regression else DummyClassifier()
    else:
        model = ternplug.wrap(model)
    model.fit(X[:start], table.y[:start], **roles)
    rows, y = X[start:stop], table.y[start:stop]
    if table.is_regression:
        return {"loss": root_mean_squared_error(y, model.predict(rows))}
    return {"loss": log_loss(y, model.predict_proba(rows))}


def periods(table: DatedTable) -> Iterator[tuple[int, int]]:
    """The first row of each period to score, and its end. Rows of one date stay together."""
    when = table.X.when
    starts = when.searchsorted(when.iloc[[int(share * len(when)) for share in CUTS]])
    return pairwise([*starts.tolist(), len(when)])


def report(records: pd.DataFrame) -> None:
    losses = np.log(records.pivot_table("loss", ["table", "host", "seed", "start"], "learner"))
    for one, other in (pair for pair in RATIOS if {*pair} <= {*losses}):
        ratios = (losses[one] - losses[other]).rename("ratio").reset_index()
        by_table = ratios.pivot_table("ratio", "table", "host")
        by_table.loc["median"] = by_table.median()
        print(f"\n{one} against {other}, in percent\n", markdown(by_table.map(percent)), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--results", type=Path, default=Path("next_period.jsonl"))
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    results = Results(arguments.results)
    for table in (*read_tables(arguments.folder), *generated()):
        cases = arguments.learners, ("catboost", "xgboost"), range(arguments.seeds), periods(table)
        for learner, host, seed, (start, stop) in product(*cases):
            key = {"table": table.name, "learner": learner, "host": host, "seed": seed}
            fit = partial(measure, learner, host, table, seed, start, stop)
            results.ensure(key | {"start": start}, fit)
    report(results.frame())


if __name__ == "__main__":
    main()
