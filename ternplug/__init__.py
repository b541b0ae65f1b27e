"""Three-way splits for CatBoost and XGBoost."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ternplug.errors import TernplugWarning, UnsupportedConfigError

if TYPE_CHECKING:
    from ternplug.comparison.api import Comparison, compare
    from ternplug.estimators import TernaryClassifier, TernaryRanker, TernaryRegressor, load, wrap
    from ternplug.rewriting.api import rewrite

    __version__: str

__all__ = [
    "Comparison",
    "TernaryClassifier",
    "TernaryRanker",
    "TernaryRegressor",
    "TernplugWarning",
    "UnsupportedConfigError",
    "compare",
    "load",
    "rewrite",
    "wrap",
]

# These names are imported on first use, since numba, pandas and scikit-learn take seconds to load.
_MODULE_OF = {
    "Comparison": "ternplug.comparison.api",
    "TernaryClassifier": "ternplug.estimators",
    "TernaryRanker": "ternplug.estimators",
    "TernaryRegressor": "ternplug.estimators",
    "compare": "ternplug.comparison.api",
    "load": "ternplug.estimators",
    "rewrite": "ternplug.rewriting.api",
    "wrap": "ternplug.estimators",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
