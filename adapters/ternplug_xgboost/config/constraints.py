"""Monotone and interaction constraints, from each of XGBoost's spellings to column positions."""

import json
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from ternplug.data.schema import Schema
from ternplug.errors import warn
from ternplug.host import Problem

# This maps our name for a column to XGBoost's, where the two differ.
Names = Mapping[str, str]


def by_position(parameters: Mapping[str, Any], schema: Schema, names: Names) -> dict[str, Any]:
    """Return the constraints by column position, which XGBoost takes whatever the names are."""
    spelled: dict[str, Any] = {}
    if signs := monotone_signs(parameters.get("monotone_constraints"), schema, names):
        spelled["monotone_constraints"] = tuple(signs.get(c, 0) for c in range(len(schema.columns)))
    if groups := interaction_groups(parameters.get("interaction_constraints"), schema, names):
        spelled["interaction_constraints"] = json.dumps([sorted(group) for group in groups])
    return spelled


def monotone_signs(given: Any, schema: Schema, names: Names) -> dict[int, int]:
    """Return the sign of each constrained column, by position.

    `given` is text such as "(1,0,-1)", a sequence of signs, which may stop short, or a dict by
    column.
    """
    name = "monotone_constraints"
    given = _parsed(name, given)
    if not isinstance(given, Mapping):
        given = dict(enumerate(given))
    if bad := [sign for sign in given.values() if sign not in (-1, 0, 1)]:
        raise ValueError(f"{name} must hold -1, 0 and 1, not {bad[0]!r}")
    signs = {_position(name, column, schema, names): int(sign) for column, sign in given.items()}
    return {column: sign for column, sign in signs.items() if sign}


def ordered_signs(signs: Mapping[int, int], problem: Problem) -> dict[int, int]:
    """Return the signs of the columns that have an order, and warn of the other signs.

    XGBoost accepts a sign on any column, so those are no error.
    """
    columns = problem.train.table.schema.columns
    kept = {column: sign for column, sign in signs.items() if problem.can_constrain(column)}
    if unordered := [columns[column].name for column in signs if column not in kept]:
        warn(
            f"monotone_constraints is without effect on {', '.join(map(repr, unordered))}: "
            "categories have no order, unless their dtype has one and the mode is not 'reference'"
        )
    return kept


def interaction_groups(
    given: Any, schema: Schema, names: Names
) -> tuple[frozenset[int], ...] | None:
    """Return the groups of columns that may interact, or None if there is no constraint.

    `given` is text such as "[[0,1],[2]]", or lists of names or positions.
    """
    name = "interaction_constraints"
    groups = list(_parsed(name, given))
    if bad := [group for group in groups if isinstance(group, str | Integral)]:
        raise ValueError(f"{name} must be a list of lists of columns, and {bad[0]!r} is no list")
    listed = [{_position(name, column, schema, names) for column in group} for group in groups]
    # The parts of a date go with it.
    parts = [(at, source) for at, source in enumerate(schema.sources) if at != source]
    return tuple(frozenset(g | {at for at, source in parts if source in g}) for g in listed) or None


def _parsed(name: str, given: Any) -> Any:
    """Return the value of the constraint `name` as a collection, parsing it if it is text."""
    parsed = () if given is None else given
    if isinstance(given, str):
        listed = "".join(given.split()).replace("(", "[").replace(")", "]").replace(",]", "]")
        try:
            parsed = json.loads(listed or "[]")
        except ValueError:
            parsed = None
    if isinstance(parsed, Integral):
        return [parsed]
    if not isinstance(parsed, Iterable):
        raise ValueError(f"{name}={given!r} is not a list of numbers in brackets")
    return parsed


def _position(parameter: str, column: Any, schema: Schema, names: Names) -> int:
    """Return the position of a column that is given by position, by our name or by XGBoost's."""
    ours = [known.name for known in schema.columns]
    if isinstance(column, Integral) and 0 <= int(column) < len(ours):
        return int(column)
    # A tuple or a list names a column of a MultiIndex.
    wanted = str(tuple(column)) if isinstance(column, tuple | list) else column
    for spelling in (ours, [names.get(name, name) for name in ours]):
        if wanted in spelling:
            return spelling.index(wanted)
    raise ValueError(
        f"{parameter} refers to column {column!r}, which is not among the {len(ours)} of X"
    )
