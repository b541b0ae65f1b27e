"""The time, the groups and the offset of each row, which may be given as the names of columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ternplug.data.dates import holds_dates
from ternplug.data.lazy import is_lazy
from ternplug.data.sources import as_series, column_names, values_of
from ternplug.errors import warn
from ternplug.host import FitCall, Problem, RawRows

GIVEN_TWICE = "offset is given twice: also as a baseline or a base margin"
_OFFSET_ADVICE = (
    "name a column of X and of the eval sets as offset=, or use the host's way "
    "(a Pool's baseline, base_margin_eval_set)"
)


@dataclass(frozen=True, eq=False)
class Roles:
    """The time, groups and offset. Each is None, an array of the rows, or the name of a column."""

    time: Any = None
    groups: Any = None
    offset: Any = None

    def set_aside(self, X: Any) -> tuple[str, ...]:
        """Return the named columns that are no features. Dates still give their parts."""

        def gives_parts(values: Any) -> bool:
            return values.dtype.kind in "Mm" if is_lazy(values) else holds_dates(as_series(values))

        return tuple(name for name in self.columns if not gives_parts(values_of(X, name)))

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns that were given as roles."""
        return tuple(
            each for each in (self.time, self.groups, self.offset) if isinstance(each, str)
        )


def named_in(tables: Sequence[Any], role: Any) -> list[Any]:
    """Return the column that a role names from each table, or None where there is none."""
    if not isinstance(role, str):
        return []
    return [table[role] if role in column_names(table) else None for table in tables]


def with_offset(rows: RawRows, offset: Any) -> RawRows:
    """Return the rows with any offset as their baseline, which they must not have already."""
    if offset is not None and rows.baseline is not None:
        raise ValueError(GIVEN_TWICE)
    return rows if offset is None else replace(rows, baseline=offset)


def check_fit_offsets(problem: Problem, stops_early: bool) -> None:
    """Warn if only some sets of rows have an offset, or raise if the fit would stop wrongly."""
    has_offset = problem.train.baseline is not None
    if not has_offset and problem.start is not None and problem.start.has_offset:
        warn("the model to continue was trained on an offset, which is taken as 0 for these rows")
    others = [n for n, rows in enumerate(problem.evals) if (rows.baseline is None) == has_offset]
    if not others:
        return
    sets = f"eval_set {', '.join(map(str, others))}"
    having, lacking = ("the training rows", sets) if has_offset else (sets, "the training rows")
    mismatch = f"there is an offset (baseline, base_margin) for {having} but not for {lacking}"
    if stops_early and not problem.needs_parity:
        raise ValueError(f"{mismatch}, so the fit would stop at the wrong stage; {_OFFSET_ADVICE}")
    warn(f"{mismatch}, where it is taken as 0; {_OFFSET_ADVICE}")


def check_roles(call: FitCall, others: str) -> None:
    """Raise unless all the sets of rows can be scored alike, as to their queries and offsets.

    `others` is the user's term for the eval sets.
    """
    needs = "a ranker needs each row's query"
    if call.task == "ranking" and call.train.queries is None and call.train.groups is None:
        raise ValueError(f"{needs}: give groups=, or X as the host's own container")
    if call.task == "ranking" and any(rows.queries is None for rows in call.evals):
        raise ValueError(f"{needs}, in {others} too: {_advice('groups', others)}")
    if len({rows.baseline is None for rows in (call.train, *call.evals)}) > 1:
        raise ValueError(
            f"give an offset for both X and {others}, or for neither: {_advice('offset', others)}"
        )


def _advice(role: str, others: str) -> str:
    return f"{role}= may name a column of both, or {others} may be the host's own container"
