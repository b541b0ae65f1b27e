"""A whole graph: its inputs, a loop over chunks of rows, the link, and the outputs."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, helper
from scipy.special import logit

from ternplug.export.flat import FlatModel, check_size, count_lookup_keys
from ternplug.export.onnx.features import Features, first_codes, numeric_columns
from ternplug.export.onnx.graph import IR_VERSION, OPSETS, Graph, declared
from ternplug.export.onnx.inputs import MISSING_INTEGER, Inputs
from ternplug.export.onnx.trees import estimated_bytes, sum_of_trees
from ternplug.export.tuning import MAX_ONNX_BYTES, ONNX_CHUNK_ROWS
from ternplug.model.ensemble import Ensemble

_BYTES_PER_KEY = 20


def build_model(ensemble: Ensemble) -> ModelProto:
    """Return the graph of a model, or refuse it if it would be too large."""
    n_bytes = sum(estimated_bytes(tree, ensemble.n_outputs) for tree in ensemble.trees)
    check_size("ONNX", n_bytes + _BYTES_PER_KEY * count_lookup_keys(ensemble), MAX_ONNX_BYTES)
    flat, inputs = FlatModel(ensemble), Inputs(ensemble)
    names, prefix = [*inputs.names.values(), inputs.offset or ""], "/"
    while any(name.startswith(prefix) for name in names):
        prefix += "/"
    graph, width = Graph(prefix), [ensemble.n_outputs] * (ensemble.n_outputs > 1)
    declarations = [
        declared(name, inputs.dtype(source), ["rows"]) for source, name in inputs.names.items()
    ]
    margins = _margins(graph, flat, inputs)
    if inputs.offset is not None:
        declarations.append(declared(inputs.offset, np.float64, ["rows", *width]))
        margins = graph.add(
            "Add", margins, inputs.offset if width else graph.add("Unsqueeze", inputs.offset, [1])
        )

    outputs = []
    for name, (value, dtype, n_columns) in _outputs(graph, ensemble, margins).items():
        if n_columns == 1:
            graph.add("Squeeze", value, [1], outputs=[name])
        else:
            graph.add("Identity", value, outputs=[name])
        outputs.append(declared(name, dtype, ["rows", *[n_columns] * (n_columns > 1)]))
    model = helper.make_model(
        graph.finish(declarations, outputs),
        opset_imports=[helper.make_opsetid(*pair) for pair in OPSETS.items()],
        ir_version=IR_VERSION,
        producer_name="ternplug",
        producer_version=version("ternplug"),
    )
    notes = {"missing_text": inputs.missing_text, "missing_integer": str(MISSING_INTEGER)}
    if ensemble.classes is not None:
        notes["classes"] = json.dumps(ensemble.classes.tolist())
    helper.set_model_props(model, notes)
    return model


def _margins(graph: Graph, flat: FlatModel, inputs: Inputs) -> str:
    """Return the margins `(rows, outputs)`, from a loop that scores a chunk of rows at a time."""
    ensemble, columns = flat.ensemble, numeric_columns(flat)
    constant = ensemble.bias.copy()
    for tree in ensemble.trees:
        constant[tree.outputs] += 0.0 if tree.splits else tree.values[0]
    n_rows = graph.add("Shape", next(iter(inputs.names.values())))
    if not (trees := [tree for tree in ensemble.trees if tree.splits]):
        return graph.add(
            "Expand", constant[None], graph.add("Concat", n_rows, [len(constant)], axis=0)
        )
    codes = [inputs.codes(graph, column, first) for column, first in first_codes(flat).items()]
    matrices = [
        inputs.numbers(graph, columns) if columns else None,
        graph.stack(codes) if codes else None,
    ]

    # All chunks are of one size, so the last is padded. An empty table is one chunk of padding.
    n_wanted = graph.add("Max", n_rows, [1])
    size = graph.add("Min", n_wanted, [ONNX_CHUNK_ROWS])
    n_chunks = graph.add("Div", graph.add("Add", n_wanted, graph.add("Sub", size, [1])), size)
    padding = graph.add(
        "Concat", [1], graph.add("Sub", graph.add("Mul", n_chunks, size), n_rows), axis=0
    )
    body = Graph(f"{graph.prefix}chunk/")
    number, goes_on = f"{body.prefix}number", f"{body.prefix}goes on"
    start = body.add("Mul", number, size)
    end = body.add("Add", start, size)

    def chunk_of(matrix: str | None, filler: Any) -> str | None:
        if matrix is None:
            return None
        return body.add(
            "Slice",
            graph.add("Concat", matrix, graph.add("Expand", filler, padding), axis=1),
            start,
            end,
            [1],
        )

    fillers = (
        np.zeros((len(columns), 1), np.float32),
        np.array([*first_codes(flat).values()], np.int64)[:, None],
    )
    features = Features(flat, body, *map(chunk_of, matrices, fillers))
    sums = sum_of_trees(body, features, trees, ensemble.n_outputs)
    loop = body.finish(
        [declared(number, np.int64, []), declared(goes_on, np.bool_, [])],
        [
            declared(body.add("Identity", goes_on), np.bool_, []),
            declared(sums, np.float64, ["chunk", len(constant)]),
        ],
    )
    chunks = graph.add("Loop", graph.add("Squeeze", n_chunks), "", body=loop)
    padded = graph.add("Reshape", chunks, [-1, len(constant)])
    return graph.add("Add", graph.add("Slice", padded, [0], n_rows, [0]), constant)


def _outputs(
    graph: Graph, ensemble: Ensemble, margins: str
) -> dict[str, tuple[str, DTypeLike, int]]:
    """Return each output as a matrix, with its type and its number of columns."""
    link, n_outputs, classes = ensemble.link, ensemble.n_outputs, ensemble.classes
    outputs: dict[str, tuple[str, DTypeLike, int]] = {"margin": (margins, np.float64, n_outputs)}

    def logistic(values: str) -> str:
        # onnxruntime's Sigmoid is an approximation, which loses small probabilities.
        odds_against = graph.add("Exp", graph.add("Min", graph.add("Neg", values), 700.0))
        return graph.add("Div", 1.0, graph.add("Add", odds_against, 1.0))

    def linked(values: str) -> str:
        match link:
            case "exp":
                return graph.add("Exp", values)
            case "logistic" | "multilabel":
                return logistic(values)
            case "softmax":
                return graph.add("Softmax", values, axis=1)
            case "normal":
                variance = graph.add(
                    "Exp", graph.add("Mul", graph.add("Gather", values, [1], axis=1), 2.0)
                )
                return graph.add(
                    "Concat", graph.add("Gather", values, [0], axis=1), variance, axis=1
                )
        return values

    if classes is not None:
        if n_outputs == 1:
            chosen = graph.cast(
                graph.add("Greater", margins, logit(ensemble.class_threshold)), np.int64
            )
            shares = logistic(graph.add("Mul", margins, [-1.0, 1.0]))
        else:
            chosen = graph.add("ArgMax", margins, axis=1)
            shares = (
                logistic(margins) if link == "logistic" else graph.add("Softmax", margins, axis=1)
            )
        labels = np.array(classes.tolist())
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        outputs["prediction"] = graph.add("Gather", labels, chosen), labels.dtype, 1
        outputs["probabilities"] = shares, np.float64, len(classes)
    elif link == "multilabel":
        outputs["prediction"] = (
            graph.cast(graph.add("Greater", margins, 0.0), np.int64),
            np.int64,
            n_outputs,
        )
        outputs["probabilities"] = linked(margins), np.float64, n_outputs
    else:
        if ensemble.quantiles:
            names = f"{graph.prefix}sorted", f"{graph.prefix}order"
            ascending = graph.add("TopK", margins, [n_outputs], axis=1, largest=0, outputs=names)
            ranks = np.argsort(np.argsort(ensemble.quantiles, kind="stable"))
            margins = graph.add("Gather", ascending, ranks, axis=1)
        outputs["prediction"] = linked(margins), np.float64, n_outputs
    return outputs
