"""Reading columns of dates and durations, and choosing the parts that a model derives."""

from dataclasses import replace
from datetime import date, datetime
from typing import Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from ternplug.arrays import Floats
from ternplug.data.columns import some_of
from ternplug.data.date_parts import DatePart, PartName, Unit, calendar_part, micros_in
from ternplug.data.tuning import MAX_ELAPSED_UNITS, MIN_DAYS_FOR_PART

_DATE_CONTENTS = {"date", "datetime", "datetime64", "period"}
# A time of day is read as the duration since midnight.
_DURATION_CONTENTS = {"time", "timedelta", "timedelta64"}


def read_times(part: DatePart, values: pd.Series, subject: str) -> pd.Index:
    """Return a user's column as durations, or as times on the training zone's wall clock."""
    if part.name == "seconds":
        return _durations(values, subject)
    dates = _dates(values, subject)
    if dates.tz is None:
        return dates
    if part.zone is None:
        raise ValueError(
            f"{subject} has a time zone, but had none in training; convert it to the local "
            "time of the training rows, and remove the zone"
        )
    return dates.tz_convert(part.zone).tz_localize(None)


def holds_dates(values: pd.Series) -> bool:
    """Return whether the column holds dates or durations."""
    return values.dtype.kind in "Mm" or infer_dtype(values) in _DATE_CONTENTS | _DURATION_CONTENTS


def choose_parts(values: pd.Series, source: int, subject: str) -> dict[DatePart, Floats]:
    """Return the parts that a training column supports, with their values.

    The first, which is always there, keeps the order of the user's values.
    """
    if _holds_durations(values):
        seconds = DatePart("seconds", source)
        return {seconds: seconds.of(_durations(values, subject))}
    dates = _dates(values, subject)
    local = dates.tz_localize(None)
    elapsed = DatePart("elapsed", source, zone=pa.timestamp("us", dates.tz).tz)
    known = local.dropna()
    if not len(known):
        return {elapsed: elapsed.of(local)}
    origin = int(known.normalize().asi8.min())
    elapsed = replace(elapsed, origin=origin, unit=_unit_for(known.asi8 - origin))
    parts = [elapsed, *(DatePart(name, source, elapsed.zone) for name in _calendar_parts(known))]
    return {part: part.of(local) for part in parts}


def _calendar_parts(known: pd.DatetimeIndex) -> list[PartName]:
    """Return the parts that vary, and whose cycle comes round often enough to be learned."""
    n_days = np.ptp(known.asi8) / micros_in("D")
    # In monthly rows, the weekday and the day would only tell one month from another.
    is_monthly = known.day.nunique() == 1 or known.is_month_end.all()
    names: tuple[PartName, ...] = "hour", "weekday", "day", "month", "day_of_year"
    return [
        name
        for name in names
        if n_days >= MIN_DAYS_FOR_PART[name]
        and (name in ("hour", "month") or not is_monthly)
        and calendar_part(known, name).nunique() > 1
    ]


def _unit_for(micros: Any) -> Unit:
    """Return the coarsest unit that tells these times apart, or else the finest that has room."""
    span, (day, *finer) = micros.max(), get_args(Unit)
    roomy = [day, *(unit for unit in finer if span // micros_in(unit) <= MAX_ELAPSED_UNITS)]
    return next((unit for unit in roomy if not (micros % micros_in(unit)).any()), roomy[-1])


def _holds_durations(values: pd.Series) -> bool:
    return values.dtype.kind == "m" or infer_dtype(values) in _DURATION_CONTENTS


def _durations(values: pd.Series, subject: str) -> pd.TimedeltaIndex:
    if values.isna().all():
        return pd.TimedeltaIndex(np.full(len(values), "NaT", "timedelta64[us]"))
    if not _holds_durations(values):
        raise _misfit(values, subject, "durations")
    if infer_dtype(values) == "time":
        micros = pa.array(values, from_pandas=True).cast(pa.time64("us"), safe=False)
        return pd.TimedeltaIndex(micros.cast(pa.int64()).cast(pa.duration("us")).to_pandas())
    return pd.TimedeltaIndex(pa.array(values, from_pandas=True).to_pandas())


def _dates(values: pd.Series, subject: str) -> pd.DatetimeIndex:
    """Return the dates in microseconds, in their own zone if they have one."""
    if isinstance(values.dtype, pd.ArrowDtype):
        values = pa.array(values).to_pandas(date_as_object=False)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    if values.dtype.kind == "M":
        return pd.DatetimeIndex(values).as_unit("us")
    codes, distinct = pd.factorize(values.astype(object))
    stamps = [_timestamp(value) for value in distinct]
    if unread := [value for value, stamp in zip(distinct, stamps, strict=True) if stamp is None]:
        raise _misfit(pd.Series(unread), subject, "dates")
    zones = [stamp.tz for stamp in stamps]
    if any(zones) and not all(zones):
        raise ValueError(f"{subject} mixes times that have a zone with times that have none")
    # A missing value has the code -1, and so takes the last entry.
    instants = np.array([*(stamp.asm8 for stamp in stamps), "NaT"], "datetime64[us]")
    dates = pd.DatetimeIndex(instants[codes])
    return dates.tz_localize("UTC").tz_convert(zones[0]) if any(zones) else dates


def _timestamp(value: Any) -> Any:
    """Return a date or its ISO 8601 text as a timestamp, and anything else as None."""
    if isinstance(value, pd.Period):
        return value.start_time
    try:
        value = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        return None
    return pd.Timestamp(value) if isinstance(value, date | np.datetime64) else None


def _misfit(values: pd.Series, subject: str, wanted: str) -> ValueError:
    found = some_of(values.dropna().head().tolist())
    return ValueError(f"{subject} must hold {wanted}, as it did in training, but holds {found}")
