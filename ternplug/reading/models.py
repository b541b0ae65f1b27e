"""Trained models that a user gives, to continue or to rewrite, in any of their forms."""

from os import PathLike
from pathlib import Path
from typing import Any

from ternplug.export.checking import check_import
from ternplug.host import Host, host_of
from ternplug.model.ensemble import Ensemble
from ternplug.model.file import is_model_file, load_model


def read_start(host: Host, start: Any) -> Ensemble:
    """Return the model to continue, from any of the forms that `FitCall.start` may have."""
    if isinstance(start, str | PathLike):
        start = load_model(start)[0] if is_model_file(start) else host.load_native(Path(start))
    elif hasattr(type(start), "ensemble_"):
        start = start.ensemble_
    ensemble = start if isinstance(start, Ensemble) else _import_start(start)
    if ensemble.host != host.name:
        raise ValueError(
            f"a model from {ensemble.host} cannot be continued with a {host.name} config"
        )
    return ensemble


def _import_start(native: Any) -> Ensemble:
    try:
        host = host_of(native)
    except TypeError:
        raise TypeError(
            "the model to continue must be the host's or ours, or the path of one, "
            f"not a {type(native).__name__}"
        ) from None
    return host.import_model(native)


def checked_import(native: Any) -> Ensemble:
    """Return a host's model as ours, or raise if the same margins give it other predictions."""
    host = host_of(native)
    ensemble = host.import_model(native)
    check_import(host, native, ensemble)
    return ensemble
