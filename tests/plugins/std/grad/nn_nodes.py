"""For each op of plugins/std/nn that has a gradient, a function that draws a valid node."""

import numpy as np

from ..random_nodes import ints

NN_MAKERS = {}


def maker(ops):
    def register(function):
        NN_MAKERS.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def size(draw):
    return draw.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 18, 35])


def small(draw, *shape):
    return draw.tensor(shape, low=-1, high=1)


@maker("MatMul")
def matmul(draw):
    batch = [draw.choice([0, 1, 2, 2, 3, 3, 3]) for _ in range(draw.number(0, 2))]
    rows, depth, columns = size(draw), size(draw), size(draw)
    a = [*draw.part_of(batch), rows, depth] if draw.number(0, 4) else [depth]
    b = [*draw.part_of(batch), depth, columns] if draw.number(0, 4) else [depth]
    return draw.node(small(draw, *a), small(draw, *b))


@maker("Gemm")
def gemm(draw):
    rows, depth, columns = size(draw), size(draw), size(draw)
    flips = {"transA": draw.number(0, 1), "transB": draw.number(0, 1)}
    batch = [draw.number(1, 3) for _ in range(draw.number(0, 2) * (draw.opset >= 29))]
    a = small(draw, *batch, *[rows, depth][:: 1 - 2 * flips["transA"]])
    b = small(draw, *[depth, columns][:: 1 - 2 * flips["transB"]])
    c = draw.maybe(small(draw, *draw.part_of([*batch, rows, columns])))
    return draw.node(a, b, c, alpha=draw.maybe(0.5), beta=draw.choice([None, 0.0, -2.0]), **flips)


def window(draw):
    """The spatial sizes of an image, and attributes that fit it."""
    kernel = [draw.number(1, 3) for _ in range(draw.number(1, 3))]
    attributes = {
        "kernel_shape": kernel,
        "strides": draw.maybe([draw.number(1, 3) for _ in kernel]),
        "dilations": draw.maybe([draw.number(1, 2) for _ in kernel]),
    }
    if draw.number(0, 2):
        attributes["pads"] = [draw.number(0, taps - 1) for taps in 2 * kernel]
    else:
        attributes["auto_pad"] = draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    return [2 * taps - 1 + draw.number(0, 4) for taps in kernel], attributes


@maker("Conv")
def conv(draw):
    sizes, attributes = window(draw)
    groups, channels, filters = draw.number(1, 3), draw.number(1, 3), draw.choice([1, 2, 9])
    x = small(draw, draw.choice([0, 1, 2, 2, 3]), groups * channels, *sizes)
    w = small(draw, groups * filters, channels, *attributes["kernel_shape"])
    return draw.node(x, w, draw.maybe(small(draw, len(w))), group=groups, **attributes)


@maker("AveragePool MaxPool")
def pool(draw):
    sizes, attributes = window(draw)
    for flag in ("ceil_mode", "count_include_pad", "storage_order"):
        attributes[flag] = draw.number(0, 1)
    return draw.node(small(draw, draw.choice([0, 1, 2, 2]), 2, *sizes), **attributes)


@maker("GlobalAveragePool")
def global_pool(draw):
    return draw.node(draw.tensor(draw.shape(3)))


@maker("Softmax LogSoftmax")
def softmax(draw):
    shape = draw.shape(2)
    return draw.node(draw.tensor(shape), axis=draw.maybe(draw.axis(len(shape))))


@maker("BatchNormalization")
def batch_normalization(draw):
    shape = draw.shape(1)
    channels = shape[1:2] or [1]
    scale, bias, mean = (draw.tensor(channels) for _ in range(3))
    variance = draw.tensor(channels, low=0.5)
    return draw.node(draw.tensor(shape), scale, bias, mean, variance, epsilon=draw.maybe(0.25))


@maker("LayerNormalization")
def layer_normalization(draw):
    shape = draw.shape(1)
    scale, bias = (draw.tensor(draw.part_of(shape)) for _ in range(2))
    axis = draw.axis(len(shape))
    return draw.node(draw.tensor(shape), scale, draw.maybe(bias), axis=axis, epsilon=0.25)


@maker("LSTM")
def lstm(draw):
    steps, batch = (draw.choice([0, 1, 2, 3, 3, 4, 4, 5]) for _ in range(2))
    features, hidden = size(draw), draw.choice([1, 3, 8, 21])
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count, layout = 1 + (direction == "bidirectional"), draw.number(0, draw.opset >= 14)
    x = small(draw, *([batch, steps] if layout else [steps, batch]), features)
    w, r = (small(draw, count, 4 * hidden, depth) / 2 for depth in (features, hidden))
    state = [batch, count, hidden] if layout else [count, batch, hidden]
    optional = [
        small(draw, count, 8 * hidden),
        ints([draw.number(0, steps) for _ in range(batch)], np.int32),
        small(draw, *state),
        small(draw, *state),
        small(draw, count, 3 * hidden),
    ]
    attributes = {"direction": direction, "layout": layout, "hidden_size": hidden}
    return draw.node(x, w, r, *map(draw.maybe, optional), output_count=3, **attributes)
