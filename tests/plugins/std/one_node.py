"""Models of one standard op, and ways to run them here and in the oracles."""

from dataclasses import dataclass, field

import numpy as np
import onnxruntime
from onnx import defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

NEWEST = defs.onnx_opset_version()
NEWEST_IN_RUNTIME = 28

# How a model can get an input, and what it then says of its shape.
WAYS = ("constant", "sizes", "names", "rank", "nothing")


@dataclass
class Node:
    """An op with its arguments. An input or attribute that is None is left out."""

    op: str
    inputs: list
    attributes: dict = field(default_factory=dict)
    output_count: int = 1
    opset: int = NEWEST
    absent_outputs: list = field(default_factory=list)

    def model(self, ways=None):
        """Returns the model and what to feed it, given one of WAYS for each input."""
        names, declared, constants, feeds = [], [], [], {}
        for index, value in enumerate(self.inputs):
            names.append("" if value is None else f"in{index}")
            if value is None:
                continue
            value, way = np.asarray(value), ways[index] if ways else "sizes"
            if value.dtype.kind == "U":
                value = value.astype(object)
            if way == "constant":
                constants.append(numpy_helper.from_array(value, names[-1]))
            else:
                declared.append(declare(names[-1], value, way))
                feeds[names[-1]] = value
        outputs = [f"out{index}" for index in range(self.output_count)]
        for index in self.absent_outputs:
            outputs[index] = ""
        node = helper.make_node(self.op, names, outputs)
        for name, value in self.attributes.items():
            if value is None:
                continue
            kind = defs.OpSchema.AttrType.INTS.value if value == [] else None
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        results = [helper.make_empty_tensor_value_info(name) for name in outputs if name]
        graph = helper.make_graph([node], "one_node", declared, results, constants)
        imports = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds

    def run(self, ways=None, threads=1):
        model, feeds = self.model(ways)
        return run_model(model.SerializeToString(), feeds, threads)

    def run_in_onnx_runtime(self):
        """Returns None if ONNX Runtime has no kernel for the op's version or types."""
        if self.opset > NEWEST_IN_RUNTIME:
            return None
        model, feeds = self.model()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        except runtime_errors.NotImplemented:
            return None
        return session.run(None, feeds)

    def run_in_reference(self):
        model, feeds = self.model()
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)


def declare(name, value, way):
    shape = {
        "sizes": value.shape,
        "names": [f"size_{size}" for size in value.shape],
        "rank": [None] * value.ndim,
        "nothing": None,
    }[way]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def run_model(model, feeds, threads=1):
    """Runs a file or the bytes of one, and returns its outputs in order."""
    import ophost  # here, since the sanitized build, whose tests use the rest, has no package

    with ophost.Session(model, threads=threads) as session:
        return list(session.run(feeds).values())


def run(op, *inputs, **attributes):
    """The first output of the newest version of an op."""
    return Node(op, list(inputs), attributes).run()[0]


def assert_close(actual, expected, note):
    """As assert_same, with room for the rounding of a few operations."""
    tolerances = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-7}
    tolerance = tolerances.get(np.asarray(expected).dtype.name, 0)
    assert_same(actual, expected, tolerance, tolerance, note)


def assert_same(actual, expected, rtol=0.0, atol=0.0, note=""):
    """Compares type, shape and elements. The tolerances apply to floats alone."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, note
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist(), note
        return
    assert actual.dtype == expected.dtype, note
    if expected.dtype.name == "bfloat16":
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol, err_msg=note)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=note)
