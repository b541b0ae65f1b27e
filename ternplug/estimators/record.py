"""An estimator's options and training record as plain JSON data, kept in its model file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ternplug.estimators.fitted import FittedModel
from ternplug.model.ensemble import Ensemble
from ternplug.plan import Setting
from ternplug.portfolio.training import PortfolioRecord


def write_record(
    options: Mapping[str, Any], host_parameters: Mapping[str, Any], fitted: FittedModel
) -> dict[str, Any]:
    """Return the JSON data from which `read_record` restores an estimator."""
    return _to_json(
        {
            "options": options,
            "host_parameters": host_parameters,
            "best_iteration": fitted.best_iteration,
            "history": fitted.history,
            "settings": fitted.settings,
            "max_threads": fitted.max_threads,
            "members": fitted.portfolio and fitted.portfolio.members,
        }
    )


def read_record(
    extras: Mapping[str, Any], ensemble: Ensemble
) -> tuple[dict[str, Any], dict[str, Any], FittedModel]:
    """Return the options, the host's parameters and the fitted model.

    A file need not hold a record, so anything that it lacks gets a default.
    """
    record = _from_json(dict(extras))
    settings = tuple(Setting(*setting) for setting in record.get("settings", ()))
    fitted = FittedModel(
        ensemble=ensemble,
        best_iteration=record.get("best_iteration"),
        history=record.get("history", {}),
        settings=settings,
        max_threads=record.get("max_threads"),
        portfolio=PortfolioRecord(tuple(record["members"])) if record.get("members") else None,
    )
    return record.get("options", {}), record.get("host_parameters", {}), fitted


def _to_json(value: Any) -> Any:
    """Return the value as JSON data, with a tag on whatever JSON would change.

    Code, such as a hook, is kept only as its `repr`.
    """
    match value:
        case np.ndarray() | np.generic():
            return _to_json(value.tolist())
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | str() | int() | float():
            return value
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: _to_json(item) for key, item in value.items()}
        case Mapping():
            return {"$dict": [_to_json(list(pair)) for pair in value.items()]}
        case tuple():
            return {"$tuple": _to_json(list(value))}
        case list() | range() | set():
            return [_to_json(item) for item in value]
    return _to_json(value.tolist()) if hasattr(value, "tolist") else repr(value)


def _from_json(value: Any) -> Any:
    """Undo the tags of `_to_json`."""
    match value:
        case {"$float": text}:
            return float(text)
        case {"$dict": pairs}:
            return dict(_from_json(pairs))
        case {"$tuple": items}:
            return tuple(_from_json(items))
        case dict():
            return {key: _from_json(item) for key, item in value.items()}
        case list():
            return [_from_json(item) for item in value]
    return value
