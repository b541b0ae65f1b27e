"""Reading a file as the model's training file was read, unless the user or the file says otherwise.

A new file may come from another source. Then `1.250` must not become 1250 in silence, nor `ü` `Ã¼`.
"""

import shlex
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from pandas.api.types import infer_dtype

from ternplug.cli.columns import Cells
from ternplug.cli.delimited import NO_SEPARATOR
from ternplug.cli.options import DateOrder, FileOptions
from ternplug.cli.sheets import Sheet, is_workbook
from ternplug.cli.tuning import ENCODING_CHECK_CELLS, MAX_QUOTED_CHARACTERS
from ternplug.data.columns import some_of
from ternplug.data.notation import Notation

# A number with a point or a comma has the first of these forms that it matches. An unclear mark
# could be either a decimal mark or a thousands mark.
_FORMS = {
    "unclear point": r"[+−-]?[1-9]\d{0,2}\.\d{3}",
    "unclear comma": r"[+−-]?[1-9]\d{0,2},\d{3}",
    "decimal point": r"[+−-]?(\d+\.\d*|\.\d+)([eE][+-]?\d+)?",
    "other": r"[+−-]?[\d.,' ]*\d([eE][+-]?\d+)?",
}
_TEXT_TYPES = ("string", "categorical")


def with_remembered(given: FileOptions, trained: Notation) -> FileOptions:
    """Fill in the options that the user did not give from the notation of the training file.

    The decimal and thousands marks go together: if the user changes one, the other is not kept
    either.
    """
    options = replace(given, encoding=given.encoding or trained.encoding)
    if given.decimal in (None, trained.decimal) and given.thousands in (None, trained.thousands):
        return replace(options, decimal=trained.decimal, thousands=trained.thousands)
    return options


def refuse_garbled_text(sheet: Sheet) -> None:
    """Raise an error if the sheet seems to be UTF-8 that was read in the model's encoding.

    An encoding such as cp1252 decodes any file without an error, so the text itself must be
    checked.
    """
    encoding = sheet.notation.encoding
    if sheet.separator is None or encoding == Notation.encoding:
        return
    columns = [sheet.cells.columns.to_series(), *(cells for _, cells in sheet.cells.items())]
    samples = (
        cells[cells.str.contains(r"[^\x00-\x7f]")][:ENCODING_CHECK_CELLS] for cells in columns
    )
    text = "\n".join(cell for sample in samples for cell in sample)
    as_utf8 = text.encode(encoding).decode("utf-8-sig", errors="replace")
    if as_utf8 != text and "\N{REPLACEMENT CHARACTER}" not in as_utf8 and "\0" not in as_utf8:
        raise ValueError(
            f"the model was trained on {encoding} text, but read so, {sheet.path} has "
            f"{text.splitlines()[0][:MAX_QUOTED_CHARACTERS]!r}; give its --encoding, such as utf-8"
        )


def with_checked_marks(
    sheet: Sheet, names: Iterable[str], given: FileOptions, trained: Notation
) -> Sheet:
    """Return the sheet with the marks that its numbers have. Raise an error rather than guess.

    `names` are the columns of numbers. Marks that the user gave are never doubted.
    """
    has_other_source = sheet.separator not in (trained.separator, NO_SEPARATOR)
    # Semicolons are the custom where the comma is the decimal mark.
    doubts_points = trained.thousands == "." or (has_other_source and sheet.separator == ";")
    if given.decimal or given.thousands or not (doubts_points or "," in _marks(trained)):
        return sheet
    counts, example = _count_forms(sheet, names)
    n_points, n_unclear = counts["decimal point"], counts["unclear point"]
    if trained.decimal != "." and counts.total() == n_points + n_unclear:
        # In a file from the same source, a few numbers like 1.25 among many like 1.250 are taken
        # for slips, which are refused later.
        is_proven = n_points > (0 if has_other_source else n_unclear)
        if is_proven or (has_other_source and not doubts_points):
            return replace(sheet, options=replace(sheet.options, decimal=None, thousands=None))
    n_unclear = n_unclear * doubts_points + counts["unclear comma"]
    if not 0 < n_unclear == counts.total():
        return sheet
    if has_other_source:
        raise ValueError(
            f"in {sheet.path}, {example} may have a decimal mark or one between thousands, and no "
            f"other number tells which; {_ways_to_read(counts)}"
        )
    options = zip(("--decimal", "--thousands"), _marks(trained), strict=True)
    flags = " ".join(f"{option} {shlex.quote(mark)}" for option, mark in options if mark)
    return replace(sheet, notes=(*sheet.notes, f"Read {example} with {flags}, as in training."))


def _marks(notation: Notation) -> tuple[str, str | None]:
    return notation.decimal, notation.thousands


def _ways_to_read(counts: Counter[str]) -> str:
    mark, other = ".," if counts["unclear point"] else ",."
    return f"use either --decimal {mark} or --decimal {other} --thousands {mark}"


def _count_forms(sheet: Sheet, names: Iterable[str]) -> tuple[Counter[str], str]:
    """Count the numbers of each form, and return the counts with an example of an unclear one."""
    counts: Counter[str] = Counter()
    example = ""
    for name in names:
        if name not in sheet.cells or infer_dtype(sheet.cells[name]) not in _TEXT_TYPES:
            continue
        cells = sheet.cells[name].dropna().astype("string").str.strip()
        cells = cells[cells.str.contains("[.,]") & ~cells.isin(sheet.options.missing_words)]
        if is_workbook(sheet.path):  # Its numeric cells were given the decimal mark on reading.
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


def with_date_order(sheet: Sheet, columns: Iterable[Cells], remembered: str | None = None) -> Sheet:
    """Return the sheet with the order in which its dates have day and month, if that matters.

    What the user gave comes first, then what these columns prove, and then the model's order.
    """
    if sheet.options.date_order:
        return sheet
    texts = {cells.name: found for cells in columns if (found := cells.date_texts())}
    orders = {name: own for name, found in texts.items() if (own := found.possible_orders())}
    if not orders:
        return sheet
    common = [order for order in DateOrder if all(order in own for own in orders.values())]
    if not common:
        raise ValueError(
            f"the dates of {some_of(list(orders))} have day and month in different orders; save "
            "them all in one, such as 2024-12-31"
        )
    name, notes = next(iter(orders)), sheet.notes
    example = f"{texts[name].example()!r} in column {name!r}"
    if len(common) > 1 and remembered in common:
        common = [DateOrder(remembered)]
        notes = (*notes, f"Read {example} with --date-order {remembered}, as in training.")
    if len(common) > 1:
        raise ValueError(
            f"in {sheet.path}, day and month cannot be told apart in dates such as {example}; use "
            + " or ".join(f"--date-order {order}" for order in common)
        )
    return replace(sheet, options=replace(sheet.options, date_order=common[0]), notes=notes)
