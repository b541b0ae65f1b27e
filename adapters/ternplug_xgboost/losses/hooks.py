"""Users' objectives and metrics for ternplug, and ternplug's losses as objectives for XGBoost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from inspect import signature
from itertools import count
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray
from xgboost.objective import Objective as StagedObjective

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives.base import Derivatives, DerivativesError, Objective
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.internals import Configuration, objective_parameters
from ternplug_xgboost.losses.built_in import OWN_LOSSES, leaf_quantiles, weigh_positives

# `xgboost.train` calls a custom objective or metric with the predictions and their matrix.
Hook = Callable[[NDArray[Any], xgboost.DMatrix], Any]


@dataclass(frozen=True, eq=False)
class UserObjective(Objective):
    """A user's objective on the rows of `matrix`. As in XGBoost, the hook applies the weights."""

    hook: Hook
    matrix: xgboost.DMatrix
    _rounds: Iterator[int] = field(default_factory=count, init=False)

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        given = np.array(margin[0] if len(margin) == 1 else margin.T, np.float32, order="C")
        is_staged = isinstance(self.hook, StagedObjective)
        results = self._derive_round(given) if is_staged else self.hook(given, self.matrix)
        if not isinstance(results, tuple | list) or len(results) != 2:
            raise DerivativesError("the objective must return two arrays: gradient and hessian")
        for name, result, target in zip(out._fields, results, out, strict=True):
            # XGBoost takes a column for one output, and rows laid end to end for several.
            if np.shape(result) not in (margin.T.shape, (margin.size,)):
                raise DerivativesError(
                    f"the objective returned a {name} of shape {np.shape(result)} for margins of "
                    f"shape {given.shape}"
                )
            target[:] = np.reshape(result, margin.T.shape).T

    def _derive_round(self, margin: NDArray[Any]) -> Any:
        """Call an instance of XGBoost's `Objective`, which also takes the number of the round."""
        hook: Any = self.hook
        number = next(self._rounds)
        results = hook(number, margin, self.matrix)
        if hasattr(hook, "split_grad") and hook.split_grad(number, *results) is not None:
            raise UnsupportedConfigError(
                f"{type(hook).__name__}.split_grad gives the splits other gradients than the "
                "leaves, which ternplug cannot follow; let it return None"
            )
        return results


def from_estimator_objective(function: Callable[..., Any]) -> Hook:
    """Return a hook for an objective in the estimators' form, `function(y_true, margin)`."""
    if isinstance(function, StagedObjective):
        return function

    def hook(margin: NDArray[Any], matrix: xgboost.DMatrix) -> Any:
        weights = _weight_argument(matrix)
        if weights and "sample_weight" not in signature(function).parameters:
            raise ValueError(
                "rows have weights, so the objective needs a `sample_weight` parameter"
            )
        return function(matrix.get_label(), margin, **weights)

    return hook


def from_estimator_metric(function: Callable[..., float]) -> Hook:
    """Return a hook for a metric in the estimators' form, `function(y_true, predictions)`."""
    name = getattr(function, "__name__", type(function).__name__)

    def hook(predictions: NDArray[Any], matrix: xgboost.DMatrix) -> tuple[str, float]:
        return name, function(matrix.get_label(), predictions, **_weight_argument(matrix))

    return hook


def from_ranker_metric(function: Callable[..., float]) -> Hook:
    """Return a hook that averages a ranker's metric over the queries, weighed by their sizes.

    A query of one row scores 1.
    """
    name = getattr(function, "__name__", type(function).__name__)

    def hook(predictions: NDArray[Any], matrix: xgboost.DMatrix) -> tuple[str, float]:
        sizes = matrix.get_group()
        starts = sizes.cumsum()[:-1]
        queries = zip(
            np.split(matrix.get_label(), starts), np.split(predictions, starts), strict=True
        )
        scores = [function(y, predicted) if len(y) > 1 else 1.0 for y, predicted in queries]
        return name, float(np.average(scores, weights=sizes))

    return hook


def _weight_argument(matrix: xgboost.DMatrix) -> dict[str, NDArray[Any]]:
    weights = matrix.get_weight()
    return {"sample_weight": weights} if len(weights) else {}


def objective_hook(objective: str, **parameters: Any) -> Callable[..., tuple[Floats, Floats]]:
    """Return ternplug's kernel for one of XGBoost's objectives, as a custom objective for XGBoost.

    Give the result to `xgboost.train` as `obj`, or to an estimator as `objective`. `parameters` are
    the objective's own, such as `tweedie_variance_power`. With any custom objective XGBoost stops
    estimating `base_score`, so set that to train the same model as the built-in one does.
    """
    if objective not in OWN_LOSSES:
        raise ValueError(f"no kernel for {objective!r}; choose from {', '.join(OWN_LOSSES)}")
    if objective.startswith("multi:"):
        parameters = {"num_class": 2} | parameters  # The kernel counts the classes itself.
    with plain_errors():
        booster = xgboost.Booster({"objective": objective, "num_feature": 1, **parameters})
        resolved = objective_parameters(Configuration.of(booster).objective)
    if leaf_quantiles(objective, resolved):
        raise ValueError(f"{objective!r} refits its leaves, which XGBoost lets no hook do")
    return _LossHook(OWN_LOSSES[objective](resolved), float(resolved.get("scale_pos_weight", 1)))


@dataclass(frozen=True, eq=False)
class _LossHook:
    """A loss of ours that both `xgboost.train` and XGBoost's estimators can call."""

    loss: Objective
    scale_pos_weight: float

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> tuple[Floats, Floats]:
        """Return the gradient and the hessian, given `(margin, dtrain)` or `(y_true, margin)`."""
        labels, given = first, second
        if isinstance(second, xgboost.DMatrix):
            labels, given = second.get_label(), first
            sample_weight = _weight_argument(second).get("sample_weight")
        weights = np.ones(len(labels)) if sample_weight is None else sample_weight
        targets = Targets(np.array(labels, np.float64), np.array(weights, np.float64))
        if not targets.values.shape == targets.weights.shape == np.shape(given)[:1]:
            raise ValueError("the hook needs one label and one weight for each row of margins")
        margin = np.array(np.reshape(given, (len(labels), -1)).T, np.float64, order="C")
        out = Derivatives.like(margin)
        self.loss.derive(margin, weigh_positives(targets, self.scale_pos_weight), out, Workers())
        return out.gradient.T.reshape(np.shape(given)), out.hessian.T.reshape(np.shape(given))
