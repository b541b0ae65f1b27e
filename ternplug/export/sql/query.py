"""A whole query: reading the columns, joining the lookups, adding the trees, and the link."""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from ternplug.data.columns import some_of
from ternplug.export.flat import FlatModel, check_size, count_lookup_keys
from ternplug.export.sql.columns import SqlColumns
from ternplug.export.sql.dialects import Dialect, grouped
from ternplug.export.sql.lookups import SqlLookups
from ternplug.export.sql.steps import Steps
from ternplug.export.sql.trees import TermWriter, tree_terms
from ternplug.export.tuning import MAX_SQL_BYTES
from ternplug.model.ensemble import Ensemble
from ternplug.model.links import output_names
from ternplug.model.terms import term_trees
from ternplug.model.trees import ObliviousTree

_BYTES_PER_KEY, _BYTES_PER_VALUE, _BYTES_PER_NODE = 30, 24, 60
# Beyond this, an exponential overflows or vanishes, and PostgreSQL raises an error.
_MAX_EXPONENT = 700


class QueryRequest(NamedTuple):
    """What a user asks of a query. `table` is a name, after that of any schema."""

    table: tuple[str, ...]
    keep: Sequence[str] = ()
    offsets: Sequence[str] = ()
    # If lookups are stored as tables, their names begin with this.
    stored: str | None = None


class Query(NamedTuple):
    """The text that gives a model's predictions, and the one that stops at its margins."""

    text: str
    of_margins: str


def write_query(flat: FlatModel, dialect: Dialect, request: QueryRequest) -> Query:
    """Return a model's query, with the rows in the order in which the engine reads the table."""
    ensemble, columns = flat.ensemble, SqlColumns(flat, dialect)
    names = [name for own in output_names(ensemble) for name in own]
    if clashes := [name for name in request.keep if name in names]:
        raise ValueError(
            f"cannot keep {some_of(clashes)}: the predictions have a column of that name"
        )
    read = [ensemble.schema.columns[source].name for source in columns.sources]
    _refuse_lookalikes([*read, *request.keep, *request.offsets], dialect)
    # A step must not hide a table of the user's.
    prefix = "step_"
    while any(
        name.lower().startswith(prefix) for name in (request.table[-1], request.stored or "")
    ):
        prefix += "_"
    offsets = {
        f"offset_{k}": dialect.as_number(f"t.{dialect.name(name)}")
        for k, name in enumerate(request.offsets)
    }
    kept = [f"t.{dialect.name(name)}" for name in request.keep]
    steps = Steps(
        ".".join(map(dialect.name, request.table)), prefix, kept, columns.read() | offsets
    )
    columns.add_date_parts(steps)

    terms = _terms(flat, steps, columns, dialect, request.stored)
    for output, own in enumerate(terms):
        own += [dialect.number(ensemble.bias[output]), *[f"offset_{output}"] * bool(offsets)]
    margins = {
        f"margin_{output}": f"CAST({grouped(own, _sum)} AS {dialect.double})"
        for output, own in enumerate(terms)
    }
    steps.add("margins", margins, keeps=False)
    of_margins = steps.query(list(margins))
    outputs = zip(_outputs(ensemble, steps, dialect), names, strict=True)
    selected = [*zip(steps.kept, request.keep, strict=True), *outputs]
    return Query(
        steps.query([f"{value} AS {dialect.name(name)}" for value, name in selected]), of_margins
    )


def write_tables(flat: FlatModel, dialect: Dialect, stored: str) -> list[str]:
    """Return the statements that store a model's lookups. An additive model's query has none."""
    if term_trees(flat.ensemble):
        return []
    lookups = SqlLookups(flat, SqlColumns(flat, dialect), dialect)
    return [
        statement
        for table in (*lookups.of_columns, *lookups.of_combinations)
        for statement in table.creation(
            dialect.name(stored + table.name), dialect.name(f"{stored}{table.name}_key")
        )
    ]


def check_query_size(ensemble: Ensemble, has_lookups: bool) -> None:
    """Refuse a model whose query would be too large."""
    n_bytes = sum(
        tree.values.size
        * (_BYTES_PER_VALUE if isinstance(tree, ObliviousTree) else _BYTES_PER_NODE)
        for tree in ensemble.trees
    )
    check_size(
        "SQL", n_bytes + has_lookups * _BYTES_PER_KEY * count_lookup_keys(ensemble), MAX_SQL_BYTES
    )


