"""What a format must provide, so that a model can be written in it and checked.

To add a format, write a module here that is an `Exporter`. `ternplug.model.binary` gives it the
trees with binary nodes. A host's own format is in its adapter, since every `Host` is an exporter.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord


@dataclass(frozen=True, eq=False)
class Deployment:
    """An export for users' raw rows, and where it falls short of the model."""

    native: Any
    # The warnings call the format by this name.
    format_name: str
    # In each of these columns, the export takes some markers of missing values for ordinary values.
    unread: Mapping[int, tuple[str | float, ...]]
    # The export predicts these labels, which may not be ours.
    classes: Sequence[Any] | None = None
    # The export may sort each row's quantiles, as ternplug does.
    sorts_quantiles: bool = False
    # Input caveats warn of other values that the export misreads.
    input_caveats: Sequence[str] = ()
    # Output caveats warn of how the export turns margins into predictions.
    output_caveats: Sequence[str] = ()


class Exporter(Protocol):
    """A format that holds models, and the program that scores them. `native` is such a model."""

    name: str
    # An export's margins may be this far from ours, times the largest margin if that is above 1.
    export_tolerance: float

    def deploy(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
        """Return the export that users get, which reads the schema's `missing_values` itself."""

    def native_margins(self, native: Any, table: Table) -> Floats:
        """Return the raw scores `(rows, outputs)` that the format's own program gives.

        Give that program what a user would: each category's label, and not the key that the table
        holds beside it. Otherwise the check would miss a fault in how the program finds keys.
        """

    def native_predictions(self, native: Any, table: Table) -> Floats | None:
        """Return the values or probabilities `(rows, outputs)` that the program predicts.

        Return None if it gives neither, but a class or a classifier's margin.
        """

    def quantiles_of(self, ensemble: Ensemble) -> tuple[float, ...]:
        """Return each output's quantile, sorted or not, if the model's loss is of quantiles."""


class FileExporter(Exporter, Protocol):
    """A format whose own program writes and reads its files."""

    # The format's files end in one of these suffixes. The usual one comes first.
    model_suffixes: tuple[str, ...]

    def save_native(self, native: Any, path: Path) -> None:
        """Write the format that the suffix names, or raise if the file is not whole."""

    def load_native(self, path: Path) -> Any:
        """Read a model from a file in this format."""
