"""Delimited text as cells. pandas reads it, and its lines then show what pandas passed over."""

import csv
from collections.abc import Iterator
from functools import partial
from itertools import chain, filterfalse, islice
from pathlib import Path
from typing import Any

import pandas as pd

from ternplug.cli.options import FileOptions
from ternplug.cli.quotes import CsvRecord, RowPattern
from ternplug.errors import warn

NO_SEPARATOR = ""  # that of a file of one column

_SEPARATORS = "\t;,|"  # in a tie the earlier wins: names hold commas more often than tabs
_LINES_PER_CHUNK = 50_000
_LONGEST_FIELD = 2**31 - 1
_SAMPLE_ROWS = 1000


class DelimitedFile:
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
        """The cells, the header's included; their separator; and notes of what was left out."""
        cells = self._read(sep=self._sep)
        width = cells.shape[1]
        while width > 1 and (cells[width - 1] == "").all():  # separators at the ends of lines
            width -= 1
        is_line_by_line = sum(map(len, self._lines())) == self._options.skip_rows + len(cells)
        if not is_line_by_line and self._options.quotes is None:
            self._refuse_stray_quotes(range(width, cells.shape[1] + 1), len(cells))
        if cells.shape[1] == 1:  # where a blank line is a row whose one cell is empty
            return self._read(sep=self._sep, names=[0], skip_blank_lines=False), NO_SEPARATOR, []
        if (cells[width - 1] == "").any():
            self._warn_of_short_lines(width)
        n_blank = 0 if is_line_by_line else self._count_blank_lines()
        return cells, self._sep, [f"Blank lines skipped: {n_blank:,}."] if n_blank else []

    def _find_separator(self) -> str:
        """A mark within numbers separates only where nothing else does."""
        marks = self._options.decimal, self._options.thousands
        widths = {each: self._read(sep=each, nrows=1).shape[1] for each in _SEPARATORS}
        found = [each for each in _SEPARATORS if widths[each] > 1]
        if found:
            return max(found, key=lambda each: (each not in marks, widths[each]))
        # One column, or a title. Below a title some separator finds more, and the read fails.
        for each in _SEPARATORS:
            if each not in marks:
                self._read(sep=each, nrows=3)
        return _SEPARATORS[0]

    def _refuse_stray_quotes(self, widths: range, n_rows: int) -> None:
        def rows() -> Iterator[CsvRecord]:
            return filterfalse(self._is_blank, self._records())

        first, step = 0 if self._options.no_header else 1, 1 + n_rows // _SAMPLE_ROWS
        sample = islice(rows(), first, None, step)
        pattern = RowPattern(sample, self._sep, widths, self._options.missing_words)
        for number, record in enumerate(rows()):
            if pattern.has_swallowed_rows(record, is_first=number == 0):
                raise ValueError(
                    f"the quote in line {record.start:,} makes one row of the lines up to line "
                    f"{record.start + len(record.lines) - 1:,}, which look like several; mend "
                    "it, or use --no-quotes if quotes are ordinary characters in this file, or "
                    "--quotes if that is one cell"
                )

    def _warn_of_short_lines(self, width: int) -> None:
        """pandas pads them, and leaves no trace. A field lost midway shifts all that follow it."""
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
        """Only those between rows, since the others move no row from its place."""
        is_row = bytes(not self._is_blank(record) for record in self._records())
        return is_row.strip(b"\0").count(0)

    def _is_blank(self, record: CsvRecord) -> bool:
        return len(record.fields) <= 1 and not record.lines[0].strip(" \t")

    def _records(self) -> Iterator[CsvRecord]:
        """Those below the skipped lines."""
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
        """In chunks. Each is read as one field, so that pandas unpacks and decodes the file."""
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
            chunksize=_LINES_PER_CHUNK,
        ) as chunks:
            for chunk in chunks:
                yield chunk["line"].tolist()
