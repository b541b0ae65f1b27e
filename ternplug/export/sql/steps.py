"""A query as a chain of steps, each of which selects from the one before."""

from collections.abc import Mapping, Sequence

from ternplug.export.tuning import MAX_SQL_COLUMNS


class Steps:
    """The common table expressions so far. Every step carries the row's number and kept columns."""

    def __init__(
        self, table: str, prefix: str, kept: Sequence[str], columns: Mapping[str, str]
    ) -> None:
        """Begin with a step that reads `kept` and `columns` from the table, which is called `t`."""
        self._prefix, self._last = prefix, table
        self.definitions: list[str] = []
        self.kept = [f"kept_{number}" for number in range(len(kept))]
        self.columns: list[str] = []
        first = {"row_order": "row_number() OVER ()", **dict(zip(self.kept, kept, strict=True))}
        self._select("inputs", [], first | dict(columns), joins=())
        self.columns = list(columns)

    def add(
        self,
        name: str,
        columns: Mapping[str, str],
        *,
        keeps: bool = True,
        joins: Sequence[str] = (),
    ) -> None:
        """Add a step with these columns. If it `keeps`, the last step's others stay beside them."""
        others = [each for each in self.columns if keeps and each not in columns]
        self._select(name, ["row_order", *self.kept, *others], columns, joins)
        self.columns = [*others, *columns]

    def define(self, name: str, columns: Sequence[str], rows: str) -> str:
        """Add a table of constants, and return its name."""
        self.definitions.append(f"{self._prefix}{name}({', '.join(columns)}) AS ({rows})")
        return self._prefix + name

    def query(self, columns: Sequence[str]) -> str:
        """Return the whole query, which ends by selecting these from the last step."""
        steps, listed = ",\n".join(self.definitions), ",\n  ".join(columns)
        return f"WITH {steps}\nSELECT\n  {listed}\nFROM {self._last} AS t\nORDER BY t.row_order"

    def _select(
        self, name: str, carried: Sequence[str], columns: Mapping[str, str], joins: Sequence[str]
    ) -> None:
        if (n_columns := len(carried) + len(columns)) > MAX_SQL_COLUMNS:
            raise ValueError(
                f"as SQL this model would need {n_columns:,} columns at once, and engines allow "
                f"about {MAX_SQL_COLUMNS:,}; train on fewer columns, or export it to ONNX"
            )
        lines = [", ".join(f"t.{each}" for each in carried)] * bool(carried)
        lines += [f"{expression} AS {alias}" for alias, expression in columns.items()]
        body = "\n  ".join(
            ["SELECT\n    " + ",\n    ".join(lines), f"FROM {self._last} AS t", *joins]
        )
        # Otherwise an engine would copy each expression to every place where it is used.
        self._last = self._prefix + name
        self.definitions.append(f"{self._last} AS MATERIALIZED (\n  {body}\n)")
