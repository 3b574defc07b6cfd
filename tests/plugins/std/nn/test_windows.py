"""Conv and the pooling ops."""

import numpy as np
import pytest


def random_window(draw, dilates=True):
    """Spatial sizes and attributes that fit them."""
    rank = draw.one_of(1, 2, 2, 2, 3)
    kernel = draw.integers(rank, 1, 4 if rank < 3 else 2)
    attributes = {"kernel_shape": kernel, "strides": draw.integers(rank, 1, 3)}
    padding = draw.one_of("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = [1] * rank
    if padding.startswith("SAME"):
        # ONNX Runtime has no dilations here, and crops where the stride is above the kernel.
        attributes["strides"] = [draw.integer(1, size) for size in kernel]
    elif dilates:
        dilations = attributes["dilations"] = draw.integers(rank, 1, 2)
    if padding == "NOTSET":
        attributes["pads"] = [draw.integer(0, size - 1) for size in 2 * kernel]
    else:
        attributes["auto_pad"] = padding
    most = {1: 300, 2: 36, 3: 6}[rank]
    sizes = [(k - 1) * d + draw.integer(1, most) for k, d in zip(kernel, dilations, strict=True)]
    return sizes, attributes


def random_conv(node, draw, dtype):
    sizes, attributes = random_window(draw)
    kernel = attributes["kernel_shape"]
    attributes["kernel_shape"] = draw.sometimes(kernel)
    groups = attributes["group"] = draw.one_of(1, 1, 2, 5)
    channels, filters = draw.one_of(1, 3, 8, 50), groups * draw.one_of(1, 2, 8, 19, 70)
    inputs = [
        draw.tensor([draw.integer(1, 2), groups * channels, *sizes], dtype),
        draw.tensor([filters, channels, *kernel], dtype, (channels * np.prod(kernel)) ** -0.5),
        draw.sometimes(draw.tensor([filters], dtype)),
    ]
    return node("Conv", draw.one_of(11, 22), inputs, attributes)


def test_conv_agrees_on_random_shapes_and_attributes(node, draw):
    for _ in range(150):
        random_conv(node, draw, draw.float_type()).check()


def test_max_pool_agrees_on_random_shapes_and_attributes(node, draw):
    for _ in range(150):
        sizes, attributes = random_window(draw)
        attributes |= {"ceil_mode": draw.integer(0, 1), "storage_order": draw.integer(0, 1)}
        dtype = draw.one_of("float32", "float32", "float32", "float64", "float16", "int8", "uint8")
        x = draw.tensor([2, draw.integer(1, 5), *sizes], dtype)
        if dtype == "float64":
            x = x.astype("float32").astype(dtype)
        outputs = draw.one_of(("y",), ("y", "indices"))
        opset = draw.one_of(12, 22) if x.dtype.kind != "f" else draw.one_of(11, 12, 22)
        node("MaxPool", opset, [x], attributes, outputs).check()


def test_average_pool_agrees_on_random_shapes_and_attributes(node, draw):
    for _ in range(150):
        opset = draw.one_of(11, 19, 22)
        sizes, attributes = random_window(draw, dilates=opset > 11)
        attributes |= {"ceil_mode": draw.integer(0, 1), "count_include_pad": draw.integer(0, 1)}
        x = draw.tensor([2, draw.integer(1, 5), *sizes], draw.float_type())
        node("AveragePool", opset, [x], attributes).check()


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_large_pooling_windows(node, draw, op):
    for kernel, size in [
        ([5, 5], [20, 20]),
        ([13, 9], [15, 70]),
        ([3, 3, 3], [5, 6, 7]),
        ([40], [900]),
    ]:
        for stride in (1, 2, 3):
            pads = [draw.integer(0, side // 2) for side in 2 * kernel]
            attributes = {"kernel_shape": kernel, "strides": [stride] * len(size), "pads": pads}
            node(
                op, 22, [draw.tensor([2, 3, *size])], attributes | {"ceil_mode": stride % 2}
            ).check()


def test_global_average_pool_agrees_on_random_shapes(node, draw):
    for _ in range(30):
        shape = [2, draw.integer(1, 9), *draw.integers(draw.integer(1, 3), 1, 25)]
        x = draw.tensor(shape, draw.float_type())
        node("GlobalAveragePool", draw.one_of(11, 22), [x]).check()
        node("AveragePool", 22, [x], {"kernel_shape": shape[2:]}).check()


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding_allows_for_dilations(node, draw, padding):
    x, w = draw.tensor([1, 2, 9, 10]), draw.tensor([8, 2, 2, 3])
    window = {"kernel_shape": [2, 3], "dilations": [3, 2], "strides": [1, 2]}
    pads = [1, 1, 2, 2] if padding == "SAME_UPPER" else [2, 2, 1, 1]
    expected = node("Conv", 22, [x, w], window | {"pads": pads}).in_onnxruntime()
    node("Conv", 22, [x, w], window | {"auto_pad": padding}).check(expected)


def test_four_spatial_axes(node, draw):
    x, w = draw.tensor([1, 2, 4, 3, 5, 6]), draw.tensor([9, 2, 2, 1, 3, 2])
    node("Conv", 22, [x, w], {"pads": [1, 0, 1, 0, 0, 0, 1, 1]}).check()
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], axis=(2, 3, 4, 5))
    for op, reduce in (("MaxPool", np.max), ("AveragePool", np.mean)):
        node(op, 22, [x], {"kernel_shape": w.shape[2:]}).check([reduce(windows, (6, 7, 8, 9))])


def test_float64_keeps_its_precision(node, draw):
    x, w = draw.tensor([1, 3, 6, 7], "float64"), draw.tensor([4, 3, 3, 2], "float64")
    for one in (node("Conv", 22, [x, w]), node("AveragePool", 22, [x], {"kernel_shape": [3, 2]})):
        one.check(one.in_reference(), 1e-12)


def test_empty_images(node, draw):
    w, b = draw.tensor([8, 3, 3, 3]), draw.tensor([8])
    node("Conv", 22, [draw.tensor([0, 3, 5, 5]), w, b]).check()
    for op in ("MaxPool", "AveragePool"):
        node(op, 22, [draw.tensor([0, 3, 5, 5])], {"kernel_shape": [2, 2]}).check()
    node("GlobalAveragePool", 22, [draw.tensor([0, 3, 5, 5])]).check()

    only_bias = [np.broadcast_to(b[:, None, None], [1, 8, 3, 3])]
    node("Conv", 22, [draw.tensor([1, 0, 5, 5]), w[:, :0], b]).check(only_bias)
    node("Conv", 22, [draw.tensor([1, 3, 0, 5]), w, b], {"pads": [2, 0, 3, 0]}).check(only_bias)
    node("Conv", 22, [draw.tensor([1, 3, 0, 5]), w, b]).check([np.zeros([1, 8, 0, 3])])


def test_vast_padding_costs_no_memory(node, draw):
    x, w, vast = draw.tensor([1, 1, 1, 1]), draw.tensor([8, 1, 1, 1]), 2**30
    expected = np.zeros([1, 8, 3, 3], "float32")
    expected[0, :, 1, 1] = x.item() * w.ravel()
    node("Conv", 22, [x, w], {"pads": 4 * [vast], "strides": 2 * [vast]}).check([expected])
    window = {"kernel_shape": 2 * [vast], "pads": [vast - 1, vast - 1, 0, 0]}
    for op in ("MaxPool", "AveragePool"):
        node(op, 22, [x], window).check([x])


@pytest.mark.parametrize("outputs", [("y",), ("y", "indices")])
def test_max_pool_passes_nan_on(node, outputs):
    x = np.array([[[1, np.nan, 2, -np.inf, -np.inf]]], "float32")
    expected = [[[[np.nan, np.nan, 2, -np.inf]]], [[[1, 1, 2, 3]]]]
    node("MaxPool", 22, [x], {"kernel_shape": [2]}, outputs).check(expected[: len(outputs)])


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("extra", [0, 1, 3])
def test_a_transposed_window_below_its_stride_agrees_with_onnx_runtime(node, draw, auto_pad, extra):
    attributes = {"auto_pad": auto_pad, "strides": [4, 5], "output_padding": [extra, extra]}
    inputs = [draw.tensor([1, 2, 3, 2]), draw.tensor([2, 3, 1, 3]), draw.tensor([3])]
    node("ConvTranspose", 22, inputs, attributes).check()


@pytest.mark.parametrize("side", [1, 2, 3, 4, 7])
def test_transposed_windows_that_double_the_size(node, draw, side):
    for size in [(1, 1), (3, 2), (5, 37), (70, 130)]:
        attributes = {"strides": [2, 2], "pads": draw.integers(4, 0, (side - 1) // 2)}
        inputs = [draw.tensor([2, 3, *size]), draw.tensor([3, 4, side, side]), draw.tensor([4])]
        node("ConvTranspose", 22, inputs, attributes).check()


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_square_pools_over_bands_of_rows(node, draw, op, stride, dilation):
    for side in [3, 5]:
        for size in [(9, 9), (20, 21), (171, 290)]:
            window = {"kernel_shape": [side] * 2, "pads": draw.integers(4, 0, side // 2)}
            window |= {"strides": [stride] * 2, "dilations": [dilation] * 2}
            node(op, 22, [draw.tensor([2, 3, *size])], window).check()


def test_the_overhang_of_ceil_mode_is_not_padding(node):
    attributes = {"kernel_shape": [5], "strides": [3], "dilations": [2], "ceil_mode": 1}
    pool = node("AveragePool", 22, [np.ones((1, 1, 32))], {**attributes, "count_include_pad": 1})
    pool.check([np.ones((1, 1, 9))])
    pool.check()
