"""XGBoost's built-in objectives that have a kernel of ours, and the link of every objective.

An objective with one output for each target trains without an entry here, though more slowly:
`training.host_objective` gets its derivatives from XGBoost. To add a loss that XGBoost knows:

1. Write an `Objective` in `ternplug.objectives`, with `derive` and `loss`. If each margin meets
   only its own target, two kernels in `ternplug.objectives.pointwise` are enough.
2. Add XGBoost's name for the loss to `OWN_LOSSES`, with a function that builds the objective from
   XGBoost's resolved parameters, which are text. `objective_hook` then offers it too. A loss that
   reads queries, bounds or other rows, or that differs in reference mode, gets a branch in
   `own_objective`.
3. Add the name to `_LINKS`, unless XGBoost predicts the margin itself. A loss that predicts a
   class belongs in `PREDICTING_CLASSES`, and one whose leaves are quantiles in `leaf_quantiles`.
4. List any parameter of the loss in `_BOOSTER_RULES` of `config.parameters`, or it will not be
   passed to XGBoost to resolve.
5. Add a case to the parity tests, which require one for each name in `OWN_LOSSES`.
"""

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
from ternplug_xgboost.tuning import MAX_BASE_SCORE_MARGIN

# XGBoost gives an objective's resolved parameters as text.
Parameters = Mapping[str, str]

# In these losses, a row's margins meet only that row's label.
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

# With these objectives XGBoost predicts a class, even from an XGBRegressor.
PREDICTING_CLASSES = ("binary:hinge", "multi:softmax")
# This objective reads a lower and an upper bound for each row, in place of a label.
AFT_OBJECTIVE = "survival:aft"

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
_PAIR_WEIGHTS = {
    "rank:pairwise": PairWeight.NOTHING,
    "rank:ndcg": PairWeight.NDCG,
    "rank:map": PairWeight.AVERAGE_PRECISION,
}
# XGBoost reports an unset `lambdarank_num_pair_per_sample` as the largest uint32, and then uses 32.
_UNSET_TOP_K = str(2**32 - 1)
_DEFAULT_TOP_K = 32


def own_objective(name: str, given: Parameters, needs_parity: bool) -> Objective | None:
    """Return our objective for one target, or None if the derivatives must come from XGBoost."""
    if name == "reg:squaredlogerror":
        return None if needs_parity else SquaredLogError()
    if name == "reg:pseudohubererror" and not needs_parity:
        return SecantHessian(OWN_LOSSES[name](given))
    if name in OWN_LOSSES:
        return OWN_LOSSES[name](given)
    if name == AFT_OBJECTIVE:
        return FailureTime(
            distribution=given["aft_loss_distribution"],
            scale=float(given["aft_loss_distribution_scale"]),
            has_exact_tail=not needs_parity,
        )
    if name == "survival:cox":
        # XGBoost's derivatives depend on the order of rows with equal times.
        return None if needs_parity else Cox()
    if name not in _PAIR_WEIGHTS or given["lambdarank_pair_method"] != "topk":
        return None
    top = given["lambdarank_num_pair_per_sample"]
    is_exponential = name == "rank:ndcg" and given["ndcg_exp_gain"] == "1"
    return LambdaRank(
        _PAIR_WEIGHTS[name],
        Ndcg(_DEFAULT_TOP_K if top == _UNSET_TOP_K else int(top), is_exponential),
        divides_by_gap=given["lambdarank_score_normalization"] == "1",
        damps_queries=given["lambdarank_normalization"] == "1",
    )


def link_of(objective: str, *, classifies: bool = False) -> Link:
    """Return the link that turns the objective's margins into predictions.

    A classifier needs probabilities, so with `classifies` the link is logistic even where XGBoost
    gives none, as for `binary:hinge`.
    """
    link = _LINKS.get(objective, "identity")
    if not classifies or link in ("logistic", "softmax"):
        return link
    if not objective.startswith(("binary:", "rank:")):  # Others do not part the classes at 0.
        raise UnsupportedConfigError(
            f"objective={objective!r} gives a classifier no probabilities; use 'binary:logistic', "
            "or an XGBRegressor or a Booster"
        )
    return "logistic"


def model_link(objective: str, task: Task, has_classes: bool) -> Link:
    """Return the link of an `Ensemble`, which also marks rankers and multilabel classifiers."""
    link = link_of(objective, classifies=task == "classification")
    if task == "classification" and not has_classes:
        return "multilabel"
    return "ranking" if task == "ranking" and link == "identity" else link


def base_score_of(objective: str, bias: Floats) -> list[float]:
    """Return the `base_score` of each output, which XGBoost turns back into this bias."""
    link = link_of(objective)
    if link == "logistic":
        limit = MAX_BASE_SCORE_MARGIN
        return expit(bias.clip(-limit, limit)).tolist()
    return (np.exp(bias) if link == "exp" else bias).tolist()


def leaf_quantiles(objective: str, given: Parameters) -> tuple[float, ...]:
    """Return the quantiles of the residuals that leaves are set to, if the loss lacks curvature."""
    if objective == "reg:quantileerror":
        return alphas_of(given)
    return (0.5,) if objective == "reg:absoluteerror" else ()


def alphas_of(given: Parameters) -> tuple[float, ...]:
    """Return the quantiles that `quantile_alpha` lists."""
    return tuple(map(float, json.loads(given["quantile_alpha"])))


def weigh_positives(targets: Targets, scale_pos_weight: float) -> Targets:
    """Return the targets with the weight of each row labelled 1 multiplied by the factor."""
    if scale_pos_weight == 1:
        return targets
    factors = np.where(targets.values == 1, scale_pos_weight, 1.0)
    return replace(targets, weights=targets.weights * factors)


@dataclass(frozen=True)
class PositiveWeightedLoss(Objective):
    """An objective that applies `scale_pos_weight` itself, for one of several targets.

    The targets share the rows' weights, so the factor cannot be put into those beforehand.
    """

    objective: Objective
    scale_pos_weight: float
    is_pure = is_by_row = True

    def derive(self, margin: Floats, targets: Targets, out: Derivatives, workers: Workers) -> None:
        self.objective.derive(margin, targets.derived(self._weighed), out, workers)

    def loss(self, margin: Floats, targets: Targets, workers: Workers) -> float:
        return self.objective.loss(margin, targets.derived(self._weighed), workers)

    def _weighed(self, targets: Targets) -> Targets:
        return weigh_positives(targets, self.scale_pos_weight)
