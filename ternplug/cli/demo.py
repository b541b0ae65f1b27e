"""The table on which `ternplug compare` runs when it is given none."""

from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from ternplug.boosting.options import Options
from ternplug.cli.tuning import DEMO_BANDS, DEMO_RACE_ROWS
from ternplug.data.frames import read_table
from ternplug.evaluation.tables import TextTable, as_lines
from ternplug.explaining.effects import scorecard
from ternplug.fitting.api import fit
from ternplug.host import Host
from ternplug.model.predictor import Predictor
from ternplug.reading.problems import read_problem
from ternplug.reading.request import Request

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


def race(host: Host, threads: int | None) -> str:
    """Train the host's default config by the host and by ternplug, and say how each did."""
    X, y = generate_loans(2 * DEMO_RACE_ROWS)
    train, test = slice(DEMO_RACE_ROWS), slice(DEMO_RACE_ROWS, None)
    config = _default_config(host, threads)
    call = host.read_fit_call(config, X[train], y[train])
    started = perf_counter()
    problem = read_problem(host, call)
    native = host.fit_native(
        config, problem.train, None, classes=problem.classes, on_stage=lambda: None
    )
    between = perf_counter()
    ours = fit(Request(host, call, Options(), on_stage=lambda *_: False)).ensemble
    seconds = between - started, perf_counter() - between
    rows = read_table(X[test], ours.schema)
    margins = host.native_margins(native, rows), Predictor(ours).margins(rows)
    lines = [
        [name, f"{own_seconds:.1f}", f"{log_loss(y[test], expit(own)):.4f}"]
        for name, own_seconds, own in zip((host.name, "ternplug"), seconds, margins, strict=True)
    ]
    title = (
        f"With nothing set, trained on {DEMO_RACE_ROWS:,} such loans and tested on as many, once"
    )
    return as_lines(TextTable(title, [["", "fit seconds", "log loss"], *lines]))


def one_page(host: Host, threads: int | None) -> str:
    """Return the bands of a small additive model of the loans."""
    call = host.read_fit_call(_default_config(host, threads), *generate_loans())
    options = Options(mode="additive", max_bands=DEMO_BANDS)
    result = fit(Request(host, call, options, on_stage=lambda *_: False))
    bands = scorecard(result.ensemble, points=600, odds=50, pdo=20)
    lines = [
        [b.band, f"{b.rows:,}", f"{b.mean_target:.0%}", str(b.points)] for b in bands.itertuples()
    ]
    title = f"A model on one page, as from: ternplug fit --mode additive --max-bands {DEMO_BANDS}"
    page = as_lines(TextTable(title, [["band", "rows", "defaulted", "points"], *lines]))
    return f"{page}\n{result.plan.settings[-1].note.capitalize()}."


def _default_config(host: Host, threads: int | None) -> Any:
    plain = host.new_estimator("classification", {})
    return host.new_estimator("classification", host.common_parameters(plain, threads=threads))
