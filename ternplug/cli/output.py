"""Checking output paths before the work starts, and writing models and text safely."""

import os
import shlex
import stat
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ternplug.data.columns import Markers
from ternplug.data.notation import Notation
from ternplug.errors import TernplugWarning, warn
from ternplug.estimators.api import Estimator
from ternplug.estimators.base import fitted_model, set_fitted_model
from ternplug.host import load_host
from ternplug.support.files import atomic_write


class _AbandonedError(Exception):
    """The signal that leaves `atomic_write` before it replaces anything."""


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse an output that would fail after minutes of training, or would destroy an input."""
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in filter(None, outputs):
        if (target := os.path.realpath(path)) in taken:
            raise ValueError(f"cannot write {path}: this command also reads or writes that file")
        try:
            _try_to_write(path)
        except OSError as error:
            if error.strerror is None:  # The message is ternplug's own already.
                raise
            raise ValueError(f"cannot write {path}: {error.strerror}") from None
        taken.add(target)


def _try_to_write(path: Path) -> None:
    """Raise an error unless the path can be written, and leave any file there unchanged.

    Permission bits would not tell, since root ignores them and a disk may be full or read-only.
    """
    try:
        if stat.S_ISREG(path.stat().st_mode):
            path.open("ab").close()
    except FileNotFoundError:
        folder = path.resolve().parent if path.is_symlink() else path.parent
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {folder}") from None
    with suppress(_AbandonedError), atomic_write(path) as temporary:
        temporary.write_bytes(b"\n")
        raise _AbandonedError


def save_estimator(
    estimator: Estimator, path: Path, notation: Notation, markers: Markers = ()
) -> None:
    """Save an estimator, with the notation and the missing markers in which its files are read.

    The warning of `save` about a host's suffix is replaced by one that names the command to run.
    """
    schema = estimator.ensemble_.schema
    markers = tuple(dict.fromkeys((*schema.missing_values, *markers)))
    schema = replace(schema, missing_values=markers, notation=notation)
    set_fitted_model(estimator, fitted_model(estimator).changed(schema=schema))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*save_model", TernplugWarning)
        estimator.save(path)
    host = load_host(estimator.ensemble_.host)
    if path.suffix.lower() in host.model_suffixes:
        export = shlex.join(["ternplug", "export", str(path), "-o", f"native{path.suffix.lower()}"])
        warn(
            f"{path} is ternplug's own file, which {host.name} cannot load; for that run: {export}"
        )
