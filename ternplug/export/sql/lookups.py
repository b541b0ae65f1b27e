"""The tables that a query joins: one for each categorical column, and one for each combination."""

from typing import NamedTuple, cast

import numpy as np

from ternplug.arrays import Keys
from ternplug.export.flat import MISSING_CODE, UNSEEN_CODE, FlatModel, RankTable, factors_of
from ternplug.export.sql.columns import SqlColumns
from ternplug.export.sql.dialects import Dialect
from ternplug.export.sql.steps import Steps
from ternplug.export.tuning import SQL_JOINS_PER_STEP
from ternplug.model.conditions import Condition, Exceeds, IsIn

# Engines fail or lose digits when 64 bits overflow. So keys are cut to 56, and add up within 64.
_KEY_MASK = 2**56 - 1


class LookupTable(NamedTuple):
    """A table of constants, whose first column is its key, and how the rows are joined to it."""

    name: str
    columns: list[str]
    rows: str
    # The key is joined to this expression.
    key: str
    # Each column but the first takes this value in a row that has no match.
    defaults: list[str]

    def creation(self, name: str, index: str) -> list[str]:
        """Return the statements that store the table, given its quoted name and its index's."""
        listed = ", ".join(self.columns)
        return [
            f"CREATE TABLE {name} AS WITH v({listed}) AS ({self.rows}) SELECT * FROM v",
            f"CREATE INDEX {index} ON {name} ({self.columns[0]})",
        ]


class SqlLookups:
    """A model's tables, and the tests of conditions once those have been joined."""

    def __init__(self, flat: FlatModel, columns: SqlColumns, dialect: Dialect) -> None:
        self._flat, self._columns, self._dialect = flat, columns, dialect
        self.of_columns = [self._of_column(column) for column in flat.codes]
        self.of_combinations = [
            self._of_combination(number, table)
            for number, table in enumerate(flat.tables)
            if table.keys is not None
        ]

    def join(self, steps: Steps, stored: str | None) -> None:
        """Add the steps that join all tables. If they are `stored`, their names begin with that."""
        for kind, tables in (
            ("categories", self.of_columns),
            ("combinations", self.of_combinations),
        ):
            for first in range(0, len(tables), SQL_JOINS_PER_STEP):
                columns, joins = {}, []
                for number, table in enumerate(tables[first : first + SQL_JOINS_PER_STEP]):
                    if stored is None:
                        name = steps.define(table.name, table.columns, table.rows)
                    else:
                        name = self._dialect.name(stored + table.name)
                    joins.append(
                        f"LEFT JOIN {name} AS j{number} ON j{number}.{table.columns[0]} = "
                        f"{table.key}"
                    )
                    for column, default in zip(table.columns[1:], table.defaults, strict=True):
                        columns[column] = f"COALESCE(j{number}.{column}, {default})"
                steps.add(f"with_{kind}_{first}", columns, joins=joins)

    def test(self, condition: Condition, outcome: bool = True) -> str:
        """Return a test that is true where the condition has this outcome."""
        if isinstance(condition, Exceeds):
            return self._columns.exceeds(condition, outcome)
        if isinstance(condition, IsIn):
            codes = np.flatnonzero(
                self._flat.codes[condition.column].among(condition)
            ).tolist() or [-1]
            return (
                f"code_{condition.column} {'IN' if outcome else 'NOT IN'} "
                f"({','.join(map(str, codes))})"
            )
        table, lookup, rank = self._flat.ranked[condition]
        return f"rank_{table}_{lookup} {'>' if outcome else '<='} {rank}"

    def _of_column(self, column: int) -> LookupTable:
        codes = self._flat.codes[column]
        # An unseen label has no known key, so a combination that holds it matches nothing.
        values, defaults = {f"code_{column}": np.arange(len(codes.keys))}, [str(UNSEEN_CODE)]
        for number, (projection, keys, ranks) in enumerate(self._flat.tables):
            if keys is None and projection.columns == (column,):
                values |= {f"rank_{number}_{at}": own for at, own in enumerate(ranks.T)}
                defaults += map(str, ranks[0])
        for factor in sorted(self._factors(column)):
            values[self._term(column, factor)] = (
                codes.keys.view(np.uint64) * np.uint64(factor)
            ).view(np.int64) & _KEY_MASK
            defaults.append("NULL")
        # A sign before each label leaves empty text free to stand for a missing value.
        labels = ["''", *(self._dialect.text(f"={label}") for label in codes.labels)]
        by_code = np.column_stack(list(values.values()))[MISSING_CODE:].tolist()
        rows = ",".join(
            f"({label},{','.join(map(str, own))})"
            for label, own in zip(labels, by_code, strict=True)
        )
        key = f"COALESCE('=' || t.{self._columns.names[column]}, '')"
        return LookupTable(f"column_{column}", ["label", *values], f"VALUES {rows}", key, defaults)

    def _of_combination(self, number: int, table: RankTable) -> LookupTable:
        projection, terms = table.projection, []
        for part, factor in zip(
            (*projection.categorical, *projection.conditions), factors_of(projection), strict=True
        ):
            if isinstance(part, Exceeds | IsIn):
                terms.append(f"CASE WHEN {self.test(part)} THEN {factor & _KEY_MASK} ELSE 0 END")
            else:
                terms.append(f"CAST(t.{self._term(part, factor)} AS BIGINT)")
        # A key that no sum can have keeps the table from being empty.
        keys, firsts = np.unique(
            np.append(-1, cast(Keys, table.keys) & _KEY_MASK), return_index=True
        )
        names = [f"rank_{number}_{at}" for at in range(table.ranks.shape[1])]
        rows = self._dialect.integer_rows([keys, *table.ranks[firsts].T])
        key = f"(({' + '.join(terms)}) & {_KEY_MASK})"
        return LookupTable(
            f"combination_{number}",
            ["mixed_key", *names],
            rows,
            key,
            list(map(str, table.ranks[0])),
        )

    def _factors(self, column: int) -> set[int]:
        """Return the factors by which combinations multiply a column's key."""
        return {
            factor
            for projection, keys, _ in self._flat.tables
            for part, factor in zip(projection.categorical, factors_of(projection), strict=False)
            if keys is not None and part == column
        }

    @staticmethod
    def _term(column: int, factor: int) -> str:
        return f"key_{column}_{factor:x}"
