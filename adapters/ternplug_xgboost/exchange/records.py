"""What an ensemble remembers of its training, for its export and for training on from it."""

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
from ternplug_xgboost.internals import Document, is_rising
from ternplug_xgboost.losses.built_in import alphas_of

BEST_ATTRIBUTES = ("best_iteration", "best_score")

# A model holds these itself, and setting them anew would change its predictions.
_OF_THE_MODEL = ("objective", "num_class", "num_target", "base_score", "boost_from_average")


def host_settings(
    objective: Document,
    parameters: Mapping[str, Any],
    *,
    metrics: Sequence[str],
    attributes: Mapping[str, str],
    column_names: Mapping[str, str],
) -> dict[str, Any]:
    """Plain JSON data. Older files have only the first two entries.

    `attributes` are a booster's, and `column_names` XGBoost's own where they differ from ours.
    """
    plain = {}
    for name, value in parameters.items():
        if name == "eval_metric" and isinstance(value, list | tuple | Set):
            value = metric_names(value)
        elif isinstance(value, Mapping):  # JSON takes no tuple for a key
            value = {str(key): item for key, item in value.items()}
        with suppress(AttributeError, TypeError, ValueError):  # hooks, callbacks and infinity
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
    return ensemble.host_settings["objective"]["name"]


def is_of_survival(ensemble: Ensemble) -> bool:
    return objective_of(ensemble).startswith("survival:")


def quantiles_of(ensemble: Ensemble) -> tuple[float, ...]:
    given = ensemble.host_settings["objective"].get("quantile_loss_param")
    return alphas_of(given) if given and ensemble.n_outputs > 1 else ()


def column_names_of(ensemble: Ensemble) -> Mapping[str, str]:
    return ensemble.host_settings.get("column_names", {})


def exported_names(ensemble: Ensemble) -> list[str]:
    return feature_names(ensemble.schema, column_names_of(ensemble))


def estimator_parameters(ensemble: Ensemble) -> dict[str, Any]:
    """As the user gave them. An infinite `missing`, which JSON cannot hold, is in the schema."""
    infinite = [each for each in ensemble.schema.missing_values if each in (math.inf, -math.inf)]
    return ({"missing": infinite[-1]} if infinite else {}) | ensemble.host_settings["parameters"]


def training_parameters(ensemble: Ensemble) -> dict[str, Any]:
    """Those that a trained booster keeps beside its model, in a form that any booster takes."""
    given = estimator_parameters(ensemble)
    kept = {k: v for k, v in booster_parameters(given).items() if k not in _OF_THE_MODEL}
    kept["eval_metric"] = ensemble.host_settings.get("metrics") or metric_names(
        given.get("eval_metric")
    )
    if "sampling_method" in given:
        kept["sampling_method"] = given["sampling_method"]
    if isinstance(signs := given.get("monotone_constraints"), Mapping):
        names = {column.name for column in ensemble.schema.columns}
        given["monotone_constraints"] = {  # JSON has made text of positions
            int(key) if key.isdigit() and key not in names else key: sign
            for key, sign in signs.items()
        }
    return kept | constraints.by_position(given, ensemble.schema, column_names_of(ensemble))


def attributes_of(ensemble: Ensemble, record: TrainingRecord) -> dict[str, str]:
    """What callbacks noted on the model: `best_iteration` and `best_score` after early stopping."""
    if "attributes" in ensemble.host_settings:
        return dict(ensemble.host_settings["attributes"])
    # An older file, which has a best iteration only if early stopping found one.
    if record.best_iteration is None or (best := best_of(record.history)) is None:
        return {}
    return {"best_iteration": str(record.best_iteration), "best_score": str(best[1])}


def best_of(history: History, maximize: bool | None = None) -> tuple[int, float] | None:
    """The first best round and its score, by the last metric of the last eval set."""
    if not history:
        return None
    name, scores = [*[*history.values()][-1].items()][-1]
    choose = max if (is_rising(name) if maximize is None else maximize) else min
    rounds = [(number, score) for number, score in enumerate(scores) if not math.isnan(score)]
    return choose(rounds, key=lambda pair: pair[1], default=None)
