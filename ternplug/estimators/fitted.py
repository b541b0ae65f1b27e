"""A trained model with the record of its training, and how it reads and scores rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Floats
from ternplug.compute.thread_count import count_threads
from ternplug.data.collecting import collected
from ternplug.data.fingerprints import Fingerprints
from ternplug.data.frames import read_table
from ternplug.data.lazy import with_polars_collected
from ternplug.data.sources import values_of
from ternplug.data.table import Table
from ternplug.estimators.offsets import (
    added_at_scoring,
    read_offset,
    remembered_column,
    warn_of_lacking_offset,
)
from ternplug.export.api import checked_deployment
from ternplug.export.checking import check_export
from ternplug.export.exporter import Deployment
from ternplug.fitting.result import FitResult
from ternplug.host import Host, load_host
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import class_probabilities, likeliest_classes, predicted_values
from ternplug.model.predictor import Predictor
from ternplug.objectives.monitor import History, TrainingRecord
from ternplug.plan import Setting
from ternplug.portfolio.training import PortfolioRecord
from ternplug.reading.roles import GIVEN_TWICE
from ternplug.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class FittedModel:
    """The state of a fitted estimator. Its methods and the hosts' wrappers all score with this."""

    ensemble: Ensemble
    best_iteration: int | None = None
    history: History = field(default_factory=dict)
    settings: tuple[Setting, ...] = ()
    max_threads: int | None = None
    rewrite_report: object = None
    portfolio: PortfolioRecord | None = None
    # A file does not keep these, since they would tell its readers which rows were trained on.
    fingerprints: Fingerprints | None = None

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
            fingerprints=result.fingerprints,
        )

    @property
    def record(self) -> TrainingRecord:
        return TrainingRecord(self.history, self.best_iteration)

    @property
    def adapter(self) -> Host:
        return load_host(self.ensemble.host)

    @property
    def n_threads(self) -> int:
        """The number of threads that the config asks for, or else that this process may use."""
        return count_threads(self.max_threads)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.ensemble)

    @cached_property
    def export(self) -> Any:
        """A native model for our own use. Users get their own, which they may change."""
        native = self.adapter.export(self.ensemble, self.record)
        check_export(self.adapter, native, self.ensemble)
        return native

    def deploy(self) -> Deployment:
        """Return a new export for a user. The caller must issue its warnings."""
        return checked_deployment(self.adapter, self.ensemble, self.record)

    def read(self, X: Any, n_threads: int = 1) -> tuple[Table, Floats | None]:
        """Return the rows to score, and the baseline `(rows, outputs)` of their container."""
        rows = self.adapter.unwrap(X, self.ensemble)
        table = read_table(rows.X, self.ensemble.schema, warns=True, n_threads=n_threads)
        if rows.baseline is None:
            return table, None
        return table, read_offset(self.ensemble, rows.baseline, table.n_rows)

    def target(self, X: Any, y: Any) -> Any:
        """Return `y` or, without it, the one in the host's container."""
        return self.adapter.target_of(X) if y is None else y

    def margins(
        self,
        X: Any,
        *,
        offset: Any = None,
        part: Ensemble | None = None,
        n_threads: int | None = None,
    ) -> Floats:
        """Return the margins `(rows, outputs)` of the model or of a `part`, plus any offset."""
        n_threads = n_threads or self.n_threads
        table, added = self.read_with_offset(X, offset, n_threads)
        margins = self.table_margins(table, part=part, n_threads=n_threads)
        return margins if added is None else margins + added

    def table_margins(
        self, table: Table, *, part: Ensemble | None = None, n_threads: int | None = None
    ) -> Floats:
        """Return the margins of rows that have been read, without any offset."""
        predictor = self.predictor if part is None else Predictor(part)
        return predictor.margins(table, n_threads or self.n_threads)

    def staged_margins(
        self, X: Any, *, offset: Any = None, part: Ensemble | None = None
    ) -> Iterator[Floats]:
        """Yield the result of `margins` after each stage."""
        table, added = self.read_with_offset(X, offset)
        predictor = self.predictor if part is None else Predictor(part)
        stages = predictor.staged_margins(table, self.n_threads)
        return stages if added is None else (margins + added for margins in stages)

    def shap_values(self, table: Table) -> Floats:
        """Return the host's SHAP values `(rows, outputs, inputs + 1)`, without any offset."""
        if table.n_rows == 0:  # Neither host accepts an empty table.
            return np.empty((0, self.ensemble.n_outputs, len(table.schema.inputs) + 1))
        return table.schema.by_input(self.adapter.native_shap_values(self.export, table))

    def predictions(self, margins: Floats) -> NDArray[Any]:
        """Return each row's class, labels, value or score, as the model's task has it."""
        ensemble = self.ensemble
        if ensemble.classes is not None:
            return ensemble.classes[likeliest_classes(margins, ensemble.class_threshold)]
        if ensemble.task == "classification":
            return squeezed((margins > 0).astype(np.int64))
        return squeezed(predicted_values(ensemble, margins))

    def probabilities(self, margins: Floats) -> Floats:
        return class_probabilities(self.ensemble.link, margins)

    def changed(self, **fields: Any) -> Self:
        """Return a model whose ensemble has these fields, and a new predictor and export."""
        return replace(self, ensemble=replace(self.ensemble, **fields))

    def read_with_offset(
        self, X: Any, offset: Any, n_threads: int = 1
    ) -> tuple[Table, Floats | None]:
        """Return the rows to score, and what is added to their margins."""
        X, offset = with_polars_collected((X, offset))
        if offset is not None:
            X, offset = collected({"X": X, "offset": offset}).values()
        table, baseline = self.read(X, n_threads)
        if offset is None and baseline is None:
            offset = remembered_column(self.ensemble, X)
        if offset is None:
            if baseline is None:
                warn_of_lacking_offset(self.ensemble)
            return table, baseline
        if baseline is not None:
            raise ValueError(GIVEN_TWICE)
        return table, added_at_scoring(self.ensemble, values_of(X, offset), table.n_rows)

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without the predictor and the export, which are rebuilt when needed."""
        return {each.name: getattr(self, each.name) for each in fields(self)}


def squeezed(values: NDArray[Any]) -> NDArray[Any]:
    """Return the values without their axis of outputs, if there is only one output."""
    return values[:, 0] if values.shape[1] == 1 else values
