"""The notation of the file that a model was trained on, so that later files are read alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """The marks and the encoding of a text file.

    The defaults are those of a plain file, and of a model that was trained in Python.
    """

    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    # Only delimited text has a separator. A file with another one comes from another source.
    separator: str | None = None
    # This is the order of day, month and year in dates such as 01/02/2024, if there were any.
    date_order: str | None = None

    def __post_init__(self) -> None:
        parts = self.decimal, self.thousands or "", self.encoding, self.separator or ""
        if not all(isinstance(part, str) for part in parts):
            raise TypeError(f"marks and encodings are text, unlike those of {self}")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise ValueError(f"the order of dates {self.date_order!r} is unknown")
