"""`mode="best"` against default CatBoost, a tuned CatBoost and a bag of them, with nothing set.

    python examples/benchmarks/best.py DATA_FOLDER... --results best.jsonl --plot best.png

Folders and results are as in `accuracy.py`. It needs the `benchmark` extra, and an idle machine.
"""

import argparse
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import pandas as pd
from catboost import Pool

import protocol
import ternplug
from learners import fit_and_score, fit_host
from results import Results, log_ratios, markdown, percent, protocol_parser, summarise
from rivals import fit_bag, fit_tuned

PROTOCOL = "CatBoost default"
TUNING_TIME = 10  # times that of the portfolio
# They were named before any of them was run against the rivals.
TEN = (
    *("abalone", "bike_sharing", "california", "concrete", "credit_scoring", "hmeq", "magic"),
    *("spambase", "telco_churn", "wine_quality"),
)

fit_default = partial(fit_host, protocol.PROTOCOLS[PROTOCOL])


def fit_and_deploy(fit, data: protocol.Dataset, fold: protocol.Fold) -> dict:
    """Also the size of the model's .cbm file, and CatBoost's time to score the test rows."""
    models = []
    figures = fit_and_score(lambda *rows: models.append(fit(*rows)) or models[0], data, fold)
    native = models[0].to_host() if hasattr(models[0], "to_host") else models[0]
    with TemporaryDirectory() as folder:
        native.save_model(path := Path(folder, "model.cbm"))
        figures["bytes"] = path.stat().st_size
    pool = Pool(data.X.iloc[fold.test], cat_features=data.categorical)
    score = partial(native.predict, pool, prediction_type="RawFormulaVal")
    figures["score seconds"] = min(repeat(score, number=1, repeat=5))
    if hasattr(models[0], "oof_predictions_"):
        y = data.y[np.union1d(fold.train, fold.stop)]
        figures["oof loss"] = protocol.loss_of(models[0].oof_predictions_, y, data)
    return figures


def run(arguments: argparse.Namespace, results: Results) -> None:
    for data in protocol.tables(arguments.folders, arguments.tables, protocol.MAX_ROWS):
        for seed in range(arguments.seeds):
            for fold in islice(protocol.folds(data, seed), arguments.folds):
                run_fold(data, fold, arguments.learners, results)


def run_fold(
    data: protocol.Dataset, fold: protocol.Fold, wanted: list[str], results: Results
) -> None:
    key = {"protocol": PROTOCOL, "table": data.name, "seed": fold.seed, "fold": fold.index}

    def tuned(*rows):
        return fit_tuned(*rows, TUNING_TIME * results.find(key | {"learner": "best"})["seconds"])

    measures = {
        "host": partial(fit_and_deploy, fit_default),
        "fast": partial(fit_and_score, partial(fit_default, mode="fast")),
        "best": partial(fit_and_deploy, partial(fit_default, mode="best")),
    }
    if data.name in TEN:
        fits = {
            "binary": partial(fit_default, mode="best", arity=2),
            "bag": fit_bag,
            "tuned": tuned,
        }
        measures |= {name: partial(fit_and_score, fit) for name, fit in fits.items()}
    for learner, measure in measures.items():
        if learner in wanted:
            results.ensure(key | {"learner": learner}, partial(measure, data, fold))


def peak_megabytes(data: protocol.Dataset, mode: str) -> float:
    fit_default(data, next(protocol.folds(data, 0)), mode=mode)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def report_memory(folders: list[Path], names: list[str]) -> None:
    """Each fit in a new process, on the whole table."""
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        peaks = {
            data.name: {m: pool.submit(peak_megabytes, data, m).result() for m in ("fast", "best")}
            for data in protocol.tables(folders, names)
        }
    print("\nPeak megabytes\n", markdown(pd.DataFrame(peaks).T.astype(int)), sep="\n")


def ratios(records: pd.DataFrame, figure: str, learners: list[str], other: str) -> pd.DataFrame:
    """Tables by learners, in logarithms."""
    found = {name: log_ratios(records, figure, name, other) for name in learners}
    return pd.DataFrame({name: each[PROTOCOL] for name, each in found.items() if len(each)})


def report(records: pd.DataFrame) -> None:
    losses = ratios(records, "loss", ["fast", "best"], "host")
    is_chosen_on = losses.index.isin(protocol.CHOSEN_ON)
    for title, part in {"all": losses, "not chosen on": losses[~is_chosen_on]}.items():
        print(f"\nLoss against the host, {title}\n", markdown(summarise(part)), sep="\n")

    costs = {f: ratios(records, f, ["best"], "host")["best"] for f in ("seconds", "bytes")}
    costs["score seconds"] = ratios(records, "score seconds", ["best"], "host")["best"]
    own = records[records["learner"] == "best"]
    honesty = np.log(own["oof loss"] / own["loss"]).groupby(own["table"]).mean()
    by_table = pd.concat([losses, honesty.rename("oof over test")], axis=1)
    by_table.loc["geometric mean"], costs = by_table.mean(), pd.DataFrame(costs)
    costs.loc["geometric mean"] = costs.mean()
    table = by_table.map(percent).join(np.exp(costs).map("{:.2f}".format))
    print("\nLosses in percent, and best's costs over the host's\n", markdown(table), sep="\n")

    rivals = ratios(records, "loss", ["tuned", "bag", "binary"], "best").dropna()
    if len(rivals):
        print("\nbest against each rival\n", markdown(summarise(-rivals)), sep="\n")
        print("", markdown((-rivals).map(percent)), sep="\n")


def plot(records: pd.DataFrame, path: Path) -> None:
    """A point for each learner: geometric means over the ten tables."""
    from matplotlib import pyplot, ticker

    records = records[records["table"].isin(TEN)]
    titles = {"fast": "fast", "best": "best", "bag": "bag of five", "tuned": "tuned by Optuna"}
    seconds, losses = (ratios(records, f, list(titles), "host").mean() for f in ("seconds", "loss"))
    points = {titles[name]: (np.exp(seconds[name]), np.expm1(losses[name])) for name in titles}
    figure, axes = pyplot.subplots(figsize=(6.4, 3.6), layout="constrained")
    for title, (x, y) in (points | {"default": (1.0, 0.0)}).items():
        is_ours = title in ("fast", "best")
        axes.plot(x, y, "o" if is_ours else "s", color="C0" if is_ours else "0.4")
        label = f'mode="{title}"' if is_ours else f"CatBoost, {title}"
        axes.annotate(label, (x, y), (0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="fit time over default CatBoost's", ylabel="test loss against it")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1.0, decimals=0))
    axes.margins(0.18)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def main() -> None:
    learners = ["host", "fast", "best", "binary", "bag", "tuned"]
    parser = protocol_parser(__doc__, "best.jsonl", (), seeds=1)
    parser.add_argument("--learners", nargs="*", choices=learners, default=learners)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--memory", nargs="+", metavar="TABLE", help="measure it on these")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ternplug.TernplugWarning)  # of missing and unseen values
    results = Results(arguments.results)
    run(arguments, results)
    if not {"host", "fast", "best"} <= set(results.frame()["learner"]):
        print("No report, plot or memory yet: the results need host, fast and best.")
        return
    report(results.frame())
    if arguments.plot:
        plot(results.frame(), arguments.plot)
    if arguments.memory:
        report_memory(arguments.folders, arguments.memory)


if __name__ == "__main__":
    main()
