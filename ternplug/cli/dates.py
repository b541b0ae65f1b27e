"""Reading dates and times in the spellings that people save."""

import re
from datetime import timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ternplug.cli.options import DateOrder
from ternplug.cli.tuning import FIRST_SHORT_YEAR

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY, _YEAR, _GAP = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<y>\d{4}|\d\d)", r"\.?,?[-/ ]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
# In these forms the fields cannot be mistaken. Day and month are in that order between points.
_CLEAR_FORMS = (
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<y>(?:19|20)\d\d)-(?P<m>0[1-9]|1[0-2])",
    rf"{_DAY}{_GAP}(?:of )?(?P<m>{_MONTH}){_GAP}{_YEAR}",
    rf"(?P<m>{_MONTH}){_GAP}{_DAY}(?:, *|[-/ ]){_YEAR}",
    rf"(?P<m>{_MONTH}){_GAP}(?P<y>\d{{4}})",
    rf"(?P<y>\d{{4}}){_GAP}(?P<m>{_MONTH}){_GAP}{_DAY}",
)
# A short year between points needs full fields, or a version such as 1.2.10 would be a date.
_OPEN_FORM = r"\d\d?[-/]\d\d?[-/](?:\d{4}|\d\d)|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]\.?m\.?)?"
)
_ZONE = r" ?(?P<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?"
_DATE_AND_TIME = rf"^{_WEEKDAY}(?P<date>.*?)(?:(?:t|,? +(?:at )?){_CLOCK}{_ZONE})?$"
_ANY_FORM = re.sub(r"\?P<\w>", "?:", "|".join([*_CLEAR_FORMS, _OPEN_FORM]))
# These match a whole date with or without a time, and a time of day alone.
DATE_PATTERN = "(?i)" + _DATE_AND_TIME.replace(".*?", _ANY_FORM)
TIME_PATTERN = rf"(?i)^{_CLOCK}$"


class DateTexts:
    """Distinct texts, each cut into a date and a time. The work on dates is done once for each."""

    def __init__(self, texts: pa.Array) -> None:
        self._fields = _extracted(pc.utf8_lower(texts), _DATE_AND_TIME)
        self._codes, dates = pd.factorize(self._fields["date"], use_na_sentinel=False)
        self._dates = pd.Series(dates, dtype=object).fillna("")
        self._is_open = self._dates.str.fullmatch(_OPEN_FORM)

    def possible_orders(self) -> list[DateOrder] | None:
        """Return the orders in which all are real dates, or None if the order does not matter."""
        dates = self._dates[self._is_open]
        if dates.empty:
            return None
        tried = [DateOrder.dmy, DateOrder.mdy]
        if dates.str.fullmatch(r"\d\d-\d\d-\d\d").all():
            tried.append(DateOrder.ymd)
        readings = {order: _in_order(dates, order) for order in tried}
        # A few dates that are real in no order are refused later, by name.
        n_real = {order: days.count() for order, days in readings.items()}
        orders = [order for order in tried if n_real[order] == max(n_real.values())]
        if DateOrder.dmy in orders and dates.str.contains(".", regex=False).all():
            return [DateOrder.dmy]
        are_alike = all(readings[order].equals(readings[orders[0]]) for order in orders)
        return None if are_alike and len(orders) > 1 else orders

    def example(self) -> str:
        """Return a date whose order is open."""
        return str(self._dates[self._is_open].iloc[0])

    def instants(self, order: DateOrder) -> pd.DatetimeIndex:
        """Return the times, with NaT for any text that is none. They take the first one's zone."""
        days = _in_order(self._dates[self._is_open], order)
        days = days.reindex(self._dates.index)
        for form in _CLEAR_FORMS:
            days = days.fillna(_days(self._dates.str.extract(f"^{form}$")))
        local = pd.DatetimeIndex(days.to_numpy()[self._codes]) + _since_midnight(self._fields)
        zones = self._fields["zone"].fillna("")
        if (zones == "").all():
            return local
        if (zones[local.notna()] == "").any():
            raise ValueError("mixes times that have a zone with times that have none")
        offsets = pd.to_timedelta(zones.map({z: _minutes_ahead(z) for z in zones.unique()}), "min")
        in_utc = (local - pd.TimedeltaIndex(offsets)).tz_localize("UTC")
        return in_utc.tz_convert(timezone(offsets.iloc[0].to_pytimedelta()))


def read_durations(texts: pa.Array) -> pd.TimedeltaIndex:
    """Return times of day, or durations as pandas writes them, with NaT for any other text."""
    fields = _extracted(pc.utf8_lower(texts), f"^{_CLOCK}$")
    others = texts.to_pandas().where(lambda text: text.str.contains("[:a-zA-Z]"))
    written = pd.TimedeltaIndex(pd.to_timedelta(others, errors="coerce"))
    return _since_midnight(fields).where(fields["hour"].notna(), written)


def _extracted(texts: pa.Array, pattern: str) -> pd.DataFrame:
    """Return the pattern's named groups as columns. A group that took no part is missing."""
    found = pc.extract_regex(texts, pattern)
    columns = zip(found.type, found.flatten(), strict=True)
    fields = pd.DataFrame({field.name: values.to_pandas() for field, values in columns})
    return fields.where(fields != "")


def _in_order(dates: pd.Series, order: DateOrder) -> pd.Series:
    return _days(dates.str.extract(r"(?P<{}>\d+)\D+(?P<{}>\d+)\D+(?P<{}>\d+)".format(*order)))


def _days(fields: pd.DataFrame) -> pd.Series:
    """Return the days that the text in the columns y, m and perhaps d names, or NaT."""
    numbers = {name: str(number) for number, name in enumerate(_MONTHS, start=1)}
    month = fields["m"].astype(object).map(lambda text: numbers.get(str(text)[:3], text))
    year = fields["y"].astype(float)
    year = year.where(year >= 100, year + np.where(year < FIRST_SHORT_YEAR % 100, 2000, 1900))
    day = fields["d"].astype(float) if "d" in fields else 1.0
    parts = pd.DataFrame({"year": year, "month": month.astype(float), "day": day})
    parts = parts[(parts["month"] <= 12) & (parts["day"] <= 31)]
    return pd.to_datetime(parts, errors="coerce").astype("datetime64[us]").reindex(fields.index)


def _since_midnight(fields: pd.DataFrame) -> pd.TimedeltaIndex:
    hour, half = fields["hour"].astype(float).fillna(0), fields["half"].fillna("").astype(str)
    hour = hour.where(half == "", hour % 12 + 12 * half.str.startswith("p"))
    second = fields["second"].fillna("0").astype(str).str.replace(",", ".").astype(float)
    seconds = 3600 * hour + 60 * fields["minute"].astype(float).fillna(0) + second
    return pd.TimedeltaIndex((1e6 * seconds).round().to_numpy(np.int64).astype("timedelta64[us]"))


def _minutes_ahead(zone: str) -> int:
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return (60 * int(digits[:2]) + int(digits[2:])) * (-1 if zone.startswith("-") else 1)
