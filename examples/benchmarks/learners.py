"""Each learner in the benchmarks, set up for the standard protocol and fitted on one fold."""

import time
from dataclasses import replace
from functools import partial
from statistics import fmean
from unittest.mock import patch

from protocol import LEARNING_RATE, MAX_TREES, PATIENCE, THREADS, Dataset, Fold, held_out_loss


def catboost_config(data: Dataset, seed: int):
    from catboost import CatBoostClassifier, CatBoostRegressor

    return (CatBoostRegressor if data.is_regression else CatBoostClassifier)(
        iterations=MAX_TREES,
        learning_rate=LEARNING_RATE,
        early_stopping_rounds=PATIENCE,
        cat_features=data.categorical,
        random_seed=seed,
        thread_count=THREADS,
        verbose=False,
        allow_writing_files=False,
    )


def xgboost_config(data: Dataset, seed: int):
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBRegressor if data.is_regression else XGBClassifier)(
        n_estimators=MAX_TREES,
        learning_rate=LEARNING_RATE,
        early_stopping_rounds=PATIENCE,
        enable_categorical=True,
        random_state=seed,
        n_jobs=THREADS,
    )


def _rows(data: Dataset, rows):
    return data.X.iloc[rows], data.y[rows]


def fit_host(config, data: Dataset, fold: Fold, **ternplug_options):
    """Fit a host's config: by the host, or by ternplug if any of its options are given."""
    model = config(data, fold.seed)
    if ternplug_options:
        import ternplug

        model = ternplug.wrap(model, **ternplug_options)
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
    """A fit's test loss, seconds and size. Each learner compiles in a small fit beforehand."""
    if (fit, data.name) not in _warmed_up:
        _warmed_up.add((fit, data.name))
        with patch(f"{__name__}.MAX_TREES", 5):
            fit(data, replace(fold, train=fold.train[:3000], stop=fold.stop[:500]))
    started = time.perf_counter()
    model = fit(data, fold)
    seconds = time.perf_counter() - started
    figures = {"loss": held_out_loss(model, data, fold), "seconds": seconds}
    if hasattr(model, "ensemble_"):  # more leaves can pass for a gain from the third branch
        figures["leaves"] = fmean(tree.n_leaves for tree in model.ensemble_.trees)
        figures["trees"] = model.n_trees_
    return figures


_warmed_up = set()

LEARNERS = {
    "catboost": partial(fit_host, catboost_config),
    "binary": partial(fit_host, catboost_config, arity=2),
    "ternary": partial(fit_host, catboost_config, arity=3),
    "auto": partial(fit_host, catboost_config, arity="auto"),
    "xgboost": partial(fit_host, xgboost_config),
    "xgboost-auto": partial(fit_host, xgboost_config, arity="auto"),
    "lightgbm": fit_lightgbm,
    "chimeraboost": fit_chimeraboost,
    "perpetual": fit_perpetual,
}
