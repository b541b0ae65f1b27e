"""Each learner in the benchmarks, set up for a protocol and fitted on one fold."""

import time
from functools import partial
from statistics import fmean

import numpy as np

import ternplug
from protocol import (
    LEARNING_RATE,
    MAX_TREES,
    PATIENCE,
    PROTOCOLS,
    THREADS,
    Dataset,
    Fold,
    Protocol,
    held_out_loss,
)


def host_config(protocol: Protocol, data: Dataset, seed: int):
    if protocol.host == "xgboost":
        from xgboost import XGBClassifier, XGBRegressor

        return (XGBRegressor if data.is_regression else XGBClassifier)(
            **protocol.settings, enable_categorical=True, random_state=seed, n_jobs=THREADS
        )
    from catboost import CatBoostClassifier, CatBoostRegressor

    settings = {k.replace("n_estimators", "iterations"): v for k, v in protocol.settings.items()}
    return (CatBoostRegressor if data.is_regression else CatBoostClassifier)(
        **settings,
        cat_features=data.categorical,
        random_seed=seed,
        thread_count=THREADS,
        verbose=False,
        allow_writing_files=False,
    )


def _rows(data: Dataset, rows):
    return data.X.iloc[rows], data.y[rows]


def fit_host(protocol: Protocol, data: Dataset, fold: Fold, **ternplug_options):
    """Fit a host's config: by the host, or by ternplug if any of its options are given."""
    model = host_config(protocol, data, fold.seed)
    if ternplug_options:
        model = ternplug.wrap(model, **ternplug_options)
    if not protocol.stops:
        return model.fit(*_rows(data, np.union1d(fold.train, fold.stop)))
    return model.fit(*_rows(data, fold.train), eval_set=[_rows(data, fold.stop)], verbose=False)


def fit_lightgbm(data: Dataset, fold: Fold):
    import lightgbm

    model = (lightgbm.LGBMRegressor if data.is_regression else lightgbm.LGBMClassifier)(
        n_estimators=MAX_TREES,
        learning_rate=LEARNING_RATE,
        random_state=fold.seed,
        n_jobs=THREADS,
        verbose=-1,
    )
    return model.fit(
        *_rows(data, fold.train),
        eval_set=[_rows(data, fold.stop)],
        callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)],
    )


def fit_chimeraboost(data: Dataset, fold: Fold):
    """At its own defaults, but with no refit on the stopping rows, which no other learner gets."""
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor

    kind = ChimeraBoostRegressor if data.is_regression else ChimeraBoostClassifier
    model = kind(thread_count=THREADS, random_state=fold.seed, refit_full=False)
    stop = _rows(data, fold.stop)
    return model.fit(*_rows(data, fold.train), cat_features=data.categorical, eval_set=stop)


def fit_perpetual(data: Dataset, fold: Fold):
    """At its own defaults, with its third branch for missing values. It stops by itself."""
    from perpetual import PerpetualBooster

    model = PerpetualBooster(
        objective="SquaredLoss" if data.is_regression else "LogLoss",
        create_missing_branch=True,
        num_threads=THREADS,
        seed=fold.seed,
    )
    return model.fit(*_rows(data, fold.train))


def fit_and_score(fit, data: Dataset, fold: Fold) -> dict:
    """A fit's test loss, seconds and size."""
    if data.name not in _warmed_up:
        _warmed_up.add(data.name)
        _warm_up(data, fold)
    started = time.perf_counter()
    model = fit(data, fold)
    seconds = time.perf_counter() - started
    figures = {"loss": held_out_loss(model, data, fold), "seconds": seconds}
    if hasattr(model, "ensemble_"):  # more leaves can pass for a gain from the third branch
        figures["leaves"] = fmean(tree.n_leaves for tree in model.ensemble_.trees)
        figures["trees"] = model.n_trees_
    return figures


def _warm_up(data: Dataset, fold: Fold) -> None:
    """Small fits, so that no timed one imports or compiles."""
    small = Fold(fold.index, fold.seed, fold.train[:3000], fold.stop, fold.test)
    for host in ("catboost", "xgboost"):
        settings = {"n_estimators": 2, "early_stopping_rounds": 2}
        fit_host(Protocol(host, settings), data, small, arity="auto")


_warmed_up = set()

CATBOOST_STOPPED, XGBOOST_STOPPED = PROTOCOLS["CatBoost stopped"], PROTOCOLS["XGBoost stopped"]
catboost_config = partial(host_config, CATBOOST_STOPPED)
PEERS = {"lightgbm": fit_lightgbm, "chimeraboost": fit_chimeraboost, "perpetual": fit_perpetual}
