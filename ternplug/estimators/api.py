"""The ways to get an estimator: from a host's config, from a file and from trees."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal

from ternplug.boosting.options import Mode, Shape
from ternplug.encoding.settings import Scheme
from ternplug.estimators.base import set_fitted_model
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.record import read_record
from ternplug.estimators.tasks import TernaryClassifier, TernaryRanker, TernaryRegressor
from ternplug.host import host_of
from ternplug.model.ensemble import Task
from ternplug.model.file import load_model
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
    pairs: int = 0,
    max_bands: int | None = None,
    shapes: Mapping[str | int, Shape] | None = None,
) -> Estimator:
    """Return a scikit-learn estimator that trains the host's config with three-way splits.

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
        adds up a portfolio of fits, chosen on folds, in about the host's own time; "additive"
        gives a table of bands for each column, which a person can read.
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
    pairs
        In the additive mode, the most tables of two columns.
    max_bands
        In the additive mode, the most rows of `effects()`.
    shapes
        In the additive mode, a dict from columns to "rising", "falling", "valley" or "peak".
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
        pairs=pairs,
        max_bands=max_bands,
        shapes=shapes,
    )


def load(path: str | PathLike[str]) -> Estimator:
    """Return the fitted estimator that `save` wrote. Nothing in the file is run as code."""
    ensemble, extras = load_model(path)
    try:
        options, host_parameters, fitted = read_record(extras, ensemble)
        host = fitted.adapter.new_estimator(ensemble.task, host_parameters)
        return estimator_of(fitted, host, options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot load the settings in {path}: {error}") from error


def estimator_of(model: FittedModel, host: Any, options: Mapping[str, Any]) -> Estimator:
    """Return a fitted estimator that holds this model.

    `host` is an unfitted estimator of the host's, and `options` are arguments of `wrap`.
    """
    markers = list(model.ensemble.schema.missing_values) or None
    estimator = _ESTIMATORS[model.ensemble.task](host, **{"missing_values": markers, **options})
    set_fitted_model(estimator, model)
    return estimator
