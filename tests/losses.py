"""A config of each loss with several outputs, censoring or queries, and rows for it."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost
from catboost import CatBoostClassifier, CatBoostRanker, CatBoostRegressor, Pool
from xgboost import XGBClassifier, XGBRanker, XGBRegressor

from tests.catboost.training import QUIET


class Rows(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray  # the same throughout a query
    queries: np.ndarray


def rows_for(target, n_rows=480, seed=0, categorical=True):
    rng = np.random.default_rng(seed)
    queries = np.sort(rng.integers(n_rows // 8, size=n_rows))
    shop = rng.integers(14, size=n_rows)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["age", "debt", "noise"])
    X.loc[rng.random(n_rows) < 0.1, "debt"] = np.nan
    if categorical:
        X["shop"] = pd.Categorical.from_codes(shop, [f"s{number}" for number in range(14)])
    signal = (X.age + np.sin(shop) - 0.5 * X.debt.fillna(2)).to_numpy()
    number = signal + rng.normal(size=n_rows) * np.where(X.age > 0, 1.0, 0.4)
    several = np.column_stack([number, X.age**2, -signal]) + rng.normal(0, 0.3, (n_rows, 3))
    time, kind = np.ceil(10 * np.exp(number / 2)), rng.integers(6, size=n_rows)
    lower = np.where(kind == 0, 0.0, time)
    upper = np.select([kind <= 1, kind == 2], [1.5 * time, np.inf], time)
    y = {
        "number": number,
        "positive": 3 * np.exp(number / 2),
        "several": several,
        "gaps": np.where(rng.random((n_rows, 3)) < 0.2, np.nan, several),
        "labels": (several > 0.3).astype(int),
        "shares": 1 / (1 + np.exp(-several)),
        "share": 1 / (1 + np.exp(-number)),
        "classes": np.digitize(number, [-1, 1]),
        "signed times": np.where(kind < 2, -time, time),
        "bounds": np.column_stack([lower, upper]),
        "bounds with -1": np.column_stack(
            [np.where(kind, time, -1), np.where(kind == 2, -1, upper)]
        ),
        "grades": np.digitize(number, [0, 1, 2]),
        "clicks": (number > 0.5).astype(int),
    }[target]
    return Rows(X, y, rng.uniform(0.3, 3, n_rows)[queries], queries)


class Case(NamedTuple):
    kind: type
    target: str
    parameters: dict

    @property
    def is_catboost(self):
        return not issubclass(self.kind, xgboost.XGBModel)

    @property
    def ranks(self):
        return self.kind in (CatBoostRanker, XGBRanker)

    def config(self, **changes):
        quiet = QUIET if self.is_catboost else {"n_jobs": 1, "enable_categorical": True}
        small = {"n_estimators": 12, "max_depth": 3, "learning_rate": 0.3}
        return self.kind(**quiet | small | self.parameters | changes)

    def container(self, rows, is_weighted=True):
        """The rows as the host's own `Pool` or `DMatrix`."""
        X, y, weights, queries = rows
        if self.is_catboost:
            given = {"group_weight" if self.ranks else "weight": weights} if is_weighted else {}
            listed = [name for name in X if X[name].dtype == "category"]
            return Pool(X, y, listed, group_id=queries if self.ranks else None, **given)
        given = {"label": y}
        if self.target == "bounds":
            given = {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
        if self.ranks:
            given["qid"], weights = queries, weights[np.unique(queries, return_index=True)[1]]
        weights = weights if is_weighted else None
        return xgboost.DMatrix(X, weight=weights, enable_categorical=True, **given)


def catboost_case(kind, target, loss):
    return Case(kind, target, {"loss_function": loss})


def xgboost_case(kind, target, objective, **parameters):
    return Case(kind, target, {"objective": objective, **parameters})


CATBOOST = {
    loss: catboost_case(kind, target, loss)
    for kind, target, loss in [
        (CatBoostRegressor, "number", "MultiQuantile:alpha=0.9,0.1,0.5"),
        (CatBoostRegressor, "number", "RMSEWithUncertainty"),
        (CatBoostRegressor, "several", "MultiRMSE"),
        (CatBoostRegressor, "gaps", "MultiRMSEWithMissingValues"),
        (CatBoostClassifier, "labels", "MultiLogloss"),
        (CatBoostClassifier, "shares", "MultiCrossEntropy"),
        (CatBoostRegressor, "signed times", "Cox"),
        (CatBoostRegressor, "bounds with -1", "SurvivalAft"),
        (CatBoostRanker, "grades", "QueryRMSE"),
        (CatBoostRanker, "grades", "QuerySoftMax"),
        (CatBoostRanker, "grades", "PairLogit"),
        (CatBoostRanker, "grades", "YetiRank"),
    ]
}
VECTOR = {"multi_strategy": "multi_output_tree"}
ALPHAS = {"quantile_alpha": [0.1, 0.5, 0.9]}
XGBOOST = {
    "quantiles": xgboost_case(XGBRegressor, "number", "reg:quantileerror", **ALPHAS),
    "targets": xgboost_case(XGBRegressor, "several", "reg:squarederror"),
    "targets in one tree": xgboost_case(XGBRegressor, "several", "reg:squarederror", **VECTOR),
    "labels": xgboost_case(XGBClassifier, "labels", "binary:logistic"),
    "labels in one tree": xgboost_case(XGBClassifier, "labels", "binary:logistic", **VECTOR),
    "cox": xgboost_case(XGBRegressor, "signed times", "survival:cox"),
    "aft": xgboost_case(XGBRegressor, "bounds", "survival:aft"),
    "ndcg": xgboost_case(XGBRanker, "grades", "rank:ndcg"),
    "pairwise": xgboost_case(XGBRanker, "grades", "rank:pairwise"),
    "map": xgboost_case(XGBRanker, "clicks", "rank:map"),
}
CASES = CATBOOST | XGBOOST
