"""Telling a quoted cell with line breaks from rows that lie between two stray quotes.

Both are valid CSV. But rows that were enclosed by mistake still look like the file's other rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MISSING = re.compile(r"\W*|na|#?n/a|<na>|nan|null|none", re.IGNORECASE)
_NUMBER = re.compile(r"[+−-]?[\d.,' ]+(e[+-]?\d+)?", re.IGNORECASE)


class CsvRecord(NamedTuple):
    """The lines that a CSV reader takes for one row. `start` numbers the first line, from 1."""

    start: int
    lines: list[str]
    fields: list[str]


class RowPattern:
    """The look of a file's rows: how many fields they have, and of what kinds."""

    def __init__(
        self, sample: Iterable[CsvRecord], sep: str, widths: range, markers: Sequence[str]
    ) -> None:
        self._sep, self._widths, self._markers = sep, widths, markers
        mark = re.escape(sep)
        self._field = re.compile(rf'( *"(?:[^"]|"")*" *|[^{mark}]*){mark}')
        self._kinds: defaultdict[int, set[str]] = defaultdict(set)
        self._most_fields = 0
        for record in sample:
            self._most_fields = max(self._most_fields, len(record.fields))
            for position, field in enumerate(self._split(" ".join(record.lines))):
                self._kinds[position].update(self._kinds_of(field))

    def encloses_rows(self, record: CsvRecord, is_first: bool) -> bool:
        """Return whether a record seems to be several rows between stray quotes.

        Such a record spans lines. Either it has the wrong number of fields for a row, or at least
        half of its lines, and at least two, look like rows by themselves.
        """
        if len(record.lines) == 1:
            return False
        # The widths come from the first record, so that one is compared with the sample instead.
        if is_first and len(record.fields) > self._most_fields > 0:
            return True
        lines = [line for line in record.lines if line.strip()]
        # The first line may be a header, which is like the rows only in its number of fields.
        is_header = is_first and len(self._split(lines[0])) in self._widths
        n_rows = (is_header or self._is_row(lines[0])) + sum(map(self._is_row, lines[1:]))
        return len(record.fields) not in self._widths or n_rows >= max(2, len(lines) / 2)

    def _is_row(self, line: str) -> bool:
        """Return whether a line has as many fields as a row, each of a kind seen in its column."""
        fields = self._split(line)
        return len(fields) in self._widths and all(
            self._kinds_of(field) <= self._kinds[position]
            for position, field in enumerate(fields)
            # A column without examples may hold anything, and so may the field with the quote.
            if self._kinds[position] and (field.count('"') % 2 == 0 or self._is_prose(field))
        )

    def _split(self, line: str) -> list[str]:
        """Return the fields as written. A quote that its field does not close is a character."""
        return self._field.findall(line + self._sep)

    def _kinds_of(self, field: str) -> set[str]:
        """Return "number" or "text", perhaps with "prose". A missing value has no kind."""
        value = field.strip(' "')
        if value in self._markers or _MISSING.fullmatch(value):
            return set()
        kind = "number" if _NUMBER.fullmatch(value) else "text"
        return {kind, "prose"} if self._is_prose(field) else {kind}

    @staticmethod
    def _is_prose(field: str) -> bool:
        """Return whether a space follows the separator, as in a sentence but in few files."""
        return field.startswith(" ")
