"""CatBoost's metrics. We compute the common ones, and ask CatBoost itself for any other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from catboost.utils import eval_metric

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.objectives import metrics
from ternplug.objectives.base import Metric, Objective
from ternplug.objectives.cox import Cox
from ternplug.objectives.pairs import PairLogistic
from ternplug_catboost.errors import host_refusals
from ternplug_catboost.internals import is_maximizable_metric
from ternplug_catboost.losses.built_in import Loss, built_in_loss, parse_description, parse_values
from ternplug_catboost.losses.quirks import unweighted
from ternplug_catboost.losses.ranking import METRICS as RANKING_METRICS
from ternplug_catboost.losses.uncommon import distance_to_bounds

_Evaluate = Callable[[Floats, Targets, Workers], float]


def _log_partial_likelihood(margin: Floats, targets: Targets, workers: Workers) -> float:
    return -len(targets.values) * Cox(pools_ties=False).loss(margin, unweighted(targets), workers)


def _log_loss_of_classes(margin: Floats, targets: Targets, workers: Workers) -> float:
    """Return `Logloss`, which unlike `CrossEntropy` reads a soft label as the likelier class."""
    return metrics.log_loss(margin, targets.derived(_binarised), workers)


def _binarised(targets: Targets) -> Targets:
    classes = targets.values > 0.5
    is_hard = np.array_equal(classes, targets.values)
    return targets if is_hard else replace(targets, values=classes.astype(np.float64))


def _pair_accuracy(margin: Floats, targets: Targets, _: Workers) -> float:
    winners, losers, weights = PairLogistic().pairs(targets)
    return float(weights[margin[0, winners] > margin[0, losers]].sum() / (weights.sum() or 1.0))


def _relative_root_mean_square(margin: Floats, targets: Targets, _: Workers) -> float:
    errors = (margin[0] - targets.values) / np.maximum(1.0, np.abs(targets.values))
    return float(np.average(errors**2, weights=targets.weights)) ** 0.5


# These metrics have a function of their own.
_FUNCTIONS: Mapping[str, _Evaluate] = {
    "Logloss": _log_loss_of_classes,
    "CrossEntropy": metrics.log_loss,
    "MultiClass": metrics.log_loss,
    "RMSE": metrics.root_mean_squared_error,
    "MAE": metrics.mean_absolute_error,
    "AUC": metrics.area_under_curve,
    "Accuracy": metrics.accuracy,
    "Cox": _log_partial_likelihood,
    "SurvivalAft": distance_to_bounds,
    "PairAccuracy": _pair_accuracy,
    "RMSPE": _relative_root_mean_square,
}
# Each of these metrics is the mean of the built-in loss of the same name.
_EQUAL_TO_THEIR_LOSS = (
    *("MultiClassOneVsAll", "Quantile", "MAPE", "Huber", "Poisson", "Tweedie", "MultiQuantile"),
    *("RMSEWithUncertainty", "MultiLogloss", "MultiCrossEntropy", "QuerySoftMax", "PairLogit"),
)
# These losses and metrics have several outputs for a single target.
_OF_ONE_TARGET = ("MultiQuantile", "RMSEWithUncertainty")
# Each of these metrics is a root mean squared error, which `_root_of` takes from its loss.
_ROOTS_OF_THEIR_LOSS = ("MultiRMSE", "MultiRMSEWithMissingValues", "QueryRMSE")
# For each loss, these are the metrics that `check_metrics` refuses.
_CRASHING_METRICS: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(_OF_ONE_TARGET, ("AUC", "QueryAUC")),
    **dict.fromkeys(("MultiClass", "MultiClassOneVsAll"), ("QueryAUC",)),
    "SurvivalAft": ("MultiRMSE", "MultiRMSEWithMissingValues"),
}
# Raised to this power, a metric is a weighted mean over the rows.
_POWERS = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll", "Accuracy"), 1),
    **dict.fromkeys(("MAE", "Quantile", "MAPE", "Huber", "Poisson", "Tweedie", "Lq"), 1),
    **dict.fromkeys(("MultiLogloss", "MultiCrossEntropy", "SurvivalAft", "Expectile"), 1),
    **dict.fromkeys(("RMSE", "RMSPE", "MultiRMSE"), 2),
}


def host_metrics(
    names: Sequence[str], descriptions: Sequence[str], loss: Loss, is_weighted: bool = True
) -> list[Metric]:
    """Return the metrics that CatBoost records under `names`, in the order of `descriptions`.

    One description may give several metrics: one per class, or one with weights and one without.
    `is_weighted` says whether the training rows have weights beside those of their groups.
    """
    # YetiRank has no value, and CatBoost records another metric in its place.
    kinds = {parse_description(description)[0] for description in descriptions}
    descriptions = [*descriptions, *(n for n in names if parse_description(n)[0] not in kinds)]
    source = {name: _source_of(name, descriptions) for name in names}
    ordered = sorted(names, key=lambda name: (source[name], _distance(name, descriptions[0])))
    return [_metric(name, descriptions[source[name]], loss, is_weighted) for name in ordered]


def check_metrics(descriptions: Sequence[Any], loss: Loss) -> None:
    """Refuse the metrics on which CatBoost reads past its arrays, and so may end the process."""
    for description in (each for each in descriptions if isinstance(each, str)):
        kind, parameters = parse_description(description)
        if kind in _CRASHING_METRICS.get(loss.name, ()) and parameters.get("type") != "Ranking":
            raise UnsupportedConfigError(
                f"CatBoost cannot measure {description!r} on the outputs of {loss.name}; choose "
                "another metric"
            )


def _source_of(name: str, descriptions: Sequence[str]) -> int:
    """Return the position of the description from which CatBoost made the metric's name."""
    return min(range(len(descriptions)), key=lambda index: _distance(name, descriptions[index]))


