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
from ternplug.cli.problems import messages_of

ERROR_STATUS = 2  # Click also exits with this status after a usage error.

# The usage error is click's or typer's own, depending on the version. Typer exports only
# `BadParameter`, which is a subclass of it.
_UsageError: Any = typer.BadParameter.__base__


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status.

    Each mistake of the user's, or a lack of memory, is reported in one line. Any other error is
    raised.
    """
    arguments = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A pipe's encoding may lack "≤".
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _print_message("warning", message)
        try:
            return app(arguments or ["--help"], prog_name="ternplug", standalone_mode=False) or 0
        except _UsageError as error:
            messages: Sequence[str] = [error.format_message()]
        except BrokenExecutor:
            messages = ["a worker process died, perhaps for lack of memory; try fewer --jobs"]
        except Exception as error:
            if is_out_of_memory(error):
                messages = ["out of memory; try fewer rows or columns, or a smaller model"]
            elif isinstance(error, ValueError | OSError | ModuleNotFoundError):
                messages = messages_of(error)
            else:
                raise
    # Printing needs memory, so it waits until the traceback no longer holds on to the data.
    for message in messages:
        _print_message("error", message)
    return ERROR_STATUS


def _print_message(kind: str, message: object) -> None:
    """Print a warning or an error to standard error, as one line."""
    from ternplug.model.wording import printable

    line = " ".join(part.strip() for part in str(message).splitlines())
    print(f"{kind}: {printable(line)}", file=sys.stderr)
