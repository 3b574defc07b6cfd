"""In bfloat16, the standard ops give what they do for the same numbers in float32, rounded."""

import zlib
from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from onnx import TensorProto

from .one_node import Node, assert_same, run
from .random_nodes import Draw
from .test_random import ALL_MAKERS, opsets_of

RANDOM = np.random.default_rng(0)


def assert_as_in_float32(node, positions, ways=None):
    def with_type(dtype):
        inputs = [
            np.asarray(x).astype(bfloat16).astype(dtype) if i in positions else x
            for i, x in enumerate(node.inputs)
        ]
        return replace(node, inputs=inputs).run(ways)

    results = with_type(bfloat16)
    for actual, wide in zip(results, with_type("float32"), strict=True):
        assert_same(actual, wide.astype(actual.dtype), 2**-6, 2**-6, f"{node.op} {node.attributes}")
    return results


class DrawFloats(Draw):
    def dtype(self, position=0, among=("float",)):
        takes_floats = "float" in among and "tensor(float)" in self.schema.inputs[position].types
        return np.dtype("float32") if takes_floats else super().dtype(position)


@pytest.mark.parametrize("op", sorted(set(ALL_MAKERS) - {"BitCast"}))
def test_random_nodes(op):
    for turn in range(6):
        draw = DrawFloats(
            op, opsets_of(op)[-1], np.random.default_rng([zlib.crc32(op.encode()), turn])
        )
        node, formals = ALL_MAKERS[op](draw), draw.schema.inputs
        positions = [
            i
            for i, x in enumerate(node.inputs)
            if getattr(x, "dtype", None) == "float32"
            and "tensor(float16)" in formals[min(i, len(formals) - 1)].types
        ]
        assert_as_in_float32(node, positions)


def normal(*shape):
    return RANDOM.standard_normal(shape, "float32")


IMAGE, ONES = normal(2, 4, 6, 7), np.ones(4, "float32")


@pytest.mark.parametrize(
    "node",
    [
        Node("MatMul", [normal(2, 5, 9), normal(9, 40)]),
        Node("Gemm", [normal(5, 9), normal(40, 9), normal(40)], {"transB": 1}),
        Node("Conv", [IMAGE, normal(16, 4, 3, 3), normal(16)]),
        Node("Conv", [IMAGE, normal(4, 1, 3, 3)], {"group": 4}),
        Node("MaxPool", [IMAGE], {"kernel_shape": [2, 2]}, 2),
        Node("AveragePool", [IMAGE], {"kernel_shape": [3, 3]}),
        Node("GlobalAveragePool", [IMAGE]),
        Node("BatchNormalization", [IMAGE, normal(4), normal(4), normal(4), ONES]),
        Node("LayerNormalization", [IMAGE, normal(7), normal(7)]),
        Node("Softmax", [IMAGE], {"axis": 1}),
        Node("LogSoftmax", [IMAGE]),
        Node("LSTM", [normal(3, 2, 5), normal(1, 32, 5), normal(1, 32, 8)], {"hidden_size": 8}),
        Node("GRU", [normal(3, 2, 5), normal(1, 24, 5), normal(1, 24, 8)], {"hidden_size": 8}),
    ],
    ids=lambda node: node.op,
)
@pytest.mark.parametrize("weights", ["sizes", "constant"])
def test_layers(node, weights):
    results = assert_as_in_float32(node, range(5), ["sizes"] + [weights] * 4)
    assert results[0].dtype == bfloat16


def test_a_cast_of_each_value_and_of_each_tie_is_that_of_ml_dtypes():
    bits = np.arange(1 << 16, dtype="uint32") << 16
    every = (bits >> 16).astype("uint16").view(bfloat16)
    assert_same(run("Cast", every, to=TensorProto.FLOAT).view("uint32"), bits)
    x = (bits[:, None] + np.uint32([0, 1, 0x7FFF, 0x8000, 0x8001])).view("float32")
    with np.errstate(invalid="ignore"):
        for given in x, x.astype("float64"):
            assert_same(run("Cast", given, to=TensorProto.BFLOAT16), x.astype(bfloat16))


def test_a_float64_is_rounded_once():
    x = np.array([1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40, 1e300, -1e-300])
    expected = np.array([1 + 2**-7, 1 + 2**-7, np.inf, -0.0], bfloat16)
    assert run("Cast", x, to=TensorProto.BFLOAT16).tobytes() == expected.tobytes()
