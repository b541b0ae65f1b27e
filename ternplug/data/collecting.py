"""Bringing a call's Dask collections into memory, with each value beside its own row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ternplug.data.alignment import Order, Origin, aligned, index_of
from ternplug.data.lazy import find_lazy, replace_lazy, with_polars_collected


def collected(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments with each lazy collection replaced by its rows in memory.

    Arguments that have a value for each row are put in the order of their table. That table is
    `arguments["X"]`, except in a pair `(X, y)`, and in a list for the eval sets, such as
    `eval_qid`. Further arguments may be in a dict under "named" and a tuple under "positional".
    """
    arguments = with_polars_collected(arguments)
    if not (collections := find_lazy(arguments)):
        return arguments
    from ternplug.data import computing, lineage

    results = computing.compute(collections)
    in_turn = iter(results)
    rows = replace_lazy(arguments, lambda _: next(in_turn))
    origins = {
        id(result): lineage.origin_of(collection, result.shape[0])
        for collection, result in zip(collections, results, strict=True)
    }
    return _Aligner(origins).arguments(rows, rows["X"])


def eval_tables(eval_set: Any) -> list[Any]:
    """Return the X of each pair in an `eval_set`, with None for a host's own container."""
    eval_sets = eval_set if _is_listed(eval_set) and not _is_pair(eval_set) else [eval_set]
    return [each[0] if _is_pair(each) else None for each in eval_sets]


@dataclass(frozen=True)
class _Aligner:
    """A walk over a call's arguments that puts each one's values in the order of its table.

    `origins` has an entry for each result that came from Dask, under the result's `id`.
    """

    origins: Mapping[int, Origin]

    def arguments(self, named: Mapping[str, Any], X: Any) -> dict[str, Any]:
        tables = eval_tables(named.get("eval_set"))
        found = {}
        for name, value in named.items():
            is_for_evals = "eval" in name and name != "eval_set" and _is_listed(value)
            if is_for_evals and len(value) == len(tables):
                pairs = zip(value, tables, strict=True)
                found[name] = [self._values(each, table, name) for each, table in pairs]
            else:
                found[name] = self._argument(value, X, name)
        return found

    def _argument(self, value: Any, X: Any, name: str) -> Any:
        if name == "named":
            return self.arguments(value, X)
        if name == "positional":
            return tuple(self._argument(each, X, "an argument") for each in value)
        if _is_pair(value):
            return type(value)([value[0], self._values(value[1], value[0], f"the y of {name}")])
        if _is_listed(value) and any(map(_is_pair, value)):
            return type(value)(self._argument(each, X, name) for each in value)
        return self._values(value, X, name)

    def _values(self, values: Any, X: Any, name: str) -> Any:
        """Return the values in the order of X. If neither came from Dask, they go by position."""
        if not (_is_table(X) and self.origins.keys() & {id(values), id(X)}):
            return values
        rows = Order(index_of(X), self.origins.get(id(X), Origin()))
        return aligned(values, rows, X.shape[0], name, self.origins.get(id(values), Origin()))


def _is_table(value: Any) -> bool:
    return len(getattr(value, "shape", ())) == 2


def _is_listed(value: Any) -> bool:
    return isinstance(value, list | tuple)


def _is_pair(value: Any) -> bool:
    """Return whether the value is a pair `(X, y)`, and not two sets of rows."""
    return _is_listed(value) and len(value) == 2 and _is_table(value[0]) and not _is_pair(value[1])