def _refuse_lookalikes(names: Sequence[str], dialect: Dialect) -> None:
    """Refuse names that the engine would take for one. PostgreSQL reads only 63 bytes of each."""
    first: dict[bytes, str] = {}
    for name in names:
        read = name.encode().lower() if dialect.ignores_case_of_names else name.encode()[:63]
        if first.setdefault(read, name) != name:
            raise ValueError(
                f"this engine cannot tell the columns {first[read]!r} and {name!r} apart; rename "
                "one"
            )


def _sum(terms: Sequence[str]) -> str:
    return "({})".format("\n    + ".join(terms))


def _terms(
    flat: FlatModel, steps: Steps, columns: SqlColumns, dialect: Dialect, stored: str | None
) -> list[list[str]]:
    """Add the steps that the trees need, and return the terms of each output's sum."""
    if tables := term_trees(flat.ensemble):
        write = TermWriter(flat.schema, columns, dialect)
        effects = {f"effect_{number}": write(tree.term) for number, tree in enumerate(tables)}
        offsets = {name: name for name in steps.columns if name == "offset_0"}
        steps.add("effects", effects | offsets, keeps=False)
        return [[f"CAST({name} AS {dialect.double})" for name in effects]]
    lookups = SqlLookups(flat, columns, dialect)
    lookups.join(steps, stored)
    test = cache(lookups.test)
    terms: list[list[str]] = [[] for _ in flat.ensemble.bias]
    for tree in flat.ensemble.trees:
        for own, term in zip(terms[tree.outputs], tree_terms(tree, test, dialect), strict=True):
            own.append(term)
    return terms


def _outputs(ensemble: Ensemble, steps: Steps, dialect: Dialect) -> list[str]:
    """Add the steps that the link needs, and return the columns of `output_names`."""
    margins, link, classes = steps.columns[:], ensemble.link, ensemble.classes

    def exp(value: str) -> str:
        # Unlike LEAST, a CASE keeps the NULL of a missing offset.
        cases = (
            f"WHEN {value} > {_MAX_EXPONENT} THEN {_MAX_EXPONENT} WHEN {value} < -{_MAX_EXPONENT} "
            f"THEN -{_MAX_EXPONENT}"
        )
        return f"exp(CASE {cases} ELSE {value} END)"

    def logistic(value: str) -> str:
        return f"1 / (1 + {exp(f'-({value})')})"

    def softmax() -> list[str]:
        powers = {f"power_{k}": exp(f"{margin} - largest") for k, margin in enumerate(margins)}
        steps.add("powers", powers)
        steps.add("totals", {"total": grouped(list(powers), _sum)})
        return [f"{power} / total" for power in powers]

    if len(margins) > 1 and (classes is not None or link == "softmax"):
        largest = grouped(margins, lambda own: f"{dialect.greatest}({', '.join(own)})")
        steps.add("largest", {"largest": largest})
    if classes is not None:
        labels = [_label(label, dialect) for label in classes.tolist()]
        if len(margins) == 1:
            cut, (margin,) = dialect.number(logit(ensemble.class_threshold)), margins
            chosen = (
                f"CASE WHEN {margin} > {cut} THEN {labels[1]} WHEN {margin} <= {cut} THEN "
                f"{labels[0]} END"
            )
            return [chosen, logistic(f"-{margin}"), logistic(margin)]
        cases = " ".join(
            f"WHEN {margin} THEN {label}" for margin, label in zip(margins, labels, strict=True)
        )
        return [
            f"CASE largest {cases} END",
            *(map(logistic, margins) if link == "logistic" else softmax()),
        ]
    if ensemble.quantiles:
        # As many rounds as values, of swapping neighbours, sort them.
        for turn in range(len(margins)):
            swapped: dict[str, str] = {}
            for low, high in list(pairwise(margins))[turn % 2 :: 2]:
                swapped |= {
                    low: f"{dialect.least}({low}, {high})",
                    high: f"{dialect.greatest}({low}, {high})",
                }
            steps.add(f"sorted_{turn}", swapped)
        margins = [
            margins[rank] for rank in np.argsort(np.argsort(ensemble.quantiles, kind="stable"))
        ]
    match link:
        case "multilabel":
            return [
                *(f"CASE WHEN {each} > 0 THEN 1 ELSE 0 END" for each in margins),
                *map(logistic, margins),
            ]
        case "exp" | "logistic":
            return list(map(exp if link == "exp" else logistic, margins))
        case "softmax":
            return softmax()
        case "normal":
            return [margins[0], exp(f"2 * {margins[1]}")]
    return margins


def _label(label: Any, dialect: Dialect) -> str:
    if isinstance(label, str):
        return dialect.text(label)
    return dialect.number(label) if isinstance(label, float) else str(label).upper()
