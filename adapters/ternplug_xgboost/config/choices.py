"""What ternplug chose for a fit, as values of XGBoost's own parameters."""

from typing import Any

from ternplug.plan import Choice
from ternplug_xgboost.losses.built_in import base_score_of

# The parameters that take the chosen value as it is.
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
    """See `TrainingPlan.spell`."""
    match choice:
        case "l2":
            return {"reg_lambda": value and float(f"{value:.3g}")}
        case "sample":
            method, share = value and "gradient_based", value and round(value, 3)
            return {"sampling_method": method, "subsample": share}
        case "start":
            scores = base_score_of(objective, value)
            return {"base_score": scores if len(scores) > 1 else scores[0]}
    return {_NAMES[choice]: value} if choice in _NAMES else {}
