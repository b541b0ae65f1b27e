"""The parts of a date by integer arithmetic alone, which ONNX and every SQL engine have."""

from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
import pandas as pd

from ternplug.arrays import Ints
from ternplug.data.date_parts import DatePart, micros_in
from ternplug.data.table import Table
from ternplug.export.tuning import ZONE_DAYS

# This is any kind of value that has `+`, `-`, `*`, `//` and `%`, with itself and with integers.
_Integer = TypeVar("_Integer", bound=Any)
_MICROS_PER_DAY = micros_in("D")
# Times are counted from 1 March of the year 0, so that no division has a negative number to round.
_DAYS_TO_1970 = 719_468


def part_of(part: DatePart, micros: _Integer) -> _Integer:
    """Return a part of the wall-clock time that is `micros` after the start of 1970."""
    shift = _DAYS_TO_1970 * _MICROS_PER_DAY
    shifted = micros + shift
    days = shifted // _MICROS_PER_DAY
    if part.name == "elapsed":
        return shifted // micros_in(part.unit) - (part.origin + shift) // micros_in(part.unit)
    if part.name == "hour":
        return shifted // micros_in("h") % 24
    if part.name == "weekday":
        return (days + 2) % 7
    # In years that begin in March, a leap day comes last. This follows Neri and Schneider (2022).
    day_of_century = (days * 4 + 3) % 146_097 // 4
    since_march = (day_of_century * 4 + 3) % 1461 // 4
    if part.name == "month":
        return ((since_march * 5 + 2) // 153 + 2) % 12 + 1
    if part.name == "day":
        return (since_march * 5 + 2) % 153 // 5 + 1
    # 1 January comes 306 days after 1 March. The year began 59 days before that, or 60 if it leaps.
    is_next_year = since_march // 306
    day_before_march = ((days - since_march - 1) * 4 + 3) % 146_097 // 4
    is_leap = (day_before_march * 4 + 3) % 1461 // 4 - 364
    return since_march + 60 + is_leap - is_next_year * (is_leap + 365)


class ZoneOffsets(NamedTuple):
    """How far a zone's clocks are ahead of UTC: `offsets[i]` holds up to `changes[i]`."""

    changes: Ints
    offsets: Ints


@cache
def zone_offsets(zone: str) -> ZoneOffsets:
    """Return the zone's changes to the minute within `ZONE_DAYS`, all in microseconds."""

    def offsets_at(micros: Ints) -> Ints:
        instants = pd.DatetimeIndex(micros.ravel().astype("datetime64[us]"), tz="UTC")
        return instants.tz_convert(zone).tz_localize(None).asi8.reshape(micros.shape) - micros

    days = np.arange(*ZONE_DAYS, dtype="datetime64[D]")
    starts = days.astype("datetime64[us]").astype(np.int64)
    of_days = offsets_at(starts)
    before = np.flatnonzero(np.diff(of_days))
    # Each change is found by bisection among the minutes of its day.
    low, high, minute = starts[before], starts[before + 1], micros_in("min")
    while (high - low > minute).any():
        middle = low + (high - low) // minute // 2 * minute
        has_changed = offsets_at(middle) != of_days[before]
        low, high = np.where(has_changed, low, middle), np.where(has_changed, middle, high)
    return ZoneOffsets(high, np.append(of_days[before], of_days[-1]))


def instants_of(part: DatePart, local: pd.DatetimeIndex) -> Ints:
    """Return wall-clock times as microseconds since 1970, in UTC if the model has a zone.

    A missing time is the least int64.
    """
    if part.zone is not None:
        first = np.ones(len(local), np.bool_)
        local = local.tz_localize(part.zone, ambiguous=first, nonexistent="shift_forward")
    return local.as_unit("us").asi8


def times_of(table: Table, source: int) -> pd.DatetimeIndex:
    """Return the wall-clock times of a date column of probe rows."""
    return cast(DatePart, table.schema.columns[source].date_part).times_at(table.numbers(source))
