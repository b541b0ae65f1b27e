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

    def __post_init__(self) -> None:
        parts = self.decimal, self.thousands or "", self.encoding, self.separator or ""
        if not all(isinstance(part, str) for part in parts):
            raise TypeError(f"marks and encodings are text, unlike those of {self}")
