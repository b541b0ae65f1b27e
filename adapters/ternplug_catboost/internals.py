"""All that ternplug uses of CatBoost beyond its documented names, and the versions checked."""

import catboost
from catboost.core import is_maximizable_metric
from catboost.utils import (
    DataMetaInfo,
    TargetStats,
    calculate_quantization_grid,
    compute_training_options,
)

from ternplug.errors import warn

__all__ = [
    "DataMetaInfo",
    "TargetStats",
    "calculate_quantization_grid",
    "compute_training_options",
    "is_maximizable_metric",
]

CHECKED_VERSIONS = ("1.2.8", "1.2.9", "1.2.10")


def warn_of_unchecked_version() -> None:
    """Warn if the installed CatBoost is not one whose defaults we have checked."""
    if catboost.__version__ not in CHECKED_VERSIONS:
        warn(
            f"ternplug was checked against the defaults of CatBoost {CHECKED_VERSIONS[0]} to "
            f"{CHECKED_VERSIONS[-1]}, not {catboost.__version__}; run ternplug.compare on your data"
        )
