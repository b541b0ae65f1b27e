"""Intervals, several targets, survival and ranking against each host, by the host's own metric.

    python examples/benchmarks/losses.py SPECIAL_FOLDER DATA_FOLDER... --results losses.jsonl

The first folder has the real tables of those kinds: see `loss_tables.py`. The host measures both
its own model and ternplug's export. Folders and results are otherwise as in `accuracy.py`.
"""

import argparse
import time
import warnings
from functools import partial
from itertools import chain, islice, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from sklearn.model_selection import GroupKFold, GroupShuffleSplit
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

import protocol
import ternplug
from loss_tables import Table, made_tables, real_tables
from results import Results, markdown, percent, protocol_parser

THREADS = 1
LABEL_BINS = 32  # or CatBoost would take ten minutes over 14 labels and 103 columns
ALPHAS = [0.1, 0.5, 0.9]
VECTOR = {"multi_strategy": "multi_output_tree"}
RISING = ("NDCG", "ndcg", "Cox")
CATBOOST_CLASSES = {"labels": CatBoostClassifier, "ranking": CatBoostRanker}
XGBOOST_CLASSES = {"labels": XGBClassifier, "ranking": XGBRanker}


class Loss(NamedTuple):
    kind: str
    parameters: dict
    metric: str | None = None  # by default the loss's own

    @property
    def host(self) -> str:
        return "catboost" if "loss_function" in self.parameters else "xgboost"

    @property
    def has_bounds(self) -> bool:
        return bool({"SurvivalAft", "survival:aft"} & set(map(str, self.parameters.values())))


LOSSES = {
    "MultiQuantile": Loss("intervals", {"loss_function": "MultiQuantile:alpha=0.1,0.5,0.9"}),
    "RMSEWithUncertainty": Loss("intervals", {"loss_function": "RMSEWithUncertainty"}),
    "MultiRMSE": Loss("targets", {"loss_function": "MultiRMSE"}),
    "MultiLogloss": Loss("labels", {"loss_function": "MultiLogloss"}),
    **{name: Loss("survival", {"loss_function": name}) for name in ("Cox", "SurvivalAft")},
    **{
        name: Loss("ranking", {"loss_function": name}, "NDCG:top=10")
        for name in ("QueryRMSE", "QuerySoftMax", "PairLogit", "YetiRank")
    },
    "reg:quantileerror": Loss(
        "intervals", {"objective": "reg:quantileerror", "quantile_alpha": ALPHAS}
    ),
    "reg:squarederror": Loss("targets", {"objective": "reg:squarederror"}),
    "reg:squarederror, one tree": Loss("targets", {"objective": "reg:squarederror"} | VECTOR),
    "binary:logistic": Loss("labels", {"objective": "binary:logistic"}),
    "binary:logistic, one tree": Loss("labels", {"objective": "binary:logistic"} | VECTOR),
    **{name: Loss("survival", {"objective": name}) for name in ("survival:cox", "survival:aft")},
    **{
        name: Loss("ranking", {"objective": name}, "ndcg@10")
        for name in ("rank:ndcg", "rank:pairwise")
    },
}
SETTINGS = {name.partition(" ")[2]: each.settings for name, each in protocol.PROTOCOLS.items()}


def bounds(table: Table, open_end: float) -> np.ndarray:
    return np.column_stack([abs(table.y), np.where(table.y > 0, table.y, open_end)])


def pool(table: Table, loss: Loss) -> Pool:
    y = bounds(table, -1) if loss.has_bounds else table.y
    return Pool(table.X, y, list(table.X.select_dtypes("category")), group_id=table.queries)


def matrix(table: Table, loss: Loss) -> xgboost.DMatrix:
    labels = {"label": table.y}
    if loss.has_bounds:
        labels = dict(
            zip(("label_lower_bound", "label_upper_bound"), bounds(table, np.inf).T, strict=True)
        )
    X = table.X
    if "multi_strategy" in loss.parameters:  # XGBoost then takes no categories
        X = X.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    return xgboost.DMatrix(X, qid=table.queries, enable_categorical=True, **labels)


def by_catboost(
    loss: Loss, settings: dict, parts: list[Table], is_ours: bool
) -> tuple[float, float]:
    train, stop, test = (pool(part, loss) for part in parts)
    metric = loss.metric or loss.parameters["loss_function"]
    stops = "early_stopping_rounds" in settings
    settings = settings | loss.parameters | ({"eval_metric": metric} if stops else {})
    model = CATBOOST_CLASSES.get(loss.kind, CatBoostRegressor)(
        **settings, thread_count=THREADS, verbose=False, allow_writing_files=False
    )
    model, started = ternplug.wrap(model) if is_ours else model, time.perf_counter()
    model.fit(train, eval_set=stop if stops else None)
    seconds = time.perf_counter() - started
    (values,) = model.eval_metrics(test, [metric], eval_period=model.tree_count_).values()
    return values[-1], seconds


