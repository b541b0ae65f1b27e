"""XGBoost's own metrics, measured on margins of ours."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xgboost

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.objectives.base import Metric
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.internals import is_rising, scores_in
from ternplug_xgboost.losses.matrices import dummy_matrix, row_facts

# To which power each is a weighted mean over the rows.
_POWERS = {
    **dict.fromkeys(("logloss", "mlogloss", "error", "merror", "mae", "mape", "mphe"), 1),
    **dict.fromkeys(("poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik"), 1),
    **dict.fromkeys(("quantile", "aft-nloglik", "interval-regression-accuracy"), 1),
    **dict.fromkeys(("rmse", "rmsle"), 2),
}


def new_judge(parameters: Mapping[str, Any], n_outputs: int) -> xgboost.Booster:
    """A booster without trees, which measures the base margins of a dummy matrix."""
    n_targets = 1 if int(parameters.get("num_class", 0)) > 1 else n_outputs
    judge = xgboost.Booster({**parameters, "num_feature": 1, "num_target": n_targets})
    judge.set_param("validate_parameters", False)  # it has been done once
    return judge


def portable_metric(
    name: str, parameters: Mapping[str, Any], offset: Floats | float, has_bounds: bool
) -> Metric:
    """One that measures any rows, in any process. `offset` is taken from their margins."""
    judged = _Judged({**parameters, "eval_metric": name}, offset, has_bounds)
    return Metric(name, judged, is_rising(name), power=_POWERS.get(name.partition("@")[0], 0))


@dataclass(frozen=True, eq=False)
class _Judged:
    parameters: Mapping[str, Any]
    offset: Floats | float
    has_bounds: bool

    def __call__(self, margin: Floats, targets: Targets, _: Workers) -> float:
        matrix = dummy_matrix(row_facts(targets, True, None, self.has_bounds))
        matrix.set_base_margin((margin - self.offset).T)
        with plain_errors():
            line = new_judge(self.parameters, len(margin)).eval_set([(matrix, "")])
        return scores_in(line)[-1][1]
