"""How many new rows an 80% interval covers with nothing set, and what calibration costs.

    python examples/benchmarks/intervals_cover.py DATA_FOLDER... --results intervals_cover.jsonl

The folders are as in `accuracy.py`, and their tables of regression are used. A fit gets 60% of the
shuffled rows, but at most 3,000, and is tested on up to 10,000 others.
"""

from functools import partial
from itertools import product

import numpy as np
from catboost import CatBoostRegressor
from xgboost import XGBRegressor

import protocol
import ternplug
from results import Results, markdown, protocol_parser

LEVELS = np.array([0.1, 0.5, 0.9])
HOSTS = {
    "catboost": CatBoostRegressor(loss_function="MultiQuantile:alpha=0.1,0.5,0.9", verbose=0),
    "xgboost": XGBRegressor(
        objective="reg:quantileerror", quantile_alpha=LEVELS, enable_categorical=True
    ),
}


def measure(host: str, data: protocol.Dataset, seed: int) -> dict:
    shuffled = np.random.default_rng(seed).permutation(len(data.y))
    train, test = np.split(shuffled, [min(int(0.6 * len(shuffled)), 3000)])
    test = test[:10_000]
    model = ternplug.wrap(HOSTS[host]).fit(data.X.iloc[train], data.y[train])
    margins = model.predict_margin(data.X.iloc[test])
    shift = np.array(model.settings_.set_index("name").value["shift"])
    record = {"test rows": len(test)}
    for name, quantiles in (("before", margins - shift), ("after", margins)):
        errors = data.y[test, None] - np.sort(quantiles)
        record[f"covered {name}"] = 100 * np.mean((errors[:, 0] >= 0) & (errors[:, -1] <= 0))
        record[f"pinball {name}"] = np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()
    return record


def main() -> None:
    arguments = protocol_parser(__doc__, "intervals_cover.jsonl", (), seeds=1).parse_args()
    results = Results(arguments.results)
    for data in protocol.tables(arguments.folders, arguments.tables):
        for host, seed in product(HOSTS if data.is_regression else (), range(arguments.seeds)):
            key = {"table": data.name, "host": host, "seed": seed}
            results.ensure(key, partial(measure, host, data, seed))
    means = results.frame().groupby(["host", "table"]).mean()
    means["pinball, percent"] = 100 * (means.pop("pinball after") / means.pop("pinball before") - 1)
    print(markdown(means.drop(columns="seed").round(1).reset_index("host")))


if __name__ == "__main__":
    main()
