"""Deciding whether a file's dates have the day or the month first."""

from collections.abc import Iterable
from dataclasses import replace

from ternplug.cli.columns import Cells
from ternplug.cli.options import DateOrder
from ternplug.cli.sheets import Sheet
from ternplug.data.columns import some_of


def with_date_order(sheet: Sheet, columns: Iterable[Cells]) -> Sheet:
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
    name, remembered = next(iter(orders)), sheet.trained.date_order if sheet.trained else None
    example = f"{texts[name].example()!r} in column {name!r}"
    if len(common) > 1 and remembered in common:
        common = [DateOrder(remembered)]
        sheet.notes.append(f"Read {example} with --date-order {remembered}, as in training.")
    if len(common) > 1:
        raise ValueError(
            f"in {sheet.path}, day and month cannot be told apart in dates such as {example}; use "
            + " or ".join(f"--date-order {order}" for order in common)
        )
    return replace(sheet, options=replace(sheet.options, date_order=common[0]))
