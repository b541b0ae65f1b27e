"""The five ways of training that the benchmarks follow, and the tables that they run on.

Folds are five, shuffled, and stratified for classes. A protocol that stops early holds out 15% of
each training part for it. The others train on all of the part, with no eval set.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

FOLDS = 5
MAX_TREES = 2000
LEARNING_RATE = 0.08
PATIENCE = 100
THREADS = 2
MIN_ROWS, MAX_ROWS = 100, 20_000  # a larger table is sampled, where a benchmark asks for that
# The tables on which the pilot, the split noise and the rule for a third branch were chosen.
CHOSEN_ON = (
    *("adult", "amazon", "ames", "coil2000", "credit_default", "credit_scoring", "diamonds", "dna"),
    *("employee_salaries", "hmeq", "hotel_bookings", "kick_sample", "protein", "satellite"),
    *("shelter_outcomes", "wine_quality"),
)


@dataclass(frozen=True)
class Protocol:
    host: str
    settings: Mapping[str, float]  # all else is default

    @property
    def stops(self) -> bool:
        return "early_stopping_rounds" in self.settings


_STOPPED = {
    "n_estimators": MAX_TREES,
    "learning_rate": LEARNING_RATE,
    "early_stopping_rounds": PATIENCE,
}
PROTOCOLS = {
    "CatBoost default": Protocol("catboost", {}),
    "CatBoost 200 trees": Protocol("catboost", {"n_estimators": 200, "learning_rate": 0.1}),
    "CatBoost stopped": Protocol("catboost", _STOPPED),
    "XGBoost default": Protocol("xgboost", {}),
    "XGBoost stopped": Protocol("xgboost", _STOPPED),
}


@dataclass(frozen=True)
class Dataset:
    name: str
    X: pd.DataFrame
    y: np.ndarray
    categorical: list[str]
    is_regression: bool


@dataclass(frozen=True)
class Fold:
    index: int
    seed: int
    train: np.ndarray
    stop: np.ndarray
    test: np.ndarray


def table_names(folder: Path) -> list[str]:
    return list(json.loads((folder / "datasets.json").read_text()))


def tables(
    folders: Sequence[Path], names: Sequence[str] | None = None, max_rows: int | None = None
) -> Iterator[Dataset]:
    """Those of the folders, toys aside."""
    for folder in folders:
        for name in table_names(folder):
            if names is None or name in names:
                data = load(folder, name, max_rows)
                if len(data.y) >= MIN_ROWS:
                    yield data


def load(folder: Path, name: str, max_rows: int | None = None) -> Dataset:
    """Read a table that `folder/datasets.json` describes. A missing category becomes "nan"."""
    about = json.loads((folder / "datasets.json").read_text())[name]
    categorical = about["cat_features"]
    X = pd.read_csv(
        folder / about["file"],
        dtype=dict.fromkeys(categorical, str),
        keep_default_na=False,
        na_values=[""],
    )
    if max_rows is not None and len(X) > max_rows:
        rows = np.random.default_rng(0).choice(len(X), max_rows, replace=False)
        X = X.iloc[np.sort(rows)].reset_index(drop=True)
    y = X.pop(about["target"]).to_numpy()
    X[categorical] = X[categorical].fillna("nan").astype("category")
    is_regression = about["task"] == "regression"
    if not is_regression:
        y = np.unique(y, return_inverse=True)[1]
    return Dataset(name, X, y, categorical, is_regression)


def folds(data: Dataset, seed: int) -> Iterator[Fold]:
    splitter = KFold if data.is_regression else StratifiedKFold
    parts = splitter(FOLDS, shuffle=True, random_state=seed).split(data.X, data.y)
    for index, (rest, test) in enumerate(parts):
        strata = None if data.is_regression else data.y[rest]
        train, stop = train_test_split(rest, test_size=0.15, stratify=strata, random_state=seed)
        yield Fold(index, seed, train, stop, test)


def held_out_loss(model, data: Dataset, fold: Fold) -> float:
    predict = model.predict if data.is_regression else model.predict_proba
    return loss_of(predict(data.X.iloc[fold.test]), data.y[fold.test], data)


def loss_of(predictions: np.ndarray, y: np.ndarray, data: Dataset) -> float:
    """RMSE or log loss."""
    return float((root_mean_squared_error if data.is_regression else log_loss)(y, predictions))
