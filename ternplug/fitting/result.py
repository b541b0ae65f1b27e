"""What a fit returns."""

from dataclasses import dataclass

from ternplug.data.fingerprints import Fingerprints
from ternplug.data.table import Dataset
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord
from ternplug.plan import TrainingPlan
from ternplug.portfolio.training import PortfolioRecord


@dataclass(frozen=True, eq=False)
class FitResult:
    """A trained model, and the record of its training."""

    ensemble: Ensemble
    # The plan includes what a pilot chose, and lists its choices in `settings`.
    plan: TrainingPlan
    # The record holds the metrics' history and the best stage.
    record: TrainingRecord
    # Only the rows that were trained on are counted, and none that were held out.
    n_rows: int
    portfolio: PortfolioRecord | None = None
    fingerprints: Fingerprints | None = None
    # These are the training rows and the eval sets as they were read, or on Dask samples of them.
    row_sets: tuple[Dataset, ...] = ()
