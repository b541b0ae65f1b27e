"""How the file that a model was trained on was written, so that later files are read alike."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notation:
    """The defaults are those of a plain file, and of a model that was trained in Python."""

    decimal: str = "."
    thousands: str | None = None
    encoding: str = "utf-8"
    separator: str | None = None  # of delimited text. A file with another has another source.

    def __post_init__(self) -> None:
        parts = self.decimal, self.thousands or "", self.encoding, self.separator or ""
        if not all(isinstance(part, str) for part in parts):
            raise TypeError(f"marks and encodings are text, unlike those of {self}")
