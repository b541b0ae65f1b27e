"""Finding the steps in the making of a Dask collection that have changed the order of its rows."""

from collections.abc import Iterator
from typing import Any

from dask.base import tokenize

from ternplug.data.alignment import SORTED_BY_INDEX, Move, Origin
from ternplug.data.lazy import is_dask_array

# Each key is the name of Dask's class for a step, which is not public. Each value is the name by
# which users know that step.
_MOVING_STEPS = {
    "Merge": "merge",
    "SortValues": "sort_values",
    "SetIndex": "set_index",
    "ShuffleBase": "shuffle",
    "DropDuplicates": "drop_duplicates",
    "Sample": "sample",
    "GroupByApply": "groupby",
}


def origin_of(collection: Any, n_rows: int) -> Origin:
    """Return the steps that have moved a collection's rows, as far as they can be traced.

    An array made from a frame keeps no trace of its making, and nor does a persisted frame.
    """
    if is_dask_array(collection):
        is_from_memory = any(str(name).startswith("array-") for name in collection.dask.layers)
        return Origin(is_lazy=True, moves=frozenset() if is_from_memory else None)
    steps = list(_steps(collection.expr))
    moves = frozenset(filter(None, (_move_of(step, n_rows) for step in steps)))
    is_hidden = not moves and any(_is_a(step, "FromGraph") for step in steps)
    return Origin(is_lazy=True, moves=None if is_hidden else moves)


def _steps(last: Any) -> Iterator[Any]:
    """Yield each step that the rows went through, but none that only made a value to look up."""
    pending = [last]
    seen = set()
    while pending:
        step = pending.pop()
        token = tokenize(step)
        if token not in seen and step.ndim > 0:
            seen.add(token)
            yield step
            is_lookup = _is_lookup(step) or _is_a(step, "Map") or _is_a(step, "Isin")
            pending += step.dependencies()[: 1 if is_lookup else None]


def _move_of(step: Any, n_rows: int) -> Move | None:
    """Return the move that a step makes, or None if it leaves the rows in their order."""
    if _is_a(step, "FromPandas"):
        index = step.operand("frame").index
        # A shorter frame was only joined to these rows.
        is_moved = step.sort and len(index) >= n_rows and not index.is_monotonic_increasing
        return SORTED_BY_INDEX if is_moved else None
    if _is_a(step, "MaybeAlignPartitions"):  # Without divisions, it aligns by a shuffle.
        frames = [each for each in step.dependencies() if each.ndim > 0]
        is_moved = any(each.npartitions > 1 and not each.known_divisions for each in frames)
        return Move("alignment", tokenize(step)) if is_moved else None
    names = (name for kind, name in _MOVING_STEPS.items() if _is_a(step, kind))
    name = None if _is_lookup(step) else next(names, None)
    return None if name is None else Move(name, tokenize(step))


def _is_lookup(step: Any) -> bool:
    """Return whether the step is a merge that keeps the left frame's order, as pandas does."""
    if _is_a(step, "MergeAsof"):
        return True
    if not (_is_a(step, "Merge") and step.how in ("left", "inner", "leftsemi")):
        return False
    return step.right.npartitions == 1 or (step.merge_indexed_left and step.merge_indexed_right)


def _is_a(step: Any, kind: str) -> bool:
    return any(each.__name__ == kind for each in type(step).__mro__)
