"""What a fit returns."""

from dataclasses import dataclass

from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord
from ternplug.plan import TrainingPlan
from ternplug.portfolio.training import PortfolioRecord


@dataclass(frozen=True, eq=False)
class FitResult:
    """A trained model, and the record of its training."""

    ensemble: Ensemble
    plan: TrainingPlan  # It includes what a pilot chose, and lists its choices in `settings`.
    record: TrainingRecord  # It holds the metrics' history and the best stage.
    n_rows: int  # This counts the rows that were trained on, without any that were held out.
    portfolio: PortfolioRecord | None = None
