"""The model to rewrite: a host's or our own, in memory or in a file."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from ternplug.estimators.api import Estimator, estimator_of, load
from ternplug.estimators.base import TernaryEstimator, fitted_model, host_config
from ternplug.estimators.fitted import FittedModel
from ternplug.estimators.parameters import unfitted_copy
from ternplug.host import host_names, host_of, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.file import is_model_file
from ternplug.plan import Setting
from ternplug.reading.models import checked_import
from ternplug.rewriting.report import RewriteReport


@dataclass(frozen=True, eq=False)
class Original:
    """A trained model as it was before rewriting.

    `config` is a host's estimator with the parameters that trained it. Only a model of our own has
    `options`, which are the arguments of `wrap`, and `settings`.
    """

    ensemble: Ensemble
    config: Any
    options: dict[str, Any] = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()

    @classmethod
    def of(cls, model: Any) -> Self:
        """Read a fitted estimator of a host's or of our own, or the file at a path."""
        if isinstance(model, str | PathLike):
            model = load_trained(Path(model))
        if isinstance(model, TernaryEstimator):
            fitted, options = fitted_model(model), model.get_params(deep=False)
            del options["host"]
            return cls(fitted.ensemble, host_config(model), options, fitted.settings)
        host = host_of(model)
        ensemble = checked_import(model)
        return cls(ensemble, host.new_estimator(ensemble.task, host.parameters_of(model)))

    def rewritten(self, ensemble: Ensemble, report: RewriteReport) -> Estimator:
        """Return a fitted estimator with this ensemble, and the original's config and options."""
        model = FittedModel(ensemble, settings=self.settings, rewrite_report=report)
        estimator = estimator_of(model, unfitted_copy(self.config), options={})
        for name, value in self.options.items():  # A subclass may have parameters of its own.
            setattr(estimator, name, value)
        return estimator


def load_trained(path: Path) -> Any:
    """Load a model file of our own or of a host's.

    Hosts share suffixes such as .json, so each host that knows the file's suffix is tried in turn.
    """
    if is_model_file(path):
        return load(path)
    failures = []
    for name in host_names():
        try:
            host = load_host(name)
            if path.suffix in host.model_suffixes:
                return host.load_native(path)
            failures.append(f"{name} models end in {' or '.join(host.model_suffixes)}")
        except (ValueError, ModuleNotFoundError) as error:
            failures.append(str(error))
    raise ValueError(f"cannot read {path} as a host's model: {'; '.join(failures)}")
