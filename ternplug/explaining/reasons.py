"""Each row's margin as a sum of contributions, and the largest of them as reasons."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ternplug.arrays import Floats, Ints
from ternplug.data.names import unused_text
from ternplug.data.schema import Schema
from ternplug.data.table import Table
from ternplug.explaining.effects import AdditiveModel, as_written
from ternplug.explaining.tuning import MAX_REASONS
from ternplug.model.terms import Term


class Contributions(NamedTuple):
    """What each term adds to each row, `(rows, terms)`, and what is left in each row's base."""

    names: list[str]
    values: Floats
    base: Floats
    # `columns` lists the model's columns that give each term's value.
    columns: list[tuple[int, ...]]
    # Only an additive model has bands. For each term, this returns those of some rows.
    bands_of: Callable[[int, Ints], Sequence[str | None]]

    @classmethod
    def of_terms(cls, model: AdditiveModel, table: Table) -> Self:
        """Return an additive model's effects. Those of one date's parts are added up."""
        by_name: dict[str, list[Term]] = defaultdict(list)
        for term in model.terms:
            by_name[model.name(term)].append(term)
        groups = list(by_name.values())

        def bands_of(number: int, rows: Ints) -> list[str]:
            texts = (
                np.array(model.texts(term), object)[term.cells(table)[rows]]
                for term in groups[number]
            )
            return ["; ".join(parts) for parts in zip(*texts, strict=True)]

        return cls(
            names=list(by_name),
            values=np.column_stack([sum(term.of(table) for term in terms) for terms in groups]),
            base=np.full(table.n_rows, model.base),
            columns=[
                tuple(model.schema.sources[axis.column] for axis in terms[0].axes)
                for terms in groups
            ],
            bands_of=bands_of,
        )

    @classmethod
    def of_shap_values(cls, values: Floats, schema: Schema) -> Self:
        """Return SHAP values `(rows, inputs + 1)`, which end with the expected margin."""
        return cls(
            names=[column.name for column in schema.inputs],
            values=values[:, :-1].astype(np.float64),
            base=values[:, -1].astype(np.float64),
            columns=[(source,) for source in dict.fromkeys(schema.sources)],
            bands_of=lambda _, rows: [None] * len(rows),
        )

    def frame(self, index: Any) -> pd.DataFrame:
        base = unused_text("base", self.names)
        return pd.DataFrame(np.column_stack([self.values, self.base]), index, [*self.names, base])

    def reasons(self, table: Table, top: int, index: Any) -> pd.DataFrame:
        """Return the terms that raise each row's margin most. A row with fewer has gaps."""
        if not isinstance(top, Integral) or isinstance(top, bool) or not 1 <= top <= MAX_REASONS:
            raise ValueError(f"top must be a whole number from 1 to {MAX_REASONS}, not {top!r}")
        ranked, found = np.argsort(-self.values, axis=1, kind="stable"), {}
        for rank in range(top):
            names, values, bands = np.full((3, table.n_rows), None)
            effects = np.full(table.n_rows, np.nan)
            for number in np.unique(ranked[:, rank : rank + 1]).tolist():
                rows = np.flatnonzero((ranked[:, rank] == number) & (self.values[:, number] > 0))
                own = [_values(table, column, rows) for column in self.columns[number]]
                names[rows], effects[rows] = self.names[number], self.values[rows, number]
                bands[rows] = self.bands_of(number, rows)
                values[rows] = np.fromiter(
                    own[0] if len(own) == 1 else zip(*own, strict=True),
                    object,
                    len(rows) * bool(own),
                )
            fields = {"reason": names, "value": values, "band": bands, "effect": effects}
            found |= {f"{field}_{rank + 1}": column for field, column in fields.items()}
        return pd.DataFrame(found, index)


def _values(table: Table, column: int, rows: Ints) -> list[Any]:
    """Return a column's values in these rows, as the user gave them, and None where missing."""
    described = table.schema.columns[column]
    if described.is_categorical:
        categories = table.categories(column)
        return [categories.labels[code] for code in categories.codes[rows]]
    part = described.date_part
    read = part.text_of if part is not None and part.name == "elapsed" else as_written
    return [
        None if math.isnan(x) else read(x) for x in table.sampled_numbers(column, rows).tolist()
    ]
