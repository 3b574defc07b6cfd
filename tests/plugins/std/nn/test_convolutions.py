"""Each way to compute a float32 Conv, at the sizes that lead to it."""

import numpy as np
import pytest


def conv(node, draw, x, w, **attributes):
    inputs = [draw.tensor(x), draw.tensor(w, scale=np.prod(w[1:]) ** -0.5), draw.tensor(w[:1])]
    return node("Conv", 22, inputs, attributes)


def test_pointwise_filters_on_images_of_any_size(node, draw):
    for size in [(1, 1), (1, 3), (2, 9), (7, 7), (14, 14), (1, 67), (23, 25), (3, 4, 43), (513,)]:
        for channels, filters in [(3, 5), (1100, 13), (40, 200)]:
            conv(node, draw, [2, channels, *size], [filters, channels] + [1] * len(size)).check()


def test_depthwise_windows(node, draw):
    for _ in range(100):
        height, stride = draw.one_of(1, 2, 3, 3, 5, 7), draw.one_of(1, 1, 2, 2, 3)
        kernel, dilation = [height, draw.one_of(height, 1, 4)], draw.one_of(1, 1, 2, 3)
        size = [(side - 1) * dilation + draw.one_of(1, 7, 8, 17, 40) for side in kernel]
        channels = draw.one_of(1, 3, 50)
        attributes = {
            "group": channels,
            "strides": [stride, draw.one_of(stride, stride, 1)],
            "dilations": [dilation, dilation],
            "pads": draw.integers(4, 0, 4),
        }
        conv(node, draw, [2, channels, *size], [channels, 1, *kernel], **attributes).check()


@pytest.mark.parametrize("side", [3, 5])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2), (1, 9)])
def test_square_depthwise_windows_over_bands_of_rows(node, draw, side, stride, dilation):
    reach = (side - 1) * dilation
    for size in [(7, 7), (14, 15), (1, 33), (700, 9), (171, 290)]:
        before = draw.integers(2, 0, reach + 2)
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2}
        window["pads"] = [*before, *(max(reach - pad, 0) for pad in before)]
        conv(node, draw, [2, 3, *size], [3, 1, side, side], group=3, **window).check()


@pytest.mark.parametrize("width", [7, 24, 50, 112])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 2), (1, 30)])
def test_tall_images_whose_blocks_unfold_alike(node, draw, width, stride, dilation):
    for groups in [1, 3]:
        size = [(9000 // width + draw.one_of(0, 1, 2)) * stride, width * stride]
        window = {"strides": [stride] * 2, "dilations": [dilation] * 2, "pads": [dilation] * 4}
        image, weights = [2, 3 * groups, *size], [5 * groups, 3, 3, 3]
        conv(node, draw, image, weights, group=groups, **window).check()


@pytest.mark.parametrize("batch", [2, 7, 70])
def test_a_batch_of_single_pixels(node, draw, batch):
    conv(node, draw, [batch, 90, 1, 1], [33, 90, 1, 1]).check()
    conv(node, draw, [batch, 90, 1], [33, 90, 1], pads=[1, 0], strides=[2]).check()


@pytest.mark.parametrize("stride", [1, 2, 5])
def test_long_signals(node, draw, stride):
    window = {"strides": [stride], "pads": [4, 2]}
    conv(node, draw, [1, 3, 6000], [3, 1, 7], group=3, **window).check()
    conv(node, draw, [1, 100, 1500], [20, 100, 3], **window).check()
    conv(node, draw, [1, 2, 3000, 1], [20, 2, 400, 1], strides=[stride, 1]).check()


@pytest.mark.parametrize("dilation", [4, 12, 25])
def test_dilations_that_reach_mostly_padding(node, draw, dilation):
    for stride, groups in [(1, 1), (2, 2)]:
        window = {"dilations": [dilation] * 2, "pads": [dilation] * 4, "strides": [stride] * 2}
        conv(node, draw, [2, 60 * groups, 13, 20], [70, 60, 3, 3], group=groups, **window).check()


def test_winograd_tiles_at_the_edges_of_images_and_filters(node, draw):
    for channels, filters in [(16, 16), (17, 67), (40, 24), (130, 260)]:
        for size in [(7, 7), (12, 13), (38, 6), (6, 90)]:
            x, w = [draw.integer(1, 2), channels, *size], [filters, channels, 3, 3]
            conv(node, draw, x, w, pads=draw.integers(4, 0, 3)).check()
        conv(node, draw, [25, channels, 3, 4], [filters, channels, 3, 3], pads=[1] * 4).check()


def test_winograd_takes_float16(node, draw):
    inputs = [draw.tensor([1, 17, 14, 14], "float16"), draw.tensor([19, 17, 3, 3], "float16", 0.1)]
    node("Conv", 22, inputs).check()


@pytest.mark.parametrize(("channels", "filters"), [(128, 64), (256, 256)])
def test_winograd_rounds_little(node, draw, channels, filters):
    """The results have a standard deviation of about 1."""
    one = conv(node, draw, [1, channels, 14, 14], [filters, channels, 3, 3])
    x, w, b = (tensor.astype("float64") for tensor in one.inputs)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    exact = np.einsum("ncyxij,fcij->nfyx", windows, w, optimize=True) + b[:, None, None]
    assert np.abs(one.in_ophost(weights_are_constant=True)[0] - exact).max() < 2e-5


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_number_that_is_not_finite_reaches_only_its_own_windows(node, draw, special):
    one = conv(node, draw, [1, 16, 16, 16], [16, 16, 3, 3], pads=[1, 1, 1, 1])
    one.inputs[0][0, 3, 5, 6] = special
    (expected,) = one.in_onnxruntime()
    assert (~np.isfinite(expected)).sum() == 16 * 9
    one.check([expected])
