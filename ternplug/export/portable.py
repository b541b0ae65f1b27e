"""The exports that need no host, ONNX and SQL. Each is checked before it is handed out."""

import os
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ternplug.data.columns import some_of
from ternplug.errors import warn
from ternplug.export.api import checked_deployment
from ternplug.export.flat import FlatModel, columns_read, with_all_markers
from ternplug.export.sql.dialects import DIALECTS, Dialect
from ternplug.export.sql.exporter import SqlExporter
from ternplug.export.sql.query import QueryRequest, check_query_size, write_query, write_tables
from ternplug.model.ensemble import Ensemble
from ternplug.model.naming import count_unnamed_keys, unnamed_text
from ternplug.support.files import atomic_write

if TYPE_CHECKING:
    from onnx import ModelProto


def onnx_model(ensemble: Ensemble) -> "ModelProto":
    """Return the model's graph. It is checked if onnxruntime is installed."""
    from ternplug.export.onnx.exporter import OnnxExporter  # onnx is optional.

    ensemble, exporter = _prepared(ensemble), OnnxExporter()
    deploy = partial(checked_deployment, exporter) if can_check_onnx() else exporter.deploy
    return deploy(ensemble).native.proto


def can_check_onnx() -> bool:
    return find_spec("onnxruntime") is not None


def write_onnx(ensemble: Ensemble, path: str | os.PathLike[str]) -> None:
    """Write the model's graph, whole or not at all."""
    content = onnx_model(ensemble).SerializeToString()
    with atomic_write(path) as temporary:
        temporary.write_bytes(content)


def sql_query(ensemble: Ensemble, dialect: str, request: QueryRequest) -> str:
    """Return the model's query, once its twin in SQLite's dialect has scored the probe rows."""
    chosen, ensemble = _dialect(dialect), _prepared(ensemble)
    check_query_size(ensemble, has_lookups=request.stored is None)
    flat = FlatModel(ensemble)
    query = write_query(flat, chosen, request)
    checked_deployment(SqlExporter(flat, request.stored is not None), ensemble).native.close()
    return query.text


def sql_tables(ensemble: Ensemble, dialect: str, prefix: str) -> list[str]:
    """Return the statements that store the model's lookups."""
    return write_tables(FlatModel(_prepared(ensemble)), _dialect(dialect), prefix)


def _dialect(name: str) -> Dialect:
    if not isinstance(name, str) or name not in DIALECTS:
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {name!r}")
    return DIALECTS[name]


def _prepared(ensemble: Ensemble) -> Ensemble:
    """Return the model with all its markers. Refuse it if it lacks the names of its categories."""
    columns = (ensemble.schema.columns[at] for at in columns_read(ensemble))
    nameless = [
        c.name for c in columns if c.is_categorical and not c.labels and c.unseen_share is None
    ]
    if nameless and any(ensemble.splits()):
        raise ValueError(
            f"the model holds only hashes of the categories of {some_of(nameless)}; give a table "
            "that names them, with ternplug.rewrite(model, X) or ternplug rewrite MODEL DATA"
        )
    if unnamed := count_unnamed_keys(ensemble):
        warn(unnamed_text(unnamed))
    return with_all_markers(ensemble)
