"""The metrics by which a comparison measures a CatBoost config."""

from ternplug.host import Problem
from ternplug.objectives import criteria as known
from ternplug.objectives.base import Metric
from ternplug.objectives.criteria import Criteria
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.config.resolving import resolve
from ternplug_catboost.losses.built_in import Loss, parse_values
from ternplug_catboost.losses.hooks import hook_metric
from ternplug_catboost.losses.metrics import host_metrics
from ternplug_catboost.training.planning import loss_of


def criteria(problem: Problem) -> Criteria:
    """Return the config's `eval_metric`, if it has one, and then the metrics that suit its loss."""
    config: GivenParameters = problem.call.config["parameters"]
    loss, given = loss_of(problem), config.get("eval_metric")
    if given is None:
        return _of_loss(loss)
    if not isinstance(given, str):
        return {"eval_metric": hook_metric(given), **_of_loss(loss)}
    # Resolving refuses a metric that does not suit the loss.
    resolve(config, problem, loss)
    return {"eval_metric": _named(given, loss), **_of_loss(loss)}


def _of_loss(loss: Loss) -> Criteria:
    values = parse_values(loss.description)
    match loss.name:
        case "Quantile":
            return known.of_quantiles([values.get("alpha", 0.5)])
        case "MultiQuantile":
            return known.of_quantiles(loss.quantiles)
        case "RMSEWithUncertainty":
            return known.of_normal()
        case "Poisson" | "Tweedie":
            return known.of_tweedie(values.get("variance_power", 1))
        case "Cox" | "SurvivalAft":
            return known.of_survival()
    if loss.link == "ranking":
        return known.of_ranking()
    is_plain = loss.link != "identity" and loss.name != "Focal"
    return {} if is_plain or loss.name == "RMSE" else {"own_loss": _named(loss.description, loss)}


def _named(description: str, loss: Loss) -> Metric:
    return host_metrics([description], [description], loss)[0]
