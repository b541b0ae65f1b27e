"""ONNX as a format that models are exported to, and checked in by onnxruntime."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import ModelProto

from ternplug.arrays import Floats
from ternplug.data.table import Table
from ternplug.export.dates import times_of
from ternplug.export.exporter import Deployment
from ternplug.export.onnx.inputs import Inputs
from ternplug.export.onnx.model import build_model
from ternplug.model.ensemble import Ensemble
from ternplug.objectives.monitor import TrainingRecord
from ternplug.support.caching import cached_property


@dataclass(frozen=True, eq=False)
class OnnxModel:
    """A graph, and the model that says how to feed it."""

    proto: ModelProto
    ensemble: Ensemble

    def run(self, output: str, table: Table) -> Floats:
        """Return one output for probe rows, as `(rows, columns)`."""
        inputs = self._inputs
        feeds = inputs.feeds(table, partial(times_of, table))
        if inputs.offset is not None:
            width = [self.ensemble.n_outputs] * (self.ensemble.n_outputs > 1)
            feeds[inputs.offset] = np.zeros((table.n_rows, *width))
        return self._session.run([output], feeds)[0].reshape(table.n_rows, -1)

    @cached_property
    def _inputs(self) -> Inputs:
        return Inputs(self.ensemble)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime  # It is optional, and only checks a graph.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(
            self.proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )


class OnnxExporter:
    """The `Exporter` of ONNX graphs."""

    name = "ONNX"
    export_tolerance = 1e-9

    def deploy(self, ensemble: Ensemble, record: TrainingRecord | None = None) -> Deployment:
        return Deployment(
            OnnxModel(build_model(ensemble), ensemble), self.name, unread={}, sorts_quantiles=True
        )

    def native_margins(self, native: OnnxModel, table: Table) -> Floats:
        return native.run("margin", table)

    def native_predictions(self, native: OnnxModel, table: Table) -> Floats | None:
        ensemble = native.ensemble
        if ensemble.task != "classification":
            return native.run("prediction", table)
        return (
            None
            if ensemble.link == "identity"
            else native.run("probabilities", table)[:, -ensemble.n_outputs :]
        )

    def quantiles_of(self, ensemble: Ensemble) -> tuple[float, ...]:
        return ensemble.quantiles
