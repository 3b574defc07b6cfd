"""The 8-bit products give exactly what wide integers do, at each vector level."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import ophost
import pytest

from ..one_node import WAYS, Node, assert_same, run

ROUNDS = int(os.environ.get("OPHOST_TEST_ROUNDS", "60"))


class Draw:
    def __init__(self, turn):
        self.random = np.random.default_rng(turn)

    def choice(self, *items):
        return items[self.random.integers(len(items))]

    def bytes(self, shape, dtype=None):
        dtype = dtype or self.choice("int8", "uint8")
        return np.asarray(self.random.integers(0, 256, shape, "uint8")).view(dtype)

    def scales(self, shape, size=1):
        return np.asarray(self.random.uniform(0.5, 1.5, shape) * size, "float32")

    def results(self, node):
        """With any way to give each input, with packed weights, and on threads."""
        yield node.run([self.choice(*WAYS) for _ in node.inputs])[0]
        yield node.run(["sizes"] + ["constant"] * len(node.inputs), threads=3)[0]


def less(values, zeros):
    return values.astype("int64") - (0 if zeros is None else zeros)


def requantized(sums, multiplier, zero):
    limits = np.iinfo(zero.dtype)
    rounded = np.rint(sums.astype("float32") * multiplier) + zero
    return np.clip(rounded, limits.min, limits.max).astype(zero.dtype)


def draw_factors(draw):
    """Two factors, each with the shape of its scales, as given and as they broadcast."""
    rows, columns = draw.choice(0, 1, 2, 5, 6, 7, 13, 64), draw.choice(0, 1, 7, 16, 33, 64, 150)
    depth = draw.choice(0, 1, 2, 3, 4, 5, 63, 64, 130)
    sides = []
    for shape, axis in ((rows, depth), -1), ((depth, columns), -2):
        batch = draw.choice((), (), (1,), (3,), (2, 1))
        lines = [*batch, *shape]
        lines[axis] = 1
        forms = [((), ()), ((1,), ()), (lines, lines), ((lines[-3 - axis],), lines[-2:])]
        sides.append((draw.bytes((*batch, *shape)), *draw.choice(*forms)))
    return sides


@pytest.mark.parametrize("turn", range(ROUNDS))
def test_mat_mul_integer(turn):
    draw = Draw(turn)
    factors, zeros, wide = [], [], []
    for values, given, spread in draw_factors(draw):
        zero = draw.choice(None, *[draw.bytes(given, values.dtype)] * 3)
        factors.append(values)
        zeros.append(zero)
        wide.append(less(values, zero if zero is None else zero.reshape(spread)))
    for actual in draw.results(Node("MatMulInteger", factors + zeros)):
        assert_same(actual, (wide[0] @ wide[1]).astype("int32"))


@pytest.mark.parametrize("turn", range(ROUNDS))
def test_q_linear_mat_mul(turn):
    draw = Draw(turn)
    inputs, wide, scales = [], [], []
    for values, given, spread in draw_factors(draw):
        inputs += [values, draw.scales(given), draw.bytes(given, values.dtype)]
        wide.append(less(values, inputs[-1].reshape(spread)))
        scales.append(inputs[-2].reshape(spread))
    y_scale, y_zero = draw.scales((), 500), draw.bytes(())
    has_single = min(scale.size for scale in scales) == 1
    multiplier = scales[0] * scales[1] / y_scale if has_single else scales[1] / y_scale * scales[0]
    for actual in draw.results(Node("QLinearMatMul", [*inputs, y_scale, y_zero])):
        assert_same(actual, requantized(wide[0] @ wide[1], multiplier, y_zero))


@pytest.mark.parametrize("a_shape", [(9,), (4, 9), (2, 4, 9)])
@pytest.mark.parametrize("b_shape", [(9,), (9, 20), (2, 9, 20)])
def test_a_vector_is_a_factor_as_in_numpy(a_shape, b_shape):
    draw = Draw(0)
    a, b, zero = draw.bytes(a_shape, "uint8"), draw.bytes(b_shape), np.uint8(3)
    expected = less(a, zero) @ less(b, None)
    assert_same(run("MatMulInteger", a, b, zero), np.asarray(expected, "int32"))


@pytest.mark.parametrize(("b", "depth"), [(127, 64), (-128, 64), (-128, 70000)])
def test_the_largest_products_never_saturate_and_sums_wrap(b, depth):
    actual = run("MatMulInteger", np.full((7, depth), 255, "u1"), np.full((depth, 70), b, "i1"))
    assert_same(actual, np.full((7, 70), 255 * b * depth).astype("int32"))


def test_a_product_of_many_blocks():
    draw = Draw(1)
    a, b, zeros = draw.bytes((1100, 260)), draw.bytes((260, 130), "uint8"), draw.bytes(130, "uint8")
    expected = less(a, None).astype(float) @ less(b, zeros)
    for actual in draw.results(Node("MatMulInteger", [a, b, None, zeros])):
        assert_same(actual, expected.astype("int32"))


def convolved(x, w, group, pads, strides, dilations):
    rank = x.ndim - 2
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[2:], dilations, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, range(2, x.ndim))
    windows = windows[:, :, *(slice(None, None, step) for step in (*strides, *dilations))]
    axes = [[1, *range(x.ndim, x.ndim + rank)], range(1, w.ndim)]
    parts = zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(a, b, axes) for a, b in parts], -1), -1, 1)


def draw_convolution(draw):
    rank, group = draw.choice(1, 2, 2, 3), draw.choice(1, 1, 2, 5)
    is_pointwise = draw.choice(True, False, False, False)

    def each(plain, *others, count=rank):
        return [plain if is_pointwise else draw.choice(plain, *others) for _ in range(count)]

    kernel, dilations = each(1, 2, 3, 3, 5), each(1, 1, 2, 3)
    sizes = [(k - 1) * d + draw.choice(1, 2, 5, 12) for k, d in zip(kernel, dilations, strict=True)]
    channels = draw.choice(0, 1, 1, 3, 8)
    x = draw.bytes((draw.choice(1, 2), group * channels, *sizes))
    w = draw.bytes((group * draw.choice(1, 1, 4, 13), channels, *kernel))
    pads, strides = each(0, 1, 4, count=2 * rank), each(1, 1, 2, 3)
    return x, w, {"group": group, "pads": pads, "strides": strides, "dilations": dilations}


def along(values, rank):
    return values.reshape(-1, *[1] * (rank - 1))


@pytest.mark.parametrize("turn", range(ROUNDS))
def test_conv_integer(turn):
    draw = Draw(turn)
    x, w, attributes = draw_convolution(draw)
    x_zero = draw.choice(None, draw.bytes((), x.dtype), draw.bytes(1, x.dtype))
    w_zero = draw.bytes(draw.choice((), len(w)), w.dtype)
    expected = convolved(less(x, x_zero), less(w, along(w_zero, w.ndim)), **attributes)
    for actual in draw.results(Node("ConvInteger", [x, w, x_zero, w_zero], attributes)):
        assert_same(actual, expected.astype("int32"), note=str(attributes))


@pytest.mark.parametrize("turn", range(ROUNDS))
def test_q_linear_conv(turn):
    draw = Draw(turn)
    x, w, attributes = draw_convolution(draw)
    x_scale, x_zero = draw.scales(()), draw.bytes((), x.dtype)
    w_scale, w_zero = (
        draw.scales(draw.choice((), len(w))),
        draw.bytes(draw.choice((), len(w)), w.dtype),
    )
    y_scale, y_zero = draw.scales((), 1000), draw.bytes(())
    bias = draw.choice(None, draw.random.integers(-30000, 30000, len(w), "int32"))
    sums = convolved(less(x, x_zero), less(w, along(w_zero, w.ndim)), **attributes)
    sums += 0 if bias is None else along(bias, w.ndim - 1)
    expected = requantized(sums, along(w_scale * x_scale / y_scale, w.ndim - 1), y_zero)
    inputs = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias]
    for actual in draw.results(Node("QLinearConv", inputs, attributes)):
        assert_same(actual, expected, note=str(attributes))


@pytest.mark.parametrize("stride", [1, 2])
def test_an_image_of_several_bands(stride):
    draw = Draw(stride)
    x, w, zero = draw.bytes((1, 8, 301, 200), "int8"), draw.bytes((3, 8, 3, 3)), np.int8(-7)
    attributes = {"group": 1, "pads": [1] * 4, "strides": [stride] * 2, "dilations": [1, 1]}
    expected = convolved(less(x, zero).astype(float), less(w, None), **attributes)
    for actual in draw.results(Node("ConvInteger", [x, w, zero], attributes)):
        assert_same(actual, expected.astype("int32"))


MATRIX, IMAGE, ONE = np.zeros((3, 4), "uint8"), np.zeros((2, 2, 3), "uint8"), np.float32(1)


def quantized(x, scale=ONE):
    return [x, scale, np.uint8(0)]


@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("MatMulInteger", [MATRIX, MATRIX], "inner dimensions, 4 and 3"),
        ("MatMulInteger", [MATRIX, MATRIX.T, MATRIX[0]], r'"a_zero_point" has shape \[4\].*\[3\]'),
        ("MatMulInteger", [MATRIX, MATRIX.T, None, MATRIX.T], '"b_zero_point" has shape'),
        ("MatMulInteger", [MATRIX, MATRIX.T, np.int8(0)], "both must be of one type"),
        ("ConvInteger", [IMAGE, IMAGE, MATRIX[0, :2]], '"x_zero_point".*must be a scalar$'),
        ("ConvInteger", [IMAGE, IMAGE, None, MATRIX[0]], r'"w_zero_point".*shape \[2\]'),
        (
            "QLinearMatMul",
            [*quantized(MATRIX), *quantized(MATRIX.T), np.ones(3, "float32"), np.uint8(0)],
            '"y_scale".*must be a scalar$',
        ),
        (
            "QLinearConv",
            [*quantized(IMAGE), *quantized(IMAGE), ONE, np.uint8(0), np.zeros(3, "int32")],
            '"B" has 3 elements',
        ),
    ],
)
def test_an_argument_that_does_not_fit_is_named(op, inputs, words):
    with pytest.raises(ophost.Error, match=words):
        run(op, *inputs)


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_the_same_holds_on_a_lower_vector_level(level):
    """The level is chosen as the plugin loads, so this takes a process of its own."""
    files = [__file__, Path(__file__).with_name("test_linear.py")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files]
    command += ["-k", "not vector_level"]
    environment = os.environ | {"OPHOST_STD_SIMD": level}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
