"""Reading delimited text as cells.

pandas reads the file. Its lines are then scanned for problems that pandas passes over in silence.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ternplug.cli.header import count_title_rows
from ternplug.cli.numbers import NumberTexts, matches
from ternplug.cli.options import FileOptions
from ternplug.cli.quotes import CsvRecord, RowPattern
from ternplug.cli.tuning import HEADER_SEARCH_LINES, LINES_PER_CHUNK, QUOTE_CHECK_ROWS
from ternplug.errors import warn

NO_SEPARATOR = ""  # A file of one column has no separator.

# The earlier separator wins a tie, since names hold commas more often than tabs.
_SEPARATORS = "\t;,|"
# Excel reads a first line such as this.
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)
_LONGEST_FIELD = 2**31 - 1  # The csv module keeps its limit in a C long, which may have 32 bits.


class DelimitedFile:
    """A text file such as a CSV, whose separator is detected unless the user gives one."""

    def __init__(self, path: Path, options: FileOptions) -> None:
        self._path, self._options = path, options
        self._quoting: Any = csv.QUOTE_NONE if options.quotes is False else csv.QUOTE_MINIMAL
        self._notes: list[str] = []
        sep = "\t" if options.sep in (r"\t", "tab") else options.sep
        if sep and len(sep) != 1:
            raise ValueError(f"--sep takes one character, or 'tab', not {sep!r}")
        lines = next(self._lines(options.skip_rows + HEADER_SEARCH_LINES), [])
        n_skipped = options.skip_rows
        if lines and (declared := _SEPARATOR_LINE.fullmatch(lines[0])):
            sep, n_skipped = sep or declared[1], max(n_skipped, 1)
        self._sep, n_titles = self._find_layout(lines[n_skipped:], sep)
        if n_titles:
            self._notes.append(f"Lines skipped above the header: {n_titles}.")
        self._options = replace(options, skip_rows=n_skipped + n_titles)
        self._read = partial(
            pd.read_csv,
            path,
            header=None,
            dtype=str,
            na_filter=False,
            skipinitialspace=True,
            skiprows=self._options.skip_rows,
            encoding=options.text_encoding,
            quoting=self._quoting,
        )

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
            return (
                self._read(sep=self._sep, names=[0], skip_blank_lines=False),
                NO_SEPARATOR,
                self._notes,
            )
        if (cells[width - 1] == "").any():
            self._warn_of_short_lines(width)
        n_blank = 0 if is_line_by_line else self._count_blank_lines()
        return (
            cells,
            self._sep,
            self._notes + [f"Blank lines skipped: {n_blank:,}."] * bool(n_blank),
        )

    def _find_layout(self, lines: Sequence[str], given: str | None) -> tuple[str, int]:
        """Return the separator, and the number of records above the header.

        The best separator cuts the header, and most rows into as many fields. The decimal mark or
        the thousands mark is chosen only if no other does as well.
        """
        options, ranked = self._options, []
        csv.field_size_limit(_LONGEST_FIELD)
        # Decimal commas in a single column must not make its name look like a title.
        texts = pa.array([line.strip() for line in lines[1:] if line.strip()], pa.large_string())
        is_one_number = NumberTexts(texts).is_number(",") & ~matches(texts, "^-$")
        finds_titles = not (options.no_header or options.skip_rows or is_one_number.all())
        for sep in given or _SEPARATORS:
            reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, quoting=self._quoting)
            records = list(reader)
            n_titles = count_title_rows(records) if finds_titles else 0
            widths = [len(each) for each in records[n_titles:] if "".join(each).strip()]
            if given or (widths and widths[0] > 1):
                share = round(widths.count(widths[0]) / len(widths), 1) if widths else 0.0
                is_mark = sep in (options.decimal, options.thousands)
                ranked.append(((share, not is_mark, -n_titles, widths[:1]), sep, n_titles))
        _, sep, n_titles = max(ranked, key=lambda each: each[0], default=(None, _SEPARATORS[0], 0))
        return sep, n_titles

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

    def _lines(self, chunk_size: int = LINES_PER_CHUNK) -> Iterator[list[str]]:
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
            chunksize=chunk_size,
        ) as chunks:
            for chunk in chunks:
                yield chunk["line"].tolist()
