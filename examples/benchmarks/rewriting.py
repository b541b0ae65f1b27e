"""What fusing and refining do to a stock CatBoost model, and what an export costs beside it.

    python examples/benchmarks/rewriting.py DATA_FOLDER [--cache DIR] [--tables a,b] [--max-trees N]

Each table gets the first fold of "CatBoost stopped". The stock model is refined on its own
training rows and judged on its early-stopping rows; every loss is of the test fold. Sizes are of
.cbm files. Scoring times are CatBoost's, on a Pool of the test fold: the median of five.
"""

import argparse
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

from catboost import CatBoostClassifier, CatBoostRegressor, Pool

import ternplug
from learners import CATBOOST_STOPPED, fit_host
from protocol import (
    MAX_TREES,
    THREADS,
    Dataset,
    Fold,
    Protocol,
    folds,
    held_out_loss,
    load,
    table_names,
)


def stock_model(config: Protocol, data: Dataset, fold: Fold, cache: Path):
    path = cache / f"{data.name}.cbm"
    if not path.exists():
        fit_host(config, data, fold).save_model(str(path))
    return (CatBoostRegressor if data.is_regression else CatBoostClassifier)().load_model(str(path))


def megabytes(native) -> str:
    with tempfile.TemporaryDirectory() as folder:
        native.save_model(str(path := Path(folder, "model.cbm")))
        return f"{path.stat().st_size / 1e6:.2f}"


def scoring_milliseconds(native, pool: Pool) -> str:
    seconds = timeit.repeat(lambda: native.predict(pool, thread_count=THREADS), number=1, repeat=5)
    return f"{1e3 * statistics.median(seconds):.1f}"


def measure(data: Dataset, cache: Path, max_trees: int) -> list[dict[str, str]]:
    """One row for each of the printed tables."""

    config = Protocol("catboost", {**CATBOOST_STOPPED.settings, "n_estimators": max_trees})
    fold = next(folds(data, seed=0))
    train, stop = ((data.X.iloc[rows], data.y[rows]) for rows in (fold.train, fold.stop))
    stock = stock_model(config, data, fold, cache)
    fused, refined = ternplug.rewrite(stock), ternplug.rewrite(stock, *train, eval_set=stop)
    trained = fit_host(config, data, fold, arity="auto")
    report, loss = refined.rewrite_report_, held_out_loss(stock, data, fold)

    def change(model) -> str:
        return f"{round(held_out_loss(model, data, fold) / loss - 1, 4) + 0:+.2%}"

    rewriting = {
        "stock loss": f"{loss:.5g}",
        "pairs fused": f"{report.n_fused:,}",
        "depth": f"{report.original.depth:.2f} → {report.fused.depth:.2f}",
        "leaves": f"{report.original.leaves:,} → {report.fused.leaves:,}",
        "fused loss": change(fused),
        "branches added": f"{report.n_added:,}",
        "refined leaves": f"{report.refined.leaves:,}",
        "refined loss": change(refined) if report.is_refined else "not kept",
    }
    pool = Pool(data.X.iloc[fold.test], cat_features=data.categorical)
    ours = {"fused": fused, "refined": refined, "wrap": trained}
    natives = {"stock": stock} | {name: model.to_host() for name, model in ours.items()}
    exporting = {"trees: stock": f"{stock.tree_count_:,}", "wrap": f"{trained.n_trees_:,}"}
    exporting |= {f"MB: {name}": megabytes(native) for name, native in natives.items()}
    exporting |= {f"ms: {name}": scoring_milliseconds(n, pool) for name, n in natives.items()}
    return [{"table": data.name} | row for row in (rewriting, exporting)]


def print_table(rows: list[dict[str, str]]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(cells), "|")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="holds datasets.json and the tables")
    parser.add_argument("--cache", type=Path, help="keeps the stock models between runs")
    parser.add_argument("--tables", help="names, separated by commas; by default all")
    parser.add_argument("--max-trees", type=int, default=MAX_TREES)
    arguments = parser.parse_args()

    results = []
    with tempfile.TemporaryDirectory() as scratch:
        cache = arguments.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        chosen = arguments.tables and arguments.tables.split(",")
        for name in chosen or table_names(arguments.folder):
            print(name, file=sys.stderr)
            results.append(measure(load(arguments.folder, name), cache, arguments.max_trees))
    for rows in zip(*results, strict=True):
        print_table(list(rows))


if __name__ == "__main__":
    main()
