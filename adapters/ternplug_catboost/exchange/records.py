"""What a model keeps of its config, so that its export can describe itself as CatBoost's would."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from ternplug.arrays import Floats
from ternplug.host import Problem
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.base import Metric
from ternplug.plan import TrainingPlan
from ternplug_catboost.config.given import GivenParameters
from ternplug_catboost.config.resolving import QUIET, ResolvedOptions
from ternplug_catboost.losses import built_in
from ternplug_catboost.losses.built_in import Loss, parse_description, parse_values


def host_settings(
    problem: Problem,
    resolved: ResolvedOptions,
    loss: Loss,
    class_weights: Floats | None,
    metrics: Iterable[Metric],
    used: TrainingPlan,
    _attributes: Mapping[str, str],
) -> dict[str, Any]:
    """Return the model's `host_settings`. See `TrainingPlan.describe`.

    `used` is the plan as it was trained, with ternplug's choices.
    """
    config: GivenParameters = problem.call.config["parameters"]
    metadata = {str(key): str(value) for key, value in config.get("metadata", {}).items()}
    options = _options(problem, config, resolved, class_weights)
    options["boosting_options"] |= {
        "learning_rate": used.learning_rate,
        "iterations": used.n_stages,
    }
    _note_choices(options, used)
    return {
        "loss_function": loss.description,
        "parameters": config.as_json(),
        "options": options | {"metadata": metadata},
        "output_options": resolved.output_options,
        "metadata": metadata,
        "maximised_metrics": sorted({metric.name for metric in metrics if metric.higher_is_better}),
    }


def _note_choices(options: dict[str, Any], used: TrainingPlan) -> None:
    """Put what ternplug chose in place of CatBoost's defaults, wherever the options have room."""
    settings = (each for each in used.settings if each.treatment == "chosen")
    chosen = {each.name: each.value for each in settings if each.value is not None}
    for group in ("boosting_options", "tree_learner_options", "cat_feature_params"):
        options[group] |= {name: chosen[name] for name in options[group] if name in chosen}
    if "subsample" in chosen:
        bootstrap = {"type": chosen["bootstrap_type"], "subsample": chosen["subsample"]}
        options["tree_learner_options"]["bootstrap"] = bootstrap


def _options(
    problem: Problem,
    config: GivenParameters,
    resolved: ResolvedOptions,
    class_weights: Floats | None,
) -> dict[str, Any]:
    """Return the options of the fit on dummy rows, mended for the real rows and for our learner."""
    options = deepcopy(dict(resolved.options))
    flat, data = options["flat_params"], options["data_processing_options"]
    for name in (*QUIET, "callbacks"):
        flat.pop(name, None)
    options["boosting_options"] |= {"model_shrink_rate": 0}
    if "subsample" in config:
        bootstrap = options["tree_learner_options"]["bootstrap"]
        flat["subsample"] = bootstrap["subsample"] = resolved["subsample"]
    if "score_function" in config:
        options["tree_learner_options"]["score_function"] = resolved["score_function"]
    if class_weights is not None:
        data["class_weights"] = class_weights.tolist()
    if "target_border" in config and not problem.call.soft_labels:
        flat["target_border"] = data["target_border"] = config.get("target_border")
        data["class_names"] = []
    elif "classes_count" in config and "class_names" not in config:
        flat["classes_count"] = data["classes_count"] = config.get("classes_count")
        data["class_names"] = []
    elif problem.classes is not None and data["class_names"]:
        data["class_names"] = problem.classes.tolist()
        # The config fixed the order of the classes, which the class weights follow.
        if problem.call.classes is not None:
            flat["class_names"] = problem.classes.tolist()
    return options


def is_of_survival(ensemble: Ensemble) -> bool:
    """Return whether the model's targets were times that may be censored."""
    name, _ = built_in.parse_description(ensemble.host_settings.get("loss_function", ""))
    return name in ("Cox", "SurvivalAft")


def quantiles_of(ensemble: Ensemble) -> tuple[float, ...]:
    """Return the quantile of each output, if the model's loss is of quantiles."""
    description = ensemble.host_settings.get("loss_function", "")
    if parse_description(description)[0] == "Quantile":
        return (parse_values(description).get("alpha", 0.5),)
    return built_in.quantiles_of(description)
