"""ONNX Runtime's ways to run a program, in the form that cells.py describes."""

import numpy as np
import onnxruntime
import ophost
from onnx import helper
from ophost.onnxruntime import clear_container, register  # noqa: F401

from .recording import Recording

NARROWED = {}
load_op_library = ophost.load_op_library  # a model only names its ops
to_tensor = to_array = np.asarray


class Model:
    def __init__(self, program, ops):
        self.program, self.ops = program, ops

    def record(self, inputs):
        """The nodes that load the handle, the others, and the outputs, from a run on the host."""
        trial, program = Recording(self.ops), self.program
        handle = program.load and program.load(trial)
        outputs = program.body(trial, handle, *inputs)
        self._calls = trial.calls  # which keep the values alive, and so their names apart
        nodes = [self._node(call) for call in trial.calls]
        return nodes[: bool(handle)], nodes[bool(handle) :], outputs

    def _node(self, call):
        results = call.result if isinstance(call.result, tuple) else [call.result]
        attributes = {name: value for name, value in call.keywords.items() if name != "outputs"}
        op, names = (
            call.name.title().replace("_", ""),
            (map(name_of, call.inputs), map(name_of, results)),
        )
        return helper.make_node(op, *names, domain=self.ops.domain, **attributes)

    def open(self, nodes, inputs, outputs):
        imports = [helper.make_opsetid("", 21), helper.make_opsetid(self.ops.domain, 1)]
        graph = helper.make_graph(nodes, "main", inputs, outputs)
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        register(options, self.ops.path)
        opened = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return lambda *xs: opened.run(None, {it.name: x for it, x in zip(inputs, xs, strict=True)})


def name_of(value):
    return f"value{id(value)}"


def declare(values, is_stacked=False):
    """With the rank of each, but none of its sizes."""
    return [
        helper.make_tensor_value_info(
            name_of(value) + "s" * is_stacked,
            helper.np_dtype_to_tensor_dtype(value.dtype),
            [None] * (value.ndim + is_stacked),
        )
        for value in values
    ]


def session(model, first):
    loading, nodes, outputs = model.record(first)
    return model.open(loading + nodes, declare(first), declare(outputs))


def scan(model, first):
    items = [x[0, ...] for x in first]
    loading, nodes, outputs = model.record(items)
    body = helper.make_graph(nodes, "body", declare(items), declare(outputs))
    stacks = declare(items, is_stacked=True), declare(outputs, is_stacked=True)
    names = ([value.name for value in side] for side in stacks)
    node = helper.make_node("Scan", *names, body=body, num_scan_inputs=len(items))
    return model.open([*loading, node], *stacks)
