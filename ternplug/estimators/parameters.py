"""An estimator's parameters, the host's among them.

scikit-learn's own handling will not do: CatBoost's estimators cannot always be cloned and list
only the parameters that were set, and `set_params` would change the user's host object.
"""

import inspect
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator

from ternplug.boosting.options import Mode, Options, Shape
from ternplug.encoding.settings import Scheme
from ternplug.errors import warn
from ternplug.host import Host, host_of, load_host
from ternplug.model.ensemble import Task
from ternplug.tree.settings import Arity, Score

_HOST_PREFIX = "host__"


class Parameters(BaseEstimator):
    """The options of `ternplug.wrap` and the host's config, as scikit-learn's parameters."""

    _task: Task
    # `follows_host` sets the default host of each class.
    _default_host: str

    def __init__(
        self,
        host: Any = None,
        *,
        arity: Arity = "auto",
        levels: Literal["round", "floor"] | int = "round",
        mode: Mode = "fast",
        split_score: Score | None = None,
        gamma: float | None = None,
        scheme: Scheme | None = None,
        missing_values: Any = None,
        holdout: float | None = None,
        time_limit: float | None = None,
        pairs: int = 0,
        max_bands: int | None = None,
        shapes: Mapping[str | int, Shape] | None = None,
    ) -> None:
        self.host = host
        self.arity = arity
        self.levels = levels
        self.mode = mode
        self.split_score = split_score
        self.gamma = gamma
        self.scheme = scheme
        self.missing_values = missing_values
        self.holdout = holdout
        self.time_limit = time_limit
        self.pairs = pairs
        self.max_bands = max_bands
        self.shapes = shapes

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the options and, if `deep`, every parameter of the host as `host__name`."""
        parameters = super().get_params(deep=False)
        if deep and hasattr(self.host, "get_params"):
            of_host = _named_parameters(type(self.host)) | self.host.get_params(deep=False)
            parameters |= {_HOST_PREFIX + name: value for name, value in of_host.items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set options, and the host's parameters by their own names or as `host__name`.

        The host's parameters are set on a copy of the host, never on the user's object.
        """
        own = {name: parameters.pop(name) for name in self._get_param_names() if name in parameters}
        if not parameters and "gamma" not in own:
            return super().set_params(**own)
        host = self._or_default(own.get("host", self.host))
        adapter = adapter_or_none(host)
        for name in parameters:
            if not (name.startswith(_HOST_PREFIX) or (adapter and adapter.spellings(name))):
                super().set_params(**{name: None})  # This raises scikit-learn's own error.
        if own.get("gamma") is not None and adapter and adapter.spellings("gamma"):
            warn("gamma is ternplug's own option here; the host's parameter is host__gamma")
        if parameters:
            changes = {name.removeprefix(_HOST_PREFIX): v for name, v in parameters.items()}
            own["host"] = unfitted_copy(host, **changes)
        return super().set_params(**own)

    def __repr__(self) -> str:
        """Show the host's config, which CatBoost's own `repr` does not, and the options set."""
        defaults, options = _named_parameters(Parameters), self.get_params(deep=False)
        host = options.pop("host")
        shown = {k: repr(v) for k, v in options.items() if repr(v) != repr(defaults.get(k))}
        if host is not None:
            shown = {"host": _describe(host)} | shown
        return _as_call(type(self), shown)

    def __sklearn_clone__(self) -> Self:
        options = self.get_params(deep=False)
        host = options.pop("host")
        clone = type(self)(None if host is None else unfitted_copy(host), **deepcopy(options))
        # scikit-learn's own `clone` also carries over what `set_fit_request` recorded.
        if hasattr(self, "_metadata_request"):
            clone._metadata_request = deepcopy(self._metadata_request)
        return clone

    def _or_default(self, host: Any) -> Any:
        return load_host(self._default_host).new_estimator(self._task, {}) if host is None else host

    def _options(self) -> Options:
        return Options(**{field.name: getattr(self, field.name) for field in fields(Options)})


def adapter_or_none(host: Any) -> Host | None:
    """Return the host's adapter, or None if `host` is no estimator of a known library.

    scikit-learn wants a bad parameter to be refused by `fit`, and no sooner.
    """
    try:
        return host_of(host)
    except TypeError:
        return None


def unfitted_copy(host: Any, /, **changes: Any) -> Any:
    """Return a new estimator with the host's parameters and these changes.

    A change replaces its synonyms, and None unsets a parameter. Hooks and callbacks stay the same
    objects, since they may report to something of the user's.
    """
    adapter = host_of(host)
    replaced = {spelling for name in changes for spelling in adapter.spellings(name)}
    kept = {k: _copied(v) for k, v in adapter.parameters_of(host).items() if k not in replaced}
    given = {name: value for name, value in (kept | changes).items() if value is not None}
    return adapter.new_estimator(adapter.task_of(host), given)


def _describe(host: Any) -> str:
    adapter = adapter_or_none(host)
    if adapter is None or not hasattr(host, "get_params"):
        return repr(host)
    return _as_call(type(host), {k: repr(v) for k, v in adapter.parameters_of(host).items()})


def _as_call(kind: type, arguments: dict[str, str]) -> str:
    return f"{kind.__name__}({', '.join(map('='.join, arguments.items()))})"


def _copied(value: Any) -> Any:
    return copy(value) if isinstance(value, list | dict | set | np.ndarray) else value


def _named_parameters(kind: type) -> dict[str, Any]:
    """Return the default of each parameter of a class's constructor that has one."""
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}
