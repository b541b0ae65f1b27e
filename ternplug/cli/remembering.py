"""Reading a file as the model's training file was read, unless the user or the file says otherwise.

A new file may come from another source. Then `1.250` must not become 1250 in silence, nor `ü` `Ã¼`.
"""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from pandas.api.types import infer_dtype

from ternplug.cli.delimited import NO_SEPARATOR
from ternplug.cli.options import FileOptions
from ternplug.cli.sheets import Sheet, is_workbook
from ternplug.data.notation import Notation

# A number with a point or a comma is of the first of these forms that it matches.
_FORMS = {
    "unclear point": r"[+−-]?[1-9]\d{0,2}\.\d{3}",
    "unclear comma": r"[+−-]?[1-9]\d{0,2},\d{3}",
    "decimal point": r"[+−-]?(\d+\.\d*|\.\d+)([eE][+-]?\d+)?",
    "other": r"[+−-]?[\d.,' ]*\d([eE][+-]?\d+)?",
}
_TEXT = ("string", "categorical")
_CELLS_PER_COLUMN = 100


def with_remembered(told: FileOptions, trained: Notation) -> FileOptions:
    """The marks go together: if the user changes one, the other is not kept either."""
    options = replace(told, encoding=told.encoding or trained.encoding)
    if told.decimal in (None, trained.decimal) and told.thousands in (None, trained.thousands):
        return replace(options, decimal=trained.decimal, thousands=trained.thousands)
    return options


def refuse_garbled_text(sheet: Sheet) -> None:
    """An encoding such as cp1252 takes any file without an error, even one that is UTF-8."""
    encoding = sheet.notation.encoding
    if sheet.separator is None or encoding == Notation.encoding:
        return
    columns = [sheet.cells.columns.to_series(), *(cells for _, cells in sheet.cells.items())]
    samples = (cells[cells.str.contains(r"[^\x00-\x7f]")][:_CELLS_PER_COLUMN] for cells in columns)
    text = "\n".join(cell for sample in samples for cell in sample)
    meant = text.encode(encoding).decode("utf-8-sig", errors="replace")
    if meant != text and "\N{REPLACEMENT CHARACTER}" not in meant and "\0" not in meant:
        raise ValueError(
            f"the model was trained on {encoding} text, but read so, {sheet.path} has "
            f"{text.splitlines()[0][:40]!r}; give its --encoding, such as utf-8"
        )


def with_checked_marks(
    sheet: Sheet, names: Iterable[str], told: FileOptions, trained: Notation
) -> Sheet:
    """The sheet with the marks that its numbers have, or an error if that would be a guess.

    `names` are the columns of numbers. Marks that the user gave are never doubted.
    """
    is_foreign = sheet.separator not in (trained.separator, NO_SEPARATOR)
    # Semicolons are the custom where the comma is the decimal mark.
    doubts_points = trained.thousands == "." or (is_foreign and sheet.separator == ";")
    if told.decimal or told.thousands or not (doubts_points or "," in _marks(trained)):
        return sheet
    counts, example = _count_forms(sheet, names)
    n_points, n_unclear = counts["decimal point"], counts["unclear point"]
    if trained.decimal != "." and counts.total() == n_points + n_unclear:
        # From the same source, a few like 1.25 among many like 1.250 are slips, and get refused.
        is_proven = n_points > (0 if is_foreign else n_unclear)
        if is_proven or (is_foreign and not doubts_points):
            return replace(sheet, options=replace(sheet.options, decimal=None, thousands=None))
    n_unclear = n_unclear * doubts_points + counts["unclear comma"]
    if not 0 < n_unclear == counts.total():
        return sheet
    if is_foreign:
        raise ValueError(
            f"in {sheet.path}, {example} may have a decimal mark or one between thousands, and no "
            f"other number tells which; {_ways_to_read(counts)}"
        )
    options = zip(("--decimal", "--thousands"), _marks(trained), strict=True)
    given = " ".join(f"{option} {shlex.quote(mark)}" for option, mark in options if mark)
    return replace(sheet, notes=(*sheet.notes, f"Read {example} with {given}, as in training."))


def _marks(notation: Notation) -> tuple[str, str | None]:
    return notation.decimal, notation.thousands


def _ways_to_read(counts: Counter[str]) -> str:
    mark, other = ".," if counts["unclear point"] else ",."
    return f"use either --decimal {mark} or --decimal {other} --thousands {mark}"


def _count_forms(sheet: Sheet, names: Iterable[str]) -> tuple[Counter[str], str]:
    """How many numbers are of each form, and an unclear one with its column."""
    counts: Counter[str] = Counter()
    example = ""
    for name in names:
        if name not in sheet.cells or infer_dtype(sheet.cells[name]) not in _TEXT:
            continue
        cells = sheet.cells[name].dropna().astype("string").str.strip()
        cells = cells[cells.str.contains("[.,]") & ~cells.isin(sheet.options.missing_words)]
        if is_workbook(sheet.path):  # its own numbers were given the decimal mark on reading
            is_own = cells.str.contains(sheet.notation.decimal, regex=False)
            counts["other"] += int(is_own.sum())
            cells = cells[~is_own]
        for form, pattern in _FORMS.items():
            is_of_form = cells.str.fullmatch(pattern)
            counts[form] += int(is_of_form.sum())
            if form.startswith("unclear") and is_of_form.any():
                example = example or f"{cells[is_of_form].iloc[0]!r} in column {name!r}"
            cells = cells[~is_of_form]
    return counts, example
