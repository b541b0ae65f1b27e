"""Offsets: what a user adds to each row's margin, in training and again at scoring."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ternplug.arrays import Floats
from ternplug.data.sources import column_names
from ternplug.data.targets import check_baseline, read_baseline
from ternplug.errors import warn
from ternplug.host import FitCall, Problem, RawRows, load_host
from ternplug.model.ensemble import Ensemble

GIVEN_TWICE = "offset is given twice: also as a baseline or a base margin"
_WAYS = (
    "name a column of X and of the eval sets as offset=, or use the host's way "
    "(a Pool's baseline, base_margin_eval_set)"
)


def remembered_column(ensemble: Ensemble, X: Any) -> str | None:
    """Return the name of the column that the model took its offset from, if X has it too."""
    name = ensemble.offset_column
    return name if name is not None and name in column_names(X) else None


def eval_offsets(eval_set: Any, offset: Any) -> list[Any]:
    """Return the column that `offset` names from each table in `eval_set` that has it."""

    def tables(value: Any) -> Iterator[Any]:
        if offset in column_names(value):
            yield value
        elif isinstance(value, list | tuple):
            for item in value:
                yield from tables(item)

    return [table[offset] for table in tables(eval_set)] if isinstance(offset, str) else []


def with_offsets(call: FitCall, offset: Any, of_evals: list[Any], column: str | None) -> FitCall:
    """Return the call with these offsets, and without their `column` as a feature."""
    if offset is None:
        return call
    evals = call.evals
    if len(of_evals) == len(evals):
        evals = tuple(map(with_offset, evals, of_evals))
    start = call.start
    if start is not None and start.has_offset is False:
        start = start.with_bias_in_trees()  # It was trained with its bias, which must stay.
    ignored = call.ignored if column is None else (*call.ignored, column)
    train = with_offset(call.train, offset)
    return replace(call, train=train, evals=evals, start=start, ignored=ignored)


def with_offset(rows: RawRows, offset: Any) -> RawRows:
    if offset is not None and rows.baseline is not None:
        raise ValueError(GIVEN_TWICE)
    return rows if offset is None else replace(rows, baseline=offset)


def check_fit_offsets(problem: Problem, stops_early: bool) -> None:
    """Refuse to stop on rows that are scored otherwise than the training rows are."""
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
        raise ValueError(f"{mismatch}, so the fit would stop at the wrong stage; {_WAYS}")
    warn(f"{mismatch}, where it is taken as 0; {_WAYS}")


def added_at_scoring(ensemble: Ensemble, offset: Any, n_rows: int) -> Floats:
    """Return what an offset adds to the model's margins, as `(rows, outputs)`.

    A host whose offset replaces the bias keeps an unused bias in the model, so that is taken out.
    """
    added = read_offset(ensemble, offset, n_rows)
    has_unused_bias = (
        ensemble.has_offset is not False and load_host(ensemble.host).offset_replaces_bias
    )
    return added - ensemble.bias if has_unused_bias else added


def read_offset(ensemble: Ensemble, offset: Any, n_rows: int) -> Floats:
    """Return it checked, as `(rows, outputs)`."""
    values = read_baseline(offset, n_rows)
    assert values is not None
    check_baseline(values, ensemble.n_outputs)
    return values.T


def warn_of_lacking_offset(ensemble: Ensemble, cure: str = "give it as offset=") -> None:
    """Without one, a prediction is still right as a rate, so this is no error."""
    if ensemble.has_offset:
        warn(f"the model was trained on an offset, which is taken as 0 for these rows; {cure}")
