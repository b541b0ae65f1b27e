"""Deciding which decimal mark a column has, and whether its unit is still that of training.

A new file may come from another source. Then `1.250` must not become 1250 in silence.
"""

import shlex
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ternplug.arrays import Floats
from ternplug.cli.delimited import NO_SEPARATOR
from ternplug.cli.numbers import NumberTexts
from ternplug.cli.sheets import Sheet
from ternplug.cli.tuning import PERCENT_MAX_RATIO
from ternplug.data.notation import NumberFormat

# Where these currencies are used, the decimal mark is a point.
_POINT_CURRENCIES = {"$", "US$", "£", "¥", "₹", "USD", "GBP"}


def decimal_of(sheet: Sheet, name: str, texts: NumberTexts, labels: pa.Array) -> str:
    """Return a column's decimal mark, or raise an error that names the option to give.

    What the user gave comes first, then what the column proves, then what the file's other columns
    do, and then how the column was in training.
    """
    if given := sheet.options.given_decimal:
        return given
    if name in sheet.with_stored_numbers:
        return "."
    proven = max(".,", key=lambda mark: texts.proofs[mark].sum())
    n_proofs, n_unclear = texts.proofs[proven].sum(), texts.is_unclear.sum()
    remembered, has_same_source = _remembered(sheet, name)
    # A few numbers like 1.25 among many like 1.250 may be slips in a file like that of training.
    is_doubted = has_same_source and remembered != proven and n_proofs <= n_unclear
    if not n_unclear or (n_proofs and not is_doubted):
        return proven
    example = labels[int(texts.is_unclear.argmax())].as_py()
    mark, other = ".," if "." in example else ",."
    if not n_proofs:
        of_file = sheet.proven_marks | ({"."} if _POINT_CURRENCIES & set(texts.units) else set())
        found = (
            next(iter(of_file)) if len(of_file) == 1 else remembered if has_same_source else None
        )
        # Semicolons are the custom where the comma is the decimal mark.
        is_usual = sheet.separator == "," or (mark == "." and sheet.separator != ";")
        if found is None and not of_file and remembered != "," and is_usual:
            found = "."
        if found is not None:
            if (found, mark) != (".", "."):
                why = ", as in training" if has_same_source and not of_file else ""
                sheet.notes.append(
                    f"Read {example!r} in column {name!r} with --decimal {found}{why}."
                )
            return found
    raise ValueError(
        f"in {sheet.path}, {example!r} in column {name!r} may have a decimal mark or one between "
        f"thousands, and no other number tells which; use either --decimal {mark} or --decimal "
        f"{other} --thousands {mark}"
    )


def checked_format(
    sheet: Sheet, name: str, decimal: str, units: Iterable[str], values: Floats
) -> NumberFormat:
    """Return how a column is written. Raise an error if it cannot be compared with training.

    `units` are those of its numbers that are not 0.
    """
    found = set(units)
    # An amount without its sign is still an amount, but a share may be in percent or not.
    if len(found - {""}) > 1 or found == {"", "%"}:
        shown = " and ".join(unit or "plain numbers" for unit in sorted(found))
        raise ValueError(
            f"column {name!r} mixes {shown}; write all in one unit, or use --cat "
            f"{shlex.quote(name)}"
        )
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    now = NumberFormat(
        name, decimal, max(found, default=""), float(np.median(sizes)) if len(sizes) else 0.0
    )
    before = sheet.trained_format(name)
    if before is None or before.unit == now.unit or not (now.size and before.size):
        return now
    if before.unit and now.unit:
        raise ValueError(f"column {name!r} is in {now.unit}, but was in {before.unit} in training")
    ratio = now.size / before.size
    if (before.unit == "%" and ratio > PERCENT_MAX_RATIO) or (
        now.unit == "%" and ratio < 1 / PERCENT_MAX_RATIO
    ):
        had = "had" if before.unit else "had no"
        raise ValueError(
            f"column {name!r} {had} percent signs in training, and now seems to be on another "
            "scale: "
            f"about {now.size:.3g} against {before.size:.3g}. Write it as it was then"
        )
    return now


def _remembered(sheet: Sheet, name: str) -> tuple[str | None, bool]:
    """Return the column's decimal mark in training, and whether this file is like that one."""
    if sheet.trained is None:
        return None, False
    before, trained = sheet.trained_format(name), sheet.trained
    is_alike = trained.separator is not None and sheet.separator in (
        trained.separator,
        NO_SEPARATOR,
    )
    return before.decimal if before else trained.decimal, is_alike
