"""The matrix of numbers that a graph's trees read, and the outcomes of conditions on it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ternplug.arrays import Keys
from ternplug.export.flat import FlatModel, factors_of
from ternplug.export.onnx.graph import Graph
from ternplug.model.conditions import Condition, Exceeds, IsIn


class FeatureTest(NamedTuple):
    """A condition as `row of the matrix > threshold`, with its outcome for NaN."""

    feature: int
    threshold: float
    if_missing: bool = False


class Features:
    """A matrix `(features, rows)` of the numbers, and what codes and combinations give."""

    def __init__(
        self, flat: FlatModel, graph: Graph, numbers: str | None, codes: str | None
    ) -> None:
        """`numbers` and `codes` have a row for each of `numeric_columns` and of `flat.codes`."""
        self._flat, self._graph = flat, graph
        self._feature_of: dict[Hashable, int] = {
            c: at for at, c in enumerate(numeric_columns(flat))
        }
        self.matrix = numbers or ""
        if codes is not None:
            self._add_single_columns(codes)
            self._add_combinations(codes)

    def comparison(self, condition: Condition) -> FeatureTest:
        if isinstance(condition, Exceeds):
            return FeatureTest(
                self._feature_of[condition.column], condition.threshold, condition.if_missing
            )
        if isinstance(condition, IsIn):
            return FeatureTest(self._feature_of[condition], 0.5)
        table, lookup, rank = self._flat.ranked[condition]
        return FeatureTest(self._feature_of[table, lookup], rank + 0.5)

    def outcomes(self, conditions: Sequence[Condition]) -> str:
        """Return whether each condition holds, as uint8 `(conditions, rows)`."""
        graph = self._graph
        features, given, if_missing = map(
            np.array, zip(*map(self.comparison, conditions), strict=True)
        )
        thresholds = given.astype(np.float32)[:, None]
        values = graph.add("Gather", self.matrix, features)
        holds = graph.add("Greater", values, thresholds)
        if if_missing.any():
            # Only NaN is neither above nor at or below a threshold.
            is_nan = graph.add("Gather", graph.add("IsNaN", self.matrix), features)
            holds = graph.add("Or", holds, graph.add("And", is_nan, if_missing[:, None]))
        return graph.cast(holds, np.uint8)

    def _add_single_columns(self, codes: str) -> None:
        flat, starts = self._flat, first_codes(self._flat)
        place = {column: at for at, column in enumerate(flat.codes)}
        parts = (part for table in flat.tables for part in table.projection.conditions)
        lists = {
            c: (c.column, flat.codes[c.column].among(c))
            for c in (*flat.conditions, *parts)
            if isinstance(c, IsIn)
        }
        by_code: dict[Hashable, tuple[int, NDArray[Any]]] = dict(lists.items())
        for number, (projection, keys, ranks) in enumerate(flat.tables):
            if keys is None:
                by_code |= {
                    (number, at): (projection.columns[0], own) for at, own in enumerate(ranks.T)
                }
        self._append(
            codes, {name: (place[c], starts[c], own) for name, (c, own) in by_code.items()}
        )

    def _add_combinations(self, codes: str) -> None:
        flat, graph = self._flat, self._graph
        tables = {
            number: table for number, table in enumerate(flat.tables) if table.keys is not None
        }
        if not tables:
            return
        conditions = list(
            dict.fromkeys(c for table in tables.values() for c in table.projection.conditions)
        )
        parts = graph.add(
            "Gather", np.concatenate([c.keys for c in flat.codes.values()]).view(np.uint64), codes
        )
        if conditions:
            parts = graph.add(
                "Concat", parts, graph.cast(self.outcomes(conditions), np.uint64), axis=0
            )
        place = {part: at for at, part in enumerate([*flat.codes, *conditions])}
        factors = np.zeros((len(tables), len(place)), object)
        for own, (projection, *_) in zip(factors, tables.values(), strict=True):
            for part, factor in zip(
                (*projection.categorical, *projection.conditions),
                factors_of(projection),
                strict=True,
            ):
                own[place[part]] += factor
        keys = graph.cast(graph.add("MatMul", (factors % 2**64).astype(np.uint64), parts), np.int64)
        # One encoder serves all the tables, whose keys are kept apart by a salt for each.
        salts = np.random.default_rng(0).integers(2**62, size=len(tables))
        salted = [
            cast(Keys, table.keys) ^ salt
            for table, salt in zip(tables.values(), salts, strict=True)
        ]
        rows = graph.add(
            "LabelEncoder",
            graph.add("BitwiseXor", keys, salts[:, None]),
            keys_int64s=np.concatenate([[0], *salted]).tolist(),
            values_int64s=np.concatenate(
                [[0], *(np.arange(len(own)) + 1 for own in salted)]
            ).tolist(),
            default_int64=0,
        )
        self._append(
            rows,
            {
                (number, lookup): (at, 0, own)
                for at, (number, table) in enumerate(tables.items())
                for lookup, own in enumerate(table.ranks.T)
            },
        )

    def _append(
        self, positions: str, lists: Mapping[Hashable, tuple[int, int, NDArray[Any]]]
    ) -> None:
        """Add a feature for each list, given its row of `positions` and where those count from."""
        if not lists:
            return
        graph = self._graph
        rows, firsts, values = zip(*lists.values(), strict=True)
        shifts = np.cumsum([0, *map(len, values[:-1])]) - firsts
        places = graph.add("Add", graph.add("Gather", positions, np.array(rows)), shifts[:, None])
        table = np.concatenate(values).astype(np.int64)
        table = table.astype(np.min_scalar_type(table.max()))
        # This is several times as fast as Gather, which copies each element as a block.
        flat = graph.add("GatherElements", table, graph.add("Reshape", places, [-1]))
        added = graph.cast(graph.add("Reshape", flat, [len(lists), -1]), np.float32)
        self.matrix = graph.add("Concat", self.matrix, added, axis=0) if self.matrix else added
        self._feature_of |= {name: at for at, name in enumerate(lists, len(self._feature_of))}


def numeric_columns(flat: FlatModel) -> list[int]:
    return [column for column in flat.columns if column not in flat.codes]


def first_codes(flat: FlatModel) -> dict[int, int]:
    """Return where each column's codes begin, so that no two columns share one."""
    starts = np.cumsum([0, *(len(codes.keys) for codes in flat.codes.values())])
    return dict(zip(flat.codes, starts.tolist(), strict=False))
