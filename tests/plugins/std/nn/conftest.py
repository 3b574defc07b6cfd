"""Runs one node in ophost and in an oracle."""

from dataclasses import dataclass, field, replace

import numpy as np
import onnxruntime
import ophost
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

# ONNX Runtime lacks many float64 and float16 kernels, so it always computes in float32.
TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "float64": 1e-4}


@dataclass(frozen=True)
class Node:
    """An op with its arguments. An absent input is None, and an absent output is ""."""

    op: str
    opset: int
    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: tuple = ("y",)

    def feeds(self):
        return {f"x{i}": x for i, x in enumerate(self.inputs) if x is not None}

    def model(self, constants=()):
        feeds = self.feeds()
        names = [f"x{i}" if x is not None else "" for i, x in enumerate(self.inputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, self.outputs, **self.attributes)],
            "one_node",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for name, x in feeds.items()
                if name not in constants
            ],
            [helper.make_empty_tensor_value_info(name) for name in self.outputs if name],
            [numpy_helper.from_array(feeds[name], name) for name in constants],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def session(self, weights_are_constant=False, **options):
        constants = list(self.feeds())[1:] if weights_are_constant else []
        return ophost.Session(self.model(constants).SerializeToString(), **options)

    def in_ophost(self, weights_are_constant=False, threads=1):
        feeds = {"x0": self.inputs[0]} if weights_are_constant else self.feeds()
        with self.session(weights_are_constant, threads=threads) as session:
            results = session.run(feeds)
        return [results[name] for name in self.outputs if name]

    def in_onnxruntime(self):
        inputs = [
            x.astype("float32") if x is not None and x.dtype.kind == "f" else x for x in self.inputs
        ]
        while inputs[-1] is None:  # it crashes on LayerNormalization(x, scale, "")
            inputs.pop()
        node = replace(self, inputs=inputs)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(node.model().SerializeToString(), options)
        return session.run(None, node.feeds())

    def in_reference(self):
        return ReferenceEvaluator(self.model()).run(None, self.feeds())

    def check(self, expected=None, tolerance=None):
        """Compares with `expected`, or else ONNX Runtime: with variable weights on one thread,
        and with constant ones, which are packed, on several."""
        expected = self.in_onnxruntime() if expected is None else expected
        dtype = self.inputs[0].dtype
        tolerance = tolerance or TOLERANCES.get(dtype.name, 0)
        shapes = [getattr(x, "shape", None) for x in self.inputs]
        case = f"{self.op}-{self.opset} {dtype} {shapes} {self.attributes}"
        for results in (self.in_ophost(), self.in_ophost(weights_are_constant=True, threads=3)):
            assert results[0].dtype == dtype, case
            for ours, theirs in zip(results, expected, strict=True):
                assert ours.shape == np.shape(theirs), case
                if ours.dtype.kind == "f":
                    np.testing.assert_allclose(ours, theirs, tolerance, tolerance, err_msg=case)
                else:
                    np.testing.assert_array_equal(ours, theirs, err_msg=case)


class Draw:
    """Seeded choices."""

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def one_of(self, *choices):
        return choices[self.generator.integers(len(choices))]

    def integer(self, least, most):
        return int(self.generator.integers(least, most + 1))

    def integers(self, count, least, most):
        return [self.integer(least, most) for _ in range(count)]

    def sometimes(self, value):
        return self.one_of(value, None)

    def float_type(self):
        return self.one_of("float32", "float32", "float32", "float64", "float16")

    def broadcastable_to(self, shape):
        return [self.one_of(size, size, 1) for size in shape[self.integer(0, len(shape)) :]]

    def tensor(self, shape, dtype="float32", scale=1.0):
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.generator.standard_normal(shape) * scale, dtype)
        return np.asarray(self.generator.integers(-100, 100, shape)).astype(dtype)


@pytest.fixture(scope="session")
def node():
    return Node


@pytest.fixture
def draw():
    return Draw(5)
