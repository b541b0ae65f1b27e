"""CatBoost's built-in losses, each as an objective of ours with its link and its leaf method.

To add a loss that CatBoost knows by name:

1. Write a function that returns its `Objective`. The function takes the loss's parameters as
   keywords, under CatBoost's names and with its defaults: "Expectile:alpha=0.3" calls
   `uncommon.expectile(alpha=0.3)`. That one gives numpy formulas to `Formula`, which suits a loss
   that is rare and CatBoost's alone. Any other belongs in the core: see `ternplug.objectives.base`.
2. Add a `_LossDefinition` to `_DEFINITIONS`, under CatBoost's name for the loss. Only `objective`
   is required. If its hessian may vanish, name it in `Loss.needs`.
3. If the loss cannot take every target, refuse the others in `training.planning._check_targets`. If
   it cannot take 0, list it in `config.resolving._NEED_POSITIVE_TARGETS` too.
4. If CatBoost's metric of the same name equals the mean loss, list it in
   `losses.metrics._EQUAL_TO_THEIR_LOSS`. Otherwise CatBoost computes the metric at each stage. If
   the metric is a mean over rows, list it in `losses.metrics._POWERS`, so that Dask can sum it.
5. Add the loss to the table in docs/catboost.md, and a case to the tests in tests/parity.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ternplug.adapter_kit import LeafMethod, QuantileLeaves
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.data.targets import TargetKind
from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import Link, Task
from ternplug.objectives import pointwise, quantile
from ternplug.objectives.base import Objective
from ternplug.objectives.cox import Cox
from ternplug.objectives.failure_time import FailureTime
from ternplug.objectives.normal import Normal, mean_and_log_deviation
from ternplug.objectives.queries import QuerySquaredError
from ternplug.objectives.robust import SecantHessian
from ternplug.objectives.several import PerOutput
from ternplug.objectives.softmax import Softmax
from ternplug.plan import Choice
from ternplug_catboost.losses import quirks, ranking, uncommon
from ternplug_catboost.tuning import MAX_QUANTILE_DELTA_PER_DEVIATION

_DEFAULT_DELTA = 1e-6  # CatBoost's quantile losses have this `delta` by default.


@dataclass(frozen=True)
class Loss:
    """A config's loss, with all that a plan needs to know of it."""

    # CatBoost's text for the loss, such as "Quantile:alpha=0.1". A user's hook takes the text of
    # the built-in loss that predicts as it does.
    description: str
    objective: Objective
    link: Link
    n_outputs: int = 1
    # This method fits the leaves under `leaf_estimation_method="Exact"`.
    exact_leaves: LeafMethod | None = None
    is_hook: bool = False

    @property
    def name(self) -> str:
        return parse_description(self.description)[0]

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The quantile of each output of `MultiQuantile`. Any other loss has none."""
        return quantiles_of(self.description)

    @property
    def needs(self) -> frozenset[Choice]:
        """The parts of CatBoost's method that this loss cannot do without."""
        may_vanish = self.is_hook or self.name in ("LogCosh", "Focal")
        # A hessian that may vanish cannot weigh a score.
        return frozenset({"score"} if may_vanish else ())

    def best_constant(self, targets: Targets) -> Floats:
        """Return the start that `boost_from_average` asks for, rounded where CatBoost rounds it."""
        if isinstance(self.exact_leaves, QuantileLeaves | uncommon.LogCoshLeaves):
            return self.exact_leaves.constant(targets)
        if self.link == "normal":
            return mean_and_log_deviation(targets)
        columns = map(targets.of_output, range(self.n_outputs))
        sums = np.array([((c.values * c.weights).sum(), c.total_weight or 1.0) for c in columns])
        means = np.divide(*sums.T).astype(np.float32).astype(np.float64)
        return np.log(means / (1.0 - means)) if self.link == "logistic" else means


class _LossDefinition(NamedTuple):
    """The recipe for a built-in loss. Its functions take the loss's parameters as keywords.

    `objective` makes the objective or, if there are several targets, that of each one. `link` turns
    margins into predictions, and decides the task. `exact_leaves` makes the leaf method for
    `leaf_estimation_method="Exact"`. `for_parity` replaces `objective` in reference mode, where
    CatBoost computes the loss otherwise than we would. `targets` says what `y` may hold.
    """

    objective: Callable[..., Objective]
    link: Link = "identity"
    exact_leaves: Callable[..., LeafMethod] | None = None
    for_parity: Callable[..., Objective] | None = None
    targets: TargetKind = "single"


