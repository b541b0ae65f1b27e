"""Reading delimited text as cells.

pandas reads the file. Its lines are then scanned for problems that pandas passes over in silence.
"""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ternplug.cli.options import FileOptions
from ternplug.cli.quotes import CsvRecord, RowPattern
from ternplug.cli.tuning import LINES_PER_CHUNK, QUOTE_CHECK_ROWS
from ternplug.errors import warn

NO_SEPARATOR = ""  # A file of one column has no separator.

# The earlier separator wins a tie, since names hold commas more often than tabs.
_SEPARATORS = "\t;,|"
_LONGEST_FIELD = 2**31 - 1  # The csv module keeps its limit in a C long, which may have 32 bits.


class DelimitedFile:
    """A text file such as a CSV, whose separator is detected unless the user gives one."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        self._path, self._options = path, options
        self._quoting: Any = csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL
        self._read = partial(
            pd.read_csv,
            path,
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skiprows=options.skip_rows,
            encoding=options.text_encoding,
            quoting=self._quoting,
        )
        self._sep = "\t" if options.sep in (r"\t", "tab") else options.sep or self._find_separator()
        if len(self._sep) != 1:
            raise ValueError(f"--sep takes one character, or 'tab', not {self._sep!r}")

    def read(self) -> tuple[pd.DataFrame, str, list[str]]:
        """Return the cells with their header, their separator, and notes on what was left out."""
        cells = self._read(sep=self._sep)
        width = cells.shape[1]
        while width > 1 and (cells[width - 1] == "").all():  # Lines may end in separators.
            width -= 1
        is_line_by_line = sum(map(len, self._lines())) == self._options.skip_rows + len(cells)
        if not is_line_by_line and self._options.quotes is None:
            self._refuse_stray_quotes(range(width, cells.shape[1] + 1), len(cells))
        if cells.shape[1] == 1:  # With one column, a blank line is a row with an empty cell.
            return self._read(sep=self._sep, names=[0], skip_blank_lines=False), NO_SEPARATOR, []
        if (cells[width - 1] == "").any():
            self._warn_of_short_lines(width)
        n_blank = 0 if is_line_by_line else self._count_blank_lines()
        return cells, self._sep, [f"Blank lines skipped: {n_blank:,}."] if n_blank else []

    def _find_separator(self) -> str:
        """Return the separator that cuts the first line into the most fields.

        The decimal mark or the thousands mark is chosen only if no other separator cuts the line.
        """
        marks = self._options.decimal, self._options.thousands
        widths = {each: self._read(sep=each, nrows=1).shape[1] for each in _SEPARATORS}
        found = [each for each in _SEPARATORS if widths[each] > 1]
        if found:
            return max(found, key=lambda each: (each not in marks, widths[each]))
        # The file has one column, or begins with a title. Below a title some separator finds more
        # fields, and the read raises an error.
        for each in _SEPARATORS:
            if each not in marks:
                self._read(sep=each, nrows=3)
        return _SEPARATORS[0]

    def _refuse_stray_quotes(self, widths: range, n_rows: int) -> None:
        """Raise an error if a quoted cell seems to enclose several rows.

        `widths` holds the numbers of fields that a row may have.
        """

        def rows() -> Iterator[CsvRecord]:
            return filterfalse(self._is_blank, self._records())

        first = 0 if self._options.no_header else 1
        step = 1 + n_rows // QUOTE_CHECK_ROWS
        sample = islice(rows(), first, None, step)
        pattern = RowPattern(sample, self._sep, widths, self._options.missing_words)
        for number, record in enumerate(rows()):
            if pattern.encloses_rows(record, is_first=number == 0):
                raise ValueError(
                    f"the quote in line {record.start:,} makes one row of the lines up to line "
                    f"{record.start + len(record.lines) - 1:,}, which look like several; mend "
                    "it, or use --no-quotes if quotes are ordinary characters in this file, or "
                    "--quotes if that is one cell"
                )

    def _warn_of_short_lines(self, width: int) -> None:
        """Warn of lines with too few fields, which pandas pads without a trace.

        A field that was lost in the middle of a line shifts all those after it.
        """
        short = [
            record.start
            for record in self._records()
            if len(record.fields) < width and "".join(record.fields).strip()
        ]
        if short:
            warn(
                f"{self._path} has {len(short):,} line(s) with fewer than {width} fields, first "
                f"line {short[0]:,}; their last columns are read as missing"
            )

    def _count_blank_lines(self) -> int:
        """Count the blank lines between rows. Those at either end move no row from its place."""
        is_row = bytes(not self._is_blank(record) for record in self._records())
        return is_row.strip(b"\0").count(0)

    def _is_blank(self, record: CsvRecord) -> bool:
        return len(record.fields) <= 1 and not record.lines[0].strip(" \t")

    def _records(self) -> Iterator[CsvRecord]:
        """Yield the CSV records below the skipped lines, each with the lines that it spans."""
        taken: list[str] = []

        def take_lines() -> Iterator[str]:
            for line in chain.from_iterable(self._lines()):
                taken.append(line)
                yield line

        csv.field_size_limit(_LONGEST_FIELD)
        reader = csv.reader(
            take_lines(), delimiter=self._sep, skipinitialspace=True, quoting=self._quoting
        )
        for number, fields in enumerate(reader):
            if number >= self._options.skip_rows:
                yield CsvRecord(reader.line_num - len(taken) + 1, taken.copy(), fields)
            taken.clear()

    def _lines(self) -> Iterator[list[str]]:
        """Yield the file's lines in chunks.

        Each line is read as one field, so that pandas decompresses and decodes the file.
        """
        with pd.read_csv(
            self._path,
            sep="\0",
            names=["line"],
            usecols=[0],
            dtype=object,
            na_filter=False,
            quoting=csv.QUOTE_NONE,
            skip_blank_lines=False,
            encoding=self._options.text_encoding,
            chunksize=LINES_PER_CHUNK,
        ) as chunks:
            for chunk in chunks:
                yield chunk["line"].tolist()
