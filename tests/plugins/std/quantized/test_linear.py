"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear give the bits of ONNX's reference."""

import ml_dtypes
import numpy as np
import ophost
import pytest
from onnx import TensorProto

from ..one_node import WAYS, Node, assert_same, run

REALS = ["float32", "float16", ml_dtypes.bfloat16]
INTEGERS = ["uint8", "int8", "uint16", "int16"]

# The shape of x, that of its scales, and the attributes.
LAYOUTS = [
    ((), (), {}),
    ((0, 3), (3,), {}),
    ((3, 333), (), {}),
    ((3, 333), (1,), {}),
    ((2, 3, 37), (3,), {}),
    ((5, 300), (5,), {"axis": 0}),
    ((5, 300), (300,), {"axis": -1}),
    ((3, 70), (3, 3), {"block_size": 32}),
    ((2, 7, 300), (2, 3, 300), {"block_size": 3}),
    ((300, 700), (300,), {"axis": 0}),
]


def random_integers(random, shape, dtype):
    limits = np.iinfo(dtype)
    return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def assert_as_reference(node, random):
    ways = [WAYS[random.integers(len(WAYS))] for _ in node.inputs]
    for actual, expected in zip(node.run(ways, 3), node.run_in_reference(), strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize(("shape", "scales", "attributes"), LAYOUTS)
@pytest.mark.parametrize("real", REALS)
def test_each_layout_and_type(shape, scales, attributes, real):
    random = np.random.default_rng(len(shape))
    for integer in INTEGERS[: 1 if np.prod(shape) > 10000 else None]:
        scale = np.asarray(random.uniform(0.02, 0.1, scales)).astype(real)
        zero = random_integers(random, scales, integer)
        x = np.asarray(random.normal(0, 4, shape)).astype(real)
        assert_as_reference(Node("QuantizeLinear", [x, scale, zero], attributes, opset=25), random)
        x = random_integers(random, shape, integer)
        for given in [zero], []:
            node = Node("DequantizeLinear", [x, scale, *given], attributes, opset=25)
            assert_as_reference(node, random)


def test_ties_go_to_even_before_the_zero_point_is_added_and_the_rest_saturates():
    x = np.float32([0.5, 1.5, 2.5, -0.5, 1e30, -1e30, np.inf, -np.inf, np.nan])
    for dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        expected = np.array([1, 3, 3, 1, high, low, high, low, low], dtype)
        assert_same(run("QuantizeLinear", x, np.float32(1), np.array(1, dtype)), expected)


def test_attributes_choose_the_types():
    x, scale = np.float32([2049, -3]), np.float32(1)
    assert_same(run("QuantizeLinear", x, scale), np.uint8([255, 0]))
    wide = {"output_dtype": TensorProto.INT16}
    assert_same(run("QuantizeLinear", x, scale, **wide), np.int16([2049, -3]))
    rough = run("QuantizeLinear", x, scale, precision=TensorProto.FLOAT16, **wide)
    assert_same(rough, np.int16([2048, -3]))
    assert_same(run("QuantizeLinear", np.int32([7, 9]), np.int32(2)), np.uint8([4, 4]))
    halves = run("DequantizeLinear", np.int32([2049]), scale, output_dtype=TensorProto.FLOAT16)
    assert_same(halves, np.float16([2048]))


@pytest.mark.parametrize("size", [1, 15, 64, 1000, 400000])
@pytest.mark.parametrize(("low", "high"), [(-3, 5), (2, 3), (-3, -2), (0, 0)])
def test_dynamic_quantization(size, low, high):
    random = np.random.default_rng(size)
    x = random.uniform(low, high, size).astype("float32")
    assert_as_reference(Node("DynamicQuantizeLinear", [x], output_count=3), random)


def test_dynamic_quantization_passes_over_nan_and_takes_nothing():
    x = np.float32([np.nan, -1, 254] * 30)
    y, scale, zero = Node("DynamicQuantizeLinear", [x], output_count=3).run()
    assert (y.tolist(), scale, zero) == ([0, 0, 255] * 30, 1, 1)
    y, scale, zero = Node("DynamicQuantizeLinear", [x[:0]], output_count=3).run()
    assert (y.shape, scale, zero) == ((0,), 1, 0)


X, THREE = np.zeros((2, 3), "float32"), np.ones(3, "float32")


@pytest.mark.parametrize(
    ("inputs", "attributes", "words"),
    [
        ([X, THREE], {"axis": 0}, r"scale has shape \[3\].* the shape \[2\], for axis 0"),
        ([X, THREE], {"axis": 2}, '"axis" names axis 2'),
        ([X, X], {}, r"scale has shape \[2, 3\]"),
        ([X, X], {"block_size": 2}, r"the shape \[2, 2\]"),
        ([X, X], {"block_size": -1}, "cannot be negative"),
        ([X, THREE, np.uint8(0)], {}, r"zero point has shape \[\], but the scale has \[3\]"),
        ([X, X[0, 0], np.uint8(0)], {"output_dtype": TensorProto.INT8}, "must be equal"),
        ([X, X[0, 0]], {"output_dtype": TensorProto.INT4}, "int4, which is not supported"),
        ([X, X[0, 0]], {"precision": TensorProto.INT8}, "must be a float type"),
    ],
)
def test_an_argument_that_does_not_fit_is_named(inputs, attributes, words):
    with pytest.raises(ophost.Error, match=words):
        run("QuantizeLinear", *inputs, **attributes)