def _quantile_leaves(alpha: Any = 0.5, delta: float = _DEFAULT_DELTA) -> QuantileLeaves:
    return QuantileLeaves(alpha, nudge=delta)


def _quantiles(alpha: tuple[float, ...], delta: float = _DEFAULT_DELTA) -> Objective:
    return PerOutput(tuple(quantile.pinball(each, tolerance=delta) for each in alpha))


def _failure_time(dist: str = "Normal", scale: float = 1.0) -> FailureTime:
    return uncommon.SurvivalAft(dist.lower(), scale)


def _rough_failure_time(**given: Any) -> Objective:
    rough = replace(_failure_time(**given), has_exact_tail=False, logarithm=quirks.rough_logarithm)
    return quirks.UnweightedLoss(rough)


_QUANTILE = _LossDefinition(
    lambda alpha=0.5, delta=_DEFAULT_DELTA: quantile.pinball(alpha, tolerance=delta),
    exact_leaves=_quantile_leaves,
)
_DEFINITIONS: Mapping[str, _LossDefinition] = {
    "Logloss": _LossDefinition(pointwise.logistic, "logistic"),
    "CrossEntropy": _LossDefinition(pointwise.logistic, "logistic"),
    "Focal": _LossDefinition(uncommon.focal, "logistic"),
    "MultiClass": _LossDefinition(Softmax, "softmax"),
    "MultiClassOneVsAll": _LossDefinition(pointwise.logistic, "logistic"),
    "MultiLogloss": _LossDefinition(pointwise.logistic, "multilabel", targets="labels"),
    "MultiCrossEntropy": _LossDefinition(pointwise.logistic, "multilabel", targets="shares"),
    "RMSE": _LossDefinition(pointwise.squared_error),
    "MAE": _QUANTILE,
    "Quantile": _QUANTILE,
    "MAPE": _LossDefinition(
        quantile.relative_error,
        exact_leaves=lambda: QuantileLeaves(alpha=0.5, relative_to="target"),
    ),
    "RMSPE": _LossDefinition(
        uncommon.RelativeSquaredError,
        exact_leaves=uncommon.mean_leaves,
        for_parity=uncommon.squared_ratio,
    ),
    "Huber": _LossDefinition(
        lambda delta: SecantHessian(pointwise.huber(delta)), for_parity=pointwise.huber
    ),
    "Poisson": _LossDefinition(pointwise.poisson, "exp"),
    "Tweedie": _LossDefinition(pointwise.tweedie, "exp"),
    "Expectile": _LossDefinition(uncommon.expectile),
    "Lq": _LossDefinition(uncommon.steady_power_error, for_parity=uncommon.power_error),
    "LogCosh": _LossDefinition(
        lambda: SecantHessian(uncommon.log_cosh()),
        exact_leaves=uncommon.LogCoshLeaves,
        for_parity=uncommon.log_cosh,
    ),
    "LogLinQuantile": _LossDefinition(
        uncommon.SteadyLogLinQuantile, for_parity=uncommon.log_linear_quantile
    ),
    "MultiQuantile": _LossDefinition(_quantiles, exact_leaves=_quantile_leaves),
    "RMSEWithUncertainty": _LossDefinition(Normal, "normal"),
    "MultiRMSE": _LossDefinition(pointwise.squared_error, targets="several"),
    "MultiRMSEWithMissingValues": _LossDefinition(
        pointwise.squared_error, targets="several with gaps"
    ),
    "Cox": _LossDefinition(
        lambda: Cox(), for_parity=lambda: quirks.UnweightedLoss(Cox(pools_ties=False))
    ),
    "SurvivalAft": _LossDefinition(_failure_time, for_parity=_rough_failure_time, targets="bounds"),
    "QueryRMSE": _LossDefinition(QuerySquaredError, "ranking"),
    "QuerySoftMax": _LossDefinition(ranking.query_softmax, "ranking"),
    "PairLogit": _LossDefinition(ranking.pair_logit, "ranking"),
    "YetiRank": _LossDefinition(ranking.yeti_rank, "ranking"),
}
# We cannot train these losses, but we can read their models.
_OTHER_RANKING_LOSSES = (
    "YetiRankPairwise",
    "PairLogitPairwise",
    "QueryCrossEntropy",
    "GroupQuantile",
    "LambdaMart",
    "StochasticFilter",
    "StochasticRank",
)
_TASKS: Mapping[Link, Task] = {
    "logistic": "classification",
    "softmax": "classification",
    "multilabel": "classification",
    "ranking": "ranking",
}


