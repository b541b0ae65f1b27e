"""Telling a quoted cell with line breaks from rows that lie between two stray quotes.

Both are valid CSV. But rows that were swallowed still look like the file's other rows.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MISSING = re.compile(r"\W*|na|#?n/a|<na>|nan|null|none", re.IGNORECASE)
_NUMBER = re.compile(r"[+−-]?[\d.,' ]+(e[+-]?\d+)?", re.IGNORECASE)


class CsvRecord(NamedTuple):
    """What a CSV reader takes for one row."""

    start: int  # the number of its first line, from 1
    lines: list[str]
    fields: list[str]


class RowPattern:
    """What a file's rows look like: how many fields they have, and of what kinds."""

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

    def has_swallowed_rows(self, record: CsvRecord, is_first: bool) -> bool:
        """Whether it spans lines, and is no whole row itself or has mostly lines that are."""
        if len(record.lines) == 1:
            return False
        if is_first and len(record.fields) > self._most_fields > 0:  # it has set the widths itself
            return True
        lines = [line for line in record.lines if line.strip()]
        # The first line may be a header, which is like the rows only in its number of fields.
        is_header = is_first and len(self._split(lines[0])) in self._widths
        n_rows = (is_header or self._is_row(lines[0])) + sum(map(self._is_row, lines[1:]))
        return len(record.fields) not in self._widths or n_rows >= max(2, len(lines) / 2)

    def _is_row(self, line: str) -> bool:
        fields = self._split(line)
        return len(fields) in self._widths and all(
            self._kinds_of(field) <= self._kinds[position]
            for position, field in enumerate(fields)
            # A column without examples may hold anything, and so may the field with the quote.
            if self._kinds[position] and (field.count('"') % 2 == 0 or self._is_prose(field))
        )

    def _split(self, line: str) -> list[str]:
        """The fields as written. A quote that is not closed within them is a character."""
        return self._field.findall(line + self._sep)

    def _kinds_of(self, field: str) -> set[str]:
        value = field.strip(' "')
        if value in self._markers or _MISSING.fullmatch(value):
            return set()
        kind = "number" if _NUMBER.fullmatch(value) else "text"
        return {kind, "prose"} if self._is_prose(field) else {kind}

    @staticmethod
    def _is_prose(field: str) -> bool:
        """In a sentence a space follows each comma, and in most files none does."""
        return field.startswith(" ")