def _distance(name: str, description: str) -> tuple[bool, int]:
    """Return whether a name and a description differ in kind, and in how many parameters.

    They need not be equal, since CatBoost's name for a metric leaves out some of its parameters,
    and respells others.
    """
    kind, parameters = parse_description(name)
    other_kind, others = parse_description(description)
    others.pop("hints", None)
    return kind != other_kind, len(_normalised(parameters) ^ _normalised(others))


def _normalised(parameters: Mapping[str, str]) -> set[tuple[str, str | float]]:
    return {
        (key, float(value) if value.replace(".", "", 1).isdigit() else value.lower())
        for key, value in parameters.items()
    }


def _metric(name: str, description: str, loss: Loss, is_weighted: bool) -> Metric:
    """Return the metric of this name, computed by us if we can and otherwise by CatBoost."""
    kind, parameters = parse_description(description)
    parameters = parse_description(name)[1] | parameters
    parameters.pop("hints", None)
    class_index = int(parameters.pop("class", 0))
    is_weighted_by_default = kind != "AUC" and (kind not in ("PRAUC", "QueryAUC") or is_weighted)
    uses_weights = parameters.pop("use_weights", str(is_weighted_by_default))
    listed = ";".join(f"{key}={value}" for key, value in parameters.items())
    bare = f"{kind}:{listed}" if listed else kind

    # If a loss has several outputs for one target, a metric of one output measures the first.
    reads_first = loss.name in _OF_ONE_TARGET and kind not in _OF_ONE_TARGET
    n_outputs = 1 if reads_first else loss.n_outputs
    if kind == "SurvivalAft" or (bare in _FUNCTIONS and (bare != "AUC" or n_outputs == 1)):
        evaluate = _FUNCTIONS[kind]
    elif kind in _EQUAL_TO_THEIR_LOSS:
        evaluate = built_in_loss(bare, n_outputs).objective.loss
    elif kind in _ROOTS_OF_THEIR_LOSS:
        evaluate = _root_of(built_in_loss(bare, n_outputs).objective)
    elif kind in RANKING_METRICS:
        evaluate = RANKING_METRICS[kind](**parse_values(bare))
    else:
        evaluate = _computed_by_host(bare, class_index)
    evaluate = _of_first_output(evaluate) if reads_first else evaluate
    power = _POWERS.get(kind, 0)
    if uses_weights.lower() == "false":
        evaluate, power = _without_weights(evaluate), 0
    # CatBoost cannot be asked about the kinds of AUC that need several classes.
    higher_is_better = kind == "AUC" or is_maximizable_metric(description)
    return Metric(name, evaluate, higher_is_better, power=power)


def _of_first_output(evaluate: _Evaluate) -> _Evaluate:
    return lambda margin, targets, workers: evaluate(margin[:1], targets, workers)


def _root_of(half_square: Objective) -> _Evaluate:
    """Return a function that gives the root of the mean squared error, summed over the outputs."""

    def evaluate(margin: Floats, targets: Targets, workers: Workers) -> float:
        return (2 * len(margin) * half_square.loss(margin, targets, workers)) ** 0.5

    return evaluate


def _computed_by_host(description: str, class_index: int) -> _Evaluate:
    def evaluate(margin: Floats, targets: Targets, _: Workers) -> float:
        given = pool_arguments(targets)
        given.pop("pairs_weight", None)
        # Unlike a Pool, `eval_metric` does not multiply a row's weight by its group's.
        given["weight"] = targets.weights
        if targets.queries is not None:
            given["group_weight"] = query_weights(targets)
        with host_refusals():
            values = eval_metric(targets.values, margin.T, description, thread_count=1, **given)
        return values[class_index]

    return evaluate


def query_weights(targets: Targets) -> Floats:
    """Return the weight of each row's query.

    If none were given, row weights that are equal within each query are taken for the queries'.
    """
    if targets.query_weights is not None:
        return targets.query_weights
    is_by_query = targets.queries is not None and targets.weighs_queries
    return targets.weights if is_by_query else np.ones(len(targets.weights))


def has_row_weights(targets: Targets) -> bool:
    """Return whether the rows have weights of their own, beside any of their queries."""
    if targets.queries is None and targets.query_weights is None:
        return bool(max(targets.weights.max() - 1, 1 - targets.weights.min()) > 1e-6)
    return not np.allclose(targets.weights, query_weights(targets), rtol=1e-6, atol=0)


def pool_arguments(targets: Targets) -> dict[str, Any]:
    """Return the weights, the queries and the pairs as keyword arguments for a `Pool`."""
    weights = targets.weights
    given: dict[str, Any] = {}
    if (weights != 1).any():
        given["weight" if has_row_weights(targets) else "group_weight"] = weights
    if targets.queries is not None:
        given["group_id"] = targets.queries
    if targets.pairs is not None:
        given |= {
            "pairs": np.column_stack(targets.pairs[:2]),
            "pairs_weight": targets.pairs.weights,
        }
    return given


def _without_weights(evaluate: _Evaluate) -> _Evaluate:
    def evaluate_unweighted(margin: Floats, targets: Targets, workers: Workers) -> float:
        return evaluate(margin, unweighted(targets), workers)

    return evaluate_unweighted
