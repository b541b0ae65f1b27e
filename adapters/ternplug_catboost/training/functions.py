"""`catboost.train` and `catboost.cv`, with ternary splits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from catboost import CatBoost, Pool

from ternplug import wrap
from ternplug.adapter_kit import TernaryEstimator
from ternplug.data.holdout import without_shared_time
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.config.resolving import cv_defaults
from ternplug_catboost.exchange.row_order import cv_folds, time_ranks, times_of
from ternplug_catboost.exchange.saving import saved_bytes

_STRATIFIED_LOSSES = ("Logloss", "MultiClass", "MultiClassOneVsAll")


def train(
    pool: Any = None,
    params: Mapping[str, Any] | None = None,
    dtrain: Any = None,
    logging_level: str | None = None,
    verbose: Any = None,
    iterations: int | None = None,
    num_boost_round: int | None = None,
    evals: Any = None,
    eval_set: Any = None,
    plot: bool | None = None,
    plot_file: str | None = None,
    verbose_eval: Any = None,
    metric_period: int | None = None,
    early_stopping_rounds: int | None = None,
    save_snapshot: bool | None = None,
    snapshot_file: str | None = None,
    snapshot_interval: int | None = None,
    init_model: Any = None,
    log_cout: Any = None,
    log_cerr: Any = None,
    **options: Any,
) -> CatBoost:
    """Train as `catboost.train` does, and return an ordinary `CatBoost`.

    The arguments are CatBoost's, and `options` are those of `ternplug.wrap`.
    """
    model = wrap(CatBoost(_required(params)), **options).fit(
        _one_of(pool=pool, dtrain=dtrain),
        eval_set=_one_of(eval_set=eval_set, evals=evals),
        init_model=init_model,
        iterations=_one_of(iterations=iterations, num_boost_round=num_boost_round),
        early_stopping_rounds=early_stopping_rounds,
        logging_level=logging_level,
        verbose=_one_of(verbose=verbose, verbose_eval=verbose_eval),
        metric_period=metric_period,
        plot=plot,
        plot_file=plot_file,
        save_snapshot=save_snapshot,
        snapshot_file=snapshot_file,
        snapshot_interval=snapshot_interval,
        log_cout=log_cout,
        log_cerr=log_cerr,
    )
    return _as_catboost(model)


def cv(
    pool: Pool | None = None,
    params: Mapping[str, Any] | None = None,
    dtrain: Pool | None = None,
    iterations: int | None = None,
    num_boost_round: int | None = None,
    fold_count: int | None = None,
    nfold: int | None = None,
    inverted: bool = False,
    partition_random_seed: int = 0,
    seed: int | None = None,
    shuffle: bool = True,
    logging_level: str | None = None,
    stratified: bool | None = None,
    as_pandas: bool = True,
    metric_period: int | None = None,
    verbose: Any = None,
    verbose_eval: Any = None,
    plot: bool = False,
    plot_file: str | None = None,
    early_stopping_rounds: int | None = None,
    save_snapshot: bool | None = None,
    snapshot_file: str | None = None,
    snapshot_interval: int | None = None,
    metric_update_interval: float = 0.5,
    folds: Any = None,
    type: str = "Classical",
    return_models: bool = False,
    log_cout: Any = None,
    log_cerr: Any = None,
    **options: Any,
) -> Any:
    """Cross-validate as `catboost.cv` does, on the same folds, and return the same table.

    The arguments are CatBoost's, and `options` are those of `ternplug.wrap`.
    """
    rows = _one_of(pool=pool, dtrain=dtrain)
    if not (isinstance(rows, Pool) and rows.has_label()):
        raise ValueError("cv needs a Pool with labels")
    config = GivenParameters(_required(params)).overridden(
        {
            "iterations": _one_of(iterations=iterations, num_boost_round=num_boost_round),
            "early_stopping_rounds": early_stopping_rounds,
            "logging_level": logging_level,
            "verbose": _one_of(verbose=verbose, verbose_eval=verbose_eval),
            "metric_period": metric_period,
        }
    )
    if "loss_function" not in config:
        raise ValueError("cv needs loss_function in params")
    if hasattr(folds, "split"):
        queries = rows.get_group_id_hash()
        folds = folds.split(np.zeros(rows.num_row()), rows.get_label(), queries)
    if folds is None:
        by_class = str(config.get("loss_function")).partition(":")[0] in _STRATIFIED_LOSSES
        by_class &= rows.get_group_id_hash() is None
        folds = cv_folds(
            rows,
            fold_count=_one_of(fold_count=fold_count, nfold=nfold),
            inverted=inverted,
            partition_random_seed=partition_random_seed if seed is None else seed,
            shuffle=shuffle,
            stratified=by_class if stratified is None else stratified,
            type=type,
        )
    elif fold_count or nfold:
        raise ValueError("give either folds or fold_count, not both")
    models = fit_folds(
        rows,
        config,
        folds,
        options,
        plot=plot,
        plot_file=plot_file,
        log_cout=log_cout,
        log_cerr=log_cerr,
        save_snapshot=save_snapshot,
        snapshot_file=snapshot_file,
        snapshot_interval=snapshot_interval,
    )
    results = summarise(models, config.get("metric_period", 1))
    table = pd.DataFrame(results) if as_pandas else results
    return (table, list(map(_as_catboost, models))) if return_models else table


def fit_folds(
    pool: Pool, config: GivenParameters, folds: Any, options: Mapping[str, Any], **arguments: Any
) -> list[TernaryEstimator]:
    """Return a fitted model for each pair of training and test rows in `folds`.

    `options` are those of `ternplug.wrap`, and `arguments` go to each `fit`.
    """
    fixed: dict[str, Any] = {"use_best_model": False, "metric_period": 1}
    if "verbose" not in config:
        fixed["verbose"] = config.get("metric_period")
    if options.get("mode") == "reference":
        fixed |= {name: value for name, value in cv_defaults(config).items() if name not in config}
    elif config.get("has_time"):
        time = times_of(pool, time_ranks(pool))
        folds = [(without_shared_time(train, test, time), test) for train, test in folds]
    host = CatBoost(config.overridden(fixed).given)
    return [
        wrap(host, **options).fit(pool.slice(train), eval_set=pool.slice(test), **arguments)
        for train, test in folds
    ]


def summarise(models: list[TernaryEstimator], period: int = 1) -> dict[str, list[Any]]:
    """Return the table of `catboost.cv`: each metric's mean and deviation over the folds.

    It has every `period`-th stage and the last. A fold that has stopped keeps its last value.
    """
    histories = [model.evals_result_ for model in models]
    n_stages = max(model.n_trees_ for model in models)
    stages = np.union1d(np.arange(0, n_stages, period), n_stages - 1)
    results: dict[str, list[Any]] = {"iterations": stages.tolist()}
    for metric in histories[0]["validation"]:
        for side, rows in (("test", "validation"), ("train", "learn")):
            if metric in histories[0].get(rows, ()):
                curves = [np.take(each[rows][metric], stages, mode="clip") for each in histories]
                spread = np.std(curves, axis=0, ddof=min(len(curves) - 1, 1))
                results[f"{side}-{metric}-mean"] = np.mean(curves, axis=0).tolist()
                results[f"{side}-{metric}-std"] = spread.tolist()
    return results


def _required(params: Mapping[str, Any] | None) -> dict[str, Any]:
    if params is None:
        raise ValueError("params is required")
    return dict(params)


def _one_of(**synonyms: Any) -> Any:
    """Return the value of whichever of these names for one argument was given, or None."""
    given = [value for value in synonyms.values() if value is not None]
    if len(given) > 1:
        raise ValueError(f"{' and '.join(synonyms)} are one argument; give only one")
    return given[0] if given else None


def _as_catboost(model: TernaryEstimator) -> CatBoost:
    """Return the model's export as a bare `CatBoost`, whose `predict` gives margins."""
    native = CatBoost().load_model(blob=saved_bytes(model.to_host(), "cbm"))
    # The call fills `feature_importances_`.
    native.get_feature_importance(type="PredictionValuesChange")
    return native
