"""What a comparison judges an XGBoost config by."""

from typing import Any, cast

from xgboost.callback import EarlyStopping

from ternplug.arrays import Floats
from ternplug.data.table import Targets
from ternplug.host import Problem
from ternplug.objectives import criteria as known
from ternplug.objectives.base import Metric
from ternplug.objectives.criteria import Criteria
from ternplug.workers import Workers
from ternplug_xgboost import losses
from ternplug_xgboost.calls import Config
from ternplug_xgboost.containers import dummy_matrix, row_facts
from ternplug_xgboost.documents import plain_errors
from ternplug_xgboost.internals import is_rising, scores_in
from ternplug_xgboost.judging import check_metrics, new_judge
from ternplug_xgboost.resolving import Resolved, passed_parameters, resolve
from ternplug_xgboost.row_sets import row_sets

_POWERS = {"count:poisson": 1, "reg:gamma": 2}
_JUDGED_ALREADY = ("reg:squarederror", "reg:logistic", "binary:", "multi:")


def criteria(problem: Problem) -> Criteria:
    config = cast(Config, problem.call.config)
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


def _of_objective(resolved: Resolved) -> Criteria:
    name, given = resolved.name, resolved.of_objective
    if name == "reg:quantileerror":
        return known.of_quantiles(losses.alphas_of(given))
    if name == "reg:tweedie" or name in _POWERS:
        return known.of_tweedie(_POWERS.get(name) or float(given["tweedie_variance_power"]))
    if name.startswith("survival:"):
        return known.of_survival()
    return known.of_ranking() if name.startswith("rank:") else {}


def _last_metric(
    problem: Problem, config: Config, parameters: dict[str, Any], resolved: Resolved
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
