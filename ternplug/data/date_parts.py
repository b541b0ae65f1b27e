"""The numbers that a model derives from a column of dates or durations.

A date gives several *parts*, such as its weekday. Each is a small whole number, which float32 holds
exactly. All are taken from the time on the wall clock in the zone of the training rows.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ternplug.arrays import Floats

Unit = Literal["D", "h", "min", "s", "ms", "us"]

PartName = Literal["elapsed", "seconds", "hour", "weekday", "day", "month", "day_of_year"]


@dataclass(frozen=True)
class DatePart:
    """How a column of the model follows from a user's column of dates or durations."""

    name: PartName
    # This is the position, among the model's columns, of the one that stands for the user's.
    source: int
    zone: str | None = None
    # Elapsed time counts whole units from the origin, which is in microseconds since 1970.
    origin: int = 0
    unit: Unit = "D"

    def of(self, times: pd.Index) -> Floats:
        """Return this part of the times on the wall clock, with NaN where they are missing."""
        if self.name == "seconds":
            return np.asarray(times.total_seconds())
        if self.name != "elapsed":
            return np.asarray(getattr(times, self.name), np.float64)
        return np.where(times.isna(), np.nan, (times.asi8 - self.origin) // micros_in(self.unit))


def micros_in(unit: Unit) -> int:
    """Return the number of microseconds in a unit."""
    return pd.Timedelta(1, unit) // pd.Timedelta(1, "us")