def by_xgboost(
    loss: Loss, settings: dict, parts: list[Table], is_ours: bool
) -> tuple[float, float]:
    train, stop, test = (matrix(part, loss) for part in parts)
    parameters = settings | loss.parameters | {"nthread": THREADS}
    parameters |= {"eval_metric": loss.metric} if loss.metric else {}
    evals = [stop] if "early_stopping_rounds" in parameters else []
    started = time.perf_counter()
    if is_ours:
        model = ternplug.wrap(XGBOOST_CLASSES.get(loss.kind, XGBRegressor)(**parameters))
        model.fit(train, eval_set=evals, verbose=False)
    else:  # whose estimators take no bounds
        n_rounds, patience = (
            parameters.pop("n_estimators", 100),
            parameters.pop("early_stopping_rounds", None),
        )
        watched = {"evals": [(each, "stop") for each in evals], "early_stopping_rounds": patience}
        booster = xgboost.train(parameters, train, n_rounds, verbose_eval=False, **watched)
        booster = booster[: booster.best_iteration + 1] if evals else booster
    seconds = time.perf_counter() - started
    line = (model.get_booster() if is_ours else booster).eval(test)
    return float(line.rpartition(":")[2]), seconds


def measure(loss: Loss, settings: dict, parts: list[Table], is_ours: bool) -> dict:
    fit = by_catboost if loss.host == "catboost" else by_xgboost
    if is_ours:  # so that nothing compiles on the clock
        fit(loss, settings | {"n_estimators": 2}, parts, is_ours)
    return dict(zip(("metric", "seconds"), fit(loss, settings, parts, is_ours), strict=True))


def folds(table: Table, seed: int, stops: bool):
    """The rows to train on, to stop on and to test. Queries stay whole."""
    units = np.arange(len(table.y)) if table.queries is None else table.queries
    for rest, test in GroupKFold(protocol.FOLDS, shuffle=True, random_state=seed).split(
        units, groups=units
    ):
        splitter = GroupShuffleSplit(1, test_size=0.15, random_state=seed)
        train, stop = (rest[part] for part in next(splitter.split(rest, groups=units[rest])))
        yield [table.take(rows) for rows in (train if stops else rest, stop, test)]


def run(arguments: argparse.Namespace, results: Results) -> None:
    special, *folders = arguments.folders
    for table in chain(real_tables(special), made_tables(folders)):
        suited = [name for name in arguments.losses if LOSSES[name].kind == table.kind]
        for name, way, seed in product(suited, arguments.ways, range(arguments.seeds)):
            if arguments.tables and table.name not in arguments.tables:
                continue
            settings = {
                **SETTINGS[way],
                **({"max_bin": LABEL_BINS} if table.kind == "labels" else {}),
            }
            each = islice(folds(table, seed, "early_stopping_rounds" in settings), arguments.folds)
            for (fold, parts), is_ours in product(enumerate(each), (False, True)):
                key = {"loss": name, "way": way, "table": table.name, "seed": seed, "fold": fold}
                fit = partial(measure, LOSSES[name], settings, parts, is_ours)
                results.ensure(key | {"is_ours": is_ours}, fit)


def report(records: pd.DataFrame) -> None:
    cell = ["loss", "table", "way"]
    fits = records.pivot(index=[*cell, "seed", "fold"], columns="is_ours")
    for key in fits.index[fits["metric"].isna().any(axis=1)]:
        print("Left out, for a metric of NaN:", key, fits["metric"].loc[key].to_dict())
    means = fits.dropna().groupby(cell).mean()
    host, ours = means["metric"][False], means["metric"][True]
    names = host.index.get_level_values("loss")
    rises = [(LOSSES[name].metric or name).startswith(RISING) for name in names]
    # A log likelihood has no natural zero. Its difference is the log of a ratio of deviations.
    worse = (ours - host).where(
        names == "RMSEWithUncertainty", np.log1p((ours - host) / abs(host) * np.where(rises, -1, 1))
    )
    speed = means["seconds"][False] / means["seconds"][True]
    cells = pd.DataFrame({"worse": worse, "speed": speed}).groupby(["loss", "way"]).apply(_cell)
    print("How much worse than the host in percent, table by table, and how many times faster\n")
    print(markdown(cells.unstack("way").reindex(LOSSES).dropna(how="all").fillna("")))


def _cell(tables: pd.DataFrame) -> str:
    speed = np.exp(np.log(tables["speed"]).mean())
    return f"{', '.join(tables['worse'].map(percent))} ({speed:.1f}×)"


def main() -> None:
    parser = protocol_parser(__doc__, "losses.jsonl", (), seeds=1)
    parser.add_argument("--losses", nargs="+", choices=LOSSES, default=list(LOSSES))
    parser.add_argument("--ways", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ternplug.TernplugWarning)  # of missing and unseen values
    results = Results(arguments.results)
    run(arguments, results)
    report(results.frame())


if __name__ == "__main__":
    main()
