"""XGBoost's built-in objectives that have a kernel of ours, and the link of every one."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.errors import UnsupportedConfigError
from ternplug.model.ensemble import Link, Task
from ternplug.objectives import pointwise, quantile
from ternplug.objectives.base import Derivatives, Objective
from ternplug.objectives.cox import Cox
from ternplug.objectives.failure_time import FailureTime
from ternplug.objectives.ranking_metrics import Ndcg
from ternplug.objectives.robust import SecantHessian, SquaredLogError
from ternplug.objectives.several import per_output
from ternplug.objectives.softmax import Softmax
from ternplug.objectives.swaps import LambdaRank, PairWeight

Parameters = Mapping[str, str]  # of an objective, as XGBoost has resolved them

# Those in which a row meets only its own label.
OWN_LOSSES: dict[str, Callable[[Parameters], Objective]] = {
    "reg:squarederror": lambda _: pointwise.squared_error(),
    "reg:logistic": lambda _: pointwise.logistic(),
    "binary:logistic": lambda _: pointwise.logistic(),
    "binary:logitraw": lambda _: pointwise.logistic(),
    "multi:softprob": lambda _: Softmax(is_diagonal=True),
    "multi:softmax": lambda _: Softmax(is_diagonal=True),
    "count:poisson": lambda given: pointwise.poisson(float(given["max_delta_step"])),
    "reg:gamma": lambda _: pointwise.gamma(),
    "reg:tweedie": lambda given: pointwise.tweedie(float(given["tweedie_variance_power"])),
    "reg:pseudohubererror": lambda given: pointwise.pseudo_huber(float(given["huber_slope"])),
    "reg:absoluteerror": lambda _: quantile.absolute_error(),
    "reg:quantileerror": lambda given: per_output([*map(quantile.pinball, alphas_of(given))]),
}

# With these XGBoost predicts a class, even from an XGBRegressor.
PREDICTING_CLASSES = ("binary:hinge", "multi:softmax")
OF_BOUNDS = "survival:aft"

_LINKS: dict[str, Link] = {
    "reg:logistic": "logistic",
    "binary:logistic": "logistic",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
    "survival:cox": "exp",
    "survival:aft": "exp",
}
_CHANGES = {
    "rank:pairwise": PairWeight.NOTHING,
    "rank:ndcg": PairWeight.NDCG,
    "rank:map": PairWeight.AVERAGE_PRECISION,
}
_MAX_BASE_MARGIN = 13.0  # beyond it a probability is too near 1 for float32
_UNSET, _DEFAULT_TOP = str(2**32 - 1), 32


def own_objective(name: str, given: Parameters, needs_parity: bool) -> Objective | None:
    """For one target. None if the derivatives must come from XGBoost."""
    if name == "reg:squaredlogerror":
        return None if needs_parity else SquaredLogError()
    if name == "reg:pseudohubererror" and not needs_parity:
        return SecantHessian(OWN_LOSSES[name](given))
    if name in OWN_LOSSES:
        return OWN_LOSSES[name](given)
    if name == OF_BOUNDS:
        noise = given["aft_loss_distribution"], float(given["aft_loss_distribution_scale"])
        return FailureTime(*noise, has_exact_tail=not needs_parity)
    if name == "survival:cox":  # XGBoost's derivatives hang on the order of rows that tie
        return None if needs_parity else Cox()
    if name not in _CHANGES or given["lambdarank_pair_method"] != "topk":
        return None
    top = given["lambdarank_num_pair_per_sample"]
    is_exponential = name == "rank:ndcg" and given["ndcg_exp_gain"] == "1"
    return LambdaRank(
        _CHANGES[name],
        Ndcg(_DEFAULT_TOP if top == _UNSET else int(top), is_exponential),
        divides_by_gap=given["lambdarank_score_normalization"] == "1",
        damps_queries=given["lambdarank_normalization"] == "1",
    )


def link_of(objective: str, *, classifies: bool = False) -> Link:
    """A classifier needs probabilities, even where XGBoost gives raw scores (`binary:hinge`)."""
    link = _LINKS.get(objective, "identity")
    if not classifies or link in ("logistic", "softmax"):
        return link
    if not objective.startswith(("binary:", "rank:")):  # others do not part the classes at 0
        raise UnsupportedConfigError(
            f"objective={objective!r} gives a classifier no probabilities; use 'binary:logistic', "
            "or an XGBRegressor or a Booster"
        )
    return "logistic"


def model_link(objective: str, task: Task, has_classes: bool) -> Link:
    link = link_of(objective, classifies=task == "classification")
    if task == "classification" and not has_classes:
        return "multilabel"
    return "ranking" if task == "ranking" and link == "identity" else link


def base_score_of(objective: str, bias: Floats) -> list[float]:
    link = link_of(objective)
    if link == "logistic":
        return expit(bias.clip(-_MAX_BASE_MARGIN, _MAX_BASE_MARGIN)).tolist()
    return (np.exp(bias) if link == "exp" else bias).tolist()


def leaf_quantiles(objective: str, given: Parameters) -> tuple[float, ...]:
    """The quantiles of its residuals that a leaf is set to, for the losses without curvature."""
    if objective == "reg:quantileerror":
        return alphas_of(given)
    return (0.5,) if objective == "reg:absoluteerror" else ()


def alphas_of(given: Parameters) -> tuple[float, ...]:
    return tuple(map(float, json.loads(given["quantile_alpha"])))


def weigh_positives(targets: Targets, scale_pos_weight: float) -> Targets:
    if scale_pos_weight == 1:
        return targets
    factors = np.where(targets.values == 1, scale_pos_weight, 1.0)
    return replace(targets, weights=targets.weights * factors)


@dataclass(frozen=True)
class WeighingPositives(Objective):
    """`scale_pos_weight` for one of several targets, which share the rows' own weights."""

    objective: Objective
    scale_pos_weight: float
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self.objective.derive(margin, targets.derived(self._weighed), out, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self.objective.loss(margin, targets.derived(self._weighed), workers)

    def _weighed(self, targets: Targets) -> Targets:
        return weigh_positives(targets, self.scale_pos_weight)
