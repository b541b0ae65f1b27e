"""Trees as SQL expressions, and an additive model's terms as tables that a person can read."""

from collections.abc import Callable, Iterator, Sequence
from typing import cast

import pandas as pd

from ternplug.arrays import Floats
from ternplug.data.keys import KEY_FUNCTIONS
from ternplug.data.schema import Schema
from ternplug.export.sql.columns import SqlColumns
from ternplug.export.sql.dialects import Dialect, comment
from ternplug.export.tuning import MAX_COMMENT_LABELS
from ternplug.model.bands import Bands, NumberBands
from ternplug.model.binary import BinaryTree, BranchEnd, LoweredSplit
from ternplug.model.conditions import Condition, Exceeds
from ternplug.model.lowering import SplitOutcomes, by_conditions
from ternplug.model.terms import Term
from ternplug.model.trees import ObliviousTree, Tree
from ternplug.model.wording import Wording

# This returns a test that is true where a condition has an outcome.
Test = Callable[[Condition, bool], str]


def tree_terms(tree: Tree, test: Test, dialect: Dialect) -> list[str]:
    """Return an expression for each of the tree's outputs."""
    lowered = [by_conditions(SplitOutcomes.of(split)) for split in tree.splits]
    if isinstance(tree, ObliviousTree) and tree.splits:
        position = " + ".join(
            _place(split, tree.nodes_at(level), test) for level, split in enumerate(lowered)
        )
        return [dialect.element(values, position) for values in tree.values.T]
    binary = BinaryTree.of(tree, lowered)
    return [
        _case(binary, [dialect.number(value) for value in values], test)
        for values in tree.values.T.tolist()
    ]


def _place(split: LoweredSplit[Condition], place_value: int, test: Test) -> str:
    """Return a level's part of the position of a leaf."""
    if isinstance(split, BranchEnd):
        return str(split.branch * place_value)
    right, left = (_place(side, place_value, test) for side in (split.right, split.left))
    return f"CASE WHEN {test(split.test, True)} THEN {right} ELSE {left} END"


def _case(binary: BinaryTree[Condition], leaves: Sequence[str], test: Test) -> str:
    """Return one CASE whose larger side always goes on in it, since SQLite nests only 18."""
    sizes = [1] * len(binary.left)
    for node in reversed(range(len(sizes))):
        if (left := binary.left[node]) > 0:
            sizes[node] = sizes[left] + sizes[left + 1]

    def written(node: int) -> str:
        cases = []
        while (condition := binary.tests[node]) is not None:
            left = binary.left[node]
            outcome = sizes[left + 1] <= sizes[left]
            cases.append(f"WHEN {test(condition, outcome)} THEN {written(left + outcome)}")
            node = left + (not outcome)
        leaf = leaves[~binary.sources[node]]
        return f"CASE {' '.join(cases)} ELSE {leaf} END" if cases else leaf

    return written(0)


class TermWriter:
    """The writer of terms, with a commented line for each band."""

    def __init__(self, schema: Schema, columns: SqlColumns, dialect: Dialect) -> None:
        self._columns, self._dialect, self._schema = columns, dialect, schema
        self._wording = Wording(schema, MAX_COMMENT_LABELS)

    def __call__(self, term: Term) -> str:
        title = " × ".join(self._wording.name(axis.column) for axis in term.axes) or "all rows"
        return f"{comment(title)}\n    {self._table(term.axes, term.effects, indent='    ')}"

    def _table(self, axes: Sequence[Bands], effects: Floats, indent: str) -> str:
        if not axes:
            return self._dialect.number(float(effects))
        lines = ["CASE"]
        for test, band in self._tests(axes[0]):
            head, note = (
                f"  WHEN {test} THEN" if test else "  ELSE",
                comment(self._wording.band(axes[0], band)),
            )
            value = self._table(axes[1:], effects[band], indent + "    ")
            lines += (
                [f"{head}  {note}", f"    {value}"] if axes[1:] else [f"{head} {value}  {note}"]
            )
        return f"\n{indent}".join([*lines, "END"])

    def _tests(self, axis: Bands) -> Iterator[tuple[str, int]]:
        """Yield a test for each band, to be tried in turn. The last band needs none."""
        if isinstance(axis, NumberBands):
            presence = axis.presence
            is_number = cast(Exceeds, presence.conditions[0])
            yield (
                self._columns.exceeds(is_number, outcome=presence.branch_of[1] == 0),
                axis.missing_band,
            )
            for band, cut in enumerate(axis.cuts.tolist()):
                yield (
                    self._columns.exceeds(
                        Exceeds(axis.column, cut, if_missing=True), outcome=False
                    ),
                    band,
                )
            yield "", len(axis.cuts)
            return
        name, labels = self._columns.names[axis.column], self._schema.columns[axis.column].labels
        *bands, of_missing = axis.of_keys(
            KEY_FUNCTIONS[self._schema.key_function]([*labels, None])
        ).tolist()
        yield f"{name} IS NULL", of_missing
        for band, own in pd.Series(labels, dtype=object).groupby(bands):
            if band != axis.unseen_band:
                yield f"{name} IN ({', '.join(map(self._dialect.text, own))})", band
        yield "", axis.unseen_band
