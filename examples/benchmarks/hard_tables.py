"""Test loss against each host on real tables that were spoilt in ordinary ways.

    python examples/benchmarks/hard_tables.py DATA_FOLDER... --tables adult amazon

The folders are as for `accuracy.py`. Both hosts grow 100 trees at a learning rate of 0.1, with no
early stopping to hide a leak. Each fit is appended to the results file, and a second run goes on
where the first stopped.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics

import protocol
import ternplug
from results import Results, markdown
from spoilers import SPOILERS, Trial

COMMON = {"n_estimators": 100, "learning_rate": 0.1}
TWEEDIE_POWER = 1.5
LOSSES = {
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "Tweedie": partial(metrics.mean_tweedie_deviance, power=TWEEDIE_POWER),
}


def catboost_config(trial: Trial, seed: int):
    from catboost import CatBoostClassifier, CatBoostRegressor

    given = COMMON | {
        "cat_features": trial.X.select_dtypes("category").columns.tolist(),
        "has_time": "time" in trial.told or None,
        "random_seed": seed,
        "thread_count": protocol.THREADS,
        "verbose": False,
        "allow_writing_files": False,
    }
    if trial.loss == "log loss":
        return CatBoostClassifier(**given)
    name = f"Tweedie:variance_power={TWEEDIE_POWER}" if trial.loss == "Tweedie" else trial.loss
    return CatBoostRegressor(loss_function=name, **given)


def xgboost_config(trial: Trial, seed: int):
    from xgboost import XGBClassifier, XGBRegressor

    given = COMMON | {"enable_categorical": True, "random_state": seed, "n_jobs": protocol.THREADS}
    if trial.loss == "log loss":
        return XGBClassifier(**given)
    names = {"RMSE": "reg:squarederror", "MAE": "reg:absoluteerror", "Tweedie": "reg:tweedie"}
    return XGBRegressor(objective=names[trial.loss], **given)


CONFIGS = {"catboost": catboost_config, "xgboost": xgboost_config}


def fit_and_score(trial: Trial, host: str, is_wrapped: bool, seed: int) -> dict:
    model, told = CONFIGS[host](trial, seed), trial.told if is_wrapped else {}
    model = ternplug.wrap(model) if is_wrapped else model
    started = time.perf_counter()
    model.fit(trial.X.iloc[trial.train], trial.y[trial.train], sample_weight=trial.weights, **told)
    seconds = time.perf_counter() - started
    X, y = trial.X.iloc[trial.test], trial.y[trial.test]
    if trial.loss == "log loss":
        loss = metrics.log_loss(y, model.predict_proba(X), labels=model.classes_)
    else:
        loss = LOSSES[trial.loss](y, model.predict(X).astype(np.float64))
    return {"loss": float(loss), "seconds": seconds}


def run(arguments: argparse.Namespace, results: Results) -> None:
    folder_of = {name: path for path in arguments.folders for name in protocol.table_names(path)}
    for table in arguments.tables:
        data = protocol.load(folder_of[table], table)
        for spoiler, seed in product(arguments.spoilers, range(arguments.seeds)):
            trial = SPOILERS[spoiler](data, np.random.default_rng(seed))
            for host, is_wrapped in product(CONFIGS if trial else (), (False, True)):
                key = {"table": table, "spoiler": spoiler, "seed": seed, "host": host}
                measure = partial(fit_and_score, trial, host, is_wrapped, seed)
                results.ensure(key | {"wrapped": is_wrapped}, measure)


def report(records: pd.DataFrame) -> None:
    losses = records.pivot_table("loss", ["host", "spoiler", "table"], "wrapped")
    percent = 100 * (losses[True] / losses[False] - 1)
    for host, figures in percent.groupby("host"):
        table = figures.droplevel("host").unstack().reindex(SPOILERS).dropna(how="all")
        print(f"\nMean loss over the seeds against {host}, in percent\n")
        print(markdown(table.map("{:+.1f}".format, na_action="ignore").fillna("")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--tables", nargs="+", required=True, help="each with some categories")
    parser.add_argument("--spoilers", nargs="+", choices=SPOILERS, default=list(SPOILERS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--results", type=Path, default=Path("hard_tables.jsonl"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ternplug.TernplugWarning)  # of the unseen categories
    results = Results(arguments.results)
    run(arguments, results)
    report(results.frame())


if __name__ == "__main__":
    main()
