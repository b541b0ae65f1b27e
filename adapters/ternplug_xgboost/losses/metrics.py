"""XGBoost's own metrics, measured on margins of ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xgboost

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.objectives import metrics
from ternplug.objectives.base import Metric
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.internals import is_maximized, scores_in
from ternplug_xgboost.losses.matrices import dummy_matrix, meta_info

# Raised to its power, each of these metrics is a weighted mean over the rows. It can then be
# measured on parts of the rows and combined.
_POWERS = {
    **dict.fromkeys(("logloss", "mlogloss", "error", "merror", "mae", "mape", "mphe"), 1),
    **dict.fromkeys(("poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik"), 1),
    **dict.fromkeys(("quantile", "aft-nloglik", "interval-regression-accuracy"), 1),
    **dict.fromkeys(("rmse", "rmsle"), 2),
}


# The default metrics of the commonest objectives, as ternplug measures them. A call to XGBoost
# takes about as long as to grow a small tree. It rounds to float32, so the last digits differ.
_OWN_METRICS = {
    ("reg:squarederror", "rmse"): metrics.root_mean_squared_error,
    ("binary:logistic", "logloss"): metrics.log_loss,
    ("multi:softprob", "mlogloss"): metrics.log_loss,
    ("multi:softmax", "mlogloss"): metrics.log_loss,
}


def own_metric(name: str, objective: str) -> Metric | None:
    """Return a metric of a single target without an offset, if it can be had without XGBoost."""
    evaluate = _OWN_METRICS.get((objective, name))
    return None if evaluate is None else Metric(name, evaluate, power=_POWERS[name])


def new_evaluator(parameters: Mapping[str, Any], n_outputs: int) -> xgboost.Booster:
    """Return a booster without trees, whose metrics measure the base margins of a dummy matrix."""
    n_targets = 1 if int(parameters.get("num_class", 0)) > 1 else n_outputs
    evaluator = xgboost.Booster({**parameters, "num_feature": 1, "num_target": n_targets})
    evaluator.set_param("validate_parameters", False)  # XGBoost has validated them already.
    return evaluator


def portable_metric(
    name: str, parameters: Mapping[str, Any], offset: Floats | float, has_bounds: bool
) -> Metric:
    """Return a metric that can measure any rows, in any process.

    `offset` is subtracted from the margins before they are measured.
    """
    evaluate = _PortableMetric({**parameters, "eval_metric": name}, offset, has_bounds)
    return Metric(name, evaluate, is_maximized(name), power=_POWERS.get(name.partition("@")[0], 0))


@dataclass(frozen=True, eq=False)
class _PortableMetric:
    """The function of a portable metric. It holds no booster or matrix, so it can be pickled."""

    parameters: Mapping[str, Any]
    offset: Floats | float
    has_bounds: bool

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        matrix = dummy_matrix(meta_info(targets, is_weighted=True, has_bounds=self.has_bounds))
        matrix.set_base_margin((margin - self.offset).T)
        with plain_errors():
            line = new_evaluator(self.parameters, len(margin)).eval_set([(matrix, "")])
        return scores_in(line)[-1][1]
