"""The table on which `ternplug compare` runs when it is given none."""

import numpy as np
import pandas as pd
from scipy.special import expit

NOTICE = (
    "No DATA was given, so this runs on a generated table of loans, with rare categories,\n"
    "missing values and an age band. It shows the command, not what your own data will gain.\n"
)


def generate_loans(n_rows: int = 4000) -> tuple[pd.DataFrame, pd.Series]:
    """Return the features of some invented loans, and whether each one defaulted."""
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, n_rows).astype(np.float64)
    income = rng.lognormal(10.6, 0.5, n_rows).round(-2)
    debt_ratio = rng.beta(2, 5, n_rows).round(2)
    employer = rng.zipf(1.4, n_rows) % 600
    purpose = rng.choice(["car", "home", "study", "travel"], n_rows, p=[0.4, 0.3, 0.2, 0.1])
    is_undeclared = rng.random(n_rows) < 0.12
    log_odds = (
        -1.2
        - 1.3 * ((age > 25) & (age <= 61))
        - 0.9 * (np.log(income) - 10.6)
        + np.where(is_undeclared, 1.6, 4 * (debt_ratio - 0.3))
        + rng.normal(0, 0.6, 600)[employer]
        + 0.9 * (np.bincount(employer)[employer] < 5)
        + 0.6 * (purpose == "travel")
    )
    features = {
        "age": age,
        "income": income,
        "debt_ratio": np.where(is_undeclared, np.nan, debt_ratio),
        "employer": pd.Categorical([f"E{number:03}" for number in employer]),
        "purpose": pd.Categorical(purpose),
    }
    defaulted = rng.random(n_rows) < expit(log_odds)
    return pd.DataFrame(features), pd.Series(defaulted.astype(np.int64), name="defaulted")
