"""What a comparison judges an XGBoost config by."""

from typing import Any, cast

from xgboost.callback import EarlyStopping

from ternplug.adapter_kit import Workers
from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.host import Problem
from ternplug.objectives import criteria as known
from ternplug.objectives.base import Metric
from ternplug.objectives.criteria import Criteria
from ternplug_xgboost.config.given import CallConfig
from ternplug_xgboost.config.resolving import ResolvedParameters, passed_parameters, resolve
from ternplug_xgboost.errors import plain_errors
from ternplug_xgboost.internals import is_rising, scores_in
from ternplug_xgboost.losses import built_in
from ternplug_xgboost.losses.matrices import dummy_matrix, row_facts
from ternplug_xgboost.losses.metrics import new_judge
from ternplug_xgboost.training.row_sets import check_metrics, row_sets

_POWERS = {"count:poisson": 1, "reg:gamma": 2}
_JUDGED_ALREADY = ("reg:squarederror", "reg:logistic", "binary:", "multi:")


def criteria(problem: Problem) -> Criteria:
    config = cast(CallConfig, problem.call.config)
    parameters, is_custom = passed_parameters(problem, config), config["objective"] is not None
    train = row_sets(problem, config)[0]
    resolved = resolve(parameters, train.facts, is_custom=is_custom)
    check_metrics(resolved.metrics, train)
    own = {} if is_custom else _of_objective(resolved)
    if config["parameters"].get("eval_metric"):
        return {"eval_metric": _last_metric(problem, config, parameters, resolved), **own}
    if own or is_custom or resolved.name.startswith(_JUDGED_ALREADY) or not resolved.metrics:
        return own
    return {"own_loss": _last_metric(problem, config, parameters, resolved)}


def _of_objective(resolved: ResolvedParameters) -> Criteria:
    name, given = resolved.name, resolved.of_objective
    if name == "reg:quantileerror":
        return known.of_quantiles(built_in.alphas_of(given))
    if name == "reg:tweedie" or name in _POWERS:
        return known.of_tweedie(_POWERS.get(name) or float(given["tweedie_variance_power"]))
    if name.startswith("survival:"):
        return known.of_survival()
    return known.of_ranking() if name.startswith("rank:") else {}


def _last_metric(
    problem: Problem, config: CallConfig, parameters: dict[str, Any], resolved: ResolvedParameters
) -> Metric:
    """The one that early stopping would watch."""
    judge = new_judge(parameters, len(resolved.start_margin))
    has_bounds, is_custom = problem.call.target_kind == "bounds", config["objective"] is not None

    def measure(margin: Floats, targets: Targets) -> tuple[str, float]:
        matrix = dummy_matrix(row_facts(targets, (targets.weights != 1).any(), None, has_bounds))
        matrix.set_base_margin(margin.T)
        with plain_errors():
            line = judge.eval_set([(matrix, "")], 0, config["metric"], is_custom)
        return scores_in(line)[-1]

    def evaluate(margin: Floats, targets: Targets, _: Workers) -> float:
        return measure(margin, targets)[1]

    targets = problem.train.targets
    name, _ = measure(resolved.start_margin[:, None].repeat(len(targets.weights), axis=1), targets)
    said = [each.maximize for each in config["callbacks"] if isinstance(each, EarlyStopping)]
    return Metric(name, evaluate, next((s for s in said if s is not None), is_rising(name)))
