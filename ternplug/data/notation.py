"""The notation of the file that a model was trained on, so that later files are read alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self


class NumberFormat(NamedTuple):
    """How the numbers of one column were written."""

    column: str
    decimal: str
    # The unit is "%", a currency, or empty.
    unit: str
    # This is the median size of the values that are not 0. It shows a later change of scale.
    size: float


@dataclass(frozen=True)
class Notation:
    """The marks and the encoding of a text file, and how its columns were read.

    The defaults are those of a plain file, and of a model that was trained in Python.
    """

    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    # Only delimited text has a separator. A file with another one comes from another source.
    separator: str | None = None
    # This is the order of day, month and year in dates such as 01/02/2024, if there were any.
    date_order: str | None = None
    numbers: tuple[NumberFormat, ...] = ()
    targets: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        parts = self.decimal, self.thousands or "", self.encoding, self.separator or ""
        of_columns = (text for each in self.numbers for text in each[:3])
        has_sizes = all(isinstance(each.size, float) for each in self.numbers)
        if not (
            has_sizes and all(isinstance(x, str) for x in (*parts, *of_columns, *self.targets))
        ):
            raise TypeError(f"marks and encodings are text, unlike those of {self}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"the order of dates {self.date_order!r} is unknown")

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Return the notation from its fields, in which tuples have become lists."""
        numbers = tuple(NumberFormat(*each) for each in record.get("numbers", ()))
        return cls(**{**record, "numbers": numbers, "targets": tuple(record.get("targets", ()))})
