"""Building an ONNX graph node by node."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, partialmethod, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
# These versions run in onnxruntime from 1.15.
OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8


class Graph:
    """The nodes and constants of a graph. A value is known by its name, which has the prefix."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(
        self, operator: str, *inputs: Any, outputs: Sequence[str] = (), **attributes: Any
    ) -> str:
        """Add a node, and return its first output. An input that is no name becomes a constant."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = outputs or [f"{self.prefix}{len(self._nodes)}"]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs[0]

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def stack(self, vectors: Sequence[str]) -> str:
        """Return vectors `(rows,)` as a matrix `(vectors, rows)`."""
        joined = self.add("Concat", *vectors, axis=0)
        shape = self.add("Concat", [len(vectors)], self.add("Shape", vectors[0]), axis=0)
        return self.add("Reshape", joined, shape, allowzero=1)

    def total(self, values: Sequence[str]) -> str:
        return reduce(partial(self.add, "Add"), values)

    def finish(
        self, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        return helper.make_graph(
            self._nodes, f"{self.prefix}graph", inputs, outputs, self._constants
        )

    def _constant(self, values: ArrayLike) -> str:
        name = f"{self.prefix}c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name


def declared(name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> ValueInfoProto:
    """Return the declaration of an input or output."""
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


@dataclass(frozen=True)
class Integers:
    """An int64 value of a graph, on which Python's operators add nodes."""

    graph: Graph
    name: str

    def _with(self, operator: str, other: "Integers | int") -> "Integers":
        given = other.name if isinstance(other, Integers) else np.int64(other)
        return Integers(self.graph, self.graph.add(operator, self.name, given))

    __add__ = partialmethod(_with, "Add")
    __sub__ = partialmethod(_with, "Sub")
    __mul__ = partialmethod(_with, "Mul")
    __floordiv__ = partialmethod(_with, "Div")
    __mod__ = partialmethod(_with, "Mod")
