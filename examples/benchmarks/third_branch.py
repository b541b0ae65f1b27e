"""Whether the third branch pays: `arity="auto"` against binary trees, and against deeper ones.

    python examples/benchmarks/third_branch.py DATA_FOLDER... --results third_branch.jsonl

More leaves can pass for a gain from the third branch, so one binary arm gets a further level.
Folders and results are as in `accuracy.py`.
"""

import argparse
from functools import partial
from itertools import islice, product

import pandas as pd

import protocol
from learners import fit_and_score, fit_host
from results import Results, log_ratios, markdown, percent, protocol_parser, summarise

LARGE_FROM = 8000  # rows
ARMS = {"binary": {"arity": 2}, "auto": {"arity": "auto"}, "7 levels": {"arity": 2, "levels": 7}}


def run(arguments: argparse.Namespace, results: Results) -> None:
    for data in protocol.tables(arguments.folders, arguments.tables, protocol.MAX_ROWS):
        for name, seed, arm in product(arguments.protocols, range(arguments.seeds), ARMS):
            fit = partial(fit_host, protocol.PROTOCOLS[name], **ARMS[arm])
            for fold in islice(protocol.folds(data, seed), arguments.folds):
                key = {"protocol": name, "table": data.name, "rows": len(data.y), "learner": arm}
                measure = partial(fit_and_score, fit, data, fold)
                results.ensure(key | {"seed": seed, "fold": fold.index}, measure)


def report(records: pd.DataFrame) -> None:
    for (name, is_large), own in records.groupby(["protocol", records["rows"] >= LARGE_FROM]):
        others = [arm for arm in ARMS if arm != "binary"]
        losses = pd.DataFrame({arm: log_ratios(own, "loss", arm, "binary")[name] for arm in others})
        size = f"{'from' if is_large else 'under'} {LARGE_FROM:,} rows"
        print(f"\n{name}, {len(losses)} tables {size}: loss against binary, in percent\n")
        leaves = own.groupby("learner")["leaves"].mean().round().astype(int)
        print(markdown(summarise(losses).assign(leaves=leaves)))
        print("", markdown(losses.map(percent)), sep="\n")


def main() -> None:
    both = ["CatBoost stopped", "CatBoost 200 trees"]
    arguments = protocol_parser(__doc__, "third_branch.jsonl", both, seeds=3).parse_args()
    results = Results(arguments.results)
    run(arguments, results)
    report(results.frame())


if __name__ == "__main__":
    main()
