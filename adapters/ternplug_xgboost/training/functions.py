"""`xgboost.train` with ternary splits, and the parts of it that `cross_validation` shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import xgboost
from xgboost.callback import TrainingCallback

from ternplug.adapter_kit import (
    Arity,
    Mode,
    Options,
    Request,
    Score,
    checked_deployment,
    fit,
    warn_of_misread_input,
)
from ternplug.encoding.settings import Scheme
from ternplug.host import FitCall, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord
from ternplug_xgboost.config.estimators import HOST_NAME, listed_metrics, seed_of
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.exchange.containers import unwrap, with_bounds
from ternplug_xgboost.exchange.naming import named_for
from ternplug_xgboost.exchange.records import attributes_of
from ternplug_xgboost.losses.built_in import AFT_OBJECTIVE
from ternplug_xgboost.training.calls import target_kind
from ternplug_xgboost.training.continuing import read_xgb_model, with_inherited

Params = Mapping[str, Any] | Sequence[tuple[str, Any]]


def train(
    params: Params,
    dtrain: xgboost.DMatrix,
    num_boost_round: int = 10,
    evals: Sequence[tuple[xgboost.DMatrix, str]] | None = None,
    *,
    obj: Callable[..., Any] | None = None,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    evals_result: dict[str, Any] | None = None,
    verbose_eval: bool | int | None = True,
    xgb_model: Any = None,
    callbacks: Sequence[TrainingCallback] | None = None,
    custom_metric: Callable[..., Any] | None = None,
    arity: Arity = "auto",
    levels: Literal["round", "floor"] | int = "round",
    mode: Mode = "fast",
    split_score: Score | None = None,
    gamma: float | None = None,
    missing_values: Sequence[str | float] | None = None,
    time_limit: float | None = None,
    scheme: Scheme | None = None,
    holdout: float | None = None,
) -> xgboost.Booster:
    """Train as `xgboost.train` does, and return an ordinary Booster.

    The arguments up to `custom_metric` are XGBoost's, and the rest are those of `ternplug.wrap`.
    As in XGBoost, early stopping notes `best_iteration` and keeps the later trees unless an
    `EarlyStopping` callback has `save_best`.
    """
    options = Options(
        arity=arity,
        levels=levels,
        mode=mode,
        split_score=split_score,
        gamma=gamma,
        scheme=scheme,
        missing_values=missing_values,
        holdout=holdout,
        time_limit=time_limit,
    )
    call = matrix_call(
        params=params,
        dtrain=dtrain,
        n_rounds=num_boost_round,
        evals=list(evals or ()),
        objective=obj,
        metric=custom_metric,
        callbacks=callbacks or (),
        print_period=int(verbose_eval or 0),
        patience=early_stopping_rounds,
        maximize=maximize,
        xgb_model=xgb_model,
    )
    result = fit(Request(load_host(HOST_NAME), call, options))
    if evals_result is not None:
        evals_result.update(result.record.history)
    return trained_booster(result.ensemble)


def matrix_call(
    params: Params,
    dtrain: xgboost.DMatrix,
    n_rounds: int,
    evals: Sequence[tuple[xgboost.DMatrix, str]],
    *,
    objective: Callable[..., Any] | None,
    metric: Callable[..., Any] | None,
    callbacks: Sequence[TrainingCallback],
    print_period: int = 0,
    patience: int | None = None,
    is_stopped_by_cv: bool = False,
    maximize: bool | None = None,
    xgb_model: Any = None,
) -> FitCall:
    """Sort the arguments of `xgboost.train` into rows and a config."""
    matrices = [dtrain, *(matrix for matrix, _ in evals)]
    if others := [type(m).__name__ for m in matrices if not isinstance(m, xgboost.DMatrix)]:
        raise TypeError(f"dtrain and each of evals must be a DMatrix, not {others[0]}")
    given = as_dict(params)
    start = read_xgb_model(xgb_model)
    config = CallConfig(
        given=given,
        parameters=with_inherited(given, start, given.get("objective")),
        of_estimator=False,
        n_rounds=n_rounds,
        objective=objective,
        metric=metric,
        callbacks=callbacks,
        print_period=print_period,
        patience=patience,
        is_stopped_by_cv=is_stopped_by_cv,
        maximize=maximize,
        eval_names=[name for _, name in evals],
        matrices=matrices,
        column_names={},
    )
    has_bounds = config["parameters"].get("objective") == AFT_OBJECTIVE
    rows = [named_for(start, unwrap(matrix)) for matrix in matrices]
    rows = list(map(with_bounds, rows, matrices)) if has_bounds else rows
    kind = target_kind("regression", rows[0].y, has_bounds)
    # Labels go to the objective as they are, so to the core even classes are a regression.
    return FitCall(
        task="regression",
        train=rows[0],
        evals=tuple(rows[1:]),
        config=config,
        start=start,
        target_kind=kind,
        seed=seed_of(config["parameters"]),
    )


def trained_booster(ensemble: Ensemble) -> xgboost.Booster:
    """Return the ensemble as a checked Booster, with all the attributes that callbacks noted.

    Unlike an estimator, a Booster may note a best iteration and yet predict with later trees.
    """
    deployment = checked_deployment(load_host(HOST_NAME), ensemble)
    warn_of_misread_input(deployment, ensemble)
    booster = deployment.native.get_booster()
    booster.set_attr(**attributes_of(ensemble, TrainingRecord()))
    return booster


def as_dict(params: Params) -> dict[str, Any]:
    """Return the parameters as a dict, without those that are None and so keep their default.

    A list of pairs may name `eval_metric` several times, and all of those metrics are kept.
    """
    pairs = list(params.items() if isinstance(params, Mapping) else params)
    metrics = [m for name, value in pairs if name == "eval_metric" for m in listed_metrics(value)]
    parameters = {name: value for name, value in pairs if value is not None}
    return parameters | {"eval_metric": metrics} if len(metrics) > 1 else parameters
