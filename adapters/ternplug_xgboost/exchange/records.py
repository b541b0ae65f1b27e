"""What an ensemble remembers of its training, so that it can be exported and continued."""

import json
import math
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import History, TrainingRecord
from ternplug_xgboost.config import constraints
from ternplug_xgboost.config.estimators import metric_names
from ternplug_xgboost.config.parameters import booster_parameters
from ternplug_xgboost.exchange.codebook import feature_names
from ternplug_xgboost.internals import Document, is_maximized
from ternplug_xgboost.losses.built_in import alphas_of

BEST_ATTRIBUTES = ("best_iteration", "best_score")

# A model holds these itself, and setting them anew would change its predictions.
_MODEL_PARAMETERS = ("objective", "num_class", "num_target", "base_score", "boost_from_average")


def host_settings(
    objective: Document,
    parameters: Mapping[str, Any],
    *,
    metrics: Sequence[str],
    attributes: Mapping[str, str],
    column_names: Mapping[str, str],
) -> dict[str, Any]:
    """Return the plain JSON data for `Ensemble.host_settings`.

    `attributes` are a booster's. `column_names` maps our name for a column to XGBoost's, where the
    two differ. Older model files hold only the entries "objective" and "parameters".
    """
    plain = {}
    for name, value in parameters.items():
        if name == "eval_metric" and isinstance(value, list | tuple | Set):
            value = metric_names(value)
        elif isinstance(value, Mapping):  # JSON takes no tuple for a key.
            value = {str(key): item for key, item in value.items()}
        # JSON cannot hold hooks, callbacks or infinity, so those parameters are left out.
        with suppress(AttributeError, TypeError, ValueError):
            plain[name] = json.loads(
                json.dumps(value, allow_nan=False, default=lambda v: v.tolist())
            )
    return {
        "objective": objective,
        "parameters": plain,
        "metrics": list(metrics),
        "attributes": attributes,
        "column_names": dict(column_names),
    }


def objective_of(ensemble: Ensemble) -> str:
    """Return XGBoost's name for the model's objective."""
    return ensemble.host_settings["objective"]["name"]


def is_of_survival(ensemble: Ensemble) -> bool:
    return objective_of(ensemble).startswith("survival:")


def quantiles_of(ensemble: Ensemble) -> tuple[float, ...]:
    """Return each output's quantile, if the model's loss is of quantiles."""
    given = ensemble.host_settings["objective"].get("quantile_loss_param")
    return alphas_of(given) if given else ()


def column_names_of(ensemble: Ensemble) -> Mapping[str, str]:
    """Return a map from our name for a column to XGBoost's, where the two differ."""
    return ensemble.host_settings.get("column_names", {})


def exported_names(ensemble: Ensemble) -> list[str]:
    """Return the name that each column has in the export."""
    return feature_names(ensemble.schema, column_names_of(ensemble))


def estimator_parameters(ensemble: Ensemble) -> dict[str, Any]:
    """Return the parameters as the user gave them.

    JSON cannot hold an infinite `missing`, so that is taken from the schema.
    """
    infinite = [each for each in ensemble.schema.missing_values if each in (math.inf, -math.inf)]
    return ({"missing": infinite[-1]} if infinite else {}) | ensemble.host_settings["parameters"]


def training_parameters(ensemble: Ensemble) -> dict[str, Any]:
    """Return the parameters that a booster keeps beside its model, in a form that any one takes."""
    given = estimator_parameters(ensemble)
    kept = {k: v for k, v in booster_parameters(given).items() if k not in _MODEL_PARAMETERS}
    kept["eval_metric"] = ensemble.host_settings.get("metrics") or metric_names(
        given.get("eval_metric")
    )
    if "sampling_method" in given:
        kept["sampling_method"] = given["sampling_method"]
    if isinstance(signs := given.get("monotone_constraints"), Mapping):
        names = {column.name for column in ensemble.schema.columns}
        # JSON has turned the positions of columns into text.
        given["monotone_constraints"] = {
            int(key) if key.isdigit() and key not in names else key: sign
            for key, sign in signs.items()
        }
    return kept | constraints.by_position(given, ensemble.schema, column_names_of(ensemble))


def attributes_of(ensemble: Ensemble, record: TrainingRecord) -> dict[str, str]:
    """Return what callbacks noted on the model, such as early stopping's `best_iteration`."""
    if "attributes" in ensemble.host_settings:
        return dict(ensemble.host_settings["attributes"])
    # An older file lacks the attributes. It has a best iteration only if early stopping found one.
    if record.best_iteration is None or (best := best_of(record.history)) is None:
        return {}
    return {"best_iteration": str(record.best_iteration), "best_score": str(best[1])}


def best_of(history: History, maximize: bool | None = None) -> tuple[int, float] | None:
    """Return the first best round and its score, by the last metric of the last eval set."""
    if not history:
        return None
    last_eval_set = list(history.values())[-1]
    name, scores = list(last_eval_set.items())[-1]
    choose = max if (is_maximized(name) if maximize is None else maximize) else min
    rounds = [(number, score) for number, score in enumerate(scores) if not math.isnan(score)]
    return choose(rounds, key=lambda pair: pair[1], default=None)
