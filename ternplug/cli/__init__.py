"""The `ternplug` command."""

import io
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from typing import Any

import typer

from ternplug.cli.app import app
from ternplug.cli.memory import is_out_of_memory

MISTAKE = 2  # the exit status

# Typer exports only this one child of its usage error, which lives in click or in typer by version.
_UsageError: Any = typer.BadParameter.__base__


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe's encoding may lack "≤"
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _say("warning", message)
        try:
            return app(arguments or ["--help"], prog_name="ternplug", standalone_mode=False) or 0
        except _UsageError as error:
            message = error.format_message()
        except BrokenExecutor:
            message = "a worker process died, perhaps for lack of memory; try fewer --jobs"
        except Exception as error:
            if is_out_of_memory(error):
                message = "out of memory; try fewer rows or columns, or a smaller model"
            elif isinstance(error, ValueError | OSError | ModuleNotFoundError):
                message = str(error)
            else:
                raise
    _say("error", message)  # only now, when the traceback no longer holds on to the data
    return MISTAKE


def _say(kind: str, message: object) -> None:
    from ternplug.model.wording import printable

    line = " ".join(part.strip() for part in str(message).splitlines())
    print(f"{kind}: {printable(line)}", file=sys.stderr)
