"""The numbers that a model derives from a column of dates or durations.

A date gives several *parts*, such as its weekday. Each is a small whole number, which float32 holds
exactly. All are taken from the time on the wall clock in the zone of the training rows.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ternplug.arrays import Floats

Unit = Literal["D", "h", "min", "s", "ms", "us"]
UNIT_NAMES: dict[Unit, str] = {
    "D": "days",
    "h": "hours",
    "min": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
}

PartName = Literal["elapsed", "seconds", "hour", "weekday", "day", "month", "day_of_year"]

_WEEKDAYS = dict(enumerate(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]))
_MONTHS = dict(enumerate(
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"], start=1
))  # fmt: skip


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
            return np.asarray(calendar_part(times, self.name), np.float64)
        return np.where(times.isna(), np.nan, (times.asi8 - self.origin) // micros_in(self.unit))

    def times_at(self, elapsed: NDArray[Any]) -> pd.DatetimeIndex:
        """Return the wall-clock times at which elapsed time takes these whole values, or NaT."""
        micros = self.origin + np.nan_to_num(elapsed).astype(np.int64) * micros_in(self.unit)
        return pd.DatetimeIndex(micros.astype("datetime64[us]")).where(~np.isnan(elapsed))

    def text_of(self, value: float) -> str:
        """Return a value of this part as people say it, such as "2024-03-01" or "Sat"."""
        if self.name == "elapsed":
            time = np.datetime64(self.origin + int(value) * micros_in(self.unit), "us")
            unit: Any = "m" if self.unit in ("h", "min") else self.unit
            return str(np.datetime_as_string(time, unit)).replace("T", " ")
        names = {"weekday": _WEEKDAYS, "month": _MONTHS}.get(self.name, {})
        return names.get(int(value), f"{value:g}")


def calendar_part(times: pd.Index, name: PartName) -> pd.Index:
    """Return a part that the calendar or the clock gives."""
    return getattr(times, "day_of_week" if name == "weekday" else name)


def micros_in(unit: Unit) -> int:
    """Return the number of microseconds in a unit."""
    return pd.Timedelta(1, unit) // pd.Timedelta(1, "us")
