"""What ternplug chose for a fit, as values of CatBoost's own parameters."""

from typing import Any

from ternplug.plan import Choice

# These parameters take the chosen value as it is.
_NAMES: dict[Choice, str] = {
    "learning rate": "learning_rate",
    "stages": "iterations",
    "depth": "depth",
    "score": "score_function",
    "noise": "random_strength",
    "leaf steps": "leaf_estimation_iterations",
    "combinations": "max_ctr_complexity",
    "size penalty": "model_size_reg",
    "column sample": "rsm",
    "borders": "border_count",
    "decay": "model_shrink_rate",
    "early stopping": "od_wait",
}


def spell(choice: Choice, value: Any, mean_weight: float) -> dict[str, Any]:
    """Return the parameters of CatBoost's that express a choice. See `TrainingPlan.spell`."""
    match choice:
        case "l2":  # CatBoost multiplies it by the mean weight.
            return {"l2_leaf_reg": value and float(f"{value / mean_weight:.3g}")}
        case "sample":
            return {"bootstrap_type": value and "MVS", "subsample": value and round(value, 3)}
        case "start":
            return {"boost_from_average": True}
        case "statistics":
            return {"simple_ctr": None, "combinations_ctr": None}
    return {_NAMES[choice]: value} if choice in _NAMES else {}