def parse_description(description: str) -> tuple[str, dict[str, str]]:
    """Return the name and the parameters of a loss or metric, as in "Quantile:alpha=0.1"."""
    name, _, parameters = description.partition(":")
    pairs = (pair.partition("=") for pair in parameters.split(";") if pair)
    return name, {key: value for key, _, value in pairs}


def parse_values(description: str) -> dict[str, Any]:
    """Return the parameters of a loss or metric as numbers, tuples of numbers, or words.

    `hints` and `use_weights` are left out, since they are no part of the formula.
    """

    def parsed(text: str) -> Any:
        with suppress(ValueError):
            return tuple(map(float, text.split(","))) if "," in text else float(text)
        return text

    given = parse_description(description)[1].items()
    return {key: parsed(text) for key, text in given if key not in ("hints", "use_weights")}


def quantiles_of(description: str) -> tuple[float, ...]:
    """Return the quantile of each output of `MultiQuantile`, or none for any other loss."""
    is_of_quantiles = parse_description(description)[0] == "MultiQuantile"
    return parse_values(description)["alpha"] if is_of_quantiles else ()


def link_of(description: Any) -> Link | None:
    """Return the loss's link, or None for a hook and for a loss that we do not train."""
    definition = _DEFINITIONS.get(parse_description(str(description))[0])
    return None if definition is None else definition.link


def task_of_loss(description: Any) -> Task | None:
    """Return the task that the loss is for, or None for a hook and for an unknown loss."""
    if parse_description(str(description))[0] in _OTHER_RANKING_LOSSES:
        return "ranking"
    return None if (link := link_of(description)) is None else _TASKS.get(link, "regression")


def target_kind(description: Any) -> TargetKind:
    """Return what `y` may hold under the loss. A hook or an unknown loss takes a single target."""
    return _DEFINITIONS.get(parse_description(str(description))[0], _DEFINITIONS["RMSE"]).targets


def default_loss(task: Task, n_targets: int, n_classes: int = 2) -> str:
    """Return the loss that CatBoost takes if the config names none."""
    if task == "classification":
        if n_targets > 1:
            return "MultiLogloss"
        return "Logloss" if n_classes <= 2 else "MultiClass"
    if task == "ranking":
        return "YetiRank"
    return "MultiRMSE" if n_targets > 1 else "RMSE"


def built_in_loss(
    description: str,
    n_outputs: int = 1,
    needs_parity: bool = True,
    seed: int = 0,
    spread: float = 1.0,
) -> Loss:
    """Return the loss that CatBoost's text describes, or raise `UnsupportedConfigError`.

    `n_outputs` is the number of classes or of targets, for a loss that has an output for each.
    `needs_parity` asks for the loss exactly as CatBoost computes it. `seed` is for a loss that
    draws random pairs, and `spread` is the standard deviation of the targets.
    """
    name = parse_description(description)[0]
    if name not in _DEFINITIONS:
        raise UnsupportedConfigError(
            f"loss_function {name!r} is not supported; choose from {', '.join(_DEFINITIONS)}, or "
            "give an object with calc_ders_range or calc_ders_multi"
        )
    definition, values = _DEFINITIONS[name], parse_values(description)
    if definition.exact_leaves is _quantile_leaves and not needs_parity:
        # Errors below `delta` count as none, and by default that may be all of them.
        delta = min(_DEFAULT_DELTA, MAX_QUANTILE_DELTA_PER_DEVIATION * spread) or _DEFAULT_DELTA
        values.setdefault("delta", delta)
    new_objective = definition.objective
    if needs_parity and definition.for_parity:
        new_objective = definition.for_parity
    try:
        objective = new_objective(**values)
    except UnsupportedConfigError:
        raise
    except (TypeError, ValueError, KeyError) as error:
        raise UnsupportedConfigError(
            f"loss_function {description!r} lacks a parameter, or has one that is not supported"
        ) from error
    if hasattr(objective, "seed"):
        objective = replace(objective, seed=seed)  # type: ignore[type-var]
    if definition.targets not in ("single", "bounds"):
        objective = PerOutput((objective,) * n_outputs)
    elif isinstance(objective, PerOutput):
        n_outputs = len(objective.losses)
    elif not name.startswith("MultiClass"):
        n_outputs = 2 if definition.link == "normal" else 1
    exact_leaves = None if definition.exact_leaves is None else definition.exact_leaves(**values)
    return Loss(description, objective, definition.link, n_outputs, exact_leaves)
