"""Cuts between the values of a number, at the roundest place that gives the same bands."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ternplug.arrays import Floats, Numbers
from ternplug.data.table import Table
from ternplug.model.bands import NumberBands
from ternplug.model.terms import Term

_LARGEST = float(np.finfo(np.float32).max)


def quantile_cuts(values: Numbers, n_bands: int) -> Numbers:
    """Return cuts that part all distinct values or, if there are too many, their quantiles."""
    values = np.sort(values[np.isfinite(values)])
    distinct = np.unique(values)
    below = distinct[:-1]
    if len(distinct) > n_bands:
        at_quantiles = values[len(values) * np.arange(1, n_bands) // n_bands]
        # A common value, such as 0, is parted from its neighbours on both sides.
        common = at_quantiles[1:][np.diff(at_quantiles) == 0]
        before_common = distinct[(distinct.searchsorted(common) - 1).clip(min=0)]
        below = np.intersect1d(below, np.append(at_quantiles, before_common))
    return roundest(below, distinct[distinct.searchsorted(below, "right")])


def roundest(low: Numbers, high: Numbers) -> Numbers:
    """Return the number with the fewest digits in each range `[low, high)`."""
    found, is_open = low.copy(), np.ones(len(low), np.bool_)
    for candidates in round_numbers_near((low.astype(np.float64) + high) / 2):
        fits = is_open & (low <= candidates) & (candidates < high)
        found[fits], is_open[fits] = candidates[fits], False
    return found


def round_numbers_near(values: Floats) -> Iterator[Numbers]:
    """Yield the round numbers on either side of each value, the roundest first."""
    yield np.zeros(len(values), np.float32)
    magnitudes = 10.0 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-30)))
    for digits, factor in product(range(7), (5, 1)):
        step = magnitudes * factor / 10.0**digits
        nearer = np.round(values / step)
        for multiple in (nearer, nearer + np.sign(values / step - nearer)):
            yield (multiple * step).clip(-_LARGEST, _LARGEST).astype(np.float32) + np.float32(0)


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
        options = np.concatenate(list(round_numbers_near(cuts[number : number + 1].astype(float))))
        below = values[near].searchsorted(options, "right")
        # The cells of a pair are not counted here, so its rows must stay where they are.
        has_rows = np.minimum(below, len(near) - below) >= min_rows
        may_move = has_rows & (costs[below] <= costs[present] + tolerance) & (len(term.axes) == 1)
        is_fit = (low < options) & (options < high) & (may_move | (below == present))
        cuts[number] = np.append(options[is_fit], cuts[number])[0]
    axes = *term.axes[:dimension], replace(axis, cuts=cuts), *term.axes[dimension + 1 :]
    return replace(term, axes=axes)
