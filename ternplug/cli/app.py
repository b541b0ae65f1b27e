"""The commands and their options.

Each command imports its implementation only when it runs, so that `--help` is quick.
"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ternplug.cli.options import (
    FileOptions,
    Keep,
    Offset,
    SqlOptions,
    TrainingOptions,
    Weight,
    with_option_groups,
)

# The help is plain text, since importing rich takes several times as long as all the rest.
app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_DATA_HELP = "A CSV or TSV file (compressed or not), xlsx, Parquet or a folder of that."
Data = Annotated[Path, Argument(help=_DATA_HELP, metavar="DATA")]
Model = Annotated[Path, Argument(help="A ternplug model file.", metavar="MODEL")]
NewModel = Annotated[Path, Option("--output", "-o", help="The model to write.", metavar="MODEL")]
Scheduler = Annotated[
    str | None,
    Option(
        help="Leave Parquet files to a Dask cluster's workers. 'local' starts one on this machine.",
        metavar="ADDRESS",
    ),
]


class Arity(StrEnum):
    auto = "auto"
    binary = "2"
    ternary = "3"


_BRANCHES: dict[Arity, Literal[2, 3, "auto"]] = {
    Arity.auto: "auto",
    Arity.binary: 2,
    Arity.ternary: 3,
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from ternplug import __version__

        print(f"ternplug {__version__}")
        raise typer.Exit


@app.callback()
def ternplug(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Three-way splits for CatBoost and XGBoost."""


@app.command()
@with_option_groups
def compare(
    *,
    data: Annotated[
        Path | None, Argument(help=f"{_DATA_HELP} Without it, a generated table.", metavar="[DATA]")
    ] = None,
    training: TrainingOptions,
    cv: Annotated[int, Option(help="The number of folds.", min=2)] = 5,
    test: Annotated[Path | None, Option(help="A fixed test set.", metavar="FILE")] = None,
    repeats: Annotated[int, Option(help="Runs, each with new seeds.", min=1)] = 1,
    seed: Annotated[int, Option(help="Decides the folds.", min=0)] = 0,
    extra_arm: Annotated[
        list[str] | None, Option(help="host_matched, host_indicators or additive.", metavar="ARM")
    ] = None,
    jobs: Annotated[int, Option(help="Folds to run at once.", min=1)] = 1,
    json: Annotated[Path | None, Option(help="Write all figures.", metavar="FILE")] = None,
    html: Annotated[Path | None, Option(help="Write the report.", metavar="FILE")] = None,
    file: FileOptions,
) -> None:
    """Run the host and ternplug side by side on the same folds."""
    from ternplug.cli.training import run_compare

    compare_arguments = {
        "cv": cv,
        "repeats": repeats,
        "seed": seed,
        "extra_arms": extra_arm or (),
        "n_jobs": jobs,
    }
    run_compare(data, file, training, compare_arguments, test, json_path=json, html_path=html)


@app.command()
@with_option_groups
def fit(
    *,
    data: Data,
    output: NewModel,
    training: TrainingOptions,
    arity: Annotated[Arity, Option(help="Branches of a split.")] = Arity.auto,
    holdout: Annotated[
        float | None,
        Option(
            help="The share of rows that decides when to stop. By default the config's own, or "
            "0.15 if it has early_stopping_rounds, and else 0.",
            min=0,
            max=0.5,
        ),
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(help="Seconds, after which the best model so far is kept.", metavar="S"),
    ] = None,
    max_bands: Annotated[
        int | None, Option(help="With --mode additive, the most rows of the table.", metavar="N")
    ] = None,
    pairs: Annotated[
        int, Option(help="With --mode additive, the most tables of two columns.", metavar="N")
    ] = 0,
    scheduler: Scheduler = None,
    file: FileOptions,
) -> None:
    """Train a model and save it."""
    from ternplug.cli.training import run_fit

    given = {
        "arity": _BRANCHES[arity],
        "time_limit": time_limit,
        "max_bands": max_bands,
        "pairs": pairs,
    }
    run_fit(data, file, training, given, holdout=holdout, scheduler=scheduler, output=output)


@app.command()
@with_option_groups
def predict(
    *,
    model: Model,
    data: Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A .csv, .tsv, .parquet or .xlsx file.", metavar="FILE"),
    ] = None,
    keep: Keep = None,
    offset: Offset = None,
    reasons: Annotated[
        int, Option(help="Add the terms that raise each row's score most.", metavar="N", min=0)
    ] = 0,
    scheduler: Scheduler = None,
    file: FileOptions,
) -> None:
    """Write a model's predictions, by default as CSV to standard output."""
    from ternplug.cli.scoring import run_predict

    run_predict(model, data, file, keep, offset, reasons, scheduler, output)


@app.command()
@with_option_groups
def evaluate(
    *,
    model: Model,
    data: Data,
    target: Annotated[
        list[str] | None,
        Option(help="The true values; by default the column of fit.", metavar="A,B"),
    ] = None,
    weight: Weight = None,
    groups: Annotated[str | None, Option(help="A ranker's queries.", metavar="COL")] = None,
    offset: Offset = None,
    json: Annotated[Path | None, Option(help="Write all figures.", metavar="FILE")] = None,
    html: Annotated[Path | None, Option(help="Write the model card.", metavar="FILE")] = None,
    file: FileOptions,
) -> None:
    """Measure a model on a labelled file, and say which columns have drifted."""
    from ternplug.cli.scoring import run_evaluate

    roles = {"weight": weight, "groups": groups, "offset": offset}
    run_evaluate(model, data, file, target, roles, json_path=json, html_path=html)


@app.command()
@with_option_groups
def export(
    *,
    model: Model,
    output: Annotated[
        Path,
        Option("--output", "-o", help="A .cbm, .ubj, .json, .onnx or .sql file.", metavar="FILE"),
    ],
    sql: SqlOptions,
) -> None:
    """Write a model in its host's format, as ONNX or as SQL, and check it."""
    from ternplug.cli.models import run_export

    run_export(model, output, sql)


@app.command()
@with_option_groups
def rewrite(
    *,
    host_model: Annotated[
        Path, Argument(help="A trained CatBoost or XGBoost model.", metavar="HOST_MODEL")
    ],
    data: Annotated[
        Path | None,
        Argument(
            help="Rows that name its categories and, with --target, refine it.", metavar="[DATA]"
        ),
    ] = None,
    output: NewModel,
    target: Annotated[
        list[str] | None, Option(help="DATA's target, or several.", metavar="A,B")
    ] = None,
    groups: Annotated[str | None, Option(help="DATA's groups or queries.", metavar="COL")] = None,
    offset: Offset = None,
    file: FileOptions,
) -> None:
    """Make a host's model ternary: fused, or refined with data."""
    from ternplug.cli.models import run_rewrite

    run_rewrite(host_model, data, target, groups, offset, file, output)


@app.command()
def show(
    model: Model,
    tree: Annotated[int | None, Option(help="The tree to print, from 0.")] = None,
    html: Annotated[Path | None, Option(help="Write the model card.", metavar="FILE")] = None,
) -> None:
    """Print a model's summary, and its table of bands or one of its trees."""
    from ternplug.cli.models import run_show

    run_show(model, tree, html)
