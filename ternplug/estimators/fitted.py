"""What a fit leaves behind: the model, and the record of how it was trained."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from ternplug.compute.thread_count import count_threads
from ternplug.export.api import verified_export
from ternplug.fitting.result import FitResult
from ternplug.host import Host, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.predictor import Predictor
from ternplug.objectives.monitor import History, TrainingRecord
from ternplug.plan import Setting
from ternplug.portfolio.training import PortfolioRecord
from ternplug.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class FittedModel:
    ensemble: Ensemble
    best_iteration: int | None = None
    history: History = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    max_threads: int | None = None
    rewrite_report: object = None
    portfolio: PortfolioRecord | None = None

    @classmethod
    def of(cls, result: FitResult) -> Self:
        """Keep what outlives a fit. The plan does not, since it holds on to the training rows."""
        return cls(
            ensemble=result.ensemble,
            best_iteration=result.record.best_iteration,
            history=result.record.history,
            settings=result.plan.settings,
            max_threads=result.plan.max_threads,
            portfolio=result.portfolio,
        )

    @property
    def record(self) -> TrainingRecord:
        return TrainingRecord(self.history, self.best_iteration)

    @property
    def adapter(self) -> Host:
        return load_host(self.ensemble.host)

    @property
    def n_threads(self) -> int:
        """As many as the config asks for, or else as this process may use."""
        return count_threads(self.max_threads)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.ensemble)

    @cached_property
    def export(self) -> Any:
        """A native model for our own use. Users get their own, which they may change."""
        return verified_export(self.ensemble, self.record)

    def changed(self, **fields: Any) -> Self:
        """Return a model whose ensemble has these fields, and a new predictor and export."""
        return replace(self, ensemble=replace(self.ensemble, **fields))

    def __getstate__(self) -> dict[str, Any]:
        """Without the predictor and the export, which are rebuilt when needed."""
        return {each.name: getattr(self, each.name) for each in fields(self)}
