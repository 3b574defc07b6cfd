"""BatchNormalization, LayerNormalization, Softmax and LogSoftmax."""

import numpy as np
import pytest


def random_shape(draw, least_rank=1):
    return [draw.one_of(1, 2, 3, 7, 18) for _ in range(draw.integer(least_rank, 4))]


def test_batch_normalization_agrees_on_random_shapes(node, draw):
    for _ in range(60):
        shape, opset = random_shape(draw), draw.one_of(11, 14, 15)
        channels = shape[1:2] or [1]
        dtype = draw.float_type()
        scaling = draw.float_type() if opset >= 15 else dtype
        statistics = draw.float_type() if opset >= 14 else dtype
        inputs = [
            draw.tensor(shape, dtype),
            draw.tensor(channels, scaling),
            draw.tensor(channels, scaling),
            draw.tensor(channels, statistics),
            abs(draw.tensor(channels, statistics)),
        ]
        node("BatchNormalization", opset, inputs, {"epsilon": draw.sometimes(0.1)}).check()


def test_layer_normalization_agrees_on_random_shapes(node, draw):
    for _ in range(100):
        shape, dtype = random_shape(draw), draw.float_type()
        axis = draw.integer(-len(shape), len(shape) - 1)
        scale, bias = (
            draw.tensor(draw.one_of(shape[axis:], draw.broadcastable_to(shape)), dtype)
            for _ in range(2)
        )
        inputs = [draw.tensor(shape, dtype), scale, draw.sometimes(bias)]
        outputs = draw.one_of(("y",), ("y", "mean", "factor"), ("y", "", "factor"))
        node("LayerNormalization", 17, inputs, {"axis": axis, "epsilon": 0.01}, outputs).check()


def test_layer_normalization_keeps_its_precision_far_from_zero(node, draw):
    x = draw.tensor([3, 384]) + 1000
    wide = x.astype("float64")
    expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    node("LayerNormalization", 17, [x, np.ones(384, "float32")]).check([expected], 1e-3)
    node("LayerNormalization", 17, [wide, np.ones(384)]).check([expected], 1e-10)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_softmax_agrees_on_random_shapes(node, draw, op):
    for _ in range(60):
        shape = random_shape(draw, least_rank=2)
        axis = draw.sometimes(draw.integer(-len(shape), len(shape) - 1))
        x = draw.tensor(shape, draw.float_type(), draw.one_of(1, 100))
        node(op, draw.one_of(11, 13), [x], {"axis": axis}).check()


def test_a_float16_softmax_whose_sum_is_beyond_float16(node):
    [y] = node("Softmax", 13, [np.zeros(2**17, "float16")]).in_ophost()
    assert set(y.tolist()) == {2**-17}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_softmax_of_masks_infinities_and_nan(node, dtype):
    lowest = np.finfo(dtype).min
    x = np.array([[0, -np.inf, lowest, 0], [1, np.nan, 2, 3], 4 * [lowest]], dtype)
    node("Softmax", 13, [x]).check([[[0.5, 0, 0, 0.5], 4 * [np.nan], 4 * [0.25]]])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_log_softmax_keeps_its_precision_near_zero(node, dtype):
    [y] = node("LogSoftmax", 13, [np.array([-50, 0, -50], dtype)]).in_ophost()
    np.testing.assert_allclose(y, [-50, -2 * np.exp(-50), -50], rtol=1e-6)


@pytest.mark.parametrize("shape", [[0, 3, 4], [2, 3, 0]])
def test_empty_tensors(node, draw, shape):
    x = draw.tensor(shape)
    for op in ("Softmax", "LogSoftmax"):
        node(op, 13, [x]).check()
    node("BatchNormalization", 15, [x, *4 * [np.ones(3, "float32")]]).check([x])
    node("LayerNormalization", 17, [x, draw.tensor(shape[-1:])]).check([x])


def test_work_is_shared_between_threads_without_changing_it(node, draw):
    x, row = draw.tensor([40, 50, 60]), draw.tensor([60])
    node("Softmax", 13, [x], {"axis": 1}).check()
    node("LayerNormalization", 17, [x, row, row]).check()
    node("BatchNormalization", 15, [x, *4 * [abs(row[:50]) + 1]]).check()
    node("MaxPool", 22, [x], {"kernel_shape": [3], "pads": [1, 1]}).check()
    node("GlobalAveragePool", 22, [x]).check()
