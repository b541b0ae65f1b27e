"""Exports for users, in any format. Each is checked before it is handed out."""

import os
from pathlib import Path

from ternplug.export.caveats import warn_of_differences
from ternplug.export.checking import check_export
from ternplug.export.exporter import Deployment, Exporter, FileExporter
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord
from ternplug.support.files import atomic_write


def checked_deployment(
    exporter: Exporter, ensemble: Ensemble, record: TrainingRecord | None = None
) -> Deployment:
    """Return a checked export in memory. The caller must issue the warnings of `caveats`."""
    deployment = exporter.deploy(ensemble, record)
    check_export(exporter, deployment.native, ensemble, _marked_columns(deployment, ensemble))
    return deployment


def export_to_file(
    exporter: FileExporter,
    ensemble: Ensemble,
    path: str | os.PathLike[str],
    record: TrainingRecord | None = None,
) -> None:
    """Write the format that the suffix names. The check is made on the reloaded file."""
    if Path(path).suffix not in exporter.model_suffixes:
        raise ValueError(
            f"cannot export to {path}: the name of a {exporter.name} model ends in "
            f"{' or '.join(exporter.model_suffixes)}, and that of a portable one in .onnx or .sql"
        )
    with atomic_write(path) as temporary:
        deployment = exporter.deploy(ensemble, record)
        exporter.save_native(deployment.native, temporary)
        reloaded = exporter.load_native(temporary)
        check_export(exporter, reloaded, ensemble, _marked_columns(deployment, ensemble))
    warn_of_differences(deployment, ensemble)


def _marked_columns(deployment: Deployment, ensemble: Ensemble) -> set[int]:
    """Return the columns in which the export claims to read the markers of missing values."""
    return set(range(len(ensemble.schema.columns))) - set(deployment.unread)
