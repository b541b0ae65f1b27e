"""What ternplug chose for a fit, as values of XGBoost's own parameters."""

from typing import Any

from ternplug.plan import Choice
from ternplug_xgboost.losses.built_in import base_score_of

# These parameters take the chosen value as it is.
_NAMES: dict[Choice, str] = {
    "learning rate": "learning_rate",
    "stages": "n_estimators",
    "depth": "max_depth",
    "longest step": "max_delta_step",
    "column sample": "colsample_bytree",
    "borders": "max_bin",
    "early stopping": "early_stopping_rounds",
}


def spell(choice: Choice, value: Any, objective: str) -> dict[str, Any]:
    """Return XGBoost's parameters that express a choice of ours, for `TrainingPlan.spell`."""
    match choice:
        case "l2":
            return {"reg_lambda": value and float(f"{value:.3g}")}
        case "sample":
            return {
                "sampling_method": value and "gradient_based",
                "subsample": value and round(value, 3),
            }
        case "start":
            scores = base_score_of(objective, value)
            return {"base_score": scores if len(scores) > 1 else scores[0]}
    return {_NAMES[choice]: value} if choice in _NAMES else {}
