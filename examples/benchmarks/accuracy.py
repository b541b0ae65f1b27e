"""Test loss against each host under the five protocols, on every table in some folders.

    python examples/benchmarks/accuracy.py DATA_FOLDER... --results accuracy.jsonl

A folder holds CSV files and a `datasets.json` that gives, for each table's name, its `file`,
`target`, `task` and `cat_features`. Each fit is appended to the results file, and a second run
goes on where the first stopped. `--peers` needs the `benchmark` extra.
"""

import argparse
from functools import partial
from itertools import islice, product

import numpy as np
import pandas as pd

import protocol
from learners import PEERS, fit_and_score, fit_host
from results import Results, log_ratios, markdown, percent, protocol_parser, summarise

PEERS_PROTOCOL = "CatBoost stopped"


def run(arguments: argparse.Namespace, results: Results) -> None:
    for data in protocol.tables(arguments.folders, arguments.tables, protocol.MAX_ROWS):
        for name, seed in product(arguments.protocols, range(arguments.seeds)):
            by_host = partial(fit_host, protocol.PROTOCOLS[name])
            fits = {"host": by_host, "ternplug": partial(by_host, mode="fast")}
            fits |= {peer: PEERS[peer] for peer in arguments.peers if name == PEERS_PROTOCOL}
            for fold in islice(protocol.folds(data, seed), arguments.folds):
                key = {"protocol": name, "table": data.name, "seed": seed, "fold": fold.index}
                for learner, fit in fits.items():
                    measure = partial(fit_and_score, fit, data, fold)
                    results.ensure(key | {"learner": learner}, measure)


def report(records: pd.DataFrame) -> None:
    first = records[records["seed"] == 0]
    losses = log_ratios(first, "loss", "ternplug", "host")
    is_chosen_on = losses.index.isin(protocol.CHOSEN_ON)
    parts = {"all": losses, "chosen on": losses[is_chosen_on], "others": losses[~is_chosen_on]}
    for title, part in parts.items():
        print(f"\nLoss against the host in percent, {title}: {len(part)} tables\n")
        print(markdown(summarise(part)))
    print("\nBy table\n", markdown(losses.map(percent)), sep="\n")

    speeds = np.exp(log_ratios(first, "seconds", "host", "ternplug"))
    figures = {"geometric mean": np.exp(np.log(speeds).mean()), "least": speeds.min()}
    print("\nTimes faster than the host\n", markdown(pd.DataFrame(figures).round(2)), sep="\n")

    peers = {peer: log_ratios(first, "loss", peer, "host") for peer in PEERS}
    if peers := {peer: ratios[PEERS_PROTOCOL] for peer, ratios in peers.items() if len(ratios)}:
        print(f"\nPeers against {PEERS_PROTOCOL}\n", markdown(summarise(pd.DataFrame(peers))))

    for (name, table), own in records.groupby(["protocol", "table"]):
        if own["seed"].nunique() > 1:
            ratios = [
                log_ratios(rows, "loss", "ternplug", "host") for _, rows in own.groupby("seed")
            ]
            by_seed = np.array([each.iloc[0, 0] for each in ratios])
            listed = ", ".join(map(percent, by_seed))
            print(f"{name}, {table}: {percent(by_seed.mean())} over the seeds ({listed})")


def main() -> None:
    parser = protocol_parser(__doc__, "accuracy.jsonl", protocol.PROTOCOLS, seeds=1)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[])
    arguments = parser.parse_args()
    results = Results(arguments.results)
    run(arguments, results)
    report(results.frame())


if __name__ == "__main__":
    main()
