"""Values at the limits of their types, and tensors large enough for the vector and parallel paths.
Expected values come from NumPy, or are worked by hand."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import TensorProto

from .one_node import Node, assert_same, run

LOWEST, HIGHEST = -(2**63), 2**63 - 1
NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_signed_arithmetic_wraps(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x, minus_one = np.array([low, high], dtype), np.array(-1, dtype)
    negated = np.array([low, -high], dtype)
    for result in (run("Div", x, minus_one), run("Mul", x, minus_one), run("Neg", x)):
        assert_same(result, negated)
    assert_same(run("Abs", x), x)
    assert_same(run("Add", x, minus_one), np.array([high, high - 1], dtype))
    assert_same(run("Sub", x, minus_one), np.array([low + 1, low], dtype))
    for fmod in (0, 1):
        assert_same(run("Mod", x, minus_one, fmod=fmod), np.zeros(2, dtype))


def test_the_largest_integers_keep_every_bit():
    x = np.array([2**64 - 1, 2**64 - 2, 1], np.uint64)
    assert run("Greater", x, x[1]).tolist() == [True, False, False]
    assert run("Div", x, np.uint64(2)).tolist() == [2**63 - 1, 2**63 - 1, 0]
    assert run("Clip", x, np.uint64(2)).tolist() == [2**64 - 1, 2**64 - 2, 2]
    assert run("ArgMin", x).tolist() == [2]
    assert run("ReduceMean", [HIGHEST, HIGHEST - 2]).tolist() == [HIGHEST - 1]
    assert run("Pow", [3, -1, 2], [39, -3, -1]).tolist() == [3**39, -1, 0]
    assert run("Pow", f32(-1), [2**24 + 1]).tolist() == [-1]


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint8", "uint64"])
def test_a_float_that_does_not_fit_an_integer_saturates(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = f32(NAN, INF, -INF, 1e30, -1e30, 2.9, float(high) + 1)
    assert run("CastLike", x, np.zeros(1, dtype)).tolist() == [0, high, low, high, low, 2, high]


def test_float64_is_rounded_once_to_float16():
    x = np.array([1 + 2.0**-11 + 2.0**-40, 65519.9, 1e9, 2.0**-25 + 2.0**-60])
    with np.errstate(over="ignore"):
        assert_same(run("Cast", x, to=TensorProto.FLOAT16), x.astype(np.float16))


def test_numbers_become_text_that_reads_back():
    text = run("Cast", f32(0.1, -2, 1e20, NAN, -INF), to=TensorProto.STRING)
    assert text.tolist() == ["0.1", "-2", "1e+20", "NaN", "-INF"]
    random = np.random.default_rng(0)
    for x in (random.normal(size=50), f32(*random.normal(size=50)), np.array([LOWEST, HIGHEST])):
        assert_same(run("CastLike", run("Cast", x, to=TensorProto.STRING), x), x)


def test_text_is_read_in_the_forms_that_onnx_names():
    text = ["1e-5", "+INF", "inf", "-Inf", "NaN", " 3 "]
    assert_same(run("Cast", text, to=TensorProto.FLOAT), f32(1e-5, INF, INF, -INF, NAN, 3))
    assert run("Cast", ["100.5", "-7"], to=TensorProto.INT32).tolist() == [100, -7]
    assert run("Cast", [str(2**64 - 1)], to=TensorProto.UINT64).tolist() == [2**64 - 1]


def test_nan_passes_through_comparing_ops():
    x = np.arange(100, dtype=np.float32)
    x[37] = NAN
    for op, expected in (("Max", np.maximum), ("Min", np.minimum)):
        assert_same(run(op, x, x[::-1]), expected(x, x[::-1]))
        assert_same(run(f"Reduce{op}", x), f32(NAN))
        assert run(f"Arg{op}", x).tolist() == [37]
    assert_same(run("Relu", x), x)
    assert_same(run("Clip", x, f32(10), f32(50)), np.clip(x, 10, 50))
    assert Node("TopK", [x, [2]], output_count=2).run()[1].tolist() == [37, 99]


def test_the_two_zeros_tie():
    assert run("ArgMax", f32(-0.0, 0.0)).tolist() == [0]


def test_a_long_sum_stays_accurate():
    x = np.full(3_000_001, 0.1, np.float32)
    assert_same(run("ReduceMean", x), f32(0.1), rtol=2e-6)


def test_log_sum_exp_does_not_overflow():
    x = np.array([[1000, 1000], [-INF, -INF], [INF, 0]], np.float32)
    assert_same(run("ReduceLogSumExp", x, [1], keepdims=0), f32(1000 + np.log(2), -INF, INF), 1e-6)


def test_reducing_nothing_gives_the_neutral_element():
    for op, expected in (("Max", -(2**31)), ("Min", 2**31 - 1), ("Prod", 1), ("Mean", 0)):
        assert run(f"Reduce{op}", np.zeros(0, np.int32)).tolist() == [expected]
    assert_same(run("ReduceMean", f32()), f32(NAN))


@pytest.mark.parametrize("bound", [LOWEST, -(2**62), -(2**62) + 1, HIGHEST])
def test_a_slice_takes_bounds_and_steps_of_any_size(bound):
    x = np.arange(12).reshape(4, 3)
    for start, end, step in ((2, bound, -1), (bound, 3, 1), (1, 4, bound), (2, 0, bound)):
        assert_same(run("Slice", x, [start], [end], [0], [step]), x[start:end:step])


def test_a_range_may_span_all_the_integers():
    assert run("Range", LOWEST, HIGHEST, HIGHEST).tolist() == [LOWEST, -1, HIGHEST - 1]
    assert run("Range", HIGHEST, LOWEST, LOWEST).tolist() == [HIGHEST, -1]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_range_of_floats_is_counted_in_float64(dtype):
    for first, last, step in itertools.product([0, 1, -3], [4, 9, 30, -7], [1, 3, -1]):
        bounds = np.array([first, last, step]).astype(dtype) / np.array(10, dtype)
        assert_same(run("Range", *bounds), np.arange(*bounds.tolist()).astype(dtype), atol=1e-7)
    top = np.finfo("float16" if dtype == "float16" else "float32").max.astype(dtype)
    assert run("Range", -top, top, top).tolist() == [-top, 0]


@pytest.mark.parametrize("op", ["LayerNormalization", "InstanceNormalization"])
def test_a_long_row_far_from_zero_is_normalized(op):
    x = (np.random.default_rng(0).standard_normal((1, 1, 1 << 21)) + 1000).astype("float32")
    wide = x.astype("float64")
    expected = (wide - wide.mean()) / wide.std()
    assert_same(run(op, x, f32(1), f32(0)), expected.astype("float32"), atol=1e-3)


def test_rounding_does_not_build_up_in_a_long_softmax_or_a_large_window():
    x = np.tile(f32(0, 0.1, 0.3), 1 << 20)
    assert abs(run("Softmax", x).sum(dtype="float64") - 1) < 1e-5
    means = run("AveragePool", x[None, None], kernel_shape=[len(x) - 3])
    assert_same(means, np.full((1, 1, 4), 0.4 / 3, "float32"), rtol=1e-6)


def test_a_diagonal_may_be_any_distance_away():
    x = np.ones((2, 3), np.float32)
    assert_same(run("Trilu", x, LOWEST), x)
    assert_same(run("Trilu", x, HIGHEST), 0 * x)


def test_strings_are_padded_with_the_empty_string():
    assert run("Pad", ["a"], [1, 1]).tolist() == ["", "a", ""]
    assert run("Trilu", [["a", "b"], ["c", "d"]]).tolist() == [["a", "b"], ["", "d"]]
    assert run("NonZero", ["", "a"]).tolist() == [[1]]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_margin_may_be_wider_than_what_is_left_after_cropping(mode):
    x = np.arange(12).reshape(3, 4)
    assert_same(run("Pad", x, [7, -1, 5, 9], mode=mode), np.pad(x[:, 1:], [(7, 5), (0, 9)], mode))


def test_a_split_may_have_many_parts():
    parts = Node("Split", [np.arange(100), [1] * 100], output_count=100).run()
    assert [part.item() for part in parts] == list(range(100))


def test_an_empty_tensor_is_reshaped_as_a_full_one_would_be():
    assert run("Reshape", np.zeros((0, 3, 4)), [0, -1]).shape == (0, 12)


def test_the_highest_rank_is_handled():
    x = np.arange(8).reshape([2] + [1] * 29 + [2, 2])
    assert_same(run("Transpose", x), x.T)
    assert_same(run("Tile", x, [2] + [1] * 30 + [3]), np.tile(x, [2] + [1] * 30 + [3]))
    assert_same(run("Pad", x, [0] * 63 + [1]), np.pad(x, [(0, 0)] * 31 + [(0, 1)]))
    assert_same(run("ReduceSum", x, [0, 31]), x.sum((0, 31), keepdims=True))


def large_cases():
    random = np.random.default_rng(1)
    x = random.normal(size=(7, 131, 301)).astype(np.float32)
    row, column, half = x[0, 0], x[:, :, :1], x.astype(np.float16)
    picks = random.integers(0, 131, 200)
    yield Node("Add", [x, row]), x + row
    yield Node("Sub", [column, row]), column - row
    yield Node("Div", [x, column]), x / column
    yield Node("Mul", [half, half]), half * half
    yield Node("Pow", [x, np.float32(2)]), x * x
    yield Node("Where", [x > 0, row, column]), np.where(x > 0, row, column)
    yield Node("Where", [column > 0, x, row]), np.where(column > 0, x, row)
    yield Node("Less", [column, x]), column < x
    for dtype in (bool, np.uint8, np.int8):
        small = random.integers(-128, 128, x.shape).astype(dtype)
        yield Node("CastLike", [small, row]), small.astype(np.float32)
    yield Node("Relu", [x]), np.maximum(x, 0)
    yield Node("Abs", [half]), np.abs(half)
    yield Node("Cast", [x], {"to": TensorProto.INT16}), x.astype(np.int16)
    for axes in ((2,), (1,), (0, 2)):
        yield Node("ReduceMean", [x, axes]), x.mean(axes, np.float64, keepdims=True).astype(x.dtype)
        yield Node("ReduceMax", [x, axes]), x.max(axes, keepdims=True)
    for order in ((1, 0, 2), (0, 2, 1), (2, 1, 0)):
        yield Node("Transpose", [x], {"perm": list(order)}), x.transpose(order)
        yield Node("Transpose", [half], {"perm": list(order)}), half.transpose(order)
    yield Node("ArgMax", [x], {"axis": 2}), x.argmax(2, keepdims=True)
    yield Node("TopK", [x, [280]], output_count=2), -np.sort(-x)[..., :280]
    yield Node("CumSum", [x, 1]), x.cumsum(1)
    yield Node("Gather", [x, picks], {"axis": 1}), x[:, picks]
    yield Node("Slice", [x, [-2], [0], [2], [-1]]), x[..., -2:0:-1]
    yield Node("Expand", [column, x.shape]), np.broadcast_to(column, x.shape)
    yield Node("Pad", [x, [1] * 6], {"mode": "edge"}), np.pad(x, 1, "edge")
    for axis in (0, 2):
        yield Node("Concat", [x, -x], {"axis": axis}), np.concatenate([x, -x], axis)


@pytest.mark.parametrize("threads", [1, 3])
def test_large_tensors_agree_with_numpy(threads):
    for node, expected in large_cases():
        tolerance = 1e-6 if node.op == "ReduceMean" else 0
        actual = node.run(threads=threads)[0]
        assert_same(actual, expected, atol=tolerance, note=f"{node.op} {node.attributes}")


@pytest.mark.parametrize("level", ["plain", "avx2"])
def test_the_same_holds_on_a_lower_vector_level(level):
    """The level is chosen as the plugin loads, so this takes a process of its own."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    command += ["-k", "not vector_level"]
    environment = os.environ | {"OPHOST_STD_SIMD": level}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint32", "uint64"])
def test_integer_norms_are_exact(dtype):
    large = 2 ** (4 * np.dtype(dtype).itemsize - 1) - 1
    x = np.array([large, 3 if dtype[0] == "u" else -3], dtype)
    assert_same(run("ReduceL1", x), np.array([large + 3], dtype))
    assert_same(run("ReduceSumSquare", x), np.array([large**2 + 9], dtype))


def test_activations_keep_their_precision_near_zero_and_far_from_it():
    x = f32(-80, -20, -1e-3, -1e-20, 0, 1e-20, 19, 21, 1e30, INF, NAN)
    wide = x.astype(np.float64)
    assert_same(run("Elu", x), f32(*np.where(x < 0, np.expm1(np.minimum(wide, 0)), x)), 1e-6)
    with np.errstate(invalid="ignore"):
        assert_same(run("Mish", x), f32(*(wide * np.tanh(np.logaddexp(0, wide)))), 1e-6)
