"""Command lines that several tests share."""

import io

import pandas as pd

QUICK = {"n_estimators": 6, "learning_rate": 0.4, "max_depth": 3}
FIT = "fit loans.csv --target defaulted --config quick.json -o model.tern"
COMPARE = "compare loans.csv --target defaulted --config quick.json"


def predictions(result, **marks):
    return pd.read_csv(io.StringIO(result.out), **marks)
