"""The metrics by which a comparison scores an XGBoost config."""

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
from ternplug_xgboost.internals import is_maximized, scores_in
from ternplug_xgboost.losses import built_in
from ternplug_xgboost.losses.matrices import dummy_matrix, meta_info
from ternplug_xgboost.losses.metrics import new_evaluator
from ternplug_xgboost.training.row_sets import check_metrics, row_sets

_TWEEDIE_POWERS = {"count:poisson": 1, "reg:gamma": 2}
# A comparison always reports log loss or RMSE, which covers the objectives with these prefixes.
_COVERED_OBJECTIVES = ("reg:squarederror", "reg:logistic", "binary:", "multi:")


def criteria(problem: Problem) -> Criteria:
    """Return the metrics beside log loss or RMSE: the config's own, then those of its objective."""
    config = cast(CallConfig, problem.call.config)
    parameters = passed_parameters(problem, config)
    is_custom = config["objective"] is not None
    train = row_sets(problem, config)[0]
    resolved = resolve(parameters, train.info, is_custom=is_custom)
    check_metrics(resolved.metrics, train)
    own = {} if is_custom else _objective_criteria(resolved)
    if config["parameters"].get("eval_metric"):
        return {"eval_metric": _last_metric(problem, config, parameters, resolved), **own}
    if own or is_custom or resolved.name.startswith(_COVERED_OBJECTIVES) or not resolved.metrics:
        return own
    return {"own_loss": _last_metric(problem, config, parameters, resolved)}


def _objective_criteria(resolved: ResolvedParameters) -> Criteria:
    name, given = resolved.name, resolved.objective_params
    if name == "reg:quantileerror":
        return known.of_quantiles(built_in.alphas_of(given))
    if name == "reg:tweedie" or name in _TWEEDIE_POWERS:
        return known.of_tweedie(_TWEEDIE_POWERS.get(name) or float(given["tweedie_variance_power"]))
    if name.startswith("survival:"):
        return known.of_survival()
    return known.of_ranking() if name.startswith("rank:") else {}


def _last_metric(
    problem: Problem, config: CallConfig, parameters: dict[str, Any], resolved: ResolvedParameters
) -> Metric:
    """Return the config's last metric, which is the one that early stopping would watch."""
    evaluator = new_evaluator(parameters, len(resolved.start_margin))
    has_bounds = problem.call.target_kind == "bounds"
    is_custom = config["objective"] is not None

    def measure(margin: Floats, targets: Targets) -> tuple[str, float]:
        is_weighted = (targets.weights != 1).any()
        matrix = dummy_matrix(meta_info(targets, is_weighted=is_weighted, has_bounds=has_bounds))
        matrix.set_base_margin(margin.T)
        with plain_errors():
            line = evaluator.eval_set(
                [(matrix, "")], iteration=0, feval=config["metric"], output_margin=is_custom
            )
        return scores_in(line)[-1]

    def evaluate(margin: Floats, targets: Targets, _: Workers) -> float:
        return measure(margin, targets)[1]

    targets = problem.train.targets
    name, _ = measure(resolved.start_margin[:, None].repeat(len(targets.weights), axis=1), targets)
    stated = [each.maximize for each in config["callbacks"] if isinstance(each, EarlyStopping)]
    maximize = next((each for each in stated if each is not None), is_maximized(name))
    return Metric(name, evaluate, higher_is_better=maximize)
