"""Moving a term's cuts to round numbers, where that costs next to nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug.model.bands import NumberBands
from ternplug.model.cuts import round_numbers_near
from ternplug.model.terms import Term


class RowAims(NamedTuple):
    """Rows, with the effect that would suit each best and the mass of its error."""

    table: Table
    aims: Floats
    hessians: Floats


def with_round_cuts(
    term: Term, dimension: int, rows: RowAims, tolerance: float, min_rows: int
) -> Term:
    """Return the term with each cut of one axis at the roundest number that costs little."""
    axis = term.axes[dimension]
    if not isinstance(axis, NumberBands):
        return term
    values, cuts = rows.table.numbers(axis.column), axis.cuts.copy()
    bands = [each.of(rows.table) for each in term.axes]
    is_counted = (rows.hessians > 0) & (axis.presence.branches(rows.table) > 0)
    for number in range(len(cuts)):
        low, high = replace(axis, cuts=cuts).bounds(number)[0], axis.bounds(number + 1)[1]
        near = np.flatnonzero(is_counted & (values > low) & (values <= high))
        near = near[np.argsort(values[near], kind="stable")]
        own = [each[near] for each in bands]
        errors = []
        for band in (number, number + 1):
            own[dimension] = np.full(len(near), band)
            errors.append(rows.hessians[near] * (rows.aims[near] - term.effects[tuple(own)]) ** 2)
        # The cost of a cut follows from the number of rows that lie below it.
        costs = np.append(0, (errors[0] - errors[1]).cumsum())
        present = values[near].searchsorted(cuts[number], "right")
        options = round_numbers_near(cuts[number : number + 1].astype(float))[:, 0]
        below = values[near].searchsorted(options, "right")
        # The cells of a pair are not counted here, so its rows must stay where they are.
        has_rows = np.minimum(below, len(near) - below) >= min_rows
        may_move = has_rows & (costs[below] <= costs[present] + tolerance) & (len(term.axes) == 1)
        is_fit = (low < options) & (options < high) & (may_move | (below == present))
        cuts[number] = np.append(options[is_fit], cuts[number])[0]
    axes = *term.axes[:dimension], replace(axis, cuts=cuts), *term.axes[dimension + 1 :]
    return replace(term, axes=axes)
