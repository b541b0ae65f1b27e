"""`xgboost.cv`, with ternary splits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal

import pandas as pd
import xgboost
from xgboost.callback import EarlyStopping, EvaluationMonitor, TrainingCallback

from ternplug.boosting.convergence import check_stopping_curves
from ternplug.boosting.options import Options
from ternplug.encoding.settings import Scheme
from ternplug.errors import UnsupportedConfigError
from ternplug.fitting import api
from ternplug.host import load_host
from ternplug.model.ensemble import Ensemble
from ternplug.reading.problems import with_holdout
from ternplug.support.caching import cached_property
from ternplug.tree.settings import Arity, Score
from ternplug_xgboost.config.estimators import HOST_NAME, listed_metrics
from ternplug_xgboost.internals import CallbackContainer, PackedFolds, fold_summary
from ternplug_xgboost.training.calls import check_loop
from ternplug_xgboost.training.folds import split_matrix
from ternplug_xgboost.training.functions import Params, as_dict, matrix_call, trained_booster
from ternplug_xgboost.training.monitoring import stopping_curves
from ternplug_xgboost.training.stepping import SteppedFit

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
    """Cross-validate as `xgboost.cv` does: each metric's mean and deviation, round by round.

    The arguments up to `custom_metric` are XGBoost's, and the rest are those of `ternplug.wrap`.
    The folds advance together, and early stopping goes by their mean.
    """
    options = Options(arity, levels, mode, split_score, gamma, scheme)
    callbacks = list(callbacks or ())
    if options.mode == "best" or time_limit is not None:
        raise UnsupportedConfigError(
            "cv takes all folds through the same rounds, so it has no mode='best' and no "
            "time_limit; use scikit-learn's cross_val_score on ternplug.wrap"
        )
    check_loop(num_boost_round, early_stopping_rounds, callbacks)
    if verbose_eval:
        callbacks.append(EvaluationMonitor(period=int(verbose_eval), show_stdv=show_stdv))
    if early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=early_stopping_rounds, maximize=maximize))
    parameters = as_dict(params)
    of_params = parameters.pop("eval_metric", None)
    metric_pairs = [("eval_metric", name) for name in listed_metrics(metrics or of_params)]

    def fit(own: dict[str, Any], evals: Evals, gate: TrainingCallback) -> Ensemble:
        call = matrix_call(
            [*own.items(), *metric_pairs],
            evals[0][0],
            num_boost_round,
            evals,
            objective=obj,
            metric=custom_metric,
            callbacks=[gate],
            is_stopped_by_cv=any(isinstance(each, EarlyStopping) for each in callbacks),
        )
        return api.fit(load_host(HOST_NAME), with_holdout(call, holdout), options, missing_values)[
            0
        ]

    pairs = split_matrix(dtrain, nfold, folds, stratified=stratified, shuffle=shuffle, seed=seed)
    parts = [(*pair, dict(parameters)) for pair in pairs]
    if fpreproc is not None:
        parts = [fpreproc(*part) for part in parts]
    running = [_CvFold(train, test, partial(fit, own)) for train, test, own in parts]
    container = CallbackContainer(callbacks, is_cv=True)
    results = _advance_together(running, num_boost_round, container)
    if options.mode != "reference":
        check_stopping_curves(stopping_curves(container))
    return pd.DataFrame(results) if as_pandas else results


class _CvFold:
    """One fold, under the names by which callbacks know XGBoost's."""

    def __init__(
        self,
        dtrain: xgboost.DMatrix,
        dtest: xgboost.DMatrix,
        fit: Callable[[Evals, TrainingCallback], Ensemble],
    ) -> None:
        self.dtrain, self.dtest = dtrain, dtest
        self.watchlist = [(dtrain, "train"), (dtest, "test")]
        self.fit = SteppedFit(partial(fit, self.watchlist))

    @property
    def scores(self) -> str:
        return self.fit.model.last_scores

    @property
    def bst(self) -> xgboost.Booster:
        """A stand-in without trees until training ends."""
        return self._trained if self.fit.is_finished else self.fit.model

    @cached_property
    def _trained(self) -> xgboost.Booster:
        assert self.fit.ensemble is not None
        booster = trained_booster(self.fit.ensemble)
        booster.set_attr(**self.fit.model.attributes())  # the last round's were noted after its fit
        return booster


def _advance_together(
    folds: Sequence[_CvFold], n_rounds: int, container: CallbackContainer
) -> Results:
    model = PackedFolds(folds)
    results: Results = defaultdict(list)
    n_kept = n_rounds
    with ExitStack() as running:
        for fold in folds:
            running.enter_context(fold.fit).begin()
        container.before_training(model)
        for number in range(n_rounds):
            if container.before_iteration(model, number, None, None):
                break
            for fold in folds:
                fold.fit.step()
            stops = container.after_iteration(model, number, None, None)
            for name, mean, deviation in fold_summary(container):
                results[f"{name}-mean"].append(mean)
                results[f"{name}-std"].append(deviation)
            if stops:
                n_kept = int(model.attr("best_iteration") or number) + 1
                break
        for fold in folds:
            fold.fit.finish()
    container.after_training(model)
    return {name: values[:n_kept] for name, values in results.items()}
