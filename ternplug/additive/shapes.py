"""The shapes that users ask of a column's effect, and making effects keep to them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import isotonic_regression

from ternplug.arrays import Floats
from ternplug.boosting.options import Shape
from ternplug.data.names import listed_positions
from ternplug.data.table import Categories, Table
from ternplug.model.terms import Term
from ternplug.plan import TrainingPlan

_OF_SIGN: dict[int, Shape] = {1: "rising", -1: "falling"}


def read_shapes(given: Mapping[Any, Shape], plan: TrainingPlan, table: Table) -> dict[int, Shape]:
    """Return the shapes by the columns' positions, with the host's monotone constraints."""
    shapes = {column: _OF_SIGN[sign] for column, sign in plan.tree.monotone.items() if sign}
    names = [column.name for column in table.schema.inputs]
    for name, shape in given.items():
        (number,) = listed_positions([name], names, "shapes")
        column = table.schema.input_numbers.index(number)
        values = table.columns[column]
        if isinstance(values, Categories) and not values.is_ordered:
            raise ValueError(f"shapes names {name!r}, whose categories have no order")
        if shapes.setdefault(column, shape) != shape:
            raise ValueError(f"shapes makes {name!r} {shape}, but its monotone constraint differs")
    return shapes


def with_monotone_shapes(plan: TrainingPlan, shapes: Mapping[int, Shape]) -> TrainingPlan:
    """Return the plan with a constraint for each shape. One with a turning point has the sign 0."""
    signs = {at: {"rising": 1, "falling": -1}.get(shape, 0) for at, shape in shapes.items()}
    return replace(plan, tree=replace(plan.tree, monotone=signs))


def shaped(term: Term, masses: Floats, shapes: Mapping[int, Shape]) -> Term:
    """Return the nearest term that has its column's shape. Heavy bands move least."""
    axis = term.axes[0]
    if (shape := shapes.get(axis.column)) is None:
        return term
    effects, ordered = term.effects.copy(), slice(axis.n_ordered)
    masses = np.maximum(masses[ordered], 1e-9 * masses.mean() or 1.0)
    sign = -1 if shape in ("falling", "peak") else 1
    values = sign * effects[ordered]
    turns = range(len(values)) if shape in ("valley", "peak") else [0]
    fits = (_falling_then_rising(values, masses, turn) for turn in turns)
    effects[ordered] = sign * min(fits, key=lambda fit: masses @ (fit - values) ** 2)
    return replace(term, effects=effects)


def _falling_then_rising(values: Floats, masses: Floats, turn: int) -> Floats:
    sides = (slice(turn), False), (slice(turn, None), True)
    return np.concatenate(
        [
            isotonic_regression(values[side], weights=masses[side], increasing=rises).x
            for side, rises in sides
            if len(values[side])
        ]
    )
