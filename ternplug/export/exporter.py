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
    format_name: str  # The warnings name the format by it.
    # By column, these are the markers of missing values that it takes for ordinary ones.
    unread: Mapping[int, tuple[str | float, ...]]
    classes: Sequence[Any] | None = None  # It predicts these labels, which may not be ours.
    sorts_quantiles: bool = False  # If so, it sorts those of each row, as ternplug does.
    input_caveats: Sequence[str] = ()  # These warn of other values that it misreads.
    output_caveats: Sequence[str] = ()  # These warn of what it makes of the margins.


class Exporter(Protocol):
    """A format that holds models, and the program that scores them. `native` is such a model."""

    name: str
    model_suffixes: tuple[str, ...]  # Its files end in these. The usual one comes first.
    export_tolerance: float  # Its margins may be so far from ours, relative to them above 1.

    def deploy(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
        """Return the export that users get, which reads the schema's `missing_values` itself."""

    def save_native(self, native: Any, path: Path) -> None:
        """Write the format that the suffix names, or raise if the file is not whole."""

    def load_native(self, path: Path) -> Any: ...

    def native_margins(self, native: Any, table: Table) -> Floats:
        """Return the raw scores `(rows, outputs)` that the format's own program gives."""

    def native_predictions(self, native: Any, table: Table) -> Floats | None:
        """Return the values or probabilities `(rows, outputs)` that it makes of those.

        Return None if it gives neither, but a class or a classifier's margin.
        """
