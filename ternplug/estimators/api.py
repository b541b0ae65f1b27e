"""The ways to get an estimator: from a host's config, from a file and from trees."""

from dataclasses import asdict, replace
from os import PathLike
from typing import Any, Literal

from ternplug.boosting.options import Mode, Options
from ternplug.encoding.settings import Scheme
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.parameters import unfitted_copy
from ternplug.estimators.record import read_record
from ternplug.estimators.tasks import TernaryClassifier, TernaryRanker, TernaryRegressor
from ternplug.host import host_of
from ternplug.model.ensemble import Ensemble, Task
from ternplug.model.file import load_model
from ternplug.plan import Setting, TrainingPlan
from ternplug.tree.settings import Arity, Score

Estimator = TernaryClassifier | TernaryRegressor | TernaryRanker

_ESTIMATORS: dict[Task, type[Estimator]] = {
    "classification": TernaryClassifier,
    "regression": TernaryRegressor,
    "ranking": TernaryRanker,
}


def wrap(
    host: Any,
    *,
    arity: Arity = "auto",
    levels: Literal["round", "floor"] | int = "round",
    mode: Mode = "fast",
    split_score: Score | None = None,
    gamma: float | None = None,
    scheme: Scheme | None = None,
    missing_values: Any = None,
    holdout: float | None = None,
    time_limit: float | None = None,
) -> Estimator:
    """A scikit-learn estimator that trains the host's config with three-way splits.

    Parameters
    ----------
    host
        A CatBoost or XGBoost estimator. Only its parameters are read, and it is never changed.
    arity
        2; 3, three-way wherever such a split exists; or "auto", three-way where it pays.
    levels
        For `arity=3`, "round" or "floor" of the host's depth × log₃ 2. An integer sets the depth
        at any arity.
    mode
        "reference" keeps to the host's own method; "fast" adds ours for speed and accuracy; "best"
        adds up a portfolio of fits, chosen on folds, in about the host's own time.
    split_score
        "L2", "Cosine", "NewtonL2" or "NewtonCosine". None follows the host, whose score the fast
        mode turns into its Newton form.
    gamma
        The gain that each further branch must bring. None follows the host.
    scheme
        The rows that a training row's target statistics come from: "ordered", "time" or
        "out_of_fold". None is the host's in reference mode or if its config asks for time order,
        and otherwise "out_of_fold".
    missing_values
        Text or numbers that count as missing in any column, besides NaN, None and `pd.NA`.
    holdout
        The share of the training rows to stop on when `fit` gets no eval set, as in a `Pipeline`:
        by class, by `groups`, or the latest by `time`.
    time_limit
        Seconds of wall time for `fit`, which then returns its best model so far and warns.
    """
    return _ESTIMATORS[host_of(host).task_of(host)](
        host,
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


def load(path: str | PathLike[str]) -> Estimator:
    """The fitted estimator that `save` wrote. Nothing in the file is run as code."""
    ensemble, extras = load_model(path)
    try:
        options, host_parameters, fitted = read_record(extras, ensemble)
        host = fitted.adapter.new_estimator(ensemble.task, host_parameters)
        return _holding(fitted, host, options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load the settings in {path}: {error}") from error


def from_ensemble(
    ensemble: Ensemble,
    host: Any = None,
    *,
    options: Options | None = None,
    plan: TrainingPlan | None = None,
    report: object = None,
    notes: tuple[Setting, ...] = (),
) -> Estimator:
    """A fitted estimator around trees, given what is known of their training.

    `host` is an estimator of the host's, fitted or not. Only its parameters are kept.
    """
    fitted = FittedModel(ensemble) if plan is None else FittedModel.by(plan, ensemble)
    fitted = replace(fitted, rewrite_report=report, settings=fitted.settings + notes)
    if host is None:
        host = fitted.adapter.new_estimator(ensemble.task, {})
    return _holding(fitted, unfitted_copy(host), asdict(options or Options()))


def _holding(fitted: FittedModel, host: Any, options: dict[str, Any]) -> Estimator:
    missing_values = list(fitted.ensemble.schema.missing_values) or None
    options = {"missing_values": missing_values} | options
    estimator = _ESTIMATORS[fitted.ensemble.task](host, **options)
    estimator._fitted = fitted
    return estimator
