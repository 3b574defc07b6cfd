"""Runs one node in ophost and in an oracle."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from .. import one_node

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

    def model(self, weights_are_constant=False):
        """The model and what to feed it."""
        ways = ["sizes"] + ["constant" if weights_are_constant else "sizes"] * len(self.inputs)
        return self.plain(self.inputs).model(ways)

    def plain(self, inputs):
        absent = [index for index, name in enumerate(self.outputs) if not name]
        return one_node.Node(
            self.op, inputs, self.attributes, len(self.outputs), self.opset, absent
        )

    def in_ophost(self, weights_are_constant=False, threads=1):
        model, feeds = self.model(weights_are_constant)
        return one_node.run_model(model.SerializeToString(), feeds, threads)

    def in_onnxruntime(self):
        inputs = [
            x.astype("float32") if x is not None and x.dtype.kind == "f" else x for x in self.inputs
        ]
        while inputs[-1] is None:  # it crashes on LayerNormalization(x, scale, "")
            inputs.pop()
        return self.plain(inputs).run_in_onnx_runtime()

    def in_reference(self):
        return self.plain(self.inputs).run_in_reference()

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
