"""CatBoost's losses, each as an objective of ours with its link, start and leaf method."""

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

_DELTA, _DELTA_PER_SPREAD = 1e-6, 1e-4  # the first is CatBoost's default for a quantile


@dataclass(frozen=True)
class Loss:
    description: str  # for a user's hook, the built-in loss that predicts as it does
    objective: Objective
    link: Link
    n_outputs: int = 1
    exact_leaves: LeafMethod | None = None  # for leaf_estimation_method="Exact"
    is_hook: bool = False

    @property
    def name(self) -> str:
        return parse_description(self.description)[0]

    @property
    def quantiles(self) -> tuple[float, ...]:
        """Of each output, if there are several."""
        return quantiles_of(self.description)

    @property
    def needs(self) -> frozenset[Choice]:
        """The parts of CatBoost's method that this loss cannot do without."""
        may_vanish = self.is_hook or self.name in ("LogCosh", "Focal")
        return frozenset({"score"} if may_vanish else ())  # Such a hessian cannot weigh a score.

    def best_constant(self, targets: Targets) -> Floats:
        """The start that `boost_from_average` asks for, rounded where CatBoost rounds it."""
        if isinstance(self.exact_leaves, QuantileLeaves | uncommon.LogCoshLeaves):
            return self.exact_leaves.constant(targets)
        if self.link == "normal":
            return mean_and_log_deviation(targets)
        columns = map(targets.of_output, range(self.n_outputs))
        sums = np.array([((c.values * c.weights).sum(), c.total_weight or 1.0) for c in columns])
        means = np.divide(*sums.T).astype(np.float32).astype(np.float64)
        return np.log(means / (1.0 - means)) if self.link == "logistic" else means


class _LossDefinition(NamedTuple):
    """The functions take the loss's parameters under CatBoost's names."""

    objective: Callable[..., Objective]  # of each target, if there are several
    link: Link = "identity"
    exact_leaves: Callable[..., LeafMethod] | None = None
    for_parity: Callable[..., Objective] | None = None  # the loss as CatBoost computes it
    targets: TargetKind = "single"


def _quantile_leaves(alpha: Any = 0.5, delta: float = _DELTA) -> QuantileLeaves:
    return QuantileLeaves(alpha, nudge=delta)


def _quantiles(alpha: tuple[float, ...], delta: float = _DELTA) -> Objective:
    return PerOutput(tuple(quantile.pinball(each, tolerance=delta) for each in alpha))


def _failure_time(dist: str = "Normal", scale: float = 1.0) -> FailureTime:
    return uncommon.SurvivalAft(dist.lower(), scale)


def _rough_failure_time(**given: Any) -> Objective:
    rough = replace(_failure_time(**given), has_exact_tail=False, logarithm=quirks.rough_logarithm)
    return quirks.UnweightedLoss(rough)


_QUANTILE = _LossDefinition(
    lambda alpha=0.5, delta=_DELTA: quantile.pinball(alpha, tolerance=delta),
    exact_leaves=_quantile_leaves,
)
_KINDS: Mapping[str, _LossDefinition] = {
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
        quantile.relative_error, exact_leaves=lambda: QuantileLeaves(0.5, relative_to="target")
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
# Those that have no objective here, and whose models we read all the same.
_OTHER_RANKING_LOSSES = (
    *("YetiRankPairwise", "PairLogitPairwise", "QueryCrossEntropy", "GroupQuantile"),
    *("LambdaMart", "StochasticFilter", "StochasticRank"),
)
_TASKS: Mapping[Link, Task] = {
    **dict.fromkeys(("logistic", "softmax", "multilabel"), "classification"),
    "ranking": "ranking",
}


def parse_description(description: str) -> tuple[str, dict[str, str]]:
    """The name and the parameters in a loss or metric such as "Quantile:alpha=0.1;delta=0"."""
    name, _, parameters = description.partition(":")
    pairs = (pair.partition("=") for pair in parameters.split(";") if pair)
    return name, {key: value for key, _, value in pairs}


def parse_values(description: str) -> dict[str, Any]:
    """The parameters of the function itself, as numbers, tuples of them or words."""

    def parsed(text: str) -> Any:
        with suppress(ValueError):
            return tuple(map(float, text.split(","))) if "," in text else float(text)
        return text

    given = parse_description(description)[1].items()
    return {key: parsed(text) for key, text in given if key not in ("hints", "use_weights")}


def quantiles_of(description: str) -> tuple[float, ...]:
    is_of_quantiles = parse_description(description)[0] == "MultiQuantile"
    return parse_values(description)["alpha"] if is_of_quantiles else ()


def link_of(description: Any) -> Link | None:
    """None for a hook, and for a loss that we do not train."""
    kind = _KINDS.get(parse_description(str(description))[0])
    return None if kind is None else kind.link


def task_of_loss(description: Any) -> Task | None:
    if parse_description(str(description))[0] in _OTHER_RANKING_LOSSES:
        return "ranking"
    return None if (link := link_of(description)) is None else _TASKS.get(link, "regression")


def target_kind(description: Any) -> TargetKind:
    return _KINDS.get(parse_description(str(description))[0], _KINDS["RMSE"]).targets


def default_loss(task: Task, n_targets: int, n_classes: int = 2) -> str:
    if task == "classification":
        return "MultiLogloss" if n_targets > 1 else "Logloss" if n_classes <= 2 else "MultiClass"
    return "YetiRank" if task == "ranking" else "MultiRMSE" if n_targets > 1 else "RMSE"


def built_in_loss(
    description: str,
    n_outputs: int = 1,
    needs_parity: bool = True,
    seed: int = 0,
    spread: float = 1.0,
) -> Loss:
    """`n_outputs` is the number of classes or of targets, for a loss that has one for each.

    `spread` is the standard deviation of the targets.
    """
    name = parse_description(description)[0]
    if name not in _KINDS:
        raise UnsupportedConfigError(
            f"loss_function {name!r} is not supported; choose from {', '.join(_KINDS)}, or give "
            "an object with calc_ders_range or calc_ders_multi"
        )
    kind, values = _KINDS[name], parse_values(description)
    if kind.exact_leaves is _quantile_leaves and not needs_parity:
        # Errors below `delta` count as none, and by default that may be all of them.
        values.setdefault("delta", min(_DELTA, _DELTA_PER_SPREAD * spread) or _DELTA)
    try:
        objective = (kind.for_parity if needs_parity and kind.for_parity else kind.objective)(
            **values
        )
    except UnsupportedConfigError:
        raise
    except (TypeError, ValueError, KeyError) as error:
        raise UnsupportedConfigError(
            f"loss_function {description!r} lacks a parameter, or has one that is not supported"
        ) from error
    if hasattr(objective, "seed"):
        objective = replace(objective, seed=seed)  # type: ignore[type-var]
    if kind.targets not in ("single", "bounds"):
        objective = PerOutput((objective,) * n_outputs)
    elif isinstance(objective, PerOutput):
        n_outputs = len(objective.losses)
    elif not name.startswith("MultiClass"):
        n_outputs = 2 if kind.link == "normal" else 1
    exact_leaves = None if kind.exact_leaves is None else kind.exact_leaves(**values)
    return Loss(description, objective, kind.link, n_outputs, exact_leaves)
