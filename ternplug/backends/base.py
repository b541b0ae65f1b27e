"""What a back end provides. `ternplug.fitting.api` chooses one for each fit.

A back end reads the rows where they are, and bins them into a `RowStore`, through which boosting
then does all its work.
"""

from typing import Protocol

from ternplug.boosting.rows import RowStore, TrainingSet
from ternplug.compute.workers import Workers
from ternplug.host import Problem
from ternplug.objectives.monitor import Monitor
from ternplug.plan import TrainingPlan


class ObstacleError(Exception):
    """The reason why a back end cannot run a fit, which then runs in memory instead."""


class Backend(Protocol):
    """The rows of one fit, read and checked."""

    @property
    def problem(self) -> Problem:
        """The rows in this process, from which the plan is made. They may be samples."""

    def check(self, plan: TrainingPlan) -> None:
        """Raise `ObstacleError` if the fit cannot be trained here.

        A back end whose problem is a sample must refuse `mode="best"`, here or sooner. A portfolio
        cuts folds of the problem's own rows in memory, and never asks for a `store`.
        """

    def store(
        self, plan: TrainingPlan, train: TrainingSet, monitor: Monitor, workers: Workers
    ) -> RowStore:
        """Bin all the rows. The monitor says how each eval set's targets are prepared."""
