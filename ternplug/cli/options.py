"""Options that several commands share. Nothing slow is imported here, for the sake of `--help`."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class TaskName(StrEnum):
    classification = "classification"
    regression = "regression"
    ranking = "ranking"


class DateOrder(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class Mode(StrEnum):
    fast = "fast"
    reference = "reference"
    best = "best"
    additive = "additive"


Offset = Annotated[
    str | None, typer.Option(help="Added to the margin, as a log exposure is.", metavar="COL")
]

Keep = Annotated[
    list[str] | None,
    typer.Option(help="Columns to copy in front of the predictions, such as ids.", metavar="A,B"),
]
Weight = Annotated[str | None, typer.Option(help="Each row's weight.", metavar="COL")]


def _option(description: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, help=description, **more)


@dataclass(frozen=True)
class FileOptions:
    """The options that say how to read a file. A field is None if the user did not give it."""

    sep: Annotated[
        str | None, _option("Between fields; by default a comma, semicolon, tab or bar.")
    ] = None
    decimal: Annotated[str | None, _option("The decimal mark, where 1.250 leaves it open.")] = None
    thousands: Annotated[
        str | None, _option("Between thousands, where that is open or unusual.")
    ] = None
    date_order: Annotated[
        DateOrder | None, _option("Of day, month and year, where 01/02/2024 leaves it open.")
    ] = None
    encoding: Annotated[
        str | None, _option("Such as cp1252; by default the model's, or utf-8.")
    ] = None
    quotes: Annotated[
        bool | None,
        _option("Whether quotes enclose cells. By default they do, unless they seem to hide rows."),
    ] = None
    na: Annotated[list[str] | None, _option("Words that mean missing.", metavar="A,B")] = None
    skip_rows: Annotated[
        int, _option("Lines above the header, if a title is not recognised.", min=0)
    ] = 0
    sheet: Annotated[str | None, _option("A workbook's sheet; by default its first.")] = None
    no_header: Annotated[bool, _option("Name the columns 0, 1, 2...", "--no-header")] = False
    drop: Annotated[list[str] | None, _option("Columns to leave out.", metavar="A,B")] = None

    @property
    def decimal_mark(self) -> str:
        return self.decimal or self.given_decimal or "."

    @property
    def given_decimal(self) -> str | None:
        """The decimal mark that `--decimal` or `--thousands` gives. An unusual one is a point."""
        if self.decimal:
            return "," if self.decimal == "," else "."
        return {".": ",", ",": "."}.get(self.thousands or "")

    @property
    def text_encoding(self) -> str:
        return self.encoding or "utf-8"

    @property
    def missing_words(self) -> tuple[str, ...]:
        """The words of `--na`.

        A number is also listed in plain notation, since a later file may have other marks.
        """
        words = []
        for text in self.na or ():
            is_one_number = self.decimal == "," and re.fullmatch(r"\s*-?[\d.]+,\d+\s*", text)
            for word in map(str.strip, [text] if is_one_number else text.split(",")):
                plain = word.replace(self.thousands or "", "").replace(self.decimal_mark, ".")
                words += [word, plain] if re.fullmatch(r"-?\d+(\.\d+)?", plain) else [word]
        return tuple(dict.fromkeys(words))


@dataclass(frozen=True)
class TrainingOptions:
    """The options that `fit` and `compare` share."""

    target: Annotated[
        list[str] | None, typer.Option(help="The column to predict, or several.", metavar="A,B")
    ] = None
    groups: Annotated[
        str | None, typer.Option(help="Keep each group whole. A ranker's queries.", metavar="COL")
    ] = None
    time: Annotated[
        str | None, typer.Option(help="Hold out, and test on, the latest rows.", metavar="COL")
    ] = None
    offset: Offset = None
    weight: Weight = None
    threads: Annotated[int | None, typer.Option(help="By default, all.", min=1, metavar="N")] = None
    cat: Annotated[
        list[str] | None,
        typer.Option(help="Columns that are categories although they hold numbers.", metavar="A,B"),
    ] = None
    task: Annotated[
        TaskName | None, typer.Option(help="By default, told from the config's loss or the target.")
    ] = None
    host: Annotated[str, typer.Option(help="catboost or xgboost.")] = "catboost"
    config: Annotated[
        Path | None,
        typer.Option(
            help="A JSON object of host parameters. By default up to 2,000 trees, "
            "learning rate 0.08 and patience 100, or with --mode best or additive, none.",
            metavar="FILE",
        ),
    ] = None
    mode: Annotated[
        Mode,
        typer.Option(
            help="'reference' changes nothing of the host's method but the arity. 'best' adds up "
            "a portfolio of fits. 'additive' gives a table that a person can read.",
        ),
    ] = Mode.fast


class SqlDialect(StrEnum):
    sqlite = "sqlite"
    duckdb = "duckdb"
    postgres = "postgres"


@dataclass(frozen=True)
class SqlOptions:
    """The options of an export to SQL."""

    dialect: Annotated[SqlDialect | None, _option("The engine that will run the query.")] = None
    table: Annotated[str | None, _option("The table to score.", metavar="NAME")] = None
    schema: Annotated[str | None, _option("That table's schema.", metavar="NAME")] = None
    keep: Keep = None
    offset: Offset = None
    lookups: Annotated[
        str | None, _option("Store lookups as tables, by a second file.", metavar="PREFIX")
    ] = None


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a group of options, such as `FileOptions`, as one parameter.

    Typer sees each field of such a group as an option, and the command receives the whole group.
    """
    groups = {}
    parameters: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if parameter.annotation in (FileOptions, TrainingOptions, SqlOptions):
            fields = inspect.signature(parameter.annotation).parameters
            groups[parameter.name] = parameter.annotation, list(fields)
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def flattened(**arguments: Any) -> None:
        for name, (group, fields) in groups.items():
            arguments[name] = group(**{field: arguments.pop(field) for field in fields})
        command(**arguments)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    flattened.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
    return flattened
