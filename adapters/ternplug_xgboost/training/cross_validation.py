"""`xgboost.cv`, with ternary splits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Literal, cast

import pandas as pd
import xgboost
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback

from ternplug.adapter_kit import (
    Arity,
    FitResult,
    Options,
    Request,
    RunningFit,
    Score,
    cached_property,
    check_stopping_curves,
    start,
)
from ternplug.encoding.settings import Scheme
from ternplug.errors import UnsupportedConfigError
from ternplug.host import load_host
from ternplug_xgboost.config.estimators import HOST_NAME, listed_metrics
from ternplug_xgboost.internals import CallbackContainer, PackedFolds, fold_summary
from ternplug_xgboost.training.calls import check_loop
from ternplug_xgboost.training.folds import split_matrix
from ternplug_xgboost.training.functions import Params, as_dict, matrix_call, trained_booster
from ternplug_xgboost.training.monitoring import CallbackMonitor, stopping_curves

Results = dict[str, list[float]]
Evals = list[tuple[xgboost.DMatrix, str]]


def cv(
    params: Params,
    dtrain: xgboost.DMatrix,
    num_boost_round: int = 10,
    nfold: int = 3,
    stratified: bool = False,
    folds: Any = None,
    metrics: Sequence[str] = (),
    obj: Callable[..., Any] | None = None,
    *,
    maximize: bool | None = None,
    early_stopping_rounds: int | None = None,
    fpreproc: Callable[..., Any] | None = None,
    as_pandas: bool = True,
    verbose_eval: bool | int | None = None,
    show_stdv: bool = True,
    seed: int = 0,
    callbacks: Sequence[TrainingCallback] | None = None,
    shuffle: bool = True,
    custom_metric: Callable[..., Any] | None = None,
    arity: Arity = "auto",
    levels: Literal["round", "floor"] | int = "round",
    mode: Literal["fast", "reference"] = "fast",
    split_score: Score | None = None,
    gamma: float | None = None,
    missing_values: Sequence[str | float] | None = None,
    time_limit: float | None = None,
    scheme: Scheme | None = None,
    holdout: float | None = None,
) -> pd.DataFrame | Results:
    """Cross-validate as `xgboost.cv` does, and return each metric's mean and deviation by round.

    The arguments up to `custom_metric` are XGBoost's, and the rest are those of `ternplug.wrap`.
    The folds advance together, and early stopping goes by their mean.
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
    )
    callbacks = list(callbacks or ())
    if options.has_folds or time_limit is not None:
        raise UnsupportedConfigError(
            "cv takes all folds through the same rounds, so it has no mode='best' or 'additive', "
            "and no time_limit; use scikit-learn's cross_val_score on ternplug.wrap"
        )
    check_loop(num_boost_round, early_stopping_rounds, callbacks)
    if verbose_eval:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    parameters = as_dict(params)
    metrics_in_params = parameters.pop("eval_metric", None)
    metric_pairs = [("eval_metric", name) for name in listed_metrics(metrics or metrics_in_params)]

    def request(fold_parameters: dict[str, Any], evals: Evals) -> Request:
        call = matrix_call(
            params=[*fold_parameters.items(), *metric_pairs],
            dtrain=evals[0][0],
            n_rounds=num_boost_round,
            evals=evals,
            objective=obj,
            metric=custom_metric,
            callbacks=(),
            is_stopped_by_cv=any(isinstance(each, EarlyStopping) for each in callbacks),
        )
        return Request(load_host(HOST_NAME), call, options)

    pairs = split_matrix(dtrain, nfold, folds, stratified=stratified, shuffle=shuffle, seed=seed)
    parts = [(train, test, dict(parameters)) for train, test in pairs]
    if fpreproc is not None:
        parts = [fpreproc(train, test, fold_parameters) for train, test, fold_parameters in parts]
    container = CallbackContainer(callbacks, is_cv=True)
    with ExitStack() as fits:
        running = []
        for train, test, fold_parameters in parts:
            evals = [(train, "train"), (test, "test")]
            fit = fits.enter_context(start(request(fold_parameters, evals)))
            running.append(_CvFold(evals, fit))
        results = _advance_together(running, num_boost_round, container)
    if options.mode != "reference":
        check_stopping_curves(stopping_curves(container))
    return pd.DataFrame(results) if as_pandas else results


class _CvFold:
    """The running fit of one fold, with the attributes that callbacks find on XGBoost's folds."""

    def __init__(self, watchlist: Evals, fit: RunningFit) -> None:
        self.watchlist, self.fit = watchlist, fit
        (self.dtrain, _), (self.dtest, _) = watchlist
        self._stand_in = cast(CallbackMonitor, fit.monitor).model
        self._result: FitResult | None = None

    def finish(self) -> None:
        self._result = self.fit.finish()

    @property
    def scores(self) -> str:
        return self._stand_in.last_scores

    @property
    def bst(self) -> xgboost.Booster:
        """The fold's Booster, which is a stand-in without trees until training ends."""
        return self._stand_in if self._result is None else self._trained

    @cached_property
    def _trained(self) -> xgboost.Booster:
        assert self._result is not None
        return trained_booster(self._result.ensemble)


def _advance_together(
    folds: Sequence[_CvFold], n_rounds: int, container: CallbackContainer
) -> Results:
    """Train all the folds round by round, and return the mean and deviation of each metric."""
    model = PackedFolds(folds)
    results: Results = defaultdict(list)
    n_kept = n_rounds
    container.before_training(model)
    for number in range(n_rounds):
        if container.before_iteration(model, number, dtrain=None, evals=None):
            break
        for fold in folds:
            fold.fit.step()
        stops = container.after_iteration(model, number, dtrain=None, evals=None)
        for name, mean, deviation in fold_summary(container):
            results[f"{name}-mean"].append(mean)
            results[f"{name}-std"].append(deviation)
        if stops:
            n_kept = int(model.attr("best_iteration") or number) + 1
            break
    for fold in folds:
        fold.finish()
    container.after_training(model)
    return {name: values[:n_kept] for name, values in results.items()}
